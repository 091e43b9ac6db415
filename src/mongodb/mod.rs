//! Everything that topo knows about MongoDB. It expands sets and shards into ordinary services,
//! and reads no file but mongod's logs and those of a MongoDB checkout.

mod binaries;
pub mod checkout;
mod cluster;
mod flags;
pub mod logs;
mod spec;
pub mod suite;
pub mod suite_files;
pub mod tracing;

pub use binaries::Version;
pub use cluster::{Cluster, PROGRAMS, conventions};
pub use spec::MongoDb;

/// For a suite, which names no version.
pub const DEFAULT_VERSION: &str = "8.0.23";
pub const DEFAULT_TEST_TEMPLATE: &str = "basic_js_commands";
