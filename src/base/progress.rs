//! How the library tells whoever is watching what it is doing. Only the CLI prints.

use std::sync::Arc;

pub trait Progress: Send + Sync {
    /// Starts a step that lasts until the result is dropped.
    fn begin(&self, what: &str, total_bytes: Option<u64>) -> Arc<dyn Task>;
    fn note(&self, message: &str);
    fn warn(&self, message: &str);
}

pub trait Task: Send + Sync {
    fn set_position(&self, bytes: u64);
    fn set_status(&self, status: &str);
}

/// Nobody is watching.
pub struct Silent;

impl Progress for Silent {
    fn begin(&self, _: &str, _: Option<u64>) -> Arc<dyn Task> {
        Arc::new(Silent)
    }
    fn note(&self, _: &str) {}
    fn warn(&self, _: &str) {}
}

impl Task for Silent {
    fn set_position(&self, _: u64) {}
    fn set_status(&self, _: &str) {}
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
