//! Some log must explain what every writer and consumer was told. Each write that timed out is tried at each place.

use std::collections::BTreeMap;

use serde_json::json;
use topo::check::history::{Datum, History, Operation};

use super::{answered, any_choice, compare, named};

/// More than a history here has writes, by as much as a faulty answer can be off.
const PLACES: usize = 9;

/// `fits` gets the writes that happened, each with its place.
fn any_placing(
    writes: &[&Operation],
    told: impl Fn(&Operation) -> i64,
    fits: impl Fn(&[(i64, &Operation)]) -> bool,
) -> bool {
    let counts: Vec<usize> = writes.iter().map(|write| if write.is_ok() { 1 } else { PLACES + 1 }).collect();
    any_choice(&counts, |choices| {
        let happened = writes.iter().zip(choices).filter(|(_, choice)| **choice < PLACES);
        let placed = happened.map(|(write, at)| (if write.is_ok() { told(write) } else { *at as i64 }, *write));
        let mut placed: Vec<_> = placed.collect();
        placed.sort_by_key(|(place, _)| *place);
        fits(&placed)
    })
}

fn part<'a>(value: &'a Datum, path: &[usize]) -> &'a Datum {
    path.iter().fold(value, |value, at| &value.list().unwrap()[*at])
}

fn log_fits(history: &History, key: i64) -> bool {
    let mut sends = named(history, &["send"]);
    sends.retain(|send| part(&send.input, &[0, 1]).int() == Some(key));
    // What each consumer got between one seek and the next.
    let (mut stretches, mut seeks) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, usize>::new());
    for operation in history.operations.iter().filter(|operation| operation.f != "send") {
        let seeks = seeks.entry(&operation.process).or_default();
        if operation.f == "assign" || !operation.is_ok() {
            *seeks += 1;
            continue;
        }
        let records = part(&operation.output, &[0, 1]).get(&key.to_string()).list().unwrap();
        stretches.entry((&operation.process, *seeks)).or_default().extend(records.iter().map(|it| (operation, it)));
    }
    any_placing(
        &sends,
        |send| part(&send.output, &[0, 2, 0]).int().unwrap(),
        |log| {
            let is_at = |(offset, send): &(i64, &Operation), (poll, record): &(&Operation, &Datum)| {
                record.pair() == Some((&Datum::Int(*offset), part(&send.input, &[0, 2]))) && !poll.precedes(send)
            };
            let is_a_stretch = |got: &Vec<_>| {
                got.is_empty() || log.windows(got.len()).any(|part| part.iter().zip(got).all(|(a, b)| is_at(a, b)))
            };
            let in_order = |at: usize, (offset, send): &(i64, &Operation)| {
                let is_own_earlier = |other: &Operation| other.process == send.process && other.precedes(send);
                log[at + 1..].iter().all(|(later, other)| later != offset && !is_own_earlier(other))
            };
            stretches.values().all(is_a_stretch)
                && log.iter().enumerate().all(|(at, record)| in_order(at, record))
                && log.iter().all(|record| stretches.values().flatten().any(|got| is_at(record, got)))
        },
    )
}

#[test]
fn log() {
    compare(json!({"model": "log"}), 7, |history| log_fits(history, 0) && log_fits(history, 1));
}

fn watches_fit(history: &History, changes: &[(i64, &Operation)]) -> bool {
    let event = |(revision, write): &(i64, &Operation)| {
        Datum::from_iter([(*revision).into(), write.key.clone(), write.input.clone()])
    };
    let watches = answered(history, &["watch"]);
    let is_seen_before = |change, write: &Operation| {
        watches.iter().any(|watch| watch.precedes(write) && watch.output.list().unwrap().contains(&event(change)))
    };
    let in_order = |a: &(i64, &Operation), b| {
        let (later, write): &(i64, &Operation) = b;
        let is_known_first = write.precedes(a.1) || (!write.is_ok() && is_seen_before(b, a.1));
        a.1.key != write.key || (a.0 != *later && !is_known_first)
    };
    let fits = |watch: &&Operation| {
        let (from, got) = (watch.input.int().unwrap(), watch.output.list().unwrap());
        let revisions: Vec<i64> = got.iter().map(|event| part(event, &[0]).int().unwrap()).collect();
        let reached = if watch.is_marked("final") { Some(&i64::MAX) } else { revisions.last() };
        let due: Vec<_> =
            changes.iter().filter(|(revision, _)| *revision >= from && Some(revision) <= reached).collect();
        revisions.is_sorted()
            && due.len() == got.len()
            && due.iter().all(|change| got.contains(&event(change)) && !watch.precedes(change.1))
    };
    watches.iter().all(fits)
        && (0..changes.len()).all(|at| changes[at + 1..].iter().all(|it| in_order(&changes[at], it)))
}

#[test]
fn watch() {
    compare(json!({"model": "watch"}), 6, |history| {
        let told = |write: &Operation| write.extra.get("revision").int().unwrap();
        any_placing(&named(history, &["put", "delete"]), told, |changes| watches_fit(history, changes))
    });
}
