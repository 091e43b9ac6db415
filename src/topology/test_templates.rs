//! Puts the chosen test templates where the workload will find them.

use std::collections::BTreeMap;

use serde_json::json;

use super::definition;
use super::plan::{Plan, TEST_FOLDER};
use super::source::PlanOptions;
use crate::catalog::{Catalog, Shelf};
use crate::error::{Error, Result};
use crate::tree::{Entry, Tree};

/// Near the top of a command, this names something without which it is left out.
const NEEDS: &str = "# topo-needs:";

/// `written` is the topology's own list, which stands at `place` in it. Commands that need anything
/// in `lacking` are left out.
pub fn add_templates(
    plan: &mut Plan,
    written: &[String],
    place: &[&str],
    lacking: &[&str],
    options: &PlanOptions,
    catalog: &Catalog,
) -> Result<()> {
    let read = |names: &[String]| -> Result<BTreeMap<String, Tree>> {
        names
            .iter()
            .map(|name| {
                Ok((name.clone(), applicable(name, catalog.require(Shelf::TestComposer, name)?.tree("")?, lacking)?))
            })
            .collect()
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
