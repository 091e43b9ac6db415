//! From what `topo test` was asked to the faults that suit the topology.

use crate::backend::Backend;
use crate::base::error::{Error, Result};
use crate::plan::Plan;
use crate::record::Results;
use crate::run::{Runner, Script};
use crate::schedule::{Family, FaultKind, GeneratorOptions, zone_named};

pub struct TestOptions {
    /// Its kinds and zones are filled in from the names below.
    pub generator: GeneratorOptions,
    /// Kinds and families by name. None means the default.
    pub faults: Vec<String>,
    pub zones: Vec<String>,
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
        let mut kinds = if names.is_empty() { FaultKind::DEFAULT.into() } else { FaultKind::parse_list(names)? };
        let is_named = |kind: &FaultKind| names.iter().any(|name| name.replace('-', "_") == kind.to_string());
        kinds.retain(|kind| !avoided.contains(kind) || is_named(kind));
        options.generator.kinds = kinds;
        options.generator.zones = zones(plan, &options.zones)?;
        Ok(Self { options, avoided })
    }

    /// Refuses what makes no sense for one run. The matrix chooses its own kinds.
    pub fn check_kinds(&self) -> Result<()> {
        let TestOptions { generator, faults, zones, .. } = &self.options;
        if generator.kinds.is_empty() && (faults.is_empty() || !FaultKind::parse_list(faults)?.is_empty()) {
            return Err(Error::input("the topology avoids all of these faults").help("name each kind that you want"));
        }
        if (generator.helix || !zones.is_empty()) && generator.kinds.iter().all(|kind| kind.family() != Family::Disk) {
            let error = Error::input("--zones and --helix shape disk faults, and this run has none");
            return Err(error.help("add --faults disk"));
        }
        Ok(())
    }

    pub async fn run(&self, runner: &Runner<'_, impl Backend>) -> Result<Results> {
        let TestOptions { generator, faults, templates, allows_unreached, .. } = &self.options;
        let script = Script::Random {
            options: generator,
            templates,
            are_kinds_chosen: !faults.is_empty(),
            allows_unreached: *allows_unreached,
        };
        Ok(runner.run(&script).await?.results)
    }
}

fn avoided_kinds(plan: &Plan) -> Result<Vec<FaultKind>> {
    let mut kinds =
        FaultKind::parse_list(&plan.faults.avoid).map_err(|error| plan.source.locate(&["faults", "avoid"], error))?;
    // A random snapshot is always followed by its restore.
    kinds.extend(kinds.contains(&FaultKind::Restore).then_some(FaultKind::Snapshot));
    Ok(kinds)
}

/// Each with what it is spared, which is nothing for one that was asked for.
fn zones(plan: &Plan, named: &[String]) -> Result<Vec<(String, Vec<String>)>> {
    const WORDS: [&str; 4] = ["bit_flip", "copy_chunk", "restore", "helix"];
    for (name, zone) in &plan.faults.zones {
        if let Some(word) = zone.avoid.iter().find(|word| !WORDS.contains(&word.as_str())) {
            let error = Error::input(format!("a zone cannot avoid `{word}`")).suggest(word, WORDS);
            return Err(plan.source.locate(&["faults", "zones", name, "avoid"], error));
        }
    }
    if named.is_empty() {
        return Ok(plan.faults.zones.iter().map(|(name, zone)| (name.clone(), zone.avoid.clone())).collect());
    }
    named.iter().map(|name| zone_named(&plan.faults, name).map(|_| (name.clone(), Vec::new()))).collect()
}
