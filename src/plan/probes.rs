//! How a rehearsal learns about a system that topo knows nothing of.

use schemars::JsonSchema;
use serde::Deserialize;

use super::WORKLOAD;
use crate::base::yaml::{Scalar, or_default};

/// What the usual runtimes and sanitizers print as a program dies.
const COMMON_FATAL_LINES: [&str; 8] = [
    "panic: ",
    " panicked at ",
    "fatal error: ",
    "Segmentation fault",
    "terminate called after throwing",
    "AddressSanitizer:",
    "ThreadSanitizer:",
    "OutOfMemoryError",
];

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Probes {
    /// Where the probes run. The default is `workload`.
    pub service: Option<String>,
    /// A program that prints lines of `SERVICE ROLE`. It may keep running; if it ends, it is run again.
    pub roles: Option<Vec<Scalar>>,
    /// The roles that faults can be aimed at. The first is the leader's, which random faults favour.
    #[serde(deserialize_with = "or_default")]
    pub role_names: Vec<String>,
    /// A program that exits 0 once the system has recovered.
    pub recovered: Option<Vec<Scalar>>,
    /// A program that prints a service's state as a JSON object, for `expect` steps. It runs in that service.
    pub observe: Option<Vec<Scalar>>,
    /// A log line that holds any of these fails the run. The default knows the usual runtimes' crashes.
    pub fatal_lines: Option<Vec<String>>,
}

impl Probes {
    /// `self`, with `other` for whatever it does not set.
    pub fn or(self, other: Self) -> Self {
        Self {
            service: self.service.or(other.service),
            role_names: if self.role_names.is_empty() { other.role_names } else { self.role_names },
            roles: self.roles.or(other.roles),
            recovered: self.recovered.or(other.recovered),
            observe: self.observe.or(other.observe),
            fatal_lines: self.fatal_lines.or(other.fatal_lines),
        }
    }

    pub fn service(&self) -> &str {
        self.service.as_deref().unwrap_or(WORKLOAD)
    }

    pub fn roles(&self) -> Option<Vec<String>> {
        self.roles.as_deref().map(words)
    }

    pub fn recovered(&self) -> Option<Vec<String>> {
        self.recovered.as_deref().map(words)
    }

    pub fn observe(&self) -> Option<Vec<String>> {
        self.observe.as_deref().map(words)
    }

    pub fn leader(&self) -> Option<&str> {
        self.roles.as_ref().and(self.role_names.first()).map(String::as_str)
    }

    pub fn fatal_lines(&self) -> Vec<&str> {
        self.fatal_lines.as_ref().map_or(COMMON_FATAL_LINES.into(), |lines| lines.iter().map(String::as_str).collect())
    }
}

fn words(scalars: &[Scalar]) -> Vec<String> {
    scalars.iter().map(|word| word.0.clone()).collect()
}
