//! One timeline on one running topology. The steps run in order while watchers and background
//! commands run beside them, all on one task, so what they share needs no more than a `RefCell`.

mod commands;
mod expectations;
mod points;
mod steps;
mod targets;
mod waits;
mod watchers;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
pub use watchers::start_collector;

use super::composer::{self, TestCommand};
use super::faults::{Disturbances, Helper, Injector};
use super::journal::{BuiltIn, Journal};
use super::sandbox::Sandbox;
use super::schedule::{Environment, Node, Step};
use crate::engine::{Container, Engine};
use crate::error::{Error, Kind, Result};
use crate::progress::Progress;
use crate::topology::Plan;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Limits {
    pub setup: Duration,
    pub command: Duration,
    pub recovery: Duration,
}

/// What a topology turned out to hold once it was up.
pub struct Inventory {
    containers: BTreeMap<String, Container>,
    pub commands: Vec<TestCommand>,
    pub nodes: Vec<Node>,
}

impl Inventory {
    pub async fn take(sandbox: &Sandbox, plan: &Plan) -> Result<Self> {
        let engine = &sandbox.project.engine;
        let mut running = Vec::new();
        for container in sandbox.project.containers().await? {
            if engine.is_running(&container).await? {
                running.push(container);
            }
        }
        let commands = composer::discover(engine, &running).await?;
        let containers: BTreeMap<_, _> =
            running.into_iter().map(|container| (container.service.clone(), container)).collect();
        let nodes =
            plan.services.iter().filter(|service| service.faults && containers.contains_key(&service.name)).map(
                |service| {
                    let alike = if plan.is_hand_written() { &service.image } else { service.group() };
                    Node {
                        name: service.name.clone(),
                        group: service.replica_set.clone().or(service.role.clone()).unwrap_or(alike.to_owned()),
                    }
                },
            );
        Ok(Self { nodes: nodes.collect(), containers, commands })
    }
}

/// What outlives a timeline.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub plan: &'a Plan,
    pub environment: &'a Environment,
    pub journal: &'a RefCell<Journal>,
    pub limits: Limits,
    pub progress: &'a dyn Progress,
}

pub struct Stage<'a> {
    setting: Setting<'a>,
    sandbox: &'a Sandbox,
    helper: &'a Helper,
    collector: &'a Container,
    inventory: &'a Inventory,
    disturbances: &'a RefCell<Disturbances>,
    injector: Mutex<Injector<'a>>,
    random: RefCell<fastrand::Rng>,
    /// Each service's role now, and when it took it.
    roles: RefCell<HashMap<String, (String, f64)>>,
    /// Until when a command has asked for no faults.
    quiet_until: Cell<Instant>,
    commands: RefCell<commands::Commands>,
    holds: RefCell<points::Holds>,
}

impl<'a> Stage<'a> {
    pub fn new(
        setting: Setting<'a>,
        sandbox: &'a Sandbox,
        (helper, collector): (&'a Helper, &'a Container),
        inventory: &'a Inventory,
        disturbances: &'a RefCell<Disturbances>,
        seed: u64,
    ) -> Self {
        let nodes = inventory.nodes.iter().map(|node| inventory.containers[&node.name].clone()).collect();
        let injector =
            Mutex::new(Injector::new(&sandbox.project.engine, helper, &sandbox.project.name, nodes, disturbances));
        let (random, quiet_until) = (fastrand::Rng::with_seed(seed).into(), Instant::now().into());
        Self {
            setting,
            sandbox,
            helper,
            collector,
            inventory,
            disturbances,
            injector,
            random,
            quiet_until,
            roles: Default::default(),
            commands: Default::default(),
            holds: Default::default(),
        }
    }

    /// Runs `steps` until they end, one fails or `interrupted` comes. Whichever it is, the faults are
    /// healed and the last SDK messages read. An error comes with the position of its step.
    pub async fn perform(
        &self,
        steps: &[Step],
        interrupted: impl Future<Output = ()>,
    ) -> Result<(), (Option<usize>, Error)> {
        let unplaced = |error| (None, error);
        let script = async {
            self.check_clocks(steps).await?;
            let _status = self.setting.progress.begin("Testing", None);
            for (index, step) in steps.iter().enumerate() {
                match self.take(step).await {
                    // The later steps rest on a state that the system is not in.
                    Err(error) if error.kind == Kind::Failed => return Ok(()),
                    taken => taken.map_err(|error| (Some(index), error))?,
                }
            }
            self.conclude().await.map_err(unplaced)
        };
        let mut listener = std::pin::pin!(self.listen_to_collector());
        let ended = tokio::select! {
            biased;
            () = interrupted => Err(unplaced(Error::inconclusive("interrupted"))),
            ended = async { tokio::try_join!(self.watch_exits(), self.watch_roles(), self.run_background_commands()) } => ended.map(drop).map_err(unplaced),
            ended = &mut listener => return Err(unplaced(ended.err().unwrap_or(Error::environment("the SDK collector stopped")))),
            ended = script => ended,
        };
        let wind_up = async {
            let healed = self.heal(|_, _| true).await;
            self.engine().stop(std::slice::from_ref(self.collector), 60).await.and(healed)
        };
        let (wound_up, drained) = tokio::join!(wind_up, listener);
        ended.and(wound_up.and(drained).map_err(unplaced))
    }

    fn engine(&self) -> &Engine {
        &self.sandbox.project.engine
    }

    fn container(&self, service: &str) -> Result<&Container> {
        let known = self.inventory.containers.keys();
        self.inventory
            .containers
            .get(service)
            .ok_or_else(|| Error::input(format!("no service `{service}` is running")).suggest(service, known))
    }

    fn now(&self) -> f64 {
        self.setting.journal.borrow().now()
    }

    /// One line of live progress.
    fn say(&self, what: impl std::fmt::Display) {
        self.setting.progress.note(&format!("{:6.1} s  {what}", self.now()));
    }

    /// Records one check of a built-in property. `violation` says what went wrong, if anything did.
    fn judge(&self, property: BuiltIn, service: &str, violation: Option<String>) {
        let Some(detail) = violation else { return self.setting.journal.borrow_mut().held(property) };
        self.say(format_args!("FAILED: {}", detail.lines().next().unwrap_or_default()));
        let mut journal = self.setting.journal.borrow_mut();
        let moment = journal.moment(service, detail);
        journal.violated(property, moment);
    }
}
