//! Starts a compose project and waits until it is ready, or can say which container is not.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::build::{Build, Workspace};
use crate::engine::{Compose, Container, Engine, Labels, PROJECT_LABEL, State};
use crate::error::{Error, Result};
use crate::progress::Step;
use crate::topology::Plan;

const SETTLING_TIME: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A compose project, and the means to drive it.
pub struct Project {
    pub engine: Engine,
    compose: Compose,
    pub name: String,
    pub files: Vec<PathBuf>,
    /// The services for which ending with code 0 is no failure.
    may_exit: BTreeSet<String>,
}

/// Why a topology is not up, and whose logs will show more.
pub struct NotReady {
    pub reason: String,
    pub services: Vec<String>,
}

impl Project {
    pub async fn new(engine: Engine, name: String, file: PathBuf, plan: &Plan) -> Result<Self> {
        let may_exit =
            plan.services.iter().filter(|service| service.may_exit).map(|service| service.name.clone()).collect();
        Ok(Self { engine, compose: Compose::find().await?, name, files: vec![file], may_exit })
    }

    /// A container that finished its job counts as ready.
    pub async fn state(&self, container: &Container) -> Result<Option<State>> {
        Ok(match self.engine.state(container).await? {
            Some(State::Exited { code: 0, .. }) if self.may_exit.contains(&container.service) => Some(State::Ready),
            state => state,
        })
    }

    pub fn labels(&self) -> Labels {
        Labels::default().with(PROJECT_LABEL, &self.name)
    }

    pub async fn containers(&self) -> Result<Vec<Container>> {
        self.engine.containers(&self.labels()).await
    }

    pub async fn compose(&self, arguments: &[&str]) -> Result<()> {
        self.compose.run(&self.name, &self.files, arguments).await
    }

    /// Compose would try to pull a missing image, and might get someone else's of that name.
    pub async fn provide_images(engine: &Engine, build: &Build, workspace: &Workspace) -> Result<()> {
        workspace.load(build, engine).await?;
        let mut missing = Vec::new();
        for image in build.bundle.images().map(|(_, image)| image).collect::<BTreeSet<_>>() {
            if !engine.has_image(image).await? {
                missing.push(image);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::environment(format!("Docker lacks {}, which topo did not build", missing.join(", ")))
            .help("`docker pull` or build each one; topo never pulls into the engine"))
    }

    /// Starts the containers and waits until all are healthy.
    pub async fn start(&self, deadline: Instant, step: &dyn Step) -> Result<Option<NotReady>> {
        // With health conditions Compose itself waits, and would wait on past the deadline.
        let started =
            tokio::time::timeout_at(deadline, self.compose(&["up", "--detach", "--no-build", "--remove-orphans"]))
                .await;
        let mut has_settled = false;
        loop {
            let mut waiting = Vec::new();
            let containers = self.containers().await?;
            for container in &containers {
                match self.state(container).await? {
                    Some(State::Ready) => {}
                    Some(State::Starting(probe)) => waiting.push((container.service.clone(), probe)),
                    state => {
                        return Ok(Some(NotReady {
                            reason: failure(container, state),
                            services: vec![container.service.clone()],
                        }));
                    }
                }
            }
            if let Ok(Err(compose_error)) = started {
                return Err(compose_error);
            }
            if waiting.is_empty() && started.is_ok() {
                // Without a healthcheck a container is ready at once, even one that is about to fail.
                if self.may_exit.is_empty() || std::mem::replace(&mut has_settled, true) {
                    return Ok(None);
                }
                sleep(SETTLING_TIME).await;
                continue;
            }
            step.set_status(&format!("waiting for {}", list(waiting.iter().map(|(name, _)| name))));
            if Instant::now() >= deadline {
                let probes = waiting.iter().filter(|(_, probe)| !probe.trim().is_empty());
                let probes: String = probes
                    .take(3)
                    .map(|(name, probe)| format!("\n{name}'s healthcheck says: {}", probe.trim()))
                    .collect();
                let services: Vec<String> = waiting.into_iter().map(|(name, _)| name).collect();
                return Ok(Some(NotReady {
                    reason: format!("time ran out waiting for {}{probes}", list(&services)),
                    services,
                }));
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// What is wrong with a container that should be running.
pub fn failure(container: &Container, state: Option<State>) -> String {
    let name = &container.service;
    match state {
        Some(State::Exited { out_of_memory: true, .. }) => format!("{name} ran out of memory"),
        Some(State::Exited { code, .. }) => format!("{name} exited with code {code}"),
        Some(State::Unhealthy(probe)) => format!("{name} is unhealthy: {}", probe.trim()),
        Some(State::Starting(_) | State::Ready) => format!("{name} is not ready"),
        None => format!("{name} was removed"),
    }
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const MOST_LISTED: usize = 6;
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    match names.len().saturating_sub(MOST_LISTED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..MOST_LISTED].join(", ")),
    }
}
