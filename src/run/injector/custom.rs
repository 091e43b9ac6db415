//! A topology's own faults, which are commands.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, timeout};

use super::Injector;
use super::conditions::start_node;
use crate::backend::{Cluster, Output, Program, Status};
use crate::base::duration::Period;
use crate::base::error::{Error, Result};
use crate::base::yaml::Scalar;
use crate::plan::faults::CustomFault;
use crate::record::Event;
use crate::run::availability::Availability;
use crate::run::timeline::{could_not_run, last_line};
use crate::schedule::{Effect, Fault};

const TARGET_VARIABLE: &str = "TOPO_TARGET";
const DEFAULT_TIMEOUT: Period = Period(Duration::from_secs(30));
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const EXIT_POLL: Duration = Duration::from_millis(20);
/// Above those of test commands.
const FIRST_MARK: usize = 1 << 40;

/// The last line that a command printed if it succeeded, and otherwise what went wrong.
type Said = std::result::Result<String, String>;

#[derive(Clone, Copy)]
pub enum Healing {
    Untried,
    PutOff,
    GivenUp,
}

impl<'a, C: Cluster> Injector<'a, C> {
    /// Whether it is a custom fault that one of `services` still has. Its commands need not be able to nest.
    pub fn is_in_force(&self, fault: &Fault, services: &[String]) -> bool {
        let mut alike = self.injections.iter().filter(|other| other.fault.effect == fault.effect);
        alike.any(|other| other.unhealed.iter().any(|target| services.contains(target)))
    }

    pub(super) fn custom(&self, effect: &Effect) -> Option<&'a CustomFault> {
        if let Effect::Custom(name) = effect { self.plan.faults.custom.get(name) } else { None }
    }

    /// Returns what it said, if it took effect on any target.
    pub(super) async fn inject_custom(
        &mut self,
        number: usize,
        custom: &CustomFault,
        nodes: &RefCell<Availability>,
    ) -> Result<Option<String>> {
        let targets = self.injections[number].targets.clone();
        let stops_before = Vec::from_iter(targets.iter().map(|target| nodes.borrow().upsets_of(target).stops));
        // A command that fails may have done half its work.
        self.injections[number].unhealed = targets.clone();
        let inject = async |target: &String| {
            let was_up = self.cluster.status(target).await? != Status::Stopped;
            if custom.stops && was_up {
                self.recorder.emit(Event::NodeStopping { service: target.clone() });
            }
            let said = self.run_custom(custom, &custom.inject, target).await?;
            // A command may go down with its container.
            let has_stopped = custom.stops && was_up && self.cluster.status(target).await? == Status::Stopped;
            Ok::<_, Error>(if has_stopped { said.or(Ok(String::new())) } else { said })
        };
        let outcomes = try_join_all(targets.iter().map(inject)).await?;
        let stopping =
            targets.into_iter().zip(stops_before).zip(&outcomes).filter(|(_, said)| custom.stops && said.is_ok());
        self.injections[number].exits_due = stopping.map(|(due, _)| due).collect();
        if let Some(Err(why)) = outcomes.iter().find(|said| said.is_err()) {
            self.miss(number, why.clone());
        }
        Ok(outcomes.into_iter().find_map(Said::ok))
    }

    /// Returns whether it is healed. While other faults may be in its way it is tried once, and again when they are over.
    pub(super) async fn heal_custom(&mut self, number: usize, nodes: &RefCell<Availability>) -> Result<bool> {
        let Some(custom) = self.custom(&self.injections[number].fault.effect) else { return Ok(true) };
        let is_last = self.injections.iter().all(|injection| injection.targets.is_empty());
        match self.injections[number].healing {
            Healing::Untried => self.injections[number].healing = Healing::PutOff,
            Healing::PutOff if is_last => {}
            Healing::PutOff | Healing::GivenUp => return Ok(false),
        }
        let patience = custom.timeout.unwrap_or(DEFAULT_TIMEOUT).0;
        if !self.await_exits(number, patience, nodes).await {
            return Ok(false);
        }
        let deadline = Instant::now() + patience;
        while let Some(target) = self.injections[number].unhealed.last().cloned() {
            match self.heal_one(custom, &target, nodes).await? {
                Ok(_) => _ = self.injections[number].unhealed.pop(),
                // There may have been nothing to undo.
                Err(_) if !self.injections[number].is_confirmed => {
                    self.injections[number].unhealed.pop();
                    self.bring_back(custom, &target, nodes).await?;
                }
                Err(_) if !is_last => return Ok(false),
                Err(_) if Instant::now() < deadline => sleep(RETRY_PAUSE).await,
                Err(why) => {
                    self.injections[number].healing = Healing::GivenUp;
                    let kind = self.injections[number].fault.kind();
                    return Err(Error::inconclusive(format!("{kind} on {target} could not be healed: {why}")));
                }
            }
        }
        Ok(true)
    }

    /// A target that is on its way out would otherwise exit after its healing. Returns false if another fault holds one back.
    async fn await_exits(&self, number: usize, patience: Duration, nodes: &RefCell<Availability>) -> bool {
        let deadline = Instant::now() + patience;
        for (target, stops_before) in &self.injections[number].exits_due {
            while nodes.borrow().upsets_of(target).stops == *stops_before && Instant::now() < deadline {
                if self.conditions[target].is_paused || self.conditions[target].is_stalled {
                    return false;
                }
                sleep(EXIT_POLL).await;
            }
        }
        true
    }

    async fn heal_one(&self, custom: &CustomFault, target: &String, nodes: &RefCell<Availability>) -> Result<Said> {
        if custom.service.is_none() {
            self.bring_back(custom, target, nodes).await?;
        }
        let said = match &custom.heal {
            Some(words) => self.run_custom(custom, words, target).await?,
            None => Ok(String::new()),
        };
        if said.is_ok() && custom.service.is_some() {
            self.bring_back(custom, target, nodes).await?;
        }
        Ok(said)
    }

    async fn bring_back(&self, custom: &CustomFault, target: &String, nodes: &RefCell<Availability>) -> Result<()> {
        if !custom.stops || self.conditions[target].is_down {
            return Ok(());
        }
        match self.cluster.status(target).await? {
            Status::Stopped => start_node(self.cluster, target, nodes).await?,
            _ => self.recorder.emit(Event::NodeSpared { service: target.clone() }),
        }
        Ok(())
    }

    async fn run_custom(&self, custom: &CustomFault, words: &[Scalar], target: &String) -> Result<Said> {
        let (service, limit) = (custom.service.as_ref().unwrap_or(target), custom.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let mark = FIRST_MARK + self.commands_run.replace(self.commands_run.get() + 1);
        let program = Program {
            words: words.iter().map(|word| word.0.clone()).collect(),
            variables: vec![(TARGET_VARIABLE.into(), target.clone())],
            mark: Some(mark),
        };
        let mut output = Output::default();
        let ran =
            timeout(limit.0, self.cluster.exec(service, &program, |stream, chunk| output.append(stream, chunk))).await;
        let (said, is_running) = (last_line(&output.both()), self.cluster.status(service).await? == Status::Running);
        let name = &program.words[0];
        Ok(match ran {
            Ok(Ok(Some(0))) => Ok(said),
            _ if !is_running => Err(format!("{service} is not running")),
            Ok(Ok(code)) if could_not_run(code) => {
                return Err(Error::input(format!("cannot run {name} in {service}: {said}")));
            }
            Ok(code) => Err(format!("{name} exited with code {}: {said}", code?.unwrap_or(-1))),
            Err(_) => {
                self.cluster.kill_programs(service, &[mark]).await?;
                Err(format!("{name} did not end within {limit}"))
            }
        })
    }
}
