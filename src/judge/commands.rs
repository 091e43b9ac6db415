//! Whether a timeline's commands ran, and passed.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{BuiltIn, Findings};
use crate::record::{CommandEnd, CommandRun, Event, Outcome, Purpose, Stop, logs};

pub const DID_NOT_END: &str = "did not end within";

#[derive(Default)]
pub struct Commands {
    pub runs: Vec<CommandRun>,
    /// The services in which one was killed.
    pub killed_in: BTreeSet<String>,
    /// By name, with whether it has to run to its end.
    wanted: BTreeMap<String, bool>,
    started: usize,
}

impl Commands {
    pub fn take(&mut self, seconds: f64, event: &Event, findings: &mut Findings) {
        match event {
            Event::CommandsFound { commands, left_out } => findings.commands_found = commands.len() + left_out.len(),
            Event::CommandsWanted { names, must_end } => {
                for name in names {
                    *self.wanted.entry(name.clone()).or_default() |= must_end;
                }
            }
            Event::CommandStarted { .. } => self.started += 1,
            Event::CommandEnded(end) => self.take_end(seconds, end, findings),
            _ => {}
        }
    }

    fn take_end(&mut self, seconds: f64, end: &CommandEnd, findings: &mut Findings) {
        let (name, service, outcome) = (end.name.clone(), end.service.clone(), end.outcome());
        if end.stop != Stop::ByItself {
            self.killed_in.insert(service.clone());
        }
        let property = if end.purpose == Purpose::Test { BuiltIn::CommandsPass } else { BuiltIn::Expectations };
        match (outcome, end.purpose) {
            (Outcome::Killed, _) | (Outcome::Passed, Purpose::Prerequisite) => {}
            (Outcome::Failed, Purpose::Prerequisite) => {
                findings.doubt(format!("{name} failed; see {} of {service}", logs::COMMANDS_LOG))
            }
            (Outcome::Passed, _) => findings.held(property),
            (Outcome::Failed, _) => {
                let detail =
                    format!("{name} {} in {service}{}", failure(end), logs::last_words(&end.stdout, &end.stderr));
                findings.violated(property, seconds, &service, detail);
            }
        }
        self.runs.push(CommandRun { name, service, start: end.start, end: seconds, outcome, exit_code: end.exit_code });
    }

    pub fn require_evidence(&self, findings: &mut Findings) {
        if self.started != self.runs.len() {
            findings.doubt("not every command's end was seen");
        }
        for (name, must_end) in &self.wanted {
            let mut runs = self.runs.iter().filter(|run| run.name == *name).peekable();
            if runs.peek().is_none() {
                findings.doubt(format!("{name} never ran, because its container was down"));
            } else if *must_end && runs.all(|run| run.outcome == Outcome::Killed) {
                findings.doubt(format!("{name} could not run to its end"));
            }
        }
    }
}

fn failure(end: &CommandEnd) -> String {
    match (end.stop, end.exit_code, &end.missing_text) {
        (Stop::TimedOut { limit }, ..) => format!("{DID_NOT_END} {}", humantime::format_duration(limit.0)),
        (_, Some(code), Some(text)) if code == end.expected_code => format!("did not print `{text}`"),
        (_, Some(code), _) => format!("exited with code {code}"),
        (_, None, _) => "ended without an exit code".into(),
    }
}
