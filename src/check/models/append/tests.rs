use Consistency::*;
use fastrand::Rng;
use proptest::prelude::*;

use crate::check::history::{Datum, Operation, Outcome};
use crate::check::models::tests::{check, history, model, outcome};
use crate::check::models::{Consistency, Model, Options};

fn at(level: Consistency) -> Options {
    Options { consistency: Some(level), ..model(Model::ListAppend) }
}

/// `a x 1` appends and `r x 1 2` reads. Transactions between `/` overlap, and `>` waits for them all.
fn transactions(phases: &str) -> String {
    let step = |step: &str| match step.split_whitespace().collect::<Vec<_>>()[..] {
        ["a", key, element] => format!("[:append :{key} {element}]"),
        ["r", key, ref elements @ ..] => format!("[:r :{key} [{}]]", elements.join(" ")),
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
        ("internal", 0, "r x 1, a x 1"),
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

/// Runs transactions on a store whose snapshots may be old, and ends with a read of everything.
fn random_history(random: &mut Rng, has_first_committer_wins: bool) -> String {
    let (mut versions, mut phases, mut element) = (vec![[Vec::new(), Vec::new()]], String::new(), 0);
    let read = |key: usize, list: &[usize]| {
        format!("r k{key} {}", list.iter().map(|element| format!("{element} ")).collect::<String>())
    };
    for _ in 0..random.usize(2..=5) {
        let (mut latest, old) =
            (versions[versions.len() - 1].clone(), &versions[random.usize(versions.len() / 2..versions.len())]);
        let (mut snapshot, mut steps, mut conflicts) = (old.clone(), Vec::new(), false);
        for key in (0..random.usize(1..=3)).map(|_| random.usize(..2)).collect::<Vec<_>>() {
            if random.bool() {
                steps.push(read(key, &snapshot[key]));
                continue;
            }
            element += 1;
            conflicts |= snapshot[key] != latest[key];
            [&mut snapshot, &mut latest].into_iter().for_each(|lists| lists[key].push(element));
            steps.push(format!("a k{key} {element}"));
        }
        let commits = !(conflicts && has_first_committer_wins) && random.u8(..8) > 0;
        versions.extend(commits.then_some(latest));
        let kind = if random.u8(..6) == 0 {
            "info"
        } else if commits {
            "ok"
        } else {
            "fail"
        };
        phases += &format!("{kind}: {} {} ", steps.join(", "), if random.bool() { '/' } else { '>' });
    }
    let last = &versions[versions.len() - 1];
    transactions(&format!("{} > {}, {}", &phases[..phases.len() - 2], read(0, &last[0]), read(1, &last[1])))
}

type Store = std::collections::BTreeMap<Datum, Vec<Datum>>;

/// Tries every order, with and without each transaction that timed out.
fn has_serial_order(left: &[&Operation], store: &Store, in_real_time: bool) -> bool {
    let goes_first = |first: &&Operation| {
        let mut store = store.clone();
        let fits = first.input.list().unwrap().iter().all(|step| {
            let [f, key, value] = step.list().unwrap() else { unreachable!() };
            let list = store.entry(key.clone()).or_default();
            list.extend((f.text() == Some("append")).then(|| value.clone()));
            f.text() == Some("append") || !first.is_ok() || value.list() == Some(list)
        });
        let rest: Vec<&Operation> = left.iter().copied().filter(|other| other.index != first.index).collect();
        fits && !(in_real_time && rest.iter().any(|other| other.precedes(first)))
            && has_serial_order(&rest, &store, in_real_time)
    };
    !left.iter().any(|operation| operation.is_ok()) || left.iter().any(goes_first)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

    #[test]
    fn serializability_agrees_with_brute_force(seed: u64, is_isolated: bool, is_strict: bool) {
        let lines = random_history(&mut Rng::with_seed(seed), is_isolated);
        let history = history(&lines);
        let finding = check(&history, at(if is_strict { StrictSerializable } else { Serializable }));
        let operations: Vec<&Operation> = history.operations.iter().filter(|operation| operation.outcome != Outcome::Fail).collect();
        prop_assert_eq!(finding.anomalies.is_empty(), has_serial_order(&operations, &Store::new(), is_strict), "{}{}", lines, finding.explain());
    }

    #[test]
    fn a_store_with_snapshot_isolation_is_never_accused(seed: u64) {
        let lines = random_history(&mut Rng::with_seed(seed), true);
        prop_assert_eq!(outcome(&lines, at(SnapshotIsolation)), "valid", "{}", lines);
    }
}
