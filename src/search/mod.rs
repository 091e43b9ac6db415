//! Chooses faults by what earlier ones brought about. It knows no particular system, and does no I/O:
//! the same seed and the same sightings give the same steps.
//!
//! A timeline is a row of episodes. An episode is a few faults, their healing, and a rest. Whatever a service
//! shows during one is a [sign](signs::Sign), and the steps up to then are a route to that sign. A later episode
//! follows the route again, waits for the sign, and adds one fault.

mod anchors;
mod episode;
mod line_kinds;
mod moves;
mod mutation;
mod routes;
mod signs;
mod steps;
#[cfg(test)]
mod tests;
mod walk;
mod worth;

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

pub use anchors::anchors;
use episode::Episode;
use fastrand::Rng;
use line_kinds::LineKinds;
use moves::{Moves, Tries};
use routes::Aimed;
use serde::{Deserialize, Serialize};
use signs::Signs;
pub use walk::Walk;

use crate::base::files::Stored;
use crate::plan::Plan;
use crate::record::hunt::Strategy;
use crate::schedule::{Family, Fault, FaultKind, GeneratorOptions, Node, Step, edit};

/// In seconds, until a failover has been timed.
const USUAL_RECOVERY_TIME: f64 = 2.0;
const FAILOVER_TIMES: std::ops::Range<f64> = 1.5..20.0;
const MOST_MISSED_FAILOVERS: u32 = 3;
const MOST_KEPT_EPISODES: usize = 200;
/// What a first fault is worth beside the signs, before any has been tried.
const WORTH_OF_FIRST_FAULTS: f64 = 1.3;

/// Where faults can go.
pub struct Terrain<'a> {
    pub plan: &'a Plan,
    pub nodes: Vec<Node>,
    /// For its kinds and zones.
    pub options: GeneratorOptions,
}

pub struct Search<'a> {
    terrain: Terrain<'a>,
    strategy: Strategy,
    pub memory: Memory,
}

/// `search.json`: all that a search needs to go on.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    seed: u64,
    timelines: u32,
    /// In seconds. Faults' lengths and rests are multiples of it.
    recovery_time: Option<f64>,
    failovers_missed: u32,
    has_watched: bool,
    signs: Signs,
    first_faults: Tries,
    /// Those that reached something new.
    kept: VecDeque<Vec<Step>>,
    /// Those that come before any other.
    queued: VecDeque<Vec<Step>>,
}

impl Stored for Memory {
    const VERSION: u64 = 1;
}

impl Memory {
    /// `examples` are timelines to start from.
    pub fn new<'s>(seed: u64, recovery_time: Option<f64>, examples: impl Iterator<Item = &'s [Step]>) -> Self {
        let wait = recovery_time.unwrap_or(USUAL_RECOVERY_TIME);
        let queued: VecDeque<Vec<Step>> = examples.filter_map(|steps| mutation::faults_of(steps, wait)).collect();
        Self { seed, recovery_time, kept: queued.clone(), queued, ..Self::default() }
    }
}

/// An episode's steps, and why they were chosen.
struct Proposal {
    steps: Vec<Step>,
    purpose: Purpose,
}

enum Purpose {
    /// No faults, to see what the system does by itself.
    Watch {
        is_long: bool,
    },
    /// The leader stays silenced until another has its role. Without a probe, any node does, until the others must have reacted.
    TimeFailover,
    Aim(Aimed),
    Explore,
}

impl<'a> Search<'a> {
    pub fn new(terrain: Terrain<'a>, strategy: Strategy, mut memory: Memory) -> Self {
        memory.signs.line_kinds.pass_over(&terrain.nodes);
        Self { terrain, strategy, memory }
    }

    pub fn states(&self) -> usize {
        self.memory.signs.count_states()
    }

    /// In seconds.
    pub fn recovery_time(&self) -> f64 {
        self.memory.recovery_time.unwrap_or(USUAL_RECOVERY_TIME)
    }

    /// From now on, it chooses no other kinds.
    pub fn keep_to(&mut self, kinds: &[FaultKind]) {
        self.terrain.options.kinds = kinds.into();
    }

    pub fn draw(&mut self) -> Rng {
        let mut random = Rng::with_seed(self.memory.seed);
        self.memory.seed = random.u64(..);
        random.fork()
    }

    /// The first are short, so that a shallow bug is soon seen and soon replayed.
    fn timeline_seconds(&self) -> f64 {
        (6.0 * self.recovery_time()).max(if self.memory.timelines < 4 { 16.0 } else { 28.0 })
    }

    /// Commands need a moment to start. Now and then it waits for longer, for what a system does only periodically.
    fn begin_timeline(&mut self) -> Proposal {
        const LONG_WATCH_EVERY: u32 = 16;
        self.memory.timelines += 1;
        let (number, pace) = (self.memory.timelines, self.recovery_time());
        let is_long = number == 2 || (self.strategy == Strategy::Guided && number.is_multiple_of(LONG_WATCH_EVERY));
        let seconds = if is_long { if number == 2 { 9.0 } else { 25.0 } } else { (0.2 * pace).max(1.5) };
        Proposal { steps: vec![Step::wait(seconds)], purpose: Purpose::Watch { is_long } }
    }

    /// Routes may be older than the choice of kinds.
    fn propose(&mut self) -> Proposal {
        loop {
            let proposal = self.choose();
            let mut kinds = proposal.steps.iter().filter_map(Step::fault).map(Fault::kind);
            if kinds.all(|kind| kind.family() != Family::Storage || self.terrain.options.kinds.contains(&kind)) {
                return proposal;
            }
        }
    }

    fn choose(&mut self) -> Proposal {
        let explore = |steps| Proposal { steps, purpose: Purpose::Explore };
        let (mut dice, random, pace) = (self.draw(), self.draw(), self.recovery_time());
        let (mut moves, memory) = (Moves::new(&self.terrain, pace, random), &mut self.memory);
        if self.terrain.options.kinds.is_empty() {
            return explore(vec![Step::wait(2.0 * pace)]);
        }
        // Without a probe, a reaction can be told from the routine only once that is known.
        if memory.recovery_time.is_none()
            && (memory.has_watched || self.terrain.plan.probes.leader().is_some())
            && let Some(silence) = moves.silence_leader()
        {
            memory.recovery_time = Some(USUAL_RECOVERY_TIME);
            return Proposal { steps: vec![silence], purpose: Purpose::TimeFailover };
        }
        if let Some(steps) = memory.queued.pop_front() {
            return explore(steps);
        }
        if self.strategy == Strategy::Random {
            return explore(moves.random_episode());
        }

        // However much the signs promise, each kind of fault must get its chance to bring about others.
        let first_faults = memory.first_faults.total();
        if first_faults < self.terrain.options.kinds.len() as u32 + 3 && 5 * first_faults < memory.signs.episodes {
            return explore(moves.first_fault(&mut memory.first_faults, true));
        }
        let best = memory.signs.best_route(|_| true, pace, &mut dice);
        let worth = best.map_or(0.0, |(_, worth)| worth);
        // The longer it has gone on, and the less the signs still promise, the more is left to chance.
        let by_chance = (0.1 + f64::from(memory.signs.episodes) / 600.0).min(if worth > 0.3 { 0.35 } else { 0.6 });
        let chosen = match dice.f64() / by_chance {
            ..0.15 => None,
            ..0.65 => memory.signs.best_route(|sign| sign.is_a_step(), pace, &mut dice),
            ..0.9 if !memory.kept.is_empty() => return explore(mutation::mutate(&memory.kept, &mut moves)),
            ..1.0 if !memory.kept.is_empty() => return explore(moves.random_episode()),
            _ => best.filter(|_| worth > WORTH_OF_FIRST_FAULTS / (1.0 + 0.3 * f64::from(first_faults))),
        };
        let aimed = chosen.and_then(|(place, _)| memory.signs.aim(place, &mut moves));
        aimed.map_or_else(
            || explore(moves.first_fault(&mut memory.first_faults, false)),
            |(steps, aimed)| Proposal { steps, purpose: Purpose::Aim(aimed) },
        )
    }

    /// Takes the recovery time from an episode that has silenced a node for `seconds`. Returns whether that is enough.
    fn time_failover(&mut self, episode: &Episode, seconds: f64) -> bool {
        let has_probe = self.terrain.plan.probes.leader().is_some();
        if episode.failover.is_none() && seconds < FAILOVER_TIMES.end / if has_probe { 1.0 } else { 2.0 } {
            return false;
        }
        let reaction = || self.memory.signs.first_reaction(episode).filter(|seconds| *seconds > USUAL_RECOVERY_TIME);
        if let Some(seconds) = episode.failover.or_else(reaction) {
            self.memory.recovery_time = Some(seconds.clamp(FAILOVER_TIMES.start, FAILOVER_TIMES.end));
        }
        true
    }

    /// `steps` are the timeline's, so far.
    fn learn(&mut self, episode: &Episode, steps: &[Step]) {
        match &episode.purpose {
            Purpose::Aim(aimed) => {
                self.memory.signs.settle(aimed, episode.missed.map(|last| &steps[episode.start..=last]))
            }
            Purpose::Watch { is_long } => self.memory.has_watched |= is_long,
            // The probe may not have shown a leader yet.
            Purpose::TimeFailover
                if episode.missed.is_some() && self.memory.failovers_missed < MOST_MISSED_FAILOVERS =>
            {
                self.memory.failovers_missed += 1;
                self.memory.recovery_time = None;
            }
            _ => {}
        }
        let states = self.states();
        self.memory.signs.learn(episode, steps);
        if episode.has_news || self.states() > states {
            self.keep(&steps[episode.start..]);
        }
    }

    fn keep(&mut self, steps: &[Step]) {
        if edit::count_faults(steps) > 0 && !moves::does_damage(steps) {
            let kept = &mut self.memory.kept;
            kept.push_back(edit::renumber(&edit::merge_waits(steps), 0));
            kept.drain(..kept.len().saturating_sub(MOST_KEPT_EPISODES));
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}
