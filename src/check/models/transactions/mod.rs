//! Transactions over lists or registers, judged by Adya's anomalies in the way that Kingsbury and Alvaro's Elle
//! showed. Reads give away the order of some writes, and that gives dependencies, which must form no forbidden
//! cycle. Where the order of other writes matters, a search looks for one that forms none.

mod cycles;
mod dependencies;
mod graph;
mod groups;
mod keys;
mod lists;
mod ranks;
mod registers;
#[cfg(test)]
mod tests;
mod versions;
mod write_order;

use dependencies::Dependencies;
use graph::Node;
use keys::Keys;
use versions::Versions;
use write_order::Ending;

use super::finding::Dependency;
use super::options::{Isolation, Precedence};
use super::{Checker, Exhibit, Finding, Model, State, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::steps::Verb;
use crate::check::history::{Datum, History, Operation};

const MOST_WRITERS_SHOWN: usize = 12;

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let (history, level) = (checker.history, checker.options.consistency.unwrap_or_default());
    let (isolation, mut precedence) = level.parts();
    finding.model += &format!(" at {level}");
    if history.lacks_invocations && precedence == Precedence::RealTime {
        finding.doubt("the history has no invocations, so real time is unknown");
        precedence = Precedence::Session;
    }
    let versions = versions(checker, isolation, finding)?;
    let mut dependencies = Dependencies::new(&history.operations, &versions, isolation, precedence);
    report_cycles(checker, &dependencies, &[], finding);
    if !finding.anomalies.is_empty() {
        return Ok(());
    }
    match write_order::search(&dependencies, &checker.budget) {
        Ending::Ordered => {}
        Ending::OutOf(resource) => finding.doubt(format!("the {resource} budget ran out")),
        Ending::Tired => finding.doubt("the search for an order of writes gave up"),
        Ending::Impossible(pairs) => {
            dependencies.suppose(&pairs);
            let writers: Vec<Node> = pairs.iter().flatten().map(|run| run.first_writer).collect();
            report_cycles(checker, &dependencies, &writers, finding);
        }
    }
    Ok(())
}

fn versions(checker: &Checker, isolation: Isolation, finding: &mut Finding) -> Result<Versions> {
    let write = if checker.model == Model::ListAppend { Verb::Append } else { Verb::Write };
    let keys = Keys::of(checker.history, write, isolation, finding)?;
    let initial = checker.history.steps.find(checker.options.init.as_ref().unwrap_or(&Datum::Nil));
    let mut versions = Versions::default();
    keys.each(|key| match write {
        Verb::Append => lists::add_versions(key, &mut versions, finding),
        _ => registers::add_versions(key, initial, &mut versions, finding),
    })?;
    Ok(versions)
}

/// `supposed` are the writers whose order the history does not show.
fn report_cycles(checker: &Checker, dependencies: &Dependencies, supposed: &[Node], finding: &mut Finding) {
    let history = checker.history;
    let mut explanation =
        String::from("each of these transactions must come before the next, and the last before the first");
    let mut writers: Vec<Node> = supposed.to_vec();
    writers.sort_unstable();
    writers.dedup();
    if !writers.is_empty() {
        let name = |node: &Node| format!("#{}", history.operations[*node as usize].index);
        let names: Vec<String> = writers.iter().take(MOST_WRITERS_SHOWN).map(name).collect();
        let more = if writers.len() > names.len() { " and more" } else { "" };
        explanation = format!(
            "every order of the writes of {}{more} gives a cycle. In the order that they ended, {explanation}",
            names.join(", ")
        );
    }
    for (kind, cycle) in cycles::find(dependencies) {
        let others =
            writers.iter().take(MOST_WRITERS_SHOWN).filter(|node| cycle.iter().all(|edge| edge.from != **node));
        let shown = cycle.iter().map(|edge| edge.from).chain(others.copied());
        let reasons = cycle.iter().map(|edge| dependencies.explain(edge, history, checker.model));
        finding.report(&kind, || Witness {
            explanation: format!("{explanation}."),
            operations: shown.map(|node| Exhibit::from(&transaction(history, node))).collect(),
            cycle: reasons.map(|(kind, reason)| Dependency { kind: kind.into(), reason }).collect(),
        });
    }
}

fn transaction(history: &History, node: Node) -> Operation {
    history.unpacked(&history.operations[node as usize])
}

/// Each key that the transaction touched. A list goes as far as its last element that had been acknowledged by
/// then, and elements that nobody read come last. A register has the value that was acknowledged last.
pub fn state_after(checker: &Checker, last: &Operation) -> Result<State> {
    let (history, now) = (checker.history, moment_of(last));
    let versions = versions(checker, Isolation::ReadCommitted, &mut Finding::default())?;
    let keys: indexmap::IndexSet<u32> = history.steps_of(last).iter().map(|step| step.key).collect();
    let state = |key: u32| {
        let mut runs = versions.runs(key).map(|run| {
            let written = versions.all[run].iter().filter_map(|version| version.write);
            written.map(|(writer, value)| (history.operations[writer as usize].completed, value)).collect::<Vec<_>>()
        });
        let is_done = |(completed, _): &(usize, _)| *completed <= now;
        let mut writes = runs.next().unwrap_or_default();
        writes.truncate(writes.iter().rposition(is_done).map_or(0, |last| last + 1));
        writes.extend(runs.flatten().filter(is_done));
        let datum = |(_, value)| history.steps.datum(value);
        let value = match checker.model {
            Model::ListAppend => writes.into_iter().map(datum).collect(),
            _ => writes.into_iter().max().map(datum).or(checker.options.init.clone()).unwrap_or_default(),
        };
        (format!("key {}", history.steps.keys[key as usize]), value)
    };
    Ok(keys.into_iter().map(state).collect())
}
