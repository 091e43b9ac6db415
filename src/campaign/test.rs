//! From what `topo test` was asked to the faults and the pace that suit the topology, and the runs.

use std::path::Path;

use super::recovery_time::RecoveryTime;
use crate::backend::Backend;
use crate::base::duration::Period;
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::plan::{Plan, TestCommand};
use crate::record::Results;
use crate::run::{Keeping, Runner, Script};
use crate::schedule::{Family, FaultKind, GeneratorOptions, Pace, Schedule, Targets, zone_named};

pub struct TestOptions {
    /// Its kinds, zones and pace are filled in from what is below.
    pub generator: GeneratorOptions,
    /// Kinds and families by name. None means the default.
    pub faults: Vec<String>,
    pub zones: Vec<String>,
    pub fault_interval: Option<Period>,
    pub recovery_time: Option<Period>,
    /// None means all.
    pub templates: Vec<String>,
    pub allows_unreached: bool,
}

pub struct Test {
    pub(super) options: TestOptions,
    pub(super) avoided: Vec<FaultKind>,
}

impl Test {
    pub fn new(mut options: TestOptions, plan: &Plan) -> Result<Self> {
        let (names, avoided) = (&options.faults, avoided_kinds(plan)?);
        let default = ["default".to_owned()];
        let mut kinds = FaultKind::parse_list(if names.is_empty() { &default } else { names }, &plan.faults)?;
        let is_named = |kind: &FaultKind| names.iter().any(|name| name.replace('-', "_") == kind.to_string());
        kinds.retain(|kind| !avoided.contains(kind) || is_named(kind));
        let targets = options.generator.target.iter().flat_map(Targets::as_slice);
        if let Some(spared) = targets.flat_map(|target| plan.services_called(target.word())).find(|it| !it.faults) {
            return Err(Error::input(format!("{} is fault-free, so no fault may be aimed at it", spared.name)));
        }
        options.generator.kinds = kinds;
        options.generator.zones = zones(plan, &options.zones)?;
        Ok(Self { options, avoided })
    }

    /// Refuses what makes no sense for one run. The matrix chooses its own kinds.
    pub fn check_kinds(&self) -> Result<()> {
        let TestOptions { generator, faults, zones, .. } = &self.options;
        if generator.kinds.is_empty() && (faults.is_empty() || faults.iter().any(|name| name.trim() != "none")) {
            return Err(Error::input("the topology avoids all of these faults").help("name each kind that you want"));
        }
        if (generator.helix || !zones.is_empty()) && generator.kinds.iter().all(|kind| kind.family() != Family::Disk) {
            let error = Error::input("--zones and --helix shape disk faults, and this run has none");
            return Err(error.help("add --faults disk"));
        }
        Ok(())
    }

    /// One run for each of `count` seeds, each paced by those before it. Only a kept cluster or a signal ends them early.
    pub async fn run(
        &self,
        runner: &Runner<'_, impl Backend>,
        count: u32,
        mut after_each: impl FnMut(&Results),
    ) -> Result<Vec<Results>> {
        let mut all = Vec::new();
        for number in 0..count {
            let (plan, working_folder) = (runner.plan, runner.catalog.root());
            let options = self.paced(number.into(), plan, working_folder, runner.progress)?;
            let results = runner.run(&self.script(&options)).await?.results;
            after_each(&results);
            if !runner.interruption.has_come() {
                RecoveryTime::learn(&results, plan, working_folder)?;
            }
            all.push(results);
            if runner.interruption.has_come() || matches!(*runner.keeping.borrow(), Keeping::Done(_)) {
                break;
            }
        }
        Ok(all)
    }

    /// The first run's schedule, if its containers hold `commands`.
    pub fn foresee(
        &self,
        plan: &Plan,
        commands: Vec<TestCommand>,
        working_folder: &Path,
        progress: &dyn Progress,
    ) -> Result<Schedule> {
        self.script(&self.paced(0, plan, working_folder, progress)?).foresee(plan, commands, progress)
    }

    /// For the run that has this many before it. It also says what they are.
    pub(super) fn paced(
        &self,
        earlier: u64,
        plan: &Plan,
        folder: &Path,
        progress: &dyn Progress,
    ) -> Result<GeneratorOptions> {
        let TestOptions { ref generator, fault_interval, recovery_time, .. } = self.options;
        let (seed, measured) = (generator.seed.wrapping_add(earlier), RecoveryTime::of(plan, folder)?.get());
        let usual = measured.unwrap_or(Pace::DEFAULT_RECOVERY_TIME);
        let pace = Pace::new(fault_interval, recovery_time, usual, generator.duration);
        let origin = match measured {
            _ if fault_interval.or(recovery_time).is_some() => "",
            Some(_) => ", as measured",
            None => ", until one is measured",
        };
        let Pace { fault_interval, recovery_time } = pace;
        progress.note(&match generator.kinds.is_empty() {
            true => format!("Seed {seed}"),
            false => format!(
                "Seed {seed}, with a fault every {fault_interval} and a recovery time of {recovery_time}{origin}"
            ),
        });
        Ok(GeneratorOptions { seed, pace, ..generator.clone() })
    }

    pub(super) fn script<'a>(&'a self, options: &'a GeneratorOptions) -> Script<'a> {
        let TestOptions { ref faults, ref templates, allows_unreached, .. } = self.options;
        let are_kinds_chosen = !faults.is_empty() && faults.iter().all(|name| name.trim() != "default");
        Script::Random { options, templates, are_kinds_chosen, allows_unreached }
    }
}

fn avoided_kinds(plan: &Plan) -> Result<Vec<FaultKind>> {
    let mut kinds = FaultKind::parse_list(&plan.faults.avoid, &plan.faults)?;
    // A random snapshot is always followed by its restore.
    kinds.extend(kinds.contains(&FaultKind::Restore).then_some(FaultKind::Snapshot));
    Ok(kinds)
}

/// Each with what it is spared, which is nothing for one that was asked for.
pub(super) fn zones(plan: &Plan, named: &[String]) -> Result<Vec<(String, Vec<String>)>> {
    if named.is_empty() {
        return Ok(plan.faults.zones.iter().map(|(name, zone)| (name.clone(), zone.avoid.clone())).collect());
    }
    named.iter().map(|name| zone_named(&plan.faults, name).map(|_| (name.clone(), Vec::new()))).collect()
}
