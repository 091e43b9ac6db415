//! Reads a source into a validated [`Plan`].

mod addresses;
mod definition;
pub mod file;
mod plan;
mod planner;
mod services;
mod source;

pub use plan::{Init, Plan, Service, TEST_FOLDER, WORKLOAD};
pub use services::MAX_SERVICES;
pub use source::{PlanOptions, Source, TOPOLOGY_FILE, image_name};

use crate::catalog::Catalog;
use crate::error::Result;

pub fn plan(source: &Source, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    planner::plan_topology(source.open(catalog)?, options, catalog)
}
