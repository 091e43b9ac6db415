//! How much a check may spend before it gives up and says unknown.

use std::time::{Duration, Instant};

pub const DEFAULT_TIME: &str = "5m";
pub const DEFAULT_MEGABYTES: u32 = 4096;

#[derive(Clone, Copy)]
pub struct Budget {
    deadline: Instant,
    pub bytes: usize,
}

impl Budget {
    pub fn new(time: Duration, megabytes: u32) -> Self {
        Self { deadline: Instant::now() + time, bytes: (megabytes as usize) << 20 }
    }

    /// Which part has run out, if `bytes` are in use.
    pub fn exhausted(&self, bytes: usize) -> Option<&'static str> {
        (bytes > self.bytes).then_some("memory").or((Instant::now() >= self.deadline).then_some("time"))
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(humantime::parse_duration(DEFAULT_TIME).expect("it is a duration"), DEFAULT_MEGABYTES)
    }
}
