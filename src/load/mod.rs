//! Reads a source into a validated [`Plan`].

mod addresses;
mod assertion_catalog;
mod checks;
mod compose_file;
mod compose_images;
mod definition;
mod fault_profile;
pub mod file;
mod name;
mod overrides;
mod planner;
mod recorders;
mod services;
mod shipping;
mod source;
mod suite;
mod test_templates;

pub use checks::{NO_CHECKER_HELP, checker_program};
pub use compose_file::{EXTENSION_KEY, relocated_text};
pub use name::image_name;
use source::Opened;
pub use source::{Located, Source, TOPOLOGY_FILE};

use crate::base::catalog::Catalog;
use crate::base::error::{Error, Result};
use crate::base::tree::{Links, Tree};
use crate::compose::Project;
use crate::plan::{Plan, PlanOptions};

pub fn plan(source: &Source, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    plan_named(source.name(catalog), source, options, catalog)
}

pub fn plan_named(name: String, source: &Source, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let options = &options.clone().with_paths(|path| catalog.usable_path(path));
    let mut plan = match (source, options.suite_flag()) {
        (Source::Suite(suite), _) => suite::plan_suite(name, suite, options, catalog)?,
        (_, Some(flag)) => return Err(Error::input(format!("{flag} goes with --suite"))),
        _ => plan_files(name, source.locate(catalog)?, options, catalog)?,
    };
    overrides::supply(&mut plan.images, options)?;
    crate::lint::accept(&mut plan.lint_ignore, &options.lint_ignore, catalog.root())
        .map_err(|error| error.within("--lint-ignore"))?;
    if let Some(path) = &options.libvoidstar {
        let library = Tree::read(path, "usr/lib/libvoidstar.so", Links::Follow)?;
        plan.images.iter_mut().for_each(|image| image.additions.insert(0, library.clone()));
    }
    for image in &mut plan.images {
        assertion_catalog::link_sources(image)?;
    }
    Ok(plan)
}

fn plan_files(name: String, located: Located, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let catalog = catalog.beside(&located.folder());
    match located {
        Located::Topology { folder, file } => {
            planner::plan_topology(Opened { name, document: folder.document(&file)?, folder }, options, &catalog)
        }
        Located::Compose { .. } if !(options.image.is_empty() && options.count.is_empty()) => {
            Err(Error::input("--image and --count apply to a topology.yml; edit the compose file instead"))
        }
        Located::Compose { files, started_in } => {
            compose_file::plan_compose(name, Project::load(&files, started_in.as_deref())?, options, &catalog)
        }
    }
}
