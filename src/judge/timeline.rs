//! Judges one timeline's events, and asks for the evidence that it must have left.

use std::collections::BTreeSet;

use super::commands::Commands;
use super::faults::Faults;
use super::findings::{BuiltIn, Findings};
use super::nodes::Nodes;
use crate::record::{Event, Header, RoleChange, Timeline};

#[derive(Default)]
pub struct TimelineJudge {
    pub header: Header,
    timeline: Timeline,
    commands: Commands,
    faults: Faults,
    nodes: Nodes,
    /// Its start failed, or the system left the model, so its later steps were not taken.
    has_stopped_early: bool,
    has_started_testing: bool,
    has_ended: bool,
    steps: usize,
    has_checked_recovery: bool,
    role_probe_said: String,
    setup_senders: Vec<String>,
    assertions: u64,
    has_read_messages: bool,
    /// The services that left the start of a message, and the histories that have the start of a line.
    cut_messages: BTreeSet<String>,
    cut_histories: BTreeSet<String>,
    /// How many were found and not yet checked, once that is known.
    unchecked_histories: Option<usize>,
    unchecked_traces: Option<usize>,
}

impl TimelineJudge {
    pub fn new(header: Header, start: f64) -> Self {
        Self { header, timeline: Timeline { start, end: start, ..Timeline::default() }, ..Self::default() }
    }

    pub fn has_stopped_early(&self) -> bool {
        self.has_stopped_early
    }

    pub fn take(&mut self, seconds: f64, event: Event, findings: &mut Findings) {
        if !self.has_ended {
            self.timeline.end = seconds;
        }
        self.commands.take(seconds, &event, findings);
        self.faults.take(seconds, &event, findings);
        self.nodes.take(seconds, &event, &self.header, findings);
        match event {
            Event::StartFailed { service, reason } => {
                self.has_stopped_early = true;
                findings.violated(BuiltIn::Starts, seconds, &service, reason);
            }
            Event::TestingStarted => {
                self.has_started_testing = true;
                findings.held(BuiltIn::Starts);
            }
            Event::TimelineNamed { name } => self.timeline.name = name,
            Event::StepTaken => self.steps += 1,
            Event::TimelineEnded => self.has_ended = true,

            Event::RoleChanged { service, role } => self.timeline.roles.push(RoleChange { service, role, seconds }),
            Event::RoleProbeFailed { said } => self.role_probe_said = said,
            Event::ProbeBroken { probe, said } => findings.doubt(format!("the {probe} probe cannot run: {said}")),
            Event::StateMatched => {
                findings.conformed += 1;
                findings.held(BuiltIn::Conforms);
            }
            Event::StateDiffered { service, detail, divergence } => {
                self.has_stopped_early = true;
                findings.divergence = Some(divergence);
                findings.violated(BuiltIn::Conforms, seconds, &service, detail);
            }
            Event::Recovered { after_seconds } => self.timeline.recovery_seconds = Some(after_seconds),
            Event::RecoveryChecked { trouble } => {
                self.has_checked_recovery = true;
                match trouble {
                    Some(trouble) => findings.violated(BuiltIn::Recovers, seconds, &trouble.service, trouble.detail),
                    None => findings.held(BuiltIn::Recovers),
                }
            }

            Event::SetupCompleted { service } => self.setup_senders.push(service),
            Event::Asserted(_) => self.assertions += 1,
            Event::MessageUnreadable { service, is_cut_short: true, is_unfinished: true, .. } => {
                findings.note(format!("{service} was writing a message as the timeline ended"));
            }
            Event::MessageUnreadable { service, is_cut_short: true, .. } => _ = self.cut_messages.insert(service),
            Event::MessageUnreadable { service, .. } => findings.doubt(unreadable_output(&service)),
            Event::MessagesLost { service, why } => findings.doubt(format!("an assertion of {service} may be lost: {why}")),
            Event::CatalogUnreadable { service, why } => findings.warn(format!(
                "cannot list the catalog of {service}, so only the assertions that its programs declare are known: {why}"
            )),
            Event::MessagesRead { assertions } => self.has_read_messages = assertions == self.assertions,

            Event::HistoriesFound { count } => self.unchecked_histories = Some(count),
            Event::HistoryLineUnreadable { history, is_cut_short: true, .. } => _ = self.cut_histories.insert(history),
            Event::HistoryLineUnreadable { history, line, .. } => findings.doubt(format!("line {line} of the history {history} cannot be read")),
            Event::HistoryMisnamed { file } => findings.doubt(format!("the history {file} was not checked, since its name does not end in .jsonl")),
            Event::HistoryChecked(checked) => {
                self.unchecked_histories = self.unchecked_histories.and_then(|count| count.checked_sub(1));
                findings.histories.push(*checked);
            }
            Event::TracesFound { count: 0 } => findings.doubt("the logs show no replica set, so there is no trace to check"),
            Event::TracesFound { count } => self.unchecked_traces = Some(count),
            Event::TraceChecked(checked) => {
                self.unchecked_traces = self.unchecked_traces.and_then(|count| count.checked_sub(1));
                findings.traces.push(*checked);
            }
            _ => {}
        }
    }

    /// `steps` is how many the schedule has for it.
    pub fn close(mut self, steps: Option<usize>, is_whole: bool, findings: &mut Findings) -> Timeline {
        // A failed start has already named the container that caused it.
        self.nodes.close(self.has_started_testing, findings);
        self.judge_cut_lines(findings);
        if self.setup_senders.len() > 1 && self.faults.spans.is_empty() {
            let (count, senders) = (self.setup_senders.len(), self.setup_senders.join(", "));
            findings
                .warn(format!("setup_complete was emitted {count} times, by {senders}; testing starts at the first"));
        }
        if is_whole && !self.has_stopped_early {
            self.require_evidence(steps, findings);
        }
        self.timeline.faults = self.faults.close(&self.header, &self.timeline.roles, findings);
        self.timeline.commands = self.commands.runs;
        self.timeline
    }

    /// A line that was cut short is normal only where topo killed something.
    fn judge_cut_lines(&self, findings: &mut Findings) {
        let was_hit =
            |service: &String| self.commands.killed_in.contains(service) || self.nodes.stopped.contains(service);
        for service in &self.cut_messages {
            if was_hit(service) {
                findings.note(format!("a process of {service} was killed while it wrote a message"));
            } else {
                findings.doubt(unreadable_output(service));
            }
        }
        for history in &self.cut_histories {
            if self.header.services.iter().any(was_hit) {
                findings.note(format!("a process was killed while it wrote to the history {history}"));
            } else {
                findings.doubt(format!("a line of the history {history} is cut short, and topo killed nothing"));
            }
        }
    }

    fn require_evidence(&self, steps: Option<usize>, findings: &mut Findings) {
        let has_roles = !self.header.has_role_probe || !self.timeline.roles.is_empty();
        let required = [
            (self.has_started_testing && !self.setup_senders.is_empty(), "nothing shows that the topology started"),
            (self.has_ended && steps == Some(self.steps), "not every step was taken"),
            (has_roles, &format!("the roles probe showed no service's role{}", self.role_probe_said)),
            (self.has_checked_recovery, "recovery was not checked"),
            (self.has_read_messages, "not all of the SDK's messages were read"),
            (self.unchecked_histories == Some(0), "not every history was checked"),
            (!self.header.wants_trace || self.unchecked_traces == Some(0), "not every trace was checked"),
        ];
        for (_, reason) in required.into_iter().filter(|(is_there, _)| !is_there) {
            findings.doubt(reason);
        }
        self.commands.require_evidence(findings);
        self.nodes.require_evidence(&self.header, findings);
    }
}

pub fn unreadable_output(service: &str) -> String {
    format!("{service} wrote SDK output that cannot be read, so an assertion may have been missed")
}
