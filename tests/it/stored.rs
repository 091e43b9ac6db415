//! Files that releases wrote, which every later release must open. Add samples; never edit one.

use serde_json::Value;
use topo::files::Stored;
use topo::rehearsal::smoke::Smoke;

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

#[test]
fn a_version_1_smoke_result_opens_whole() {
    let path = project_path("tests/stored/1/smoke-results.json");
    let mut stored: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    stored.as_object_mut().unwrap().remove("version");
    assert_eq!(serde_json::json!(Smoke::load(&path).unwrap().unwrap()), stored);
}

#[test]
fn a_newer_version_is_refused_and_left_alone() {
    let folder = version_1();
    folder.ok(r#"sed -i 's/"version": 1/"version": 99/' bundle/.topo-ledger.json"#);
    folder.run("topo push --dry-run --registry 127.0.0.1:9").exits(2).says("format version 99").says("upgrade topo");
    assert!(folder.read("bundle/.topo-ledger.json").contains("99"));
}
