//! Hand-written compose files: reading them as Compose does, and what is shipped.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::registry::Registry;
use crate::support::{CLEAN_COMPOSE, Folder, column, corpus, one_cluster_at_a_time, project_path, reference};

/// Each service's name, image and address, by name.
fn by_topo(plan: &Value) -> Vec<Value> {
    let mut services: Vec<Value> =
        plan["services"].as_array().unwrap().iter().map(|it| json!([it["name"], it["image"], it["address"]])).collect();
    services.sort_by_key(|service| service[0].to_string());
    services
}

fn by_compose(config: &Value) -> Vec<Value> {
    let describe = |(name, service): (&String, &Value)| {
        let address =
            service["networks"].as_object().into_iter().flatten().find_map(|(_, network)| network.get("ipv4_address"));
        let built = json!(format!("{}-{name}", config["name"].as_str().unwrap()));
        json!({"name": name, "image": service.get("image").unwrap_or(&built), "address": address})
    };
    by_topo(&json!({"services": config["services"].as_object().unwrap().iter().map(describe).collect::<Vec<_>>()}))
}

#[test]
fn the_corpus_is_planned_as_compose_plans_it() {
    let Some(corpus) = corpus() else { return };
    let folder = Folder::new();
    let listed = ["compose", "more/compose"].into_iter().flat_map(|part| corpus.join(part).read_dir().unwrap());
    let projects: Vec<_> = listed.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(projects.len() >= 27);
    for project in projects {
        let project = project.display();
        let plan = folder.json(&format!("topo plan '{project}'"));
        let findings = folder.run(&format!("topo lint '{project}' --json")).json()["findings"].clone();
        let config = |variables: &str| {
            folder.run(&format!(
                "{} -f '{project}'/docker-compose* config --format json",
                CLEAN_COMPOSE.replace("-i", &format!("-i {variables}"))
            ))
        };
        let mut ran = config("");
        let unset = ran.stderr.split("The \\\"").skip(1).map(|rest| rest.split('\\').next().unwrap().to_owned());
        let unset: BTreeSet<String> = unset.collect();
        let said = column(&findings, "message");
        let said = said.iter().filter_map(|message| message.strip_prefix("nothing sets ${")?.strip_suffix('}'));
        assert_eq!(said.map(String::from).collect::<BTreeSet<_>>(), unset, "{project}");
        if ran.code != Some(0) {
            let set = |name: &String| format!("{name}={} ", if name.contains("NETWORK") { "false" } else { "1" });
            ran = config(&unset.iter().map(set).collect::<String>());
        }
        assert_eq!(by_topo(&plan), by_compose(&ran.exits(0).json()), "{project}");
        // The corpus has the compose files without what lay beside them.
        let errors = findings.as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
        for error in errors {
            assert!(
                ["missing-mount", "missing-build", "unresolved-variable"].contains(&error["rule"].as_str().unwrap()),
                "{error}"
            );
        }
    }
}

#[test]
fn variables_resolve_as_compose_resolves_them_without_a_shell() {
    let env = "\u{feff}# note\r\nexport A=a\r\nEMPTY=\r\n\r\nB = \"${A}b\" # note\r\nC='$A'\r\nD=d # note\r\nE=\"two\r\nlines\"\r\nCOMPOSE_PROFILES=on\r\n";
    let uses = [
        "$A",
        "${B}",
        "${D}x",
        "${U-u}",
        "${EMPTY-u}x",
        "${EMPTY:-u}",
        "${U:-${V:-$A}}",
        "${A:+p}",
        "${EMPTY:+p}x",
        "${EMPTY+p}",
        "${A:?why}",
        "${SHELL_ONLY:-no}",
    ];
    let mut services: Value = uses
        .iter()
        .enumerate()
        .map(|(index, tag)| (format!("s{index}"), json!({"image": format!("i:{tag}")})))
        .collect();
    services["shown"] = json!({"extends": "s0", "profiles": ["on"]});
    services["hidden"] = json!({"image": "i:$UNSET", "profiles": ["off"]});
    let folder = Folder::new();
    folder.write("p/compose.yml", json!({"services": services}).to_string()).write("p/.env", env);
    let config = folder.run(&format!("cd p; {CLEAN_COMPOSE} config --format json")).exits(0).json();
    assert_eq!(by_topo(&folder.json("SHELL_ONLY=yes A=shell topo plan p")), by_compose(&config));
    folder
        .write("p/compose.yml", "services:\n  a:\n    image: ${A\n")
        .run("topo plan p")
        .exits(2)
        .says("compose.yml:3: services.a.image");
}

const SETUP: &str = "\
# Kept, like everything else.
x-common: &common
  image: a.example/public:1
  init: true
  x-unknown: [kept]
services:
  a:
    <<: *common
    env_file: [env/a.env]
    environment: [PRICE=$$5, 'TAG=${TAG}']
    volumes: ['./conf:/conf:ro', {type: bind, source: ./data/a, target: /data}]
    secrets: [token]
secrets:
  token: {file: ./token.txt}
x-topo:
  files: {/profiles/: extra/fast.env}
";

#[test]
fn the_config_image_holds_what_the_file_needs_and_nothing_else() {
    let (folder, registry) = (Folder::new(), Registry::open());
    folder.write("own/docker-compose.yml", SETUP).write("own/.env", "TAG=1").write("more.txt", "");
    for path in [
        "env/a.env",
        "env/other.env",
        "conf/a.conf",
        "conf/acme.key.json",
        "data/a/.gitkeep",
        "token.txt",
        "extra/fast.env",
        "acme.key.json",
        "README",
    ] {
        folder.write(&format!("own/{path}"), "");
    }
    folder.ok("topo build own --add-file docs/more=more.txt");
    let pushed = folder.json(&format!("topo push --registry {}", registry.host));
    assert_eq!(column(&pushed["images"], "name"), ["own"]);
    let listing = folder.ok(&format!(
        "mkdir x; crane export {}/{} - | tar -xvC x | sed 's|/$||' | sort | xargs",
        registry.host,
        reference(&pushed, "own")
    ));
    let expected = ".env conf conf/a.conf data data/a docker-compose.yaml docker-compose.yml docs docs/more env env/a.env profiles profiles/fast.env token.txt";
    assert_eq!(listing.trim(), expected);
    assert_eq!(folder.read("x/docker-compose.yaml"), SETUP);
    folder.run("topo build own --out own").exits(2).says("own folder");
    folder.run("topo build own --add-file conf/a.conf=more.txt").exits(2).says("already has conf/a.conf");

    folder.ok("topo init copy --from own/docker-compose.yml; rm -r own/conf own/env own/.env");
    folder.ok(
        "topo build copy --add-file docs/more=more.txt; diff -r -x '.topo*' -x 'docker-compose*' build/own build/copy",
    );
}

#[test]
fn hostile_files_are_refused_in_little_memory() {
    let folder = Folder::new();
    let bomb: String = (1..40)
        .map(|level| format!("x-{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", ")))
        .collect();
    folder.write("bomb/compose.yml", format!("x-0: &a0 lol\n{bomb}"));
    folder.write("deep/compose.yml", format!("services: {}{}", "{a: ".repeat(10_000), "}".repeat(10_000)));
    folder.ok("mkdir huge; truncate -s 1G huge/compose.yml");
    for (name, message) in [("bomb", "aliases expand"), ("deep", "nested deeper"), ("huge", "larger than the limit")] {
        folder.run(&format!("env time -f %M -o peak topo lint {name}")).exits(2).says(message);
        assert!(folder.read("peak").lines().last().unwrap().parse::<u64>().unwrap() < 64 << 10, "{name}");
    }
}

#[test]
fn odd_shapes_get_an_error_or_a_finding_and_never_a_panic() {
    let folder = Folder::new();
    let keys = [
        "image",
        "build",
        "volumes",
        "networks",
        "depends_on",
        "environment",
        "labels",
        "env_file",
        "extends",
        "profiles",
        "healthcheck",
        "logging",
        "command",
    ];
    for odd in [json!(1), json!("a"), json!([[1]]), json!(["a=b"]), json!({"a": 1}), json!([{"a": {}}]), json!(null)] {
        let in_service = keys.map(|key| json!({"services": {"a": {"image": "a.example/a", key: odd}}}));
        let at_top = ["services", "networks", "volumes", "x-topo", "name"]
            .map(|key| json!({"services": {"a": {"image": "a.example/a"}}, key: odd}));
        for compose in in_service.into_iter().chain(at_top).chain([odd.clone()]) {
            let ran = folder.write("compose.yml", compose.to_string()).run("topo build . --config-only --no-load");
            assert!(matches!(ran.code, Some(0..=2)), "{compose}: {ran:?}");
        }
    }
}

#[test]
fn a_one_shot_container_and_unpinned_addresses_work_in_place_and_in_a_smoke_test() {
    let folder = Folder::with_small_topology("unused", 0);
    let scratch = format!("/tmp/topo-test-{}", fastrand::u64(..));
    let compose = json!({
        "name": "topo-test-own-name",
        "services": {
            "init": {"image": "shell", "command": "bash -c 'echo ready >>/shared/flag'", "volumes": ["shared:/shared"]},
            "app": {
                "image": "shell", "container_name": "topo-test-app", "environment": ["WORD=${WORD:-default}"],
                "depends_on": {"init": {"condition": "service_completed_successfully"}},
                "volumes": ["shared:/shared", "./tests:/opt/antithesis/test/v1", "./start.sh:/start.sh"],
                "command": ["/start.sh"],
            },
        },
        "volumes": {"shared": null},
    });
    let start = "#!/bin/bash\necho $WORD $(</shared/flag)\n\
                 echo '{\"antithesis_setup\": {\"status\": \"complete\"}}' >>${ANTITHESIS_OUTPUT_DIR:-/tmp}/sdk.jsonl\nexec sleep infinity";
    folder.write("own/compose.yaml", compose.to_string()).write_script("own/start.sh", start);
    folder.write_script(
        "own/tests/t/anytime_a",
        "#!/bin/bash\n[[ $(</shared/flag) == ready ]] && ( : </dev/tcp/topo-test-app/1 ) 2>&1 | grep refused",
    );

    let _down = folder.finally("topo down own --volumes; docker volume rm topo-test-own-name_theirs");
    folder.ok("docker volume create --label com.docker.compose.project=topo-test-own-name topo-test-own-name_theirs; WORD=shell topo up own");
    assert_eq!(folder.ok("topo logs own app"), "default ready\n");
    folder.ok("topo down --volumes");
    assert_eq!(folder.ok("docker volume ls --quiet --filter name=topo-test-own-name"), "topo-test-own-name_theirs\n");

    folder.write("own/compose.yaml", compose.to_string().replace("shared:/shared", &format!("{scratch}:/shared")));
    assert_eq!(folder.json("topo smoke own")["verdict"], "valid");
    assert!(!std::path::Path::new(&scratch).exists());
}

#[test]
fn the_etcd_example_goes_through_lint_smoke_and_push() {
    let (folder, registry) = (Folder::new(), Registry::open());
    folder.ok(&format!("cp -r '{}' .; topo lint etcd; topo build etcd", project_path("examples/etcd").display()));
    let alone = one_cluster_at_a_time();
    assert_eq!(column(&folder.json("topo smoke etcd")["commands"], "exit_code"), ["0", "0"]);
    drop(alone);
    let pushed = folder.json(&format!("topo push --registry {}", registry.host));
    assert_eq!(column(&pushed["images"], "name"), ["etcd", "etcd-client", "etcd-config"]);
    registry.assert_holds(&pushed);
    folder.ok(&format!("diff -r etcd '{}'", project_path("examples/etcd").display()));
}

#[test]
fn invisible_characters_are_understood_or_named() {
    let folder = Folder::new();
    folder
        .write("c/.env", "TAG=one\rOTHER=two\r")
        .write("c/compose.yml", "services: {a: {image: 'x:${TAG}-${OTHER}'}}");
    folder.run("topo plan c").exits(0).says("x:one-two");
    folder.write("t.yml", "description:\u{a0}x\nmongodb:\n  shards: 2\n");
    folder.run("topo plan t.yml").exits(2).says("line 1 has a no-break space");
}
