//! One timeline on one cluster. Its steps run in order, while watchers and background commands run
//! beside them. All are on one task, so what they share needs no more than a `RefCell`.

mod commands;
mod copies;
mod execution;
mod expectations;
mod guidance;
mod inventory;
mod observations;
mod points;
mod recovery;
mod roles;
mod startup;
mod steps;
mod targets;
mod triggers;
mod waits;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

pub use inventory::{Inventory, find_commands};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Run;
use super::availability::Availability;
use super::injector::Injector;
use crate::backend::{Cluster, Output, Program};
use crate::base::error::{Error, Result};
use crate::record::trail::Seen;
use crate::record::{Event, folder};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// For what needs no request to the engine.
const QUICK_POLL: Duration = Duration::from_millis(10);
/// How long each part of winding up may go on after an interruption.
const GRACE: Duration = Duration::from_secs(2);

pub struct Timeline<'a, C> {
    run: &'a Run<'a>,
    cluster: &'a C,
    index: usize,
    /// It has a folder for each service.
    logs: PathBuf,
    /// It is taken once the topology is up.
    inventory: OnceCell<Inventory>,
    injector: Mutex<Injector<'a, C>>,
    nodes: RefCell<Availability>,
    heard: RefCell<observations::Heard>,
    roles: RefCell<roles::Roles>,
    commands: RefCell<commands::Commands>,
    executions: RefCell<execution::Executions>,
    holds: RefCell<points::Holds>,
    triggers: RefCell<triggers::Triggers>,
    /// Whether anything waits for lines of output.
    awaits_lines: bool,
    random: RefCell<fastrand::Rng>,
    /// The services that each fault with an id hit.
    hit: RefCell<HashMap<String, Vec<String>>>,
    /// Until when a command has asked for no faults.
    quiet_until: Cell<Instant>,
    /// The service whose own process does the template's work, if that is how it is done.
    worker: RefCell<Option<String>>,
    work_ended: CancellationToken,
    has_turn: CancellationToken,
    /// What happens before its turn is told when that comes.
    early_events: RefCell<Vec<Event>>,
}

impl<'a, C: Cluster> Timeline<'a, C> {
    pub(super) fn new(run: &'a Run<'a>, cluster: &'a C, index: usize, seed: u64) -> Self {
        Self {
            run,
            cluster,
            index,
            logs: folder::of_logs(run.folder, index),
            inventory: OnceCell::new(),
            injector: Mutex::new(Injector::new(cluster, run.plan, &run.recorder)),
            nodes: RefCell::default(),
            heard: RefCell::default(),
            roles: RefCell::default(),
            commands: RefCell::default(),
            executions: RefCell::default(),
            holds: RefCell::default(),
            triggers: RefCell::default(),
            awaits_lines: !run.listening().lines.is_empty(),
            random: fastrand::Rng::with_seed(seed).into(),
            hit: RefCell::default(),
            quiet_until: Instant::now().into(),
            worker: RefCell::default(),
            work_ended: CancellationToken::new(),
            has_turn: CancellationToken::new(),
            early_events: RefCell::default(),
        }
    }

    pub fn take_turn(&self) {
        self.has_turn.cancel();
        [Event::TimelineStarted].into_iter().chain(self.early_events.take()).for_each(|event| self.emit(event));
    }

    pub async fn await_turn(&self) {
        self.has_turn.cancelled().await;
    }

    /// Listens to the cluster until `script` ends or is interrupted. Either way, the faults are then
    /// healed and the last messages read.
    pub async fn watch_during<T>(&self, script: impl Future<Output = Result<T>>) -> Result<T> {
        let interruption = self.run.interruption;
        let mut listener = std::pin::pin!(self.listen());
        let outcome = tokio::select! {
            outcome = interruption.unless_interrupted(Duration::ZERO, script) => outcome,
            ended = &mut listener => return Err(ended.err().unwrap_or(Error::environment("the cluster can no longer be observed"))),
        };
        let wind_up = async {
            let healed = interruption.unless_interrupted(GRACE, self.heal(|_| true)).await;
            self.cluster.stop_observing().await?;
            Ok(healed)
        };
        let wound_up = interruption.unless_interrupted(2 * GRACE, async { tokio::try_join!(wind_up, listener) }).await;
        self.emit(Event::TimelineEnded);
        let value = outcome?;
        let (healed, ()) = wound_up?;
        healed.map(|()| value)
    }

    fn emit(&self, event: Event) {
        if self.has_turn.is_cancelled() {
            self.run.recorder.emit(event);
        } else {
            self.early_events.borrow_mut().push(event);
        }
    }

    fn leave_mark(&self, seen: impl FnOnce() -> Seen) {
        if let Some(trial) = self.run.trial {
            trial.trail.add(self.run.recorder.now(), seen());
        }
    }

    fn say(&self, what: impl std::fmt::Display) {
        self.run.recorder.say(what);
    }

    fn inventory(&self) -> &Inventory {
        self.inventory.get().expect("no step is taken before the inventory")
    }

    /// Where to run something that names `service`: there, or in its first replica.
    fn node_for(&self, service: &str) -> Result<&str> {
        let plan = self.run.plan;
        let unknown = || {
            Error::input(format!("no service `{service}` is running"))
                .suggest(service, plan.services.iter().map(|service| &service.name))
        };
        plan.services_called(service).next().map(|found| found.name.as_str()).ok_or_else(unknown)
    }

    /// Runs one of topo's own questions. There is no exit code if it takes longer than `patience`.
    async fn probe(&self, service: &str, words: Vec<String>, patience: Duration) -> Result<(Option<i64>, Output)> {
        let (program, mut output) = (Program { words, ..Program::default() }, Output::default());
        let run = self.cluster.exec(service, &program, |stream, chunk| output.append(stream, chunk));
        let exit_code = timeout(patience, run).await.unwrap_or(Ok(None))?;
        Ok((exit_code, output))
    }
}

/// The exit codes of a program that is not there, or cannot be run.
pub fn could_not_run(exit_code: Option<i64>) -> bool {
    matches!(exit_code, Some(126 | 127))
}

pub fn last_line(text: &str) -> String {
    crate::record::logs::shorten(text.trim().lines().last().unwrap_or_default())
}
