//! Dockerfiles as `docker build` builds them: with buildx, without it, and on Podman.

use crate::support::podman::Podman;
use crate::support::registry::Registry;
use crate::support::{Folder, reference};

/// An empty configuration has no plugins of the user's, and this one hides the system's buildx too.
const WITHOUT_BUILDX: &str =
    "mkdir -p bare/cli-plugins; ln -sf /bin/false bare/cli-plugins/docker-buildx; export DOCKER_CONFIG=$PWD/bare;";

/// The modes and names of the files in `/app` of the image `app`.
fn built_files(folder: &Folder, engine: &str) -> String {
    let image = reference(&folder.json(&format!("{engine} topo build setup")), "app");
    let list = format!("id=$(docker create --pull never {image} /none); docker export $id | tar -tv; docker rm $id");
    let listing = folder.ok(&format!("{engine} {list}"));
    let files = listing.lines().filter(|line| line.starts_with('-') && line.contains(" app/"));
    files.map(|line| format!("{} {}\n", &line[..4], line.rsplit(' ').next().unwrap())).collect()
}

#[test]
fn buildkit_syntax_and_the_platform_arguments_work_with_every_builder() {
    let (folder, podman) = (Folder::new(), Podman::start());
    folder.write("setup/compose.yml", "services: {a: {image: app, build: .}}");
    folder.write("setup/dist/amd64/server", "1").write("setup/dist/arm64/server", "2");
    for engine in ["", WITHOUT_BUILDX, &podman.named("")] {
        for (flag, mode) in [("", "-rw-"), ("--chmod=755", "-rwx")] {
            let dockerfile =
                format!("FROM scratch\nARG TARGETARCH TARGETOS\nCOPY {flag} dist/$TARGETARCH/ /app/$TARGETOS/\n");
            folder.write("setup/Dockerfile", dockerfile);
            assert_eq!(built_files(&folder, engine), format!("{mode} app/linux/server\n"), "{engine}");
        }
    }
    folder.write("setup/Dockerfile", "FROM scratch\nCOPY --chmod=755 absent /\n");
    folder.run("topo build setup").exits(2).says("absent");
    folder.run(&format!("{WITHOUT_BUILDX} topo build setup")).exits(2).says("install Docker's buildx plugin");
}

#[test]
fn a_build_gets_its_secrets_and_the_bundle_does_not() {
    let folder = Folder::with_small_topology("base", 31);
    let base = reference(&folder.json("topo build base"), "shell");
    let check = r#"test "$(cat /run/secrets/file /run/secrets/word)$GIVEN" = planted1planted2planted3"#;
    let mounts = "--mount=type=secret,id=file --mount=type=secret,id=word";
    folder.write("setup/Dockerfile", format!("FROM {base}\nARG GIVEN\nRUN {mounts} {check}\n"));
    folder.write("setup/a, b", "planted1").write("setup/.env", "WORD=planted2\nGIVEN=planted3\n");
    folder.write(
        "setup/compose.yml",
        "services: {a: {image: app, build: {args: [GIVEN], secrets: [file, word]}}}\n\
         secrets: {file: {file: 'a, b'}, word: {environment: WORD}}\n",
    );
    folder.write_script("spy/docker", "#!/bin/bash\necho \"$@\" >>\"$CALLS\"; PATH=${PATH#*:} exec docker \"$@\"");
    folder.run("CALLS=$PWD/calls PATH=$PWD/spy:$PATH topo build setup --no-load").exits(0);
    assert!(folder.read("calls").contains("--build-arg=GIVEN"));
    folder.run("grep -r planted calls build/setup").exits(1);
}

#[test]
fn a_private_base_is_pulled_with_the_credentials_of_docker_login() {
    let folder = Folder::new();
    folder.ok("htpasswd -nbB user secret >htpasswd");
    let htpasswd = serde_json::json!({"htpasswd": {"realm": "tests", "path": folder.path.join("htpasswd")}});
    let registry = Registry::start(|config| config["auth"] = htpasswd);
    let host = &registry.host;
    let plugins =
        "mkdir -p full; ln -sfn \"${DOCKER_CONFIG:-$HOME/.docker}/cli-plugins\" full; export DOCKER_CONFIG=$PWD/full;";
    for (number, engine) in [plugins, WITHOUT_BUILDX].into_iter().enumerate() {
        let base = format!("{host}/base:{number}");
        folder.write("app/base", &base).write("setup/compose.yml", "services: {a: {image: app, build: .}}");
        folder.write("setup/Dockerfile", format!("FROM {base}\nENV A=1\n"));
        let remove = format!("docker rmi {base}");
        let _cleanup = folder.finally(&remove);
        folder.ok(&format!(
            "{engine} echo secret | docker login {host} -u user --password-stdin
             tar -c app | docker import - {base}; docker push {base}; docker rmi {base}"
        ));
        assert_eq!(built_files(&folder, engine), "-rw- app/base\n");
    }
}

#[test]
fn git_history_reaches_an_image_only_if_it_is_asked_for() {
    let folder = Folder::new();
    folder.write("setup/compose.yml", "services: {a: {image: app, build: src}}").write("setup/src/.git/HEAD", "");
    folder.write("setup/src/Dockerfile", "FROM scratch\nCOPY . /app\n");
    assert!(!built_files(&folder, "").contains(".git"));
    folder.write("setup/src/.dockerignore", "!.git");
    assert!(built_files(&folder, "").contains("app/.git/HEAD"));

    folder.write("setup/src/.dockerignore", "");
    folder.write(
        "setup/src/Dockerfile",
        "FROM scratch AS b\nCOPY . /b\nFROM scratch\nCOPY --from=b /b/.git/HEAD /app/version\n",
    );
    assert_eq!(built_files(&folder, ""), "-rw- app/version\n");
}
