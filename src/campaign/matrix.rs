//! Every template against every family of faults.

use std::path::PathBuf;

use serde::Serialize;

use super::Test;
use crate::backend::Backend;
use crate::base::error::{ErrorKind, Result};
use crate::base::verdict::Verdict;
use crate::run::{Runner, Script};
use crate::schedule::{FaultKind, GeneratorOptions};

const FAMILIES: [&str; 4] = ["network", "node", "clock", "disk"];

#[derive(Serialize)]
pub struct Matrix {
    pub verdict: Verdict,
    pub seed: u64,
    /// By template, and then by family.
    pub runs: Vec<Cell>,
}

#[derive(Serialize)]
pub struct Cell {
    pub template: String,
    pub family: &'static str,
    /// `None` if the topology avoids the whole family.
    pub verdict: Option<Verdict>,
    /// What failed, or left the verdict unknown.
    pub reason: Option<String>,
    pub record: Option<PathBuf>,
}

pub async fn matrix(runner: &Runner<'_, impl Backend>, test: &Test) -> Result<Matrix> {
    let chosen = &test.options.templates;
    let templates = if chosen.is_empty() { runner.templates().await? } else { chosen.clone() };
    let options = test.paced(0, runner.plan, runner.catalog.root(), runner.progress)?;
    let custom = (!runner.plan.faults.custom.is_empty()).then_some("custom");
    let mut runs = Vec::new();
    for template in &templates {
        for family in FAMILIES.into_iter().chain(custom) {
            runs.push(run_cell(runner, test, &options, template, family).await?);
        }
    }
    let verdict = runs.iter().filter_map(|cell| cell.verdict).max().unwrap_or(Verdict::Unknown);
    Ok(Matrix { verdict, seed: test.options.generator.seed, runs })
}

async fn run_cell(
    runner: &Runner<'_, impl Backend>,
    test: &Test,
    options: &GeneratorOptions,
    template: &String,
    family: &'static str,
) -> Result<Cell> {
    let cell = |verdict, reason, record| Cell { template: template.clone(), family, verdict, reason, record };
    let mut kinds = FaultKind::parse_list(&[family.into()], &runner.plan.faults)?;
    kinds.retain(|kind| !test.avoided.contains(kind));
    if runner.interruption.has_come() {
        return Ok(cell(Some(Verdict::Unknown), Some("interrupted".into()), None));
    }
    if kinds.is_empty() {
        return Ok(cell(None, None, None));
    }
    runner.progress.note(&format!("{template} under {family} faults"));
    let script = Script::Random {
        options: &GeneratorOptions { kinds, ..options.clone() },
        templates: std::slice::from_ref(template),
        are_kinds_chosen: true,
        allows_unreached: test.options.allows_unreached,
    };
    match runner.run(&script).await.map(|judgement| judgement.results) {
        Ok(results) => {
            let failure = results.failures().next().map(|property| format!("failed: {}", property.name));
            Ok(cell(Some(results.verdict), failure.or(results.doubts.first().cloned()), Some(results.record)))
        }
        Err(error) if error.kind == ErrorKind::Input => Err(error),
        // One family that cannot be injected here is no reason to skip the others.
        Err(error) => Ok(cell(Some(Verdict::Unknown), Some(error.message), None)),
    }
}
