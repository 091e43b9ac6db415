//! What the official SDKs, and programs that write their protocol by hand, report to a run.

use std::collections::BTreeSet;

use crate::support::{Folder, one_cluster_at_a_time, project_path};

const PYTHON: &str = "conda: [bash, coreutils, python=3.12, libgcc]\npip: [antithesis]\n";

fn with_python(name: &str, subnet: u8, workload: &str) -> Folder {
    let folder = Folder::new();
    folder.write("base_images/python/image.yml", PYTHON);
    let topology =
        format!("network: {{subnet: 10.23.{subnet}.0/24}}\nservices: {{workload: {{image: python, {workload}}}}}");
    folder.write(&format!("{name}.yml"), topology);
    folder
}

#[test]
fn twenty_processes_of_the_official_sdks_lose_nothing_and_each_has_its_own_numbers() {
    let folder = with_python("crowd", 1, "compose: {user: '1234'}");
    let (manifest, target) = (project_path("tests/sdks/rust/Cargo.toml"), concat!(env!("CARGO_TARGET_TMPDIR"), "/sdk"));
    folder.ok(&format!(
        "cargo build --examples --locked --manifest-path '{}' --target-dir '{target}'",
        manifest.display()
    ));
    folder.ok(&format!(
        "mkdir -p test_composer/t; strip -o test_composer/t/helper_rust '{target}/debug/examples/workload'"
    ));
    folder.write(
        "test_composer/t/helper_python.py",
        "import sys\nfrom antithesis import assertions, random\n\
         assertions.always(sys.argv[1] == 'true', 'Python is fine', {'padding': 'x' * 100_000, 'ratio': float('nan')})\n\
         sys.stdout.write(f'random {random.get_random()}\\n')\n",
    );
    folder.write_script(
        "test_composer/t/singleton_driver_all",
        "#!/bin/bash\ncd ${0%/*}\nfor n in {1..10}; do\n\
         ./helper_rust $([ $n = \"$RUST\" ] && echo false || echo true) &\n\
         python3 helper_python.py $([ $n = \"$PYTHON\" ] && echo false || echo true) &\ndone\nwait",
    );
    let numbers_of = |options: &str, code, rust: &str, python: &str| {
        let ran = folder.run(&format!("topo test crowd.yml --template t --faults none --duration 1s {options}"));
        let words = ran.exits(code).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            words.contains(&format!("Rust is fine {rust}")) && words.contains(&format!("Python is fine {python}")),
            "{words}"
        );
        let printed = folder.ok("grep -o 'random [0-9]*' runs/crowd/latest/logs/workload/commands.log");
        BTreeSet::from_iter(printed.lines().map(str::to_owned))
    };
    let (all, one_false) = ("10 true, 0 false", "9 true, 1 false");
    let numbers = numbers_of("--seed 1", 0, all, all);
    assert_eq!(numbers.len(), 20);
    assert_eq!(numbers_of("--seed 1 --env RUST=4", 1, one_false, all), numbers);
    assert!(numbers_of("--seed 2 --env PYTHON=7", 1, all, one_false).is_disjoint(&numbers));
}

#[test]
fn the_catalog_names_what_was_never_reached_and_a_stub_library_hides_nothing() {
    let folder = with_python("listed", 2, "");
    folder.append("listed.yml", "\ntest_composer: [a, b]").write("stub.so", "not what a run loads");
    let command = |body: &str| format!("#!/usr/bin/env python3\nfrom antithesis.assertions import always\n{body}\n");
    folder.write_script("test_composer/a/singleton_driver_a.py", command("always(True, 'reached', {})"));
    folder.write_script("test_composer/b/singleton_driver_b.py", command("if False:\n    always(True, 'dead', {})"));
    folder.ok("topo build listed.yml --libvoidstar stub.so");
    let test = |options: &str| folder.run(&format!("topo test listed.yml --faults none --duration 1s {options}"));
    test("").exits(1).says("FAILED  dead");
    test("--template a").exits(0).says("unmet  dead").says("1 true, 0 false");
    folder.run("topo smoke listed.yml").exits(0).says("unmet  dead");

    let _alone = one_cluster_at_a_time();
    let _down = folder.finally("topo down listed.yml --volumes");
    folder.write_script("test_composer/a/singleton_driver_a.py", command("always(False, 'reached', {})"));
    folder.run("topo up listed.yml; topo run a/singleton_driver_a.py").exits(1).says("FAILED  reached");
}

#[test]
fn writers_by_hand_lose_nothing_however_they_open_the_file() {
    let folder = with_python("manual", 3, "compose: {user: '1234'}, command: [python3, /scripts/write.py, service]");
    folder.append("manual.yml", "\ntest_composer: [t]");
    folder.write(
        "scripts/write.py",
        r#"import json, os, sys, time
path = os.environ["ANTITHESIS_SDK_LOCAL_OUTPUT"]
def line(name):
    fields = {"assert_type": "always", "message": f"{sys.argv[1]} {name}", "hit": True, "condition": True}
    return json.dumps({"antithesis_assert": fields}).encode()
for _ in range(3000):
    with open(path, "ab") as reopened:
        reopened.write(line("reopens") + b"\n")
file = os.open(path, os.O_WRONLY | os.O_CREAT)
os.fchmod(file, 0o644)
os.ftruncate(file, 0)
os.write(file, line("owns"))
if sys.argv[1] == "command":
    start = time.time() + 0.5
    for _ in range(4):
        os.fork()
    time.sleep(max(start - time.time(), 0))
    with open(path, "wb") as truncated:
        time.sleep(0.5)
        truncated.write(line("races") + b"\n")
"#,
    );
    folder
        .write_script("test_composer/t/singleton_driver_a", "#!/bin/bash\npython3 /scripts/write.py command; sleep 1");
    let results = folder.json("topo test manual.yml --faults none --duration 1s");
    let counts = results["properties"].as_array().unwrap().iter().filter(|property| property["kind"] == "Always");
    let counts: Vec<String> =
        counts.map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["summary"].as_str().unwrap())).collect();
    let expected =
        ["command owns 1", "command races 16", "command reopens 3000", "service owns 1", "service reopens 3000"];
    assert_eq!(counts, expected.map(|count| format!("{count} true, 0 false")));
}

#[test]
fn static_programs_that_truncate_are_kept_apart() {
    let folder = Folder::with_compose("static", "");
    let message =
        r#"{\"antithesis_assert\":{\"assert_type\":\"always\",\"message\":\"m\",\"hit\":true,\"condition\":true}}"#;
    let body = format!(
        r#"FILE *f = fopen(getenv("ANTITHESIS_SDK_LOCAL_OUTPUT"), "w"); usleep(300000); fputs("{message}\n", f);"#
    );
    folder
        .write("a.c", format!("#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\nint main() {{ {body} }}"));
    folder.ok("cc -static -o bin/a a.c");
    folder.write_script("tests/parallel_driver_idle", "#!/bin/bash\nfor n in {1..20}; do /b/a & done; wait");
    let properties = folder.json("topo smoke .")["properties"].take();
    assert_eq!(properties[0]["summary"], "20 true, 0 false");

    folder.ok("for n in {1..9}; do cp bin/a tests/parallel_driver_$n; done");
    assert_eq!(folder.json("topo smoke .")["properties"][0]["summary"], "29 true, 0 false");
}
