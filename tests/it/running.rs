//! `up`, `down`, `logs` and `smoke`, on topologies of shell scripts.

use std::process::Stdio;

use crate::support::{Folder, TOPO, column, wait_until};

fn with_workload(name: &str, subnet: u8) -> Folder {
    let folder = Folder::with_small_topology(name, subnet);
    folder.append(&format!("topologies/{name}/topology.yml"), "  workload: {image: shell}\ntest_composer: [checks]\n");
    folder.write_script("test_composer/checks/parallel_driver_fine.sh", "#!/bin/bash\necho fine");
    folder
}

#[test]
fn a_failed_start_names_the_container_and_shows_its_last_lines() {
    let folder = Folder::with_small_topology("crash", 1);
    let script = "{% if service.index == 2 %}echo in the file >/var/log/crash-node/a.log; echo on stderr >&2; exit 7{% endif %}\nexec sleep infinity";
    folder.write("topologies/crash/scripts/node.sh", script);
    let _down = folder.finally("topo down crash --volumes");
    for command in ["up", "smoke"] {
        folder
            .run(&format!("topo {command} crash"))
            .exits(1)
            .says("crash-node2 exited with code 7")
            .says("in the file")
            .says("on stderr");
    }
    assert_eq!(folder.ok("topo logs crash crash-node2"), "in the file\non stderr\n");
    assert!(folder.ok("topo logs --tail 1").contains("crash-node2 | on stderr\n"));
    folder.run("topo logs crash crash-nod2").exits(2).says("did you mean `crash-node2`?");
}

#[test]
fn a_service_that_never_listens_is_named_when_time_runs_out() {
    let folder = Folder::with_small_topology("deaf", 2);
    folder.append("topologies/deaf/topology.yml", "  deaf: {image: shell, command: [sleep, infinity], port: 99}\n");
    folder.run("topo smoke deaf --timeout 8s").exits(1).says("time ran out waiting for").says("deaf");
}

#[test]
fn stale_data_is_announced_and_never_used_unasked() {
    let folder = Folder::with_small_topology("stale", 3);
    folder.write("topologies/stale/scripts/node.sh", "echo run >>/data/runs\nexec sleep infinity\n");
    let _down = folder.finally("topo down stale --volumes");
    folder.ok("topo up stale; topo down; topo up");
    let runs = || folder.read("build/stale/data/stale-node1/runs").lines().count();
    assert_eq!(runs(), 2);

    folder.append("topologies/stale/scripts/node.sh", "# changed\n");
    folder.run("topo build stale").exits(0).says("warning: build/stale holds data from before");
    folder.run("topo up").exits(2).says("--fresh");
    folder.ok("topo up --keep-data");
    assert_eq!(runs(), 3);
    folder.ok("topo up --fresh");
    assert_eq!(runs(), 1);
}

#[test]
fn a_bundle_in_another_folder_is_neither_replaced_nor_removed() {
    let (first, second) = (Folder::with_small_topology("twin", 4), Folder::with_small_topology("twin", 4));
    let _down = first.finally("topo down twin --volumes");
    first.ok("topo up twin");
    second.run("topo up twin").exits(4).says("is in the way");
    assert_eq!(second.json("topo down twin --volumes")["containers_removed"], 0);
    assert_eq!(first.json("topo down")["containers_removed"], 2);
}

#[test]
fn an_image_that_the_engine_lacks_is_never_pulled() {
    let folder = Folder::new();
    folder.write(
        "t.yml",
        "network: {subnet: 10.21.5.0/24}\nservices: {lacking: {image: '127.0.0.1:9/absent:1', command: [y]}}",
    );
    folder.run("topo up t.yml").exits(4).says("Docker lacks 127.0.0.1:9/absent:1");
}

#[test]
fn someone_who_is_not_root_can_delete_what_containers_wrote() {
    let folder = Folder::with_small_topology("user", 6);
    folder.write(
        "topologies/user/scripts/node.sh",
        "mkdir -m 700 /data/own; echo x >/data/own/file\nexec sleep infinity\n",
    );
    folder.ok("topo build user");
    let _down = folder.finally("topo down user --volumes");
    let as_user = format!(
        r#"cp '{TOPO}' .
           if ((EUID == 0)); then
             chown -R 65534 ..; run=(setpriv --reuid 65534 --regid 65534 --groups "$(stat -Lc %g /var/run/docker.sock)")
           fi
           (cd build/user; docker compose up --detach --wait)
           test -d build/user/data/user-node1/own
           HOME=$PWD TOPO_CACHE_DIR=$PWD/cache "${{run[@]}}" bash -ec './topo down user --volumes; rm -r build'"#
    );
    folder.run(&as_user).exits(0).says("Removed 2 containers");
}

#[test]
fn smoke_runs_every_command_in_isolation_and_reports_a_broken_one() {
    let folder = with_workload("broken", 7);
    folder.write_script("test_composer/checks/first_look.sh", "#!/bin/bash\n[[ -z $(ls /data) ]] && touch /data/x");
    folder.write_script("test_composer/checks/anytime_sloppy.sh", "#!/bin/bash\nflock x\nexit 0");
    folder.write("test_composer/checks/helper_lib.sh", "exit 1");
    let ran = folder.run("topo smoke broken --json");
    let smoke = ran.exits(0).says("flock: command not found").json();
    assert_eq!(smoke["verdict"], "valid");
    assert_eq!(column(&smoke["commands"], "name"), ["first_look.sh", "parallel_driver_fine.sh", "anytime_sloppy.sh"]);
    assert_eq!(folder.read("runs/broken/latest/logs/broken-node2/output.log"), "I am broken-node2\n");

    folder.write_script("test_composer/checks/serial_driver_bad.sh", "#!/bin/bash\necho the reason >&2; exit 3");
    folder.write_script("test_composer/checks/finally_endless.sh", "#!/bin/bash\nsleep infinity");
    let ran = folder.run("topo smoke broken --command-timeout 5s");
    ran.exits(1)
        .says("checks/serial_driver_bad.sh exited with code 3")
        .says("the reason")
        .says("finally_endless.sh did not end");
    ran.says("rebuilt broken with the recorded options");
    assert_eq!(folder.leftovers("broken"), "");
}

#[test]
fn smoke_needs_setup_complete_and_something_to_run() {
    let folder = Folder::with_small_topology("idle", 8);
    folder.run("topo smoke idle --timeout 12s").exits(1).says("none emitted setup_complete");
    folder.append("topologies/idle/topology.yml", "  workload: {image: shell}\n");
    folder.append("topologies/idle/topology.yml", "  eager: {image: shell, script: eager.sh}\n");
    folder.write(
        "topologies/idle/scripts/eager.sh",
        r#"echo '{"antithesis_setup": {"status": "complete"} }' >"$ANTITHESIS_SDK_LOCAL_OUTPUT"; exec sleep infinity"#,
    );
    let ran = folder.run("topo smoke idle --json");
    assert_eq!(ran.exits(3).says("setup_complete was emitted 2 times").json()["verdict"], "unknown");
}

#[test]
fn a_second_run_moves_aside_and_an_interrupted_one_removes_everything() {
    let folder = with_workload("pair", 9);
    folder.write_script(
        "test_composer/checks/serial_driver_wait.sh",
        "#!/bin/bash\n[[ ! -e ${0%/*}/helper_wait ]] || sleep 600",
    );
    folder.write("test_composer/checks/helper_wait", "");
    let mut first = folder.command("exec topo smoke pair 2>first.log").stdout(Stdio::null()).spawn().unwrap();
    wait_until("the first run waits", || {
        folder.has("first.log") && folder.read("first.log").contains("serial_driver_wait")
    });

    folder.run("rm test_composer/checks/helper_wait; topo smoke pair").exits(0).says("10.21.9.0/24 is in use");
    folder.append("topologies/pair/scripts/node.sh", "# {{ service.address }}\n");
    folder.run("topo smoke pair").exits(4).says("spell out addresses");

    folder.ok(&format!("kill -INT {}", first.id()));
    assert_eq!(first.wait().unwrap().code(), Some(3));
    assert_eq!(folder.leftovers("pair"), "");
}
