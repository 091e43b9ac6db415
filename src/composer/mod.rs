//! Test Composer's rules: which commands share a timeline, and which may start when.

mod scheduler;
mod timelines;

pub use scheduler::Scheduler;
pub use timelines::timelines;
