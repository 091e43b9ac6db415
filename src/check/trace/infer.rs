//! From one event to steps of the specification.
//!
//! Logs do not name every write or append, so those are added when a later step needs them, and only
//! as far as the server is known to have fetched. Votes, commits and rollbacks are never added.

use super::finding::{Finding, Transition, Violation};
use super::gaps;
use super::log::Entry;
use super::observed::{Event, ReplicaSet, What};
use super::spec::{Action, Id, State};
use super::terms::Terms;

/// Nothing after a failed guard means anything.
pub struct Halted;

type Flow = Result<(), Halted>;

pub struct Inference<'a> {
    pub set: &'a ReplicaSet,
    pub terms: &'a Terms<'a>,
    pub state: State,
    /// Each member's events that are still to come.
    pub pending: Vec<&'a [Event]>,
    /// The most that each member's log can hold by now.
    pub fetched: Vec<Entry>,
    /// What the steps being taken explain.
    cause: Option<&'a Event>,
    pub steps: Vec<Transition>,
    pub finding: Finding,
}

impl<'a> Inference<'a> {
    pub fn new(set: &'a ReplicaSet, terms: &'a Terms<'a>, finding: Finding) -> Self {
        let (count, pending) = (set.members.len(), set.members.iter().map(|member| &member.events[..]).collect());
        Self {
            set,
            terms,
            state: State::new(count),
            pending,
            fetched: vec![Entry::NONE; count],
            cause: None,
            steps: Vec::new(),
            finding,
        }
    }

    pub fn give_up(&mut self, why: String) -> Flow {
        self.finding.doubts.push(why);
        Err(Halted)
    }

    pub fn is_leader(&self, id: Id) -> bool {
        self.state.servers[id].is_leader
    }

    pub fn elect(&mut self, term: usize) -> Flow {
        for win in &self.terms.0[term].wins {
            self.cause = Some(win.event);
            win.voters.iter().try_for_each(|voter| self.finish_writing(*voter))?;
            self.hear_of(win.winner, term - 1)?;
            self.step_down(win.winner)?;
            // A real winner catches up just after its election.
            self.bring(win.winner, self.terms.0[term].base)?;
            self.take(win.winner, Action::BecomePrimaryByMagic { voters: win.voters.clone(), term })?;
        }
        Ok(())
    }

    /// Whether what other members have done so far explains `event`.
    pub fn is_ready(&self, id: Id, event: &Event) -> bool {
        let What::Committed(at) = event.what else { return true };
        let point = self.terms.entry(at);
        point <= self.state.servers[id].commit_point
            || self.state.is_committed(point)
            || (self.is_own_to_commit(id, point) && self.state.is_majority(&self.holders(point)))
    }

    pub fn observe(&mut self, id: Id, event: &'a Event) -> Flow {
        self.cause = Some(event);
        let entry = event.what.op_time().map(|at| self.terms.entry(at));
        match (&event.what, entry) {
            (What::Term(number), _) => self.hear_of(id, self.terms.floor(*number)),
            (What::SteppedDown, _) => self.step_down(id),
            // Only a leader takes writes, so this fails its guard.
            (What::Writable, _) if !self.is_leader(id) => self.take(id, Action::ClientWrite { entries: 1 }),
            (What::Started(_), top) => self.restart(id, top),
            (What::Wrote(_), Some(entry)) if self.is_own_to_commit(id, entry) => self.write_up_to(entry),
            (What::Fetched(_), Some(entry)) => {
                self.fetched[id] = entry.max(self.fetched[id]);
                Ok(())
            }
            (What::Reported(_), Some(entry)) if self.terms.leads_to(entry, self.fetched[id]) => self.bring(id, entry),
            (What::Committed(_), Some(point)) if point == self.state.servers[id].commit_point => Ok(()),
            (What::Committed(_), Some(point)) if self.is_own_to_commit(id, point) => self.commit(id, point),
            (What::Committed(_), Some(point)) => self.learn(id, point),
            (What::RolledBack(_), Some(common)) => self.roll_back(id, common),
            _ => Ok(()),
        }
    }

    /// Those that hold `entry` or have fetched it, in that order.
    pub fn holders(&self, entry: Entry) -> Vec<Id> {
        let is_holder = |id: &Id| {
            self.has(*id, entry) || self.is_own_to_commit(*id, entry) || self.terms.leads_to(entry, self.fetched[*id])
        };
        let mut holders: Vec<Id> = self.ids().filter(is_holder).collect();
        holders.sort_by_key(|id| (self.state.servers[*id].current_term > entry.term, !self.has(*id, entry)));
        holders
    }

    fn commit(&mut self, id: Id, point: Entry) -> Flow {
        self.write_up_to(point)?;
        let mut acknowledgers = self.holders(point);
        acknowledgers.truncate(self.pending.len() / 2 + 1);
        acknowledgers.iter().try_for_each(|other| self.bring(*other, point))?;
        self.take(id, Action::AdvanceCommitPoint { acknowledgers, point })
    }

    fn learn(&mut self, id: Id, point: Entry) -> Flow {
        let held = point.min(self.fetched[id]);
        if self.state.is_committed(point) && self.terms.leads_to(held, point.max(self.fetched[id])) {
            self.bring(id, held)?;
        }
        let servers = &self.state.servers;
        let explanation = |source: Id| match servers[source].commit_point {
            theirs if theirs == point => Some(Action::LearnCommitPointWithTermCheck { source }),
            theirs if theirs.term > point.term && servers[id].log.last() == point => {
                Some(Action::LearnCommitPointFromSyncSourceNeverBeyondLastApplied { source })
            }
            _ => None,
        };
        let is_allowed =
            |action: &Action| point > servers[id].commit_point && self.state.failed_guard(id, action).is_none();
        let action = self.ids().filter_map(explanation).find(is_allowed);
        self.take(id, action.unwrap_or(Action::LearnOlderCommitPoint { point }))
    }

    fn roll_back(&mut self, id: Id, common: Entry) -> Flow {
        self.step_down(id)?;
        self.bring(id, self.fetched[id])?;
        self.hand_on(id)?;
        // It saw a log that ends in a later term, so that term's first entry was written by now.
        let later_terms = self.state.servers[id].log.last().term + 1..self.terms.0.len();
        later_terms.filter_map(|term| self.terms.span(term)).try_for_each(|(first, _)| self.write_up_to(first))?;
        while self.state.servers[id].log.length() > common.index {
            let is_allowed = |action: &Action| self.state.failed_guard(id, action).is_none();
            let action = self.ids().map(|source| Action::RollbackOplog { source }).find(is_allowed);
            self.take(id, action.unwrap_or(Action::RollbackOplog { source: id }))?;
        }
        self.fetched[id] = common;
        Ok(())
    }

    /// `top` is unknown if it died again before saying.
    fn restart(&mut self, id: Id, top: Option<Entry>) -> Flow {
        self.finish_writing(id)?;
        let me = &self.state.servers[id];
        let kept = top.filter(|top| me.log.contains(*top)).unwrap_or(me.log.last());
        if me.is_leader || me.commit_point != Entry::NONE || kept != me.log.last() {
            self.hand_on(id)?;
            self.take(id, Action::Restart { length: kept.index })?;
        }
        self.fetched[id] = top.unwrap_or(self.fetched[id]);
        top.map_or(Ok(()), |top| self.bring(id, top))
    }

    /// Before the only holder of some entries drops them, they reach whoever turns out to have received them.
    fn hand_on(&mut self, holder: Id) -> Flow {
        let last = self.state.servers[holder].log.last();
        if self.ids().any(|other| other != holder && self.has(other, last)) {
            return Ok(());
        }
        for id in self.ids().filter(|id| *id != holder) {
            let upcoming = self.pending[id].iter().filter_map(|event| match event.what {
                What::Fetched(at) | What::Started(Some(at)) => Some(self.terms.entry(at)),
                _ => None,
            });
            let received = upcoming.take_while(|entry| entry.term <= last.term).chain([self.fetched[id]]);
            let me = &self.state.servers[id];
            let furthest = received.filter(|entry| self.has(holder, *entry)).max();
            if let Some(entry) = furthest.filter(|_| !me.is_leader && self.has(holder, me.log.last())) {
                self.bring(id, entry)?;
            }
        }
        Ok(())
    }

    fn hear_of(&mut self, id: Id, term: usize) -> Flow {
        if self.state.servers[id].current_term >= term {
            return Ok(());
        }
        self.finish_writing(id)?;
        self.take(id, Action::UpdateTermThroughHeartbeat { source: self.terms.0[term].wins[0].winner })
    }

    fn step_down(&mut self, id: Id) -> Flow {
        self.finish_writing(id)?;
        if self.is_leader(id) { self.take(id, Action::Stepdown) } else { Ok(()) }
    }

    /// Whatever entries a term has were written before its leader stopped being one.
    fn finish_writing(&mut self, id: Id) -> Flow {
        let span = self.terms.span(self.state.servers[id].current_term).filter(|_| self.is_leader(id));
        span.map_or(Ok(()), |(_, last)| self.write_up_to(last))
    }

    fn write_up_to(&mut self, entry: Entry) -> Flow {
        let Some(leader) = self.ids().find(|id| self.is_own_to_commit(*id, entry) && !self.has(*id, entry)) else {
            return Ok(());
        };
        self.take(
            leader,
            Action::ClientWrite { entries: entry.index.saturating_sub(self.state.servers[leader].log.length()) },
        )
    }

    /// Makes a member's log reach `entry`.
    fn bring(&mut self, id: Id, entry: Entry) -> Flow {
        self.write_up_to(entry)?;
        if self.has(id, entry) {
            return Ok(());
        }
        // Without a source, the step fails its guard.
        let source = self.ids().find(|other| self.has(*other, entry)).unwrap_or(id);
        self.take(id, Action::AppendOplog { source, length: entry.index })
    }

    fn take(&mut self, server: Id, action: Action) -> Flow {
        let (guard, before) = (self.state.failed_guard(server, &action), self.state.servers.clone());
        let event = self.cause.expect("steps are taken only for an event");
        if let Some(gap) = guard.and_then(|_| gaps::explain(self, server, &action, event)) {
            return self.give_up(format!("{}:{} cannot be checked, because {gap}", event.file, event.line));
        }
        self.state.apply(server, &action);
        let failures = guard.map(|guard| ("guard", guard, server)).into_iter();
        let invariants =
            self.state.failed_invariants(server, &action).map(|(name, offender)| ("invariant", name, offender));
        self.steps.push(Transition { server, action, file: event.file.clone(), line: event.line });
        for failure in failures.chain(invariants) {
            if self.finding.violations.iter().all(|known| known.failed != failure.1) {
                let violation = Violation::new(self, failure, event, &before);
                self.finding.violations.push(violation);
            }
        }
        if guard.is_some() { Err(Halted) } else { Ok(()) }
    }

    fn is_own_to_commit(&self, id: Id, entry: Entry) -> bool {
        self.is_leader(id) && self.state.servers[id].current_term == entry.term
    }

    fn has(&self, id: Id, entry: Entry) -> bool {
        self.state.servers[id].log.contains(entry)
    }

    fn ids(&self) -> std::ops::Range<Id> {
        0..self.pending.len()
    }
}
