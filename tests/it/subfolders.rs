//! Commands typed in a subfolder of the working folder, or in a bundle.

use crate::support::Folder;

#[test]
fn a_subfolder_gives_the_same_build_and_paths_are_from_where_they_are_typed() {
    let folder = Folder::with_payload(10);
    folder.write("topo.yml", "lint_ignore: ['shipped-secret:keys/test.pem']").write("deep/er/notes.txt", "notes");
    folder.ok("mkdir keys; openssl genrsa -out keys/test.pem 2048");
    let from_top = folder.json("topo build t.yml --no-load --add-file n=deep/er/notes.txt --add-file k=keys/test.pem");
    let options = || folder.ok("grep -v built_at .topo/builds/t.json");
    let recorded = options();
    let below = folder
        .json("cd deep/er; topo build ../../t.yml --no-load --add-file n=notes.txt --add-file k=../../keys/test.pem");
    assert_eq!((&below["images"], options()), (&from_top["images"], recorded));
    assert_eq!(folder.ok("ls -A deep/er"), "notes.txt\n");
    for place in [".", "deep", "build/t", "build/t/scripts"] {
        let pushed = folder.json(&format!("cd {place}; topo push --registry 127.0.0.1:1/x --dry-run"));
        assert_eq!(pushed["images"], from_top["images"], "{place}");
    }
    folder.ok("cd deep; topo build t.yml --no-load --out here; test -e here/docker-compose.yml");
    folder.ok("cd deep; topo init copy --from replica_set; test -d ../topologies/copy");
}

#[test]
fn in_a_bundle_or_a_topologys_folder_that_one_is_meant() {
    let folder = Folder::with_small_topology("inner", 45);
    folder.write("other.yml", "services: {other: {image: shell, command: [sleep, '1']}}");
    folder.ok("topo build inner --count inner-node=3 --out ../outside; topo build other.yml");
    let _down = folder.finally("topo down inner --volumes");
    assert_eq!(folder.json("cd topologies/inner/scripts; topo plan")["name"], "inner");
    assert_eq!(folder.json("cd ../outside; topo plan")["services"].as_array().unwrap().len(), 3);
    folder.run("cd ../outside/scripts; topo build; topo lint; topo up").exits(0).says("inner is ready: 3 services");
    folder.run("cd build/other; topo exec inner-node1 true").exits(2).says("other is not running");
    folder.run("topo ps; cd ../outside; topo logs").exits(0).says("inner-node3").says("I am inner-node2");
    assert_eq!(folder.json("cd topologies/inner; topo down")["containers_removed"], 3);
    assert!(!folder.has("../outside/.topo") && !folder.has("build/inner"));
}
