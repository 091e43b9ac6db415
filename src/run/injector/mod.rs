//! Injects faults and heals them. It keeps the list of a timeline's faults, and after each change brings
//! every node to the state that the active ones call for, so faults can overlap in any order.

mod conditions;
mod custom;
mod damage;
mod network;
mod stops;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use conditions::Condition;
use futures_util::future::try_join_all;
use tokio::sync::MutexGuard;
use tokio_util::sync::CancellationToken;

use super::availability::Availability;
use super::recorder::Recorder;
use super::sharing::Sharing;
use crate::backend::{Cluster, Status};
use crate::base::error::{Error, Result};
use crate::plan::Plan;
use crate::plan::faults::CustomFault;
use crate::record::Event;
use crate::schedule::{Effect, Fault};

#[derive(Clone)]
pub struct Injection {
    pub fault: Fault,
    pub services: Vec<String>,
    /// In seconds since the run began.
    pub start: f64,
    pub end: Option<f64>,
    pub is_confirmed: bool,
    /// Those of `services` that it was meant for. The rest share a namespace with one of them.
    aimed: Vec<String>,
    /// Those of `services` that it still holds. None once it is healed.
    targets: Vec<String>,
    /// For a custom fault, the targets whose healing has yet to succeed.
    unhealed: Vec<String>,
    healing: custom::Healing,
    /// The targets that it should make exit, each with how often it had stopped before.
    exits_due: Vec<(String, usize)>,
}

pub struct Injector<'a, C> {
    cluster: &'a C,
    plan: &'a Plan,
    recorder: &'a Recorder<'a>,
    pub sharing: Sharing<'a>,
    /// Only the services that get faults. No other is ever touched.
    conditions: BTreeMap<String, Condition>,
    /// For each node, what says that its latest stop is over.
    stops: BTreeMap<String, CancellationToken>,
    /// A fault's number is its place here.
    pub injections: Vec<Injection>,
    /// Those of custom faults.
    commands_run: Cell<usize>,
}

impl<'a, C: Cluster> Injector<'a, C> {
    pub fn new(cluster: &'a C, plan: &'a Plan, recorder: &'a Recorder<'a>) -> Self {
        let nodes = plan.services.iter().filter(|service| service.faults);
        let conditions = nodes.map(|service| (service.name.clone(), Condition::default())).collect();
        let (stops, injections, commands_run) = Default::default();
        Self { cluster, plan, recorder, sharing: Sharing::of(plan), conditions, stops, injections, commands_run }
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

    /// Returns the services that it has hit.
    pub async fn inject(
        mut this: MutexGuard<'_, Self>,
        fault: &Fault,
        aimed: &[String],
        nodes: &RefCell<Availability>,
    ) -> Result<Vec<String>> {
        let services = this.reach(fault, aimed, nodes);
        this.await_stops(|node| services.contains(node)).await;
        this.check(fault, aimed, &services, nodes).await?;
        let number = this.begin(fault, aimed, &services);
        if let Some(custom) = this.custom(&fault.effect) {
            if let Some(said) = this.inject_custom(number, custom, nodes).await? {
                this.confirm(number, said);
            }
            if custom.is_instant() {
                this.injections[number].targets.clear();
            }
            return this.settle(nodes).await.map(|()| services);
        }

        let before = statuses(this.cluster, &services).await?;
        let were_held: Vec<bool> = services.iter().map(|node| this.conditions[node].is_down).collect();
        let after;
        if matches!(fault.effect, Effect::Kill | Effect::Stop | Effect::PowerLoss) {
            (this, after) = Self::stop_meanwhile(this, &services, nodes).await?;
        } else {
            this.settle(nodes).await?;
            after = statuses(this.cluster, &services).await?;
        }
        // A node that had crashed by itself shows nothing of this fault.
        let has_stopped = |at: usize| after[at] == Status::Stopped && (before[at] != Status::Stopped || were_held[at]);
        let detail = match &fault.effect {
            // These may come into effect later, when a node starts.
            Effect::Network(_) | Effect::DiskStall | Effect::Custom(_) => None,
            Effect::PowerLoss => this.on_used_disk(number, aimed).await?,
            Effect::Kill | Effect::Stop | Effect::Restart => (0..services.len()).any(has_stopped).then(String::new),
            Effect::Pause => after.contains(&Status::Paused).then(String::new),
            // The backend has read the setting back.
            Effect::Throttle { .. } => after.contains(&Status::Running).then(String::new),
            Effect::Clock { .. } => after.iter().any(|status| *status != Status::Stopped).then(String::new),
            Effect::Disk(disk) => this.damage(disk, aimed, nodes).await?,
        };
        if let Some(detail) = detail {
            this.confirm(number, detail);
        }
        if fault.effect.is_instant() {
            this.injections[number].targets.clear();
            this.settle(nodes).await?;
        }
        Ok(services)
    }

    /// Lists it, and returns its number.
    fn begin(&mut self, fault: &Fault, aimed: &[String], services: &[String]) -> usize {
        let (number, description) = (self.injections.len(), fault.describe());
        self.recorder.say(format_args!("{description} on {}", services.join(", ")));
        let (id, kind, is_optional) = (fault.id.clone(), fault.kind(), fault.is_optional);
        self.recorder.emit(Event::FaultBegan {
            fault: number,
            id,
            kind,
            description,
            services: services.into(),
            is_optional,
        });
        self.injections.push(Injection {
            fault: fault.clone(),
            services: services.into(),
            start: self.recorder.now(),
            end: None,
            is_confirmed: false,
            aimed: aimed.into(),
            targets: services.into(),
            unhealed: Vec::new(),
            healing: custom::Healing::Untried,
            exits_due: Vec::new(),
        });
        number
    }

    /// A fault of a disk that holds nothing tests nothing.
    async fn on_used_disk(&self, number: usize, nodes: &[String]) -> Result<Option<String>> {
        let is_used = try_join_all(nodes.iter().map(|node| self.cluster.uses_disk(node))).await?.contains(&true);
        if !is_used {
            self.miss(number, "no file is in a volume of its own".into());
        }
        Ok(is_used.then(String::new))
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
            Effect::Network(_) if self.links(fault, services, nodes).is_empty() => {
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
        self.await_stops(|_| true).await;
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
        self.await_stops(|_| true).await;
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
            let down = Condition { is_down: true, is_paused: false, is_stalled: false, ..self.conditions[node] };
            self.change(node, down).make(nodes).await?;
            self.conditions.insert(node.clone(), down);
        }
        self.recorder.say(format_args!("starting {service}"));
        self.settle(nodes).await
    }

    async fn settle(&mut self, nodes: &RefCell<Availability>) -> Result<()> {
        self.change_all(nodes).await?;
        self.conditions = self.wanted_conditions();
        for number in self.cluster.set_links(&self.wanted_links(nodes)).await? {
            self.confirm(number, String::new());
        }
        for number in 0..self.injections.len() {
            let Injection { fault, targets, is_confirmed, .. } = &self.injections[number];
            if fault.effect == Effect::DiskStall && !is_confirmed {
                let stalled = Vec::from_iter(targets.iter().filter(|node| self.conditions[*node].is_stalled).cloned());
                if !stalled.is_empty() && self.on_used_disk(number, &stalled).await?.is_some() {
                    self.confirm(number, String::new());
                }
            }
            let is_due = self.injections[number].targets.is_empty() && self.injections[number].end.is_none();
            if is_due && self.heal_custom(number, nodes).await? {
                self.injections[number].end = Some(self.recorder.now());
                self.recorder.emit(Event::FaultHealed { fault: number });
                let fault = &self.injections[number].fault;
                if !fault.effect.is_instant() && !self.custom(&fault.effect).is_some_and(CustomFault::is_instant) {
                    self.recorder.say(format_args!("healed {}", fault.describe()));
                }
            }
        }
        Ok(())
    }

    fn miss(&self, number: usize, why: String) {
        self.recorder.say(format_args!("{}: {why}", self.injections[number].fault.describe()));
        self.recorder.emit(Event::FaultMissed { fault: number, why });
    }

    fn confirm(&mut self, number: usize, detail: String) {
        if !std::mem::replace(&mut self.injections[number].is_confirmed, true) {
            self.recorder.emit(Event::FaultConfirmed { fault: number, detail });
        }
    }
}

async fn statuses(cluster: &impl Cluster, services: &[String]) -> Result<Vec<Status>> {
    try_join_all(services.iter().map(|node| cluster.status(node))).await
}
