//! Images from Dockerfiles, from the local engine and from elsewhere.

use serde_json::{Value, json};

use crate::support::antithesis::Mock;
use crate::support::registry::Registry;
use crate::support::{Folder, column, reference};

fn files_of(folder: &Folder, image: &str) -> String {
    folder.ok(&format!(
        "id=$(docker create {image} /none); docker export $id | tar -t | grep '^app/.*[^/]$' | sort | xargs; docker rm $id >/dev/null"
    ))
}

#[test]
fn a_build_honours_dockerignore_as_docker_does() {
    let folder = Folder::new();
    for path in
        ["a.txt", "a.log", "sub/b.log", "sub/keep.log", "secret/key", "secret/public/cert", "deep/x/tmp/c", "{odd}"]
    {
        folder.write(&format!("src/{path}"), path);
    }
    folder.write(
        "src/.dockerignore",
        "# note\r\n**/*.log\r\n!sub/keep.log\r\n/secret\r\n!secret/public\r\n*/*/tmp\r\n{odd}\r\n.dockerignore\r\n",
    );
    folder.write("Other.Dockerfile", "FROM scratch AS one\nARG WHERE\nCOPY . $WHERE\nFROM scratch\nCOPY absent /\n");
    let build = json!({"context": "src", "dockerfile": "../Other.Dockerfile", "target": "one", "args": ["WHERE=/app"]});
    folder.write("compose.yml", json!({"name": "own", "services": {"a": {"build": build}}}).to_string());

    let built = folder.json("topo build . --out out");
    let by_docker = folder.ok("docker build --quiet -f Other.Dockerfile --target one --build-arg WHERE=/app src");
    assert_eq!(files_of(&folder, &reference(&built, "own-a")), "app/a.txt app/secret/public/cert app/sub/keep.log\n");
    assert_eq!(files_of(&folder, by_docker.trim()), files_of(&folder, &reference(&built, "own-a")));
    assert_eq!(folder.json("topo build . --out out"), built);
    let shipped: Value = serde_yaml::from_str(&folder.read("out/docker-compose.yml")).unwrap();
    assert_eq!(shipped["services"]["a"], json!({"image": reference(&built, "own-a")}));
    assert_eq!(folder.json("topo init copy --from . >/dev/null; topo build copy")["images"][0], built["images"][0]);

    folder
        .write("Other.Dockerfile", "FROM scratch AS one\nCOPY absent /\n")
        .run("topo build .")
        .exits(2)
        .says("absent");
}

#[test]
fn a_dockerfile_in_base_images_gets_the_tests_on_top() {
    let folder = Folder::with_small_topology("plain", 12);
    let base = reference(&folder.json("topo build plain"), "shell");
    folder
        .write("base_images/mine/Dockerfile", format!("FROM {base}\nRUN echo built >/note\nENTRYPOINT [\"false\"]\n"));
    folder.write_script("test_composer/t/anytime_a", "#!/bin/bash\n[[ $(</note) == built ]]");
    folder.append("topologies/plain/topology.yml", "  workload: {image: mine}\ntest_composer: [t]\n");
    assert_eq!(folder.json("topo smoke plain")["verdict"], "valid");
}

#[test]
fn push_sends_exactly_what_antithesis_could_not_get() {
    let (folder, registry, elsewhere, mock) = (Folder::new(), Registry::open(), Registry::open(), Mock::start());
    let (unique, other) = (format!("topo-test-{}", fastrand::u64(..)), &elsewhere.host);
    let make = |name: &str| folder.ok(&format!("echo {name} $RANDOM >file; tar -c file | docker import - {name}"));
    let cleanup =
        format!("docker images --format '{{{{.Repository}}}}:{{{{.Tag}}}}' | grep {unique} | xargs docker rmi");
    let _cleanup = folder.finally(&cleanup);
    make(&format!("team/{unique}-local:latest"));
    for kind in ["public", "private"] {
        make(&format!("{other}/{unique}-{kind}:1"));
        folder.ok(&format!("docker push {other}/{unique}-{kind}:1"));
    }
    let mut compose = json!({"services": {
        "local": {"image": format!("team/{unique}-local")},
        "public": {"image": format!("{other}/{unique}-public:1"), "labels": {"com.antithesis.exclude_from_faults": "network"}},
        "private": {"image": format!("{other}/{unique}-private:1"), "labels": {"topo.push": true}},
        "bare": {"image": format!("{unique}-absent:1"), "container_name": "b.1", "labels": ["topo.faults=false"]},
    }});
    let push = |compose: &Value, variables: &str| {
        folder.write("p/compose.yml", compose.to_string());
        folder.run(&format!(
            "{variables} {} topo push p --registry {} --schedule-tests --json",
            mock.variables(),
            registry.host
        ))
    };

    let first = push(&compose, "").exits(0).says("-absent:1, which the registry lacks").json();
    registry.assert_holds(&first);
    let sent = ["local", "private"].map(|kind| reference(&first, &format!("{unique}-{kind}")));
    assert_eq!(column(&first["images"], "name").len(), 3);
    assert_eq!(mock.tenant().runs[0]["antithesis.images"], sent.join(";"));
    let spared =
        regex_lite::Regex::new(mock.tenant().runs[0]["antithesis.fault_exclusions"].as_str().unwrap()).unwrap();
    assert_eq!(
        ["x-public-1", "x_public_1", "b.1", "bx1", "x-local-1"].map(|name| spared.is_match(name)),
        [true, true, true, false, false]
    );
    folder.ok(&format!(
        "crane validate --remote {}/{}; grep {} build/p/docker-compose.yml",
        registry.host, sent[0], sent[0]
    ));

    push(&compose, "DOCKER_HOST=unix:///none").exits(4);
    folder.ok(&format!("docker tag team/{unique}-local {unique}-old"));
    make(&format!("team/{unique}-local:latest"));
    assert_ne!(
        reference(&push(&compose, "").exits(0).says("changed since").json(), &format!("{unique}-local")),
        sent[0]
    );

    compose["services"]["bare"]["image"] = json!(format!("{}/{unique}-absent:1", registry.host));
    push(&compose, "").exits(2).says("which the registry lacks");
    let arm = format!("{other}/{unique}-arm:1");
    folder.ok(&format!("crane mutate {other}/{unique}-public:1 --set-platform linux/arm64 -t {arm}; docker pull {arm}; docker tag {arm} team/{unique}-local"));
    push(&compose, "").exits(2).says("it is linux/arm64");
    assert_eq!(mock.tenant().runs.len(), 2);
}
