//! The second pass: puts the members' events in one order.
//!
//! The specification elects in one step, while real servers hear of an election at different times.
//! So the trace goes term by term: the election, and then all that each member did until it heard of
//! the next. That reorders only concurrent events, since a message carries its sender's term. Within
//! a term the earliest event goes first, unless it must wait for its cause in another log.

use super::infer::{Halted, Inference};
use super::observed::{Event, Milliseconds, What};
use super::spec::Id;

/// How much later than its effect a cause may be logged.
const CLOCK_TOLERANCE: Milliseconds = 1000;

impl<'a> Inference<'a> {
    pub fn replay(&mut self) -> Result<(), Halted> {
        for term in 0..self.terms.0.len() {
            self.elect(term)?;
            let (mut was_waiting, mut last) = (vec![false; self.pending.len()], None::<&Event>);
            while let Some((id, event)) = self.next_event(term, &mut was_waiting)? {
                // A restart shows what its server had long before.
                if let Some(cause) = last.filter(|cause| was_waiting[id] && !matches!(cause.what, What::Started(_)))
                    && cause.time > event.time + CLOCK_TOLERANCE
                {
                    let (early, Event { file, line, .. }) = (cause.time - event.time, event);
                    return self.give_up(format!(
                        "{file}:{line} is {early} ms earlier than its cause at {}:{}, so the members' clocks differ or lines are missing",
                        cause.file, cause.line
                    ));
                }
                (was_waiting[id], last, self.pending[id]) = (false, Some(event), &self.pending[id][1..]);
                self.observe(id, event)?;
            }
        }
        Ok(())
    }

    /// If all must wait, it is the earliest, which will then fail a guard.
    fn next_event(&mut self, term: usize, was_waiting: &mut [bool]) -> Result<Option<(Id, &'a Event)>, Halted> {
        let head =
            |(id, events): (Id, &&'a [Event])| Some((id, events.first().filter(|event| self.term_of(event) <= term)?));
        let mut heads: Vec<(Id, &Event)> = self.pending.iter().enumerate().filter_map(head).collect();
        heads.sort_by_key(|(_, event)| event.time);
        for (id, event) in heads.iter().copied() {
            if self.is_ready(id, event) {
                return Ok(Some((id, event)));
            }
            was_waiting[id] = true;
        }
        // A leader's commit is what the others wait for.
        let Some((id, event)) = heads.iter().copied().min_by_key(|(id, _)| !self.is_leader(*id)) else {
            return Ok(None);
        };
        self.check_logs_reach(id, event)?;
        was_waiting[id] = false;
        Ok(Some((id, event)))
    }

    /// The term that a server must have heard of, to log this.
    fn term_of(&self, event: &Event) -> usize {
        self.terms.floor(match event.what {
            What::Term(term) | What::Won(term) | What::Voted { term, .. } => term,
            ref other => other.op_time().unwrap_or_default().term,
        })
    }

    /// Logs that were cut unevenly would make a commit look as if it had no majority.
    fn check_logs_reach(&mut self, id: Id, event: &Event) -> Result<(), Halted> {
        let What::Committed(at) = event.what else { return Ok(()) };
        let has_ended = |other: &Id| *other != id && self.set.members[*other].end < event.time + CLOCK_TOLERANCE;
        let (holders, ended): (_, Vec<Id>) =
            (self.holders(self.terms.entry(at)), (0..self.pending.len()).filter(has_ended).collect());
        let could_hold: Vec<Id> =
            (0..self.pending.len()).filter(|other| holders.contains(other) || ended.contains(other)).collect();
        match ended.iter().find(|other| self.pending[**other].is_empty()) {
            Some(short) if self.state.is_majority(&could_hold) => {
                let host = &self.set.members[*short].host;
                self.give_up(format!(
                    "the log of {host} ends too early to explain the commit at {}:{}",
                    event.file, event.line
                ))
            }
            _ => Ok(()),
        }
    }
}
