//! Injects faults and heals them. It keeps the list of a timeline's faults, and after each change brings
//! every node to the state that the active ones call for, so faults can overlap in any order.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use indexmap::IndexSet;
use tokio::time::Instant;

use super::availability::Availability;
use super::links::{self, Links};
use super::recorder::Recorder;
use super::sharing::Sharing;
use crate::backend::{Action, Cluster, LinkFault, Status};
use crate::base::error::{Error, Result};
use crate::plan::{Plan, Service};
use crate::record::Event;
use crate::schedule::{Damage, DiskFault, Effect, Fault, NetworkFault};

#[derive(Clone)]
pub struct Injection {
    pub fault: Fault,
    pub services: Vec<String>,
    /// In seconds since the run began.
    pub start: f64,
    pub end: Option<f64>,
    pub is_confirmed: bool,
    /// Those of `services` that it still holds. None once it is healed.
    targets: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Condition {
    is_down: bool,
    is_paused: bool,
    cpu_percent: Option<u32>,
    clock_milliseconds: i128,
}

pub struct Injector<'a, C> {
    cluster: &'a C,
    plan: &'a Plan,
    recorder: &'a Recorder<'a>,
    pub sharing: Sharing<'a>,
    /// Only the services that get faults. No other is ever touched.
    conditions: BTreeMap<String, Condition>,
    /// A fault's number is its place here.
    pub injections: Vec<Injection>,
}

impl<'a, C: Cluster> Injector<'a, C> {
    pub fn new(cluster: &'a C, plan: &'a Plan, recorder: &'a Recorder<'a>) -> Self {
        let nodes = plan.services.iter().filter(|service| service.faults);
        let conditions = nodes.map(|service| (service.name.clone(), Condition::default())).collect();
        Self { cluster, plan, recorder, sharing: Sharing::of(plan), conditions, injections: Vec::new() }
    }

    pub fn is_calm(&self) -> bool {
        self.injections.iter().all(|injection| injection.end.is_some())
    }

    /// `aimed`, and whoever shares a namespace with them in a way that `fault` cannot leave alone.
    pub fn reach(&self, fault: &Fault, aimed: &[String], nodes: &RefCell<Availability>) -> Vec<String> {
        let mut services = self.sharing.hit_with(&fault.effect, aimed);
        // Healing would run a finished job again.
        services.retain(|service| !nodes.borrow().finished.contains(service));
        services
    }

    pub async fn inject(&mut self, fault: &Fault, aimed: &[String], nodes: &RefCell<Availability>) -> Result<()> {
        let services = self.reach(fault, aimed, nodes);
        self.check(fault, aimed, &services, nodes).await?;
        let (number, description) = (self.injections.len(), fault.describe());
        self.recorder.say(format_args!("{description} on {}", services.join(", ")));
        let (id, kind) = (fault.id.clone(), fault.kind());
        self.recorder.emit(Event::FaultBegan { fault: number, id, kind, description, services: services.clone() });
        let (start, targets) = (self.recorder.now(), services.clone());
        self.injections.push(Injection {
            fault: fault.clone(),
            services: services.clone(),
            start,
            end: None,
            is_confirmed: false,
            targets,
        });

        let before = self.statuses(&services).await?;
        let were_held: Vec<bool> = services.iter().map(|node| self.conditions[node].is_down).collect();
        self.settle(nodes).await?;
        let after = self.statuses(&services).await?;
        // A node that had crashed by itself shows nothing of this fault.
        let has_stopped = |at: usize| after[at] == Status::Stopped && (before[at] != Status::Stopped || were_held[at]);
        let detail = match &fault.effect {
            Effect::Network(_) => None,
            Effect::Kill | Effect::Stop | Effect::Restart => (0..services.len()).any(has_stopped).then(String::new),
            Effect::Pause => after.contains(&Status::Paused).then(String::new),
            // The backend has read the setting back.
            Effect::Throttle { .. } | Effect::Clock { .. } => {
                after.iter().any(|status| *status != Status::Stopped).then(String::new)
            }
            Effect::Disk(disk) => self.damage(disk, aimed, nodes).await?,
        };
        if let Some(detail) = detail {
            self.confirm(number, detail);
        }
        if fault.effect.is_instant() {
            self.injections[number].targets.clear();
            self.settle(nodes).await?;
        }
        Ok(())
    }

    async fn check(
        &self,
        fault: &Fault,
        aimed: &[String],
        services: &[String],
        nodes: &RefCell<Availability>,
    ) -> Result<()> {
        if let Some(spared) = self.sharing.first_spared(aimed) {
            return Err(Error::input(format!("{spared} is fault-free, so no fault may be aimed at it")));
        } else if let Some(spared) = self.sharing.first_spared(services) {
            let problem =
                format!("it would also hit {spared}, which is fault-free and shares a namespace with a target");
            return Err(
                Error::input(problem).help(format!("let {spared} get faults, or give it namespaces of its own"))
            );
        }
        match fault.effect {
            Effect::Network(effect) if self.links(effect, services, nodes).is_empty() => {
                Err(Error::unsupported("it would touch no link between services that get faults"))
            }
            Effect::Clock { .. } => self.check_clocks(services).await,
            _ => Ok(()),
        }
    }

    /// Refuses unless the clock of each of `services` that is running can be moved.
    pub async fn check_clocks(&self, services: &[String]) -> Result<()> {
        let check = async |node: &String| match self.cluster.status(node).await? {
            Status::Stopped => Ok(()),
            _ => self.cluster.check_clock(node).await.map_err(|error| error.within(node)),
        };
        try_join_all(services.iter().filter(|node| self.conditions.contains_key(*node)).map(check)).await.map(drop)
    }

    pub async fn heal(&mut self, is_meant: impl Fn(&Fault) -> bool, nodes: &RefCell<Availability>) -> Result<()> {
        for injection in self.injections.iter_mut().filter(|injection| is_meant(&injection.fault)) {
            injection.targets.clear();
        }
        self.settle(nodes).await
    }

    /// Starts a service, whether a fault keeps it down or it stopped by itself.
    pub async fn start(&mut self, service: &str, nodes: &RefCell<Availability>) -> Result<()> {
        if !self.conditions.contains_key(service) {
            return Err(Error::input(format!("{service} gets no faults, so it is never down")));
        }
        for owner in self.sharing.owners(service) {
            if self.cluster.status(owner).await? == Status::Stopped {
                return Err(Error::input(format!(
                    "{service} shares a namespace of {owner}, which must be started first"
                )));
            }
        }
        let mut starting = self.sharing.stopping_with(&[service.to_owned()]);
        starting.retain(|node| {
            node == service || (self.conditions.contains_key(node) && !nodes.borrow().finished.contains(node))
        });
        for injection in self.injections.iter_mut().filter(|injection| injection.fault.effect.keeps_down()) {
            injection.targets.retain(|target| !starting.contains(target));
        }
        let has_stopped = self.cluster.status(service).await? == Status::Stopped;
        for node in starting.iter().rev().filter(|_| has_stopped) {
            // After a crash, the others are still in the namespace that it left.
            let down = Condition { is_down: true, is_paused: false, ..self.conditions[node] };
            self.change(node, down, nodes).await?;
            self.conditions.insert(node.clone(), down);
        }
        self.recorder.say(format_args!("starting {service}"));
        self.settle(nodes).await
    }

    async fn settle(&mut self, nodes: &RefCell<Availability>) -> Result<()> {
        let wanted: BTreeMap<String, Condition> =
            self.conditions.keys().map(|node| (node.clone(), self.wanted_condition(node))).collect();
        // Whoever joins a namespace stops before its owner, and starts after it.
        let mut waves: BTreeMap<isize, Vec<_>> = BTreeMap::new();
        for (node, condition) in &wanted {
            let wave = self.sharing.depth(node) as isize * if condition.is_down { -1 } else { 1 };
            waves.entry(wave).or_default().push(self.change(node, *condition, nodes));
        }
        for wave in waves.into_values() {
            try_join_all(wave).await?;
        }
        self.conditions = wanted;
        for number in self.cluster.set_links(&self.wanted_links(nodes)).await? {
            self.confirm(number, String::new());
        }
        for (number, injection) in self.injections.iter_mut().enumerate() {
            if injection.targets.is_empty() && injection.end.is_none() {
                injection.end = Some(self.recorder.now());
                self.recorder.emit(Event::FaultHealed { fault: number });
                if !injection.fault.effect.is_instant() {
                    self.recorder.say(format_args!("healed {}", injection.fault.describe()));
                }
            }
        }
        Ok(())
    }

    fn confirm(&mut self, number: usize, detail: String) {
        if !std::mem::replace(&mut self.injections[number].is_confirmed, true) {
            self.recorder.emit(Event::FaultConfirmed { fault: number, detail });
        }
    }

    fn effects_on<'s>(&'s self, node: &'s String) -> impl Iterator<Item = &'s Effect> {
        self.injections
            .iter()
            .filter(move |injection| injection.targets.contains(node))
            .map(|injection| &injection.fault.effect)
    }

    fn wanted_condition(&self, node: &String) -> Condition {
        let mut wanted = Condition::default();
        for effect in self.effects_on(node) {
            wanted.is_down |= effect.keeps_down();
            match *effect {
                Effect::Pause => wanted.is_paused = true,
                Effect::Throttle { percent } => {
                    wanted.cpu_percent = Some(percent.min(wanted.cpu_percent.unwrap_or(percent)))
                }
                Effect::Clock { by, backwards: false } => wanted.clock_milliseconds += by.as_millis() as i128,
                Effect::Clock { by, backwards: true } => wanted.clock_milliseconds -= by.as_millis() as i128,
                _ => {}
            }
        }
        Condition { is_paused: wanted.is_paused && !wanted.is_down, ..wanted }
    }

    async fn change(&self, node: &String, to: Condition, nodes: &RefCell<Availability>) -> Result<()> {
        let from = self.conditions[node];
        if to == from {
            return Ok(());
        }
        // It may have crashed, and then there is nothing to stop or to pause.
        let status = self.cluster.status(node).await?;
        if to.is_down || to.is_paused {
            let mut nodes = nodes.borrow_mut();
            nodes.held.insert(node.clone());
            let upsets = nodes.upsets.entry(node.clone()).or_default();
            upsets.stops += usize::from(to.is_down);
            upsets.pauses += usize::from(to.is_paused);
        }
        let act = async |action| self.cluster.act(node, action).await;
        if to.cpu_percent != from.cpu_percent {
            act(Action::LimitCpu(to.cpu_percent)).await?;
        }
        if to.clock_milliseconds != from.clock_milliseconds {
            act(Action::MoveClock { milliseconds: to.clock_milliseconds }).await?;
        }
        if status == Status::Paused && !to.is_paused {
            act(Action::Resume).await?;
        }
        let is_started = from.is_down && !to.is_down && status == Status::Stopped;
        if is_started {
            act(Action::Start).await?;
            let mut nodes = nodes.borrow_mut();
            nodes.exited.remove(node);
            nodes.last_restart = Some(Instant::now());
        }
        if to.is_down && status != Status::Stopped {
            let is_gentle = self
                .effects_on(node)
                .filter(|effect| effect.keeps_down())
                .all(|effect| matches!(effect, Effect::Stop | Effect::Restart));
            self.recorder.emit(Event::NodeStopping { service: node.clone() });
            act(if is_gentle { Action::Stop } else { Action::Kill }).await?;
        }
        if to.is_paused && (status == Status::Running || is_started) {
            act(Action::Pause).await?;
        }
        if !to.is_down && !to.is_paused {
            nodes.borrow_mut().held.remove(node);
        }
        Ok(())
    }

    fn wanted_links(&self, nodes: &RefCell<Availability>) -> Vec<LinkFault> {
        let mut wanted = Vec::new();
        for (fault, injection) in
            self.injections.iter().enumerate().filter(|(_, injection)| !injection.targets.is_empty())
        {
            if let Effect::Network(effect) = injection.fault.effect {
                let links = self.links(effect, &injection.targets, nodes);
                wanted.extend(links.into_iter().map(|(receiver, senders)| LinkFault {
                    fault,
                    receiver,
                    senders,
                    effect,
                }));
            }
        }
        wanted
    }

    /// Returns what it changed, if anything.
    async fn damage(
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
            if let Some(changed) = self.cluster.damage(node, &fault).await.map_err(|error| error.within(node))? {
                mark_damaged();
                details.push(format!("{node}: {changed}"));
            }
        }
        Ok((!details.is_empty()).then(|| details.join("; ")))
    }

    async fn statuses(&self, services: &[String]) -> Result<Vec<Status>> {
        try_join_all(services.iter().map(|node| self.cluster.status(node))).await
    }

    /// Between the owners of addresses, leaving out any address that a fault-free node has too.
    fn links(&self, effect: NetworkFault, targets: &[String], nodes: &RefCell<Availability>) -> Links {
        let owners = |nodes: Vec<&String>| {
            Vec::from_iter(nodes.into_iter().map(|node| self.sharing.network_owner(node)).collect::<IndexSet<_>>())
        };
        let is_spared = |service: &&Service| !service.faults && !nodes.borrow().finished.contains(&service.name);
        let spared = owners(self.plan.services.iter().filter(is_spared).map(|service| &service.name).collect());
        let mut everyone = owners(self.conditions.keys().collect());
        everyone.retain(|owner| !spared.contains(owner));
        links::affected(effect, &owners(targets.iter().collect()), &everyone)
    }
}
