mod traces;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::terminal::Terminal;
use super::test::LimitArgs;
use super::topology_args::SandboxArgs;
use super::{Outcome, advice, outcome_of, report};
use crate::backend::docker::engine::Engine;
use crate::base::catalog::{DataFolder, Folder};
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::base::progress::{Progress, plural};
use crate::base::yaml::Document;
use crate::build::{RunChanges, Wanted};
use crate::campaign::{self, Replays, Shrinking, Shrunk};
use crate::plan::PlanOptions;
use crate::record::folder::HUNT_FILE;
use crate::record::hunt::Effort;
use crate::run::Script;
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
    /// Reduce a failing schedule to the faults, targets, times and commands that matter
    #[arg(long, conflicts_with = "keep")]
    shrink: bool,
    #[command(flatten)]
    shrinking: ShrinkArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

#[derive(clap::Args)]
pub struct ShrinkArgs {
    /// The most runs to spend on shrinking a failure
    #[arg(long, value_name = "N", default_value_t = 40)]
    pub max_runs: usize,
    /// How many timelines may run at once, up to two for each core; the default is one for each, and more while they are idle
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
}

impl ShrinkArgs {
    pub fn jobs(&self) -> Option<usize> {
        self.jobs.map(usize::from)
    }
}

pub async fn run(mut args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    args.schedule = located(args.schedule)?;
    let traces = traces::find(&args.schedule);
    if !traces.is_empty() && !args.schedule.join(HUNT_FILE).exists() {
        return traces::run(args, &traces, terminal).await;
    }
    let (schedule, document, path) = read_schedule(&args.schedule)?;
    let recorded = if path.ends_with(SCHEDULE_FILE) || path.ends_with(SHRUNK_FILE) {
        report::saved_results(&path.with_file_name(""))?
    } else {
        None
    };

    let workspace = args.sandbox.apply_to(super::workspace(terminal)?);
    let engine = Engine::connect().await?;
    let topology = args.topology.clone().or(schedule.topology.clone()).or_else(|| owning_topology(&path));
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
    let repeat = args.repeat.unwrap_or(if args.shrink { 3 } else { 1 }) as usize;
    let replays = if args.shrink {
        let effort = Effort { most_runs: args.shrinking.max_runs, replays: repeat };
        let shrinking = Shrinking { path: shrunk_file, effort, jobs: args.shrinking.jobs() };
        campaign::replay_shrunk(&runner, (&schedule, &document), recorded, shrinking).await?
    } else {
        campaign::replay(&runner, &Script::Given(&schedule, Some(&document)), recorded.as_ref(), repeat).await?
    };
    let mut summary = report::summary(&replays.worst);
    summary["replays"] = json!({"runs": replays.runs, "failed": replays.failed, "property": replays.property});
    summary["shrunk"] = json!(replays.shrunk);
    report::warn(&replays.worst, terminal);
    terminal.result(&advice::with_kept(summary, &runner), || describe(&replays));
    match replays.shrunk {
        Some(_) => advice::to_replay(&replays.worst.record, false, terminal),
        None => advice::after_test(&replays.worst, &runner, terminal),
    }
    Ok(outcome_of(replays.worst.verdict))
}

/// It may be named from the working folder.
pub fn located(path: PathBuf) -> Result<PathBuf> {
    let named = super::catalog()?.named_path(&path);
    Ok(if named.exists() && !path.exists() { named } else { path })
}

/// From a file or a run's folder. Also returns the file's own path, since each run moves the `latest` link.
pub fn read_schedule(path: &Path) -> Result<(Schedule, Document, PathBuf)> {
    if path.join(HUNT_FILE).exists() {
        let error = Error::input(format!("{} is a hunt, which has a schedule for each finding", shown(path)));
        return Err(error.help("`topo report` lists them"));
    }
    let path = if path.is_dir() { path.join(SCHEDULE_FILE) } else { path.into() };
    let (schedule, document) = match built_in_schedule(&path) {
        Some((_, folder, file)) => Schedule::from_document(folder.document(&file)?)?,
        None => Schedule::read(&path)?,
    };
    Ok((schedule, document, path.canonicalize().unwrap_or(path)))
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
pub fn owning_topology(schedule: &Path) -> Option<String> {
    let folder = schedule.parent().filter(|folder| folder.ends_with("schedules")).and_then(Path::parent);
    built_in_schedule(schedule).map(|(name, ..)| name).or(folder.map(|folder| folder.to_string_lossy().into_owned()))
}
