//! Starts a compose project, and can say which container is not ready.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::time::{Instant, sleep, timeout_at};

use super::engine::{Compose, Container, Engine, Labels, PROJECT_LABEL};
use super::health::HealthChecks;
use super::start_order::{Condition, StartOrder};
use crate::backend::{Health, NotReady, short_list};
use crate::base::error::Result;
use crate::base::progress::{Silent, Task};
use crate::plan::Plan;
use crate::plan::compose::dependencies;

const SETTLING_TIME: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A compose project, and the means to drive it.
pub struct Project<'a> {
    pub engine: &'a Engine,
    compose: &'a Compose,
    plan: &'a Plan,
    pub name: String,
    pub files: Vec<PathBuf>,
    pub(super) checks: HealthChecks,
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    AllStarted,
    AllHealthy,
}

/// The containers of the services that have been started.
type States = [(Container, Health)];

impl<'a> Project<'a> {
    pub fn new(engine: &'a Engine, compose: &'a Compose, plan: &'a Plan, name: String, file: PathBuf) -> Self {
        Self { engine, compose, plan, name, files: vec![file], checks: HealthChecks::default() }
    }

    pub async fn health(&self, container: &Container) -> Result<Health> {
        self.checks.health(self.engine, container).await
    }

    pub fn labels(&self) -> Labels {
        Labels::default().with(PROJECT_LABEL, &self.name)
    }

    pub async fn containers(&self) -> Result<Vec<Container>> {
        self.engine.containers(&self.labels()).await
    }

    pub async fn compose(&self, arguments: &[&str]) -> Result<()> {
        self.compose.run(self.engine, &self.name, &self.files, arguments).await
    }

    /// Starts the containers, which have been created, each once its dependencies allow. It waits for no other health than that.
    pub async fn start(&self) -> Result<Option<NotReady>> {
        self.start_in_order(Goal::AllStarted, &mut Vec::new(), &Silent).await
    }

    pub async fn start_and_await_health(&self, deadline: Instant, task: &dyn Task) -> Result<Option<NotReady>> {
        let mut awaited = Vec::new();
        match timeout_at(deadline, self.start_in_order(Goal::AllHealthy, &mut awaited, task)).await {
            Ok(outcome) => outcome,
            Err(_) => Ok(Some(NotReady::late(awaited))),
        }
    }

    /// Keeps in `awaited` the services that it is waiting for, each with what its healthcheck last said.
    async fn start_in_order(
        &self,
        goal: Goal,
        awaited: &mut Vec<(String, String)>,
        task: &dyn Task,
    ) -> Result<Option<NotReady>> {
        let (mut order, mut states) = (StartOrder::of(self.plan), Vec::new());
        let mut has_settled = self.plan.services.iter().all(|service| !service.may_exit);
        loop {
            let next = order.take_next(|service, condition| is_met(&states, service, condition));
            let mut launched = Ok(());
            if !next.is_empty() {
                *awaited = next.iter().map(|name| (name.clone(), String::new())).collect();
                launched = self.launch(&next, goal).await;
            }
            if goal == Goal::AllStarted && order.is_done() && launched.is_ok() {
                return Ok(None);
            }
            let mut containers = self.containers().await?;
            containers.retain(|container| order.has_started(&container.service));
            let found = try_join_all(containers.iter().map(|container| self.health(container))).await?;
            states = containers.into_iter().zip(found).collect();
            if let Some(not_ready) = self.first_failure(goal, &states, &order).await? {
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
                task.set_status(&format!("waiting for {}", short_list(awaited.iter().map(|(name, _)| name))));
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    async fn launch(&self, services: &[String], goal: Goal) -> Result<()> {
        if goal == Goal::AllStarted && !services.iter().any(|name| self.needs_compose(name, services)) {
            let mut containers = self.containers().await?;
            containers.retain(|container| services.contains(&container.service));
            let started = join_all(containers.iter().map(|container| self.engine.start(container))).await;
            return started.into_iter().collect();
        }
        let flags = ["up", "--detach", "--no-build", "--no-deps", "--remove-orphans"];
        self.compose(&flags.into_iter().chain(services.iter().map(String::as_str)).collect::<Vec<_>>()).await
    }

    /// Whether Compose would do more than start it: run a hook, copy in a file, or put it after one of `others`.
    fn needs_compose(&self, service: &str, others: &[String]) -> bool {
        self.plan.service(service).map(|service| &service.definition).is_none_or(|definition| {
            ["configs", "post_start", "provider", "secrets"].iter().any(|key| !definition[key].is_null())
                || dependencies(definition).iter().any(|needed| others.contains(&needed.service))
        })
    }

    async fn first_failure(&self, goal: Goal, states: &States, order: &StartOrder) -> Result<Option<NotReady>> {
        for (container, health) in states {
            let name = &container.service;
            let (service, dependent) = (self.plan.service(name), order.awaiting(name, Condition::Healthy));
            let may_exit = service.is_some_and(|service| service.may_exit);
            let reason = match (health, dependent) {
                (Health::Ready, Some(dependent)) if !self.engine.has_healthcheck(container).await? => {
                    format!("{dependent} waits for {name} to be healthy, and {name} has no healthcheck")
                }
                (Health::NotStarted | Health::Starting(_) | Health::Ready, _) => continue,
                (Health::Unhealthy(_), None) if goal == Goal::AllStarted => continue,
                (Health::Exited { code: 0, .. }, None) if may_exit => continue,
                // Podman shows it as exited for a moment before it starts it again.
                (Health::Exited { .. }, _)
                    if goal == Goal::AllStarted && service.is_some_and(|service| service.has_restart_policy()) =>
                {
                    continue;
                }
                _ => health.complaint(name),
            };
            return Ok(Some(NotReady { reason, nodes: vec![name.clone()] }));
        }
        Ok(None)
    }
}

fn still_awaited(states: &States, order: &StartOrder) -> Vec<(String, String)> {
    let awaited = states.iter().filter_map(|(Container { service, .. }, health)| match health {
        Health::Starting(said) => Some((service.clone(), said.clone())),
        Health::NotStarted => Some((service.clone(), String::new())),
        Health::Ready if order.awaiting(service, Condition::Completed).is_some() => {
            Some((service.clone(), String::new()))
        }
        _ => None,
    });
    awaited.collect()
}

fn is_met(states: &States, service: &str, condition: Condition) -> bool {
    let mut of_service = states.iter().filter(|(container, _)| container.service == service);
    of_service.all(|(_, health)| match condition {
        Condition::Started => true,
        Condition::Healthy => *health == Health::Ready,
        Condition::Completed => matches!(health, Health::Exited { code: 0, .. }),
        Condition::Checked => !matches!(health, Health::NotStarted | Health::Starting(_)),
        Condition::Ended => matches!(health, Health::Exited { .. }),
    })
}
