//! Puts the chosen test templates where the workload will find them.

use std::collections::BTreeMap;

use serde_json::json;

use super::definition;
use super::plan::{Plan, TEST_FOLDER};
use super::source::PlanOptions;
use crate::catalog::{Catalog, Shelf};
use crate::error::Result;
use crate::tree::Tree;

/// `written` is the topology's own list, which stands at `place` in it.
pub fn add_templates(
    plan: &mut Plan,
    written: &[String],
    place: &[&str],
    options: &PlanOptions,
    catalog: &Catalog,
) -> Result<()> {
    let read = |names: &[String]| -> Result<BTreeMap<String, Tree>> {
        names.iter().map(|name| Ok((name.clone(), catalog.require(Shelf::TestComposer, name)?.tree("")?))).collect()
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
        tests.insert(name, crate::tree::Entry::FOLDER);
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
