//! `topo test` and `topo replay`: commands, properties, isolation and the record.

use std::process::Stdio;

use crate::support::lab::Lab;
use crate::support::{Folder, column, one_cluster_at_a_time, project_path, wait_until};

/// Writes as the SDKs do: opening the file truncates it.
const PRELUDE: &str = r#"#!/bin/bash
assert() {
  printf '{"antithesis_assert":{"assert_type":"%s","must_hit":true,"message":"%s","hit":%s,"condition":%s}}\n' "$@" >"$ANTITHESIS_SDK_LOCAL_OUTPUT"
}
"#;

fn with_commands(name: &str, subnet: u8, commands: &[(&str, &str)]) -> Lab {
    let lab = Lab::new(name, subnet, 2);
    for (command, body) in commands {
        lab.0.write_script(&format!("test_composer/{command}"), format!("{PRELUDE}{body}\n"));
    }
    lab
}

#[test]
fn every_command_runs_and_no_assertion_is_lost_to_truncation() {
    let lab = with_commands(
        "composer",
        10,
        &[
            ("a/first_prepare", "for n in {1..50}; do assert always many true true; done; touch /data/prepared"),
            ("a/parallel_driver_work", "test -e /data/prepared && assert sometimes rare true false"),
            ("a/anytime_linger", "[ -e /data/lingered ] || exec touch /data/lingered; sleep 1000"),
            ("a/eventually_alone", "! grep -qs '^sleep.1000' /proc/*/cmdline"),
            ("b/singleton_driver_work", "sleep 1; touch /data/ended"),
            ("b/finally_after", "test -e /data/ended && test ! -e /data/prepared"),
        ],
    );
    lab.0
        .run("topo test composer --template a,b --duration 6s --seed 1 --faults pause")
        .exits(0)
        .says("50 true, 0 false");
    assert_eq!(lab.properties("unmet"), ["rare"]);
    let results = lab.results();
    let outcomes = column(&results["timelines"][0]["commands"], "outcome");
    assert!(outcomes.contains(&"killed".into()), "{outcomes:?}");
    assert_eq!(column(&results["timelines"][1]["commands"], "name"), ["b/singleton_driver_work", "b/finally_after"]);
    assert_eq!(lab.0.leftovers("composer"), "");
}

#[test]
fn each_property_rejects_its_failure_and_the_reports_escape_it() {
    let lab = with_commands(
        "rejects",
        11,
        &[(
            "a/parallel_driver_bad",
            "assert always '<b>broken' true false; assert reachability lost false false; echo '<script>x</script>'; exit 3",
        )],
    );
    let steps = "
        run: {command: a/parallel_driver_bad}
        n1: reach nowhere => [nowhere]
        run: {service: n2, exec: [bash, -c, 'echo panic:\\ oh >/var/log/n/a.log; (sleep 1; kill -9 -1) &>/dev/null &']}
        wait: 3s";
    lab.replay(steps).exits(1).says("n2 exited with code 137");
    let failed = [
        "<b>broken",
        "Commands exit 0",
        "No container exits or runs out of memory unprovoked",
        "No log has a fatal line",
        "Steps get the results that they expect",
        "The system recovers after healing",
    ];
    assert_eq!(lab.properties("failed"), failed);
    assert_eq!(lab.properties("unmet"), ["lost"]);
    for (report, escaped) in [("report.html", "&lt;script&gt;"), ("junit.xml", "&#60;script&#62;")] {
        let text = lab.0.read(&format!("runs/rejects/latest/{report}"));
        assert!(text.contains(escaped) && !text.contains("<script>x") && !text.contains("<b>broken"));
    }
}

#[test]
fn running_out_of_memory_and_failing_to_start_are_failures() {
    let lab = Lab::new("starved", 14, 2);
    let path = "topologies/starved/topology.yml";
    let topology = lab.0.read(path);
    lab.0.write(path, topology.replace("faults: false", "compose: {mem_limit: 64m, memswap_limit: 64m}"));
    let steps = "run: {service: spared, exec: [python3, -c, 'b\"x\" * 2**28'], exit_code: 137}\nwait: 2s";
    lab.replay(steps).exits(1).says("spared ran out of memory");

    lab.0.write(path, topology.replace("serve], faults", "crash], faults"));
    lab.replay("wait: 1s").exits(1);
    assert_eq!(lab.properties("failed"), ["The topology starts and emits setup_complete"]);
}

#[test]
fn a_command_can_stop_faults_and_a_step_can_wait_for_a_file() {
    let commands =
        [("a/anytime_calm", r#""$ANTITHESIS_STOP_FAULTS" 600"#), ("a/anytime_write", "sleep 2; echo >/data/flag")];
    let steps = "
        wait: {log: serving, count: 3}
        wait: {role: chief}
        inject: {fault: partition, target: n1}
        n1: reach n2 => []
        run: {command: a/anytime_calm}
        inject: {fault: pause, target: n2}
        n1: reach n2 => [n2]
        start: a/anytime_write
        wait: {file: /data/flag, service: workload}
        run: {exec: [cat, /data/flag]}";
    with_commands("calm", 12, &commands).replay(steps).exits(0).says("pause was skipped");
}

#[test]
fn an_interrupted_run_saves_its_record_and_a_killed_one_is_cleaned() {
    let lab = with_commands("halted", 13, &[("a/parallel_driver_idle", "sleep 1")]);
    for signal in ["INT", "KILL"] {
        let line = "echo $$ >pid; exec topo test halted --template a --faults pause --duration 3m 2>progress";
        lab.0.write("progress", "");
        let mut run = lab.0.command(line).stdout(Stdio::null()).spawn().unwrap();
        wait_until("a node is paused", || lab.0.read("progress").contains("pause on"));
        lab.0.ok(&format!("kill -{signal} $(cat pid)"));
        let status = run.wait().unwrap();
        if signal == "INT" {
            assert_eq!((status.code(), lab.results()["verdict"].as_str()), (Some(3), Some("unknown")));
        } else {
            lab.0.ok("topo clean --keep-cache");
        }
        assert_eq!(lab.0.leftovers("halted"), "");
    }
}

#[test]
fn a_wrong_schedule_is_refused_with_its_place() {
    let folder = Folder::new();
    for (step, cause) in [
        ("inject: {fault: kil, target: a}", "kil"),
        ("inject: {fault: kill, target: a, percent: 5}", "a kill fault has no use for this"),
        ("inject: {fault: loss, target: a, percent: 0}", "expected 1 to 100"),
        ("heal: f1", "the id of an earlier fault"),
        ("wait: {time: 1s, log: x}", "set one of"),
        ("run: {}", "set `command` or `exec`"),
        ("{heal: all, wait: 1s}", "a step is one key"),
    ] {
        folder.write("s.yml", format!("version: 1\nsteps:\n  - {step}\n"));
        folder.run("topo replay s.yml").exits(2).says("s.yml:3").says(cause);
    }
}

#[test]
fn the_hand_written_etcd_example_survives_losing_its_leader() {
    let (_turn, folder) = (one_cluster_at_a_time(), Folder::new());
    folder.ok(&format!("cp -r '{}' etcd", project_path("examples/etcd").display()));
    folder.run("topo test etcd --duration 12s --seed 1 --faults kill").exits(0).says("is leader").says("kill on etcd");
}

#[test]
fn a_partition_of_the_primary_loses_w1_writes_and_no_majority_writes() {
    let (_turn, folder) = (one_cluster_at_a_time(), Folder::new());
    folder.write("quick.yml", "mongodb: {settings: {electionTimeoutMillis: 3000}}");
    folder.ok("topo build quick.yml");
    for (template, code) in [("lost_writes_w1", 1), ("lost_writes_majority", 0)] {
        let schedule = format!(
            "version: 1
steps:
  - drive: {{commands: [{template}]}}
  - wait: 3s
  - inject: {{id: cut, fault: partition, target: primary}}
  - wait: {{role: primary, except: cut}}
  - wait: 2s
  - heal: cut
  - finish: kill
  - run: {{command: {template}/eventually_nothing_is_lost.sh}}"
        );
        folder.write("s.yml", schedule).run("topo replay s.yml").exits(code).says("No acknowledged write is lost");
    }
}
