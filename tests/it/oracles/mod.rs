//! Each model against an oracle that tries every explanation of a small history, and shares no code with it.

mod collections;
mod streams;
mod transactions;

use fastrand::Rng;
use topo::base::verdict::Verdict;
use topo::check::history::{History, Keep, Operation};
use topo::check::models::{Budget, Checker, Options};

use crate::support::simulation::{Settings, simulate, system};

const HISTORIES: u64 = 3000;

/// `declaration` names the model and its options. `oracle` says whether the history can be explained.
fn compare(declaration: serde_json::Value, most_operations: usize, oracle: impl Fn(&History) -> bool) {
    let mut verdicts = Vec::new();
    for seed in 0..std::env::var("TOPO_HISTORIES_TRIED").map_or(HISTORIES, |count| count.parse().unwrap()) {
        let (random, mut text) = (&mut Rng::with_seed(seed), String::new());
        let settings = Settings {
            operations: random.usize(most_operations / 2..=most_operations),
            clients: random.usize(1..=4),
            keys: random.usize(1..=2),
            timeouts: 0.15,
            refusals: 0.1,
            faults: (0, usize::MAX, 0.8 * random.f64()),
        };
        simulate(&mut *system(declaration["model"].as_str().unwrap()), settings, random, |it| {
            text += &format!("{it}\n")
        });
        let read = |keep| History::read("h".into(), text.as_bytes(), usize::MAX, keep).unwrap();
        let options: Options = serde_json::from_value(declaration.clone()).unwrap();
        let finding = Checker::new(&read(Keep::WhatChecksNeed), options, Budget::default()).unwrap().check().unwrap();
        let is_explained = finding.verdict() != Verdict::Invalid;
        assert_eq!(
            is_explained,
            oracle(&read(Keep::Everything)),
            "{declaration}, seed {seed}\n{text}{}",
            finding.explain()
        );
        verdicts.push(finding.verdict());
    }
    for verdict in [Verdict::Valid, Verdict::Invalid] {
        let count = verdicts.iter().filter(|other| **other == verdict).count();
        assert!(count > verdicts.len() / 20, "{declaration}: only {count} are {verdict}");
    }
}

fn named<'a>(history: &'a History, functions: &[&str]) -> Vec<&'a Operation> {
    history.operations.iter().filter(|it| functions.contains(&it.f.as_str()) && it.is_possible()).collect()
}

fn answered<'a>(history: &'a History, functions: &[&str]) -> Vec<&'a Operation> {
    named(history, functions).into_iter().filter(|operation| operation.is_ok()).collect()
}

/// Whether `holds` for some way to pick one of `counts[n]` choices for each `n`.
fn any_choice(counts: &[usize], holds: impl Fn(&[usize]) -> bool) -> bool {
    let pick = |rest: &mut usize, count: &usize| Some(std::mem::replace(rest, *rest / count) % count);
    (0..counts.iter().product()).any(|number| holds(&counts.iter().scan(number, pick).collect::<Vec<_>>()))
}

/// Whether `fits` takes, one after another, all the operations that succeeded and any that timed out.
fn any_order<S>(left: &[&Operation], state: &S, fits: &impl Fn(&S, &Operation, &[&Operation]) -> Option<S>) -> bool {
    let goes_first = |first: &&Operation| {
        let rest: Vec<&Operation> = left.iter().copied().filter(|other| other.index != first.index).collect();
        fits(state, first, &rest).is_some_and(|state| any_order(&rest, &state, fits))
    };
    !left.iter().any(|operation| operation.is_ok()) || left.iter().any(goes_first)
}
