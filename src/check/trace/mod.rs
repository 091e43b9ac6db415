//! Checks that a replica set took only steps that the RaftMongo specification allows.

mod chart;
mod finding;
mod gaps;
mod infer;
mod log;
mod merge;
pub mod observed;
mod spec;
mod terms;
#[cfg(test)]
mod tests;

pub use chart::Lane;
pub use finding::{Finding, Transition, Violation};
use infer::Inference;
use observed::{ReplicaSet, What};
use terms::Terms;

pub struct Trace {
    pub finding: Finding,
    pub steps: Vec<Transition>,
    /// One for each member, or none.
    pub lanes: Vec<Lane>,
}

pub fn check(set: &ReplicaSet) -> Trace {
    let members = set.members.iter().map(|member| member.host.clone()).collect();
    let mut finding =
        Finding { replica_set: set.name.clone(), members, doubts: set.doubts.clone(), ..Finding::default() };
    let terms = match Terms::gather(set) {
        Ok(terms) if finding.doubts.is_empty() => terms,
        gathered => {
            finding.doubts.extend(gathered.err().filter(|_| set.doubts.is_empty()));
            return Trace { finding, steps: Vec::new(), lanes: Vec::new() };
        }
    };
    let mut inference = Inference::new(set, &terms, finding);
    let is_whole = inference.replay().is_ok();
    let Inference { steps, mut finding, .. } = inference;
    finding.steps = steps.len();
    steps.iter().for_each(|step| *finding.actions.entry(step.action.name()).or_default() += 1);
    let events = set.members.iter().flat_map(|member| &member.events);
    finding.rollbacks = events.filter(|event| matches!(event.what, What::RolledBack(_))).count();
    if is_whole && !finding.actions.contains_key("AdvanceCommitPoint") {
        finding.doubts.push("nothing was committed, so there was nothing to check".into());
    }
    Trace { finding, steps, lanes: set.members.iter().map(|member| Lane::of(member, &terms)).collect() }
}
