//! The links that the active network faults act on.

use std::cell::RefCell;

use indexmap::IndexSet;

use super::Injector;
use crate::backend::{Cluster, LinkFault};
use crate::base::error::Result;
use crate::plan::Service;
use crate::run::availability::Availability;
use crate::run::links::{self, Links};
use crate::schedule::{Effect, Fault};

impl<C: Cluster> Injector<'_, C> {
    pub(super) fn wanted_links(&self, nodes: &RefCell<Availability>) -> Vec<LinkFault> {
        let mut wanted = Vec::new();
        for (fault, injection) in self.injections.iter().enumerate().filter(|(_, it)| !it.targets.is_empty()) {
            if let Effect::Network(effect) = injection.fault.effect {
                let links = self.links(&injection.fault, &injection.targets, nodes).into_iter();
                wanted.extend(links.map(|(receiver, senders)| LinkFault { fault, receiver, senders, effect }));
            }
        }
        wanted
    }

    /// Between the owners of addresses. An address that a fault-free node has is left out, unless `fault` names that node.
    pub(super) fn links(&self, fault: &Fault, targets: &[String], nodes: &RefCell<Availability>) -> Links {
        let Effect::Network(effect) = fault.effect else { return Links::new() };
        let is_spared = |service: &&Service| !service.faults && !nodes.borrow().finished.contains(&service.name);
        let spared = self.owners(self.plan.services.iter().filter(is_spared).map(|service| &service.name));
        let mut everyone = self.owners(self.conditions.keys());
        everyone.retain(|owner| !spared.contains(owner));
        let everyone = self.owners(everyone.iter().chain(&fault.clients.inside).chain(&fault.clients.outside));
        links::affected(effect, &self.owners(targets.iter().chain(&fault.clients.inside)), &everyone)
    }

    /// So that `fault`, if it is a network fault, takes only milliseconds when its time comes.
    pub async fn prepare(&self, fault: &Fault) -> Result<()> {
        let nodes = self.conditions.keys().chain(&fault.clients.inside).chain(&fault.clients.outside);
        if matches!(fault.effect, Effect::Network(_)) {
            self.await_stops(|_| true).await;
            self.cluster.prepare_links(&self.owners(nodes)).await?;
        }
        Ok(())
    }

    fn owners<'n>(&self, nodes: impl Iterator<Item = &'n String>) -> Vec<String> {
        Vec::from_iter(nodes.map(|node| self.sharing.network_owner(node)).collect::<IndexSet<_>>())
    }
}
