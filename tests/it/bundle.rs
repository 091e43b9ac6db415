//! The bundle folder: what is in it, and what a rebuild may touch.

use serde_json::{Value, json};

use crate::support::{COMPOSE_FORMS, Folder, reference};

const BUILD: &str = "topo build t.yml --config-only --no-load";

#[test]
fn every_service_follows_the_conventions_and_its_script_passes_shellcheck() {
    let folder = Folder::new();
    folder.ok("topo build sharded_cluster --config-only --no-load --tag nightly");
    let compose: Value = serde_yaml::from_str(&folder.read("build/sharded_cluster/docker-compose.yml")).unwrap();
    for (name, service) in compose["services"].as_object().unwrap() {
        assert_eq!(service["command"], format!("/bin/bash /scripts/{name}_init.sh"));
        assert!(service["init"] == true && service["healthcheck"]["test"].is_array() && service["ports"].is_null());
        assert!(service["image"].as_str().unwrap().ends_with(":nightly"));
        for kind in ["logs", "data"] {
            assert!(service["volumes"].to_string().contains(&format!("./{kind}/{name}:")));
            assert!(folder.has(&format!("build/sharded_cluster/{kind}/{name}")));
        }
    }
    folder.ok("shellcheck build/sharded_cluster/scripts/*.sh");
    let printed =
        folder.ok("cd build/sharded_cluster/scripts; ./print_connection_string.sh; ./print_connection_string.sh --uri");
    assert_eq!(printed, "mongos:27017\nmongodb://mongos:27017/\n");
}

#[test]
fn values_stay_text_through_yaml_compose_and_the_shell() {
    let values =
        ["no", "22:22", "0440", "$HOME ${X}", "a: b # c", "it's \"$(touch pwned)\" `id`", "two\nlines", "{{ x }}", "é"];
    let environment: Value =
        values.iter().enumerate().map(|(index, value)| (format!("V{index}"), json!(value))).collect();
    let options: Value = values.iter().enumerate().map(|(index, value)| (format!("o{index}"), json!(value))).collect();
    let topology = json!({
        "mongodb": {"mongod": {"options": options, "set_parameters": {"failpoint.x": {"mode": "it's on"}}}},
        "services": {"database1": {"environment": environment, "args": ["--last one"]}},
    });
    let folder = Folder::new();
    folder.write("t.yml", topology.to_string()).ok(BUILD);

    for compose in COMPOSE_FORMS {
        let config: Value = serde_yaml::from_str(&folder.ok(&format!("cd build/t; {compose} config"))).unwrap();
        for (name, value) in environment.as_object().unwrap() {
            let found = config["services"]["database1"]["environment"][name].as_str().unwrap();
            assert_eq!(found.replace("$$", "$"), value.as_str().unwrap(), "{compose}");
        }
    }
    folder
        .write_script("bin/mongod", "#!/bin/bash\nprintf '%s\\0' \"$@\"")
        .write_script("bin/touch", "#!/bin/bash\n[[ $1 != pwned ]]");
    let printed = folder.ok("PATH=$PWD/bin:$PATH build/t/scripts/database1_init.sh");
    let arguments: Vec<&str> = printed.split('\0').collect();
    let expected = values.iter().enumerate().map(|(index, value)| format!("--o{index}={value}"));
    for argument in expected.chain([r#"--setParameter=failpoint.x={"mode":"it's on"}"#.into(), "--last one".into()]) {
        assert!(arguments.contains(&argument.as_str()), "{argument} in {arguments:?}");
    }
}

#[test]
fn role_flags_reach_only_their_role() {
    let folder = Folder::new();
    let flags = "mongod: {options: {oplogSize: 1, quiet: true}}, shardsvr: {options: {oplogSize: 2}}, \
                 configsvr: {options: {quiet: false}}, mongos: {set_parameters: {x: 1}}";
    folder.write("t.yml", format!("mongodb: {{shards: 1, members: 9, {flags}}}")).ok(BUILD);
    let flags_of = |name: &str| {
        folder.ok(&format!("grep -oE -- '--(oplogSize=.|quiet|setParameter=x=1)' build/t/scripts/{name}_init.sh"))
    };
    assert_eq!(flags_of("database1"), "--oplogSize=2\n--quiet\n");
    assert_eq!(flags_of("configsvr1"), "--oplogSize=1\n");
    assert_eq!(flags_of("mongos"), "--setParameter=x=1\n");
    assert_eq!(folder.read("build/t/scripts/cluster.json").matches("\"votes\": 0").count(), 2);
}

#[test]
fn a_template_sees_the_whole_plan() {
    let folder = Folder::new();
    folder.write("t.yml", "services:\n  zk: {count: 2, image: x, script: zk.sh, port: 2181, vars: {motto: it's}}\n");
    let template = "\u{feff}echo {{ plan.name }} {{ service.index }} {{ service.vars.motto | quote }}\r\n\
                    {% for peer in groups.zk %}echo {{ peer.name }}={{ peer.address }}:{{ peer.port }}\r\n{% endfor %}";
    folder.write("scripts/zk.sh", template).write("scripts/zoo.cfg", "{{ untouched }}").ok(BUILD);
    assert_eq!(folder.ok("bash build/t/scripts/zk2_init.sh"), "t 2 it's\nzk1=10.20.20.2:2181\nzk2=10.20.20.3:2181\n");
    assert_eq!(folder.read("build/t/scripts/zoo.cfg"), "{{ untouched }}");
    folder.write("scripts/zk.sh", "\necho {{ service.nmae }}").run(BUILD).exits(2).says("scripts/zk.sh:2").says("nmae");
    folder.write("scripts/zk.sh", "echo ${#list[@]}").run(BUILD).exits(2).says("{% raw %}");
}

#[test]
fn a_rebuild_changes_only_what_topo_wrote() {
    let folder = Folder::new();
    folder.write("t.yml", "mongodb: {members: 3}").write("mine/Dockerfile", "mine");
    folder.run(&format!("{BUILD} --out mine")).exits(2).says("mine/Dockerfile");
    assert_eq!(folder.ok("ls -A mine; cat mine/Dockerfile"), "Dockerfile\nmine");

    folder
        .write("theirs/data/database1/db", "mine")
        .run(&format!("{BUILD} --out theirs"))
        .exits(2)
        .says("theirs/data/database1");

    folder.ok(BUILD);
    folder.write("build/t/scripts/notes.txt", "mine").write("build/t/logs/database3/old.log", "mine");
    folder.write("t.yml", "mongodb: {members: 1}").write("topo.yml", "compose_extension: yaml").ok(BUILD);
    assert!(
        folder.has("build/t/scripts/notes.txt")
            && folder.has("build/t/logs/database3/old.log")
            && folder.has("build/t/docker-compose.yaml")
    );
    assert!(
        !folder.has("build/t/scripts/database2_init.sh")
            && !folder.has("build/t/logs/database2")
            && !folder.has("build/t/docker-compose.yml")
    );

    folder.append("build/t/scripts/database1_init.sh", "# mine\n").run(BUILD).exits(2).says("database1_init.sh");
    assert!(folder.read("build/t/scripts/database1_init.sh").ends_with("# mine\n"));
}

#[test]
fn the_dockerfile_builds_the_config_image_and_neither_holds_what_a_run_left() {
    let folder = Folder::new();
    folder.write("t.yml", "mongodb:").write("mongod.debug", "symbols");
    let build = "topo build t.yml --config-only --debug-symbols mongod.debug";
    let clean = folder.json(build);
    for litter in ["data/database1/db/file", "logs/database1/mongodb.log", "scripts/key.json", "debug/core", "key.json"]
    {
        folder.write(&format!("build/t/{litter}"), "left by a run");
    }
    assert_eq!(folder.json(build), clean);

    let listing = |image: &str| {
        folder.ok(&format!(
            "id=$(docker create {image} /none); rm -rf x; mkdir x; docker export $id | tar -xpC x; docker rm $id >/dev/null
             cd x; rm -rf dev etc proc sys .dockerenv; find . -mindepth 1 -printf '%m %p\\n' | sort; find . -type f | sort | xargs sha256sum"
        ))
    };
    let plain = folder.ok("docker build --quiet build/t");
    let from_topo = listing(&reference(&clean, "t"));
    assert_eq!(listing(plain.trim()), from_topo);
    for path in ["docker-compose.yml", "docker-compose.yaml", "debug/mongod.debug", "data/database1", "logs/workload"] {
        assert!(from_topo.contains(&format!(" ./{path}\n")), "{path}");
    }
}
