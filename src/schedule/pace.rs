//! How often random faults come, and how long they last.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::duration::Period;

/// Each fault takes the engine some tenths of a second.
const SHORTEST_DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
/// A slow system still gets about this many in a run.
const FEWEST_FAULTS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// From the start of one fault to the start of the next, on average.
    pub fault_interval: Period,
    /// How long the system takes to get over a fault. Lengths and rests are multiples of it.
    pub recovery_time: Period,
}

impl Pace {
    /// It errs on the long side, since a fault that is too short provokes nothing that could be measured.
    pub const DEFAULT_RECOVERY_TIME: Duration = Duration::from_secs(10);

    /// Either of the two decides the other. `measured` counts only if neither is given.
    pub fn new(
        interval: Option<Period>,
        recovery_time: Option<Period>,
        measured: Duration,
        duration: Duration,
    ) -> Self {
        let recovery_time =
            recovery_time.or(interval.map(|interval| Period(2 * interval.0))).unwrap_or(Period(measured));
        let suitable = (recovery_time.0 / 2).min(duration / FEWEST_FAULTS).max(SHORTEST_DEFAULT_INTERVAL);
        Self { fault_interval: interval.unwrap_or(Period(suitable)), recovery_time }
    }

    pub(super) fn interval_milliseconds(self) -> u64 {
        (self.fault_interval.0.as_millis() as u64).max(1)
    }

    /// In milliseconds.
    pub(super) fn percent_of_recovery(self, percent: RangeInclusive<u64>) -> RangeInclusive<u64> {
        let whole = self.recovery_time.0.as_millis() as u64;
        whole * percent.start() / 100..=whole * percent.end() / 100
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self::new(None, None, Self::DEFAULT_RECOVERY_TIME, Duration::MAX)
    }
}
