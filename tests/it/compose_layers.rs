//! Setups of several files: what the bundle holds, and what topo says of them.

use serde_json::{Value, json};

use crate::support::{CLEAN_COMPOSE, COMPOSE_FORMS, Folder, column};

const BUILD: &str = "topo build app --config-only --no-load --out bundle";

fn in_bundle(folder: &Folder) -> Value {
    folder.run(&format!("cd bundle; {CLEAN_COMPOSE} config --format json")).exits(0).json()["services"].clone()
}

#[test]
fn an_override_is_read_for_a_folder_and_announced() {
    let folder = Folder::new();
    folder.write("app/compose.yaml", "services: {a: {image: 'a:1', ports: ['80:80'], dns: 1.1.1.1}}").ok(BUILD);
    folder.write("app/compose.override.yml", "services: {a: {ports: !override ['81:81'], dns: !reset null}}");
    // The record is of the folder, so a file that comes later counts too.
    folder.run("topo push --dry-run --registry 127.0.0.1:9").exits(0).says("compose.override.yml changes");
    let service = &in_bundle(&folder)["a"];
    assert_eq!((column(&service["ports"], "target"), &service["dns"]), (vec!["81".into()], &Value::Null));

    folder.run(&BUILD.replace("app", "app/compose.yaml")).exits(0).never_says("override");
    assert_eq!(column(&in_bundle(&folder)["a"]["ports"], "target"), ["80"]);
}

#[test]
fn several_files_are_named_alike_to_every_command() {
    let folder = Folder::with_compose("layers", "  a: {image: shell, command: sleep 100}");
    folder.write(
        "more.yml",
        "services: {a: {command: [bash, -c, 'echo $$WHO in ${USER}; sleep 100'], environment: [WHO=more]}}",
    );
    let files = "--file layers-compose.yml --file more.yml";
    let _down = folder.finally("topo down");
    folder.ok("topo up -f layers-compose.yml -f more.yml");
    assert_eq!(folder.ok(&format!("topo logs {files} a")), "more in root\n");
    folder.ok(&format!("topo down {files}"));
    folder.run(&format!("topo push {files} --dry-run --registry 127.0.0.1:9")).exits(0).says(files);
}

#[test]
fn a_bundle_stands_alone_and_holds_only_what_is_named() {
    let folder = Folder::new();
    let main = "include: [../shared/db.yml]\nservices:\n  a:\n    extends: {file: lib/base.yml, service: base}\n    \
                env_file: two.env\n    security_opt: ['seccomp=./profile.json']\n    depends_on: [db]\n";
    let base = "services:\n  base: {image: 'a:${TAG}', env_file: one.env}\n  unused: {image: '$UNSET', environment: [X=$PRIVATE]}";
    folder.write("app/compose.yml", main).write("app/lib/base.yml", base).write("app/.env", "TAG=1\nPRIVATE=planted");
    folder.write("shared/db.yml", "services: {db: {image: 'db:${OWN}', volumes: ['./conf:/conf:ro']}}");
    folder.write("shared/.env", "OWN=2\nOTHER=planted");
    for (path, text) in
        [("app/lib/one.env", "A=1"), ("app/two.env", "B=2"), ("app/profile.json", "{}"), ("shared/conf/db.conf", "")]
    {
        folder.write(path, text);
    }
    folder.ok(&format!("{BUILD}; topo init copy --from app; rm -r app shared; ! grep -r planted bundle"));
    let listed = folder.ok("cd bundle; find . -type f ! -name '.topo*' ! -name .dockerignore | LC_ALL=C sort | xargs");
    let wanted =
        "./.env ./Dockerfile ./_parent/shared/conf/db.conf ./docker-compose.yml ./lib/one.env ./profile.json ./two.env";
    assert_eq!(listed.trim(), wanted);
    let services = in_bundle(&folder);
    assert_eq!([&services["a"]["image"], &services["db"]["image"]], ["a:1", "db:2"]);
    assert_eq!(services["a"]["environment"], json!({"A": "1", "B": "2"}));
    COMPOSE_FORMS.iter().for_each(|compose| drop(folder.ok(&format!("cd bundle; {compose} config"))));
    folder.ok("topo lint copy");
}

#[test]
fn a_fault_is_placed_in_the_file_that_has_it() {
    let folder = Folder::new();
    folder.write("app/compose.yml", "include: [part.yml]\nservices:\n  a: {extends: {file: base.yml, service: b}}\n");
    let lint = |part: &str, base: &str| {
        folder.write("app/part.yml", format!("services:\n  p:\n    image: p:1\n    {part}\n"));
        folder.write("app/base.yml", format!("\n\nservices:\n  b:\n    image: b:1\n    {base}\n")).run("topo lint app")
    };
    lint("prots: []", "").exits(2).says("app/part.yml:4: services.p.prots").says("did you mean `ports`");
    lint("", "pull_policy: always").exits(1).says("app/base.yml:6: services.a.pull_policy");
    lint("", "extends: {file: compose.yml, service: a}").exits(2).says("in a circle");
    lint("\ninclude: [compose.yml]", "").exits(2).says("app/part.yml:5").says("includes itself");
    lint("\n  a: {image: other}", "").exits(2).says("app/compose.yml:3 defines this differently");

    let key = "ANTITHESIS_API_KEY=planted";
    lint("", &format!("environment: [{key}]")).exits(1).says("shipped-secret] app/base.yml:6").never_says("planted");
    lint("", &format!("\n  unused: {{environment: [{key}]}}")).exits(0);
    folder.write("app/compose.yml", "include: [{path: part.yml, env_file: own.env}]").write("app/own.env", key);
    lint("environment: [ANTITHESIS_API_KEY]", "").exits(1).says("shipped-secret] app/part.yml:4");
}

#[test]
fn includes_that_multiply_are_refused() {
    let folder = Folder::new();
    for level in 0..30 {
        folder.write(&format!("compose{level}.yml"), format!("include: [compose{0}.yml, compose{0}.yml]", level + 1));
    }
    folder
        .write("compose30.yml", "services: {a: {image: a}}")
        .run("topo lint compose0.yml")
        .exits(2)
        .says("past the limit");
}

#[test]
fn config_only_keeps_the_image_that_a_service_names() {
    let folder = Folder::new();
    folder.write("app/Dockerfile", "FROM scratch");
    folder
        .write("app/compose.yml", "services: {a: {image: 'r.example/a:${TAG:-sim}', build: .}, b: {build: .}}")
        .ok(BUILD);
    let images = || ["a", "b"].map(|name| in_bundle(&folder)[name]["image"].clone());
    assert_eq!(images(), ["r.example/a:sim", "app-b:latest"]);
    folder.ok(&format!("{BUILD} --tag v2"));
    assert_eq!(images(), ["a:v2", "app-b:v2"]);
}

#[test]
fn a_topology_keeps_text_as_text_and_gives_compose_its_numbers() {
    let folder = Folder::new();
    let keys = "volumes: [{type: tmpfs, target: /t, tmpfs: {mode: 01777}}], labels: {MASK: 0xFF}";
    let service = format!("image: 'a:1', port: 0x50, command: [run, 1.10, 0xFF, 1234e56, True], compose: {{{keys}}}");
    folder.write("app/topology.yml", format!("services: {{a: {{{service}}}}}")).ok(BUILD);
    let words = folder.read("bundle/scripts/a_init.sh").replace('\\', "");
    assert!(
        words.split_whitespace().collect::<Vec<_>>().ends_with(&["run", "1.10", "0xFF", "1234e56", "True"]),
        "{words}"
    );
    let service = &in_bundle(&folder)["a"];
    assert_eq!((&service["volumes"][3]["tmpfs"]["mode"], &service["labels"]["MASK"]), (&json!(0o1777), &json!("0xFF")));
}

#[test]
fn a_file_that_would_take_a_name_of_the_bundle_is_moved_aside() {
    let folder = Folder::new();
    folder
        .write("app/compose.yaml", "services: {a: {image: 'a:1', volumes: ['./compose.yaml:/c', './Dockerfile:/d']}}");
    folder.write("app/compose.override.yaml", "services: {a: {init: true}}").write("app/Dockerfile", "mine").ok(BUILD);
    let service = &in_bundle(&folder)["a"];
    assert_eq!(service["init"], true);
    assert_eq!(std::fs::read_to_string(service["volumes"][1]["source"].as_str().unwrap()).unwrap(), "mine");
    folder.write("app/_aside/other", "").run(BUILD).exits(2).says("needs the name _aside");
}

#[test]
fn a_variable_that_compose_passes_over_is_not_shipped() {
    let folder = Folder::new();
    let services = "a: {image: 'a:1', env_file: [{path: raw.env, format: raw}, a.env]}, \
                    b: {image: 'b:1', profiles: [live], environment: [K=$E]}";
    folder.write("app/compose.yaml", format!("services: {{{services}}}")).write("app/raw.env", "K=$A");
    folder.write("app/a.env", "K='$B'\nL=x # $C\nM=\"\\$D $USED\"");
    folder.write("app/.env", "A=1\nB=1\nC=1\nD=1\nE=1\nUSED=1").ok(BUILD);
    assert_eq!(folder.read("bundle/.env"), "USED=1\n");
}
