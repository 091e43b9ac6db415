//! From the words of a target to services.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::Timeline;
use super::roles::ROLE_PATIENCE;
use crate::backend::Cluster;
use crate::base::error::{Error, Result};
use crate::record::SkipReason;
use crate::schedule::{Fault, Names, Node, Target};

impl<C: Cluster> Timeline<'_, C> {
    /// The services to hit, or why there are none.
    pub(super) async fn aim(&self, fault: &Fault) -> Result<Result<Vec<String>, SkipReason>> {
        let mut pool = self.pool(fault);
        if pool.is_empty() {
            let among = fault.among.as_deref().unwrap_or("this topology");
            let groups = BTreeSet::from_iter(self.inventory().nodes.iter().map(|node| &node.group));
            return Err(Error::input(format!("no service of {among} gets faults")).suggest(among, groups));
        }
        // A draw passes over those that cannot be hit alone. If that is everyone, the injector says why.
        let injector = self.injector.lock().await;
        let mut open = pool.clone();
        open.retain(|node| {
            injector.sharing.first_spared(&injector.reach(fault, std::slice::from_ref(node), &self.nodes)).is_none()
        });
        drop(injector);
        if !open.is_empty() {
            pool = open;
        }
        let (mut services, mut reason) = (IndexSet::new(), SkipReason::TargetsFinished);
        for target in fault.target.as_slice() {
            if let Some(count) = self.share(target, pool.len()) {
                if count < pool.len() {
                    self.random.borrow_mut().shuffle(&mut pool);
                }
                services.extend(pool[..count].iter().cloned());
            } else if let Ok(named) = self.named_services(target.word()) {
                if named.is_empty() {
                    reason = SkipReason::FollowsSkipped;
                }
                services.extend(named);
            } else {
                self.check_role(target.word())?;
                let patience = if fault.is_optional { ROLE_PATIENCE / 10 } else { ROLE_PATIENCE };
                services.extend(self.await_role(target.word(), &pool, patience).await);
                reason = SkipReason::NobodyHas { role: target.word().into() };
            }
        }
        // Healing would run a finished job again.
        services.retain(|service| !self.nodes.borrow().finished.contains(service));
        Ok(if services.is_empty() { Err(reason) } else { Ok(services.into_iter().collect()) })
    }

    /// A service may itself be called `one`.
    fn share(&self, target: &Target, size: usize) -> Option<usize> {
        target.share_of(size).filter(|_| self.run.plan.services_called(target.word()).next().is_none())
    }

    /// The services that `fault` names or may draw. Who will have a role cannot be known beforehand.
    pub(super) fn within_reach(&self, fault: &Fault) -> Vec<String> {
        let reach = |target: &Target| match self.share(target, 1) {
            Some(_) => self.pool(fault),
            None => self.run.plan.services_called(target.word()).map(|service| service.name.clone()).collect(),
        };
        fault.target.as_slice().iter().flat_map(reach).collect()
    }

    pub(super) fn pool(&self, fault: &Fault) -> Vec<String> {
        let is_among = |node: &&Node| {
            let is_replica =
                |among| self.run.plan.service(&node.name).is_some_and(|own| own.replica_of.as_ref() == Some(among));
            fault.among.as_ref().is_none_or(|among| *among == node.group || is_replica(among))
        };
        self.inventory().nodes.iter().filter(is_among).map(|node| node.name.clone()).collect()
    }

    /// A service, its replicas, or those that the fault with this id hit.
    pub(super) fn named_services(&self, name: &str) -> Result<Vec<String>> {
        match self.hit.borrow().get(name) {
            Some(services) => Ok(services.clone()),
            None => {
                self.node_for(name)?;
                Ok(self.run.plan.services_called(name).map(|service| service.name.clone()).collect())
            }
        }
    }

    /// What a `wait` watches: the named services or else all, less the exceptions.
    pub(super) fn watched(&self, service: Option<&Names>, except: Option<&Names>) -> Result<Vec<String>> {
        let resolve = |names: &Names| {
            let lists: Result<Vec<_>> = names.as_slice().iter().map(|name| self.named_services(name)).collect();
            lists.map(|lists| lists.concat())
        };
        let mut services = service.map_or_else(|| Ok(self.inventory().running.clone()), resolve)?;
        let exceptions = except.map_or(Ok(Vec::new()), resolve)?;
        services.retain(|service| !exceptions.contains(service));
        Ok(services)
    }
}
