//! Which of a timeline's exits and fatal lines a fault explains, and which are crashes.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{BuiltIn, Findings};
use crate::record::{Event, FatalLine, Header};

/// How far the engine's clock may be from ours.
const CLOCK_SLACK_SECONDS: f64 = 1.0;
/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE and SIGSEGV. No fault sends these.
const CRASH_CODES: [i64; 6] = [132, 133, 134, 135, 136, 139];

#[derive(Default)]
pub struct Nodes {
    /// Those that a fault has stopped at any time.
    pub stopped: BTreeSet<String>,
    being_stopped: BTreeSet<String>,
    /// When each was first damaged.
    damaged: BTreeMap<String, f64>,
    worker: Option<String>,
    has_work_ended: bool,
    is_set_up: bool,
    has_crash: bool,
    early_exits: BTreeMap<String, EarlyExit>,
    fatal_lines: BTreeMap<String, Vec<(f64, FatalLine)>>,
    /// With how many fatal lines each had.
    logs_read: BTreeMap<String, usize>,
}

/// A service's last exit before `setup_complete`.
struct EarlyExit {
    seconds: f64,
    code: i64,
    has_restarted: bool,
    has_crashed_since: bool,
}

impl EarlyExit {
    fn is_forgiven(&self) -> bool {
        self.has_restarted && !self.has_crashed_since
    }
}

impl Nodes {
    pub fn take(&mut self, seconds: f64, event: &Event, header: &Header, findings: &mut Findings) {
        match event {
            Event::SetupCompleted { .. } => self.is_set_up = true,
            Event::WorkerNamed { service } => self.worker = Some(service.clone()),
            Event::NodeStopping { service } => {
                self.being_stopped.insert(service.clone());
                self.stopped.insert(service.clone());
            }
            Event::NodeSpared { service } => _ = self.being_stopped.remove(service),
            Event::NodeDamaged { service } => _ = self.damaged.entry(service.clone()).or_insert(seconds),
            Event::NodeStarted { service } => {
                if let Some(exit) = self.early_exits.get_mut(service) {
                    exit.has_restarted = true;
                }
            }
            Event::NodeExited { service, code } => self.take_exit(seconds, service, *code, header, findings),
            Event::OutOfMemory { service } => self.crash(seconds, service, "ran out of memory", findings),
            Event::FatalLine(line) => {
                self.fatal_lines.entry(line.service.clone()).or_default().push((seconds, line.clone()))
            }
            Event::LogsRead { service, fatal_lines } => _ = self.logs_read.insert(service.clone(), *fatal_lines),
            _ => {}
        }
    }

    fn take_exit(&mut self, seconds: f64, service: &String, code: i64, header: &Header, findings: &mut Findings) {
        let was_stopped = self.being_stopped.remove(service) && !CRASH_CODES.contains(&code);
        // Refusing to run on damaged data is right.
        if was_stopped || self.damaged.contains_key(service) {
            return;
        }
        self.has_work_ended |= self.worker.as_ref() == Some(service);
        if code == 0 && (header.jobs.contains(service) || self.worker.as_ref() == Some(service)) {
            findings.note(format!("{service} finished, with code 0"));
        } else if self.is_set_up {
            self.crash(seconds, service, &format!("exited with code {code}"), findings);
        } else {
            self.early_exits
                .insert(service.clone(), EarlyExit { seconds, code, has_restarted: false, has_crashed_since: false });
        }
    }

    fn crash(&mut self, seconds: f64, service: &str, what: &str, findings: &mut Findings) {
        self.has_crash = true;
        if let Some(exit) = self.early_exits.get_mut(service) {
            exit.has_crashed_since = true;
        }
        findings.violated(BuiltIn::NoExit, seconds, service, format!("{service} {what}"));
    }

    pub fn close(&mut self, has_started_testing: bool, findings: &mut Findings) {
        for (service, exit) in self.early_exits.iter().filter(|_| has_started_testing) {
            let what = format!("{service} exited with code {} before setup_complete", exit.code);
            if exit.is_forgiven() {
                findings.warn(format!("{what}, and then restarted and stayed up"));
            } else {
                self.has_crash = true;
                findings.violated(BuiltIn::NoExit, exit.seconds, service, what);
            }
        }
        if let Some(worker) = self.worker.as_ref().filter(|_| !self.has_work_ended) {
            findings.warn(format!(
                "{worker} was still at work when the timeline ended; a longer --duration would see more"
            ));
        }
        if has_started_testing && !self.has_crash {
            findings.held(BuiltIn::NoExit);
        }
        for service in self.logs_read.keys().chain(self.fatal_lines.keys()).collect::<BTreeSet<_>>() {
            let lines = self.fatal_lines.get(service).into_iter().flatten();
            let unexplained = lines.filter(|(_, line)| !self.explains(line));
            let timed =
                unexplained.map(|(seen_at, line)| (line.logged_at.map_or(*seen_at, |at| at.min(*seen_at)), line));
            match timed.min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((seconds, first)) => findings.violated(BuiltIn::NoFatalLine, seconds, service, first.line.clone()),
                None => findings.held(BuiltIn::NoFatalLine),
            }
        }
    }

    fn explains(&self, line: &FatalLine) -> bool {
        let exact_time = line.logged_at.filter(|_| line.is_time_exact);
        let follows_damage = |damaged_at: &f64| exact_time.is_none_or(|at| at > damaged_at - CLOCK_SLACK_SECONDS);
        let precedes_exit =
            |exit: &EarlyExit| exit.is_forgiven() && line.logged_at.is_some_and(|at| at <= exit.seconds);
        (line.is_tolerated && self.damaged.get(&line.service).is_some_and(follows_damage))
            || self.early_exits.get(&line.service).is_some_and(precedes_exit)
    }

    pub fn require_evidence(&self, header: &Header, findings: &mut Findings) {
        for service in &header.services {
            let seen = self.fatal_lines.get(service).map_or(0, Vec::len);
            if self.logs_read.get(service) != Some(&seen) {
                findings.doubt(format!("the logs of {service} were not all read"));
            }
        }
    }
}
