//! Isolation levels as a database would run them, with no graph: some order of commits must explain every read.

use std::collections::BTreeMap;

use serde_json::json;
use topo::check::history::{Datum, History, Operation};

use super::{any_order, compare, named};

type Store = BTreeMap<Datum, Vec<Datum>>;

fn steps(transaction: &Operation) -> impl Iterator<Item = (&str, &Datum, &Datum)> {
    let steps = if transaction.is_ok() { &transaction.output } else { &transaction.input };
    let steps = steps.list().unwrap().iter().map(|step| step.list().unwrap());
    steps.map(|step| (step[0].text().unwrap(), &step[1], &step[2]))
}

/// `states` are those that it may read, each read by itself. Its writes go on top of the last.
fn reads_fit(transaction: &Operation, states: &[Store], has_lists: bool) -> bool {
    let mut own = Store::new();
    steps(transaction).all(|(f, key, value)| {
        let own = own.entry(key.clone()).or_default();
        own.extend((f != "r").then(|| value.clone()));
        let shows = |state: &Store| {
            let list = [state.get(key).map_or(&[][..], Vec::as_slice), own].concat();
            if has_lists { value.list() == Some(&list) } else { list.last().unwrap_or(&Datum::Nil) == value }
        };
        f != "r"
            || !transaction.is_ok()
            || states[if own.is_empty() { 0 } else { states.len() - 1 }..].iter().any(shows)
    })
}

fn is_explained(history: &History, has_lists: bool, level: &str) -> bool {
    let must_precede = |earlier: &Operation, later: &Operation| {
        let is_related =
            if level.contains("session") { earlier.process == later.process } else { level.starts_with("str") };
        is_related && earlier.precedes(later)
    };
    // The state after each commit so far, and who committed.
    let commit = |(states, committed): &(Vec<Store>, Vec<Operation>), next: &Operation, rest: &[&Operation]| {
        let mut latest = states[states.len() - 1].clone();
        let writes = || steps(next).filter(|(f, ..)| *f != "r");
        let is_snapshot = |at: usize| {
            writes().all(|(_, key, _)| states[at].get(key) == latest.get(key))
                && !committed[at..].iter().any(|unseen| must_precede(unseen, next))
                && reads_fit(next, &states[at..=at], has_lists)
        };
        let fits = match level {
            _ if level.ends_with("read-committed") => reads_fit(next, states, has_lists),
            _ if level.ends_with("snapshot-isolation") => (0..states.len()).any(is_snapshot),
            _ => is_snapshot(states.len() - 1),
        };
        writes().for_each(|(_, key, value)| latest.entry(key.clone()).or_default().push(value.clone()));
        (fits && !rest.iter().any(|other| must_precede(other, next)))
            .then(|| ([&states[..], &[latest]].concat(), [&committed[..], std::slice::from_ref(next)].concat()))
    };
    any_order(&named(history, &["txn"]), &(vec![Store::new()], Vec::new()), &commit)
}

fn compare_at_each_level(model: &str) {
    for strength in ["", "strong-session-", "strong-"] {
        for isolation in ["read-committed", "snapshot-isolation", "serializable"] {
            let level = format!("{strength}{isolation}");
            compare(json!({"model": model, "consistency": level}), 6, |it| {
                is_explained(it, model == "list-append", &level)
            });
        }
    }
}

#[test]
fn list_append() {
    compare_at_each_level("list-append");
}

#[test]
fn rw_register() {
    compare_at_each_level("rw-register");
}
