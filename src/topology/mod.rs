//! Reads a source into a validated [`Plan`].

mod addresses;
mod compose_file;
mod compose_images;
mod definition;
pub mod file;
mod plan;
mod planner;
mod services;
mod shipping;
mod source;
mod test_templates;

pub use compose_file::{ENV_FILE, relocated_text};
pub use plan::{Init, Plan, Service, TEST_FOLDER, WORKLOAD};
pub use services::MAX_SERVICES;
pub use source::{PlanOptions, Source, TOPOLOGY_FILE, image_name};

use crate::catalog::Catalog;
use crate::error::Result;
use crate::tree::{Links, Tree};

pub fn plan(source: &Source, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let opened = source.open(catalog)?;
    let read = if opened.is_compose() { compose_file::plan_compose } else { planner::plan_topology };
    let mut plan = read(opened, options, catalog)?;
    plan.lint_ignore.add(&options.lint_ignore).map_err(|error| error.within("--lint-ignore"))?;
    if let Some(path) = &options.libvoidstar {
        let library = Tree::read(path, "usr/lib/libvoidstar.so", Links::Follow)?;
        plan.images.iter_mut().for_each(|image| image.additions.insert(0, library.clone()));
    }
    Ok(plan)
}
