//! Injects faults and heals them. It keeps the list of active faults, and after each change brings
//! every node to the state that the list calls for, so faults can overlap in any order.

mod helper;
mod links;
mod obstacles;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures_util::future::try_join_all;
pub use helper::Helper;
pub use obstacles::{obstacles_on_host, obstacles_to};
use serde_json::{Value, json};

use super::isolation::{CLOCK_FOLDER, RUN_LABEL};
use super::schedule::{Family, Fault, Kind};
use crate::engine::{Container, CpuLimit, Engine, Labels, Sharing};
use crate::error::{Error, Result};
use crate::tree::{Entry, Tree};

const STOP_GRACE_SECONDS: i32 = 15;

/// What the faults are doing to the nodes, for those who must tell a fault's effect from a failure.
#[derive(Default)]
pub struct Disturbances {
    /// Services whose next exit is our doing.
    pub being_stopped: BTreeSet<String>,
    /// Stopped or paused.
    pub unavailable: BTreeSet<String>,
    /// How often each has been stopped or paused.
    pub counts: HashMap<String, usize>,
    /// Services whose data we damaged, and which may rightly refuse to run.
    pub damaged: BTreeSet<String>,
}

struct Active {
    number: usize,
    fault: Fault,
    targets: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct NodeState {
    is_down: bool,
    is_paused: bool,
    cpu_percent: Option<u32>,
    clock_milliseconds: i128,
}

pub struct Injector<'a> {
    engine: &'a Engine,
    helper: &'a Helper,
    run: &'a str,
    /// Only the services that get faults. No other is ever touched.
    nodes: BTreeMap<String, (Container, NodeState)>,
    /// The limit that each throttled node had of its own.
    own_cpu_limits: HashMap<String, CpuLimit>,
    active: Vec<Active>,
    /// By fault and node: the job that an agent is holding in place there.
    agents: BTreeMap<(usize, String), (Value, Container)>,
    disturbances: &'a RefCell<Disturbances>,
}

impl<'a> Injector<'a> {
    pub fn new(
        engine: &'a Engine,
        helper: &'a Helper,
        run: &'a str,
        nodes: Vec<Container>,
        disturbances: &'a RefCell<Disturbances>,
    ) -> Self {
        let nodes =
            nodes.into_iter().map(|container| (container.service.clone(), (container, NodeState::default()))).collect();
        Self {
            engine,
            helper,
            run,
            nodes,
            own_cpu_limits: HashMap::new(),
            active: Vec::new(),
            agents: BTreeMap::new(),
            disturbances,
        }
    }

    /// `number` identifies this injection to [`Injector::heal`]. Returns any detail worth recording.
    pub async fn inject(&mut self, number: usize, fault: &Fault, targets: &[String]) -> Result<String> {
        if let Some(spared) = targets.iter().find(|name| !self.nodes.contains_key(*name)) {
            return Err(Error::input(format!("{spared} is fault-free, so no fault may be aimed at it")));
        }
        if fault.fault.family() == Family::Network && self.links(fault, targets).is_empty() {
            return Err(Error::input("it would touch no link between services that get faults"));
        }
        if fault.fault == Kind::Clock {
            self.check_clocks(targets).await?;
        }
        for name in targets.iter().filter(|_| fault.fault == Kind::Throttle) {
            if !self.own_cpu_limits.contains_key(name) {
                self.own_cpu_limits.insert(name.clone(), self.engine.cpu_limit(&self.nodes[name].0).await?);
            }
        }
        self.active.push(Active { number, fault: fault.clone(), targets: targets.to_vec() });
        self.settle().await?;
        match (fault.fault, fault.fault.family()) {
            (Kind::Restart, _) => self.heal(|other, _| other == number).await.map(|_| String::new()),
            (_, Family::Disk) => self.damage(fault, targets).await,
            _ => Ok(String::new()),
        }
    }

    /// Refuses unless the clock of each of `services` that is running can be moved.
    pub async fn check_clocks(&self, services: &[String]) -> Result<()> {
        let check = async |(container, _): &(Container, NodeState)| {
            let checked = self.helper.run(&json!({"do": "check_clock"}), Sharing::Processes(container)).await;
            checked.map_err(|error| error.within(&container.service))
        };
        let running = services.iter().filter_map(|name| self.nodes.get(name)).filter(|(_, state)| !state.is_down);
        try_join_all(running.map(check)).await.map(drop)
    }

    /// Heals the faults that `is_meant` picks, and returns their numbers.
    pub async fn heal(&mut self, is_meant: impl Fn(usize, &Fault) -> bool) -> Result<Vec<usize>> {
        let healed = self
            .active
            .extract_if(.., |active| is_meant(active.number, &active.fault))
            .map(|active| active.number)
            .collect();
        self.settle().await.map(|()| healed)
    }

    /// Starts a service, whether a fault keeps it down or it stopped by itself. Returns the numbers
    /// of the faults that now have no target left.
    pub async fn start(&mut self, service: &str) -> Result<Vec<usize>> {
        for active in self.active.iter_mut().filter(|active| active.fault.keeps_down()) {
            active.targets.retain(|target| target != service);
        }
        let (_, state) = self
            .nodes
            .get_mut(service)
            .ok_or_else(|| Error::input(format!("{service} gets no faults, so it is never down")))?;
        state.is_down = true;
        self.settle().await?;
        Ok(self.active.iter().filter(|active| active.targets.is_empty()).map(|active| active.number).collect())
    }

    async fn settle(&mut self) -> Result<()> {
        let wanted: Vec<(String, NodeState)> =
            self.nodes.keys().map(|name| (name.clone(), self.wanted_state(name))).collect();
        // An agent lives in its node's network namespace, which a stop destroys.
        let is_leaving = |name: &str| {
            wanted.iter().any(|(other, state)| other == name && (state.is_down || self.nodes[name].1.is_down))
        };
        let leaving: Vec<_> = self.agents.extract_if(.., |(_, node), _| is_leaving(node)).collect();
        try_join_all(leaving.iter().map(|(_, (_, agent))| self.engine.remove_container(&agent.id))).await?;

        try_join_all(wanted.iter().map(|(name, state)| self.change(name, *state))).await?;
        for (name, state) in wanted {
            self.nodes.entry(name).and_modify(|(_, current)| *current = state);
        }
        self.settle_network().await
    }

    fn wanted_state(&self, name: &str) -> NodeState {
        let faults = || {
            self.active
                .iter()
                .filter(|active| active.targets.iter().any(|target| target == name))
                .map(|active| &active.fault)
        };
        let of_kind = |kind| faults().filter(move |fault| fault.fault == kind);
        let jump = |fault: &Fault| {
            fault.by.map_or(60_000, |by| by.0.as_millis() as i128) * if fault.backwards == Some(true) { -1 } else { 1 }
        };
        let is_down = faults().any(Fault::keeps_down);
        NodeState {
            is_down,
            is_paused: !is_down && of_kind(Kind::Pause).next().is_some(),
            cpu_percent: of_kind(Kind::Throttle).map(|fault| fault.percent.unwrap_or(5)).min(),
            clock_milliseconds: of_kind(Kind::Clock).map(jump).sum(),
        }
    }

    async fn change(&self, name: &str, to: NodeState) -> Result<()> {
        let (engine, (container, from)) = (self.engine, &self.nodes[name]);
        if to == *from {
            return Ok(());
        }
        // It may have crashed, and then there is nothing to stop or to pause.
        let is_running = engine.is_running(container).await?;
        if to.is_down || to.is_paused {
            let mut disturbances = self.disturbances.borrow_mut();
            disturbances.unavailable.insert(name.to_owned());
            *disturbances.counts.entry(name.to_owned()).or_default() += 1;
            disturbances.being_stopped.extend((to.is_down && is_running).then(|| name.to_owned()));
        }
        if to.cpu_percent != from.cpu_percent {
            let own = self.own_cpu_limits[name];
            engine.set_cpu_limit(container, to.cpu_percent.map_or(own, |percent| own.at_most(percent))).await?;
        }
        if to.clock_milliseconds != from.clock_milliseconds {
            let offset = Entry::text(format!("{}\n", to.clock_milliseconds));
            engine.upload(&container.id, CLOCK_FOLDER, &Tree::from_iter([(name, offset)])).await?;
        }
        if from.is_paused && !to.is_paused && is_running {
            engine.set_paused(container, false).await?;
        }
        let is_gentle = |active: &Active| matches!(active.fault.fault, Kind::Stop | Kind::Restart);
        match (to.is_down, is_running) {
            (true, true) if self.active.last().is_some_and(is_gentle) => {
                engine.stop(std::slice::from_ref(container), STOP_GRACE_SECONDS).await?
            }
            (true, true) => engine.kill(container).await?,
            (false, false) if from.is_down => engine.start(container).await?,
            _ => {}
        }
        if to.is_paused && !from.is_paused && (is_running || from.is_down) {
            engine.set_paused(container, true).await?;
        }
        if !to.is_down && !to.is_paused {
            self.disturbances.borrow_mut().unavailable.remove(name);
        }
        Ok(())
    }

    /// Addresses are read anew each time, since a restart may change one that is not pinned.
    async fn settle_network(&mut self) -> Result<()> {
        let faults: Vec<&Active> =
            self.active.iter().filter(|active| active.fault.fault.family() == Family::Network).collect();
        let mut addresses = HashMap::new();
        for (name, (container, _)) in self.nodes.iter().filter(|_| !faults.is_empty()) {
            addresses.insert(name, self.engine.addresses(container).await?);
        }
        let mut wanted = BTreeMap::new();
        for Active { number, fault, targets } in faults {
            for (receiver, senders) in self.links(fault, targets) {
                let peers: Vec<&String> = senders.iter().flat_map(|sender| &addresses[sender]).collect();
                if !addresses[&receiver].is_empty() && !peers.is_empty() {
                    wanted.insert((*number, receiver), network_job(*number, fault, &peers));
                }
            }
        }

        let outdated: Vec<_> = self.agents.extract_if(.., |key, (job, _)| wanted.get(key) != Some(job)).collect();
        try_join_all(outdated.iter().map(|(_, (_, agent))| self.helper.stop(agent))).await?;
        wanted.retain(|key, _| !self.agents.contains_key(key));
        let start = async |(key, job): ((usize, String), Value)| {
            let agent = self.helper.start(&job, Sharing::Network(&self.nodes[&key.1].0)).await?;
            Ok::<_, Error>((key, (job, agent)))
        };
        let started = try_join_all(wanted.into_iter().map(start)).await?;
        self.agents.extend(started);
        Ok(())
    }

    fn links(&self, fault: &Fault, targets: &[String]) -> links::Links {
        links::affected(fault, targets, &Vec::from_iter(self.nodes.keys().cloned()))
    }

    /// The agent sees only the volumes that this run created, so no path can lead it to anyone's real files.
    async fn damage(&self, fault: &Fault, targets: &[String]) -> Result<String> {
        let own = self.engine.volumes(&Labels::default().with(RUN_LABEL, self.run)).await?;
        // To wipe everything everywhere is only to start afresh.
        let is_fresh_start = fault.fault == Kind::Wipe
            && fault.keeps_down()
            && fault.path.is_none()
            && targets.len() == self.nodes.len();
        let (mut details, is_harmful) = (Vec::new(), fault.fault != Kind::Snapshot && !is_fresh_start);
        for (position, name) in targets.iter().enumerate() {
            let mut volumes = self.engine.mounted_volumes(&self.nodes[name].0).await?;
            volumes.retain(|(volume, folder)| own.contains(volume) && folder != super::isolation::SHARED_FOLDER);
            let mut job = json!(fault);
            (job["do"], job["service"]) = ("disk".into(), name.as_str().into());
            job["folders"] = volumes.iter().map(|(_, folder)| folder.as_str()).collect();
            if fault.helix == Some(true) {
                (job["every"], job["index"]) = (targets.len().max(2).into(), position.into());
            }
            self.disturbances.borrow_mut().damaged.extend(is_harmful.then(|| name.clone()));
            details.push(format!(
                "{name}: {}",
                self.helper.run(&job, Sharing::Volumes(&volumes)).await.map_err(|error| error.within(name))?
            ));
        }
        Ok(details.join("; "))
    }
}

fn network_job(number: usize, fault: &Fault, peers: &[&String]) -> Value {
    let seconds =
        |period: Option<crate::duration::Period>, default| period.map_or(default, |period| period.0).as_secs_f64();
    let mut job = json!({"number": number, "peers": peers});
    let settings = match fault.fault {
        Kind::Delay => {
            json!({"do": "hold", "delay": seconds(fault.by, Duration::from_millis(200)), "jitter": seconds(fault.jitter, Duration::ZERO)})
        }
        Kind::Congestion => json!({"do": "hold", "rate": 1000 * u64::from(fault.kilobytes_per_second.unwrap_or(64))}),
        Kind::Loss => json!({"do": "drop", "percent": fault.percent.unwrap_or(30)}),
        _ => json!({"do": "drop", "percent": 100}),
    };
    crate::compose::entries(&settings).for_each(|(key, value)| job[key] = value.clone());
    job
}
