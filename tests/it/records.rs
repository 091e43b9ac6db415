//! What decides a push, and how a mistake in it is shown.

use serde_json::Value;

use crate::support::{Folder, Ran};

const PUSH: &str = "topo push --dry-run --registry 127.0.0.1:9";

fn with_templates(name: &str, subnet: u8) -> Folder {
    let folder = Folder::with_small_topology(name, subnet);
    folder.append(&format!("topologies/{name}/topology.yml"), "  workload: {image: shell}\ntest_composer: [good]\n");
    folder.write_script("test_composer/good/parallel_driver_pass", "#!/bin/bash\n");
    folder.write_script("test_composer/bad/parallel_driver_fail", "#!/bin/bash\nexit 1");
    folder
}

fn push(folder: &Folder, arguments: &str) -> Ran {
    folder.run(&format!("{PUSH} {arguments} --json"))
}

#[test]
fn no_run_changes_what_is_pushed_or_the_bundle_that_is_launched() {
    let folder = with_templates("steady", 33);
    folder.ok("cp -r topologies/steady topologies/other; topo build steady");
    let state = || (push(&folder, "").exits(0).json(), folder.ok("cat .topo/builds/*; ls build/steady/test_composer"));
    let before = state();
    folder.run("topo test steady --template bad --faults none --duration 1s").exits(1);
    folder.run("topo replay runs/steady/latest").exits(1);
    folder.run("topo smoke steady --test-composer bad").exits(1);
    assert_eq!(folder.ok("ls build/steady/test_composer"), "good\n");
    folder.ok("topo smoke other");
    assert_eq!(state(), before);
}

#[test]
fn a_replay_has_the_options_of_its_run_and_a_push_of_what_was_only_run_stops() {
    let folder = with_templates("unbuilt", 34);
    folder.ok("topo test unbuilt --count unbuilt-node=1 --faults none --duration 1s");
    for arguments in ["", "unbuilt"] {
        push(&folder, arguments).exits(2).says("`topo build unbuilt --count unbuilt-node=1`");
    }
    folder.ok("topo build unbuilt; topo test unbuilt --count unbuilt-node=1 --faults none --duration 1s");
    folder.run("topo replay runs/unbuilt/latest").exits(0).never_says("images differ");
    push(&folder, "").exits(0);
    assert!(folder.has("build/unbuilt/scripts/unbuilt-node2_init.sh"));
}

#[test]
fn a_template_that_an_earlier_release_recorded_for_a_run_is_not_pushed() {
    let folder = with_templates("earlier", 35);
    let record_as_earlier = |templates: &str| {
        folder.ok(&format!("topo build earlier --no-load --test-composer {templates}"));
        push(&folder, "").exits(0);
        let mut record: Value = serde_json::from_str(&folder.read(".topo/builds/earlier.json")).unwrap();
        record
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["overridden", "tells_templates_apart"].contains(&key.as_str()));
        folder.write(".topo/builds/earlier.json", record.to_string());
        push(&folder, "")
    };
    record_as_earlier("good,bad").exits(2).says("it has bad").says("`topo build earlier` to leave that out");
    record_as_earlier("bad").exits(0);
}

#[test]
fn a_recorded_flag_gives_way_to_an_edit_of_its_own_key_only() {
    let folder = Folder::with_payload(1);
    let topology =
        |count: u8, image: &str| format!("services: {{n: {{count: {count}, image: '{image}', command: [n]}}}}");
    folder.write("t.yml", topology(2, "x:1")).ok("topo build t.yml --no-load --count n=5 --image n=app");
    let pushed = |text: &str| folder.write("t.yml", text).run(PUSH);
    pushed(&format!("description: edited\n{}", topology(2, "x:1"))).exits(0).says("--count n=5").never_says("warning");
    pushed(&topology(3, "x:1"))
        .exits(0)
        .says("services.n.count in t.yml was edited")
        .says("(topo build t.yml --image n=app)");
    assert_eq!(folder.ok("ls build/t/data"), "n1\nn2\nn3\n");
}

#[test]
fn a_damaged_record_blocks_only_its_own_topology() {
    let folder = Folder::with_payload(1);
    folder.ok("cp t.yml u.yml; topo build t.yml --no-load; topo build u.yml --no-load");
    for damage in ["", "{\"version\": 1}", "[1"] {
        folder.write(".topo/builds/t.json", damage);
        push(&folder, "u").exits(0);
        for arguments in ["t", "t.yml", ""] {
            push(&folder, arguments).exits(2).says("t.json").says("run `topo build` for t again");
        }
    }
    folder.ok("topo build t.yml --no-load");
    push(&folder, "t").exits(0);
}

#[test]
fn a_slip_for_a_recipe_stops_the_build_unless_the_name_is_plainly_an_image() {
    let folder = Folder::with_payload(1);
    let build = |file: &str, image: &str| {
        folder
            .write(file, format!("services: {{a: {{image: '{image}', command: [a]}}}}"))
            .run(&format!("topo build {file} --no-load"))
    };
    for file in ["t.yml", "compose.yml"] {
        build(file, "worklaod").exits(2).says(&format!("{file}:1:")).says("did you mean `workload`?");
        for image in ["worklaod:latest", "team/worklaod", "redis"] {
            build(file, image).exits(0);
        }
    }
    let name = format!("topo-test-{}", fastrand::u32(..));
    let remove = format!("docker rmi {name}x");
    let _cleanup = folder.finally(&remove);
    folder.ok(&format!("cp -r base_images/app base_images/{name}; tar -c payload | docker import - {name}x"));
    build("t.yml", &format!("{name}x")).exits(0);
}

#[test]
fn a_lock_that_lost_a_line_is_made_whole_or_refused() {
    let folder = Folder::with_small_topology("locked", 36);
    let whole = folder.json("topo build locked --no-load");
    let lock = folder.read("base_images/shell/image.lock");
    let build_after = |edit: &str| {
        folder
            .write("base_images/shell/image.lock", &lock)
            .ok(&format!("sed -i '{edit}' base_images/shell/image.lock"));
        folder.run("topo build locked --no-load --json")
    };
    for (edit, loss) in [("/ count:/d; / grep:/d", "lacks grep"), ("/ readline:/d", "lacks 1 of its")] {
        assert_eq!(build_after(edit).exits(0).says(loss).json(), whole);
    }
    build_after("/ count:/d; / readline:/d").exits(2).says("lacks readline, which bash needs");
}

#[test]
fn a_result_that_cannot_be_written_does_not_exit_0() {
    let folder = Folder::new();
    for command in ["list", "plan replica_set --json", "schema", "completions bash", "--help"] {
        folder.run(&format!("topo {command} >/dev/full")).exits(3).says("cannot write the result");
    }
}
