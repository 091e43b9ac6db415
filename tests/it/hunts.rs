//! `topo hunt` on real containers. The search itself is tested on the fake backend.

use crate::support::lab::Lab;
use crate::support::{Folder, project_path};

fn planted() -> Folder {
    let folder = Folder::new();
    folder.ok(&format!("cp -r '{}'/. .", project_path("tests/planted").display()));
    folder.ok("echo 'network: {subnet: 10.22.59.0/24}' >>topologies/journal/topology.yml");
    folder
}

#[test]
fn a_hunt_finds_a_bug_behind_two_faults_and_its_schedule_replays() {
    let folder = planted();
    let ran = folder.run(
        "topo --json hunt journal --faults kill --seed 1 --jobs 2 --max-findings 1 --max-runs 4 --repeat 2 >hunt.json",
    );
    ran.exits(1).says("finding 1 is confirmed");
    let hunt: serde_json::Value = serde_json::from_str(&folder.read("hunt.json")).unwrap();
    let finding = &hunt["findings"][0];
    assert!(hunt["verdict"] == "invalid" && hunt["timelines"].as_u64() > Some(0), "{hunt:#}");
    assert!(finding["seconds"].as_f64() > Some(0.0) && finding["reproduced"].as_u64() > Some(0), "{hunt:#}");
    assert!(folder.read(finding["schedule"].as_str().unwrap()).matches("fault: kill").count() >= 2);

    folder.run("topo report runs/journal/latest-hunt").exits(0).says("Finding 1, FAILED: The history of elements");
    assert!(folder.read("runs/journal/latest-hunt/report.html").contains("journal entries"));
    folder.run("topo replay runs/journal/latest-hunt").exits(2).says("a schedule for each finding");
    folder.run("topo hunt journal --resume --faults pause").exits(2).says("cannot be used with");
    folder.run("topo hunt journal --faults kill,partition").exits(2).says("too few services can get partition");
    folder.run("topo hunt handover --resume").exits(2).says("there is no hunt in runs/handover/latest-hunt");
}

#[test]
fn a_stopped_hunt_is_resumed_and_hears_of_coverage_and_log_files() {
    let lab = Lab::new("hunted", 60, 1);
    lab.0.write(
        "topologies/hunted/topology.yml",
        r#"
network: {subnet: 10.22.60.0/24}
test_composer: [idle]
services:
  workload: {image: lab}
  n:
    image: lab
    command:
      - python3
      - -c
      - |
        import ctypes, time
        library = ctypes.CDLL("/usr/lib/libvoidstar.so")
        library.init_coverage_module.restype = ctypes.c_size_t
        first = library.init_coverage_module(9, b"symbols")
        guards = (ctypes.c_uint32 * 4)()
        library["__sanitizer_cov_trace_pc_guard_init"](guards, ctypes.byref(guards, 16))
        while True:
            for edge in range(3):
                library.notify_coverage(ctypes.c_size_t(first + edge))
            library["__sanitizer_cov_trace_pc_guard"](guards)
            print("only in a file", file=open("/var/log/n/server.log", "a"), flush=True)
            time.sleep(0.5)
"#,
    );
    lab.0.write_script("test_composer/idle/parallel_driver_idle", "#!/bin/bash\nsleep 1\n");
    lab.0.ok("topo hunt hunted --faults pause --budget 10m --jobs 1 2>log & hunt=$!
        until grep -q Hunting log; do kill -0 $hunt; sleep 0.2; done
        if topo hunt hunted --resume 2>refusal; then exit 1; fi
        kill -INT $hunt; wait $hunt || true");
    assert!(lab.0.read("refusal").contains("is still running"));

    let hunt = lab.0.json("topo hunt --resume runs/hunted/latest-hunt --budget 1s");
    assert!(hunt["verdict"] == "valid" && hunt["settings"]["faults"] == serde_json::json!(["pause"]), "{hunt:#}");
    let search = lab.0.read("runs/hunted/latest-hunt/search.json");
    let signs = &serde_json::from_str::<serde_json::Value>(&search).unwrap()["signs"];
    assert!(search.contains("only in a file") && signs["edges"].as_array().unwrap().len() == 4, "{search}");
    assert_eq!(lab.0.ok("ls -A runs/hunted/latest-hunt/"), "hunt.json\nreport.html\nsearch.json\n");
}
