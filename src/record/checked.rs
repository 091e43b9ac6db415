//! A run's histories and traces, with what their checkers found.

use serde::{Deserialize, Serialize};

use crate::check::history::activity::Activity;
use crate::check::{models, trace};

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckedHistory {
    /// As the workload named it.
    pub name: String,
    /// In the run record.
    pub file: String,
    pub timeline: usize,
    #[serde(flatten)]
    pub finding: models::Finding,
    pub activity: Activity,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckedTrace {
    pub timeline: usize,
    #[serde(flatten)]
    pub finding: trace::Finding,
    pub lanes: Vec<trace::Lane>,
}
