//! Starts the cluster, and waits for `setup_complete`.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{POLL_INTERVAL, QUICK_POLL, Timeline};
use crate::backend::{Cluster, Health, NotReady};
use crate::base::error::Result;
use crate::plan::WORKLOAD;
use crate::record::Event;

/// How long a node with a restart policy may lie exited before the engine is taken to have given up.
const RESTART_PATIENCE: Duration = Duration::from_secs(3);

impl<C: Cluster> Timeline<'_, C> {
    /// Returns whether testing can start. As on Antithesis, it does not wait for health that nothing depends on.
    pub async fn start(&self) -> Result<bool> {
        let whose = if self.has_turn.is_cancelled() { "the" } else { "the next timeline's" };
        let task = self.run.progress.begin(&format!("Starting {whose} topology"), None);
        let come_up = async {
            let not_ready = self.cluster.start().await?;
            task.set_status("waiting for setup_complete");
            while not_ready.is_none() && !self.heard.borrow().is_set_up {
                sleep(QUICK_POLL).await;
            }
            Ok(not_ready)
        };
        let watched = async {
            tokio::select! {
                not_ready = come_up => not_ready,
                dead = self.first_dead_node() => dead.map(Some),
            }
        };
        let not_ready = match timeout(self.run.limits.setup, watched).await {
            Ok(not_ready) => not_ready?,
            Err(_) => Some(self.why_late().await?),
        };
        let has_started = not_ready.is_none();
        self.emit(match not_ready {
            Some(NotReady { reason, nodes }) => {
                Event::StartFailed { service: nodes.into_iter().next().unwrap_or_default(), reason }
            }
            None => Event::TestingStarted,
        });
        Ok(has_started)
    }

    /// Waits for a node that has exited and will not come back.
    async fn first_dead_node(&self) -> Result<NotReady> {
        let mut exited_since = HashMap::new();
        loop {
            sleep(POLL_INTERVAL).await;
            let suspects = &self.nodes.borrow().exited - &self.nodes.borrow().finished;
            exited_since.retain(|node, _| suspects.contains(node));
            for node in suspects {
                let health = self.cluster.health(&node).await?;
                if !matches!(health, Health::Exited { .. } | Health::Removed) {
                    exited_since.remove(&node);
                    continue;
                }
                let may_restart = self.run.plan.service(&node).is_some_and(|service| service.has_restart_policy());
                let since = exited_since.entry(node.clone()).or_insert_with(Instant::now);
                if !may_restart || since.elapsed() > RESTART_PATIENCE {
                    return Ok(NotReady { reason: health.complaint(&node), nodes: vec![node] });
                }
            }
        }
    }

    async fn why_late(&self) -> Result<NotReady> {
        let (mut awaited, mut unstarted) = (Vec::new(), Vec::new());
        for node in self.run.plan.services.iter().map(|service| service.name.clone()) {
            match self.cluster.health(&node).await? {
                Health::Starting(said) | Health::Unhealthy(said) => awaited.push((node, said)),
                Health::NotStarted => unstarted.push((node, String::new())),
                _ => {}
            }
        }
        Ok(match [awaited, unstarted].into_iter().find(|nodes| !nodes.is_empty()) {
            Some(nodes) => NotReady::late(nodes),
            None => NotReady {
                reason:
                    "every container is up, but none emitted setup_complete, so Antithesis would never start testing"
                        .into(),
                nodes: vec![WORKLOAD.into()],
            },
        })
    }
}
