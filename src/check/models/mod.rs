//! Judges a history against a model.

mod bank;
pub mod budget;
mod counter;
mod finding;
mod idempotence;
mod linearizable;
mod log;
mod options;
mod queue;
mod set;
#[cfg(test)]
mod tests;
pub mod tigerbeetle;
mod transactions;
mod unique_ids;
mod watch;

use std::collections::BTreeMap;

pub use budget::Budget;
pub use finding::{Anomaly, Exhibit, Finding, Witness};
pub use options::{Consistency, FailedCas, Model, NilRead, Options};

use super::history::{Datum, History, Operation, Outcome};
use crate::base::error::{Error, Result};

/// A model's state, as named parts.
pub type State = Vec<(String, Datum)>;

/// Keeps the order of the history, so that the first anomaly is the one explained.
type Table<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;

pub struct Checker<'a> {
    history: &'a History,
    model: Model,
    options: Options,
    budget: Budget,
    /// Clients may still be at work, so what no read has yet may still turn up.
    pub is_in_mid_run: bool,
}

impl<'a> Checker<'a> {
    /// `flags` override what the history declares.
    pub fn new(history: &'a History, flags: Options, budget: Budget) -> Result<Self> {
        let options = flags.clone().or_declared(history)?;
        let unnamed = || Error::input(format!("{} declares no model", history.file)).help("name one with --model");
        let model = options.model.ok_or_else(unnamed)?;
        match flags.stray_flag(model) {
            Some(flag) => Err(Error::input(format!("the model {model} has no use for {flag}"))),
            None => Ok(Self { history, model, options, budget, is_in_mid_run: false }),
        }
    }

    pub fn check(&self) -> Result<Finding> {
        let mut finding = Finding { model: self.model.to_string(), ..Finding::default() };
        let operations = &self.history.operations;
        for outcome in [Outcome::Ok, Outcome::Fail, Outcome::Info] {
            finding.count(&outcome.to_string(), operations.iter().filter(|other| other.outcome == outcome).count());
        }
        if !operations.iter().any(Operation::is_ok) {
            finding.doubt(if operations.is_empty() { "the history is empty" } else { "no operation succeeded" });
        }
        if !self.are_final_reads_finished() {
            let why = self.history.why_abandoned.as_ref().map(|why| format!(": {why}"));
            finding.doubt(format!("the final reads did not finish{}", why.unwrap_or_default()));
        }
        if let Some(resource) = self.budget.exhausted(0) {
            finding.doubt(format!("the {resource} budget ran out"));
            return Ok(finding);
        }
        match self.model {
            Model::CasRegister | Model::Mutex | Model::Kv => linearizable::check(self, &mut finding),
            Model::Set | Model::SetFull => set::check(self, &mut finding),
            Model::Counter => counter::check(self, &mut finding),
            Model::Bank => bank::check(self, &mut finding),
            Model::ListAppend | Model::RwRegister => transactions::check(self, &mut finding),
            Model::TotalQueue => queue::check(self, &mut finding),
            Model::UniqueIds => unique_ids::check(self, &mut finding),
            Model::Log => log::check(self, &mut finding),
            Model::Watch => watch::check(self, &mut finding),
            Model::Idempotence => idempotence::check(self, &mut finding),
            Model::Tigerbeetle => tigerbeetle::check(self, &mut finding),
        }?;
        Ok(finding)
    }

    /// The model's state once `operation` has completed.
    pub fn state_after(&self, operation: &Operation) -> Result<State> {
        match self.model {
            Model::CasRegister | Model::Mutex | Model::Kv => linearizable::state_after(self, operation),
            Model::Set | Model::SetFull => Ok(set::state_after(self, operation)),
            Model::Counter => counter::state_after(self, operation),
            Model::Bank => Ok(bank::state_after(self, operation)),
            Model::ListAppend | Model::RwRegister => transactions::state_after(self, operation),
            Model::TotalQueue => queue::state_after(self, operation),
            Model::UniqueIds => Ok(unique_ids::state_after(self, operation)),
            Model::Log => log::state_after(self, operation),
            Model::Watch => watch::state_after(self, operation),
            Model::Idempotence => idempotence::state_after(self, operation),
            Model::Tigerbeetle => tigerbeetle::state_after(self.history, operation),
        }
    }

    /// Jepsen marks each final read, and retries it until it succeeds. A workload of ours also says when all have.
    fn are_final_reads_finished(&self) -> bool {
        let attempts = self.history.operations.iter().filter(|read| read.is_marked("final"));
        let last_attempts: BTreeMap<_, _> = attempts.map(|read| ((&read.f, &read.key, &read.input), read)).collect();
        (self.history.has_final_reads || !self.options.final_reads) && last_attempts.into_values().all(Operation::is_ok)
    }

    /// Whether the history vouches that its last reads went on until there was nothing more to get.
    fn has_read_to_the_end(&self) -> bool {
        let is_marked = || self.history.operations.iter().any(|read| read.is_marked("final"));
        (self.history.has_final_reads || is_marked()) && self.are_final_reads_finished() && !self.is_in_mid_run
    }

    /// Whether a write of some key may have happened by the time that any other operation on that key succeeded.
    fn may_have_read_a_write(&self, is_write: impl Fn(&str) -> bool) -> bool {
        let (writes, reads): (Vec<_>, Vec<_>) = self.history.operations.iter().partition(|it| is_write(&it.f));
        let mut first_writes = Table::default();
        writes
            .iter()
            .filter(|write| write.is_possible())
            .for_each(|write| _ = first_writes.entry(&write.key).or_insert(*write));
        reads.iter().any(|read| read.is_ok() && first_writes.get(&read.key).is_some_and(|write| !read.precedes(write)))
    }

    fn may_have_done(&self, is_write: impl Fn(&str) -> bool) -> bool {
        self.history.operations.iter().any(|operation| operation.is_possible() && is_write(&operation.f))
    }
}

/// The place in the file by which `operation` had completed, or else begun.
fn moment_of(operation: &Operation) -> usize {
    if operation.outcome == Outcome::Info { operation.invoked } else { operation.completed }
}
