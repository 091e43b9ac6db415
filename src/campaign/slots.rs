//! Decides how many timelines run at once.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use crate::backend::Room;
use crate::base::progress::Progress;

/// A timeline mostly waits, but a trigger that has to wait for a core misses its moment.
const MOST_JOBS_A_CORE: usize = 2;
/// Unless a number was asked for, more than one for each core start only while the processors are this idle.
const LEAST_IDLE_SHARE: f64 = 0.35;
const SAMPLING_TIME: Duration = Duration::from_secs(1);

pub struct Slots {
    wanted: Option<usize>,
    /// Until a cluster has been measured, there is one.
    room: Cell<Option<Room>>,
    free: Semaphore,
    /// Whoever holds it is served next.
    queue: Mutex<()>,
    is_draining: Cell<bool>,
}

impl Slots {
    pub fn new(wanted: Option<usize>) -> Self {
        Self {
            wanted,
            room: Cell::new(None),
            free: Semaphore::new(1),
            queue: Mutex::new(()),
            is_draining: Cell::new(false),
        }
    }

    pub fn knows_room(&self) -> bool {
        self.room.get().is_some()
    }

    pub fn fit(&self, Room { clusters, cores }: Room, progress: &dyn Progress) {
        let most = MOST_JOBS_A_CORE * cores;
        let clusters = clusters.min(most).min(self.wanted.unwrap_or(most));
        if clusters < self.wanted.unwrap_or(cores) {
            progress.note(&match clusters {
                1 => "One timeline runs at a time: a second would lack memory, or share addresses or the host with it"
                    .into(),
                _ => format!(
                    "{clusters} timelines run at a time, which is all that the memory and the {cores} cores allow"
                ),
            });
        }
        self.room.set(Some(Room { clusters, cores }));
        self.free.add_permits(clusters - 1);
    }

    /// They are given out in the order that they were asked for.
    pub async fn one(&self) -> SemaphorePermit<'_> {
        let _turn = self.queue.lock().await;
        let slot = self.free.acquire().await.expect("it is never closed");
        let exceeds_cores = |room: Room| room.clusters - self.free.available_permits() > room.cores;
        while self.wanted.is_none()
            && self.room.get().is_some_and(exceeds_cores)
            && idle_share().await < LEAST_IDLE_SHARE
        {}
        slot
    }

    /// For a run that has the machine to itself, as far as this process decides that.
    pub async fn all(&self) -> SemaphorePermit<'_> {
        self.is_draining.set(true);
        let _turn = self.queue.lock().await;
        let mut all = self.free.acquire().await.expect("it is never closed");
        let others = self.room.get().map_or(0, |room| room.clusters - 1);
        all.merge(self.free.acquire_many(others as u32).await.expect("it is never closed"));
        self.is_draining.set(false);
        all
    }

    /// Whether something waits for all that are running to end.
    pub fn is_draining(&self) -> bool {
        self.is_draining.get()
    }
}

/// It is 0 on a system that does not say.
async fn idle_share() -> f64 {
    let idle_and_all = || {
        let times = std::fs::read_to_string("/proc/stat").ok()?;
        let ticks: Vec<f64> = times.lines().next()?.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        Some((*ticks.get(3)?, ticks.iter().sum::<f64>()))
    };
    let before = idle_and_all();
    tokio::time::sleep(SAMPLING_TIME).await;
    before.zip(idle_and_all()).map_or(0.0, |(before, now)| (now.0 - before.0) / (now.1 - before.1).max(1.0))
}
