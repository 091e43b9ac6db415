//! Runs a build on this machine: in place, or in a sandbox of its own.

mod checked;
pub mod composer;
mod evidence;
mod faults;
mod histories;
pub mod in_place;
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
mod startup;
mod traces;

pub use record::{REPORT_FILE, RESULTS_FILE};
pub use rehearse::{Rehearsal, Script};
pub use stage::Limits;

/// Ends when the user presses Ctrl-C or the process is asked to stop. Listening starts at once.
fn interruption() -> impl Future<Output = ()> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen = |kind| signal(kind).expect("these signals can be caught");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt()), listen(SignalKind::terminate()));
    async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
