//! A source of ids: no two `generate`s return the same.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{Checker, Finding, State, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::Operation;

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let history = checker.history;
    history.expect_functions(&["generate"])?;
    let answered = history.operations.iter().filter(|operation| operation.is_ok());
    if let Some(operation) = answered.clone().find(|operation| operation.output.is_nil()) {
        return Err(history.error(operation, "its completion's value is the id, and it has none"));
    }
    // Sorting by hash brings equal ids together, and outruns a table that is too large for the processor's cache.
    let mut by_hash: Vec<_> = answered.map(|it| (FxBuildHasher.hash_one((&it.key, &it.output)), it)).collect();
    by_hash.sort_unstable_by(|(a, one), (b, other)| {
        a.cmp(b).then_with(|| (&one.key, &one.output, one.invoked).cmp(&(&other.key, &other.output, other.invoked)))
    });
    let is_repeat = |[(a, one), (b, other)]: &&[(u64, &Operation); 2]| {
        a == b && (&one.key, &one.output) == (&other.key, &other.output)
    };
    let mut repeats: Vec<_> = by_hash.array_windows().filter(is_repeat).map(|pair| pair.map(|(_, it)| it)).collect();
    repeats.sort_by_key(|[_, again]| again.invoked);
    finding.count("ids", by_hash.len() - repeats.len());
    for [first, again] in repeats {
        let both = || format!("#{} and #{} both got the id {}.", first.index, again.index, first.output.brief());
        finding.report("duplicated", || Witness::new(both(), [first, again]));
    }
    if by_hash.len() < 2 {
        finding.doubt("there were no two ids to compare");
    }
    Ok(())
}

pub fn state_after(checker: &Checker, last: &Operation) -> State {
    let is_done = |it: &&Operation| it.is_ok() && it.key == last.key && it.completed <= moment_of(last);
    vec![("ids".into(), checker.history.operations.iter().filter(is_done).map(|it| it.output.clone()).collect())]
}
