//! Reads a source into a validated [`Plan`].

mod addresses;
mod assertion_catalog;
mod compose_file;
mod compose_images;
mod definition;
pub mod file;
mod overrides;
mod planner;
mod services;
mod shipping;
mod source;
mod suite;
mod test_templates;

pub use compose_file::{EXTENSION_KEY, relocated_text};
use source::Opened;
pub use source::{Source, TOPOLOGY_FILE, image_name};

use crate::base::catalog::Catalog;
use crate::base::error::{Error, Result};
use crate::base::tree::{Links, Tree};
use crate::plan::{Plan, PlanOptions};

pub fn plan(source: &Source, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let mut plan = match (source, options.suite_flag()) {
        (Source::Suite(suite), _) => suite::plan_suite(source.name(catalog), suite, options, catalog)?,
        (_, Some(flag)) => return Err(Error::input(format!("{flag} goes with --suite"))),
        _ => plan_file(source.open(catalog)?, options, catalog)?,
    };
    overrides::supply(&mut plan.images, options)?;
    crate::lint::accept(&mut plan.lint_ignore, &options.lint_ignore).map_err(|error| error.within("--lint-ignore"))?;
    if let Some(path) = &options.libvoidstar {
        let library = Tree::read(path, "usr/lib/libvoidstar.so", Links::Follow)?;
        plan.images.iter_mut().for_each(|image| image.additions.insert(0, library.clone()));
    }
    for image in &mut plan.images {
        assertion_catalog::link_sources(image)?;
    }
    Ok(plan)
}

fn plan_file(opened: Opened, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let catalog = catalog.beside(&opened.folder);
    if !opened.is_compose() {
        return planner::plan_topology(opened, options, &catalog);
    }
    if !(options.image.is_empty() && options.count.is_empty()) {
        return Err(Error::input("--image and --count apply to a topology.yml; edit the compose file instead"));
    }
    compose_file::plan_compose(opened, options, &catalog)
}
