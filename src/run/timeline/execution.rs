//! Runs one command to its end, and records how it ended.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::time::SystemTime;

use tokio::time::timeout;

use super::Timeline;
use crate::backend::{Cluster, Output, Program, Status, Stream, whole_lines};
use crate::base::duration::Period;
use crate::base::error::{Context, Result};
use crate::base::files::{self, shown};
use crate::plan::TestCommand;
use crate::record::logs::{self, COMMANDS_LOG};
use crate::record::trail::Seen;
use crate::record::{CommandEnd, Event, Mode, Outcome, Purpose, Stop};
use crate::run::availability::Upsets;

#[derive(Default)]
pub struct Executions {
    /// By the mark that each has.
    running: BTreeMap<usize, Running>,
    started: usize,
}

impl Executions {
    pub fn have_all_ended(&self) -> bool {
        self.running.is_empty()
    }
}

struct Running {
    name: String,
    service: String,
    is_being_killed: bool,
}

/// A program to run, and what it should do.
pub struct Job<'a> {
    pub name: String,
    pub service: &'a str,
    pub words: Vec<String>,
    pub purpose: Purpose,
    pub expected_code: i64,
    pub expected_text: Option<&'a str>,
}

impl<'a> Job<'a> {
    pub fn new(name: String, service: &'a str, words: Vec<String>) -> Self {
        Self { name, service, words, purpose: Purpose::Test, expected_code: 0, expected_text: None }
    }

    pub fn of(command: &'a TestCommand) -> Self {
        Self::new(command.to_string(), &command.service, vec![command.path()])
    }
}

impl<C: Cluster> Timeline<'_, C> {
    /// Counts a command as running from now on.
    pub(super) fn mark(&self, name: String, service: &str) -> usize {
        let executions = &mut *self.executions.borrow_mut();
        executions.started += 1;
        executions
            .running
            .insert(executions.started, Running { name, service: service.into(), is_being_killed: false });
        executions.started
    }

    pub(super) async fn execute(&self, job: &Job<'_>, mark: usize) -> Result<Outcome> {
        let (start, upsets_before, mut output) = (self.run.recorder.now(), self.upsets(job.service), Output::default());
        let variables =
            self.run.script.environment().into_iter().flatten().map(|(name, value)| (name.clone(), value.0.clone()));
        let program = Program { words: job.words.clone(), variables: variables.collect(), mark: Some(mark) };
        self.emit(Event::CommandStarted { name: job.name.clone(), service: job.service.into() });
        let (limit, mut pending) = (self.run.limits.command, Vec::new());
        let read = |stream, chunk: &[u8]| {
            output.append(stream, chunk);
            if stream == Stream::Stderr && self.run.trial.is_some() {
                for line in whole_lines(&mut pending, chunk) {
                    self.leave_mark(|| Seen::ClientError { text: logs::shorten(&line) });
                }
            }
        };
        let ran = timeout(limit, self.cluster.exec(job.service, &program, read)).await;

        let exit_code = if let Ok(Ok(exit_code)) = ran { exit_code } else { None };
        let was_killed = self.executions.borrow().running[&mark].is_being_killed;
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
        self.executions.borrow_mut().running.remove(&mark);
        Ok(outcome)
    }

    pub(super) fn what_is_awaited(&self) -> String {
        self.executions.borrow().running.values().next().map_or("the system".into(), |oldest| oldest.name.clone())
    }

    fn upsets(&self, service: &str) -> Upsets {
        self.nodes.borrow().upsets_of(service)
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

    pub(super) async fn kill(&self, is_meant: impl Fn(usize) -> bool) -> Result<()> {
        let mut marks: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (mark, running) in self.executions.borrow_mut().running.iter_mut().filter(|(mark, _)| is_meant(**mark)) {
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
