//! One thing that a run was meant to show, and whether it did.

use serde::{Deserialize, Serialize};

use crate::base::verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Failed,
    /// Not seen in this run, which was too short to hold that against it.
    Unmet,
    Passed,
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Valid => Self::Passed,
            Verdict::Unknown => Self::Unmet,
            Verdict::Invalid => Self::Failed,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Property {
    pub name: String,
    /// `built-in`, `history`, `trace`, or the kind of assertion.
    pub kind: String,
    pub status: Status,
    /// What the status rests on, in words.
    pub summary: String,
    pub counterexample: Option<Counterexample>,
}

impl Property {
    pub fn verdict(&self) -> Verdict {
        if self.status == Status::Failed { Verdict::Invalid } else { Verdict::Valid }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counterexample {
    /// Counted from 0.
    pub timeline: usize,
    /// Since the run began.
    pub seconds: f64,
    pub service: String,
    pub detail: String,
    /// The service's log lines around that moment.
    pub logs: String,
}
