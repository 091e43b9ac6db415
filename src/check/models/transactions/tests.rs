use Consistency::*;

use crate::check::models::tests::{check, history, model, outcome};
use crate::check::models::{Consistency, Model, Options};

fn at(level: Consistency) -> Options {
    Options { consistency: Some(level), ..model(Model::ListAppend) }
}

/// `a x 1` appends and `r x 1 2` reads a list; `w x 1` and `g x 1` do so for a register.
/// Transactions between `/` overlap, and `>` waits for them all.
fn transactions(phases: &str) -> String {
    let step = |step: &str| match step.split_whitespace().collect::<Vec<_>>()[..] {
        ["a", key, element] => format!("[:append :{key} {element}]"),
        ["r", key, ref elements @ ..] => format!("[:r :{key} [{}]]", elements.join(" ")),
        ["w", key, value] => format!("[:w :{key} {value}]"),
        ["g", key, value] => format!("[:r :{key} {value}]"),
        _ => panic!("{step}"),
    };
    let events = |phase: &str, is_start: bool| {
        let event = |(process, steps): (usize, &str)| {
            let (kind, steps) = steps.trim().split_once(": ").unwrap_or(("ok", steps));
            let steps: String = steps.split(',').map(step).collect();
            format!("{process} {} txn [{steps}]\n", if is_start { "invoke" } else { kind })
        };
        phase.split('/').enumerate().map(event).collect::<String>()
    };
    phases.split('>').map(|phase| events(phase, true) + &events(phase, false)).collect()
}

#[test]
fn each_planted_anomaly_is_named_at_the_levels_that_forbid_it() {
    let levels = [ReadCommitted, SnapshotIsolation, RepeatableRead, Serializable, StrictSerializable];
    for (name, weakest, phases) in [
        ("G0", 0, "a x 1, a y 1 / a x 2, a y 2 > r x 1 2 > r y 2 1"),
        ("G1a", 0, "fail: a x 1 > r x 1"),
        ("G1b", 0, "a x 1, a x 2 / r x 1"),
        ("G1c", 0, "a x 1, r y 1 / a y 1, r x 1"),
        ("internal", 0, "a x 1, r x"),
        ("future-read", 0, "r x 1, a x 1"),
        ("dirty-update", 0, "fail: a x 1 > a x 2 > r x 1 2"),
        ("internal", 1, "a x 1 / r x, r x 1"),
        ("garbage-read", 0, "r x 9"),
        ("duplicate-elements", 0, "a x 1 > r x 1 1"),
        ("incompatible-order", 0, "a x 1 / a x 2 > r x 1 2 / r x 2 1"),
        ("incompatible-order", 0, "a x 1, a x 2 > r x 2"),
        ("G-single", 1, "a x 1, a y 1 / r x 1, r y"),
        ("G-single", 1, "info: a x 1, a y 1 / r x 1, r y"),
        ("lost-update", 1, "r x, a x 1 / r x, a x 2"),
        ("G-nonadjacent", 1, "a x 1 / a y 1 / r x 1, r y / r y 1, r x"),
        ("G2", 2, "r x, a y 1 / r y, a x 1"),
        ("G0-realtime", 4, "a x 2 > a x 1 > r x 1 2"),
        ("G1c-realtime", 4, "r x 1 > a x 1"),
        ("G-single-realtime", 4, "a x 1 > r x"),
    ] {
        for (rank, level) in levels.into_iter().enumerate() {
            let found = outcome(&transactions(phases), at(level));
            let expected = if rank < weakest { "valid" } else { name };
            assert!(found.split(' ').any(|kind| kind == expected), "{phases} at {level}: {found}");
        }
    }
}

#[test]
fn sessions_and_real_time_strengthen_each_isolation() {
    let (same_process, other_process) = (transactions("a x 1 > r x"), transactions("a x 1 > r y / r x"));
    for (level, by_same, by_other) in [
        (SnapshotIsolation, "valid", "valid"),
        (StrongSessionSnapshotIsolation, "G-single-process", "valid"),
        (StrongSessionSerializable, "G-single-process", "valid"),
        (StrongSnapshotIsolation, "G-single-realtime", "G-single-realtime"),
        (StrongReadCommitted, "valid", "valid"),
    ] {
        assert_eq!(
            [&same_process, &other_process].map(|lines| outcome(lines, at(level))),
            [by_same, by_other],
            "{level}"
        );
    }
    assert_eq!(outcome(&transactions("r x 1 > a x 1"), at(StrongSessionReadCommitted)), "G1c-process");
}

#[test]
fn each_anomaly_of_registers_is_named() {
    for (name, level, phases) in [
        ("valid", StrictSerializable, "w x 1 / w x 2 > g x 1"),
        ("G-single-realtime", StrictSerializable, "w x 1 > w x 2 > g x 1"),
        ("valid", Serializable, "w x 1 > w x 2 > g x 1"),
        ("G1a", ReadCommitted, "fail: w x 1 > g x 1"),
        ("garbage-read", ReadCommitted, "w x 2 > g x 1 > fail: w x 1"),
        ("G1b", ReadCommitted, "w x 1, w x 2 > g x 1"),
        ("G1c", ReadCommitted, "g x 2, w x 1 / g x 1, w x 2"),
        ("internal", ReadCommitted, "w x 1, g x nil"),
        ("future-read", ReadCommitted, "g x 1, w x 1"),
        ("lost-update G-single", SnapshotIsolation, "g x nil, w x 1 / g x nil, w x 2"),
        ("G-single", SnapshotIsolation, "w x 1, w y 1 / w x 2, w y 2 / g x 1, g y 2"),
        ("valid", SnapshotIsolation, "g x nil, w y 1 / g y nil, w x 1"),
        ("G2", Serializable, "g x nil, w y 1 / g y nil, w x 1"),
        ("unknown", Serializable, "fail: w x 1 > g x nil"),
    ] {
        assert_eq!(
            outcome(&transactions(phases), Options { model: Some(Model::RwRegister), ..at(level) }),
            name,
            "{phases}"
        );
    }
}

#[test]
fn a_cycle_that_rests_on_a_supposed_order_says_so() {
    let lines = transactions("w x 1 > w x 2 > g x 1");
    let explained = check(&history(&lines), model(Model::RwRegister)).explain();
    assert!(explained.contains("every order of the writes of #0, #2 gives a cycle"), "{explained}");
    assert!(explained.contains("rw: #4 read key x as 1, and #2 wrote 2 after that"), "{explained}");
}
