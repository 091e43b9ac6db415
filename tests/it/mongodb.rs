//! Real MongoDB clusters.

use crate::support::{Folder, column, one_cluster_at_a_time, project_path, wait_until};

pub fn wait_until_formed(folder: &Folder) {
    let health = "docker inspect -f '{{.State.Health.Status}} {{.State.Running}}' workload";
    wait_until("the workload is healthy", || {
        let state = folder.ok(health);
        assert!(state.ends_with("true\n"), "{}", folder.ok("docker logs workload 2>&1"));
        state.starts_with("healthy")
    });
}

pub fn shell(folder: &Folder, script: &str) -> String {
    let line = format!(
        "docker exec -e 'JS={script}' workload bash -c 'mongo --quiet --host $(/scripts/print_connection_string.sh) --eval \"$JS\"'"
    );
    folder.ok(&line).lines().last().unwrap().to_owned()
}

#[test]
fn plain_compose_forms_a_sharded_cluster_that_survives_restarts() {
    let folder = Folder::new();
    folder.ok("topo build sharded_cluster");
    let _alone = one_cluster_at_a_time();
    let _down = folder.finally("topo down --volumes");
    folder.ok("cd build/sharded_cluster; docker compose up -d");
    wait_until_formed(&folder);
    folder.ok("docker exec workload /opt/antithesis/test/v1/basic_js_commands/first_prepare_collection.sh");
    let shards_with_documents = "Object.values(db.items.stats().shards).filter(shard => shard.count > 0).length";
    assert_eq!(shell(&folder, shards_with_documents), "2");

    folder.ok("docker kill database1 configsvr1; cd build/sharded_cluster; docker compose restart");
    wait_until_formed(&folder);
    assert_eq!(shell(&folder, "db.items.countDocuments({})"), "200");
    assert_eq!(folder.ok("topo logs sharded_cluster workload | grep -c ^setup_complete"), "1\n");

    folder.ok("docker exec database2 bash -c 'kill -ABRT $(</data/db/mongod.lock)'");
    assert_ne!(folder.ok("docker wait database2"), "0\n");
}

#[test]
fn smoke_runs_every_built_in_command() {
    let commands = project_path("test_composer/basic_js_commands").read_dir().unwrap();
    let mut commands: Vec<_> = commands.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    commands.retain(|name| !name.starts_with("helper_"));
    commands.sort();

    let folder = Folder::new();
    for build in
        ["sharded_cluster", "replica_set", "replica_set --mongo-version 7.0", "replica_set --mongo-version 8.3"]
    {
        folder.ok(&format!("topo build {build}"));
        let _alone = one_cluster_at_a_time();
        let ran = folder.run("topo smoke --json");
        let mut names = column(&ran.exits(0).never_says("warning").json()["commands"], "name");
        names.sort();
        assert_eq!(names, commands, "{build}");
    }
    assert!(folder.read("runs/replica_set/latest/logs/database1/mongodb.log").contains("\"version\":\"8.3."));
}

#[test]
fn the_built_in_checks_reject_a_broken_cluster() {
    let folder = Folder::new();
    folder
        .write("t.yml", "mongodb: {members: 2, mongod: {set_parameters: {enableTestCommands: true}}}")
        .ok("topo build t.yml");
    let _alone = one_cluster_at_a_time();
    let _down = folder.finally("topo down --volumes");
    let command = |name: &str| {
        folder.run(&format!(
            "docker exec -e TEST_PATIENCE_SECONDS=2 workload /opt/antithesis/test/v1/basic_js_commands/{name}.sh"
        ))
    };
    folder.ok("topo up");
    command("first_prepare_collection").exits(0);

    // A pool's timeout, for which the shell has no name, and a bad value, which no fault explains.
    for (error, exit_code) in [(407, 0), (2, 1)] {
        let once = format!(r#"mode: {{times: 1}}, data: {{failCommands: ["delete"], errorCode: {error}}}"#);
        shell(&folder, &format!(r#"db.adminCommand({{configureFailPoint: "failCommand", {once}}}).ok"#));
        command("parallel_driver_mongod_delete").exits(exit_code).says("delete failed");
    }

    shell(&folder, "db.accounts.updateOne({_id: 0}, {$inc: {balance: 1}})");
    command("parallel_driver_mongod_transaction").exits(1).says("money made or lost");
    command("parallel_driver_mongod_pitread").exits(1).says("part of a transaction");
    shell(
        &folder,
        r#"new Mongo(db.hello().hosts.find(host => host != db.hello().me)).adminCommand({configureFailPoint: "stopReplProducer", mode: "alwaysOn"}); sleep(6000);
                      db.items.insertOne({}, {writeConcern: {w: 1}}).acknowledged"#,
    );
    command("eventually_members_converge").exits(1).says("differs");
}
