//! Runs the healthchecks that the engine has not, and judges them by Docker's rules.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::engine::{Container, Engine, Exec, HealthCheck, State};
use crate::backend::{Health, Output};
use crate::base::error::Result;

/// A check that fails is tried again within these bounds, and the sooner the shorter it has failed.
const SOONEST_RETRY: Duration = Duration::from_millis(200);
const LATEST_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct HealthChecks {
    /// The latest result for each start of each container.
    results: Mutex<HashMap<(String, String), Checked>>,
    /// Whether to run a check that has yet to pass, without waiting for the engine's next try.
    pub is_eager: bool,
}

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
            // Whether it has failed for too long is the engine's to say.
            State::Pending(check, said) => {
                match self.is_eager && self.check(engine, container, &check).await == Health::Ready {
                    true => Health::Ready,
                    false => Health::Starting(said),
                }
            }
        })
    }

    /// Runs `check` if it is due.
    async fn check(&self, engine: &Engine, container: &Container, check: &HealthCheck) -> Health {
        let key = (container.id.clone(), check.started_at.clone());
        let earlier = self.results.lock().expect("nothing panics with the lock").get(&key).cloned();
        let checked = match earlier {
            Some(earlier) if earlier.is_fresh(check) => earlier,
            earlier => {
                let since = earlier.and_then(|earlier| earlier.failure).map_or(Instant::now(), |failure| failure.since);
                let failure = run(engine, container, check).await.err().map(|output| Failure { since, output });
                Checked { at: Instant::now(), failure }
            }
        };
        self.results.lock().expect("nothing panics with the lock").insert(key, checked.clone());
        match checked.failure {
            None => Health::Ready,
            Some(Failure { since, output }) if checked.at - since > check.patience => Health::Unhealthy(output),
            Some(Failure { output, .. }) => Health::Starting(output),
        }
    }
}

impl Checked {
    fn is_fresh(&self, check: &HealthCheck) -> bool {
        let retry =
            self.failure.as_ref().map(|failure| (failure.since.elapsed() / 4).clamp(SOONEST_RETRY, LATEST_RETRY));
        self.at.elapsed() < retry.map_or(check.interval, |retry| retry.min(check.interval))
    }
}

/// The error is what the check printed, or why it could not run.
async fn run(engine: &Engine, container: &Container, check: &HealthCheck) -> Result<(), String> {
    let mut output = Output::default();
    let run = engine.exec(container, Exec { words: check.command.clone(), ..Exec::default() }, |stream, chunk| {
        output.append(stream, chunk)
    });
    match timeout(check.timeout, run).await {
        Ok(Ok(Some(0))) => Ok(()),
        Ok(Ok(_)) => Err(output.both()),
        Ok(Err(error)) => Err(error.message),
        Err(_) => Err(format!("it did not end within {}", humantime::format_duration(check.timeout))),
    }
}
