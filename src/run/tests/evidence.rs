//! No run that lacks a piece of its evidence is valid.

use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::judge::judge;
use crate::record::folder::EVENTS_FILE;

/// Each has to be there.
const REQUIRED: [&str; 14] = [
    "run_started",
    "scheduled",
    "timeline_started",
    "setup_completed",
    "testing_started",
    "step_taken",
    "command_ended",
    "asserted",
    "recovery_checked",
    "messages_read",
    "logs_read",
    "history_checked",
    "timeline_ended",
    "run_ended",
];
/// At least one of each has to be there.
const REQUIRED_AT_ALL: [&str; 3] = ["fault_began", "fault_confirmed", "role_changed"];

static VALID_RUNS: LazyLock<Vec<Vec<Value>>> = LazyLock::new(|| {
    let commands = ["t/first_a", "t/serial_driver_b", "t/eventually_c", "u/singleton_driver_a", "u/finally_b"];
    let system = System::new(&commands).with_file("client", "/histories/h.jsonl", HISTORY);
    let steps =
        "drive: {commands: [t]}, inject: {fault: loss, target: leader}, wait: 3s, inject: {fault: wipe, target: b}";
    let runs =
        (0..4).map(|seed| system.test(seed, &FaultKind::DEFAULT)).chain([system.replay(steps), system.run(&SMOKE)]);
    let events_of = |results: Results| {
        assert_verdict(&results, Verdict::Valid, "");
        let again = crate::run::judge_again(&results.record).unwrap().results;
        assert_eq!(json!(again), json!(results));
        let text = std::fs::read_to_string(results.record.join(EVENTS_FILE)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    runs.map(events_of).collect()
});

fn verdict_of(events: Vec<Value>) -> Verdict {
    judge(events.into_iter().filter_map(|event| serde_json::from_value(event).ok()), |_, _| String::new())
        .results
        .verdict
}

/// As if the runner had never emitted what is missing.
fn renumbered(mut events: Vec<Value>) -> Vec<Value> {
    for (position, event) in events.iter_mut().enumerate() {
        event["position"] = position.into();
    }
    events
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn evidence_that_was_never_emitted_is_missed(run: prop::sample::Index, kind: prop::sample::Index, which: prop::sample::Index) {
        let mut events = run.get(&VALID_RUNS).clone();
        let kind = *kind.get(&[&REQUIRED[..], &REQUIRED_AT_ALL].concat());
        let places: Vec<usize> = (0..events.len()).filter(|place| events[*place]["event"] == kind).collect();
        prop_assume!(!places.is_empty());
        if REQUIRED.contains(&kind) {
            events.remove(*which.get(&places));
        } else {
            events.retain(|event| event["event"] != kind);
        }
        prop_assert_ne!(verdict_of(renumbered(events)), Verdict::Valid, "without {}", kind);
    }

    #[test]
    fn any_line_that_is_lost_or_damaged_is_missed(run: prop::sample::Index, line: prop::sample::Index, harm in 0..4) {
        let mut events = run.get(&VALID_RUNS).clone();
        prop_assert_eq!(verdict_of(events.clone()), Verdict::Valid);
        let place = line.index(events.len());
        match harm {
            0 => _ = events.remove(place),
            1 => events.truncate(place),
            2 => events[place]["event"] = "garbled".into(),
            _ => events.insert(place, events[place].clone()),
        }
        prop_assert_ne!(verdict_of(events), Verdict::Valid);
    }
}
