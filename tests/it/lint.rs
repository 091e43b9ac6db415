//! Every lint rule, with a set-up that trips it and one that does not.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Folder, column, project_path};

/// Changes to a clean compose file as a JSON merge patch, and files beside it. `#!` gives the run bit.
type Setup = (Value, &'static [(&'static str, &'static str)]);

const COMMAND: &str = "#!/bin/sh\ntrue\n";

fn merge(target: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(entries) if target.is_object() => {
            for (key, value) in entries {
                merge(&mut target[key], value);
            }
            target.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        }
        _ => *target = patch.clone(),
    }
}

fn folder_with((patch, files): &Setup) -> Folder {
    let mut compose = json!({
        "services": {
            "db": {"image": "db:1", "init": true, "networks": {"net": {"ipv4_address": "10.20.20.2"}}},
            "client": {"image": "client:1", "init": true, "volumes": ["./tests:/opt/antithesis/test/v1"],
                       "networks": {"net": {"ipv4_address": "10.20.20.130"}}},
        },
        "networks": {"net": {"ipam": {"config": [{"subnet": "10.20.20.0/24"}]}}},
    });
    merge(&mut compose, patch);
    let folder = Folder::new();
    folder.write("compose.yaml", serde_yaml::to_string(&compose).unwrap());
    for (path, text) in [("tests/t/anytime_a", COMMAND)].iter().chain(*files) {
        match text.strip_prefix("no run bit:") {
            Some(text) => folder.write(path, text),
            None => folder.write_script(path, text),
        };
    }
    folder
}

fn rules_tripped(setup: &Setup) -> BTreeSet<String> {
    let ran = folder_with(setup).run("DOCKER_HOST=unix:///none A=from-the-shell topo lint . --json");
    let findings = &ran.json()["findings"];
    ran.exits(i32::from(column(findings, "severity").contains(&"error".into()))).never_says("planted");
    column(findings, "rule").into_iter().collect()
}

#[rustfmt::skip]
fn cases() -> Vec<(&'static str, Setup, Setup)> {
    let db = |keys: Value| json!({"services": {"db": keys}});
    let plain = |patch: Value| -> Setup { (patch, &[]) };
    let files = |files: &'static [(&'static str, &'static str)]| -> Setup { (json!({}), files) };
    let at = |address: &str| plain(db(json!({"networks": {"net": {"ipv4_address": address}}})));
    let healthy = |name: &str| json!({"depends_on": {name: {"condition": "service_healthy"}}});
    let mongo = |server: Value, has_workload: bool| {
        let mut patch = db(json!({"image": "mongo-binaries:1", "command": "bash /scripts/a.sh", "volumes": ["./tests:/var/log/mongodb/"]}));
        let other = json!({"image": "w", "init": true, "command": ["python3", "/scripts/w.py"], "labels": ["topo.faults=false"]});
        merge(&mut patch, &json!({"services": {"db": server, if has_workload { "workload" } else { "other" }: other}}));
        patch["services"]["client"] = Value::Null;
        plain(patch)
    };
    let digest = format!("sha256:{}", "0".repeat(64));
    vec![
        ("unresolved-variable", plain(db(json!({"command": "run $A"}))), plain(db(json!({"command": "run ${A:-1} $$A"})))),
        ("shell-variable", plain(db(json!({"environment": ["A"]}))), (db(json!({"environment": ["A"]})), &[(".env", "A=1")])),
        ("unused-env", files(&[(".env", "A=1")]), (db(json!({"env_file": ".env"})), &[(".env", "A=1")])),
        ("shipped-secret", (db(json!({"env_file": "a.env"})), &[("a.env", "ANTITHESIS_API_KEY=planted")]), files(&[("a.env", "ANTITHESIS_API_KEY=planted")])),
        ("missing-mount", plain(db(json!({"volumes": ["./a:/a"]}))), (db(json!({"volumes": ["./a:/a"], "env_file": [{"path": "b", "required": false}]})), &[("a/.gitkeep", "")])),
        ("outside-mount", plain(db(json!({"volumes": ["../a:/a", "/srv/b:/b", "~/c:/c"]}))), plain(db(json!({"volumes": ["/b"]})))),
        ("host-mount", plain(db(json!({"volumes": ["/tmp/a:/a"]}))), plain(db(json!({"tmpfs": ["/tmp"]})))),
        ("whole-folder-mount", plain(db(json!({"volumes": [".:/a"]}))), plain(db(json!({"volumes": ["./tests:/a"]})))),
        ("leftover-state", (db(json!({"volumes": ["./data/db:/a"]})), &[("data/db/x", "")]), (db(json!({"volumes": ["./data/db:/a:ro"]})), &[("data/db/x", "")])),
        ("hidden-env", (db(json!({"user": "${USER}"})), &[(".env", "USER=a")]), plain(db(json!({"user": "${USER}"})))),
        ("unresolved-variable", plain(json!({"x-a": "${A:?}"})), plain(json!({"x-a": "${A}"}))),
        ("unresolved-variable", plain(json!({"services": {"b": {"image": "b", "tty": "$A", "profiles": ["off"]}}})),
            plain(json!({"services": {"b": {"image": "b:$A", "profiles": ["off"]}}}))),
        ("missing-mount", plain(db(json!({"volumes": ["./volumes/a.toml:/a"]}))), plain(db(json!({"volumes": ["./volumes/a:/a"]})))),
        ("missing-mount", plain(db(json!({"volumes": ["./data/a:/a"], "command": "sh /a/run.sh"}))), plain(json!({"configs": {"c": {"file": "c"}}}))),
        ("missing-mount", plain(db(json!({"security_opt": ["seccomp:./p.json"]}))), plain(db(json!({"security_opt": ["seccomp=unconfined"]})))),
        ("port-clash", plain(json!({"services": {"db": {"ports": ["80:1"]}, "client": {"ports": ["127.0.0.1:80:2"]}}})),
            plain(json!({"services": {"db": {"ports": ["80:1", 2]}, "client": {"ports": ["80:2/udp", 2]}}}))),
        ("address-clash", plain(db(json!({"scale": 2}))), plain(db(json!({"scale": 2, "networks": ["net"]})))),
        ("unknown-dependency", plain(db(json!({"pid": "container:nobody"}))), plain(json!({"name": "p", "services": {"db": {"pid": "container:p-client-1"}}}))),
        ("unknown-dependency", plain(db(json!({"links": ["nobody"]}))), plain(db(json!({"links": ["client:alias"]})))),
        ("not-executable", (db(json!({"entrypoint": "/s/run", "volumes": ["./s:/s"]})), &[("s/run", "no run bit:#!/bin/sh")]),
            (db(json!({"entrypoint": "sh /s/run", "volumes": ["./s:/s"]})), &[("s/run", "no run bit:#!/bin/sh")])),
        ("crlf-script", files(&[("tests/t/first_a", "#!/bin/sh\n. \"$(dirname $0)/helper_vars\""), ("tests/t/helper_vars", "A=1\r\n")]),
            files(&[("tests/t/first_a", "#!/bin/sh\npython3 helper_a.py helper_b"), ("tests/t/helper_a.py", "#!/bin/python3\r\n"), ("tests/t/helper_b", "a\r\n")])),
        ("crlf-script", (db(json!({"command": "bash /start", "volumes": ["./a.sh:/start", "./lib:/lib2"]})), &[("a.sh", "source /lib2/b.sh"), ("lib/b.sh", "f\r\n")]),
            (db(json!({"command": "bash /start", "volumes": ["./a.sh:/start", "./lib:/lib2"]})), &[("a.sh", "true"), ("lib/b.sh", "f\r\n")])),
        ("crlf-script", (db(json!({"build": "d"})), &[("d/Dockerfile", "FROM scratch\nCOPY a /go\nENTRYPOINT [\"/go\"]"), ("d/a", "#!/bin/python3\r\n")]),
            (db(json!({"build": "d"})), &[("d/Dockerfile", "FROM scratch\nCOPY a /go\nRUN dos2unix /go\nENTRYPOINT [\"/go\"]"), ("d/a", "#!/bin/python3\r\n")])),
        ("address-clash", plain(json!({"services": {"b": {"extends": "db"}}})), at("10.20.20.3")),
        ("bad-address", at("10.20.21.2"), at("10.20.20.254")),
        ("bad-address", at("10.20.20.1"), at("10.20.20.3")),
        ("unknown-network", plain(db(json!({"networks": ["nte"]}))), plain(db(json!({"networks": ["net", "default"]})))),
        ("internal-network", plain(json!({"networks": {"net": {"internal": "${I:-true}"}}})), plain(json!({"networks": {"net": {"internal": false}}}))),
        ("external-resource", plain(json!({"networks": {"net": {"external": true}}})), plain(json!({"volumes": {"v": {"external": false}}}))),
        ("unknown-dependency", plain(db(healthy("nobody"))), plain(db(healthy("client")))),
        ("dependency-cycle", plain(json!({"services": {"db": healthy("client"), "client": healthy("db")}})), plain(json!({"services": {"client": healthy("db")}}))),
        ("start-order", plain(db(json!({"depends_on": ["client"]}))), plain(db(json!({"depends_on": {"client": {"condition": "service_completed_successfully"}}})))),
        ("bad-image", plain(db(json!({"image": "db@v1"}))), plain(db(json!({"image": "r.example:5000/a/db:v1"})))),
        ("tag-and-digest", plain(db(json!({"image": format!("db:1@{digest}")}))), plain(db(json!({"image": format!("db@{digest}")})))),
        ("missing-build", plain(db(json!({"build": "tests"}))), (db(json!({"build": "db"})), &[("db/Dockerfile", "FROM scratch")])),
        ("wrong-platform", plain(db(json!({"platform": "linux/arm64"}))), plain(db(json!({"platform": "linux/amd64"})))),
        ("pull-policy", plain(db(json!({"pull_policy": "always"}))), plain(db(json!({"pull_policy": "never"})))),
        ("custom-logging", plain(db(json!({"logging": {"driver": "none"}}))), plain(db(json!({"logging": {"options": {"max-size": "1m"}}})))),
        ("host-name", plain(db(json!({"hostname": "a_b"}))), plain(db(json!({"hostname": "a-b"})))),
        ("host-name", plain(db(json!({"hostname": "aa", "container_name": "bb"}))), plain(db(json!({"hostname": "aa", "container_name": "aa"})))),
        ("missing-init", plain(db(json!({"init": false}))), plain(db(json!({"init": "true"})))),
        ("workload-faults", plain(json!({"x-topo": {"fault_free_from": "10.20.20.200"}})),
            plain(json!({"x-topo": {"fault_free_from": "10.20.20.200"}, "services": {"client": {"labels": {"topo.faults": false}}}}))),
        ("unknown-prefix", files(&[("tests/t/paralel_driver_a", COMMAND)]), files(&[("tests/t/helper_a", ""), ("tests/t/lib/a", "")])),
        ("misplaced-command", files(&[("tests/anytime_a", COMMAND)]), files(&[("tests/t/helper_x/anytime_a", COMMAND)])),
        ("not-executable", files(&[("tests/t/first_a", "no run bit:#!/bin/sh")]), files(&[("tests/t/first_a", COMMAND)])),
        ("not-executable", (json!({"services": {"client": {"build": "c"}}}), &[("c/Dockerfile", "FROM scratch\nCOPY u /opt/antithesis/test/v1/u"), ("c/u/anytime_a", "no run bit:#!/bin/sh")]),
            (json!({"services": {"client": {"build": "c"}}}), &[("c/Dockerfile", "FROM scratch\nCOPY u /opt/antithesis/test/v1/u\nRUN chmod -R +x /opt"), ("c/u/anytime_a", "no run bit:#!/bin/sh")])),
        ("no-shebang", files(&[("tests/t/first_a", "true")]), files(&[("tests/t/first_a", "\x7fELF")])),
        ("no-shebang", files(&[("tests/t/first_a", "\u{feff}#!/bin/sh")]), files(&[])),
        ("crlf-shebang", files(&[("tests/t/first_a", "#!/bin/sh\r\n")]), files(&[("tests/t/first_a", "#!/bin/sh\necho '\r\n'")])),
        ("crlf-script", (json!({"configs": {"c": {"file": "e"}}, "services": {"db": {"configs": ["c"], "command": "sh /c"}}}), &[("e", "f\r\n")]),
            (db(json!({"command": "cat /e.sh", "volumes": ["./e.sh:/e.sh"], "healthcheck": {"test": "/e.sh", "disable": true}})), &[("e.sh", "f\r\n")])),
        ("no-driver", files(&[("tests/u/finally_a", COMMAND)]), files(&[("tests/u/finally_a", COMMAND), ("tests/u/serial_driver_a", COMMAND)])),
        ("several-first", files(&[("tests/t/first_a", COMMAND), ("tests/t/first_b", COMMAND)]), files(&[("tests/t/first_a", COMMAND)])),
        ("setup-in-command", files(&[("tests/t/first_a", "#!/usr/bin/python3\nsetup_complete({})")]), files(&[("tests/t/first_a", "#!/bin/sh\n# after setup_complete()")])),
        ("one-workload", mongo(json!({}), false), mongo(json!({}), true)),
        ("script-command", mongo(json!({"command": "mongod"}), true), plain(db(json!({"command": "mongod"})))),
        ("log-path", mongo(json!({"volumes": []}), true), mongo(json!({}), true)),
    ]
}

#[test]
fn each_rule_trips_alone_and_its_near_miss_is_clean() {
    for (rule, bad, good) in cases() {
        assert_eq!(rules_tripped(&bad), [rule.to_owned()].into(), "{bad:?}");
        assert_eq!(rules_tripped(&good), [].into(), "{rule}: {good:?}");
    }
}

#[test]
fn every_rule_is_tested_and_documented() {
    let (cases, page) = (cases(), std::fs::read_to_string(project_path("docs/lint.md")).unwrap());
    for rule in topo::lint::rules::ALL {
        // Only a topology can break it.
        assert!(cases.iter().any(|(id, ..)| *id == rule.id) || rule.id == "other-compose-file", "{}", rule.id);
        assert!(
            page.contains(&format!("| `{}` | {} |", rule.id, json!(rule.severity).as_str().unwrap())),
            "{}",
            rule.id
        );
    }
}

#[test]
fn what_is_built_in_is_clean() {
    let folder = Folder::new();
    let example = format!("'{}'", project_path("examples/etcd").display());
    for topology in column(&folder.json("topo list")["topologies"], "name").into_iter().chain([example]) {
        assert_eq!(folder.json(&format!("topo lint {topology}")), json!({"findings": []}), "{topology}");
    }
}

#[test]
fn a_finding_has_a_place_stops_a_build_and_can_be_ignored_by_service() {
    let folder = Folder::new();
    let text =
        "x-bad: &bad\n  image: a.example/a\n  init: true\n  platform: linux/arm64\nservices:\n  a: *bad\n  b: *bad\n";
    folder.write("compose.yml", text);
    let ran = folder.run("topo lint compose.yml");
    ran.exits(1)
        .says("error[wrong-platform] compose.yml:4: services.b.platform")
        .says("ends the run")
        .says("fix: set `platform");
    for command in ["build", "push --dry-run --registry 127.0.0.1:9"] {
        folder.run(&format!("topo {command} .")).exits(1).says("wrong-platform");
    }
    assert!(!folder.has("build"));

    folder.append("compose.yml", "x-topo: {lint_ignore: ['wrong-platform:a']}\n");
    assert_eq!(column(&folder.run("topo lint . --json").json()["findings"], "service"), ["b"]);
    folder.ok("topo build . --lint-ignore wrong-platform:b --no-load; topo push --dry-run --registry 127.0.0.1:9");
    folder.write("topo.yml", "lint_ignore: [wrong-platform]").ok("topo lint .");
    folder.run("topo lint . --lint-ignore wrong-platfrom").exits(2).says("did you mean `wrong-platform`?");
}

#[test]
fn a_topology_is_linted_in_its_own_terms() {
    let folder = Folder::new();
    folder.write(
        "t.yml",
        "services:\n  a:\n    count: 2\n    image: x\n    command: [y]\n    compose:\n      pull_policy: always\n",
    );
    folder.run("topo lint t.yml").exits(1).says("t.yml:7: services.a.compose.pull_policy");
    folder.append("t.yml", "lint_ignore: ['pull-policy:a']\n").ok("topo lint t.yml");
    folder.write_script("test_composer/mine/parallel_drivr_a.sh", "#!/bin/sh\n");
    folder
        .run("topo lint replica_set --test-composer mine")
        .exits(1)
        .says("test_composer/mine/parallel_drivr_a.sh")
        .says("did you mean parallel_driver_?");
}

#[test]
fn only_what_antithesis_would_fail_on_is_an_error() {
    let folder = Folder::new();
    let verdict = |keys: &str| {
        folder.write("compose.yml", format!("services: {{a: {{image: 'a:1', init: true, {keys}}}}}"));
        let findings = folder.run("topo lint . --json").json()["findings"].clone();
        [column(&findings, "severity"), column(&findings, "rule")].concat().join(" ")
    };
    let commit = "git add -A; git -c user.name=A -c user.email=a@example.com commit -qm a";
    assert_eq!(verdict("volumes: ['./state:/s']"), "warning missing-mount");
    assert_eq!(verdict("volumes: ['./state:/s:ro']"), "error missing-mount");
    assert_eq!(verdict("volumes: [{type: bind, source: ./state, target: /s}]"), "error missing-mount");
    assert_eq!(verdict("logging: {driver: json-file}"), "warning custom-logging");
    assert_eq!(verdict("build: absent"), "warning missing-build");
    folder.run("topo build . --no-load").exits(1).says("missing-build");
    folder.ok("topo build . --config-only --no-load; rm -r build .topo");

    let state = "volumes: ['./volumes/a:/s']";
    folder.write("volumes/a/node.cfg", "").write("volumes/a/genesis", "");
    assert_eq!(verdict(state), "error leftover-state");
    folder.write(".gitignore", "*.json").ok(&format!("git init -q; {commit}"));
    assert_eq!([verdict(state), verdict("volumes: ['.:/all']")], ["", "warning whole-folder-mount"]);
    folder.write("volumes/a/peers.json", "");
    assert_eq!([verdict(state), verdict("volumes: ['.:/all']")], ["error leftover-state", "error whole-folder-mount"]);

    folder.write("t.yml", "services: {a: {image: 'a:1', command: [a], compose: {extends: {file: b.yml, service: b}}}}");
    folder.run("topo lint t.yml").exits(1).says("other-compose-file");
}
