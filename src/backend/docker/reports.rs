//! What a helper says of the files that it follows.

use std::time::Duration;

use serde::Deserialize;

use crate::backend::{Observation, whole_lines};
use crate::base::error::Error;

const LONGEST_QUIET_SECONDS: f64 = 86_400.0;

/// A line that it prints.
#[derive(Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum Report {
    Sdk {
        node: String,
        line: String,
        is_unfinished: bool,
    },
    Lost {
        node: String,
        why: String,
    },
    Log {
        node: String,
        line: String,
    },
    Awaited {
        node: String,
        line: String,
    },
    Covered {
        node: String,
        edges: Vec<u32>,
    },
    /// A token to answer with, and a number of seconds.
    Quiet {
        line: String,
    },
    /// A token, a node and a point.
    Arrival {
        line: String,
    },
    /// Where a single command finds its templates, and whether its image has a libvoidstar.so to get past.
    Prepared {
        templates: String,
        replaces_voidstar: bool,
    },
    /// Why a single command cannot be called valid.
    Doubt {
        why: String,
    },
    Warning {
        text: String,
    },
    /// What the checker printed after a single command.
    Checked {
        text: String,
    },
    /// With the number of reports before it.
    End {
        reports: u64,
    },
}

#[derive(Default)]
pub struct Reports {
    pending: Vec<u8>,
    count: u64,
    /// The last line that was no report.
    pub last_words: String,
    /// Whether the helper has ended, and all that it said has arrived.
    pub are_complete: bool,
}

impl Reports {
    pub fn read(&mut self, chunk: &[u8]) -> Vec<Report> {
        let mut found = Vec::new();
        for line in whole_lines(&mut self.pending, chunk) {
            match serde_json::from_str(&line) {
                Ok(Report::End { reports }) => self.are_complete = reports == self.count,
                Ok(report) => {
                    self.count += 1;
                    found.push(report);
                }
                Err(_) => self.last_words = line,
            }
        }
        found
    }

    pub fn early_end(&self) -> Error {
        Error::environment(format!("the collector of SDK output ended early: {}", self.last_words))
    }
}

impl Report {
    /// If it means something to a run.
    pub fn observation(self) -> Option<Observation> {
        Some(match self {
            Self::Sdk { node, line, is_unfinished } => Observation::SdkLine { node, line, is_unfinished },
            Self::Lost { node, why } => Observation::SdkOutputLost { node, why },
            Self::Log { node, line } => Observation::SuspectLine { node, line },
            Self::Awaited { node, line } => Observation::AwaitedLine { node, line },
            Self::Covered { node, edges } => Observation::Covered { node, edges },
            Self::Quiet { line } => {
                let mut words = line.split_whitespace();
                let token = words.next()?.to_owned();
                let seconds = words.next().and_then(|seconds| seconds.parse().ok()).unwrap_or(0.0_f64);
                let length = Duration::try_from_secs_f64(seconds.min(LONGEST_QUIET_SECONDS)).unwrap_or_default();
                Observation::QuietRequest { token, length }
            }
            Self::Arrival { line } => {
                let mut words = line.split_whitespace().map(str::to_owned);
                Observation::Arrival { token: words.next()?, node: words.next()?, point: words.next()? }
            }
            _ => return None,
        })
    }
}
