//! Disk faults, which change a node's files.

use std::cell::RefCell;

use super::Injector;
use crate::backend::{Action, Cluster};
use crate::base::error::Result;
use crate::record::Event;
use crate::run::availability::Availability;
use crate::schedule::{Damage, DiskFault};

impl<C: Cluster> Injector<'_, C> {
    /// Returns what it changed, if anything.
    pub(super) async fn damage(
        &self,
        fault: &DiskFault,
        services: &[String],
        nodes: &RefCell<Availability>,
    ) -> Result<Option<String>> {
        let is_harmful = match fault.damage {
            Damage::Snapshot(_) => false,
            // To wipe everything everywhere is only to start afresh.
            Damage::Wipe => {
                fault.is_live
                    || fault.path.is_some()
                    || self.plan.faults.path.is_some()
                    || services.len() < self.conditions.len()
            }
            _ => true,
        };
        let mut details = Vec::new();
        for (position, node) in services.iter().enumerate() {
            let fault = fault.for_target(position, services.len(), &self.plan.faults)?;
            // A running program may fail on the damage before we hear that it is done.
            let mark_damaged = || {
                if is_harmful && nodes.borrow_mut().damaged.insert(node.clone()) {
                    self.recorder.emit(Event::NodeDamaged { service: node.clone() });
                }
            };
            if fault.is_live {
                mark_damaged();
            }
            if let Some(changed) = self.damage_one(node, &fault).await.map_err(|error| error.within(node))? {
                mark_damaged();
                details.push(format!("{node}: {changed}"));
            }
        }
        Ok((!details.is_empty()).then(|| details.join("; ")))
    }

    /// Damage would wait for a stalled disk like any other write.
    async fn damage_one(&self, node: &str, fault: &DiskFault) -> Result<Option<String>> {
        if !self.conditions[node].is_stalled {
            return self.cluster.damage(node, fault).await;
        }
        self.cluster.act(node, Action::StallDisk(false)).await?;
        let changed = self.cluster.damage(node, fault).await;
        self.cluster.act(node, Action::StallDisk(true)).await.and(changed)
    }
}
