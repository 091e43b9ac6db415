mod traces;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::terminal::{Terminal, plural};
use super::test::LimitArgs;
use super::topology_args::SandboxArgs;
use super::{Outcome, outcome_of, report};
use crate::build::{RunChanges, Wanted};
use crate::catalog::{Folder, Shelf};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::files::{Stored, shown};
use crate::progress::Progress;
use crate::rehearsal::journal::Results;
use crate::rehearsal::schedule::{SCHEDULE_FILE, Schedule, Shrinker};
use crate::rehearsal::{RESULTS_FILE, Rehearsal, Script};
use crate::topology::PlanOptions;
use crate::tree::Entry;

const SHRUNK_FILE: &str = "shrunk.yml";

#[derive(clap::Args)]
pub struct Args {
    /// A schedule file or a run's folder; or a MET or Remix trace, or a folder of them
    schedule: PathBuf,
    /// Run it on this build in place of the one that it names
    #[arg(long)]
    topology: Option<String>,
    /// Run it this many times, and say how often it fails; with --shrink, the result; the default is 1, or then 3
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: Option<u32>,
    /// Reduce a failing schedule to the faults that matter
    #[arg(long)]
    shrink: bool,
    /// The most runs to spend on shrinking
    #[arg(long, value_name = "N", default_value_t = 30)]
    max_runs: usize,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

/// What failed when the schedule was first run.
struct Failure {
    property: String,
    timeline: usize,
}

impl Failure {
    /// The earliest, since later ones are often its consequences.
    fn of(results: &Results) -> Option<Self> {
        let failures = results.failures().filter_map(|property| Some((property, property.counterexample.as_ref()?)));
        let (property, first) = failures.min_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?;
        Some(Self { property: property.name.clone(), timeline: first.timeline })
    }

    fn is_in(&self, results: &Results) -> bool {
        results.failures().any(|property| property.name == self.property)
    }
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let traces = traces::find(&args.schedule);
    if !traces.is_empty() {
        return traces::run(args, &traces, terminal).await;
    }
    let path = if args.schedule.is_dir() { args.schedule.join(SCHEDULE_FILE) } else { args.schedule.clone() };
    let built_in = built_in_schedule(&path);
    let (mut schedule, document) = match &built_in {
        Some((_, folder, file)) => Schedule::from_document(folder.document(file)?)?,
        None => Schedule::read(&path)?,
    };
    // Resolved now, because each run moves the `latest` link.
    let path = path.canonicalize().unwrap_or(path);
    let recorded = if path.ends_with(SCHEDULE_FILE) || path.ends_with(SHRUNK_FILE) {
        Results::load(&path.with_file_name(RESULTS_FILE))?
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
    let options = match recorded.as_ref().filter(|_| args.topology.is_none()) {
        Some(recorded) => workspace.options_of_run(&recorded.topology, &recorded.images)?,
        None => PlanOptions::default(),
    };
    let templates = Vec::from_iter(schedule.templates());
    let wanted = topology.as_deref().map_or(Wanted::Latest, Wanted::Topology);
    let build =
        workspace.build_to_run(wanted, &RunChanges { options, templates: &templates, is_in_place: false }).await?;
    let build = if schedule.trace { build.with_trace_logging()? } else { build };
    if recorded.as_ref().is_some_and(|recorded| recorded.images != build.record.images) {
        terminal.warn("the images differ from those that this schedule was recorded with");
    }
    let rehearsal = Rehearsal::new(&build, engine, args.limits.limits(), &workspace).await?;

    let mut failure = recorded.as_ref().and_then(Failure::of);
    let mut shrunk = None;
    if args.shrink {
        if failure.is_none() {
            failure = Failure::of(&rehearsal.run(Script::Given(&schedule, Some(&document)), true).await?);
        }
        let failure = failure
            .as_ref()
            .ok_or_else(|| Error::input("this schedule does not fail, so there is nothing to shrink"))?;
        let before = schedule.faults().count();
        schedule = shrink(&rehearsal, &schedule, failure, args.max_runs, terminal).await?;
        let target =
            if recorded.is_some() { path.with_file_name(SHRUNK_FILE) } else { path.with_extension(SHRUNK_FILE) };
        Entry::text(schedule.to_yaml()).write(&target)?;
        shrunk = Some((shown(&target), before, schedule.faults().count()));
    }

    let mut runs = Vec::new();
    while runs.len() < args.repeat.unwrap_or(if args.shrink { 3 } else { 1 }) as usize
        && (runs.is_empty() || !rehearsal.was_interrupted())
    {
        runs.push(rehearsal.run(Script::Given(&schedule, Some(&document).filter(|_| !args.shrink)), true).await?);
    }
    let is_reproduction = |results: &&Results| {
        failure.as_ref().map_or(results.failures().next().is_some(), |failure| failure.is_in(results))
    };
    let (reproduced, count) = (runs.iter().filter(is_reproduction).count(), runs.len());
    let Some(worst) = runs.iter().max_by_key(|results| results.verdict) else { return Ok(None) };

    let mut summary = report::summary(worst);
    summary["replays"] =
        json!({"runs": count, "failed": reproduced, "property": failure.as_ref().map(|failure| &failure.property)});
    summary["shrunk"] = json!(
        shrunk
            .as_ref()
            .map(|(path, before, after)| json!({"schedule": path, "faults_before": before, "faults": after}))
    );
    terminal.result(&summary, || {
        let shrunk = shrunk
            .iter()
            .map(|(path, before, after)| format!("Shrunk from {} to {after}: {path}\n", plural(*before, "fault")));
        let what = failure.as_ref().map_or("A property".into(), |failure| format!("\"{}\"", failure.property));
        let rate = format!(
            "{what} failed in {reproduced} of {}. A schedule fixes the faults, not the system's own timing.",
            plural(count, "replay")
        );
        report::describe(worst) + &shrunk.collect::<String>() + if count > 1 || failure.is_some() { &rate } else { "" }
    });
    Ok(outcome_of(worst.verdict))
}

async fn shrink(
    rehearsal: &Rehearsal<'_>,
    schedule: &Schedule,
    failure: &Failure,
    max_runs: usize,
    terminal: &Terminal,
) -> Result<Schedule> {
    let mut shrinker = Shrinker::new(schedule, failure.timeline.min(schedule.timelines().count().saturating_sub(1)));
    for number in 1..=max_runs {
        let Some(candidate) = shrinker.propose().filter(|_| !rehearsal.was_interrupted()) else {
            return Ok(shrinker.best());
        };
        terminal.note(&format!(
            "Shrinking, run {number}: {} of {}",
            candidate.faults().count(),
            plural(shrinker.best().faults().count(), "fault")
        ));
        match rehearsal.run(Script::Given(&candidate, None), true).await {
            Ok(results) if failure.is_in(&results) => shrinker.accept(),
            Ok(_) => {}
            // A step may make no sense without a fault that was left out.
            Err(error) => terminal.warn(&error.message),
        }
    }
    terminal.warn("--max-runs ran out, so a smaller schedule may exist");
    Ok(shrinker.best())
}

/// `topologies/NAME/schedules/FILE` is there even in an empty folder, as the topology is.
fn built_in_schedule(path: &Path) -> Option<(String, Folder, String)> {
    let (name, file) = path.to_str()?.strip_prefix("topologies/")?.split_once('/')?;
    let folder = super::catalog().ok()?.find(Shelf::Topologies, name)?;
    (folder.is_built_in() && folder.has(file)).then(|| (name.into(), folder, file.into()))
}

/// A schedule in `topologies/NAME/schedules/` is that topology's.
fn owning_topology(schedule: &Path) -> Option<String> {
    let folder = schedule.parent().filter(|folder| folder.ends_with("schedules"))?.parent()?;
    Some(folder.to_string_lossy().into_owned())
}
