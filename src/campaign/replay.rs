//! Runs a given schedule: once, repeatedly, or smaller and smaller.

use std::path::PathBuf;

use serde::Serialize;

use super::shrink::{Failing, Measured, shrink};
use super::symptoms::{self, Sought};
use super::trials::Trials;
use crate::backend::Backend;
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::base::progress::Silent;
use crate::base::tree::Entry;
use crate::base::yaml::Document;
use crate::record::hunt::Effort;
use crate::record::{Results, folder};
use crate::run::{Runner, Script};
use crate::schedule::Schedule;

/// How often a schedule is run to see it fail, before it is taken to pass.
const FIRST_TRIES: usize = 3;

pub struct Shrinking {
    /// Where to write the result.
    pub path: PathBuf,
    pub effort: Effort,
    pub jobs: Option<usize>,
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

fn first_failed_property(results: &Results) -> Option<String> {
    symptoms::failures(results).first().map(|earliest| earliest.name.clone())
}

/// `recorded` are the results of the run that the schedule came from.
pub async fn replay(
    runner: &Runner<'_, impl Backend>,
    script: &Script<'_>,
    recorded: Option<&Results>,
    repeat: usize,
) -> Result<Replays> {
    let property = recorded.and_then(first_failed_property);
    let has_failed =
        |results: &Results| results.failures().any(|failed| property.as_ref().is_none_or(|name| failed.name == *name));
    let mut worst = runner.run(script).await?.results;
    let (mut runs, mut failed) = (1, usize::from(has_failed(&worst)));
    while runs < repeat && !runner.interruption.has_come() {
        let results = runner.run(script).await?.results;
        runs += 1;
        failed += usize::from(has_failed(&results));
        if results.verdict >= worst.verdict {
            worst = results;
        }
    }
    Ok(Replays { worst, runs, failed, property, shrunk: None })
}

pub async fn replay_shrunk(
    runner: &Runner<'_, impl Backend>,
    (schedule, document): (&Schedule, &Document),
    recorded: Option<Results>,
    Shrinking { path, effort, jobs }: Shrinking,
) -> Result<Replays> {
    let script = Script::Given(schedule, Some(document));
    runner.check(&script).await?;
    let mut failed = recorded.filter(|results| first_failed_property(results).is_some());
    for _ in 0..FIRST_TRIES {
        if failed.is_none() && !runner.interruption.has_come() {
            failed =
                Some(runner.run(&script).await?.results).filter(|results| first_failed_property(results).is_some());
        }
    }
    let interrupted = || runner.interruption.has_come().then(|| Error::inconclusive("interrupted"));
    let Some((property, results)) = failed.as_ref().and_then(first_failed_property).zip(failed.as_ref()) else {
        return Err(interrupted().unwrap_or(Error::input("this schedule does not fail, so there is nothing to shrink")));
    };

    let sought = &Sought::any_of(&property);
    let failing = Failing { schedule: schedule.clone(), sought, results, marks: &[] };
    let (working_folder, name) = (runner.catalog.root(), &runner.plan.name);
    let trials = Trials::new(runner, folder::of_runs(working_folder, name), jobs);
    let nodes = script.survey(runner.plan, Vec::new(), &Silent)?.nodes;
    let Measured { schedule: smaller, replays, reproduced, example } =
        shrink(&trials, failing, &nodes, effort, &drop).await;
    Entry::text(smaller.to_yaml()).write(&path)?;

    let shrunk =
        Shrunk { schedule: shown(&path), faults_before: schedule.faults().count(), faults: smaller.faults().count() };
    let unreplayed =
        || Error::inconclusive(format!("{} is the smallest so far, and was not replayed", shrunk.schedule));
    let worst = example.ok_or_else(unreplayed)?.keep(&folder::create(working_folder, name)?, runner)?;
    Ok(Replays { worst, runs: replays, failed: reproduced, property: Some(property), shrunk: Some(shrunk) })
}
