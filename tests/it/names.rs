//! What a setup is called, and that no two get one name.

use crate::support::Folder;

fn built_name(folder: &Folder, what: &str) -> String {
    folder.json(&format!("topo build {what} --config-only --no-load"))["name"].as_str().unwrap().to_owned()
}

fn write(folder: &Folder, path: &str, start: &str) {
    folder.write(path, format!("{start}\nservices: {{a: {{image: 'example.test/a:1', labels: {{from: '{path}'}}}}}}"));
}

#[test]
fn a_name_comes_from_the_file_or_from_a_folder_that_tells() {
    let folder = Folder::new();
    for (path, start, name) in [
        ("raft/.antithesis/config/docker-compose.yaml", "", "raft"),
        ("etcd/tests/antithesis/config/docker-compose-3-node.yml", "", "etcd-3-node"),
        ("x/config/compose.yml", "name: Gossip-${N:-2}", "gossip-2"),
        ("plain/compose.yml", "", "plain"),
    ] {
        write(&folder, path, start);
        assert_eq!(built_name(&folder, path.rsplit_once('/').unwrap().0), name);
    }
    folder.write("plain/chaos.yml", "services: {a: {init: true}}");
    assert_eq!(built_name(&folder, "-f plain/compose.yml -f plain/chaos.yml"), "plain-chaos");
}

#[test]
fn setups_that_ask_for_one_name_keep_their_own_builds() {
    let folder = Folder::new();
    write(&folder, "east/sim/compose.yml", "");
    write(&folder, "west/sim/compose.yml", "");
    write(&folder, "north/config/compose.yml", "name: sim");
    let setups = [("east/sim", "sim"), ("west/sim", "west-sim"), ("north/config", "north-sim")];
    for (path, name) in setups.into_iter().chain(setups.into_iter().rev()) {
        assert_eq!(built_name(&folder, path), name);
    }
    for (path, name) in setups {
        assert!(folder.read(&format!("build/{name}/docker-compose.yml")).contains(path));
        for argument in [path, name] {
            assert_eq!(folder.json(&format!("topo push {argument} --dry-run --registry 127.0.0.1:9"))["name"], name);
        }
    }

    write(&folder, "north/config/compose.yml", "name: polar");
    assert_eq!(built_name(&folder, "north/config"), "polar");
    assert!(!folder.has(".topo/builds/north-sim.json"));
    folder.ok("mv east moved");
    assert_eq!(built_name(&folder, "moved/sim"), "sim");
}

#[test]
fn a_setup_keeps_the_name_of_its_version_1_record() {
    let folder = Folder::new();
    write(&folder, "raft/config/docker-compose.yml", "name: raft");
    let record = r#"{"version": 1, "name": "config", "source": {"file": "raft/config/docker-compose.yml"},
                     "options": {}, "built_at": "2026-01-01T00:00:00.000000000Z", "images": []}"#;
    folder.write(".topo/builds/config.json", record);
    assert_eq!(folder.json("topo push config --dry-run --registry 127.0.0.1:9")["name"], "config");
    assert_eq!(built_name(&folder, "raft/config"), "config");
}
