//! What a rehearsal observes as it goes, and the record that it becomes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

pub use super::checked::{CheckedHistory, CheckedTrace};
use super::schedule::Family;
use crate::build::ImageSummary;
use crate::check::{Assertions, Counterexample, Property, Status, trace};
use crate::files::Stored;
use crate::verdict::Verdict;

/// `results.json` of `topo test` and `topo replay`. All times are seconds since `started_at`.
#[derive(Serialize, Deserialize)]
pub struct Results {
    pub verdict: Verdict,
    /// Why the run proves less than it was meant to.
    pub doubts: Vec<String>,
    pub topology: String,
    pub seed: u64,
    pub images: Vec<ImageSummary>,
    pub started_at: String,
    pub services: Vec<String>,
    /// The leader's is first.
    pub role_names: Vec<String>,
    /// Failures first.
    pub properties: Vec<Property>,
    pub timelines: Vec<Timeline>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histories: Vec<CheckedHistory>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<CheckedTrace>,
    /// How many `expect` steps were met.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub conformed: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub divergence: Option<Divergence>,
    /// The run record's folder.
    pub record: PathBuf,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The `expect` step that was not met.
#[derive(Serialize, Deserialize)]
pub struct Divergence {
    pub after: String,
    pub expected: serde_json::Value,
    pub observed: serde_json::Value,
}

impl Stored for Results {
    const VERSION: u64 = 1;
}

/// Since 1970.
fn milliseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

impl Results {
    pub fn started_milliseconds(&self) -> i64 {
        humantime::parse_rfc3339(&self.started_at).map_or(0, milliseconds)
    }

    /// Without those that were skipped.
    pub fn faults_injected(&self) -> usize {
        self.timelines.iter().flat_map(|timeline| &timeline.faults).filter(|fault| !fault.services.is_empty()).count()
    }

    pub fn failures(&self) -> impl Iterator<Item = &Property> {
        self.properties.iter().filter(|property| property.status == Status::Failed)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Timeline {
    pub name: String,
    pub start: f64,
    pub end: f64,
    pub faults: Vec<FaultSpan>,
    pub roles: Vec<RoleChange>,
    pub commands: Vec<CommandRun>,
}

#[derive(Serialize, Deserialize)]
pub struct FaultSpan {
    pub id: Option<String>,
    pub family: Family,
    pub description: String,
    pub services: Vec<String>,
    pub start: f64,
    pub end: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct RoleChange {
    pub service: String,
    pub role: String,
    pub seconds: f64,
}

#[derive(Serialize, Deserialize)]
pub struct CommandRun {
    pub name: String,
    pub service: String,
    pub start: f64,
    pub end: f64,
    pub outcome: Outcome,
    pub exit_code: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    /// By topo, or with its container.
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuiltIn {
    Starts,
    CommandsPass,
    Expectations,
    Conforms,
    NoExit,
    NoFatalLine,
    Recovers,
}

impl BuiltIn {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starts => "The topology starts and emits setup_complete",
            Self::CommandsPass => "Commands exit 0",
            Self::Expectations => "Steps get the results that they expect",
            Self::Conforms => "The system's state is the model's",
            Self::NoExit => "No container exits or runs out of memory unprovoked",
            Self::NoFatalLine => "No log has a fatal line",
            Self::Recovers => "The system recovers after healing",
        }
    }
}

pub struct Journal {
    pub started_at: SystemTime,
    started: Instant,
    pub timelines: Vec<Timeline>,
    pub histories: Vec<CheckedHistory>,
    pub traces: Vec<CheckedTrace>,
    pub conformed: usize,
    pub divergence: Option<Divergence>,
    pub assertions: Assertions,
    /// Only those that were checked: how often each held, and each violation.
    built_in: BTreeMap<BuiltIn, (usize, Vec<Counterexample>)>,
    pub doubts: Vec<String>,
    /// The services whose data this timeline damaged.
    pub damaged: BTreeSet<String>,
}

impl Default for Journal {
    fn default() -> Self {
        let (timelines, histories, traces, assertions, built_in, doubts, damaged) = Default::default();
        Self {
            started_at: SystemTime::now(),
            started: Instant::now(),
            timelines,
            histories,
            traces,
            conformed: 0,
            divergence: None,
            assertions,
            built_in,
            doubts,
            damaged,
        }
    }
}

impl Journal {
    pub fn now(&self) -> f64 {
        self.started.elapsed().as_millis() as f64 / 1000.0
    }

    pub fn timeline(&mut self) -> &mut Timeline {
        self.timelines.last_mut().expect("a timeline is begun before anything is observed")
    }

    pub fn moment(&self, service: &str, detail: String) -> Counterexample {
        Counterexample {
            timeline: self.timelines.len() - 1,
            seconds: self.now(),
            service: service.to_owned(),
            detail,
            logs: String::new(),
        }
    }

    pub fn held(&mut self, property: BuiltIn) {
        self.built_in.entry(property).or_default().0 += 1;
    }

    pub fn violated(&mut self, property: BuiltIn, counterexample: Counterexample) {
        self.built_in.entry(property).or_default().1.push(counterexample);
    }

    pub fn properties(&mut self, allow_unreached: bool) -> Vec<Property> {
        let built_in = std::mem::take(&mut self.built_in).into_iter().map(|(property, (held, violations))| Property {
            name: property.name().into(),
            kind: "built-in".into(),
            status: if violations.is_empty() { Status::Passed } else { Status::Failed },
            summary: format!("{held} true, {} false", violations.len()),
            counterexample: violations.into_iter().next(),
        });
        let mut properties: Vec<Property> =
            std::mem::take(&mut self.assertions).judge(allow_unreached).into_iter().chain(built_in).collect();
        for checked in &self.histories {
            properties.push(checked.property());
            self.doubts.extend(checked.finding.doubts.iter().map(|doubt| format!("{}: {doubt}", checked.file)));
        }
        for checked in &self.traces {
            properties.push(checked.property(milliseconds(self.started_at)));
            let trace::Finding { replica_set, doubts, .. } = &checked.finding;
            self.doubts.extend(doubts.iter().map(|doubt| format!("the trace of {replica_set}: {doubt}")));
        }
        properties.sort_by_key(|property| property.status);
        properties
    }
}
