//! How each fault is done to a container: by the engine, or by an agent inside the container's namespaces.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::engine::{Container, CpuLimit, Labels, Sharing};
use super::isolation::{CLOCK_FOLDER, RUN_LABEL, SHARED_FOLDER};
use super::sandbox::Sandbox;
use crate::backend::{Action, LinkFault};
use crate::base::error::Result;
use crate::base::tree::{Entry, Tree};
use crate::schedule::{DiskFault, Effect, NetworkFault, WrittenFault};

const STOP_GRACE_SECONDS: i32 = 15;

#[derive(Default)]
pub struct InPlaceFaults {
    /// The limit that each throttled node had of its own.
    own_cpu_limits: HashMap<String, CpuLimit>,
    /// By fault and node: the job that an agent is holding in place there.
    agents: BTreeMap<(usize, String), (Value, Container)>,
}

impl Sandbox<'_> {
    pub(super) async fn act_on(&self, container: &Container, action: Action) -> Result<()> {
        let (engine, node) = (self.engine(), &container.service);
        if matches!(action, Action::Start | Action::Stop | Action::Kill) {
            // An agent lives in its node's network namespace, which a stop destroys.
            let leaving: Vec<_> =
                self.faults.borrow_mut().agents.extract_if(.., |(_, other), _| other == node).collect();
            try_join_all(leaving.iter().map(|(_, (_, agent))| engine.remove_container(&agent.id))).await?;
        }
        match action {
            Action::Start => engine.start(container).await,
            Action::Stop => engine.stop(std::slice::from_ref(container), STOP_GRACE_SECONDS).await,
            Action::Kill => engine.kill(container).await,
            Action::Pause => engine.set_paused(container, true).await,
            Action::Resume => engine.set_paused(container, false).await,
            Action::LimitCpu(percent) => {
                let current = engine.cpu_limit(container).await?;
                let own = *self.faults.borrow_mut().own_cpu_limits.entry(node.clone()).or_insert(current);
                engine.set_cpu_limit(container, percent.map_or(own, |percent| own.at_most(percent))).await
            }
            Action::MoveClock { milliseconds } => {
                let offset = Tree::from_iter([(node, Entry::text(format!("{milliseconds}\n")))]);
                engine.upload(&self.collector()?.id, CLOCK_FOLDER, &offset).await
            }
        }
    }

    pub(super) async fn settle_agents(&self, links: &[LinkFault]) -> Result<BTreeSet<usize>> {
        // Addresses are read anew each time, since a restart may change one that is not pinned.
        let mut addresses = HashMap::new();
        for node in links.iter().flat_map(|link| link.senders.iter().chain([&link.receiver])).collect::<BTreeSet<_>>() {
            addresses.insert(node, self.engine().addresses(self.container(node)?).await?);
        }
        let mut wanted = BTreeMap::new();
        for LinkFault { fault, receiver, senders, effect } in links {
            let peers: Vec<&String> = senders.iter().flat_map(|sender| &addresses[sender]).collect();
            if !addresses[receiver].is_empty() && !peers.is_empty() {
                wanted.insert((*fault, receiver.clone()), network_job(*fault, *effect, &peers));
            }
        }

        let is_outdated = |key: &(usize, String), (job, _): &mut (Value, Container)| wanted.get(key) != Some(job);
        let outdated: Vec<_> = self.faults.borrow_mut().agents.extract_if(.., is_outdated).collect();
        try_join_all(outdated.iter().map(|(_, (_, agent))| self.helper.stop(agent))).await?;
        wanted.retain(|key, _| !self.faults.borrow().agents.contains_key(key));
        let start = async |(key, job): ((usize, String), Value)| -> Result<()> {
            let agent = self.helper.start(&job, Sharing::Network(self.container(&key.1)?)).await?;
            self.faults.borrow_mut().agents.insert(key, (job, agent));
            Ok(())
        };
        try_join_all(wanted.into_iter().map(start)).await?;
        Ok(self.faults.borrow().agents.keys().map(|(fault, _)| *fault).collect())
    }

    /// The agent sees only the volumes that this run created, so no path can lead it to anyone's real files.
    pub(super) async fn damage_volumes(&self, container: &Container, fault: &DiskFault) -> Result<Option<String>> {
        let own = self.engine().volumes(&Labels::default().with(RUN_LABEL, &self.project.name)).await?;
        let mut volumes = self.engine().mounted_volumes(container).await?;
        volumes.retain(|(volume, folder)| own.contains(volume) && folder != SHARED_FOLDER);
        let mut job = json!(WrittenFault::of_effect(Effect::Disk(fault.clone())));
        job["do"] = "disk".into();
        job["service"] = container.service.as_str().into();
        job["folders"] = volumes.iter().map(|(_, folder)| folder.as_str()).collect();
        let changed = self.helper.run(&job, Sharing::Volumes(&volumes)).await?;
        Ok(Some(changed).filter(|changed| !changed.is_empty()))
    }
}

fn network_job(number: usize, effect: NetworkFault, peers: &[&String]) -> Value {
    let mut job = match effect {
        NetworkFault::Partition(_) => json!({"do": "drop", "percent": 100}),
        NetworkFault::Loss { percent } => json!({"do": "drop", "percent": percent}),
        NetworkFault::Congestion { kilobytes_per_second } => {
            json!({"do": "hold", "rate": 1000 * u64::from(kilobytes_per_second)})
        }
        NetworkFault::Delay { by, jitter } => {
            json!({"do": "hold", "delay": by.as_secs_f64(), "jitter": jitter.as_secs_f64()})
        }
    };
    job["number"] = number.into();
    job["peers"] = json!(peers);
    job
}
