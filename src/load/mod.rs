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
pub use source::{Source, TOPOLOGY_FILE, image_name};

use crate::base::catalog::Catalog;
use crate::base::error::{Error, Result};
use crate::base::tree::{Links, Tree};
use crate::plan::{Plan, PlanOptions};

pub fn plan(source: &Source, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let mut plan = match (source, options.suite_flag()) {
        (Source::Suite(suite), _) => suite::plan_suite(source.name(catalog), suite, options, catalog)?,
        (_, Some(flag)) => return Err(Error::input(format!("{flag} goes with --suite"))),
        _ => match source.open(catalog)? {
            opened if opened.is_compose() && !(options.image.is_empty() && options.count.is_empty()) => {
                return Err(Error::input("--image and --count apply to a topology.yml; edit the compose file instead"));
            }
            opened if opened.is_compose() => {
                let catalog = catalog.beside(&opened.folder);
                compose_file::plan_compose(opened, options, &catalog)?
            }
            opened => {
                let catalog = catalog.beside(&opened.folder);
                planner::plan_topology(opened, options, &catalog)?
            }
        },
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
