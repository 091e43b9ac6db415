//! Checks a timeline's mongod logs against RaftMongo.

use std::path::Path;

use super::journal::{CheckedTrace, Journal};
use super::sandbox::Sandbox;
use super::schedule::Family;
use crate::check::trace;
use crate::error::Result;
use crate::topology::Plan;

/// A log that is copied while the others grow would lack the causes of their last lines.
pub async fn stop_everything(sandbox: &Sandbox) -> Result<()> {
    let engine = &sandbox.project.engine;
    let stop =
        async |container| if engine.is_running(container).await? { engine.kill(container).await } else { Ok(()) };
    futures_util::future::try_join_all(sandbox.project.containers().await?.iter().map(stop)).await.map(drop)
}

/// For the timeline that has just ended, whose logs are in `logs`.
pub fn check(plan: &Plan, logs: &Path, journal: &mut Journal) -> Result<()> {
    let folders = plan.services.iter().map(|service| logs.join(&service.name)).filter(|folder| folder.exists());
    let mut sets = crate::mongodb::logs::read(&folders.collect::<Vec<_>>())?;
    if sets.is_empty() {
        journal.doubts.push("the logs show no replica set, so there is no trace to check".into());
    }
    let has_clock_fault = journal.timeline().faults.iter().any(|fault| fault.family == Family::Clock);
    for set in &mut sets {
        set.doubts.extend(has_clock_fault.then(|| "clock faults are outside the model".into()));
        let trace::Trace { finding, lanes, .. } = trace::check(set);
        journal.traces.push(CheckedTrace { timeline: journal.timelines.len() - 1, finding, lanes });
    }
    Ok(())
}
