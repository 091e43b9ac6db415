//! Editing a command and seeing it run: `ps`, `exec`, `run`, `--keep`, and the starter.

use crate::support::podman::Podman;
use crate::support::{Folder, column, one_cluster_at_a_time, wait_until};

const DRIVER: &str = "test_composer/loop/parallel_driver_read_write.py";
const BUILD_FILES: &str =
    "find .topo build base_images -type f | grep -v -e /data/ -e /histories/ | sort | xargs cksum";

/// A read of what nobody wrote.
const BAD_HISTORY: &str = r#"{"process":"topo","type":"info","f":"declare","value":{"version":1,"model":"cas-register"}}
{"process":0,"type":"invoke","f":"write","value":1}
{"process":0,"type":"ok","f":"write","value":1}
{"process":0,"type":"invoke","f":"read","value":null}
{"process":0,"type":"ok","f":"read","value":2}"#;

/// A line of bash that asserts `condition` under `name`, appending to `file`.
fn asserting(name: &str, condition: bool, file: &str) -> String {
    let fields = format!(r#""assert_type":"always","message":"{name}","hit":true,"condition":{condition}"#);
    format!(r#"echo '{{"antithesis_assert":{{{fields}}}}}' {file}"#)
}

#[test]
fn from_an_empty_folder_to_a_failed_cluster_and_back() {
    let folder = Folder::new();
    folder.run("topo init loop --from starter").exits(0).says("topo up loop");
    assert!(folder.ok("find . -type f | xargs cat").lines().count() < 100);
    assert!(folder.ok("grep -rl Replace .").lines().count() >= 4);
    folder.run("topo run loop/parallel_driver_read_write.py").exits(2).says("topo up");

    let _alone = one_cluster_at_a_time();
    let _down = folder.finally("topo down loop --volumes");
    let results = folder.json("topo test loop --duration 15s --seed 1");
    assert_eq!(column(&results["histories"], "model"), ["cas-register"]);
    folder.run("topo up loop").exits(0).says("loop is ready");
    let services = folder.json("topo ps")["services"].take();
    let mut roles = column(&services, "role");
    roles.sort();
    assert_eq!(roles, ["follower", "follower", "leader", "null"]);
    assert_eq!((&services[0]["state"], &services[0]["addresses"][0]), (&"healthy".into(), &"10.20.20.2".into()));
    let leader = services.as_array().unwrap().iter().find(|service| service["role"] == "leader").unwrap();
    assert_eq!(folder.ok("topo exec leader -- bash -c 'echo -n $HOSTNAME'"), leader["service"].as_str().unwrap());

    let started = "docker inspect -f '{{.Id}} {{.State.StartedAt}}' workload node1";
    let before = (folder.ok(BUILD_FILES), folder.ok(started));
    folder.append(DRIVER, "print('as edited')\n");
    folder.run("topo run loop/parallel_driver_read_write.py").exits(0).says("as edited").says("the history is valid");
    folder.append(DRIVER, "Assertion('Always', 'it adds up').check(1 + 1 == 3, {'sum': 2})\n");
    let failed = folder.run("cd test_composer/loop; topo run parallel_driver_read_write.py");
    failed.exits(1).says("FAILED  it adds up").says(r#""sum": 2"#).says("Next:");
    assert_eq!((folder.ok(BUILD_FILES), folder.ok(started)), before);

    folder.ok("topo exec workload -- touch /tmp/of-up");
    let kept = folder.run("topo test --keep --faults none --duration 1s --json");
    let record = kept.exits(1).says("topo exec workload --topology runs/loop/").json()["kept"].take();
    kept.says(&format!("topo down {}", record.as_str().unwrap()));
    assert_eq!(folder.json("topo ps")["cluster"], record);
    folder.run("topo exec workload -- test -e /tmp/of-up").exits(1).says("also running: build/loop");
    folder.ok("topo exec --topology build/loop workload test -e /tmp/of-up");
    assert_eq!(
        folder.run("echo in | topo exec node1 -- bash -c 'cat; ls /data; exit 7'").exits(7).stdout,
        "in\netcd\n"
    );
    folder.run("topo logs loop node2").exits(0).says("etcd");
    folder.ok(&format!("sed -i 's/== 3/== 2/' {DRIVER}"));
    folder.run("topo run loop/parallel_driver_read_write.py").exits(0).says("the history is valid");

    assert_eq!(folder.json("topo down")["containers_removed"], 8);
    assert_eq!(folder.leftovers("loop"), "");
    assert_eq!(folder.ok("ls runs/loop/latest | grep -c -e report.html -e sandbox"), "1\n");
    folder.run("topo exec node1 true").exits(2).says("loop is not running");
}

#[test]
fn a_mounted_template_runs_as_it_is_now_and_the_bundle_stays_as_it_was() {
    let podman = Podman::start();
    for on_engine in [&str::to_owned as &dyn Fn(&str) -> String, &|line| podman.named(line)] {
        let folder =
            Folder::with_compose("mounted", "  db: {image: shell, command: [sleep, infinity], scale: 2, init: true}");
        folder.ok("sed -i 's/client: {/client: {read_only: true, user: \"77\", init: true, /' *.yml");
        let command = "#!/bin/bash\nset -e\n. /opt/antithesis/test/v1/t/helper_say\n";
        folder.write_script("tests/serial_driver_say", command).write("tests/helper_say", "echo old");
        let run = |line: &str| folder.run(&on_engine(line));
        let down = on_engine("topo down");
        let _down = folder.finally(&down);
        run("topo up .").exits(0);
        let before = folder.ok(BUILD_FILES);
        assert_eq!(column(&run("topo ps --json").json()["services"], "service"), ["client", "db-1", "db-2"]);
        assert_ne!(
            run("topo exec db cat /etc/hostname").stdout,
            run("topo exec --index 2 db cat /etc/hostname").exits(0).stdout
        );
        run("topo run t/serial_driver_say").exits(0).says("old").says("it asserted nothing");

        // Each opening truncates the file, as the SDKs' do.
        let output = r#">"$ANTITHESIS_SDK_LOCAL_OUTPUT""#;
        folder.write(
            "tests/helper_say",
            format!("echo new\n{}\n{}", asserting("m", false, output), asserting("m", true, output)),
        );
        run("topo run tests/serial_driver_say").exits(1).says("new").says("1 true, 1 false");
        folder.write("tests/helper_say", r#"echo '{"antithesis_assert": 1}' >>"$ANTITHESIS_OUTPUT_DIR/sdk.jsonl""#);
        run("topo run t/serial_driver_say").exits(3).says("cannot be read");
        folder.ok("rm tests/helper_say");
        run("topo run t/serial_driver_say").exits(1).says("No such file");
        folder.ok("mv tests/parallel_driver_idle idle");
        run("topo run t/parallel_driver_idle").exits(2).says("has no test command");
        folder.ok("mv idle tests/parallel_driver_idle");
        run("topo run t/serial_driver_sai").exits(2).says("did you mean `t/serial_driver_say`");
        folder.append("bin/client", "# edited");
        run("topo run t/parallel_driver_idle").exits(0).says("lacks your changes to bin/client");
        assert_eq!(folder.ok(BUILD_FILES), before);
        wait_until("the helper has left nothing", || {
            run("topo exec client -- bash -c 'ls -d /dev/topo-*'").code != Some(0)
        });
    }
}

#[test]
fn a_command_is_killed_when_topo_gives_up_on_it_and_a_crash_beside_it_counts() {
    let folder = Folder::with_small_topology("ended", 41);
    folder.write("base_images/workload/image.yml", "conda: [bash, coreutils, grep, sed]\nenv: {OWN: image}");
    folder.append(
        "topologies/ended/topology.yml",
        "  workload: {compose: {container_name: ended-workload}}\ntest_composer: [t]\n",
    );
    folder
        .write_script("test_composer/t/anytime_a", "#!/bin/bash\n. ${0%/*}/helper_gone")
        .write("test_composer/t/helper_gone", "");
    let _down = folder.finally("topo down ended --volumes");
    folder.ok("topo up ended; topo run t/anytime_a; rm test_composer/t/helper_gone");
    folder.run("topo run t/anytime_a").exits(1).says("t/helper_gone: No such file");
    folder.write_script("test_composer/t/anytime_a", "#!/bin/bash\n");
    folder.append("topologies/ended/scripts/node.sh", "# edited");
    folder.run("topo run t/anytime_a").exits(0).says("scripts/ended-node1_init.sh");
    folder.write_script("test_composer/t/anytime_a", "#!/bin/bash\nsleep 9 >/dev/null 2>&1 &");
    folder.run("topo run t/anytime_a").exits(0).says("left processes running");

    folder.write_script(
        "test_composer/new/anytime_b",
        "#!/bin/bash\necho $WORD; sleep 4242 & sleep ${SECONDS_LEFT:-4242}",
    );
    let is_sleeping = || folder.run("docker top ended-workload | grep 'sleep 4242'").code == Some(0);
    folder
        .run("topo run new/anytime_b -e WORD=hello --command-timeout 1s")
        .exits(1)
        .says("hello")
        .says("did not end within 1s");
    assert!(!is_sleeping());
    let in_background = "topo run new/anytime_b -e WORD=begun >out & until grep -q begun out; do sleep 0.1; done";
    folder.run(&format!("{in_background}; kill -TERM $!; wait $!")).exits(3);
    assert!(!is_sleeping());
    folder.ok(&format!("{in_background}; kill -KILL $!"));
    wait_until("the command is killed", || !is_sleeping());

    folder.write_script(
        "test_composer/new/anytime_b",
        "#!/bin/bash\necho begun; until [ -e /tmp/go ]; do sleep 0.1; done",
    );
    let crash =
        "docker kill ended-node1; docker wait ended-node1; topo exec workload touch /tmp/go; wait $! || cat out";
    folder.run(&format!("rm out; {in_background}; {crash}")).says("ended-node1 exited with code 137").says("invalid");
    let restart = crash.replace("kill ended-node1; docker wait ended-node1", "restart -t0 ended-node2");
    folder.ok("topo exec workload rm /tmp/go");
    folder.run(&format!("rm out; {in_background}; {restart}")).says("ended-node2 exited, and was started again");
    folder.run("topo ps").exits(0).says("exited (137)");
    folder.run("topo exec ended-node1 true").exits(2).says("is not running");
}

#[test]
fn a_dockerfiles_templates_get_just_the_edits_and_a_history_is_checked_though_the_image_has_no_checker() {
    let folder = Folder::with_small_topology("plainer", 46);
    let base = crate::support::reference(&folder.json("topo build plainer"), "shell");
    let tests = "/opt/antithesis/test/v1";
    folder.write("app/Dockerfile", format!("FROM {base}\nCOPY suite {tests}\nRUN echo MODE=built >>{tests}/t/helper_mode; cp -p {tests}/t/anytime_a {tests}/t/anytime_made"));
    folder.write("app/compose.yml", "services: {client: {build: ., command: [sleep, infinity], init: true}}");
    let command = format!("#!/bin/bash\nset -e; cd {tests}/t; . helper_mode; . helper_old; echo mode $MODE\n");
    folder.write_script("app/suite/t/anytime_a", &command).write("app/suite/t/helper_mode", "MODE=source\n");
    folder.write("app/suite/t/helper_old", "");
    let _down = folder.finally("topo down app");
    folder.run("topo up app; topo run t/anytime_a").exits(0).says("mode built").never_says("warning:");
    folder.run("topo run t/anytime_made").exits(0).says("as its image has it");

    folder.append(
        "app/suite/t/anytime_a",
        &format!("mkdir -p /tmp/histories; echo '{BAD_HISTORY}' >/tmp/histories/h.jsonl"),
    );
    folder.run("topo run t/anytime_a").exits(1).says("mode built").says("FAILED  the history is valid").says("--fresh");
    folder.write_script("app/suite/t/anytime_a", &command).append("app/suite/t/helper_mode", "# edited\n");
    folder.run("topo run t/anytime_a").exits(3).says("the image's build changes t/helper_mode").never_says("history");
    let no_read = BAD_HISTORY.lines().take(3).collect::<Vec<_>>().join("\n");
    folder.write("app/suite/t/helper_mode", "MODE=source\n");
    folder.write_script("app/suite/t/anytime_write", format!("#!/bin/bash\necho '{no_read}' >/tmp/histories/w.jsonl"));
    folder.run("topo run t/anytime_write").exits(3).says("could not decide");
    folder.write_script("app/suite/t/eventually_read", "#!/bin/bash\n");
    folder.run("topo run t/anytime_write").exits(0).says("unmet");
    folder.ok("rm app/suite/t/helper_old; echo ENV A=b | sed 's/^/\\n/' >>app/Dockerfile");
    folder.run("topo run t/anytime_a").exits(1).says("helper_old: No such file").says("your changes to the image");
    folder.ok("rm app/suite/t/anytime_a");
    folder.run("topo run t/anytime_a").exits(2).says("has no test command");
    folder.run(&format!("topo exec client {tests}/t/anytime_a")).exits(0).says("mode built");
}

#[test]
fn exec_gives_a_terminal_only_to_one() {
    let folder = Folder::with_small_topology("tty", 42);
    let _down = folder.finally("topo down tty --volumes");
    folder.ok("topo up tty");
    let in_terminal = |flags: &str| {
        let line = format!("stty rows 31 cols 97; topo exec {flags} tty-node1 -- bash -c \"sleep 0.5; stty size\"");
        folder.run(&format!("script -qec '{line}' /dev/null < <(sleep 3)"))
    };
    in_terminal("").says("31 97");
    in_terminal("-T").says("Inappropriate ioctl");
    folder.write("noise", crate::support::noise(1, 3 << 20));
    folder.ok("topo exec tty-node2 cat <noise | cmp - noise");
    assert_eq!(
        folder.ok("A=1 topo exec -e A -e B=2 -u 5 -w /tmp tty-node1 bash -c 'echo $A $B $UID $PWD'"),
        "1 2 5 /tmp\n"
    );
}

/// Every timeline writes where the next could find it, and looks there first.
fn with_three_timelines(name: &str, subnet: u8) -> Folder {
    let folder = Folder::with_small_topology(name, subnet);
    let topology = format!("topologies/{name}/topology.yml");
    folder.append(&topology, "  workload: {image: shell}\ntest_composer: [a, b, c]\n");
    let places = "/data/mark /tmp/mark /var/log/workload/mark /scripts/mark /dev/shm/mark $TOPO_HISTORIES/mark";
    let command = format!(
        "#!/bin/bash\nfor at in {places}; do [ ! -e $at ] && touch $at || exit 1; done; [[ $0 != */$FAILS/* ]]"
    );
    for template in ["a", "b", "c"] {
        folder.write_script(&format!("test_composer/{template}/singleton_driver_mark"), &command);
    }
    folder
}

#[test]
fn a_later_timeline_starts_early_and_holds_nothing_from_the_one_before() {
    let folder = with_three_timelines("later", 43);
    let test = "topo test later --faults none --duration 6s --env FAILS=none --keep";
    let ran = folder.run(test);
    ran.exits(0).says("3 commands").says("Starting the next timeline's topology").never_says("topo down");
    assert_eq!(folder.leftovers("later"), "");

    // An address that is spelt out would lead to the other cluster's subnet.
    folder.append("test_composer/b/singleton_driver_mark", " # 10.21.43.2");
    folder.run(test).exits(0).says("3 commands").never_says("the next timeline");
}

#[test]
fn keep_stops_at_the_first_failure_whatever_shows_it() {
    let folder = with_three_timelines("stays", 44);
    let _down = folder.finally("topo down stays");
    let ran = folder.run("topo test stays --faults none --duration 6s --env FAILS=b --keep");
    ran.exits(1).says("Timeline 2 of 3").never_says("Timeline 3 of 3");
    assert_eq!(folder.ok("docker ps -q --filter name=topo-stays").lines().count(), 3);
    folder.ok("topo exec workload -- test -e /data/mark; topo down runs/stays/latest");
    assert_eq!(folder.leftovers("stays"), "");
    folder.run("topo replay runs/stays/latest").exits(1).says("--keep");
    assert_eq!(folder.leftovers("stays"), "");

    for (line, code) in [
        (format!("echo '{BAD_HISTORY}' >$TOPO_HISTORIES/h.jsonl"), 1),
        ("printf 'panic: no newline' >/var/log/workload/a.log".into(), 1),
        ("echo garbled >>$ANTITHESIS_OUTPUT_DIR/sdk.jsonl".into(), 3),
    ] {
        folder.write_script("test_composer/d/anytime_d", format!("#!/bin/bash\n{line}"));
        folder.run("topo smoke stays --template d --keep").exits(code).says("topo down").never_says("singleton");
        folder.ok("topo exec workload true; topo down");
    }
    folder.run("topo smoke stays --template e").exits(2).says("no container holds a template `e`");
    assert_eq!(folder.leftovers("stays"), "");
}

#[test]
fn a_long_output_is_kept_whole_whether_or_not_topo_kept_up_with_it() {
    let folder = Folder::with_compose("chatty", "");
    for pause in [0, 3] {
        let command = format!("#!/bin/bash\nseq 60000 >/proc/1/fd/1; sleep {pause}; printf 60001 >/proc/1/fd/1");
        folder.write_script("tests/parallel_driver_idle", command);
        folder.ok("topo smoke . --keep; diff <(seq 60001) <(cat runs/*/latest/logs/client/output.log; echo) -B");
        folder.ok("topo test . --faults none --duration 1ms");
        folder.ok("cut -d' ' -f2 runs/*/latest/logs/client/output.log | sed -n 1,60000p | diff - <(seq 60000)");
    }
}
