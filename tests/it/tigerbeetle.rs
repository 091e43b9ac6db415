//! The TigerBeetle topology and model. There is no server here: the histories in `tests/tigerbeetle`
//! were recorded from 0.16.78, by the schedules beside them and by a short `global-snapshot.yml`.

use serde_json::{Value, json};

use crate::support::{Folder, Ran, column, project_path};

const SOUND: [&str; 2] = ["kills", "partition-and-corruption"];

fn recorded(name: &str) -> String {
    std::fs::read_to_string(project_path(&format!("tests/tigerbeetle/{name}.jsonl"))).unwrap()
}

/// Checks the history with its last event that `change` accepts changed.
fn check_changed(name: &str, change: impl Fn(&mut Value) -> Option<()>) -> Ran {
    let mut lines: Vec<String> = recorded(name).lines().map(str::to_owned).collect();
    // Only that line is written again, since a `Value` rounds the largest amounts.
    let rewrite = |line: &mut String| {
        let mut event = serde_json::from_str(line).unwrap();
        change(&mut event).map(|()| *line = event.to_string())
    };
    lines.iter_mut().rev().find_map(rewrite).expect("there is such an event");
    Folder::new().write("h", lines.join("\n")).run("topo check history h")
}

fn is(event: &Value, kind: &str, f: &str) -> Option<()> {
    (event["type"] == kind && event["f"] == f && event["value"] != json!([])).then_some(())
}

#[test]
fn recorded_histories_are_valid_and_each_planted_fault_is_named() {
    for name in SOUND {
        let counts = Folder::new().write("h", recorded(name)).json("topo check history h")["counts"].clone();
        assert!(counts["replayed"].as_u64() > Some(30) && counts["timed_out_writes"].as_u64() > Some(0), "{counts}");

        let balance = |event: &mut Value| {
            is(event, "ok", "lookup-accounts").map(|()| event["value"][0]["credits_posted"] = json!(999_999))
        };
        check_changed(name, balance).exits(1).says("wrong-balance").says("is 999999");
        let result = |event: &mut Value| {
            is(event, "ok", "create-transfers").map(|()| event["value"][0] = json!("overflows_debits"))
        };
        check_changed(name, result).exits(1).says("wrong-result").says("gave overflows_debits");
        let records =
            |event: &mut Value| is(event, "ok", "lookup-transfers").map(|()| event["value"][0]["code"] = json!(77));
        check_changed(name, records).exits(1).says("wrong-records");
        let order = |event: &mut Value| is(event, "ok", "lookup-accounts").map(|()| event["timestamp"] = json!(1));
        check_changed(name, order).exits(1).says("real-time-order");
    }
}

#[test]
fn a_restore_of_every_replica_loses_transfers_that_are_named() {
    let folder = Folder::new();
    let result = folder.write("h", recorded("global-snapshot")).run("topo check history h --json").exits(1).json();
    assert_eq!(result["anomalies"][0]["kind"], "lost-transfers");
    let explanation = result["anomalies"][0]["explanation"].as_str().unwrap();
    let first = explanation.split(": ").nth(1).unwrap().split(',').next().unwrap();
    assert_eq!(folder.json(&format!("topo history h created {first}"))["ok"][0]["f"], "create-transfers");
}

#[test]
fn unfinished_final_reads_and_what_the_model_lacks_are_unknown() {
    let history = recorded("kills");
    let cut =
        history[..history.rfind(r#""type":"invoke","f":"lookup-accounts""#).unwrap()].rsplit_once('\n').unwrap().0;
    Folder::new().write("h", cut).run("topo check history h").exits(3).says("the final reads did not finish");
    for (field, value, named) in
        [("timeout", json!(5), "a transfer's timeout"), ("flags", json!(["imported"]), "the flag `imported`")]
    {
        let change = |event: &mut Value| {
            is(event, "invoke", "create-transfers").map(|()| event["value"][0][field] = value.clone())
        };
        check_changed("kills", change).exits(3).says(&format!("does not cover {named}"));
    }
    let other = history.replace("query-accounts", "get-change-events");
    Folder::new().write("h", other).run("topo check history h").exits(3).says("get-change-events");
}

#[test]
fn queries_step_through_the_model_and_list_an_accounts_debits() {
    let folder = Folder::new();
    let steps = folder.write("h", recorded("kills")).json("topo history h steps 1 3");
    assert_eq!([column(&steps, "step"), column(&steps, "agrees")], [["1", "2", "3"], ["true"; 3]]);
    assert_eq!(steps[0]["accounts"].as_array().unwrap().len(), 12);
    assert_eq!(
        folder.json(&format!("topo history h state {}", steps[0]["operation"]["index"]))["state"]["transfers"],
        0
    );
    let debits = folder.json("topo history h debits 2");
    let results = |outcome: &str| {
        debits[outcome].as_array().unwrap().iter().map(|it| it["matches"][0]["result"] == "ok").collect::<Vec<_>>()
    };
    assert!(
        results("ok").contains(&true) && !results("ok").contains(&false) && results("fail").contains(&false),
        "{debits:#}"
    );
}

#[test]
fn the_server_comes_from_the_user_in_any_count_up_to_six() {
    let folder = Folder::new();
    folder.run("topo build tigerbeetle").exits(2).says("--binary tigerbeetle=FILE").says("github.com/tigerbeetle");
    folder
        .write("text", "no")
        .run("topo plan tigerbeetle --binary tigerbeetle=text")
        .exits(2)
        .says("not a linux/amd64 program");
    let build = "topo build tigerbeetle --config-only --no-load --image replica=mine:1 --count replica";
    folder.run(&format!("{build}=7")).exits(2).says("at most six replicas");
    folder.ok(&format!("{build}=6; shellcheck build/tigerbeetle/scripts/replica6_init.sh"));
    assert!(folder.read("build/tigerbeetle/scripts/replica6_init.sh").contains("--replica=5\" \"--replica-count=6"));
    assert!(folder.read("build/tigerbeetle/docker-compose.yml").contains("seccomp:unconfined"));
}
