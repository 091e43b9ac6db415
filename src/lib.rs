//! topo takes a distributed system from a short description to a tested Antithesis run.
//!
//! Data moves one way, and each stage is a plain value; `docs/architecture.md` has the map.
//! The command line is the product. This library exists for it and for its tests, and its
//! interface changes freely.

pub mod antithesis;
pub mod backend;
pub mod base;
pub mod build;
pub mod bundle;
pub mod campaign;
pub mod check;
pub mod cli;
pub mod compose;
pub mod composer;
pub mod judge;
pub mod lint;
pub mod load;
pub mod mongodb;
pub mod oci;
pub mod plan;
pub mod record;
pub mod report;
pub mod run;
pub mod schedule;
pub mod search;

/// Property tests are quick, and the same on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
