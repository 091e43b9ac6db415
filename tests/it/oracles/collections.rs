use std::collections::BTreeMap;

use serde_json::json;
use topo::check::history::{Datum, History, Operation};

use super::{answered, any_choice, any_order, compare, named};

fn in_real_time<S>(history: &History, start: S, step: impl Fn(&S, &Operation) -> Option<S>) -> bool {
    let operations = named(history, &["read", "write", "cas", "acquire", "release"]);
    any_order(&operations, &start, &|state, next, rest| {
        step(state, next).filter(|_| !rest.iter().any(|it| it.precedes(next)))
    })
}

fn any_pair(operations: &[&Operation], holds: impl Fn(&Operation, &Operation) -> bool) -> bool {
    operations.iter().any(|a| operations.iter().any(|b| a.index != b.index && holds(a, b)))
}

#[test]
fn cas_register() {
    let step = |values: &BTreeMap<Datum, Datum>, next: &Operation| {
        let now = values.get(&next.key).unwrap_or(&Datum::Nil);
        let after = match (next.f.as_str(), next.input.pair()) {
            ("read", _) => (next.output == *now).then_some(now)?,
            (_, Some((from, to))) => (from == now).then_some(to)?,
            _ => &next.input,
        };
        Some(values.clone().into_iter().chain([(next.key.clone(), after.clone())]).collect())
    };
    compare(json!({"model": "cas-register"}), 9, |history| in_real_time(history, BTreeMap::new(), step));
}

#[test]
fn mutex() {
    let step = |is_held: &bool, next: &Operation| (*is_held == (next.f == "release")).then_some(!is_held);
    compare(json!({"model": "mutex"}), 9, |history| in_real_time(history, false, step));
}

/// Each element came in at one moment, or never, and each read has it once or not at all.
fn sets_fit(history: &History, reads: &[&Operation]) -> bool {
    let (adds, never) = (named(history, &["add"]), 2 * history.operations.len());
    let count = |read: &Operation, value: &Datum| read.output.list().unwrap().iter().filter(|it| *it == value).count();
    let comes_in = |add: &&Operation| {
        let fits = |at: usize, read: &Operation| match count(read, &add.input) {
            0 => read.invoked <= at,
            count => count == 1 && at < read.completed,
        };
        (add.invoked..add.completed.min(never + 1)).any(|at| reads.iter().all(|read| fits(at, read)))
    };
    let was_added = |value: &Datum| adds.iter().any(|add| add.input == *value);
    adds.iter().all(comes_in) && reads.iter().flat_map(|read| read.output.list().unwrap()).all(was_added)
}

#[test]
fn sets() {
    compare(json!({"model": "set-full"}), 8, |history| sets_fit(history, &answered(history, &["read"])));
    compare(json!({"model": "set"}), 8, |history| sets_fit(history, &[history.operations.last().unwrap()]));
}

#[test]
fn counter() {
    compare(json!({"model": "counter"}), 12, |history| {
        let adds = named(history, &["add"]);
        answered(history, &["read"]).iter().all(|read| {
            any_choice(&vec![2; adds.len()], |counted| {
                let each = || adds.iter().zip(counted);
                each().all(|(add, counted)| if *counted == 1 { !read.precedes(add) } else { !add.precedes(read) })
                    && read.output.int() == each().map(|(add, counted)| Some(add.input.int()? * *counted as i64)).sum()
            })
        })
    });
}

#[test]
fn bank() {
    compare(json!({"model": "bank", "total": 40}), 10, |history| {
        answered(history, &["read"]).iter().all(|read| {
            let balances = || read.output.entries().iter().map(|(_, balance)| balance.int().unwrap());
            balances().sum::<i64>() == 40 && balances().all(|balance| balance >= 0)
        })
    });
}

/// Each delivery is of some enqueue, and each acknowledged enqueue goes to a delivery or to a dequeue that timed out.
fn queue_fits(history: &History, is_exactly_once: bool) -> bool {
    let (enqueues, mut deliveries) = (named(history, &["enqueue"]), Vec::new());
    for take in answered(history, &["dequeue", "drain"]) {
        deliveries.extend(take.output.list().unwrap_or(std::slice::from_ref(&take.output)).iter().map(|it| (take, it)));
    }
    let sources = |(take, value): &(&Operation, &Datum)| -> Vec<i64> {
        enqueues.iter().filter(|it| it.input == **value && !take.precedes(it)).map(|it| it.index).collect()
    };
    let sources: Vec<_> = deliveries.iter().map(sources).collect();
    let timed_out = named(history, &["dequeue"]).len() - answered(history, &["dequeue"]).len();
    any_choice(&sources.iter().map(Vec::len).collect::<Vec<_>>(), |choices| {
        let times =
            |enqueue: &Operation| sources.iter().zip(choices).filter(|(of, at)| of[**at] == enqueue.index).count();
        enqueues.iter().filter(|it| it.is_ok() && times(it) == 0).count() <= timed_out
            && !(is_exactly_once && enqueues.iter().any(|it| times(it) > 1))
    })
}

#[test]
fn total_queue() {
    for is_once in [false, true] {
        compare(json!({"model": "total-queue", "exactly_once": is_once}), 9, |history| queue_fits(history, is_once));
    }
}

#[test]
fn unique_ids() {
    compare(json!({"model": "unique-ids"}), 8, |it| {
        !any_pair(&answered(it, &["generate"]), |a, b| a.output == b.output)
    });
}

#[test]
fn idempotence() {
    compare(json!({"model": "idempotence"}), 10, |history| {
        let content = |operation: &Operation| match operation.output.text() {
            Some("created") => operation.input.clone(),
            Some(_) => Datum::Nil,
            None => operation.output.clone(),
        };
        !any_pair(&answered(history, &["create", "read"]), |a, b| {
            a.key == b.key && !content(a).is_nil() && !content(b).is_nil() && content(a) != content(b)
        })
    });
}
