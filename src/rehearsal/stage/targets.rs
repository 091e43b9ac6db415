//! From the words of a target to services.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{POLL_INTERVAL, Stage};
use crate::error::{Error, Result};
use crate::rehearsal::schedule::{EVERYTHING, Fault, Target};

/// Long enough for an election.
const ROLE_PATIENCE: Duration = Duration::from_secs(30);

impl Stage<'_> {
    /// `None` if the target is a role that nobody takes in time.
    pub(super) async fn aim(&self, fault: &Fault) -> Result<Option<Vec<String>>> {
        let nodes = &self.inventory.nodes;
        let mut pool = self.pool(fault);
        if pool.is_empty() {
            let among = fault.among.as_deref().unwrap_or("this topology");
            return Err(Error::input(format!("no service of {among} gets faults"))
                .suggest(among, std::collections::BTreeSet::from_iter(nodes.iter().map(|node| &node.group))));
        }

        let mut services = Vec::new();
        for name in fault.target.names() {
            let count = match name.as_str() {
                _ if self.inventory.containers.contains_key(name) => None,
                "one" => Some(1),
                "minority" => Some(((pool.len() - 1) / 2).max(1)),
                "majority" => Some(pool.len() / 2 + 1),
                EVERYTHING => Some(pool.len()),
                _ => None,
            };
            if let Some(count) = count {
                if count < pool.len() {
                    self.random.borrow_mut().shuffle(&mut pool);
                }
                services.extend_from_slice(&pool[..count]);
            } else if let Ok(named) = self.named_services(name) {
                services.extend(named);
            } else {
                self.check_role(name)?;
                services.extend(self.await_role(name, &pool, ROLE_PATIENCE).await);
            }
        }
        let services: indexmap::IndexSet<String> = services.into_iter().collect();
        Ok((!services.is_empty()).then(|| services.into_iter().collect()))
    }

    /// The services that `fault` names or may draw. Who will have a role cannot be known beforehand.
    pub(super) fn within_reach(&self, fault: &Fault) -> Vec<String> {
        let reach = |name: &String| match name.as_str() {
            _ if self.inventory.containers.contains_key(name) => vec![name.clone()],
            "one" | "minority" | "majority" | EVERYTHING => self.pool(fault),
            _ => Vec::new(),
        };
        fault.target.names().iter().flat_map(reach).collect()
    }

    fn pool(&self, fault: &Fault) -> Vec<String> {
        let is_among = |group: &String| fault.among.as_ref().is_none_or(|among| among == group);
        self.inventory.nodes.iter().filter(|node| is_among(&node.group)).map(|node| node.name.clone()).collect()
    }

    /// A service, or those that the fault with this id hit.
    pub(super) fn named_services(&self, name: &str) -> Result<Vec<String>> {
        let hit = self.with_spans(|spans| {
            spans.iter().rfind(|span| span.id.as_deref() == Some(name)).map(|span| span.services.clone())
        });
        hit.map_or_else(|| Ok(vec![self.container(name)?.service.clone()]), Ok)
    }

    /// What a `wait` watches: the named services or else all, less the exceptions.
    pub(super) fn watched(&self, service: Option<&Target>, except: Option<&Target>) -> Result<Vec<String>> {
        let resolve = |target: &Target| {
            Ok::<_, Error>(
                target.names().iter().map(|name| self.named_services(name)).collect::<Result<Vec<_>>>()?.concat(),
            )
        };
        let mut services = service.map_or_else(|| Ok(self.inventory.containers.keys().cloned().collect()), resolve)?;
        let exceptions = except.map_or(Ok(Vec::new()), resolve)?;
        services.retain(|service| !exceptions.contains(service));
        Ok(services)
    }

    pub(super) fn check_role(&self, role: &str) -> Result<()> {
        let roles = &self.setting.plan.probes.role_names;
        if roles.iter().any(|known| known == role) {
            return Ok(());
        }
        let known = roles.iter().chain(self.inventory.containers.keys());
        Err(Error::input(format!(
            "`{role}` is not a service, a fault's id, or one of the topology's `probes.role_names`"
        ))
        .suggest(role, known))
    }

    /// Of two that claim a role, the later claim is the one to believe.
    pub(super) async fn await_role(&self, role: &str, among: &[String], patience: Duration) -> Option<String> {
        let deadline = Instant::now() + patience;
        let holder = || {
            let (roles, disturbances) = (self.roles.borrow(), self.disturbances.borrow());
            let claims = among.iter().filter(|name| !disturbances.unavailable.contains(*name));
            let claims = claims
                .filter_map(|name| roles.get(name).filter(|(held, _)| held == role).map(|(_, since)| (name, *since)));
            claims.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(name, _)| name.clone())
        };
        while holder().is_none() && Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
        }
        holder()
    }
}
