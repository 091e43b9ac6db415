//! Looks for the few faults that a failure needs, by delta debugging. It only proposes schedules;
//! the caller runs them.

use std::collections::VecDeque;

use super::{Names, Schedule, Step, Wait};

pub struct Shrinker {
    whole: Schedule,
    /// The positions in `whole` of the `inject` steps that are still thought to matter.
    kept: Vec<usize>,
    parts: usize,
    candidates: VecDeque<Vec<usize>>,
    tried: Vec<Vec<usize>>,
}

impl Shrinker {
    /// `failing` is the timeline that failed. The others are dropped at once.
    pub fn new(schedule: &Schedule, failing: usize) -> Self {
        let whole =
            Schedule { steps: schedule.timelines().nth(failing).unwrap_or_default().to_vec(), ..schedule.clone() };
        let kept = (0..whole.steps.len()).filter(|index| matches!(whole.steps[*index], Step::Inject(_))).collect();
        // A failure that needs no fault at all is the first thing to rule out.
        Self { whole, kept, parts: 1, candidates: [Vec::new()].into(), tried: Vec::new() }
    }

    /// The smallest schedule known to fail.
    pub fn best(&self) -> Schedule {
        self.with(&self.kept)
    }

    /// The next schedule to try, or `None` when no single fault can be left out.
    pub fn propose(&mut self) -> Option<Schedule> {
        loop {
            match self.candidates.pop_front() {
                Some(candidate) if candidate == self.kept || self.tried.contains(&candidate) => {}
                Some(candidate) => {
                    let schedule = self.with(&candidate);
                    self.tried.push(candidate);
                    return Some(schedule);
                }
                None if self.parts >= self.kept.len() => return None,
                None => {
                    self.parts = (2 * self.parts).min(self.kept.len());
                    let parts = || self.kept.chunks(self.kept.len().div_ceil(self.parts));
                    let rests =
                        parts().map(|part| self.kept.iter().copied().filter(|index| !part.contains(index)).collect());
                    self.candidates = parts().map(<[usize]>::to_vec).chain(rests).collect();
                }
            }
        }
    }

    /// The last proposal failed in the same way.
    pub fn accept(&mut self) {
        self.kept = self.tried.last().cloned().unwrap_or_default();
        (self.parts, self.candidates) = (1, VecDeque::new());
    }

    /// A fault goes with its `heal`, with the faults aimed by its id, and with the idle time
    /// that only it made interesting.
    fn with(&self, kept: &[usize]) -> Schedule {
        let (mut dropped_ids, mut active): (Vec<&String>, Vec<Option<&String>>) = Default::default();
        let mut follows_dropped = false;
        let mut steps = Vec::new();
        for (index, step) in self.whole.steps.iter().enumerate() {
            let is_gone = |name: &str| dropped_ids.iter().any(|id| *id == name);
            let is_dropped = match step {
                Step::Inject(fault) => !kept.contains(&index) || fault.names().any(is_gone),
                Step::Heal(id) => is_gone(id),
                Step::Wait(Wait::Time(_)) => follows_dropped && active.is_empty(),
                Step::Wait(Wait::Until { service, except, .. }) => {
                    service.iter().chain(except).flat_map(Names::as_slice).any(|name| is_gone(name))
                }
                _ => false,
            };
            match step {
                Step::Inject(fault) if is_dropped => dropped_ids.extend(&fault.id),
                Step::Inject(fault) => active.push(fault.id.as_ref()),
                Step::Heal(id) => active.retain(|other| *other != Some(id) && id != super::EVERYTHING),
                _ => {}
            }
            follows_dropped = is_dropped;
            steps.extend((!is_dropped).then(|| step.clone()));
        }
        Schedule { steps, ..self.whole.clone() }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::super::generate::tests::plan_with_leader;
    use super::super::{FaultKind, GeneratorOptions, Node};
    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn finds_exactly_the_faults_that_are_needed(seed: u32, needed in prop::collection::btree_set(1usize..10, 0..4)) {
            let nodes = ["a", "b", "c"].map(|name| Node::new(name, "g"));
            let options = GeneratorOptions { seed: seed.into(), duration: Duration::from_secs(300), kinds: FaultKind::DEFAULT.into(),  parallel: 1, ..GeneratorOptions::default() };
            let ids = |schedule: &Schedule| schedule.faults().filter_map(|fault| fault.id.clone()).collect::<Vec<_>>();
            let needed: Vec<String> = needed.iter().map(|number| format!("f{number}")).collect();

            let mut shrinker = Shrinker::new(&Schedule::generate(&plan_with_leader(), &options, &[], &nodes), 0);
            while let Some(candidate) = shrinker.propose() {
                let mut known = std::collections::HashMap::new();
                prop_assert!(candidate.steps.iter().all(|step| step.problem(&mut known).is_none()));
                if needed.iter().all(|id| ids(&candidate).contains(id)) {
                    shrinker.accept();
                }
            }
            prop_assert_eq!(ids(&shrinker.best()), needed);
        }
    }
}
