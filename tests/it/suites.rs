//! resmoke suites as topologies.

use serde_json::{Value, json};

use crate::support::{Folder, column, corpus, one_cluster_at_a_time, reference};

const BUILD: &str = "topo build --suite s.yml --config-only --no-load";

fn with_fixture(fixture: Value) -> Folder {
    let folder = Folder::new();
    folder.write("s.yml", json!({"selector": {"roots": []}, "executor": {"fixture": fixture}}).to_string());
    folder
}

fn hosts(folder: &Folder, arguments: &str) -> String {
    let services = &folder.json(&format!("topo plan --suite s.yml --resmoke-args '{arguments}'"))["services"];
    let hosts =
        column(services, "name").into_iter().zip(column(services, "port")).filter(|(name, _)| name != "workload");
    hosts.map(|(name, port)| format!("{name}:{}", &port[3..])).collect::<Vec<_>>().join(" ")
}

/// The arguments that a server really receives.
fn flags(folder: &Folder, server: &str) -> Vec<String> {
    let script = folder.read(&format!("build/s/scripts/{server}_init.sh"));
    shlex::split(script.split_once("\nexec").unwrap().1).unwrap()
}

fn cluster(folder: &Folder) -> Value {
    serde_json::from_str(&folder.read("build/s/scripts/cluster.json")).unwrap()
}

#[test]
fn the_corpus_is_planned_as_upstream_plans_it_and_the_rest_is_refused() {
    let Some(suites) = corpus().map(|corpus| corpus.join("suites")) else { return };
    let (folder, expected) = (Folder::new(), std::fs::read_to_string(suites.join("services.jsonl")).unwrap());
    let plan = |name: &str| folder.run(&format!("topo plan --json --suite '{}/{name}.yml'", suites.display()));
    assert!(expected.lines().count() > 20);
    for suite in expected.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let planned = plan(suite["suite"].as_str().unwrap()).exits(0).json();
        let as_upstream = |it: &Value| {
            json!({"name": it["name"], "port": it["port"], "address": it["address"], "program": if it["role"] == "mongos" { "mongos" } else { "mongod" },
                   "set": it["replica_set"], "configsvr": it["role"] == "configsvr", "shardsvr": it["role"] == "shardsvr"})
        };
        let servers = planned["services"].as_array().unwrap().iter().filter(|service| service["name"] != "workload");
        assert_eq!(servers.map(as_upstream).collect::<Value>(), suite["services"], "{}", suite["suite"]);
    }
    let refused = [
        ("sharding", "no fixture"),
        ("concurrency_replication_for_export_import", "`ExternalFixture`"),
        (
            "change_streams_sharded_collections_query_shape_hash_stability_last_lts_new_old",
            "`MultiShardedClusterFixture`",
        ),
        ("concurrency_sharded_replication_last_lts_new_old_old_new", "mixes server versions"),
        ("mongot_e2e_single_node", "needs mongot"),
    ];
    refused.into_iter().for_each(|(name, reason)| _ = plan(name).exits(2).says(reason));
}

#[test]
fn ports_and_addresses_follow_different_orders_and_arguments_change_them() {
    let folder = with_fixture(json!({"class": "ShardedClusterFixture", "num_shards": 2}));
    assert_eq!(hosts(&folder, "--repeat 2"), "configsvr_primary:00 mongos:03 shard0_primary:01 shard1_primary:02");
    assert_eq!(
        hosts(&folder, "--configShard=1 --numShards 3"),
        "mongos:03 shard0_primary:01 shard1_primary:00 shard2_primary:02"
    );
    assert_eq!(
        hosts(&folder, "--numShards=1 --numReplSetNodes=2"),
        "configsvr_primary:00 configsvr_secondary:01 mongos:04 shard0_primary:02 shard0_secondary:03"
    );
    let folder = with_fixture(
        json!({"class": "ShardedClusterFixture", "config_shard": "any", "num_shards": 2, "use_priority_ports": true}),
    );
    assert_eq!(hosts(&folder, "--configShard=1"), "mongos:04 shard0_primary:00 shard1_primary:02");
}

#[test]
fn members_get_upstreams_priorities_votes_and_settings() {
    let folder = with_fixture(json!({
        "class": "ReplicaSetFixture", "num_nodes": 8, "start_initial_sync_node": true, "hide_initial_sync_node_from_conn_string": true,
        "linear_chain": true, "replset_name": "loses", "mongod_options": {"replSet": "wins"}, "default_write_concern": true,
        "replset_config_options": {"settings": {"electionTimeoutMillis": 9, "heartbeatIntervalMillis": 7}},
    }));
    folder.ok(BUILD);
    let cluster = cluster(&folder);
    let config = &cluster["sets"][0]["config"];
    assert_eq!(
        (column(&config["members"], "priority").concat(), column(&config["members"], "votes").concat()),
        ("100000000".into(), "111111100".into())
    );
    assert_eq!((&config["_id"], &config["members"][8]["hidden"]), (&json!("wins"), &json!(true)));
    assert_eq!(
        config["settings"],
        json!({"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 7, "heartbeatTimeoutSecs": 1, "catchUpTimeoutMillis": 0, "chainingAllowed": false})
    );
    assert_eq!(cluster["last_commands"][0]["defaultWriteConcern"]["w"], "majority");
    assert!(folder.ok("build/s/scripts/print_connection_string.sh").ends_with(",secondary6:20007\n"));
    let chained = r#"--setParameter=failpoint.forceSyncSourceCandidate={"mode":"alwaysOn","data":{"hostAndPort":"secondary0:20001"}}"#;
    assert!(flags(&folder, "secondary1").contains(&chained.into()));
}

#[test]
fn servers_get_upstreams_flags_for_their_role_and_version() {
    let parameters = json!({"internalQueryStatsWriteCmdSampleRate": 1, "orphanCleanupDelaySecs": 5, "logComponentVerbosity": {"a": 1}, "syncdelay": 1});
    let folder = with_fixture(json!({
        "class": "ShardedClusterFixture", "random_migrations": true,
        "mongod_options": {"oplogSize": 1024, "verbose": "", "syncdelay": 5, "set_parameters": parameters},
        "shard_options": {"mongod_options": {"set_parameters": {"logComponentVerbosity": {"b": 2}}}},
    }));
    let arguments = r#"--resmoke-args "--mongosSetParameters='{x: 1}' --additionalFeatureFlags featureFlagA --seed 3""#;
    let has = |server: &str, flag: &str| {
        flags(&folder, server).iter().any(|given| given.trim_start_matches("--setParameter=").starts_with(flag))
    };
    folder.ok(&format!("{BUILD} {arguments}"));
    for flag in [
        "--oplogSize=256",
        "--verbose",
        "orphanCleanupDelaySecs=5",
        r#"logComponentVerbosity={"a":1,"b":2}"#,
        "featureFlagA=true",
        "balancerMigrationsThrottlingMs=250",
        "defaultConfigCommandTimeoutMS",
    ] {
        assert!(has("shard0_primary", flag), "{flag}");
    }
    for flag in ["--syncdelay", "internalQueryStatsWrite", "x=1", "resharding"] {
        assert!(!has("shard0_primary", flag), "{flag}");
    }
    assert!(
        has("configsvr_primary", "resharding")
            && has("mongos", "x=1")
            && has("mongos", "fassertOnLockTimeoutForStepUpDown=0")
    );
    assert!(folder.read("build/s/scripts/run_resmoke.sh").contains("--suite antithesis_s --externalSUT '--mongosSetParameters={x: 1}' --additionalFeatureFlags featureFlagA --seed 3"));

    folder.ok("topo build --suite s.yml --mongo-version 8.3 --no-load");
    assert!(has("shard0_primary", "internalQueryStatsWrite"));
    folder.ok("topo build --suite s.yml --mongo-version 7.0 --no-load");
    assert!(!has("shard0_primary", "defaultConfigCommandTimeoutMS"));
}

#[test]
fn nothing_that_changes_the_topology_is_ignored() {
    let set = |key: &str, value: Value| json!({"class": "ReplicaSetFixture", key: value});
    let cases = [
        (json!({"class": "BulkWriteFixture"}), "", "fixture class `BulkWriteFixture`"),
        (set("num_node", json!(3)), "", "did you mean `num_nodes`?"),
        (set("load_extensions", json!(["*"])), "", "server extensions"),
        (set("num_nodes", json!(41)), "", "40 ports"),
        (set("mongod_options", json!({"keyFile": "jstests/key"})), "", "it comes from --mongo-repo"),
        (json!({"class": "ShardedClusterFixture", "shard_options": {"launch_mongot": true}}), "", "mongot"),
        (json!({"class": "ShardedClusterFixture", "config_shard": 1}), "", "one of 1 shards"),
        (set("num_nodes", json!(1)), "--fuzzMongodConfigs=normal", "at random"),
        (set("num_nodes", json!(1)), "--numRepl=3", "did you mean `--numReplSetNodes`?"),
        (set("num_nodes", json!(1)), "--runAllFeatureFlagTests", "needs --mongo-repo"),
    ];
    for (fixture, arguments, message) in cases {
        with_fixture(fixture)
            .run(&format!("topo plan --suite s.yml --resmoke-args '{arguments}'"))
            .exits(2)
            .says(message);
    }
    with_fixture(json!({})).run("topo plan s.yml").exits(2).says("name it with --suite");
}

/// Has a checkout's shape, with a resmoke that reports what it was given.
fn with_checkout() -> Folder {
    let folder = Folder::new();
    let suite = "matrix_suite: true\nselector: {roots: [jstests/*.js]}\nexecutor:\n  archive: {tests: true}\n  \
                 hooks: [{class: CleanEveryN}, {class: ValidateCollections}]\n  fixture: {class: MongoDFixture}\n";
    folder.write("mongo/buildscripts/resmokeconfig/matrix_suites/generated_suites/generated.yml", suite);
    folder.write("mongo/buildscripts/resmokeconfig/fully_disabled_feature_flags.yml", "- featureFlagNever\n");
    let flags = "feature_flags:\n  featureFlagOff: {default: false}\n  featureFlagOn: {default: true}\n  \
                 featureFlagNever: {default: false}\n  featureFlagNew: {incremental_rollout_phase: in_development}\n";
    folder
        .write("mongo/src/mongo/flags.idl", flags)
        .write("mongo/src/mongo/server.cpp", "")
        .write("mongo/jstests/a.js", "");
    folder.write("mongo/.bazelrc.target_mongo_version", "common --define=MONGO_VERSION=8.0.99-alpha\n");
    folder.write("mongo/poetry.lock", "[[package]]\nname = \"PyYAML\"\nversion = \"6.0.2\"\n");
    let resmoke = "import os, sys, yaml\nsuite = yaml.safe_load(open(f'buildscripts/resmokeconfig/suites/{sys.argv[3]}.yml'))\n\
                   print(yaml.__version__, suite, sys.argv[4:], os.listdir('src/mongo'), os.listdir('jstests'))";
    folder.write("mongo/buildscripts/resmoke.py", resmoke);
    folder
}

#[test]
fn a_checkout_gives_suites_by_name_and_feature_flags() {
    let folder = with_checkout();
    folder.run("topo plan --suite generated").exits(2).says("give --mongo-repo");
    folder.run("topo plan --suite generatd --mongo-repo mongo").exits(2).says("did you mean `generated`?");
    folder
        .run("topo build --suite generated --mongo-repo mongo")
        .exits(2)
        .says("needs the `mongo` shell that was built with the server");
    folder.ok("topo build --suite generated --mongo-repo mongo --config-only --no-load --resmoke-args --runAllFeatureFlagTests");
    assert_eq!(
        folder.ok("grep -o 'featureFlag.*=true' build/generated/scripts/mongodfixture_job0_init.sh | xargs"),
        "featureFlagNew=true featureFlagOff=true\n"
    );
}

#[test]
fn a_checkout_goes_into_the_workload_with_its_python_requirements() {
    let folder = with_checkout();
    folder.write("base_images/resmoke/image.yml", "conda:\n  tools: [bash, coreutils, grep, sed]\n  shell: {packages: [mongodb=5.3.2], programs: [mongo]}\n  python: [python=3.12, pymongo]\npip: [pyyaml, idna, pygments]\n");
    folder
        .write("main.c", "int main(void) { return 0; }")
        .ok("mkdir bin; cc main.c -o bin/mongo; cp bin/mongo bin/mongod");
    let build = "topo build --suite generated --mongo-repo mongo --mongo-bin bin --resmoke-args '--repeat 2'";
    let built = folder.json(build);
    let inside = |line: &str| {
        folder.ok(&format!(
            "docker run --rm --network none -v \"$PWD/build/generated/scripts:/scripts\" {} {line}",
            reference(&built, "workload")
        ))
    };
    let printed = inside("/opt/antithesis/test/v1/random_resmoke/singleton_driver_resmoke.sh");
    let expected = [
        "6.0.2 {'selector': {'roots': ['jstests/*.js'], 'exclude_with_any_tags': ['antithesis_incompatible']}, 'executor': {'hooks': [{'class': 'ValidateCollections'}], ",
        "['--externalSUT', '--repeat', '2', '--seed', '",
        "'--shuffle', '--sanityCheck'] ['flags.idl'] ['a.js']",
    ];
    assert!(expected.iter().all(|part| printed.contains(part)), "{printed}");
    assert!(inside("pygmentize -V").starts_with("Pygments"));
    assert!(!folder.read("base_images/resmoke/image.lock").contains("://"));
}

#[test]
fn real_servers_pass_smoke_for_each_kind_of_suite() {
    let auth = json!({"keyFile": "jstests/libs/key", "auth": ""});
    let fixtures = [
        (json!({"class": "MongoDFixture", "mongod_options": auth}), 8),
        (
            json!({"class": "ReplicaSetFixture", "start_initial_sync_node": true, "linear_chain": true, "default_read_concern": {"level": "majority"}}),
            11,
        ),
        (
            json!({
                "class": "ShardedClusterFixture", "num_shards": 2, "config_shard": "any", "num_mongos": 2, "enable_balancer": false,
                "mongod_options": auth, "mongos_options": {"keyFile": "jstests/libs/key"},
                "set_cluster_parameter": {"parameter": "pauseMigrationsDuringMultiUpdates", "value": {"enabled": true}},
            }),
            11,
        ),
    ];
    for (fixture, commands) in fixtures {
        let folder = Folder::new();
        let config = json!({"keyFile": "jstests/libs/key", "keyFileData": "aKeyForTests"});
        folder
            .write("s.yml", json!({"executor": {"config": config, "fixture": fixture}}).to_string())
            .ok("topo build --suite s.yml");
        let _alone = one_cluster_at_a_time();
        assert_eq!(
            folder.json("topo smoke --suite s.yml --timeout 2m")["commands"].as_array().unwrap().len(),
            commands
        );
    }
}

#[test]
fn the_cache_size_arguments_reach_mongod() {
    let folder = with_fixture(json!({"class": "MongoDFixture"}));
    let build = |arguments: &str| folder.run(&format!("{BUILD} --resmoke-args '{arguments}'"));
    for (arguments, flag) in [
        ("", "--wiredTigerCacheSizeGB=1"),
        ("--storageEngineCacheSizeGB 0.50", "--wiredTigerCacheSizeGB=0.50"),
        ("--storageEngineCacheSizePct=0.1", "--wiredTigerCacheSizePct=0.1"),
        ("--storageEngineCacheSizeGB=2 --storageEngine=inMemory", "--inMemorySizeGB=2"),
    ] {
        build(arguments).exits(0);
        let sizes: Vec<String> = flags(&folder, "mongodfixture_job0")
            .into_iter()
            .filter(|one| one.contains("SizeGB") || one.contains("SizePct"))
            .collect();
        assert_eq!(sizes, [flag]);
    }
    build("--storageEngineCacheSizeGB=1 --storageEngineCacheSizePct=0.1").exits(2).says("not both");
    build("--storageEngineCacheSizeGB=big").exits(2).says("not a positive number");
}
