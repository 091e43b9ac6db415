//! Replays a model checker's traces, and says how far the system followed each.

use serde::Serialize;

use crate::backend::Backend;
use crate::base::error::Result;
use crate::base::verdict::Verdict;
use crate::judge::BuiltIn;
use crate::record::Results;
use crate::run::{Runner, Script};
use crate::schedule::{Schedule, Trace};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conformance {
    Conformed,
    /// The system broke a property of its own.
    Violated,
    /// It only left the model.
    Diverged,
    Unknown,
}

impl std::fmt::Display for Conformance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
pub struct ReplayedTrace<'a> {
    pub trace: &'a str,
    pub outcome: Conformance,
    pub steps: usize,
    pub steps_conformed: usize,
    /// The step at which it diverged, or that could not be enforced.
    pub step: Option<usize>,
    pub action: Option<&'a str>,
    #[serde(skip)]
    pub results: Results,
}

impl<'a> ReplayedTrace<'a> {
    fn new(trace: &'a Trace, results: Results) -> Self {
        let outcome = match results.verdict {
            Verdict::Valid => Conformance::Conformed,
            Verdict::Unknown => Conformance::Unknown,
            _ if results.failures().all(|property| property.name == BuiltIn::Conforms.name()) => Conformance::Diverged,
            Verdict::Invalid => Conformance::Violated,
        };
        let (steps, steps_conformed) = (trace.steps.len(), results.conformed);
        let action = trace.steps.get(steps_conformed).map(|(action, _)| action.as_str());
        let step = action.map(|_| steps_conformed + 1);
        Self { trace: &trace.file, outcome, steps, steps_conformed, step, action, results }
    }
}

/// Each trace comes with its schedule. `show` gets each run's results as it ends. Also returns the worst verdict.
pub async fn replay_traces<'a>(
    runner: &Runner<'_, impl Backend>,
    traces: &'a [(Trace, Schedule)],
    repeat: u32,
    show: impl Fn(&Results),
) -> Result<(Vec<ReplayedTrace<'a>>, Verdict)> {
    let (mut replays, mut verdict) = (Vec::new(), Verdict::Valid);
    for (trace, schedule) in traces.iter().flat_map(|pair| std::iter::repeat_n(pair, repeat as usize)) {
        if runner.interruption.has_come() {
            return Ok((replays, verdict.max(Verdict::Unknown)));
        }
        runner.progress.note(&format!("Replaying {}", trace.file));
        let results = runner.run(&Script::Given(schedule, None)).await?.results;
        show(&results);
        verdict = verdict.max(results.verdict);
        replays.push(ReplayedTrace::new(trace, results));
    }
    Ok((replays, verdict))
}
