//! One timeline's way through its episodes. Several may share a search.

use std::collections::{BTreeSet, VecDeque};

use super::episode::Episode;
use super::{Proposal, Search};
use crate::record::trail::{Mark, Seen};
use crate::schedule::{Step, edit};

/// All in seconds.
const SHORTEST_QUIET: f64 = 0.9;
const LONGEST_REST: f64 = 6.0;
const FAILOVER_POLL: f64 = 0.5;

#[derive(Default)]
pub struct Walk {
    episode: Option<Episode>,
    /// The episode's steps that are still to come.
    planned: VecDeque<Step>,
    resting_since: Option<f64>,
    ends_at: f64,
    /// The services that logged something as they started.
    talkers: BTreeSet<String>,
    /// When each of the episodes that are over began, and its steps.
    past: Vec<(f64, Vec<Step>)>,
}

impl Walk {
    /// The steps that follow those `taken`, or none if the timeline should end. `marks` are those since the last call.
    pub fn next_steps(
        &mut self,
        search: &mut Search,
        taken: &[Step],
        marks: Vec<Mark>,
        now: f64,
        must_end: bool,
    ) -> Vec<Step> {
        let pace = search.recovery_time();
        let Some(episode) = &mut self.episode else {
            marks.iter().for_each(|mark| _ = search.memory.signs.note(&mark.seen, &search.terrain));
            self.talkers = marks
                .iter()
                .filter_map(
                    |mark| if let Seen::Line { service, .. } = &mark.seen { Some(service.clone()) } else { None },
                )
                .collect();
            // A cluster that is slow to start must be used for longer.
            self.ends_at = now + search.timeline_seconds().max(2.0 * now);
            return self.begin(search.begin_timeline(), taken, now);
        };
        for mark in marks {
            episode.take(mark, taken, &mut search.memory.signs, &search.terrain);
        }
        let is_calm = edit::in_force(&taken[episode.start..]).is_empty();
        if episode.missed.is_some() && !is_calm {
            self.planned = [Step::heal_all()].into();
        }
        if !self.planned.is_empty() {
            return self.next_planned();
        }
        if !is_calm {
            let is_timed = must_end || search.time_failover(episode, now - episode.began);
            return vec![if is_timed { Step::heal_all() } else { Step::wait(FAILOVER_POLL) }];
        }

        // After something new, more may follow that takes its time.
        let quiet = if episode.has_news { pace } else { 0.35 * pace }.max(SHORTEST_QUIET);
        let healed = *self.resting_since.get_or_insert(now);
        let is_starting = self.talkers.iter().any(|service| episode.is_silent_since_stopped(service, taken));
        // An operation that a fault has interrupted shows what came of that only when its turn comes again.
        // The trigger's timeout is about twice the time between turns.
        let timeout = taken[episode.start].fault().and_then(|first| first.when.as_ref()?.timeout);
        let next_turn = healed + timeout.map_or(0.0, |timeout| 0.55 * timeout.0.as_secs_f64());
        let left = (if is_starting { now } else { episode.last_stir.max(healed) } + quiet)
            .max(next_turn)
            .min(healed + LONGEST_REST.max(1.2 * pace))
            - now;
        let has_hit = episode.actions.iter().any(|action| !action.services.is_empty());
        if left > 0.05 && has_hit {
            return vec![Step::wait(left)];
        }
        search.learn(episode, taken);
        self.past.push((episode.began, taken[episode.start..].to_vec()));
        // However short its budget, a hunt goes as far as one fault.
        let is_over = (must_end || now >= self.ends_at) && (search.memory.timelines > 1 || self.past.len() > 1);
        if is_over { Vec::new() } else { self.begin(search.propose(), taken, now) }
    }

    /// Takes the marks that came after the last step, or were found only then.
    pub fn finish(self, search: &mut Search, marks: Vec<Mark>) {
        let mut credited = None;
        for Mark { seconds, seen } in marks {
            let is_new = search.memory.signs.note(&seen, &search.terrain).is_some_and(|noted| noted.is_new);
            let during = self.past.iter().rposition(|(began, _)| *began <= seconds);
            if let Some(number) = during.filter(|_| is_new && credited != during) {
                search.keep(&self.past[number].1);
                credited = during;
            }
        }
    }

    fn begin(&mut self, Proposal { steps, purpose }: Proposal, taken: &[Step], now: f64) -> Vec<Step> {
        self.episode = Some(Episode::new(purpose, taken.len(), now));
        (self.planned, self.resting_since) = (edit::renumber(&steps, edit::count_faults(taken)).into(), None);
        self.next_planned()
    }

    /// Up to where a trigger may have missed, unless another must follow it without delay.
    fn next_planned(&mut self) -> Vec<Step> {
        let has_trigger = |at: usize| self.planned.get(at).and_then(Step::triggered).is_some();
        let last = (0..self.planned.len()).find(|at| has_trigger(*at) && !has_trigger(at + 1));
        self.planned.drain(..last.map_or(self.planned.len(), |last| last + 1)).collect()
    }
}
