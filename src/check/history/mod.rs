//! What clients asked of a system and what they were told, in Jepsen's form.

pub mod access;
pub mod activity;
mod datum;
pub mod event;
mod read;
pub mod recording;
pub mod steps;
mod stream;
mod syntax;

use std::ops::Range;

use compact_str::CompactString;
pub use datum::Datum;
use indexmap::IndexMap;
pub use read::Keep;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::base::error::Error;

/// The process whose events are faults.
pub const NEMESIS: &str = "nemesis";
/// The process whose events describe the history itself, with these functions.
pub const NARRATOR: &str = "topo";
pub const DECLARE: &str = "declare";
pub const FINAL_READS_DONE: &str = "final-reads-done";
pub const FINAL_READS_ABANDONED: &str = "final-reads-abandoned";

#[derive(Default)]
pub struct History {
    pub file: String,
    /// In the order of their invocations.
    pub operations: Vec<Operation>,
    pub faults: Vec<event::Event>,
    /// The model and its options, as the workload that recorded this declared them.
    pub declaration: Datum,
    pub has_final_reads: bool,
    /// Why the workload gave them up, if it said.
    pub why_abandoned: Option<String>,
    pub steps: steps::Steps,
    /// Elle takes transactions that are given by their completions alone.
    pub lacks_invocations: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    /// It did not happen.
    Fail,
    /// It may have happened, or may yet.
    Info,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// An invocation with its completion.
#[derive(Clone, Debug, Serialize)]
pub struct Operation {
    /// The invocation's, which is the operation's name.
    pub index: i64,
    pub line: usize,
    pub process: Datum,
    pub f: CompactString,
    #[serde(skip_serializing_if = "Datum::is_nil")]
    pub key: Datum,
    pub input: Datum,
    pub outcome: Outcome,
    pub output: Datum,
    /// If it is a transaction: its part of the history's steps, as answered or else as asked.
    #[serde(skip)]
    pub steps: Option<Range<u32>>,
    /// A map of the events' other keys.
    #[serde(skip_serializing_if = "Datum::is_nil")]
    pub extra: Datum,
    /// Places in the file, which decide what preceded what. One that may yet happen completes at `NEVER`.
    #[serde(skip)]
    pub invoked: usize,
    #[serde(skip)]
    pub completed: usize,
    /// In nanoseconds, and only for pictures.
    pub start: Option<i64>,
    pub end: Option<i64>,
}

pub const NEVER: usize = usize::MAX;

impl Operation {
    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }

    /// It happened, or may have.
    pub fn is_possible(&self) -> bool {
        self.outcome != Outcome::Fail
    }

    /// Whether an event of it has this key set to true, with or without Clojure's question mark.
    pub fn is_marked(&self, key: &str) -> bool {
        let is_key = |name: &Datum| name.text().is_some_and(|name| name.trim_end_matches('?') == key);
        self.extra.entries().iter().any(|(name, value)| is_key(name) && *value == Datum::Bool(true))
    }

    pub fn precedes(&self, other: &Self) -> bool {
        self.completed < other.invoked
    }

    /// Such as `read → 3`, or `cas [1 2]`.
    pub fn describe(&self) -> String {
        let has_read = self.steps.is_some() && access::accesses(self).iter().any(|access| !access.is_write);
        let is_answer = self.is_ok() && (self.output != self.input || has_read) && !self.output.is_nil();
        let is_read = self.is_ok() && ["read", "get"].contains(&self.f.as_str());
        let key = (!self.key.is_nil()).then(|| format!("key {}:", self.key.brief()));
        let name = (!self.f.is_empty()).then(|| self.f.escape_debug().to_string());
        // A transaction's answer repeats its question.
        let is_repeated = is_read || (is_answer && access::is_transaction(self));
        let input = (!self.input.is_nil() && !is_repeated).then(|| self.input.brief());
        let output = (is_answer || is_read).then(|| format!("→ {}", self.output.brief()));
        [key, name, input, output].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

impl History {
    /// For an operation that the model cannot make sense of.
    pub fn error(&self, operation: &Operation, why: impl std::fmt::Display) -> Error {
        Error::input(format!("{}:{}: {why}", self.file, operation.line))
    }

    /// Refuses any function but these, since skipping one could hide an anomaly.
    pub fn expect_functions(&self, known: &[&str]) -> Result<(), Error> {
        let Some(odd) = self.operations.iter().find(|operation| !known.contains(&operation.f.as_str())) else {
            return Ok(());
        };
        Err(self.error(odd, format_args!("this model has no function {:?}", odd.f)).suggest(&odd.f, known))
    }

    pub fn steps_of(&self, transaction: &Operation) -> &[steps::Step] {
        transaction.steps.as_ref().map_or(&[], |part| &self.steps.all[part.start as usize..part.end as usize])
    }

    /// With a value to show, even if only its steps were kept.
    pub fn unpacked(&self, transaction: &Operation) -> Operation {
        let steps = self.steps.unpack(self.steps_of(transaction));
        Operation { input: steps.clone(), output: steps, ..transaction.clone() }
    }

    pub fn by_key(&self) -> IndexMap<&Datum, Vec<&Operation>, FxBuildHasher> {
        let mut groups: IndexMap<_, Vec<_>, _> = IndexMap::default();
        self.operations.iter().for_each(|operation| groups.entry(&operation.key).or_default().push(operation));
        groups
    }
}
