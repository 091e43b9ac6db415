//! Everything that topo knows about MongoDB. It expands sets and shards into ordinary services,
//! and does no I/O.

mod binaries;
mod cluster;
mod flags;
mod spec;

pub use cluster::{Cluster, FORM_CLUSTER, conventions};
pub use spec::MongoDb;

pub const DEFAULT_TEST_TEMPLATE: &str = "basic_js_commands";
