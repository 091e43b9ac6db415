//! Runs a build on this machine: in place, or in a sandbox of its own.

mod checked;
pub mod composer;
mod evidence;
mod faults;
mod health;
mod histories;
pub mod in_place;
mod interruption;
mod isolation;
pub mod journal;
pub mod leftovers;
pub mod logs;
pub mod record;
mod rehearse;
mod sandbox;
pub mod schedule;
mod sdk;
pub mod smoke;
mod stage;
mod start_order;
mod startup;
mod traces;

pub use faults::obstacles_on_host;
use interruption::interruption;
pub use record::{REPORT_FILE, RESULTS_FILE};
pub use rehearse::{Rehearsal, Script};
pub use stage::Limits;
