//! Reading topologies: `plan`, `list`, `init` and `schema`.

use serde_json::{Value, json};

use crate::support::{Folder, column, project_path};

fn plan_of(text: &str) -> Value {
    Folder::new().write("t.yml", text).json("topo plan t.yml")["services"].clone()
}

#[test]
fn the_sharded_cluster_has_the_documented_services() {
    let plan = Folder::new().json("DOCKER_HOST=unix:///none topo plan sharded_cluster");
    assert_eq!((&plan["name"], &plan["subnet"]), (&json!("sharded_cluster"), &json!("10.20.20.0/24")));
    let services = &plan["services"];
    assert_eq!(
        column(services, "name").join(" "),
        "configsvr1 configsvr2 configsvr3 database1 database2 database3 database4 database5 database6 mongos workload"
    );
    assert_eq!(
        services[6],
        json!({"name": "database4", "image": "mongo-binaries", "address": "10.20.20.8", "port": 27018,
               "role": "shardsvr", "replica_set": "Shard2", "faults": true})
    );
    assert_eq!((&services[10]["address"], &services[10]["faults"]), (&json!("10.20.20.130"), &json!(false)));
}

#[test]
fn every_mongodb_key_has_a_default() {
    for text in ["mongodb:\n", "description: bare\n", "mongodb: {mongod: , version: 8.0}\nnetwork:\nservices:\n"] {
        assert_eq!(column(&plan_of(text), "name"), ["database1", "database2", "database3", "workload"], "{text}");
    }
    let services = plan_of("mongodb: {shards: 3, members: 1, config_servers: 1, routers: 2}");
    assert_eq!(
        column(&services, "name").join(" "),
        "configsvr1 database1 database2 database3 mongos1 mongos2 workload"
    );
}

#[test]
fn the_two_forms_mix_and_pins_are_stepped_around() {
    let services = plan_of(
        "mongodb: {members: 2}\n\
         network: {subnet: 10.9.0.0/16, fault_free_from: 10.9.1.0}\n\
         services:\n\
         \x20 database2: {faults: false}\n\
         \x20 proxy: {count: 2, image: 'haproxy:3', command: [haproxy], address: 10.9.0.2}\n",
    );
    assert_eq!(column(&services, "name"), ["database1", "database2", "workload", "proxy1", "proxy2"]);
    assert_eq!(column(&services, "address"), ["10.9.0.4", "10.9.1.0", "10.9.1.1", "10.9.0.2", "10.9.0.3"]);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_plan() {
    let clean = "services:\n  a:\n    image: x\n    command: [a]\n  b:\n    image: x\n    command: [b]\n";
    let saved = "\u{feff}# note\r\n---\r\n\r\nservices:\r\n  a: &base\r\n    image: x  \r\n    command: [a]\r\n\r\n  b:\r\n    <<: *base\r\n    command: [b]";
    assert_eq!(plan_of(saved), plan_of(clean));
}

#[test]
fn bad_input_names_the_place_the_cause_and_the_fix() {
    let service = |keys: &str| format!("services:\n  a: {{image: x, command: [y], {keys}}}\n");
    let cases: [(String, &[&str]); 22] = [
        (
            "mongodb:\n  members: 3\n  shrads: 2\n".into(),
            &["t.yml:3: mongodb.shrads: unknown key", "did you mean `shards`?"],
        ),
        ("mongodb:\n  members: three\n".into(), &["t.yml:2: mongodb.members: expected a whole number"]),
        ("mongodb:\n  members: 51\n".into(), &["t.yml:2", "from 1 to 50"]),
        ("mongodb:\n  routers: 2\n".into(), &["t.yml:2", "set `shards`"]),
        ("mongodb:\n  version: 8; id\n".into(), &["t.yml:2", "is not a version"]),
        ("mongodb:\n  mongod:\n    options: {fork: true}\n".into(), &["t.yml:3", "topo decides this option"]),
        ("mongodb:\n  mongod:\n    options: {'a b': 1}\n".into(), &["t.yml:3", "expected a name"]),
        ("mongodb: {shards: 50}\n".into(), &["154 services get faults", "holds 128", "raise network.fault_free_from"]),
        ("mongodb: {shards: 99999999999}\n".into(), &["expected a number from 1 to"]),
        ("mongodb:\nservices:\n  database1: {port: 1}\n".into(), &["t.yml:3", "decides its `port`"]),
        (
            "mongodb:\nservices:\n  workload: {address: 10.20.20.9}\n".into(),
            &["t.yml:3", "is below fault_free_from", "10.20.20.130 to"],
        ),
        (service("address: 10.20.20.130"), &["t.yml:2", "at or above fault_free_from", "set `faults: false`"]),
        (service("address: 10.20.20.1"), &["not a usable address"]),
        (service("count: 2, address: 10.20.20.129"), &["a2 gets faults"]),
        (
            service("address: 10.20.20.7") + "  b: {image: x, command: [y], address: 10.20.20.7}",
            &["t.yml:3", "a and b both have"],
        ),
        (service("count: 2") + "  a1: {image: x, command: [y]}", &["already makes a service named a1"]),
        (service("depends_on: [b]"), &["there is no service `b`"]),
        (service("script: ../../etc/passwd"), &["is not the name of a file in scripts/"]),
        ("services:\n  ../a: {image: x, command: [y]}\n".into(), &["t.yml:2", "is a host name"]),
        ("network: {subnet: 10.0.0.5/24}\n".into(), &["write 10.0.0.0/24"]),
        ("test_composer: [basic_js_command]\n".into(), &["t.yml:1", "did you mean `basic_js_commands`?"]),
        ("mongodb:\n\tshards: 2\n".into(), &["t.yml:2: not valid YAML"]),
    ];
    let folder = Folder::new();
    for (text, expected) in cases {
        let ran = folder.write("t.yml", &text).run("topo plan t.yml");
        expected.iter().for_each(|part| _ = ran.exits(2).says(part));
    }
    folder.run("topo plan replicaset").exits(2).says("did you mean `replica_set`?");
}

#[test]
fn init_makes_a_copy_that_wins_over_the_built_in_and_never_overwrites() {
    let folder = Folder::new();
    let built_in = folder.json("topo build sharded_cluster --config-only --no-load");
    folder.ok("topo init sharded_cluster --all");
    assert_eq!(folder.json("topo build sharded_cluster --config-only --no-load"), built_in);
    folder.ok("test -x test_composer/basic_js_commands/helper_run.sh -a -f base_images/workload/image.lock");

    folder.write("topologies/sharded_cluster/topology.yml", "description: mine\nmongodb: {members: 1}\n");
    folder.run("topo init sharded_cluster").exits(2).says("already exists");
    folder.run("topo init ../up").exits(2).says("cannot name a topology");
    assert_eq!(
        column(&folder.json("topo plan topologies/sharded_cluster")["services"], "name"),
        ["database1", "workload"]
    );
    let listed = folder.json("topo list")["topologies"].as_array().unwrap().clone();
    assert!(listed.contains(&json!({"name": "sharded_cluster", "built_in": false, "description": "mine"})));
}

#[test]
fn the_schemas_accept_the_built_in_files_and_reject_a_misspelt_key() {
    let folder = Folder::new();
    for (format, data_folder, file) in
        [("topology", "topologies", "topology.yml"), ("image", "base_images", "image.yml")]
    {
        let validator = jsonschema::validator_for(&folder.json(&format!("topo schema {format}"))).unwrap();
        for entry in project_path(data_folder).read_dir().unwrap() {
            let text = std::fs::read_to_string(entry.unwrap().path().join(file)).unwrap();
            let mut yaml: serde_yaml::Value = serde_yaml::from_str(&text).unwrap();
            yaml.apply_merge().unwrap();
            let mut document = json!(yaml);
            validator.validate(&document).unwrap();
            document["misspelt"] = json!(1);
            assert!(!validator.is_valid(&document));
        }
    }
}

#[test]
fn doctor_reports_what_is_missing_and_completions_load() {
    let folder = Folder::new();
    folder.run("topo doctor").exits(0);
    folder.run("DOCKER_HOST=unix:///none topo doctor").exits(4).says("no Docker engine answers");
    assert!(folder.ok("source <(topo completions bash); complete -p topo").contains("_topo"));
}

#[test]
fn the_workload_waits_for_nothing_that_waits_for_it() {
    let service = |needs: &str| format!("{{image: x, command: [y], depends_on: [{needs}]}}");
    let services = [("free", ""), ("app", "mongos"), ("proxy", "app"), ("late", "workload"), ("later", "late")];
    let services: String = services.map(|(name, needs)| format!("  {name}: {}\n", service(needs))).concat();
    let folder = Folder::new();
    folder.write(
        "t.yml",
        format!("x-anchors:\nmongodb: {{shards: 1}}\nservices:\n  workload: {{command: [mine]}}\n{services}"),
    );
    folder.ok("topo build t.yml --config-only --no-load");
    let compose: Value = serde_yaml::from_str(&folder.read("build/t/docker-compose.yml")).unwrap();
    assert_eq!(compose["services"]["workload"]["depends_on"], json!({"free": {"condition": "service_healthy"}}));
    assert!(
        folder.read("build/t/scripts/workload_init.sh").contains("form_cluster.py\nmine\n/scripts/setup_complete.sh")
    );
}
