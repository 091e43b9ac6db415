//! What a standing cluster's nodes are doing.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::Standing;
use crate::backend::docker::HealthChecks;
use crate::backend::docker::engine::{Container, Exec};
use crate::backend::{Health, Status, whole_lines};
use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::plan::Plan;

const PROBE_PATIENCE: Duration = Duration::from_secs(5);
/// What a terminal turns into SIGINT and SIGQUIT.
const SIGNAL_KEYS: [u8; 2] = [0x03, 0x1c];
const TIME_TO_END: Duration = Duration::from_millis(300);

#[derive(Serialize)]
pub struct NodeState {
    pub service: String,
    pub container: String,
    /// `healthy`, `running`, `starting`, `unhealthy`, `paused`, `created` or `exited`.
    pub state: &'static str,
    pub exit_code: Option<i64>,
    /// What the roles probe says, or else what the topology does.
    pub role: Option<String>,
    pub addresses: Vec<String>,
}

impl Standing {
    /// In the plan's order. Without a plan there are no roles.
    pub async fn nodes(&self, plan: Option<&Plan>, progress: &dyn Progress) -> Result<Vec<NodeState>> {
        let checks = HealthChecks::default();
        let states = try_join_all(self.containers.iter().map(|container| self.state_of(container, &checks)));
        let Some(plan) = plan else { return states.await };
        let (states, mut roles) = tokio::join!(states, self.roles(plan));
        let mut states = states?;
        if roles.is_empty() && plan.probes.roles.is_some() {
            progress.warn("the roles probe showed no service's role");
        }
        let mut planned = plan.clone();
        planned.split_replicas();
        for node in &mut states {
            node.role = roles.remove(&node.service).or_else(|| planned.service(&node.service)?.role.clone());
        }
        states.sort_by_cached_key(|node| planned.services.iter().position(|service| service.name == node.service));
        Ok(states)
    }

    async fn state_of(&self, container: &Container, checks: &HealthChecks) -> Result<NodeState> {
        let engine = &self.engine;
        let (state, exit_code) = match checks.health(engine, container).await? {
            Health::Ready if engine.has_healthcheck(container).await? => ("healthy", None),
            Health::Ready => ("running", None),
            Health::Starting(_) if engine.status(container).await? == Status::Paused => ("paused", None),
            Health::Starting(_) => ("starting", None),
            Health::Unhealthy(_) => ("unhealthy", None),
            Health::NotStarted => ("created", None),
            Health::Exited { code, .. } => ("exited", Some(code)),
            Health::Removed => ("exited", None),
        };
        let addresses = engine.presence(container).await?.map(|presence| presence.addresses).unwrap_or_default();
        let service = container.service.clone();
        Ok(NodeState { service, container: container.name.clone(), state, exit_code, role: None, addresses })
    }

    /// By service, as far as the probe will say.
    pub async fn roles(&self, plan: &Plan) -> HashMap<String, String> {
        let mut roles = HashMap::new();
        if let (Some(words), Ok(container)) = (plan.probes.roles(), self.container(plan.probes.service(), 1)) {
            let _ = self.read_roles(container, words, &mut roles).await;
        }
        roles
    }

    /// A probe may go on for ever. It has said all once it has named a service for the second time, and the others
    /// have had a moment. It runs on a terminal because that is the only way to signal it.
    async fn read_roles(
        &self,
        container: &Container,
        words: Vec<String>,
        roles: &mut HashMap<String, String>,
    ) -> Result<()> {
        let exec = Exec { words, has_input: true, has_terminal: true, ..Exec::default() };
        let mut probe = self.engine.start_exec(container, exec).await?;
        let (mut deadline, mut pending) = (Instant::now() + PROBE_PATIENCE, Vec::new());
        while let Ok(next) = timeout_at(deadline, probe.output.try_next()).await {
            let next = next?;
            for line in whole_lines(&mut pending, next.as_ref().map_or(b"\n", |(_, chunk)| chunk)) {
                let Some((service, role)) = line.trim().split_once(' ') else { continue };
                let is_known = self.containers.iter().any(|container| container.service == service);
                if is_known && roles.insert(service.into(), role.into()).is_some() {
                    deadline = deadline.min(Instant::now() + TIME_TO_END / 3);
                }
            }
            if next.is_none() {
                return Ok(());
            }
        }
        for key in SIGNAL_KEYS {
            let _ = probe.input.write_all(&[key]).await;
            if timeout(TIME_TO_END, probe.output.by_ref().count()).await.is_ok() {
                break;
            }
        }
        Ok(())
    }
}
