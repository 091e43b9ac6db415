//! A source of ids: no two `generate`s return the same.

use super::{Checker, Finding, State, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::Operation;

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let history = checker.history;
    history.expect_functions(&["generate"])?;
    let mut first_with = rustc_hash::FxHashMap::with_capacity_and_hasher(history.operations.len(), Default::default());
    for operation in history.operations.iter().filter(|operation| operation.is_ok()) {
        if operation.output.is_nil() {
            return Err(history.error(operation, "its completion's value is the id, and it has none"));
        }
        let first: &Operation = first_with.entry((&operation.key, &operation.output)).or_insert(operation);
        if first.invoked != operation.invoked {
            let both =
                || format!("#{} and #{} both got the id {}.", first.index, operation.index, first.output.brief());
            finding.report("duplicated", || Witness::new(both(), [first, operation]));
        }
    }
    finding.count("ids", first_with.len());
    if first_with.len() < 2 && finding.anomalies.is_empty() {
        finding.doubt("there were no two ids to compare");
    }
    Ok(())
}

pub fn state_after(checker: &Checker, last: &Operation) -> State {
    let is_done = |it: &&Operation| it.is_ok() && it.key == last.key && it.completed <= moment_of(last);
    vec![("ids".into(), checker.history.operations.iter().filter(is_done).map(|it| it.output.clone()).collect())]
}
