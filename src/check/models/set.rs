//! A set that only grows: `add` one element, `read` them all.

use super::{Checker, Finding, Model, State, Table, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::{Datum, Operation, Outcome};

#[derive(Default)]
struct Element<'a> {
    /// The attempt that proves most.
    add: Option<&'a Operation>,
    /// When the first attempt that did not fail began.
    attempted: Option<usize>,
    /// The reads that hold it, in order of invocation.
    seen_in: Vec<usize>,
}

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    checker.history.expect_functions(&["add", "read"])?;
    checker.history.by_key().values().try_for_each(|operations| check_one(checker, operations, finding))?;
    let count = |what| finding.counts.get(what).copied().unwrap_or(0);
    match (count("elements_checked"), count("never_read")) {
        (0, _) => finding.doubt("no element was both added and looked for"),
        (_, 1..) if checker.model == Model::Set || checker.has_read_to_the_end() => {
            finding.doubt("no read followed the last acknowledged add")
        }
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
    let mut elements: Table<&Datum, Element> = Table::default();
    let strength = |add: &Operation| (add.outcome == Outcome::Fail, add.completed);
    for add in operations.iter().copied().filter(|add| add.f == "add") {
        let element = elements.entry(&add.input).or_default();
        element.add = element.add.filter(|best| strength(best) <= strength(add)).or(Some(add));
        element.attempted = element.attempted.or(add.is_possible().then_some(add.invoked));
    }
    for (number, read) in reads.iter().copied().enumerate() {
        for value in read.output.list().ok_or_else(|| checker.history.error(read, "a read returns a list"))? {
            let element = elements.entry(value).or_default();
            if element.seen_in.last() == Some(&number) {
                let twice = || format!("#{} read {} more than once.", read.index, value.brief());
                let add = element.add.filter(|add| !read.precedes(add));
                finding.report("duplicated", || Witness::new(twice(), add.into_iter().chain([read])));
                continue;
            }
            element.seen_in.push(number);
        }
    }

    let (mut checked, mut unread, mut recovered) = (0, 0, 0);
    for (value, Element { add, attempted, seen_in }) in &elements {
        let first_sight = seen_in.iter().map(|number| reads[*number]).min_by_key(|read| read.completed);
        if let Some(read) = first_sight.filter(|read| attempted.is_none_or(|at| at > read.completed)) {
            finding.report("unexpected", || Witness::unexpected(read, &value.brief(), *add));
            continue;
        }
        recovered += usize::from(first_sight.is_some() && add.is_some_and(|add| add.outcome == Outcome::Info));
        let proofs = add.filter(|add| add.is_ok()).into_iter().chain(first_sight);
        let Some(proof) = proofs.min_by_key(|proof| proof.completed) else { continue };
        let is_in_last_read = seen_in.last().is_some_and(|number| number + 1 == reads.len());
        if !is_in_last_read && !reads.last().is_some_and(|last| proof.precedes(last)) {
            unread += 1;
            continue;
        }
        checked += 1;
        judge_absence(checker, value, proof, seen_in, &reads, finding);
    }
    if reads.is_empty() && unread > 0 {
        finding.doubt("a set was added to and never read");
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
    // As in Jepsen, reads are ordered by their invocations.
    let return_to_sight = seen_in.last().map(|number| reads[*number]).filter(|read| read.invoked > miss.invoked);
    // A lost element is dated by the first read that should have had it.
    let since_last_sight = &reads[seen_in.last().map_or(0, |number| number + 1)..];
    let first_miss = || since_last_sight.iter().copied().find(|read| proof.precedes(read)).unwrap_or(miss);
    let missed = |miss: &Operation| {
        format!("#{} showed {} in the set, and the later read #{} lacks it", proof.index, value.brief(), miss.index)
    };
    match return_to_sight {
        None if checker.is_in_mid_run && (checker.model == Model::Set || checker.options.allow_stale) => {
            finding.doubt("an element is missing so far")
        }
        None => finding.report("lost", || {
            let miss = first_miss();
            Witness::new(missed(miss) + ". No read that began after that one has it.", [proof, miss])
        }),
        Some(_) if checker.options.allow_stale => finding.count("stale", 1),
        Some(read) => finding.report("stale", || {
            Witness::new(format!("{}, though #{} has it.", missed(miss), read.index), [proof, miss, read])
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
