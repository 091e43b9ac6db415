//! Transactions that append to lists and read them, judged by Adya's anomalies in the way that
//! Kingsbury and Alvaro's Elle showed: a read of a list gives away the order of its appends.

mod cycles;
mod dependencies;
mod graph;
mod lists;
#[cfg(test)]
mod tests;

use dependencies::Dependencies;
use lists::Append;

use super::finding::Dependency;
use super::{Checker, Consistency, Finding, State, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::{Datum, Operation, access};

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let (operations, level) = (&checker.history.operations, checker.options.consistency.unwrap_or_default());
    finding.model += &format!(" at {level}");
    let lists = lists::gather(checker.history, finding)?;
    finding.count("keys", lists.len());
    if lists.values().all(|list| list.reads.is_empty()) && finding.anomalies.is_empty() {
        finding.doubt("nothing was read, so any order would do");
    }
    let mut dependencies = Dependencies::infer(operations, &lists, level != Consistency::ReadCommitted, finding);
    if level == Consistency::StrictSerializable {
        dependencies.add_real_time(operations);
    }
    if let Some(resource) = checker.budget.exhausted(40 * dependencies.edges.len()) {
        finding.doubt(format!("the {resource} budget ran out"));
        return Ok(());
    }
    for (kind, cycle) in cycles::find(&dependencies, level) {
        let reasons = cycle.iter().map(|edge| edge.explain(operations, &lists));
        finding.report(&kind, || Witness {
            explanation: "each of these transactions must come before the next, and the last before the first.".into(),
            operations: cycle.iter().map(|edge| (&operations[edge.from as usize]).into()).collect(),
            cycle: reasons.map(|(kind, reason)| Dependency { kind: kind.into(), reason }).collect(),
        });
    }
    Ok(())
}

/// Each list that the transaction touched, as far as its last element that had been acknowledged
/// by then. Elements that nobody read come last.
pub fn state_after(checker: &Checker, transaction: &Operation) -> Result<State> {
    let (operations, now) = (&checker.history.operations, moment_of(transaction));
    let lists = lists::gather(checker.history, &mut Finding::default())?;
    let keys: indexmap::IndexSet<&Datum> = access::accesses(transaction).iter().map(|access| access.key).collect();
    let state = |key: &Datum| {
        let list = lists.get(key)?;
        let last =
            list.order.iter().rposition(|element| operations[list.appends[element].by as usize].completed <= now);
        let is_unread = |(element, append): &(&&Datum, &Append)| {
            let by = &operations[append.by as usize];
            by.is_ok() && by.completed <= now && !list.order.contains(element)
        };
        let unread = list.appends.iter().filter(is_unread).map(|(element, _)| *element);
        Some((
            format!("key {key}"),
            list.order[..last.map_or(0, |last| last + 1)].iter().chain(unread).cloned().collect(),
        ))
    };
    Ok(keys.into_iter().filter_map(state).collect())
}
