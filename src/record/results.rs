//! What the judge made of a run.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::{CheckedHistory, CheckedTrace, Property, Status};
use crate::base::files::Stored;
use crate::base::verdict::Verdict;
use crate::build::ImageSummary;
use crate::schedule::{Family, FaultKind, Pace};

/// `results.json` of `topo test` and `topo replay`. All times are seconds since `started_at`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Results {
    pub verdict: Verdict,
    /// Why the run proves less than it was meant to.
    pub doubts: Vec<String>,
    /// What deserves a look, and does not change the verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What happened that is normal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub topology: String,
    pub seed: u64,
    /// With the seed, it gives the same random faults again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pace: Option<Pace>,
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
#[derive(Clone, Serialize, Deserialize)]
pub struct Divergence {
    pub after: String,
    pub expected: serde_json::Value,
    pub observed: serde_json::Value,
}

impl Stored for Results {
    const VERSION: u64 = 1;
}

impl Results {
    /// Since 1970.
    pub fn started_milliseconds(&self) -> i64 {
        let started = humantime::parse_rfc3339(&self.started_at).unwrap_or(UNIX_EPOCH);
        started.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
    }

    pub fn moment(&self, seconds: f64) -> SystemTime {
        let started = UNIX_EPOCH + Duration::from_millis(self.started_milliseconds().unsigned_abs());
        Duration::try_from_secs_f64(seconds).ok().and_then(|since| started.checked_add(since)).unwrap_or(started)
    }

    /// Without those that were skipped.
    pub fn faults_injected(&self) -> usize {
        self.timelines.iter().flat_map(|timeline| &timeline.faults).filter(|fault| !fault.services.is_empty()).count()
    }

    pub fn failures(&self) -> impl Iterator<Item = &Property> {
        self.properties.iter().filter(|property| property.status == Status::Failed)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Timeline {
    pub name: String,
    pub start: f64,
    pub end: f64,
    /// From the last healing until the system was first seen to have recovered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery_seconds: Option<f64>,
    pub faults: Vec<FaultSpan>,
    pub roles: Vec<RoleChange>,
    pub commands: Vec<CommandRun>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FaultSpan {
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<FaultKind>,
    pub family: Family,
    pub description: String,
    pub services: Vec<String>,
    pub start: f64,
    pub end: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RoleChange {
    pub service: String,
    pub role: String,
    pub seconds: f64,
}

#[derive(Clone, Serialize, Deserialize)]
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
