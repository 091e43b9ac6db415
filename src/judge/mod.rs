//! Events to results. Nothing else decides a run's verdict, and nothing here does I/O.
//!
//! A run is `invalid` if a property failed. Otherwise it is `valid` only if every piece of evidence
//! that `timeline.rs` and [`Judge::finish`] ask for is there.

mod assertions;
mod checked;
mod commands;
mod faults;
mod findings;
pub mod hunt;
mod nodes;
mod single;
mod smoke;
mod timeline;

use assertions::Assertions;
pub use commands::DID_NOT_END;
pub use findings::BuiltIn;
use findings::Findings;
pub use single::{CommandJudge, CommandJudgement};
use timeline::TimelineJudge;

use crate::base::verdict::Verdict;
use crate::record::{CommandResult, Counterexample, Entry, Event, Header, Mode, Property, Results, Smoke, Timeline};

pub struct Judgement {
    pub results: Results,
    /// For a smoke test, the same in the form that it keeps.
    pub smoke: Option<Smoke>,
}

/// `show_logs` gives a service's log lines around a failure.
pub fn judge(
    entries: impl IntoIterator<Item = Entry>,
    show_logs: impl Fn(&Results, &Counterexample) -> String,
) -> Judgement {
    let mut judge = Judge::default();
    for entry in entries {
        judge.take(entry);
    }
    judge.finish(show_logs)
}

/// Takes events one at a time, so that a failure can be announced as it happens.
#[derive(Default)]
pub struct Judge {
    header: Option<Header>,
    next_position: u64,
    /// How many steps each timeline should take.
    scheduled: Option<Vec<usize>>,
    was_abandoned: bool,
    has_ended: bool,
    current: Option<TimelineJudge>,
    timelines: Vec<Timeline>,
    findings: Findings,
    assertions: Assertions,
    /// A smoke test's commands.
    commands: Vec<CommandResult>,
    setup_seconds: Option<f64>,
}

impl Judge {
    /// Returns a line for each failure that this event shows.
    pub fn take(&mut self, Entry { position, seconds, event }: Entry) -> Vec<String> {
        if position != self.next_position {
            self.findings.doubt("some events are missing or damaged");
        }
        self.next_position = position.saturating_add(1);
        match event {
            Event::RunStarted(header) => self.header = Some(header),
            Event::Scheduled { steps } => self.scheduled = Some(steps),
            Event::Abandoned { reason } => {
                self.was_abandoned = true;
                self.findings.doubt(reason);
            }
            Event::RunEnded => self.has_ended = true,
            Event::TimelineStarted => {
                self.close_timeline(true);
                self.current = Some(TimelineJudge::new(self.header.clone().unwrap_or_default(), seconds));
            }
            event => self.take_in_timeline(seconds, event),
        }
        std::mem::take(&mut self.findings.news)
    }

    fn take_in_timeline(&mut self, seconds: f64, event: Event) {
        let Some(timeline) = &mut self.current else { return self.findings.doubt("an event belongs to no timeline") };
        self.findings.timeline = self.timelines.len();
        match &event {
            Event::TestingStarted => _ = self.setup_seconds.get_or_insert(seconds),
            Event::CommandsFound { left_out, .. } => self.assertions.leave_out(left_out),
            Event::CommandEnded(end) if timeline.header.mode == Mode::Smoke => {
                self.commands.extend(smoke::command_result(end, seconds))
            }
            Event::Asserted(assertion) => self.assertions.take(assertion, seconds, &mut self.findings),
            _ => {}
        }
        timeline.take(seconds, event, &mut self.findings);
    }

    /// A timeline that was cut short has its reason already, so its missing evidence is not listed.
    fn close_timeline(&mut self, is_whole: bool) {
        let Some(timeline) = self.current.take() else { return };
        let steps = self.scheduled.as_ref().and_then(|steps| steps.get(self.timelines.len()).copied());
        self.timelines.push(timeline.close(steps, is_whole, &mut self.findings));
    }

    pub fn finish(mut self, show_logs: impl Fn(&Results, &Counterexample) -> String) -> Judgement {
        let has_stopped_early = self.current.as_ref().is_some_and(TimelineJudge::has_stopped_early);
        let is_whole = self.has_ended && !self.was_abandoned;
        self.close_timeline(is_whole);
        if !self.has_ended {
            self.findings.doubt("the run did not end: it was killed, or is still going");
        }
        if self.header.is_none() {
            self.findings.doubt("the events do not say what was run");
        }
        let header = self.header.take().unwrap_or_default();
        if is_whole && !has_stopped_early {
            self.require_evidence(&header);
        }

        let allows_unreached = header.allows_unreached || !is_whole || has_stopped_early;
        let Self { timelines, mut findings, assertions, commands, setup_seconds, .. } = self;
        let Header { mode, topology, seed, pace, images, started_at, services, role_names, .. } = header;
        let assertions = if mode == Mode::Hunt { assertions.without_left_out() } else { assertions };
        let mut properties = assertions.judge(allows_unreached);
        properties.extend(findings.built_in_properties());
        let Findings { doubts, warnings, notes, histories, traces, conformed, divergence, violations, .. } = findings;
        let mut results = Results {
            verdict: Verdict::Unknown,
            doubts: doubts.into_iter().collect(),
            warnings: warnings.into_iter().collect(),
            notes: notes.into_iter().collect(),
            topology,
            seed,
            pace,
            images,
            started_at,
            services,
            role_names,
            properties: Vec::new(),
            timelines,
            histories,
            traces,
            conformed,
            divergence,
            record: Default::default(),
        };
        properties.extend(checked::properties(&results));
        results.doubts.extend(checked::doubts(&results));
        properties.sort_by_key(|property| property.status);
        for failure in properties.iter_mut().filter_map(|property| property.counterexample.as_mut()) {
            failure.logs = show_logs(&results, failure);
        }
        let has_failure = properties.iter().map(Property::verdict).any(|verdict| verdict == Verdict::Invalid);
        results.verdict = Verdict::of(has_failure, !results.doubts.is_empty());
        results.properties = properties;
        let smoke = (mode == Mode::Smoke).then(|| smoke::summarise(&results, violations, setup_seconds, commands));
        Judgement { results, smoke }
    }

    fn require_evidence(&mut self, header: &Header) {
        let findings = &mut self.findings;
        if self.timelines.is_empty() || self.scheduled.as_ref().map(Vec::len) != Some(self.timelines.len()) {
            findings.doubt("not every timeline of the schedule was run");
        }
        // A hunt asks these of all its timelines together.
        if header.mode != Mode::Hunt {
            if header.wants_faults && findings.faults_in_effect == 0 {
                findings.doubt(faults::NONE_TOOK_EFFECT);
            }
            faults::require_each_kind(findings);
        }
        if findings.conformed == 0 && self.timelines.iter().all(|timeline| timeline.commands.is_empty()) {
            findings.doubt(match findings.commands_found {
                0 => "no container holds a test command, so nothing exercised the system",
                _ => "no command ran, so nothing exercised the system",
            });
        }
    }
}
