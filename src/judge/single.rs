//! Judges one command that ran on a standing cluster, by its exit code and its assertions.

use serde::Serialize;

use super::assertions::Assertions;
use super::commands::Commands;
use super::findings::{BuiltIn, Findings};
use super::timeline::unreadable_output;
use crate::base::verdict::Verdict;
use crate::check::places::CONCLUSIVE;
use crate::record::{Event, Property, Status};

#[derive(Serialize)]
pub struct CommandJudgement {
    pub verdict: Verdict,
    pub command: String,
    pub service: String,
    /// `None` if it did not end by itself.
    pub exit_code: Option<i64>,
    pub seconds: f64,
    pub properties: Vec<Property>,
    pub doubts: Vec<String>,
}

#[derive(Default)]
pub struct CommandJudge {
    findings: Findings,
    assertions: Assertions,
    commands: Commands,
    has_read_messages: bool,
}

impl CommandJudge {
    pub fn take(&mut self, seconds: f64, event: Event) {
        let findings = &mut self.findings;
        self.commands.take(seconds, &event, findings);
        match event {
            Event::Asserted(assertion) => {
                if assertion.condition == Some(false) && assertion.name.ends_with(CONCLUSIVE) {
                    findings.doubt("the checker could not decide; its output says why");
                }
                self.assertions.take(&assertion, seconds, findings);
            }
            Event::MessageUnreadable { service, .. } => findings.doubt(unreadable_output(&service)),
            Event::MessagesLost { service, why } => {
                findings.doubt(format!("an assertion of {service} may be lost: {why}"))
            }
            Event::MessagesRead { .. } => self.has_read_messages = true,
            Event::NodeExited { service, code } => {
                findings.violated(BuiltIn::NoExit, seconds, &service, format!("{service} exited with code {code}"));
            }
            Event::NodeStarted { service } => {
                findings.violated(
                    BuiltIn::NoExit,
                    seconds,
                    &service,
                    format!("{service} exited, and was started again"),
                );
            }
            Event::Abandoned { reason } => findings.doubt(reason),
            _ => {}
        }
    }

    /// An assertion that was declared and not reached is only unmet, since another command may reach it.
    pub fn finish(mut self) -> CommandJudgement {
        self.commands.require_evidence(&mut self.findings);
        let run = self.commands.runs.pop();
        if !self.has_read_messages || run.is_none() {
            self.findings.doubt("not all of the SDK's messages were read");
        }
        let mut properties = self.assertions.judge(true);
        properties.extend(self.findings.built_in_properties());
        properties.sort_by_key(|property| property.status);
        let has_failure = properties.iter().any(|property| property.status == Status::Failed);
        let (command, service, exit_code, seconds) =
            run.map(|run| (run.name, run.service, run.exit_code, run.end - run.start)).unwrap_or_default();
        let doubts = Vec::from_iter(self.findings.doubts);
        let verdict = Verdict::of(has_failure, !doubts.is_empty());
        CommandJudgement { verdict, command, service, exit_code, seconds, properties, doubts }
    }
}
