//! The workload library, with the clients in `tests/workloads`.

use serde_json::Value;

use crate::support::{Folder, Ran, project_path};

const MODELS: &str =
    "Register KeyValue Mutex Set Counter Queue UniqueIds Idempotence ListAppend ReadWriteRegisters Bank Log Watch";

/// Runs the three phases, with two drivers.
fn record(folder: &Folder, model: &str, flaw: &str) -> Ran {
    let (library, clients) = (project_path("templates/scripts"), project_path("tests/workloads/clients.py"));
    // Each error costs its client a tenth of a second, or a timeout.
    let seconds = if ["hangs", "unanswered"].contains(&flaw) { 3.0 } else { 0.7 };
    folder.run(&format!(
        "export PYTHONPATH='{}' PYTHONPYCACHEPREFIX=$PWD/bytecode TOPO_HISTORIES=. TOPO_REHEARSAL=1 DRIVE_SECONDS={seconds}
         export MODEL={model} FLAW={flaw}; rm -f store workloads.*
         phase() {{ python3 '{}' $1; }}
         phase prepare; phase drive & phase drive; wait $!; phase finish",
        library.display(),
        clients.display()
    ))
}

fn check(folder: &Folder) -> Value {
    folder.run("topo check history --recording workloads.jsonl --json").json()
}

#[test]
fn each_model_passes_a_store_that_drops_connections_and_fails_one_that_forgets() {
    let folder = Folder::new();
    for model in MODELS.split(' ') {
        for (flaw, verdict) in [("drops", "valid"), ("forgets", "invalid")] {
            record(&folder, model, flaw).exits(0);
            let found = check(&folder);
            assert_eq!(found["verdict"], verdict, "{model} that {flaw}: {found:#}");
        }
    }
}

#[test]
fn clients_spread_over_the_nodes_and_one_that_hangs_is_left_behind() {
    let folder = Folder::new();
    record(&folder, "Set", "hangs").exits(0).says("b: CallTimeoutError: no answer within 0.3 s");
    assert_eq!(check(&folder)["verdict"], "valid");
    let events: Vec<Value> = folder.read("workloads.jsonl").lines().flat_map(serde_json::from_str).collect();
    let has = |node: &str, f: &str, outcome: &str| {
        events.iter().any(|event| event["node"] == node && event["f"] == f && event["type"] == outcome)
    };
    assert!(has("a", "add", "ok") && has("c", "add", "ok") && has("b", "add", "info"));
    assert!(!has("b", "add", "ok") && !has("b", "add", "fail") && !has("b", "read", "info"));
}

#[test]
fn a_mistake_in_a_client_is_never_valid() {
    let folder = Folder::new();
    record(&folder, "Incomplete", "").exits(1).says("Incomplete lacks add, read");
    record(&folder, "Register", "idle").exits(1).says("without calling run");
    record(&folder, "Register", "typo").exits(1).says("no_such_method");
    record(&folder, "Register", "silent").exits(1).says("must return whether it made the change");
    record(&folder, "Register", "unanswered").exits(0);
    let found = check(&folder);
    assert_eq!(found["verdict"], "unknown");
    assert!(found["doubts"].to_string().contains("no cas succeeded"), "{found:#}");
}

#[test]
fn every_example_passes_the_lint_and_a_client_alone_gets_its_commands() {
    let folder = Folder::new();
    folder.ok(&format!("cp -r '{}'/. .", project_path("examples").display()));
    for example in ["mariadb", "postgresql", "nats", "redis-sentinel", "etcd-single"] {
        folder.run(&format!("topo lint {example}")).exits(0).says("0 warnings");
    }
    folder.ok("topo build etcd-single --no-load");
    let schedule = folder.ok("DOCKER_HOST=unix:///nowhere topo test etcd-single --template watch --seed 1 --dry-run");
    for part in ["watch/first_prepare.sh", "watch/parallel_driver_operations.sh", "watch/eventually_final_reads.sh"] {
        assert!(schedule.contains(part) && schedule.contains("fault: compact"), "{schedule}");
    }
}
