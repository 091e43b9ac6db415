//! Histories and traces to verdicts.

pub mod history;
pub mod models;
pub mod places;
pub mod trace;
