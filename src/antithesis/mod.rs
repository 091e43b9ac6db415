//! Launches Antithesis runs and reads their results.

mod api;
mod launch;
mod parameters;
mod runs;

pub use api::{Api, Endpoint};
pub use launch::Patience;
pub use parameters::LaunchRequest;
pub use runs::{Findings, Run, RunFilter, Status};
