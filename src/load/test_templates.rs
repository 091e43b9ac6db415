//! Puts the chosen test templates where the workload will find them.

use std::collections::BTreeMap;

use serde_json::json;

use super::definition;
use crate::base::catalog::{Catalog, DataFolder, Folder};
use crate::base::error::{Error, Result};
use crate::base::files::MAX_TEXT_BYTES;
use crate::base::tree::{Entry, Tree};
use crate::plan::{Plan, PlanOptions, Prefix, TEST_FOLDER};

/// Near the top of a command, this names something without which it is left out.
const NEEDS: &str = "# topo-needs:";
pub const LIBRARY: &str = "topo_workload";
/// A template that has this client of the library needs no commands of its own.
const CLIENT_FILE: &str = "helper_workload.py";

/// What a topology has for templates to test.
#[derive(Default)]
pub struct Offer<'a> {
    /// The built-in systems that it runs. It is empty for a system that topo does not know.
    pub systems: Vec<&'a str>,
    /// Commands that need any of these are left out.
    pub lacking: Vec<&'a str>,
}

/// `written` is the topology's own list, which stands at `place` in it.
pub fn add_templates(
    plan: &mut Plan,
    written: &[String],
    place: &[&str],
    Offer { systems, lacking }: &Offer,
    options: &PlanOptions,
    catalog: &Catalog,
) -> Result<()> {
    let read = |names: &[String]| -> Result<BTreeMap<String, Tree>> {
        let mut templates = BTreeMap::new();
        for name in names {
            let folder = catalog.require(DataFolder::TestComposer, name)?;
            check_system(name, &folder, systems)?;
            templates.insert(name.clone(), applicable(name, with_client_commands(folder.tree("")?)?, lacking)?);
        }
        Ok(templates)
    };
    plan.tests = match &options.test_composer[..] {
        [] => read(written).map_err(|error| plan.source.locate(place, error))?,
        chosen => read(chosen)?,
    };
    if plan.tests.is_empty() {
        return Ok(());
    }
    let mut tests = Tree::default();
    for (name, template) in &plan.tests {
        tests.insert(name, Entry::FOLDER);
        tests.graft(name, template.clone());
    }

    let (workloads, others): (Vec<_>, Vec<_>) = plan.services.iter_mut().partition(|service| service.is_workload());
    let Some(workload) = workloads.first() else {
        return Err(plan.source.error(place, "tests run in the service named `workload`, and there is none"));
    };
    // They are mounted if topo does not build the image, or if servers share it and would run them too.
    let is_shared = others.iter().any(|other| other.image == workload.image);
    match plan.images.iter_mut().find(|image| image.reference == workload.image && !is_shared) {
        Some(image) => {
            let mut layer = Tree::default();
            layer.graft(TEST_FOLDER, tests);
            image.additions.push(layer);
        }
        None => {
            plan.files.graft("test_composer", tests);
            for workload in workloads {
                let mounts = plan
                    .tests
                    .keys()
                    .map(|name| format!("./test_composer/{name}:/{TEST_FOLDER}/{name}").replace('$', "$$"));
                definition::extend(&mut workload.definition, "volumes", json!(mounts.collect::<Vec<_>>()));
            }
        }
    }
    Ok(())
}

/// Adds a command for each of the client's phases that the template has none for.
fn with_client_commands(mut template: Tree) -> Result<Tree> {
    let Some(Entry::File { content, .. }) = template.get(CLIENT_FILE) else { return Ok(template) };
    if !String::from_utf8_lossy(&content.head(MAX_TEXT_BYTES)?).contains(LIBRARY) {
        return Ok(template);
    }
    let has = |is_meant: fn(Prefix) -> bool| template.iter().filter_map(|(path, _)| Prefix::of(path)).any(is_meant);
    let phases = [
        ("prepare", "first_prepare.sh", has(|prefix| prefix == Prefix::First)),
        (
            "drive",
            "parallel_driver_operations.sh",
            has(|prefix| prefix.runs_under_faults() && prefix != Prefix::Anytime),
        ),
        ("finish", "eventually_final_reads.sh", has(Prefix::is_closing)),
    ];
    for (phase, command, is_there) in phases {
        if !is_there {
            let search = "PYTHONPATH=/scripts${PYTHONPATH:+:$PYTHONPATH}";
            let script = format!("#!/bin/sh\n{search} exec python3 \"${{0%/*}}/{CLIENT_FILE}\" {phase}\n");
            template.insert(command, Entry::script(script));
        }
    }
    Ok(template)
}

fn check_system(name: &str, template: &Folder, systems: &[&str]) -> Result<()> {
    match (template.system(), systems.first()) {
        (Some(owner), Some(other)) if !systems.contains(&owner) => {
            Err(Error::input(format!("the template {name} tests {owner}, and this topology runs {other}"))
                .help("`topo list` shows each template's system"))
        }
        _ => Ok(()),
    }
}

fn applicable(name: &str, template: Tree, lacking: &[&str]) -> Result<Tree> {
    let (mut kept, mut unmet) = (Tree::default(), None);
    for (path, entry) in template {
        let head = if let Entry::File { content, .. } = &entry { content.head(512)? } else { Vec::new() };
        let head = String::from_utf8_lossy(&head);
        let mut needs = head.lines().filter_map(|line| line.strip_prefix(NEEDS)).flat_map(str::split_whitespace);
        match needs.find(|need| lacking.contains(need)) {
            Some(need) => unmet = Some(need.to_owned()),
            None => kept.insert(path, entry),
        }
    }
    match unmet.filter(|_| kept.iter().all(|(path, _)| path.starts_with("helper_"))) {
        Some(need) => Err(Error::input(format!("every command of {name} needs {need}, which this topology lacks"))),
        None => Ok(kept),
    }
}
