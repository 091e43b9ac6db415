//! Histories and traces to verdicts.

pub mod history;
pub mod models;
pub mod trace;
