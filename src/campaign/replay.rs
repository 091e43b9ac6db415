//! Runs a given schedule: once, repeatedly, or smaller and smaller.

use std::path::PathBuf;

use serde::Serialize;

use crate::backend::Backend;
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::base::tree::Entry;
use crate::base::yaml::Document;
use crate::record::Results;
use crate::run::{Runner, Script};
use crate::schedule::{Schedule, Shrinker};

pub struct ReplayOptions<'a> {
    /// The results of the run that the schedule came from.
    pub recorded: Option<&'a Results>,
    pub repeat: u32,
    /// Where to write the shrunk schedule, if it is to be shrunk first.
    pub shrink_to: Option<PathBuf>,
    pub most_shrinking_runs: usize,
}

pub struct Replays {
    pub worst: Results,
    pub runs: usize,
    /// How many of them failed `property`, or any property if none had failed before.
    pub failed: usize,
    pub property: Option<String>,
    pub shrunk: Option<Shrunk>,
}

#[derive(Serialize)]
pub struct Shrunk {
    pub schedule: String,
    pub faults_before: usize,
    pub faults: usize,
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

pub async fn replay(
    runner: &Runner<'_, impl Backend>,
    schedule: &Schedule,
    document: &Document,
    options: ReplayOptions<'_>,
) -> Result<Replays> {
    let mut failure = options.recorded.and_then(Failure::of);
    let smaller;
    let (mut script, mut shrunk) = (Script::Given(schedule, Some(document)), None);
    if let Some(path) = &options.shrink_to {
        if failure.is_none() {
            failure = Failure::of(&runner.run(&script).await?.results);
        }
        let failure = failure
            .as_ref()
            .ok_or_else(|| Error::input("this schedule does not fail, so there is nothing to shrink"))?;
        smaller = shrink(runner, schedule, failure, options.most_shrinking_runs).await;
        Entry::text(smaller.to_yaml()).write(path)?;
        shrunk = Some(Shrunk {
            schedule: shown(path),
            faults_before: schedule.faults().count(),
            faults: smaller.faults().count(),
        });
        script = Script::Given(&smaller, None);
    }

    let has_failed = |results: &Results| match &failure {
        Some(failure) => failure.is_in(results),
        None => results.failures().next().is_some(),
    };
    let mut worst = runner.run(&script).await?.results;
    let (mut runs, mut failed) = (1, usize::from(has_failed(&worst)));
    while runs < options.repeat as usize && !runner.interruption.has_come() {
        let results = runner.run(&script).await?.results;
        runs += 1;
        failed += usize::from(has_failed(&results));
        if results.verdict >= worst.verdict {
            worst = results;
        }
    }
    Ok(Replays { worst, runs, failed, property: failure.map(|failure| failure.property), shrunk })
}

async fn shrink(
    runner: &Runner<'_, impl Backend>,
    schedule: &Schedule,
    failure: &Failure,
    most_runs: usize,
) -> Schedule {
    let mut shrinker = Shrinker::new(schedule, failure.timeline.min(schedule.timelines().count().saturating_sub(1)));
    for number in 1..=most_runs {
        let Some(candidate) = shrinker.propose().filter(|_| !runner.interruption.has_come()) else {
            return shrinker.best();
        };
        let (tried, known) = (candidate.faults().count(), shrinker.best().faults().count());
        runner.progress.note(&format!("Shrinking, run {number}: {tried} of the {known} faults"));
        match runner.run(&Script::Given(&candidate, None)).await {
            Ok(judgement) if failure.is_in(&judgement.results) => shrinker.accept(),
            Ok(_) => {}
            // A step may make no sense without a fault that was left out.
            Err(error) => runner.progress.warn(&error.message),
        }
    }
    runner.progress.warn("--max-runs ran out, so a smaller schedule may exist");
    shrinker.best()
}
