//! `topo replay` of a model checker's trace, or of a folder of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::Args;
use crate::build::{RunChanges, Wanted, Workspace};
use crate::catalog::Shelf;
use crate::cli::terminal::{Terminal, table};
use crate::cli::{Outcome, outcome_of, report, workspace};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::rehearsal::journal::{BuiltIn, Results};
use crate::rehearsal::schedule::{SCHEDULE_FILE, Trace};
use crate::rehearsal::{RESULTS_FILE, Rehearsal, Script};
use crate::topology::MODEL_FILE;
use crate::verdict::Verdict;

/// The traces that `path` stands for, if it is not a schedule or a run.
pub fn find(path: &Path) -> Vec<PathBuf> {
    let is_trace = |path: &PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
    let Ok(entries) = path.read_dir() else {
        // A schedule may be written in JSON too, and is then a mapping.
        let is_mapping = || crate::files::read_text(path).is_ok_and(|text| text.trim_start().starts_with('{'));
        return Vec::from_iter(Some(path.to_owned()).filter(|path| is_trace(path) && !is_mapping()));
    };
    if path.join(SCHEDULE_FILE).exists() || path.join(RESULTS_FILE).exists() {
        return Vec::new();
    }
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).filter(is_trace).collect();
    paths.sort();
    paths
}

#[derive(Serialize)]
struct Replayed<'a> {
    trace: &'a str,
    /// conformed, violated, diverged or unknown.
    outcome: &'static str,
    steps: usize,
    steps_conformed: usize,
    /// The step at which it diverged, or that could not be enforced.
    step: Option<usize>,
    action: Option<&'a str>,
    #[serde(flatten)]
    results: serde_json::Value,
}

impl<'a> Replayed<'a> {
    fn new(trace: &'a Trace, results: &Results) -> Self {
        let outcome = match results.verdict {
            Verdict::Valid => "conformed",
            Verdict::Unknown => "unknown",
            _ if results.failures().all(|property| property.name == BuiltIn::Conforms.name()) => "diverged",
            _ => "violated",
        };
        let (steps, steps_conformed) = (trace.steps.len(), results.conformed);
        let action = trace.steps.get(steps_conformed).map(|(action, _)| action.as_str());
        let step = action.map(|_| steps_conformed + 1);
        Self { trace: &trace.file, outcome, steps, steps_conformed, step, action, results: report::summary(results) }
    }

    fn row(&self) -> [String; 4] {
        let stop = self
            .step
            .zip(self.action)
            .map(|(step, action)| format!("stopped at step {step}, {}", action.escape_debug()));
        [
            self.outcome.into(),
            self.trace.into(),
            format!("{} of {} steps", self.steps_conformed, self.steps),
            stop.unwrap_or_default(),
        ]
    }
}

pub async fn run(args: Args, paths: &[PathBuf], terminal: &Arc<Terminal>) -> Result<Outcome> {
    if args.shrink {
        return Err(Error::input("a model's trace cannot be shrunk, since each step rests on those before it"));
    }
    let traces = paths.iter().map(|path| Trace::read(path)).collect::<Result<Vec<_>>>()?;
    let workspace = args.sandbox.apply_to(workspace(terminal)?);
    let topology = args.topology.clone().map_or_else(|| only_topology_with_a_model(&workspace), Ok)?;
    let engine = Engine::connect().await?;
    let build = workspace.build_to_run(Wanted::Topology(&topology), &RunChanges::default()).await?;
    let schedules = traces.iter().map(|trace| trace.schedule(&build.plan)).collect::<Result<Vec<_>>>()?;
    let rehearsal = Rehearsal::new(&build, engine, args.limits.limits(), &workspace).await?;

    let (mut replays, mut verdict) = (Vec::new(), Verdict::Valid);
    for (trace, schedule) in
        traces.iter().zip(&schedules).flat_map(|pair| std::iter::repeat_n(pair, args.repeat.unwrap_or(1) as usize))
    {
        if rehearsal.was_interrupted() {
            verdict = verdict.max(Verdict::Unknown);
            break;
        }
        terminal.note(&format!("Replaying {}", trace.file));
        let results = rehearsal.run(Script::Given(schedule, None), true).await?;
        terminal.partial_result(&(report::describe(&results) + "\n"));
        verdict = verdict.max(results.verdict);
        replays.push(Replayed::new(trace, &results));
    }
    let summary = match &replays[..] {
        [only] if !args.schedule.is_dir() => json!(only),
        all => json!({"verdict": verdict, "traces": all}),
    };
    terminal.result(&summary, || table(replays.iter().map(Replayed::row)));
    Ok(outcome_of(verdict))
}

fn only_topology_with_a_model(workspace: &Workspace) -> Result<String> {
    let mut candidates = workspace.catalog.list(Shelf::Topologies);
    candidates.retain(|(_, folder)| folder.has(MODEL_FILE));
    match &candidates[..] {
        [(only, _)] => Ok(only.clone()),
        several => Err(Error::input("say which system this is a trace of, with --topology")
            .suggest("", several.iter().map(|(name, _)| name))),
    }
}
