//! Runs test commands: one at a step's request, or many in the background as the scheduler chooses.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior, sleep, timeout};

use super::{POLL_INTERVAL, Stage};
use crate::engine::{Output, Sharing, State};
use crate::error::{Error, Result};
use crate::rehearsal::composer::{Prefix, Scheduler, TestCommand};
use crate::rehearsal::isolation::LEASED_FOLDER;
use crate::rehearsal::journal::{BuiltIn, CommandRun, Outcome};
use crate::rehearsal::logs;
use crate::rehearsal::schedule::{Drive, Ending, MAX_PARALLEL, Run};
use crate::topology::WORKLOAD;

/// Each running command has a slot, which names its SDK output. There is room for written `start` steps too.
pub const SLOTS: usize = 2 * MAX_PARALLEL;
/// Leaves the system under test some of the machine.
const START_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Commands {
    scheduler: Option<Scheduler>,
    /// From `start` steps.
    requested: VecDeque<TestCommand>,
    running: BTreeMap<usize, Running>,
    /// The service that each slot last ran in.
    pub slot_services: BTreeMap<usize, String>,
    started: usize,
}

struct Running {
    /// In its environment, which is how its processes are found.
    marker: String,
    is_being_killed: bool,
}

pub fn slot_name(slot: usize) -> String {
    // No service's name starts like this.
    format!("+{slot}")
}

/// A program to run, and what it should do.
struct Job<'a> {
    name: String,
    service: &'a str,
    words: Vec<String>,
    expected: Option<&'a Run>,
}

impl<'a> Job<'a> {
    fn of(command: &'a TestCommand) -> Self {
        Self { name: command.to_string(), service: &command.service, words: vec![command.path()], expected: None }
    }
}

impl Stage<'_> {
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
        commands.scheduler = Some(Scheduler::new(chosen, drive.parallel, drive.seed));
        Ok(())
    }

    pub(super) fn start_in_background(&self, name: &str) -> Result<()> {
        let command = self.find_commands(name, |command| command.to_string() == name)?[0].clone();
        self.commands.borrow_mut().requested.push_back(command);
        Ok(())
    }

    pub(super) async fn run_step(&self, run: &Run) -> Result<()> {
        let mut job = match (&run.command, &run.exec) {
            (Some(name), _) => {
                let is_there =
                    |command: &TestCommand| run.service.as_ref().is_none_or(|service| *service == command.service);
                Job::of(self.find_commands(name, |command| command.to_string() == *name && is_there(command))?[0])
            }
            (None, words) => {
                let words: Vec<String> = words.iter().flatten().map(|word| word.0.clone()).collect();
                Job {
                    name: words.join(" "),
                    service: run.service.as_deref().unwrap_or(WORKLOAD),
                    words,
                    expected: None,
                }
            }
        };
        job.expected =
            (run.exec.is_some() || run.exit_code.is_some() || run.output.is_some() || run.prerequisite.is_some())
                .then_some(run);
        self.say(format_args!("running {}", job.name.lines().next().unwrap_or_default()));
        match self.execute(&job, self.claim_slot(job.service)?).await? {
            Outcome::Killed => {
                Err(Error::inconclusive(format!("{} could not run to its end in {}", job.name, job.service)))
            }
            Outcome::Failed if run.prerequisite == Some(true) => {
                Err(Error::inconclusive(format!("{} failed; see {} of {}", job.name, logs::COMMANDS_LOG, job.service)))
            }
            _ => Ok(()),
        }
    }

    /// Lets each driven command run to its end once, and then ends the rest as `ending` says.
    pub(super) async fn finish(&self, ending: Ending) -> Result<()> {
        self.commands.borrow_mut().scheduler.iter_mut().for_each(Scheduler::wind_down);
        let mut last_busy = Instant::now();
        while self.commands.borrow().scheduler.as_ref().is_some_and(|scheduler| !scheduler.has_covered_all()) {
            if !self.is_idle() {
                last_busy = Instant::now();
            } else if last_busy.elapsed() > 20 * START_INTERVAL {
                return Err(Error::inconclusive("some commands never ran, because their container is down"));
            }
            sleep(POLL_INTERVAL).await;
        }
        while !self.is_idle() {
            if ending == Ending::Kill {
                self.kill(|_| true).await?;
            }
            sleep(POLL_INTERVAL).await;
        }
        self.commands.borrow_mut().scheduler = None;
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
                    let Some((command, is_driven)) = self.next_command() else { continue };
                    let slot = self.claim_slot(&command.service)?;
                    running.push(async move {
                        let outcome = self.execute(&Job::of(&command), slot).await?;
                        let mut commands = self.commands.borrow_mut();
                        commands.scheduler.iter_mut().filter(|_| is_driven).for_each(|scheduler| scheduler.ended(&command, outcome != Outcome::Killed));
                        Ok::<_, Error>(())
                    });
                }
            }
        }
    }

    /// A command to start, and whether the scheduler chose it.
    fn next_command(&self) -> Option<(TestCommand, bool)> {
        let (mut commands, disturbances) = (self.commands.borrow_mut(), self.disturbances.borrow());
        let requested = commands.requested.pop_front().map(|command| (command, false));
        requested.or_else(|| {
            Some((
                commands
                    .scheduler
                    .as_mut()?
                    .start_one(|command| !disturbances.unavailable.contains(&command.service))?,
                true,
            ))
        })
    }

    fn is_idle(&self) -> bool {
        let commands = self.commands.borrow();
        commands.running.is_empty() && commands.requested.is_empty()
    }

    fn find_commands(&self, name: &str, is_meant: impl Fn(&TestCommand) -> bool) -> Result<Vec<&TestCommand>> {
        let all = &self.inventory.commands;
        let found: Vec<_> = all.iter().filter(|command| is_meant(command)).collect();
        if found.is_empty() {
            return Err(Error::input(format!("this build has no such command as `{name}`"))
                .suggest(name, all.iter().map(ToString::to_string)));
        }
        Ok(found)
    }

    fn claim_slot(&self, service: &str) -> Result<usize> {
        let mut commands = self.commands.borrow_mut();
        // In rotation, so that a command's last messages are read before its slot has a new owner.
        let mut slots = (commands.started..commands.started + SLOTS).map(|turn| turn % SLOTS);
        let slot = slots
            .find(|slot| !commands.running.contains_key(slot))
            .ok_or_else(|| Error::input(format!("more than {SLOTS} commands would run at once")))?;
        commands.started += 1;
        let marker = format!("TOPO_COMMAND={}-{}", self.sandbox.project.name, commands.started);
        commands.running.insert(slot, Running { marker, is_being_killed: false });
        commands.slot_services.insert(slot, service.to_owned());
        Ok(slot)
    }

    async fn execute(&self, job: &Job<'_>, slot: usize) -> Result<Outcome> {
        let container = self.container(job.service)?;
        let disturbances = || self.disturbances.borrow().counts.get(job.service).copied();
        let (start, disturbances_before, mut output) = (self.now(), disturbances(), Output::default());
        let own = [
            self.commands.borrow().running[&slot].marker.clone(),
            format!("ANTITHESIS_SDK_LOCAL_OUTPUT={LEASED_FOLDER}/{}", slot_name(slot)),
        ];
        let env: Vec<String> =
            self.setting.environment.iter().map(|(name, value)| format!("{name}={}", value.0)).chain(own).collect();
        let ran =
            timeout(self.setting.limits.command, self.engine().exec(container, &job.words, &env, &mut output)).await;
        let was_killed = self.commands.borrow().running[&slot].is_being_killed;
        if ran.is_err() {
            self.kill(|other| other == slot).await?;
        }

        let is_clean = output.exit_code == Some(job.expected.and_then(|run| run.exit_code).unwrap_or(0));
        let was_hit =
            disturbances() != disturbances_before || self.disturbances.borrow().unavailable.contains(job.service);
        let is_cut_off = !is_clean
            && matches!(output.exit_code, None | Some(126 | 128..))
            && (was_killed || was_hit || matches!(self.engine().state(container).await?, Some(State::Exited { .. })));
        let outcome = if is_cut_off || (was_killed && !is_clean) {
            Outcome::Killed
        } else {
            ran.unwrap_or(Ok(()))?;
            self.judge_output(job, &output, is_clean)
        };
        let run = CommandRun {
            name: job.name.clone(),
            service: job.service.into(),
            start,
            end: self.now(),
            outcome,
            exit_code: output.exit_code,
        };
        self.sandbox.log_command(&run, &output)?;
        self.setting.journal.borrow_mut().timeline().commands.push(run);
        self.commands.borrow_mut().running.remove(&slot);
        Ok(outcome)
    }

    fn judge_output(&self, job: &Job, output: &Output, is_clean: bool) -> Outcome {
        let wanted_text = job.expected.and_then(|run| run.output.as_deref());
        let problem = if is_clean {
            wanted_text
                .filter(|text| !(output.stdout() + &output.stderr()).contains(text))
                .map(|text| format!("did not print `{text}`"))
        } else {
            Some(logs::ending(output.exit_code, self.setting.limits.command))
        };
        let outcome = if problem.is_some() { Outcome::Failed } else { Outcome::Passed };
        if job.expected.is_some_and(|run| run.prerequisite == Some(true)) {
            return outcome;
        }
        let explain =
            |problem| format!("{} {problem}{}", job.name, logs::last_words(&output.stdout(), &output.stderr()));
        self.judge(
            if job.expected.is_some() { BuiltIn::Expectations } else { BuiltIn::CommandsPass },
            job.service,
            problem.map(explain),
        );
        outcome
    }

    /// Docker cannot end a command that it started, so a helper does it.
    async fn kill(&self, is_meant: impl Fn(usize) -> bool) -> Result<()> {
        let mut markers: BTreeMap<String, Vec<String>> = BTreeMap::new();
        {
            let commands = &mut *self.commands.borrow_mut();
            for (slot, running) in commands.running.iter_mut().filter(|(slot, _)| is_meant(**slot)) {
                running.is_being_killed = true;
                markers.entry(commands.slot_services[slot].clone()).or_default().push(running.marker.clone());
            }
        }
        for (service, markers) in markers {
            let container = self.container(&service)?;
            if !matches!(self.engine().state(container).await?, Some(State::Exited { .. })) {
                self.helper
                    .run(&json!({"do": "kill_commands", "markers": markers}), Sharing::Processes(container))
                    .await?;
            }
        }
        Ok(())
    }
}
