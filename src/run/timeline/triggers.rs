//! Holds a fault back until a service logs a line, takes a role or reaches an assertion.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::Timeline;
use crate::backend::{Cluster, whole_lines};
use crate::base::error::Result;
use crate::record::trail::Seen;
use crate::record::{Assertion, AssertionKind, Event, SkipReason, logs};
use crate::schedule::{Cue, Fault, MENTIONED, OTHERS, TRIGGER, mention};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Triggers {
    armed: Option<Armed>,
    outputs: HashMap<String, Followed>,
}

struct Armed {
    fault: Fault,
    /// How many more times its cue must come.
    count: usize,
    fire: oneshot::Sender<Firing>,
}

struct Firing {
    service: String,
    mentioned: Vec<String>,
    moment: Instant,
}

/// A node's output.
#[derive(Default)]
struct Followed {
    pending: Vec<u8>,
    latest: Option<SystemTime>,
    /// When a node starts again, its last lines come a second time.
    repeats_until: Option<SystemTime>,
}

impl<C: Cluster> Timeline<'_, C> {
    /// It listens from its first poll. Returns why the fault is skipped, if it is.
    pub(super) async fn await_trigger(&self, fault: &Fault) -> Result<Result<(), SkipReason>> {
        let Some(trigger) = &fault.when else { return Ok(Ok(())) };
        let (fire, fired) = oneshot::channel();
        self.triggers.borrow_mut().armed = Some(Armed { fault: fault.clone(), count: trigger.count, fire });
        self.injector.lock().await.prepare(fault).await?;

        let patience = trigger.timeout.map_or(DEFAULT_TIMEOUT, |period| period.0);
        let outcome = self.work_ended.run_until_cancelled(timeout(patience, fired)).await;
        self.triggers.borrow_mut().armed = None;
        let cause = trigger.cue.to_string();
        let Some(Ok(Ok(Firing { service, mentioned, moment }))) = outcome else {
            let cause = if fault.is_aimed_at(TRIGGER) { format!("that gets faults {cause}") } else { cause };
            let cause = if fault.is_aimed_at(MENTIONED) { format!("{cause} with another's name") } else { cause };
            return Ok(Err(SkipReason::NeverTriggered { cause }));
        };
        self.say(format_args!("{service} {cause}"));
        for (word, services) in
            [(TRIGGER, vec![service.clone()]), (OTHERS, self.others(fault, &service)), (MENTIONED, mentioned)]
        {
            if self.run.plan.services_called(word).next().is_none() {
                self.hit.borrow_mut().insert(word.into(), services);
            }
        }
        self.emit(Event::Triggered { service, cause });
        if let Some(delay) = trigger.after {
            sleep_until(moment + delay.0).await;
        }
        Ok(Ok(()))
    }

    pub(super) fn notice_start(&self, node: &str) {
        if let Some(followed) = self.triggers.borrow_mut().outputs.get_mut(node) {
            (followed.pending, followed.repeats_until) = (Vec::new(), followed.latest);
        }
    }

    /// Each line starts with its time.
    pub(super) fn notice_output(&self, node: &str, piece: &[u8]) {
        if !self.awaits_lines {
            return;
        }
        let mut triggers = self.triggers.borrow_mut();
        let followed = triggers.outputs.entry(node.into()).or_default();
        let (lines, repeats_until) = (whole_lines(&mut followed.pending, piece), followed.repeats_until);
        followed.latest = followed.latest.max(lines.last().and_then(|line| logs::time_of(line)));
        drop(triggers);
        let is_new = |line: &&String| repeats_until.is_none() || logs::time_of(line) > repeats_until;
        for (stamp, line) in lines.iter().filter(is_new).filter_map(|line| line.split_once(' ')) {
            self.notice_line(node, line, logs::time_of(stamp));
        }
    }

    pub(super) fn notice_line(&self, node: &str, line: &str, stamp: Option<SystemTime>) {
        self.leave_mark(|| Seen::Line { service: node.into(), text: logs::shorten(line), stamp });
        self.notice(node, line, |cue| cue.log_text().is_some_and(|text| line.contains(text)));
    }

    pub(super) fn notice_role(&self, node: &str, role: &str) {
        self.leave_mark(|| Seen::Role { service: node.into(), role: role.into() });
        self.notice(node, "", |cue| matches!(cue, Cue::Role(wanted) if wanted == role));
    }

    pub(super) fn notice_assertion(&self, Assertion { service, kind, name, condition, .. }: &Assertion) {
        let is_reached = condition.is_some_and(|is_true| is_true || *kind != AssertionKind::Sometimes);
        if is_reached && matches!(kind, AssertionKind::Sometimes | AssertionKind::Reachable) {
            self.leave_mark(|| Seen::Assertion { service: service.clone(), name: name.clone() });
        }
        self.notice(service, "", |cue| is_reached && matches!(cue, Cue::Assertion(wanted) if wanted == name));
    }

    fn notice(&self, node: &str, line: &str, is_its_cue: impl Fn(&Cue) -> bool) {
        let armed = &mut self.triggers.borrow_mut().armed;
        let Some(Armed { fault, count, .. }) = armed else { return };
        let Some(trigger) = fault.when.as_ref().filter(|trigger| is_its_cue(&trigger.cue)) else { return };
        let watched = self.watched(trigger.service.as_ref(), trigger.except.as_ref()).unwrap_or_default();
        let mut mentioned = self.others(fault, node);
        mentioned.retain(|other| mention(line, other).is_some());
        let is_a_target = |word| fault.is_aimed_at(word) && self.run.plan.services_called(word).next().is_none();
        let is_spared = self.run.plan.service(node).is_none_or(|service| !service.faults);
        let lacks_target = (is_a_target(TRIGGER) && is_spared) || (is_a_target(MENTIONED) && mentioned.is_empty());
        *count -= usize::from(watched.iter().any(|service| service == node) && !lacks_target);
        if let Some(Armed { fire, .. }) = armed.take_if(|armed| armed.count == 0) {
            let _ = fire.send(Firing { service: node.into(), mentioned, moment: Instant::now() });
        }
    }

    fn others(&self, fault: &Fault, node: &str) -> Vec<String> {
        self.pool(fault).into_iter().filter(|other| other != node).collect()
    }
}
