//! Tests that use the `topo` binary as a user would, with real Docker, mongod and registries.

mod bundle;
mod cache;
mod ci;
mod compose;
mod compose_images;
mod faults;
mod histories;
mod images;
mod launch;
mod lint;
mod mongodb;
mod plan;
mod pull;
mod push;
mod registry_auth;
mod registry_faults;
mod rehearsal;
mod running;
mod runs;
mod secrets;
mod stored;
mod suites;
mod support;
mod traces;
