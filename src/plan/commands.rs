//! Test Composer's commands, as their names describe them.

use serde::{Deserialize, Serialize};

use super::TEST_FOLDER;
use crate::base::tree::Tree;

/// Ends the name of a command that topo adds to run its checker on Antithesis. A rehearsal has no use for it.
pub const CHECK_COMMAND: &str = "_topo_check";

/// In the order that a smoke test runs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prefix {
    First,
    ParallelDriver,
    SerialDriver,
    SingletonDriver,
    Anytime,
    Finally,
    Eventually,
}

impl Prefix {
    pub const ALL: [(Self, &str); 7] = [
        (Self::First, "first_"),
        (Self::ParallelDriver, "parallel_driver_"),
        (Self::SerialDriver, "serial_driver_"),
        (Self::SingletonDriver, "singleton_driver_"),
        (Self::Anytime, "anytime_"),
        (Self::Finally, "finally_"),
        (Self::Eventually, "eventually_"),
    ];

    pub fn runs_under_faults(self) -> bool {
        !matches!(self, Self::First | Self::Finally | Self::Eventually)
    }

    pub fn is_closing(self) -> bool {
        matches!(self, Self::Finally | Self::Eventually)
    }

    pub fn of(file_name: &str) -> Option<Self> {
        Self::ALL.into_iter().find_map(|(prefix, text)| file_name.starts_with(text).then_some(prefix))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TestCommand {
    pub template: String,
    pub prefix: Prefix,
    pub name: String,
    /// The service whose container holds it, and runs it.
    pub service: String,
}

impl TestCommand {
    /// The command that `service` holds at `path` below the templates' folder, if that names one.
    pub fn at(path: &str, service: &str) -> Option<Self> {
        let (template, name) = path.split_once('/').filter(|_| !path.ends_with(CHECK_COMMAND))?;
        let prefix = Prefix::of(name).filter(|_| !name.contains('/') && !template.starts_with("helper_"))?;
        Some(Self { template: template.into(), prefix, name: name.into(), service: service.into() })
    }

    /// Those in a templates' folder, with no service.
    pub fn all_in(templates: &Tree) -> impl Iterator<Item = Self> {
        templates.iter().filter_map(|(path, _)| Self::at(path, ""))
    }

    pub fn path(&self) -> String {
        format!("/{TEST_FOLDER}/{self}")
    }
}

impl std::fmt::Display for TestCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.template, self.name)
    }
}

/// The commands of one timeline.
#[derive(Debug)]
pub struct TimelinePlan {
    pub template: String,
    pub first: Option<TestCommand>,
    /// Drivers and anytime commands.
    pub driven: Vec<TestCommand>,
    /// A `finally_` or `eventually_` command.
    pub last: Option<TestCommand>,
}
