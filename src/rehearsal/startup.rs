//! Starts a compose project and waits until it is ready, or can say which container is not.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, timeout_at};

use super::health::HealthChecks;
use super::start_order::{Condition, StartOrder};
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
    order: StartOrder,
    checks: HealthChecks,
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
        let (compose, order) = (Compose::find().await?, StartOrder::of(plan));
        Ok(Self { engine, compose, name, files: vec![file], may_exit, order, checks: HealthChecks::default() })
    }

    /// A container that finished its job counts as ready.
    pub async fn state(&self, container: &Container) -> Result<Option<State>> {
        let state = self.checked_state(container).await?;
        Ok(if self.has_finished(container, &state) { Some(State::Ready) } else { state })
    }

    pub fn has_finished(&self, container: &Container, state: &Option<State>) -> bool {
        matches!(state, Some(State::Exited { code: 0, .. })) && self.may_exit.contains(&container.service)
    }

    async fn checked_state(&self, container: &Container) -> Result<Option<State>> {
        Ok(match self.engine.state(container).await? {
            Some(State::Unchecked(check)) => Some(self.checks.state(&self.engine, container, &check).await),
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
        self.compose.run(&self.engine, &self.name, &self.files, arguments).await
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

    /// Starts the containers, each once its dependencies allow, and waits until all are healthy.
    pub async fn start(&self, deadline: Instant, step: &dyn Step) -> Result<Option<NotReady>> {
        let mut awaited = Vec::new();
        if let Ok(outcome) = timeout_at(deadline, self.start_in_order(&mut awaited, step)).await {
            return outcome;
        }
        let probes = awaited.iter().filter(|(_, probe)| !probe.trim().is_empty()).take(3);
        let probes: String =
            probes.map(|(name, probe)| format!("\n{name}'s healthcheck says: {}", probe.trim())).collect();
        let services: Vec<String> = awaited.into_iter().map(|(name, _)| name).collect();
        Ok(Some(NotReady { reason: format!("time ran out waiting for {}{probes}", list(&services)), services }))
    }

    /// Keeps in `awaited` the services that it is waiting for, each with what its healthcheck last said.
    async fn start_in_order(&self, awaited: &mut Vec<(String, String)>, step: &dyn Step) -> Result<Option<NotReady>> {
        let (mut order, mut states) = (self.order.clone(), Vec::new());
        let mut has_settled = self.may_exit.is_empty();
        loop {
            let next = order.take_next(|service, condition| is_met(&states, service, condition));
            let mut launched = Ok(());
            if !next.is_empty() {
                *awaited = next.iter().map(|name| (name.clone(), String::new())).collect();
                launched = self.launch(&next).await;
            }
            let mut containers = self.containers().await?;
            containers.retain(|container| order.has_started(&container.service));
            let found = try_join_all(containers.iter().map(|container| self.checked_state(container))).await?;
            states = containers.into_iter().zip(found).collect();
            if let Some(not_ready) = self.first_failure(&states, &order).await? {
                return Ok(Some(not_ready));
            }
            launched?;

            *awaited = still_awaited(&states, &order);
            if awaited.is_empty() && order.is_done() {
                // Without a healthcheck a container is ready at once, even one that is about to fail.
                if std::mem::replace(&mut has_settled, true) {
                    return Ok(None);
                }
                sleep(SETTLING_TIME).await;
            } else if order.clone().take_next(|service, condition| is_met(&states, service, condition)).is_empty() {
                step.set_status(&format!("waiting for {}", list(awaited.iter().map(|(name, _)| name))));
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    async fn launch(&self, services: &[String]) -> Result<()> {
        let flags = ["up", "--detach", "--no-build", "--no-deps", "--remove-orphans"];
        self.compose(&flags.into_iter().chain(services.iter().map(String::as_str)).collect::<Vec<_>>()).await
    }

    async fn first_failure(&self, states: &States, order: &StartOrder) -> Result<Option<NotReady>> {
        for (container, state) in states {
            let (name, dependent) = (&container.service, order.awaiting(&container.service, Condition::Healthy));
            let reason = match (state, dependent) {
                (Some(State::Ready), Some(dependent)) if !self.engine.has_healthcheck(container).await? => {
                    format!("{dependent} waits for {name} to be healthy, and {name} has no healthcheck")
                }
                (Some(State::Ready | State::Starting(_)), _) => continue,
                (_, None) if self.has_finished(container, state) => continue,
                _ => failure(container, state.clone()),
            };
            return Ok(Some(NotReady { reason, services: vec![name.clone()] }));
        }
        Ok(None)
    }
}

/// The containers of the services that have been started.
type States = [(Container, Option<State>)];

fn is_met(states: &States, service: &str, condition: Condition) -> bool {
    let mut of_service = states.iter().filter(|(container, _)| container.service == service);
    of_service.all(|(_, state)| match condition {
        Condition::Started => true,
        Condition::Healthy => *state == Some(State::Ready),
        Condition::Completed => matches!(state, Some(State::Exited { code: 0, .. })),
    })
}

fn still_awaited(states: &States, order: &StartOrder) -> Vec<(String, String)> {
    let awaited = states.iter().filter_map(|(container, state)| match state {
        Some(State::Starting(probe)) => Some((container.service.clone(), probe.clone())),
        Some(State::Ready) if order.awaiting(&container.service, Condition::Completed).is_some() => {
            Some((container.service.clone(), String::new()))
        }
        _ => None,
    });
    awaited.collect()
}

/// What is wrong with a container that should be running.
pub fn failure(container: &Container, state: Option<State>) -> String {
    let name = &container.service;
    match state {
        Some(State::Exited { out_of_memory: true, .. }) => format!("{name} ran out of memory"),
        Some(State::Exited { code, .. }) => format!("{name} exited with code {code}"),
        Some(State::Unhealthy(probe)) if probe.trim().is_empty() => format!("{name} is unhealthy"),
        Some(State::Unhealthy(probe)) => format!("{name} is unhealthy: {}", probe.trim()),
        Some(State::Starting(_) | State::Unchecked(_) | State::Ready) => format!("{name} is not ready"),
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
