//! Tests that use the `topo` binary as a user would, with real Docker, mongod and registries.

mod bundle;
mod images;
mod mongodb;
mod plan;
mod push;
mod running;
mod support;
