//! What a model makes of a history.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::base::verdict::Verdict;
use crate::check::history::{NEVER, Operation, Outcome};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finding {
    /// With its consistency level, if it has one.
    pub model: String,
    /// One for each kind.
    pub anomalies: Vec<Anomaly>,
    /// Why the history proves less than it was meant to.
    pub doubts: Vec<String>,
    /// Operations by outcome, and whatever else the model counts.
    pub counts: IndexMap<String, usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Anomaly {
    pub kind: String,
    /// How many were found. A search for cycles or for an order stops early.
    pub count: usize,
    /// Of the first one.
    #[serde(flatten)]
    pub witness: Witness,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Witness {
    pub explanation: String,
    pub operations: Vec<Exhibit>,
    /// If the operations form a cycle: why each precedes the next.
    pub cycle: Vec<Dependency>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dependency {
    pub kind: String,
    pub reason: String,
}

/// An operation as a witness shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exhibit {
    pub index: i64,
    pub line: usize,
    pub process: String,
    pub text: String,
    pub outcome: Outcome,
    /// Places in the file.
    pub invoked: usize,
    pub completed: Option<usize>,
    pub seconds: Option<f64>,
}

impl From<&Operation> for Exhibit {
    fn from(operation: &Operation) -> Self {
        Self {
            index: operation.index,
            line: operation.line,
            process: operation.process.brief(),
            text: operation.describe(),
            outcome: operation.outcome,
            invoked: operation.invoked,
            completed: Some(operation.completed).filter(|place| *place != NEVER),
            seconds: operation.end.or(operation.start).map(|nanoseconds| nanoseconds as f64 / 1e9),
        }
    }
}

impl std::fmt::Display for Exhibit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { index, line, process, text, outcome, .. } = self;
        write!(f, "#{index} {outcome} {text} (process {process}, line {line})")
    }
}

impl Witness {
    pub fn new<'a>(explanation: String, operations: impl IntoIterator<Item = &'a Operation>) -> Self {
        let mut operations: Vec<Exhibit> = operations.into_iter().map(Exhibit::from).collect();
        operations.sort_by_key(|exhibit| exhibit.invoked);
        operations.dedup_by_key(|exhibit| exhibit.invoked);
        Self { explanation, operations, cycle: Vec::new() }
    }

    /// For a read of what nothing can have written. `attempt` is shown if it had failed to.
    pub fn unexpected(read: &Operation, what: &str, attempt: Option<&Operation>) -> Self {
        let failure = attempt.filter(|attempt| !attempt.is_possible() && !read.precedes(attempt));
        let why = failure.map_or("nothing had written".into(), |failure| format!("#{} failed to write", failure.index));
        Self::new(format!("#{} found {what}, which {why}.", read.index), failure.into_iter().chain([read]))
    }
}

impl Finding {
    pub fn verdict(&self) -> Verdict {
        Verdict::of(!self.anomalies.is_empty(), !self.doubts.is_empty())
    }

    /// Only the first of a kind is explained.
    pub fn report(&mut self, kind: &str, witness: impl FnOnce() -> Witness) {
        match self.anomalies.iter_mut().find(|anomaly| anomaly.kind == kind) {
            Some(anomaly) => anomaly.count += 1,
            None => self.anomalies.push(Anomaly { kind: kind.into(), count: 1, witness: witness() }),
        }
    }

    pub fn doubt(&mut self, why: impl Into<String>) {
        let why = why.into();
        if !self.doubts.contains(&why) {
            self.doubts.push(why);
        }
    }

    /// A history proves something only if some read could have seen some write.
    pub fn doubt_unless_exercised(&mut self, has_read: bool, could_see_a_write: bool) {
        if !has_read {
            self.doubt("nothing was read, so any order would do");
        } else if !could_see_a_write {
            self.doubt("no write can have taken effect before a read of it, so the reads show nothing");
        }
    }

    pub fn count(&mut self, what: &str, more: usize) {
        *self.counts.entry(what.into()).or_default() += more;
    }

    pub fn summary(&self) -> String {
        self.counts
            .iter()
            .map(|(what, count)| format!("{count} {}", what.replace('_', " ")))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Every witness, in words.
    pub fn explain(&self) -> String {
        let explain = |Anomaly { kind, count, witness }: &Anomaly| {
            let others = if *count > 1 { format!(" (the first of {count})") } else { String::new() };
            let operations = witness.operations.iter().map(|exhibit| format!("  {exhibit}\n"));
            let reasons = witness.cycle.iter().map(|step| format!("  {}: {}\n", step.kind, step.reason));
            format!("{kind}{others}: {}\n{}", witness.explanation, operations.chain(reasons).collect::<String>())
        };
        self.anomalies.iter().map(explain).collect()
    }
}
