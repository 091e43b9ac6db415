//! topo takes a distributed system from a short description to a tested Antithesis run.
//!
//! Data moves one way, and each stage is a plain value; `docs/architecture.md` has the map.
//! The command line is the product. This library exists for it and for its tests, and its
//! interface changes freely.

pub mod antithesis;
pub mod build;
pub mod bundle;
pub mod catalog;
pub mod check;
pub mod cli;
pub mod compose;
pub mod duration;
pub mod engine;
pub mod error;
pub mod fence;
pub mod files;
pub mod history;
pub mod http;
pub mod image;
pub mod lint;
pub mod mongodb;
pub mod progress;
pub mod registry;
pub mod rehearsal;
pub mod report;
pub mod secrets;
pub mod settings;
pub mod shell;
pub mod template;
pub mod topology;
pub mod tree;
pub mod verdict;
pub mod yaml;

/// Property tests are quick, and the same on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
