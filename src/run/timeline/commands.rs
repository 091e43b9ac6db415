//! Starts test commands: one at a step's request, or many in the background as the scheduler chooses.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};

use super::execution::Job;
use super::{POLL_INTERVAL, QUICK_POLL, Timeline};
use crate::backend::Cluster;
use crate::base::error::{Error, Result};
use crate::composer::Scheduler;
use crate::plan::{Prefix, TestCommand, WORKLOAD};
use crate::record::logs::COMMANDS_LOG;
use crate::record::{Event, Mode, Outcome, Purpose};
use crate::schedule::{Drive, Ending, Run};

/// Leaves the system under test some of the machine.
const START_INTERVAL: Duration = Duration::from_millis(200);
/// If no command has been running for this long, those that are left cannot start.
const IDLE_PATIENCE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Commands {
    scheduler: Option<Scheduler>,
    /// From `start` steps.
    requested: VecDeque<TestCommand>,
}

impl<C: Cluster> Timeline<'_, C> {
    pub(super) fn drive(&self, drive: &Drive) -> Result<()> {
        let mut chosen = Vec::new();
        for name in &drive.commands {
            let is_ordinary =
                |command: &TestCommand| command.template == *name && command.prefix != Prefix::SingletonDriver;
            let found = self.find_commands(name, |command| {
                command.prefix.runs_under_faults() && (command.to_string() == *name || is_ordinary(command))
            })?;
            chosen.extend(found.into_iter().cloned());
        }
        chosen.sort();
        chosen.dedup();
        let mut commands = self.commands.borrow_mut();
        if commands.scheduler.is_some() {
            return Err(Error::input("the earlier `drive` has had no `finish`"));
        }
        for must_end in [true, false] {
            // A singleton has one chance, and a fault may take it.
            let alike = chosen.iter().filter(|command| (command.prefix != Prefix::SingletonDriver) == must_end);
            let names: Vec<String> = alike.map(ToString::to_string).collect();
            if !names.is_empty() {
                self.emit(Event::CommandsWanted { names, must_end });
            }
        }
        commands.scheduler = Some(Scheduler::new(chosen, drive.parallel, drive.seed));
        Ok(())
    }

    pub(super) fn start_in_background(&self, name: &str) -> Result<()> {
        let command = self.find_commands(name, |command| command.to_string() == name)?[0].clone();
        self.emit(Event::CommandsWanted { names: vec![name.into()], must_end: false });
        self.commands.borrow_mut().requested.push_back(command);
        Ok(())
    }

    pub(super) async fn run_step(&self, run: &Run) -> Result<()> {
        let job = match &run.command {
            Some(name) => {
                let node = run.service.as_deref().map(|service| self.node_for(service)).transpose()?;
                let is_there = |command: &TestCommand| node.is_none_or(|node| node == command.service);
                let command = self.find_commands(name, |command| command.to_string() == *name && is_there(command))?[0];
                self.name_worker(command);
                Job::of(command)
            }
            None => {
                let words: Vec<String> = run.exec.iter().flatten().map(|word| word.0.clone()).collect();
                Job::new(words.join(" "), run.service.as_deref().unwrap_or(WORKLOAD), words)
            }
        };
        let purpose = match run {
            Run { prerequisite: Some(true), .. } => Purpose::Prerequisite,
            Run { exec: None, exit_code: None, output: None, prerequisite: None, .. } => Purpose::Test,
            _ => Purpose::Expectation,
        };
        let (service, expected_code) = (self.node_for(job.service)?, run.exit_code.unwrap_or(0));
        let job = Job { service, purpose, expected_code, expected_text: run.output.as_deref(), ..job };
        self.emit(Event::CommandsWanted { names: vec![job.name.clone()], must_end: true });
        self.say(format_args!("running {}", job.name.lines().next().unwrap_or_default()));
        match (self.execute(&job, self.mark(job.name.clone(), job.service)).await?, purpose) {
            (Outcome::Failed, Purpose::Prerequisite) => {
                Err(Error::inconclusive(format!("{} failed; see {COMMANDS_LOG} of {}", job.name, job.service)))
            }
            (Outcome::Killed, Purpose::Prerequisite | Purpose::Expectation) => {
                Err(Error::inconclusive(format!("{} could not run to its end in {}", job.name, job.service)))
            }
            _ => Ok(()),
        }
    }

    /// In a template that has nothing to run under faults, the `first_` command sets its container's own process going.
    fn name_worker(&self, command: &TestCommand) {
        let mut siblings = self.inventory().commands.iter().filter(|other| other.template == command.template);
        if command.prefix == Prefix::First && !siblings.any(|other| other.prefix.runs_under_faults()) {
            self.worker.replace(Some(command.service.clone()));
            self.emit(Event::WorkerNamed { service: command.service.clone() });
        }
    }

    /// Lets each driven command run to its end once, if it can, and then ends the rest as `ending` says.
    pub(super) async fn finish(&self, ending: Ending) -> Result<()> {
        self.commands.borrow_mut().scheduler.iter_mut().for_each(Scheduler::wind_down);
        let is_covered = || self.commands.borrow().scheduler.as_ref().is_none_or(Scheduler::has_covered_all);
        let mut last_busy = Instant::now();
        while !is_covered() && last_busy.elapsed() < IDLE_PATIENCE {
            if !self.is_idle() {
                last_busy = Instant::now();
            }
            sleep(QUICK_POLL).await;
        }
        self.commands.borrow_mut().scheduler = None;
        while !self.is_idle() {
            if ending == Ending::Kill {
                self.kill(|_| true).await?;
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Ends only with an error.
    pub(super) async fn run_background_commands(&self) -> Result<()> {
        let mut running = FuturesUnordered::new();
        let mut next_start = Instant::now();
        loop {
            tokio::select! {
                Some(ended) = running.next() => ended?,
                () = sleep(QUICK_POLL) => {}
            }
            // Once it winds down, each command that is left runs just once, and needs no pacing.
            let is_winding_down = self.commands.borrow().scheduler.as_ref().is_some_and(Scheduler::is_winding_down);
            if is_winding_down || Instant::now() >= next_start {
                next_start = Instant::now() + START_INTERVAL;
                if let Some((command, is_driven)) = self.next_command() {
                    let mark = self.mark(command.to_string(), &command.service);
                    running.push(self.run_in_background(command, mark, is_driven));
                }
            }
        }
    }

    async fn run_in_background(&self, command: TestCommand, mark: usize, is_driven: bool) -> Result<()> {
        if self.run.script.mode() == Mode::Smoke {
            self.say(format_args!("running {command}"));
        }
        let outcome = self.execute(&Job::of(&command), mark).await?;
        if let Some(scheduler) = self.commands.borrow_mut().scheduler.as_mut().filter(|_| is_driven) {
            scheduler.ended(&command, outcome != Outcome::Killed);
        }
        Ok(())
    }

    /// A command to start, and whether the scheduler chose it.
    fn next_command(&self) -> Option<(TestCommand, bool)> {
        let (mut commands, nodes) = (self.commands.borrow_mut(), self.nodes.borrow());
        if let Some(command) = commands.requested.pop_front() {
            return Some((command, false));
        }
        let command = commands.scheduler.as_mut()?.start_one(|command| nodes.is_up(&command.service))?;
        Some((command, true))
    }

    fn is_idle(&self) -> bool {
        self.executions.borrow().have_all_ended() && self.commands.borrow().requested.is_empty()
    }

    /// Where both a running and a stopped container have a command, only the running one's is meant.
    fn find_commands(&self, name: &str, is_meant: impl Fn(&TestCommand) -> bool) -> Result<Vec<&TestCommand>> {
        let inventory = self.inventory();
        let is_shadowed = |command: &TestCommand| {
            !inventory.runnable.contains(command)
                && inventory.runnable.iter().any(|other| other.path() == command.path() && is_meant(other))
        };
        let found: Vec<_> =
            inventory.commands.iter().filter(|command| is_meant(command) && !is_shadowed(command)).collect();
        if found.is_empty() {
            return Err(Error::input(format!("this build has no such command as `{name}`"))
                .suggest(name, inventory.commands.iter().map(ToString::to_string)));
        }
        Ok(found)
    }
}
