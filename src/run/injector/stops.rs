//! Stopping nodes. Their peers notice long before the engine has finished, and the next fault may be aimed at
//! that moment, so faults of other nodes do not wait for it.

use std::cell::RefCell;

use tokio::sync::MutexGuard;
use tokio_util::sync::CancellationToken;

use super::{Injector, statuses};
use crate::backend::{Cluster, Status};
use crate::base::error::Result;
use crate::run::availability::Availability;

impl<C: Cluster> Injector<'_, C> {
    /// Settles a fault that stops `services`, and leaves the injector free meanwhile. Returns how it left them.
    pub(super) async fn stop_meanwhile<'g>(
        mut this: MutexGuard<'g, Self>,
        services: &[String],
        nodes: &RefCell<Availability>,
    ) -> Result<(MutexGuard<'g, Self>, Vec<Status>)> {
        let (injector, cluster, is_over) = (MutexGuard::mutex(&this), this.cluster, CancellationToken::new());
        let stopping = this.change_all(nodes);
        this.conditions = this.wanted_conditions();
        this.stops.extend(services.iter().map(|node| (node.clone(), is_over.clone())));
        drop(this);
        let after = {
            let _until_here = is_over.drop_guard();
            stopping.await?;
            statuses(cluster, services).await?
        };
        let mut this = injector.lock().await;
        this.settle(nodes).await?;
        Ok((this, after))
    }

    pub(super) async fn await_stops(&self, is_meant: impl Fn(&String) -> bool) {
        for (_, is_over) in self.stops.iter().filter(|(node, _)| is_meant(node)) {
            is_over.cancelled().await;
        }
    }
}
