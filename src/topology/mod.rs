//! Reads a source into a validated [`Plan`].

mod addresses;
mod compose_file;
mod compose_images;
mod definition;
mod env_file;
pub mod faults;
pub mod file;
mod overrides;
mod plan;
mod planner;
pub mod points;
mod probes;
mod services;
mod shipping;
mod source;
mod suite;
mod test_templates;

pub use compose_file::{EXTENSION_KEY, relocated_text};
pub use definition::NETWORK;
pub use env_file::ENV_FILE;
pub use plan::{Init, MODEL_FILE, Plan, Service, TEST_FOLDER, WORKLOAD};
pub use probes::Probes;
pub use services::MAX_SERVICES;
pub use source::{PlanOptions, Source, TOPOLOGY_FILE, image_name};

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::tree::{Links, Tree};

pub fn plan(source: &Source, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let mut plan = match (source, options.suite_flag()) {
        (Source::Suite(suite), _) => suite::plan_suite(source.name(catalog), suite, options, catalog)?,
        (_, Some(flag)) => return Err(Error::input(format!("{flag} goes with --suite"))),
        _ => match source.open(catalog)? {
            opened if opened.is_compose() && !(options.image.is_empty() && options.count.is_empty()) => {
                return Err(Error::input("--image and --count apply to a topology.yml; edit the compose file instead"));
            }
            opened if opened.is_compose() => compose_file::plan_compose(opened, options, catalog)?,
            opened => planner::plan_topology(opened, options, catalog)?,
        },
    };
    overrides::supply(&mut plan.images, options)?;
    plan.lint_ignore.add(&options.lint_ignore).map_err(|error| error.within("--lint-ignore"))?;
    if let Some(path) = &options.libvoidstar {
        let library = Tree::read(path, "usr/lib/libvoidstar.so", Links::Follow)?;
        plan.images.iter_mut().for_each(|image| image.additions.insert(0, library.clone()));
    }
    Ok(plan)
}
