//! Test Composer's commands: how they are named, and where they are found.

#[cfg(test)]
mod rule_tests;
mod scheduler;
mod timelines;

pub use scheduler::Scheduler;
use serde::{Deserialize, Serialize};
pub use timelines::casts;

use crate::engine::{Container, Engine};
use crate::error::Result;
use crate::topology::TEST_FOLDER;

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
    pub fn path(&self) -> String {
        format!("/{TEST_FOLDER}/{self}")
    }
}

impl std::fmt::Display for TestCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.template, self.name)
    }
}

/// The commands in all of `containers`, by template and then by prefix.
pub async fn discover(engine: &Engine, containers: &[Container]) -> Result<Vec<TestCommand>> {
    let mut commands = Vec::new();
    for container in containers {
        let note = |found: crate::engine::Found| {
            if let [template, name] = found.path.split('/').collect::<Vec<_>>()[..]
                && let Some(prefix) = Prefix::of(name)
                && !found.kind.is_dir()
                && !template.starts_with("helper_")
            {
                commands.push(TestCommand {
                    template: template.into(),
                    prefix,
                    name: name.into(),
                    service: container.service.clone(),
                });
            }
            Ok(())
        };
        engine.visit(&container.id, &format!("/{TEST_FOLDER}/"), note).await?;
    }
    commands.sort();
    commands.dedup();
    Ok(commands)
}
