//! Makes a failing timeline smaller, and measures how often the result fails.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::symptoms::{Sought, failure_of};
use super::trials::{Trials, Tried};
use crate::backend::Backend;
use crate::base::error::ErrorKind;
use crate::base::progress::plural;
use crate::judge::{BuiltIn, DID_NOT_END};
use crate::record::Results;
use crate::record::hunt::Effort;
use crate::record::trail::{Mark, Trail};
use crate::run::{Interruption, Limits, Script, Terms};
use crate::schedule::shrink::{self, Candidate, Evidence, FEWER_FAULTS, POLISH, Pass, STEADIER};
use crate::schedule::{Node, Schedule, Step, edit};
use crate::search;

/// A schedule that fails less often than this gets a second, more patient, shrinking.
const RELIABLE_PERCENT: usize = 90;
/// In that one, an idea is given up after so many passing runs.
const PATIENT_TRIES: usize = 3;
/// Where the failure is that time ran out, only the last replays wait for the whole of it.
const HASTY_LIMIT: Duration = Duration::from_secs(30);

/// A schedule, and a run in which it failed.
pub struct Failing<'a> {
    pub schedule: Schedule,
    pub sought: &'a Sought,
    pub results: &'a Results,
    /// Of that run, if they are known.
    pub marks: &'a [Mark],
}

pub struct Measured {
    pub schedule: Schedule,
    pub replays: usize,
    pub reproduced: usize,
    /// One of the replays, which failed if any did.
    pub example: Option<Tried>,
}

impl Measured {
    fn rate(&self) -> f64 {
        self.reproduced as f64 / self.replays.max(1) as f64
    }
}

pub fn is_reliable(reproduced: usize, replays: usize) -> bool {
    100 * reproduced >= RELIABLE_PERCENT * replays
}

struct Shrinker<'a, B> {
    trials: &'a Trials<'a, B>,
    /// For all but its steps.
    outline: Schedule,
    sought: &'a Sought,
    runs_left: Cell<usize>,
    /// For the attempts.
    limits: Limits,
    on_smaller: &'a dyn Fn(Tried),
}

/// Steps that are known to fail.
#[derive(Clone)]
struct Best {
    steps: Vec<Step>,
    evidence: Evidence,
}

/// `nodes` get faults. `on_smaller` gets a failing run of each smaller schedule on the way.
pub async fn shrink(
    trials: &Trials<'_, impl Backend>,
    failing: Failing<'_>,
    nodes: &[Node],
    effort: Effort,
    on_smaller: &dyn Fn(Tried),
) -> Measured {
    let Failing { schedule, sought, results, marks } = failing;
    let property = &*sought.property;
    let evidence = evidence_of(&schedule.steps, results, marks, property, nodes);
    let failure = failure_of(results, property);
    let timeline = failure.map_or(0, |failure| failure.timeline);
    let steps = shrink::prepared(schedule.timelines().take(timeline + 1).last().unwrap_or_default());
    let mut best = Best { steps: steps.clone(), evidence };
    let mut limits = trials.runner.limits;
    if property == BuiltIn::Recovers.name() {
        limits.recovery = limits.recovery.min(HASTY_LIMIT);
    } else if failure.is_some_and(|failure| failure.detail.contains(DID_NOT_END)) {
        limits.command = limits.command.min(2 * HASTY_LIMIT);
    }
    let shrinker =
        Shrinker { trials, outline: schedule, sought, runs_left: effort.most_runs.into(), limits, on_smaller };

    shrinker.sweep(&FEWER_FAULTS, 1, &mut best).await;
    if marks.is_empty() && best.steps == steps {
        // No run has yet shown what was logged before each fault.
        let _slot = trials.slots.one().await;
        let shown =
            shrinker.prove(&Candidate::new(String::new(), steps), &best.evidence, &trials.runner.interruption).await;
        best.evidence = shown.map_or(best.evidence, |(evidence, _)| evidence);
    }
    let mut unpolished = best.clone();
    shrinker.sweep(&POLISH, 1, &mut best).await;
    let mut measured = shrinker.measure(&best, effort.replays).await;
    if !is_reliable(measured.reproduced, measured.replays) {
        // A cut may have passed by chance, and a polish failed by chance.
        unpolished.evidence.is_flaky = true;
        shrinker.sweep(&STEADIER, 1, &mut unpolished).await;
        shrinker.sweep(&FEWER_FAULTS, PATIENT_TRIES, &mut unpolished).await;
        if unpolished.steps != best.steps {
            let second = shrinker.measure(&unpolished, effort.replays).await;
            let is_smaller = second.schedule.faults().count() < measured.schedule.faults().count();
            if second.replays >= measured.replays
                && second.rate() > measured.rate() * if is_smaller { 0.5 } else { 1.0 }
            {
                measured = second;
            }
        }
    }
    measured
}

pub fn evidence_of(steps: &[Step], results: &Results, marks: &[Mark], property: &str, nodes: &[Node]) -> Evidence {
    let failure = failure_of(results, property);
    let timeline = results.timelines.get(failure.map_or(0, |first| first.timeline));
    let faults = timeline.iter().flat_map(|timeline| &timeline.faults);
    let mut in_time =
        faults.filter(|fault| !fault.services.is_empty() && failure.is_none_or(|first| fault.start <= first.seconds));
    let hit = in_time.clone().filter_map(|fault| Some((fault.id.clone()?, fault.services.clone()))).collect();
    // A write is usually lost soon after it was made, and may be missed only much later.
    let anomalies = results.histories.iter().flat_map(|history| &history.finding.anomalies);
    let written =
        anomalies.flat_map(|anomaly| &anomaly.witness.operations).filter_map(|it| it.seconds).reduce(f64::min);
    let suspect =
        written.and_then(|written| in_time.find(|fault| fault.end.is_none_or(|end| end > written))?.id.clone());
    Evidence { hit, suspect, anchors: search::anchors(steps, marks, nodes), nodes: nodes.into(), is_flaky: false }
}

impl<B: Backend> Shrinker<'_, B> {
    /// Each idea is tried until it works, or has not worked so many times.
    async fn sweep(&self, passes: &[Pass], tries: usize, best: &mut Best) {
        let mut tried: HashMap<String, usize> = HashMap::new();
        for pass in passes {
            while !self.trials.runner.interruption.has_come() && self.runs_left.get() > 0 {
                let mut candidates = pass(&best.steps, &best.evidence);
                candidates
                    .retain(|it| it.steps != best.steps && tried.get(&it.idea).is_none_or(|count| *count < tries));
                candidates.sort_by_key(|candidate| tried.get(&candidate.idea).copied());
                if candidates.is_empty() {
                    break;
                }
                let Some((found, (evidence, run))) = self.first_failing(&candidates, &best.evidence, &mut tried).await
                else {
                    continue;
                };
                let steps = found.with_margin.as_ref().unwrap_or(&found.steps).clone();
                let (faults, seconds) = (edit::count_faults(&steps), edit::least_length(&steps).as_secs_f64());
                self.trials
                    .runner
                    .progress
                    .note(&format!("Shrinking: it still fails with {}, in {seconds:.1} s", plural(faults, "fault")));
                if found.with_margin.is_none() {
                    (self.on_smaller)(run);
                }
                *best = Best { steps, evidence };
            }
        }
    }

    /// They begin in their order, as slots come free, and the first that fails ends the rest.
    async fn first_failing<'c>(
        &self,
        candidates: &'c [Candidate],
        known: &Evidence,
        tried: &mut HashMap<String, usize>,
    ) -> Option<(&'c Candidate, (Evidence, Tried))> {
        let rest_ended = self.trials.runner.interruption.child();
        let prove = async |candidate: &'c Candidate| {
            let _slot = self.trials.slots.one().await;
            let evidence = self.prove(candidate, known, &rest_ended).await;
            let counts = !rest_ended.has_come();
            if evidence.is_some() {
                rest_ended.interrupt();
            }
            counts.then_some((candidate, evidence))
        };
        let (mut running, mut found) = (FuturesUnordered::from_iter(candidates.iter().map(prove)), None);
        while let Some(ended) = running.next().await {
            let Some((candidate, evidence)) = ended else { continue };
            *tried.entry(candidate.idea.clone()).or_default() += 1;
            found = found.or(evidence.map(|evidence| (candidate, evidence)));
        }
        found
    }

    async fn prove(
        &self,
        candidate: &Candidate,
        known: &Evidence,
        interruption: &Interruption,
    ) -> Option<(Evidence, Tried)> {
        let schedule = Schedule { steps: candidate.steps.clone(), ..self.outline.clone() };
        let terms = Terms { limits: self.limits, interruption, deadline: None };
        let mut evidence = None;
        for _ in 0..candidate.proofs {
            let left = self.runs_left.get().checked_sub(1).filter(|_| !interruption.has_come())?;
            self.runs_left.set(left);
            if left == 0 {
                self.trials.runner.progress.warn("--max-runs ran out, so a smaller schedule may exist");
            }
            let trail = Trail::default();
            let tried = match self.trials.run(&Script::Given(&schedule, None), terms, &trail).await {
                Ok(tried) if tried.shows(self.sought) => tried,
                // Any other error is that of a step which makes no sense without a fault that was left out.
                Err(error) if error.kind == ErrorKind::Environment => {
                    self.trials.runner.progress.warn(&error.message);
                    return None;
                }
                _ => return None,
            };
            let shown =
                evidence_of(&schedule.steps, tried.results(), &trail.take(), &self.sought.property, &known.nodes);
            evidence = Some((Evidence { is_flaky: known.is_flaky, ..shown }, tried));
        }
        evidence
    }

    async fn measure(&self, best: &Best, replays: usize) -> Measured {
        let runner = self.trials.runner;
        let schedule = Schedule { steps: shrink::finished(&best.steps, &best.evidence), ..self.outline.clone() };
        if !runner.interruption.has_come() {
            runner.progress.note("Shrinking: replaying the result");
        }
        let (count, reproduced, example) = (Cell::new(0), Cell::new(0), Cell::new(None));
        let replay = async |_| {
            let _slot = self.trials.slots.one().await;
            if runner.interruption.has_come() {
                return;
            }
            match self.trials.run(&Script::Given(&schedule, None), self.trials.usual_terms(), &Trail::default()).await {
                Ok(tried) if tried.shows(self.sought) => {
                    reproduced.update(|count| count + 1);
                    example.set(Some(tried));
                }
                _ if runner.interruption.has_come() => return,
                Ok(tried) => example.set(example.take().or(Some(tried))),
                Err(error) => runner.progress.warn(&error.message),
            }
            count.update(|count| count + 1);
        };
        join_all((0..replays).map(replay)).await;
        Measured { replays: count.get(), reproduced: reproduced.get(), example: example.take(), schedule }
    }
}
