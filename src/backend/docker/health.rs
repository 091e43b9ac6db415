//! Runs the healthchecks that the engine has not, and judges them by Docker's rules.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::engine::{Container, Engine, HealthCheck, State};
use crate::backend::{Health, Output};
use crate::base::error::Result;

/// A check that fails is tried again this soon, even if its interval is longer.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The latest result for each start of each container.
#[derive(Default)]
pub struct HealthChecks(Mutex<HashMap<(String, String), Checked>>);

#[derive(Clone)]
struct Checked {
    at: Instant,
    failure: Option<Failure>,
}

#[derive(Clone)]
struct Failure {
    since: Instant,
    output: String,
}

impl HealthChecks {
    pub async fn health(&self, engine: &Engine, container: &Container) -> Result<Health> {
        Ok(match engine.state(container).await? {
            State::Known(health) => health,
            State::Unchecked(check) => self.check(engine, container, &check).await,
        })
    }

    /// Runs `check` if it is due.
    async fn check(&self, engine: &Engine, container: &Container, check: &HealthCheck) -> Health {
        let key = (container.id.clone(), check.started_at.clone());
        let earlier = self.0.lock().expect("nothing panics with the lock").get(&key).cloned();
        let checked = match earlier {
            Some(earlier) if earlier.is_fresh(check) => earlier,
            earlier => {
                let since = earlier.and_then(|earlier| earlier.failure).map_or(Instant::now(), |failure| failure.since);
                let failure = run(engine, container, check).await.err().map(|output| Failure { since, output });
                Checked { at: Instant::now(), failure }
            }
        };
        self.0.lock().expect("nothing panics with the lock").insert(key, checked.clone());
        match checked.failure {
            None => Health::Ready,
            Some(Failure { since, output }) if checked.at - since > check.patience => Health::Unhealthy(output),
            Some(Failure { output, .. }) => Health::Starting(output),
        }
    }
}

impl Checked {
    fn is_fresh(&self, check: &HealthCheck) -> bool {
        self.at.elapsed() < if self.failure.is_some() { check.interval.min(RETRY_INTERVAL) } else { check.interval }
    }
}

/// The error is what the check printed, or why it could not run.
async fn run(engine: &Engine, container: &Container, check: &HealthCheck) -> Result<(), String> {
    let mut output = Output::default();
    let run = engine.exec(container, &check.command, &[], |stream, chunk| output.append(stream, chunk));
    match timeout(check.timeout, run).await {
        Ok(Ok(Some(0))) => Ok(()),
        Ok(Ok(_)) => Err(output.both()),
        Ok(Err(error)) => Err(error.message),
        Err(_) => Err(format!("it did not end within {}", humantime::format_duration(check.timeout))),
    }
}
