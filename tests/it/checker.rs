//! The checker inside containers that plain Compose starts, as on Antithesis.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Folder, one_cluster_at_a_time};

const TESTS: &str = "/opt/antithesis/test/v1";
const VALID: &str = "the history is valid";
const CONCLUSIVE: &str = "the history's check was conclusive";

/// Runs a command in a service of the bundle, and returns the last evaluation of each assertion that it made.
fn asserted(folder: &Folder, bundle: &str, service: &str, command: &str) -> BTreeMap<String, Value> {
    let exec = format!("docker compose exec -T -e ANTITHESIS_OUTPUT_DIR=/tmp -e DRIVE_SECONDS=3 {service}");
    let lines = folder
        .ok(&format!("cd build/{bundle}; {exec} bash -c ': >/tmp/sdk.jsonl; ({command}) >&2; cat /tmp/sdk.jsonl'"));
    let all = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["antithesis_assert"].take());
    all.filter(|it| it["hit"] == true).map(|it| (it["message"].as_str().unwrap().into(), it)).collect()
}

fn conditions<const N: usize>(assertions: &BTreeMap<String, Value>, messages: [&str; N]) -> [Option<bool>; N] {
    messages.map(|message| assertions.get(message)?["condition"].as_bool())
}

#[test]
fn register_asserts_its_history_and_trace_and_a_stale_secondary_breaks_the_first() {
    let folder = Folder::new();
    folder.write("base_images/filter/image.yml", "debian: [nftables]\n");
    folder.write("checked.yml", "mongodb: {version: 8.0.23, trace: true}\ntest_composer: [register]\n");
    folder.write("filter.yml", "services: {filter: {image: filter, command: [nft]}}\n");
    let filter = crate::support::reference(&folder.json("topo build filter.yml"), "filter");
    folder.ok("topo build checked.yml");
    let _alone = one_cluster_at_a_time();
    let _down = folder.finally("topo down checked --volumes");
    folder.ok("cd build/checked; docker compose up --detach --pull never");
    crate::mongodb::wait_until_formed(&folder);
    let run =
        |command: &str| asserted(&folder, "checked", "workload", &command.replace("./", &format!("{TESTS}/register/")));

    run("./first_prepare.sh; ./parallel_driver_read_write_cas.sh & ./parallel_driver_read_write_cas.sh; wait");
    assert_eq!(conditions(&run("./anytime_topo_check"), [VALID, CONCLUSIVE]), [Some(true), None]);
    let messages = [VALID, CONCLUSIVE, "the trace is valid", "the trace's check was conclusive"];
    let closing = run("./eventually_final_reads.sh");
    assert_eq!(conditions(&closing, messages), [Some(true); 4], "{closing:#?}");

    let cut = "add table ip cut; add chain ip cut in { type filter hook input priority 0; }; \
               add rule ip cut in ip saddr < 10.20.20.128 drop";
    folder.ok(&format!(
        "docker run --rm --pull never --cap-add NET_ADMIN --network container:database3 {filter} nft '{cut}'"
    ));
    let drive = "for _ in 1 2 3; do READ_PREFERENCE=secondary ./parallel_driver_read_write_cas.sh & done; wait";
    let is_invalid = |_| conditions(&run(&format!("{drive}; ./anytime_topo_check")), [VALID]) == [Some(false)];
    assert!((0..20).any(is_invalid));
    let failed = run("./eventually_final_reads.sh");
    assert_eq!(conditions(&failed, [VALID, CONCLUSIVE]), [Some(false), Some(true)]);
    assert!(failed[VALID]["details"]["witness"].as_str().unwrap().starts_with("nonlinearizable"), "{failed:#?}");
}

#[test]
fn a_compose_setup_s_containers_share_one_history_whatever_is_killed() {
    let folder = Folder::new();
    folder.write("base_images/py/image.yml", "conda: [bash, coreutils, grep, python=3.12]\n");
    let service =
        "image: py, command: [sleep, infinity], init: true, volumes: ['./tests:/opt/antithesis/test/v1/ids:ro']";
    let services = format!(
        "  one: {{{service}, user: '1001', environment: [A=1]}}\n  two: {{{service}, user: '1002'}}\n  idle: {{{service}}}"
    );
    folder.write(
        "sharing-compose.yml",
        format!("name: sharing\nx-topo: {{histories: [one, two]}}\nservices:\n{services}\n"),
    );
    let program = "#!/usr/bin/env -S PYTHONPATH=/scripts python3\nimport sys\nfrom history import History\n\
                   history = History('ids', model='unique-ids')\n\
                   with history.operation('generate') as it:\n  it.value = sys.argv[1]\n";
    folder.write_script("tests/parallel_driver_generate", program).ok("topo build sharing-compose.yml");
    let _down = folder.finally("topo down sharing --volumes");
    folder.ok("cd build/sharing; docker compose up --detach --pull never; ! docker compose exec -T idle ls /opt/topo");
    let run = |service, command: &str| {
        conditions(
            &asserted(&folder, "sharing", service, &command.replace("./", &format!("{TESTS}/ids/"))),
            [VALID, CONCLUSIVE],
        )
    };

    assert_eq!(run("one", "./eventually_topo_check"), [None, Some(false)]);
    assert_eq!(run("one", "./parallel_driver_generate a; ./eventually_topo_check"), [Some(true), Some(false)]);
    assert_eq!(run("two", "./parallel_driver_generate b"), [Some(true), Some(true)]);
    let killed = r#"printf "{\"process\":9,\"type\":\"invoke\",\"f\":\"generate\"}\n{\"process\":9,\"ty""#;
    assert_eq!(
        run("two", &format!("{{ {killed} >>$TOPO_HISTORIES/ids.jsonl; }}; ./eventually_topo_check")),
        [Some(true); 2]
    );
    assert_eq!(run("two", "./parallel_driver_generate a; ./eventually_topo_check"), [Some(false), Some(true)]);
}

#[test]
fn an_image_with_no_c_library_runs_it_from_a_layer_of_its_own() {
    let folder = Folder::new();
    folder.write("base_images/bare/image.yml", "files: {/tmp/histories/h.jsonl: h.jsonl}\n");
    folder
        .write("base_images/bare/h.jsonl", r#"{"process":"topo","type":"info","f":"declare","value":{"model":"set"}}"#);
    let topology = |more: &str| format!("services: {{workload: {{image: bare}}}}\n{more}");
    let mut layers = Vec::new();
    for more in ["", "histories: [workload]"] {
        let image =
            crate::support::reference(&folder.write("bare.yml", topology(more)).json("topo build bare.yml"), "bare");
        layers.push(folder.ok(&format!("docker inspect --format '{{{{len .RootFS.Layers}}}}' {image}")));
        let ran = folder.run(&format!("docker run --rm --pull never --network none {image} /opt/topo/checker"));
        assert_eq!(ran.stdout.contains("unknown: h;"), !more.is_empty(), "{ran:#?}");
    }
    assert_eq!(layers, ["1\n", "2\n"]);
    folder
        .write("bare.yml", topology("histories: [worklod]"))
        .run("topo plan bare.yml")
        .exits(2)
        .says("bare.yml:2")
        .says("`workload`");
}

#[test]
fn a_topo_without_the_checker_pushes_no_history_unchecked() {
    let folder = Folder::new();
    folder.write_script("test_composer/t/parallel_driver_a", "#!/bin/sh\necho >>$TOPO_HISTORIES/h.jsonl\n");
    folder.write("r.yml", "services: {workload: {image: 'own:1'}}\ntest_composer: [t]\n");
    folder.run("TOPO_CHECKER=none topo build r.yml --no-load").exits(0).says("only a rehearsal checks r");
    folder
        .run("TOPO_CHECKER=none topo push r --registry 127.0.0.1:1 --dry-run")
        .exits(2)
        .says("would go unchecked")
        .says("rustup");
    folder.run("TOPO_CHECKER=/bin/sh topo build r.yml --no-load").exits(2).says("not a static program");
    folder
        .ok("topo build r.yml --no-load; cp build/r/_topo/checker .; TOPO_CHECKER=checker topo build r.yml --no-load");
    assert_eq!(folder.read("build/r/test_composer/t/anytime_topo_check"), "#!/opt/topo/checker --so-far\n");
    folder
        .append("r.yml", "histories: []\n")
        .run("TOPO_CHECKER=none topo build r.yml --no-load")
        .exits(0)
        .never_says("checker");
}

#[test]
fn a_closing_command_is_added_only_where_no_container_has_one() {
    let folder = Folder::new();
    folder.write_script("a/t/parallel_driver_add", "#!/bin/sh\nexec /scripts/add.sh\n");
    folder.write_script("a/plain/parallel_driver_idle", "#!/bin/sh\n");
    folder.write_script("b/t/parallel_driver_idle", "#!/bin/sh\n");
    folder.write_script("scripts/add.sh", "#!/bin/sh\necho >>$TOPO_HISTORIES/h.jsonl\n");
    let service = |tests| format!("{{image: 'own:1', volumes: ['./scripts:/scripts', './{tests}:{TESTS}']}}");
    folder.write("compose.yaml", format!("name: spread\nservices: {{a: {}, b: {}}}", service("a"), service("b")));
    let added = || folder.ok("topo build . --no-load >&2; cd build/spread; find a b -name '*_topo_check' | sort");
    assert_eq!(added(), "a/t/anytime_topo_check\na/t/eventually_topo_check\n");
    folder.write_script("b/t/finally_read", "#!/bin/sh\nexec /opt/topo/checker\n");
    assert_eq!(added(), "a/t/anytime_topo_check\nb/t/anytime_topo_check\n");
}
