//! Evidence that only a real engine can lose: logs, crashes, health, and a run that is cut short.

use std::process::Stdio;

use crate::support::podman::Podman;
use crate::support::{Folder, wait_until};

fn with_server(name: &str, keys: &str, script: &str) -> Folder {
    let volumes = "volumes: ['./bin:/b:ro', './logs/db:/log']";
    let folder =
        Folder::with_compose(name, &format!("  db: {{image: shell, init: true, command: /b/db, {volumes}, {keys}}}"));
    folder.write_script("bin/db", format!("#!/bin/bash\n{script}\nexec sleep infinity\n"));
    folder.ok("mkdir -p logs/db");
    folder
}

#[test]
fn a_fatal_line_is_found_though_the_engine_or_the_server_rotates_it_away() {
    let rotating = "logging: {options: {max-size: 10k, max-file: '2'}}";
    with_server("rotated", rotating, "echo 'panic: early'; seq 30000")
        .run("topo smoke .")
        .exits(1)
        .says("panic: early");

    let folder = with_server("deleted", "", "mkdir /log/a; echo 'panic: gone' >/log/a/b.out; sleep 1; rm -r /log/a");
    folder.run("topo test . --faults none --duration 3s").exits(1).says("panic: gone");
}

#[test]
fn a_fatal_line_is_found_without_its_newline_and_in_a_folder_that_the_bundle_filled() {
    with_server("unended", "", "printf 'panic: unended'").run("topo smoke .").exits(1).says("panic: unended");
    let folder = with_server("seeded", "", "echo 'panic: seeded' >/log/a.txt");
    folder.write("logs/db/README", "").run("topo smoke . --lint-ignore leftover-state").exits(1).says("panic: seeded");
}

#[test]
fn a_fault_explains_neither_a_segfault_as_a_node_stops_nor_a_crash_soon_after_it_starts() {
    for (script, code) in
        [("trap 'kill -SEGV $$' TERM; sleep 99 & wait", 139), ("[ -e /o ] && { sleep 2; exit 9; }; touch /o", 9)]
    {
        let folder = with_server("unexplained", "", script);
        folder.write(
            "s.yml",
            "version: 1\nsteps: [run: {command: t/parallel_driver_idle}, inject: {fault: restart, target: db}]",
        );
        folder.run("topo replay s.yml --topology .").exits(1).says(&format!("db exited with code {code}"));
    }
}

#[test]
fn an_output_file_that_a_service_replaces_is_still_read() {
    let message = r#"{"antithesis_assert":{"assert_type":"always","message":"replaced","hit":true,"condition":false}}"#;
    let script = format!("rm $ANTITHESIS_SDK_LOCAL_OUTPUT; echo '{message}' >$ANTITHESIS_SDK_LOCAL_OUTPUT");
    with_server("replaced", "", &script).run("topo smoke .").exits(1).says("\"replaced\" failed");
}

#[test]
fn a_crash_counts_whatever_the_restart_policy_unless_it_precedes_setup() {
    let podman = Podman::start();
    for engine in ["", &podman.named("")] {
        let folder = with_server("crashes", "restart: always", "[ -e /once ] || { touch /once; sleep 3; exit 5; }");
        folder.run(&format!("{engine} topo test . --faults none --duration 6s")).exits(1).says("db exited with code 5");

        folder.write_script(
            "bin/db",
            "#!/bin/bash\n[ -e /once ] || { touch /once; echo 'panic: no peer'; exit 5; }\nexec sleep infinity",
        );
        folder.ok("sed -i '1a sleep 3' bin/client");
        folder
            .run(&format!("{engine} topo smoke ."))
            .exits(0)
            .says("warning: db exited with code 5 before setup_complete");
    }
}

#[test]
fn commands_wait_only_for_health_that_something_requires() {
    let late = "healthcheck: {test: [CMD, test, -e, /topo/histories/go], interval: 1s, retries: 1}";
    let folder = with_server("unawaited", late, "");
    let follower =
        "{image: shell, command: [sleep, infinity], depends_on: {db: {condition: service_healthy, required: false}}}";
    folder.append("unawaited-compose.yml", &format!("  follower: {follower}\n"));
    folder.write_script("tests/first_go", "#!/bin/bash\ntouch /topo/histories/go");
    folder.run("topo smoke . --timeout 30s").exits(0);
    folder.run("rm tests/first_go; topo smoke . --timeout 8s").exits(1).says("db is unhealthy");
}

#[test]
fn a_container_whose_own_process_does_the_work_ends_the_run() {
    let folder = with_server("working", "", "");
    folder.ok("rm tests/*; sed -i 's|exec sleep infinity|until [ -e /go ]; do sleep 0.1; done; sleep 5|' bin/client");
    folder.write_script("tests/first_go", "#!/bin/bash\ntouch /go");
    folder.run("topo lint .").exits(0).says("warning[no-driver]");
    folder.run("topo test . --faults pause --duration 1h").exits(0).says("client has done its work");
}

#[test]
fn a_killed_run_is_judged_from_its_events() {
    let folder = with_server("slain", "", "echo serving");
    let message = r#"{"antithesis_assert":{"assert_type":"always","message":"kept","hit":true,"condition":'"$FINE"'}}"#;
    folder.write_script(
        "tests/parallel_driver_idle",
        format!("#!/bin/bash\necho '{message}' >>$ANTITHESIS_SDK_LOCAL_OUTPUT"),
    );
    for (is_fine, verdict) in [(true, "unknown"), (false, "invalid")] {
        let line =
            format!("rm -rf runs; echo $$ >pid; exec topo test . --faults none --duration 5m --env FINE={is_fine}");
        folder.ok("rm -rf runs");
        let mut run = folder.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("it has an assertion", || folder.run("grep -q kept runs/*/latest/events.jsonl").code == Some(0));
        folder.ok("kill -KILL $(cat pid)");
        run.wait().unwrap();
        folder.ok("topo clean --keep-cache");
        let report = folder.json("topo report runs/*/latest");
        assert_eq!(report["verdict"], verdict);
        assert!(report["doubts"][0].as_str().unwrap().contains("did not end"));
        assert!(folder.ok("cat runs/*/latest/{logs/db/output.log,schedule.yml}").contains("serving"));
    }
}

#[test]
fn an_interruption_ends_a_check_that_would_take_minutes() {
    let folder = with_server("checking", "", "");
    let event = |process, kind, f, value| {
        format!("{{\"process\":{process},\"type\":\"{kind}\",\"f\":\"{f}\",\"value\":{value}}}\n")
    };
    let declaration =
        event("\"topo\"".to_owned(), "info", "declare", r#"{"version":1,"model":"cas-register"}"#.to_owned());
    // Overlapping writes, and then a read that no order of them explains.
    let all = |kind| (0..60).map(|n: u32| event(n.to_string(), kind, "write", n.to_string())).collect::<String>();
    let reads = [1, 2]
        .map(|n| event("0".into(), "invoke", "read", "null".into()) + &event("0".into(), "ok", "read", n.to_string()));
    folder.write("bin/h.jsonl", [declaration, all("invoke"), all("ok"), reads.concat()].concat());
    folder.write_script("tests/parallel_driver_idle", "#!/bin/bash\ncp /b/h.jsonl $TOPO_HISTORIES");
    let mut run = folder.command("echo $$ >pid; exec topo smoke . >out 2>&1").spawn().unwrap();
    wait_until("it checks", || folder.run("grep -q histories_found runs/*/latest/events.jsonl").code == Some(0));
    folder.ok("kill -INT $(cat pid)");
    assert_eq!(run.wait().unwrap().code(), Some(3), "{}", folder.read("out"));
    assert!(folder.ok("cat runs/*/latest/results.json").contains("interrupted"));
}

#[test]
fn a_template_of_another_system_is_refused_and_a_copy_finds_its_own() {
    let folder = Folder::new();
    folder
        .run("topo test replica_set --template transfer")
        .exits(2)
        .says("tests tigerbeetle, and this topology runs mongodb");
    folder.run("topo plan zookeeper --test-composer set").exits(2).says("tests mongodb");
    folder.ok("topo init mine --from tigerbeetle; topo plan mine --test-composer transfer");

    folder.write("topologies/own/topology.yml", "services: {workload: {image: client}}\ntest_composer: [beside]");
    folder.write("topologies/own/base_images/client/image.yml", "files: {/f: image.yml}");
    folder.write_script("topologies/own/test_composer/beside/anytime_a", "#!/bin/sh\n");
    assert_eq!(folder.json("topo build own --no-load")["images"][0]["name"], "client");
}
