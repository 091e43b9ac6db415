//! A run's histories and traces, as its results keep them and as properties.

use serde::{Deserialize, Serialize};

use crate::check::history::Finding;
use crate::check::{Counterexample, Property, trace};
use crate::report::activity::Activity;
use crate::topology::WORKLOAD;

#[derive(Serialize, Deserialize)]
pub struct CheckedHistory {
    /// As the workload named it.
    pub name: String,
    /// In the run record.
    pub file: String,
    pub timeline: usize,
    #[serde(flatten)]
    pub finding: Finding,
    pub activity: Activity,
}

impl CheckedHistory {
    pub fn property(&self) -> Property {
        let Self { name, timeline, finding, .. } = self;
        let counterexample = finding.anomalies.first().map(|first| Counterexample {
            timeline: *timeline,
            seconds: first.witness.operations.iter().filter_map(|shown| shown.seconds).fold(0.0, f64::max),
            service: WORKLOAD.into(),
            detail: finding.explain(),
            logs: String::new(),
        });
        Property {
            name: format!("The history of {name} fits its model"),
            kind: "history".into(),
            status: finding.verdict().into(),
            summary: format!("{}: {}", finding.model, finding.summary()),
            counterexample,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct CheckedTrace {
    pub timeline: usize,
    #[serde(flatten)]
    pub finding: trace::Finding,
    pub lanes: Vec<trace::Lane>,
}

impl CheckedTrace {
    /// The run began at `started`, in milliseconds since 1970.
    pub fn property(&self, started: i64) -> Property {
        let Self { timeline, finding, .. } = self;
        let counterexample = finding.violations.first().map(|first| Counterexample {
            timeline: *timeline,
            seconds: (first.time - started).max(0) as f64 / 1000.0,
            service: first.server.split(':').next().unwrap_or_default().into(),
            detail: finding.explain(),
            logs: String::new(),
        });
        Property {
            name: format!("{} takes only steps that RaftMongo allows", finding.replica_set),
            kind: "trace".into(),
            status: finding.verdict().into(),
            summary: finding.summary(),
            counterexample,
        }
    }
}
