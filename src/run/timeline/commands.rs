//! Runs test commands: one at a step's request, or many in the background as the scheduler chooses.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, MissedTickBehavior, sleep, timeout};

use super::{POLL_INTERVAL, Timeline};
use crate::backend::{Cluster, Output, Program, Status};
use crate::base::duration::Period;
use crate::base::error::{Context, Error, Result};
use crate::base::files::{self, shown};
use crate::composer::Scheduler;
use crate::plan::{Prefix, TestCommand, WORKLOAD};
use crate::record::logs::COMMANDS_LOG;
use crate::record::{CommandEnd, Event, Mode, Outcome, Purpose, Stop};
use crate::run::injector::Upsets;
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
    /// By the mark that each has.
    running: BTreeMap<usize, Running>,
    started: usize,
}

struct Running {
    service: String,
    is_being_killed: bool,
}

/// A program to run, and what it should do.
struct Job<'a> {
    name: String,
    service: &'a str,
    words: Vec<String>,
    purpose: Purpose,
    expected_code: i64,
    expected_text: Option<&'a str>,
}

impl<'a> Job<'a> {
    fn new(name: String, service: &'a str, words: Vec<String>) -> Self {
        Self { name, service, words, purpose: Purpose::Test, expected_code: 0, expected_text: None }
    }

    fn of(command: &'a TestCommand) -> Self {
        Self::new(command.to_string(), &command.service, vec![command.path()])
    }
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
                let is_there =
                    |command: &TestCommand| run.service.as_ref().is_none_or(|service| *service == command.service);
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
        let job =
            Job { purpose, expected_code: run.exit_code.unwrap_or(0), expected_text: run.output.as_deref(), ..job };
        self.check_service(job.service)?;
        self.emit(Event::CommandsWanted { names: vec![job.name.clone()], must_end: true });
        self.say(format_args!("running {}", job.name.lines().next().unwrap_or_default()));
        match (self.execute(&job, self.mark(job.service)).await?, purpose) {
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
            sleep(POLL_INTERVAL).await;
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
        let mut ticks = tokio::time::interval(START_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(ended) = running.next() => ended?,
                _ = ticks.tick() => {
                    if let Some((command, is_driven)) = self.next_command() {
                        let mark = self.mark(&command.service);
                        running.push(self.run_in_background(command, mark, is_driven));
                    }
                }
            }
        }
    }

    async fn run_in_background(&self, command: TestCommand, mark: usize, is_driven: bool) -> Result<()> {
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
        let commands = self.commands.borrow();
        commands.running.is_empty() && commands.requested.is_empty()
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

    /// Counts a command as running from now on.
    fn mark(&self, service: &str) -> usize {
        let commands = &mut *self.commands.borrow_mut();
        commands.started += 1;
        commands.running.insert(commands.started, Running { service: service.into(), is_being_killed: false });
        commands.started
    }

    async fn execute(&self, job: &Job<'_>, mark: usize) -> Result<Outcome> {
        let (start, upsets_before, mut output) = (self.run.recorder.now(), self.upsets(job.service), Output::default());
        let variables =
            self.run.script.environment().into_iter().flatten().map(|(name, value)| (name.clone(), value.0.clone()));
        let program = Program { words: job.words.clone(), variables: variables.collect(), mark: Some(mark) };
        self.emit(Event::CommandStarted { name: job.name.clone(), service: job.service.into() });
        let limit = self.run.limits.command;
        let ran =
            timeout(limit, self.cluster.exec(job.service, &program, |stream, chunk| output.append(stream, chunk)))
                .await;

        let exit_code = if let Ok(Ok(exit_code)) = ran { exit_code } else { None };
        let was_killed = self.commands.borrow().running[&mark].is_being_killed;
        let stop = if exit_code == Some(job.expected_code) {
            Stop::ByItself
        } else if ran.is_err() {
            self.kill(|other| other == mark).await?;
            Stop::TimedOut { limit: Period(limit) }
        } else if was_killed || self.was_cut_off(job.service, exit_code, upsets_before).await? {
            Stop::Killed
        } else {
            ran.unwrap_or(Ok(None)).map(|_| Stop::ByItself)?
        };

        let mut end = CommandEnd {
            name: job.name.clone(),
            service: job.service.into(),
            start,
            purpose: job.purpose,
            stop,
            exit_code,
            expected_code: job.expected_code,
            missing_text: job.expected_text.filter(|text| !output.both().contains(text)).map(Into::into),
            stdout: String::new(),
            stderr: String::new(),
        };
        let outcome = end.outcome();
        if outcome == Outcome::Failed || self.run.script.mode() == Mode::Smoke {
            (end.stdout, end.stderr) = (output.stdout(), output.stderr());
        }
        self.log_command(&end, &output)?;
        self.emit(Event::CommandEnded(end));
        self.commands.borrow_mut().running.remove(&mark);
        Ok(outcome)
    }

    fn upsets(&self, service: &str) -> Upsets {
        self.nodes.borrow().upsets.get(service).copied().unwrap_or_default()
    }

    /// Whether what happened to its container explains how a command ended.
    async fn was_cut_off(&self, service: &str, exit_code: Option<i64>, before: Upsets) -> Result<bool> {
        // A pause can keep a program from starting, but sends it no signal.
        let never_started = matches!(exit_code, None | Some(126));
        if !never_started && exit_code < Some(128) {
            return Ok(false);
        }
        let (status, now) = (self.cluster.status(service).await?, self.upsets(service));
        let was_stopped =
            status == Status::Stopped || now.stops != before.stops || self.nodes.borrow().exited.contains(service);
        Ok(was_stopped || (never_started && (status == Status::Paused || now.pauses != before.pauses)))
    }

    /// Adds what a command printed to its service's logs.
    fn log_command(&self, end: &CommandEnd, output: &Output) -> Result<()> {
        let folder = self.logs.join(&end.service);
        files::create_folder(&folder)?;
        let (now, seconds) = (humantime::format_rfc3339_millis(SystemTime::now()), self.run.recorder.now() - end.start);
        let printed: String =
            output.both().lines().filter(|line| !line.is_empty()).map(|line| format!("  {line}\n")).collect();
        let entry = format!("{now} {} after {seconds:.1} s: {:?}\n{printed}", end.name, end.outcome());
        let path = folder.join(COMMANDS_LOG);
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(entry.as_bytes())).or_environment(shown(&path))
    }

    async fn kill(&self, is_meant: impl Fn(usize) -> bool) -> Result<()> {
        let mut marks: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (mark, running) in self.commands.borrow_mut().running.iter_mut().filter(|(mark, _)| is_meant(**mark)) {
            running.is_being_killed = true;
            marks.entry(running.service.clone()).or_default().push(*mark);
        }
        for (service, marks) in marks {
            if self.cluster.status(&service).await? != Status::Stopped {
                self.cluster.kill_programs(&service, &marks).await?;
            }
        }
        Ok(())
    }
}
