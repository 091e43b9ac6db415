//! What has become of the nodes, for those who must tell a fault's effect from a failure.

use std::collections::{BTreeSet, HashMap};

use tokio::time::Instant;

#[derive(Default)]
pub struct Availability {
    /// Stopped or paused by a fault.
    pub held: BTreeSet<String>,
    /// Exited for whatever reason, and not started since.
    pub exited: BTreeSet<String>,
    /// Of those, the jobs that ended well.
    pub finished: BTreeSet<String>,
    /// Their data was damaged, so they may rightly refuse to run.
    pub damaged: BTreeSet<String>,
    pub upsets: HashMap<String, Upsets>,
    /// When topo last started one again.
    pub last_restart: Option<Instant>,
}

/// How often a node has been stopped, for whatever reason, and how often paused.
#[derive(Clone, Copy, Default)]
pub struct Upsets {
    pub stops: usize,
    pub pauses: usize,
}

impl Availability {
    pub fn upsets_of(&self, node: &str) -> Upsets {
        self.upsets.get(node).copied().unwrap_or_default()
    }

    pub fn is_up(&self, node: &str) -> bool {
        !self.held.contains(node) && !self.exited.contains(node)
    }
}
