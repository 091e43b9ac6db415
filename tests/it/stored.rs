//! Files that releases wrote, which every later release must open. Add samples; never edit one.

use serde_json::Value;
use topo::base::files::Stored;
use topo::record::Results;
use topo::record::Smoke;
use topo::schedule::Schedule;

use crate::support::{Folder, project_path};

fn version_1() -> Folder {
    let folder = Folder::new();
    folder.ok(&format!(
        "cp -r '{}'/. .; mv dot-topo .topo; mv bundle/ledger.json bundle/.topo-ledger.json",
        project_path("tests/stored/1").display()
    ));
    folder
}

#[test]
fn a_version_1_working_folder_rebuilds_from_its_record_lock_and_ledger() {
    let folder = version_1();
    let lock = folder.read("base_images/shell/image.lock");
    let pushed = folder.json("topo push --dry-run --registry 127.0.0.1:9");
    assert_eq!(pushed["bundle"], "bundle");
    assert_eq!(folder.read("bundle/debug/symbols.txt"), "symbols\n");
    assert!(folder.has("bundle/docker-compose.yaml") && folder.read("base_images/shell/image.lock") == lock);
}

fn assert_opens_whole<T: Stored + serde::Serialize>(sample: &str) {
    let path = project_path("tests/stored").join(sample);
    let mut stored: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    stored.as_object_mut().unwrap().remove("version");
    assert_eq!(serde_json::json!(T::load(&path).unwrap().unwrap()), stored);
}

#[test]
fn version_1_results_and_schedules_open_whole() {
    assert_opens_whole::<Smoke>("1/smoke-results.json");
    assert_opens_whole::<topo::campaign::RecoveryTime>("1/recovery.json");
    assert_opens_whole::<topo::record::hunt::Hunt>("1/hunt/hunt.json");
    assert_opens_whole::<topo::search::Memory>("1/hunt/search.json");
    assert_opens_whole::<Results>("1/test-results.json");
    assert_opens_whole::<Results>("1/checked-results.json");
    let path = project_path("tests/stored/1/schedule.yml");
    assert_eq!(Schedule::read(&path).unwrap().0.to_yaml(), std::fs::read_to_string(path).unwrap());
}

#[test]
fn a_version_1_history_opens_whole_and_a_newer_one_is_refused() {
    let folder = version_1();
    let (counts, history) =
        (folder.json("topo check history history.jsonl")["counts"].take(), folder.read("history.jsonl"));
    let operations: u64 = ["ok", "fail", "info"].iter().map(|outcome| counts[outcome].as_u64().unwrap()).sum();
    assert_eq!(operations as usize, history.matches(r#""type":"invoke""#).count());
    folder
        .write("newer", history.replace(r#""version":1"#, r#""version":2"#))
        .run("topo check history newer")
        .exits(2)
        .says("upgrade topo");
}

#[test]
fn version_1_events_open_whole_and_newer_ones_are_refused() {
    let folder = version_1();
    let stored = folder.read("events.jsonl");
    let reread = topo::record::read_events(&folder.path).unwrap().map(|entry| serde_json::json!(entry));
    assert!(reread.eq(stored.lines().map(|line| serde_json::from_str::<Value>(line).unwrap())));
    folder.run("topo report .").exits(0).says("FAILED  it holds").says("invalid: seed 0, 2 faults, 2 commands\n");
    folder.write("events.jsonl", stored.replacen(r#""version":1"#, r#""version":2"#, 1));
    folder.run("topo report .").exits(2).says("upgrade topo");
}

#[test]
fn a_newer_version_is_refused_and_left_alone() {
    let folder = version_1();
    folder.ok(r#"sed -i 's/"version": 1/"version": 99/' bundle/.topo-ledger.json"#);
    folder.run("topo push --dry-run --registry 127.0.0.1:9").exits(2).says("format version 99").says("upgrade topo");
    assert!(folder.read("bundle/.topo-ledger.json").contains("99"));
}
