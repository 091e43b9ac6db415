//! `results.json` of `topo smoke`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Property;
use crate::base::files::Stored;
use crate::base::verdict::Verdict;
use crate::build::ImageSummary;
use crate::plan::TestCommand;

#[derive(Serialize, Deserialize)]
pub struct Smoke {
    pub verdict: Verdict,
    /// Why the verdict is not `valid`.
    pub problems: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub topology: String,
    pub images: Vec<ImageSummary>,
    pub setup_seconds: Option<f64>,
    pub commands: Vec<CommandResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
    /// The run record's folder.
    pub record: PathBuf,
}

impl Stored for Smoke {
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
pub struct CommandResult {
    #[serde(flatten)]
    pub command: TestCommand,
    /// `None` if it did not end in time.
    pub exit_code: Option<i64>,
    pub seconds: f64,
    pub stdout: String,
    pub stderr: String,
}
