//! Each kind of fault, seen from inside the containers as it takes effect and after it heals.

use crate::support::lab::Lab;
use crate::support::{Folder, one_cluster_at_a_time};

#[test]
fn partitions_cut_exactly_the_links_of_their_shape() {
    let steps = "
        wait: {log: serving, count: 6}
        inject: {id: one, fault: partition, target: chief}
        n2: reach n1 n2 spared => [n2, spared]
        n1: reach n2 n3 => [n3]
        spared: reach n1 n2 => [n1, n2]
        heal: one
        inject: {fault: partition, target: [n1, n2]}
        n1: reach n2 n3 => [n2]
        n5: reach n1 n3 n4 => [n3, n4]
        heal: all
        inject: {fault: partition, shape: bridge, target: all}
        n1: reach n2 n3 n4 => [n2, n3]
        n3: reach n1 n5 => [n1, n5]
        heal: all
        inject: {fault: partition, shape: ring, target: all}
        n1: reach n2 n3 n5 => [n2, n5]
        workload: reach n1 n2 n3 n4 n5 spared => [n1, n2, n3, n4, n5, spared]
        heal: all
        n1: reach n2 n3 n4 n5 => [n2, n3, n4, n5]";
    Lab::new("partitions", 1, 5).replay(steps).exits(0);
}

#[test]
fn packets_are_cut_one_way_lost_delayed_and_congested_only_between_nodes() {
    let mut steps = "
        wait: {log: serving, count: 3}
        inject: {fault: partition, shape: one_way, target: n1}
        n2: reach n1 => []
        n1: reach n2 => []
        spared: heard n1 => False
        spared: heard n2 => True
        heal: all\n"
        .to_owned();
    for (fault, probe, during, otherwise) in [
        ("loss, percent: 30", "arriving", "some", "all"),
        ("delay, by: 400ms", "delayed", "True", "False"),
        ("congestion, kilobytes_per_second: 9", "congested", "True", "False"),
    ] {
        steps += &format!(
            "inject: {{fault: {fault}, target: n1}}
             n2: {probe} n1 => {during}
             spared: {probe} n1 => {otherwise}
             heal: all
             n2: {probe} n1 => {otherwise}\n"
        );
    }
    Lab::new("packets", 2, 2).replay(&steps).exits(0);
}

#[test]
fn nodes_are_killed_stopped_restarted_paused_throttled_and_moved_in_time() {
    let steps = "
        wait: {log: serving, count: 3}
        inject: {fault: kill, target: all}
        workload: reach n1 spared => [spared]
        heal: all
        wait: {log: serving, count: 5}
        inject: {fault: stop, target: n1}
        workload: reach n1 n2 => [n2]
        start: n1
        inject: {fault: restart, target: n2}
        wait: {log: serving, count: 7}
        n1: history => started started stopped started
        n2: history => started started stopped started
        inject: {fault: throttle, percent: 1, target: n1}
        inject: {fault: pause, target: all}
        workload: reach n1 n2 spared => [spared]
        heal: all
        workload: reach n1 n2 => [n1, n2]
        inject: {fault: throttle, percent: 20, target: all}
        n1: throttled => True
        spared: throttled => False
        heal: all
        n1: throttled => False
        inject: {fault: clock, by: 1h, target: n1}
        inject: {fault: clock, by: 5m, backwards: true, target: n2}
        workload: minutes_ahead n1 => 60
        workload: minutes_ahead n2 => -5
        workload: minutes_ahead spared => 0
        heal: all
        workload: minutes_ahead n1 => 0
        spared: history => started";
    let ran = Lab::new("nodes", 3, 2).replay(steps);
    assert!(ran.exits(0).stderr.split_once("restart on").unwrap().0.contains("healed stop"));
}

#[test]
fn disk_faults_change_only_the_bytes_that_they_name() {
    let steps = "
        n1: fill => 96
        n2: fill => 96
        spared: fill => 96
        inject: {fault: snapshot, target: all, live: true}
        inject: {fault: bit_flip, target: all, path: /data/file, chunk: 16, helix: true}
        workload: reach n1 n2 => []
        heal: all
        n1: damage => (96, [1, 0, 1, 0, 1, 0])
        n2: damage => (96, [0, 1, 0, 1, 0, 1])
        inject: {fault: restore, target: n1, path: /data/file, from: 0, to: 48, live: true}
        n1: damage => (96, [0, 0, 0, 0, 1, 0])
        inject: {fault: restore, target: all, live: true}
        inject: {fault: copy_chunk, target: n1, path: /data/f*, to: 32, chunk: 16, every: 2, live: true}
        n1: damage => (96, [16, 0, 0, 0, 0, 0])
        inject: {fault: truncate, target: n2, path: /data/file, bytes: 32, live: true}
        n2: damage => (64, [0, 0, 0, 0])
        inject: {fault: wipe, target: n2}
        heal: all
        n2: damage => gone
        spared: damage => (96, [0, 0, 0, 0, 0, 0])";
    Lab::new("disks", 4, 2).replay(steps).exits(0);
}

#[test]
fn a_fault_that_cannot_be_injected_is_an_error() {
    let lab = Lab::new("refusals", 5, 2);
    lab.replay("inject: {fault: kill, target: spared}").exits(2).says("steps.yml:3").says("spared is fault-free");
    lab.replay("inject: {fault: wipe, target: n1, path: /data/../etc}").exits(2).says("in this run's own volumes");
}

/// mongod's allocator and timed waits are what make its clock hard to move.
#[test]
fn mongod_sees_its_clock_jump_and_keeps_working() {
    let (_turn, folder) = (one_cluster_at_a_time(), Folder::new());
    let ahead = |minutes| {
        let script = "db.t.insertOne({}); print(`<${Math.round((db.hello().localTime - new Date()) / 60000) + 0}>`)";
        format!("wait: 1s\n  - run: {{exec: [mongo, --host, database1, --eval, '{script}'], output: <{minutes}>}}")
    };
    let (forwards, backwards, healed) = (ahead(60), ahead(-5), ahead(0));
    let schedule = format!(
        "version: 1
steps:
  - inject: {{fault: clock, by: 1h, target: database1}}
  - {forwards}
  - heal: all
  - inject: {{fault: clock, by: 5m, backwards: true, target: database1}}
  - {backwards}
  - heal: all
  - {healed}"
    );
    folder.write("clocks.yml", "mongodb: {members: 1}").write("s.yml", schedule);
    folder.run("topo replay s.yml --topology clocks.yml").exits(0);
}

#[test]
fn all_runs_each_family_that_is_not_avoided_and_disk_faults_keep_to_their_zones() {
    let lab = Lab::new("zoned", 16, 3);
    lab.0.ok(r"sed -i 's|command: \[python3, /lab.py, serve\] }|script: n.sh }|' topologies/zoned/topology.yml");
    lab.0.write(
        "topologies/zoned/scripts/n.sh",
        "[ -e /data/f ] || printf 'aaaabbbbbb' >/data/f\ntr -c ab x </data/f; echo\nexec sleep infinity\n",
    );
    lab.0.append(
        "topologies/zoned/topology.yml",
        "test_composer: [idle]\nfaults:\n  avoid: [clock, network, stop, restart, wipe, truncate, snapshot, restore, copy_chunk]\n  path: /data/f\n  \
         zones: {head: {from: 0, to: 4, chunk: 1, avoid: [helix]}, tail: {from: 4, chunk: 1}}\n",
    );
    lab.0.write_script("test_composer/idle/parallel_driver_sleep", "#!/bin/bash\nsleep 1\n");
    let table = lab.0.ok("topo test zoned --all --helix --duration 3s --seed 1");
    assert!(table.contains("idle      avoided  valid  avoided  valid"), "{table}");
    // Each node has two of the tail's six bytes changed, and no two nodes the same.
    let damaged = lab.0.ok("tail -qn1 runs/zoned/latest/logs/n?/output.log | sed 's/^[^ ]* //'");
    assert_eq!(damaged, "aaaaxbbxbb\naaaabxbbxb\naaaabbxbbx\n");
    lab.0.run("topo test zoned --faults bit_flip --zones neck").exits(2).says("no zone `neck`");
}
