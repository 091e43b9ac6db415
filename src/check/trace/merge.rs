//! The second pass: puts the members' events in one order.
//!
//! The specification elects in one step, while real servers hear of an election at different times.
//! So the trace goes term by term: the election, and then all that each member did until it heard of
//! the next. That reorders only concurrent events, since a message carries its sender's term. Within
//! a term the earliest event goes first, unless it must wait for its cause in another log.

use super::infer::{Halted, Inference};
use super::log::Entry;
use super::observed::{Event, Milliseconds, What};
use super::spec::Id;

/// How much later than its effect a cause may be logged.
const CLOCK_TOLERANCE: Milliseconds = 1000;

impl<'a> Inference<'a> {
    pub fn replay(&mut self) -> Result<(), Halted> {
        for term in 0..self.terms.0.len() {
            self.elect(term)?;
            let (mut was_waiting, mut last) = (vec![false; self.pending.len()], None::<(Id, &Event)>);
            while let Some((id, event)) = self.next_event(term, &mut was_waiting) {
                // A restart shows what its server had long before.
                if let Some((other, cause)) =
                    last.filter(|(_, cause)| was_waiting[id] && !matches!(cause.what, What::Started(_)))
                    && cause.time > event.time + CLOCK_TOLERANCE
                {
                    self.account_for_delay((id, event), (other, cause))?;
                }
                (was_waiting[id], last, self.pending[id]) = (false, Some((id, event)), &self.pending[id][1..]);
                self.observe(id, event)?;
            }
        }
        Ok(())
    }

    /// An event was logged well before the cause that it had to wait for.
    fn account_for_delay(&mut self, (id, event): (Id, &Event), (other, cause): (Id, &Event)) -> Result<(), Halted> {
        if cause.what.fetched().is_some() && self.keeps_time(other, id) {
            // The commit did come first, so that member does not count towards its majority.
            self.fetched[other] = Entry::NONE;
            return Ok(());
        }
        let (early, Event { file, line, .. }) = (cause.time - event.time, event);
        let delay = format!("{file}:{line} is {early} ms earlier than its cause at {}:{}", cause.file, cause.line);
        self.give_up(delay + ", so the members' clocks differ or lines are missing")
    }

    /// If all must wait, it is the earliest, which will then fail a guard.
    fn next_event(&self, term: usize, was_waiting: &mut [bool]) -> Option<(Id, &'a Event)> {
        let head =
            |(id, events): (Id, &&'a [Event])| Some((id, events.first().filter(|event| self.term_of(event) <= term)?));
        let mut heads: Vec<(Id, &Event)> = self.pending.iter().enumerate().filter_map(head).collect();
        heads.sort_by_key(|(_, event)| event.time);
        for (id, event) in heads.iter().copied() {
            if self.is_ready(id, event) {
                return Some((id, event));
            }
            was_waiting[id] = true;
        }
        // A leader's commit is what the others wait for.
        let (id, event) = heads.iter().copied().min_by_key(|(id, _)| !self.is_leader(*id))?;
        was_waiting[id] = false;
        Some((id, event))
    }

    /// The term that a server must have heard of, to log this.
    fn term_of(&self, event: &Event) -> usize {
        self.terms.floor(match event.what {
            What::Term(term) | What::Won(term) | What::Voted { term, .. } => term,
            ref other => other.op_time().unwrap_or_default().term,
        })
    }

    /// Whether something else that a member fetched was committed no earlier, so that its clock is not ahead.
    fn keeps_time(&self, member: Id, leader: Id) -> bool {
        let mut fetches =
            self.pending[member].iter().filter_map(|event| Some((event.time, event.what.fetched()?))).peekable();
        self.pending[leader].iter().any(|event| {
            let What::Committed(at) = event.what else { return false };
            while fetches.next_if(|(_, fetched)| *fetched < at).is_some() {}
            fetches.peek().is_some_and(|(time, _)| *time <= event.time + CLOCK_TOLERANCE)
        })
    }
}
