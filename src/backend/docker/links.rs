//! Network faults. Each node that has had one keeps an agent in its network namespace.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::engine::{Container, Presence, Sharing};
use super::helper::Helper;
use super::resident::Resident;
use super::sandbox::Sandbox;
use crate::backend::LinkFault;
use crate::base::error::Result;
use crate::schedule::NetworkFault;

pub struct LinkAgent {
    resident: Resident,
    /// Which start of its node it belongs to.
    since: String,
    /// `None` while that is not known.
    jobs: Option<Vec<Value>>,
}

impl LinkAgent {
    pub async fn start(helper: &Helper, node: &Container, since: &str) -> Result<Self> {
        let resident = helper.start_resident(&json!({"do": "keep_links"}), Sharing::Network(node)).await?;
        Ok(Self { resident, since: since.into(), jobs: None })
    }

    pub async fn set(&mut self, jobs: Vec<Value>) -> Result<()> {
        if self.jobs.as_ref() != Some(&jobs) {
            self.jobs = None;
            self.resident.ask(json!({"jobs": jobs})).await?;
            self.jobs = Some(jobs);
        }
        Ok(())
    }

    pub async fn remove(self) -> Result<()> {
        self.resident.remove().await
    }
}

impl Sandbox<'_> {
    /// Returns the faults that are in place somewhere.
    pub(super) async fn settle_links(&self, links: &[LinkFault]) -> Result<BTreeSet<usize>> {
        let is_busy = |agent: &Option<LinkAgent>| agent.as_ref().is_some_and(|it| it.jobs != Some(Vec::new()));
        let mut involved =
            BTreeSet::from_iter(links.iter().flat_map(|link| link.senders.iter().chain([&link.receiver])));
        for (name, node) in self.nodes.get().into_iter().flatten() {
            involved.extend(is_busy(&*node.link_agent.lock().await).then_some(name));
        }
        // These are read anew each time, since a restart may change an address that is not pinned.
        let look = async |node| self.engine().presence(self.container(node)?).await;
        let found = try_join_all(involved.iter().map(|node| look(node.as_str()))).await?;
        let present: HashMap<&String, Presence> =
            involved.into_iter().zip(found).filter_map(|(node, presence)| Some((node, presence?))).collect();

        let (mut jobs, mut in_place) =
            (BTreeMap::from_iter(present.keys().map(|node| (*node, Vec::new()))), BTreeSet::new());
        for LinkFault { fault, receiver, senders, effect } in links {
            let peers =
                Vec::from_iter(senders.iter().filter_map(|sender| present.get(sender)).flat_map(|it| &it.addresses));
            if let Some(jobs) = jobs.get_mut(receiver).filter(|_| !peers.is_empty()) {
                jobs.push(job(*fault, *effect, &peers));
                in_place.insert(*fault);
            }
        }
        let settle = async |(node, jobs): (&String, Vec<Value>)| {
            if jobs.is_empty() && self.node(node)?.link_agent.lock().await.is_none() {
                return Ok(());
            }
            self.set_jobs(node, &present[node], Some(jobs)).await
        };
        join_all(jobs.into_iter().map(settle)).await.into_iter().collect::<Result<()>>()?;
        Ok(in_place)
    }

    pub(super) async fn start_link_agents(&self, nodes: &[String]) -> Result<()> {
        let start = async |node: &String| match self.engine().presence(self.container(node)?).await? {
            Some(presence) => self.set_jobs(node, &presence, None).await,
            None => Ok(()),
        };
        try_join_all(nodes.iter().map(start)).await.map(drop)
    }

    /// Without `jobs`, it keeps those that it has.
    async fn set_jobs(&self, name: &str, presence: &Presence, jobs: Option<Vec<Value>>) -> Result<()> {
        let node = self.node(name)?;
        let mut slot = node.link_agent.lock().await;
        if let Some(stranded) = slot.take_if(|agent| agent.since != presence.since) {
            stranded.remove().await?;
        }
        let set = async {
            let agent = match &mut *slot {
                Some(agent) => agent,
                None => slot.insert(LinkAgent::start(&self.helper, &node.container, &presence.since).await?),
            };
            agent.set(jobs.or_else(|| agent.jobs.clone()).unwrap_or_default()).await
        };
        match set.await {
            // The node has crashed meanwhile, which the run will hear of.
            Err(_) if self.engine().presence(&node.container).await?.is_none_or(|now| now.since != presence.since) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// A stop destroys the namespace that it lives in.
    pub(super) async fn remove_link_agent(&self, node: &str) -> Result<()> {
        match self.node(node)?.link_agent.lock().await.take() {
            Some(agent) => agent.remove().await,
            None => Ok(()),
        }
    }
}

pub fn job(number: usize, effect: NetworkFault, peers: &[&String]) -> Value {
    let mut job = match effect {
        NetworkFault::Partition(_) => json!({"percent": 100}),
        NetworkFault::Loss { percent } => json!({"percent": percent}),
        NetworkFault::Congestion { kilobytes_per_second } => json!({"rate": 1000 * u64::from(kilobytes_per_second)}),
        NetworkFault::Delay { by, jitter } => json!({"delay": by.as_secs_f64(), "jitter": jitter.as_secs_f64()}),
    };
    job["number"] = number.into();
    job["peers"] = json!(peers);
    job
}
