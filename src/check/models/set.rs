//! A set that only grows: `add` one element, `read` them all.

use indexmap::IndexMap;

use super::{Checker, Finding, Model, State, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::{Datum, Operation, Outcome};

#[derive(Default)]
struct Element<'a> {
    /// The attempt that proves most.
    add: Option<&'a Operation>,
    /// The reads that hold it, in order of invocation.
    seen_in: Vec<usize>,
}

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    checker.history.expect_functions(&["add", "read"])?;
    checker.history.by_key().values().try_for_each(|operations| check_one(checker, operations, finding))?;
    let count = |what| finding.counts.get(what).copied().unwrap_or(0);
    match (count("elements_checked"), count("never_read")) {
        (0, _) => finding.doubt("no element was both added and looked for"),
        (_, 1..) if checker.model == Model::Set => finding.doubt("no read followed the last acknowledged add"),
        _ => {}
    }
    Ok(())
}

fn check_one(checker: &Checker, operations: &[&Operation], finding: &mut Finding) -> Result<()> {
    let mut reads: Vec<&Operation> =
        operations.iter().copied().filter(|read| read.f == "read" && read.is_ok()).collect();
    if checker.model == Model::Set {
        reads.drain(..reads.len().saturating_sub(1));
    }
    let mut elements: IndexMap<&Datum, Element, rustc_hash::FxBuildHasher> = IndexMap::default();
    let strength = |add: &Operation| (add.outcome == Outcome::Fail, add.completed);
    for add in operations.iter().copied().filter(|add| add.f == "add") {
        let best = &mut elements.entry(&add.input).or_default().add;
        *best = best.filter(|best| strength(best) <= strength(add)).or(Some(add));
    }
    let mut first_attempts = rustc_hash::FxHashMap::default();
    for add in operations.iter().rev().filter(|add| add.f == "add" && add.outcome != Outcome::Fail) {
        first_attempts.insert(&add.input, add.invoked);
    }
    for (number, read) in reads.iter().copied().enumerate() {
        for value in read.output.list().ok_or_else(|| checker.history.error(read, "a read returns a list"))? {
            let element = elements.entry(value).or_default();
            if element.seen_in.last() == Some(&number) {
                let twice = || format!("#{} read {} more than once.", read.index, value.brief());
                finding.report("duplicated", || Witness::new(twice(), element.add.into_iter().chain([read])));
                continue;
            }
            element.seen_in.push(number);
        }
    }

    let (mut checked, mut unread, mut recovered) = (0, 0, 0);
    for (value, Element { add, seen_in }) in &elements {
        let first_sight = seen_in.iter().map(|number| reads[*number]).min_by_key(|read| read.completed);
        if let Some(read) = first_sight.filter(|read| first_attempts.get(value).is_none_or(|at| *at > read.completed)) {
            let why = if add.is_some_and(|add| add.outcome == Outcome::Fail) {
                "whose add failed"
            } else {
                "which nobody had added"
            };
            let explanation = || format!("#{} read {}, {why}.", read.index, value.brief());
            finding.report("unexpected", || Witness::new(explanation(), add.iter().copied().chain([read])));
            continue;
        }
        recovered += usize::from(first_sight.is_some() && add.is_some_and(|add| add.outcome == Outcome::Info));
        let proofs = add.filter(|add| add.is_ok()).into_iter().chain(first_sight);
        let Some(proof) = proofs.min_by_key(|proof| proof.completed) else { continue };
        if first_sight.is_none() && !reads.last().is_some_and(|last| proof.precedes(last)) {
            unread += 1;
            continue;
        }
        checked += 1;
        judge_absence(checker, value, proof, seen_in, &reads, finding);
    }
    finding.count("elements_checked", checked);
    finding.count("never_read", unread);
    finding.count("timed_out_and_took_effect", recovered);
    Ok(())
}

/// `proof` is the first operation to show that `value` is in the set.
fn judge_absence(
    checker: &Checker,
    value: &Datum,
    proof: &Operation,
    seen_in: &[usize],
    reads: &[&Operation],
    finding: &mut Finding,
) {
    let seen_since = seen_in.iter().rev().zip((0..reads.len()).rev()).take_while(|(seen, read)| *seen == read).count();
    let Some(miss) = reads[..reads.len() - seen_since].last().copied().filter(|miss| proof.precedes(miss)) else {
        return;
    };
    // A read that overlaps the miss may have come after it.
    let return_to_sight =
        seen_in.last().map(|number| reads[*number]).filter(|read| read.invoked > miss.invoked).or_else(|| {
            seen_in.iter().map(|number| reads[*number]).find(|read| read.index != proof.index && !read.precedes(miss))
        });
    let missed =
        || format!("#{} showed {} in the set, and the later read #{} lacks it", proof.index, value.brief(), miss.index);
    match return_to_sight {
        None => finding.report("lost", || Witness::new(missed() + ". No read after that has it.", [proof, miss])),
        Some(_) if checker.options.allow_stale => finding.count("stale", 1),
        Some(read) => finding.report("stale", || {
            Witness::new(format!("{}, though #{} has it.", missed(), read.index), [proof, miss, read])
        }),
    }
}

pub fn state_after(checker: &Checker, operation: &Operation) -> State {
    let now = moment_of(operation);
    let is_begun = |add: &&Operation| add.f == "add" && add.key == operation.key && add.invoked <= now;
    let adds = || checker.history.operations.iter().filter(is_begun);
    let certain = adds().filter(|add| add.is_ok() && add.completed <= now).map(|add| add.input.clone());
    let possible =
        adds().filter(|add| add.outcome != Outcome::Fail && add.completed > now).map(|add| add.input.clone());
    vec![("acknowledged".into(), certain.collect()), ("in doubt".into(), possible.collect())]
}
