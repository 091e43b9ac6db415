//! Real ZooKeeper: its topology, the schedules that lose data, and model traces.

use serde_json::{Value, json};

use crate::support::registry::Registry;
use crate::support::{Folder, column};

/// A copy of the topology, on a subnet that no other test uses.
fn zookeeper(subnet: u8) -> Folder {
    let folder = Folder::new();
    folder.ok("topo init zookeeper; sed -i 's/^    image: zookeeper-client/&\\n    environment: {DRIVE_SECONDS: 2}/' topologies/zookeeper/topology.yml");
    folder.append("topologies/zookeeper/topology.yml", &format!("network: {{subnet: 10.23.{subnet}.0/24}}\n"));
    folder
}

#[test]
fn it_smokes_and_pushes_and_each_bug_loses_data_unless_its_timing_is_harmless() {
    let (folder, registry) = (zookeeper(1), Registry::open());
    folder.run("topo lint zookeeper").exits(0).never_says("warning:");
    folder.ok(&format!("topo smoke zookeeper; topo push --registry {}", registry.host));
    for bug in ["4643", "4646"] {
        let schedule = format!("topologies/zookeeper/schedules/zookeeper-{bug}");
        folder.run(&format!("topo replay {schedule}.yml")).exits(1).says("nonlinearizable").says("read → old");
    }
    folder.ok("topo replay topologies/zookeeper/schedules/zookeeper-4646-control.yml");
}

#[test]
fn a_trace_conforms_and_diverges_where_it_is_changed_and_an_unknown_action_is_not_skipped() {
    let folder = zookeeper(2);
    let trace: Vec<Value> =
        serde_json::from_str(&folder.read("topologies/zookeeper/traces/write-crash-resync.json")).unwrap();
    let mut changed = trace.clone();
    changed[4]["FollowerProcessNEWLEADER"]["variables"]["currentEpoch"]["s0"] = json!(0);
    let unknown =
        [&trace[..2], &[json!({"Step": 2, "Levitate": trace[2]["LeaderSyncFollower"]})], &trace[3..]].concat();
    let unmatched = [&trace[..2], &[json!({"Step": 2, "PartitionRecover": trace[2]["LeaderSyncFollower"]})]].concat();
    for (name, trace) in [("a", trace), ("b", changed), ("c", unknown), ("d", unmatched)] {
        folder.write(&format!("batch/{name}.json"), json!(trace).to_string());
    }
    let results = folder.run("topo replay batch --json").exits(1).json();
    let traces = &results["traces"];
    assert_eq!(column(traces, "outcome"), ["conformed", "diverged", "unknown", "unknown"], "{results:#}");
    assert_eq!(column(traces, "step"), ["null", "4", "2", "2"]);
    let epochs = ["expected", "observed"].map(|side| &traces[1]["divergence"][side]["zk1"]["currentEpoch"]);
    assert_eq!(epochs, [0, 1]);
    assert!(traces[2]["doubts"][0].as_str().unwrap().contains("no way to enforce"), "{results:#}");
}

#[test]
fn a_malformed_trace_is_refused_before_anything_starts() {
    let folder = Folder::new();
    let header = r#"{"server_num": 1, "server_id": ["s0"]}"#;
    for (steps, complaint) in [
        ("", "has no steps"),
        (",", "line 1 column"),
        (r#", {"Step": 1}"#, "element 1: expected `Step` and one action"),
        (r#", {"NodeCrash": {"nodeId": "s9", "variables": {}}}"#, "\"s9\" is not"),
        (r#", {"NodeCrash": {"nodeId": "s0"}}"#, "`variables`"),
    ] {
        folder
            .write("t.json", format!("[{header}{steps}]"))
            .run("DOCKER_HOST=unix:///none topo replay t.json")
            .exits(2)
            .says(complaint);
    }
}
