//! `topo replay` of a model checker's trace, or of a folder of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::Args;
use crate::backend::docker::engine::Engine;
use crate::base::catalog::DataFolder;
use crate::base::error::{Error, Result};
use crate::base::json::entries;
use crate::base::verdict::Verdict;
use crate::build::{RunChanges, Wanted, Workspace};
use crate::campaign::{self, ReplayedTrace};
use crate::cli::terminal::{Terminal, table};
use crate::cli::{Outcome, advice, outcome_of, report, workspace};
use crate::plan::MODEL_FILE;
use crate::record::Results;
use crate::record::folder::RESULTS_FILE;
use crate::schedule::{SCHEDULE_FILE, Trace};

/// The traces that `path` stands for, if it is not a schedule or a run.
pub fn find(path: &Path) -> Vec<PathBuf> {
    let is_trace = |path: &PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
    let Ok(entries) = path.read_dir() else {
        // A schedule may be written in JSON too, and is then a mapping.
        let is_mapping = || crate::base::files::read_text(path).is_ok_and(|text| text.trim_start().starts_with('{'));
        return Vec::from_iter(Some(path.to_owned()).filter(|path| is_trace(path) && !is_mapping()));
    };
    if path.join(SCHEDULE_FILE).exists() || path.join(RESULTS_FILE).exists() {
        return Vec::new();
    }
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).filter(is_trace).collect();
    paths.sort();
    paths
}

fn summary(replayed: &ReplayedTrace) -> serde_json::Value {
    let mut summary = json!(replayed);
    for (key, value) in entries(&report::summary(&replayed.results)) {
        summary[key] = value.clone();
    }
    summary
}

fn row(ReplayedTrace { trace, outcome, steps, steps_conformed, step, action, .. }: &ReplayedTrace) -> [String; 4] {
    let stop = step.zip(*action).map(|(step, action)| format!("stopped at step {step}, {}", action.escape_debug()));
    [outcome.to_string(), (*trace).into(), format!("{steps_conformed} of {steps} steps"), stop.unwrap_or_default()]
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
    let traces: Vec<_> = traces.into_iter().zip(schedules).collect();
    let runner =
        campaign::runner_on_docker(&build, engine, args.limits.limits(), args.sandbox.keeping(), &workspace).await?;

    let show = |results: &Results| {
        report::warn(results, terminal);
        terminal.partial_result(&(report::describe(results) + "\n"));
    };
    let (replays, verdict) = campaign::replay_traces(&runner, &traces, args.repeat.unwrap_or(1), show).await?;
    let summary = match &replays[..] {
        [only] if !args.schedule.is_dir() => summary(only),
        all => json!({"verdict": verdict, "traces": all.iter().map(summary).collect::<Vec<_>>()}),
    };
    terminal.result(&advice::with_kept(summary, &runner), || table(replays.iter().map(row)));
    if !advice::on_kept_cluster(&[], &runner, terminal)
        && let Some(failed) = replays.iter().find(|replayed| replayed.results.verdict != Verdict::Valid)
    {
        advice::to_replay(&failed.results.record, false, terminal);
    }
    Ok(outcome_of(verdict))
}

fn only_topology_with_a_model(workspace: &Workspace) -> Result<String> {
    let mut candidates = workspace.catalog.list(DataFolder::Topologies);
    candidates.retain(|(_, folder)| folder.has(MODEL_FILE));
    match &candidates[..] {
        [(only, _)] => Ok(only.clone()),
        several => Err(Error::input("say which system this is a trace of, with --topology")
            .suggest("", several.iter().map(|(name, _)| name))),
    }
}
