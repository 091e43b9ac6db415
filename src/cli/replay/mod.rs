mod traces;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::terminal::{Terminal, plural};
use super::test::LimitArgs;
use super::topology_args::SandboxArgs;
use super::{Outcome, advice, outcome_of, report};
use crate::backend::docker::engine::Engine;
use crate::base::catalog::{DataFolder, Folder};
use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::build::{RunChanges, Wanted};
use crate::campaign::{self, ReplayOptions, Replays, Shrunk};
use crate::plan::PlanOptions;
use crate::schedule::{SCHEDULE_FILE, Schedule};

const SHRUNK_FILE: &str = "shrunk.yml";

#[derive(clap::Args)]
pub struct Args {
    /// A schedule file or a run's folder; or a MET or Remix trace, or a folder of them
    schedule: PathBuf,
    /// Run it on this build in place of the one that it names
    #[arg(long)]
    topology: Option<String>,
    /// The same for a compose file; repeat it to lay each file over those before it
    #[arg(long, short, value_name = "FILE", conflicts_with = "topology")]
    file: Vec<PathBuf>,
    /// Run it this many times, and say how often it fails; with --shrink, the result; the default is 1, or then 3
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: Option<u32>,
    /// Reduce a failing schedule to the faults that matter
    #[arg(long, conflicts_with = "keep")]
    shrink: bool,
    /// The most runs to spend on shrinking
    #[arg(long, value_name = "N", default_value_t = 30)]
    max_runs: usize,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub async fn run(mut args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let named = super::catalog()?.named_path(&args.schedule);
    if named.exists() && !args.schedule.exists() {
        args.schedule = named;
    }
    let traces = traces::find(&args.schedule);
    if !traces.is_empty() {
        return traces::run(args, &traces, terminal).await;
    }
    let path = if args.schedule.is_dir() { args.schedule.join(SCHEDULE_FILE) } else { args.schedule.clone() };
    let built_in = built_in_schedule(&path);
    let (schedule, document) = match &built_in {
        Some((_, folder, file)) => Schedule::from_document(folder.document(file)?)?,
        None => Schedule::read(&path)?,
    };
    // Resolved now, because each run moves the `latest` link.
    let path = path.canonicalize().unwrap_or(path);
    let recorded = if path.ends_with(SCHEDULE_FILE) || path.ends_with(SHRUNK_FILE) {
        report::saved_results(&path.with_file_name(""))?
    } else {
        None
    };

    let workspace = args.sandbox.apply_to(super::workspace(terminal)?);
    let engine = Engine::connect().await?;
    let topology = args
        .topology
        .clone()
        .or(schedule.topology.clone())
        .or_else(|| built_in.map(|(name, ..)| name).or(owning_topology(&path)));
    let options = match recorded.as_ref().filter(|_| args.topology.is_none() && args.file.is_empty()) {
        Some(recorded) => workspace.options_of_run(&recorded.topology, &recorded.images)?,
        None => PlanOptions::default(),
    };
    let templates = Vec::from_iter(schedule.templates());
    let files = (!args.file.is_empty()).then_some(Wanted::Files(&args.file));
    let wanted = files.or(topology.as_deref().map(Wanted::Topology)).unwrap_or(Wanted::unnamed(&workspace.catalog));
    if matches!(wanted, Wanted::Latest) && workspace.all_records().is_empty() {
        schedule.check_kinds(&Default::default(), Some(&document))?;
    }
    let build =
        workspace.build_to_run(wanted, &RunChanges { options, templates: &templates, is_in_place: false }).await?;
    let build = if schedule.trace { build.with_trace_logging()? } else { build };
    if recorded.as_ref().is_some_and(|recorded| recorded.images != build.record.images) {
        terminal.warn("the images differ from those that this schedule was recorded with");
    }
    let runner =
        campaign::runner_on_docker(&build, engine, args.limits.limits(), args.sandbox.keeping(), &workspace).await?;

    let shrunk_file =
        if recorded.is_some() { path.with_file_name(SHRUNK_FILE) } else { path.with_extension(SHRUNK_FILE) };
    let options = ReplayOptions {
        recorded: recorded.as_ref(),
        repeat: args.repeat.unwrap_or(if args.shrink { 3 } else { 1 }),
        shrink_to: args.shrink.then_some(shrunk_file),
        most_shrinking_runs: args.max_runs,
    };
    let replays = campaign::replay(&runner, &schedule, &document, options).await?;
    let mut summary = report::summary(&replays.worst);
    summary["replays"] = json!({"runs": replays.runs, "failed": replays.failed, "property": replays.property});
    summary["shrunk"] = json!(replays.shrunk);
    report::warn(&replays.worst, terminal);
    terminal.result(&advice::with_kept(summary, &runner), || describe(&replays));
    advice::after_test(&replays.worst, &runner, terminal);
    Ok(outcome_of(replays.worst.verdict))
}

fn describe(Replays { worst, runs, failed, property, shrunk }: &Replays) -> String {
    let mut text = report::describe(worst);
    if let Some(Shrunk { schedule, faults_before, faults }) = shrunk {
        text += &format!("Shrunk from {} to {faults}: {schedule}\n", plural(*faults_before, "fault"));
    }
    if *runs > 1 || property.is_some() {
        let what = property.as_ref().map_or("A property".into(), |name| format!("\"{name}\""));
        text += &format!("{what} failed in {failed} of {}. ", plural(*runs, "replay"));
        text += "A schedule fixes the faults, not the system's own timing.";
    }
    text
}

/// `topologies/NAME/schedules/FILE` is there even in an empty folder, as the topology is.
fn built_in_schedule(path: &Path) -> Option<(String, Folder, String)> {
    let (name, file) = path.to_str()?.strip_prefix("topologies/")?.split_once('/')?;
    let folder = super::catalog().ok()?.find(DataFolder::Topologies, name)?;
    (folder.is_built_in() && folder.has(file)).then(|| (name.into(), folder, file.into()))
}

/// A schedule in `topologies/NAME/schedules/` is that topology's.
fn owning_topology(schedule: &Path) -> Option<String> {
    let folder = schedule.parent().filter(|folder| folder.ends_with("schedules"))?.parent()?;
    Some(folder.to_string_lossy().into_owned())
}
