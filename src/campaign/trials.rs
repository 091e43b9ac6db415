//! Runs many timelines side by side, as far as the machine allows, and keeps the records of only a few.

use std::cell::Cell;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::backend::{Backend, Room};
use crate::base::error::{Context, Result};
use crate::base::files::{self, shown};
use crate::judge::Judgement;
use crate::record::Results;
use crate::record::trail::Trail;
use crate::run::{self, Interruption, Limits, Runner, Script, Trial};
use crate::schedule::{SCHEDULE_FILE, Schedule};

const PREFIX: &str = ".trial-";
/// A timeline mostly waits, but a trigger that has to wait for a core misses its moment.
const MOST_JOBS_A_CORE: usize = 2;

pub struct Trials<'a, B> {
    pub runner: &'a Runner<'a, B>,
    /// Each gets a folder in this one.
    folder: PathBuf,
    /// The default is one for each core.
    wanted_jobs: Option<usize>,
    /// Until a cluster has been measured, one runs at a time.
    jobs: Cell<Option<usize>>,
    slots: Semaphore,
    is_draining: Cell<bool>,
}

/// Its record goes with it, unless it is kept.
pub struct Tried {
    judgement: Judgement,
    folder: TempDir,
}

impl<'a, B: Backend> Trials<'a, B> {
    pub fn new(runner: &'a Runner<'a, B>, folder: PathBuf, wanted_jobs: Option<usize>) -> Self {
        Self {
            runner,
            folder,
            wanted_jobs,
            jobs: Cell::new(None),
            slots: Semaphore::new(1),
            is_draining: Cell::new(false),
        }
    }

    /// Only for a folder that no other process uses.
    pub fn remove_leftovers(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }

    /// They are given out in the order that they were asked for.
    pub async fn slot(&self) -> SemaphorePermit<'_> {
        self.slots.acquire().await.expect("it is never closed")
    }

    /// Whether something waits for all that are running to end.
    pub fn is_draining(&self) -> bool {
        self.is_draining.get()
    }

    /// The caller holds a slot.
    pub async fn run(
        &self,
        script: &Script<'_>,
        limits: Limits,
        trail: &Trail,
        interruption: &Interruption,
    ) -> Result<Tried> {
        self.perform(script, limits, trail, interruption, self.jobs.get().is_none()).await
    }

    /// With the machine to itself, as far as this process decides that.
    pub async fn run_alone(&self, script: &Script<'_>, trail: &Trail) -> Result<Tried> {
        self.is_draining.set(true);
        let mut held = Vec::new();
        while held.len() < self.jobs.get().unwrap_or(1) {
            let lacking = self.jobs.get().unwrap_or(1) - held.len();
            held.extend(join_all((0..lacking).map(|_| self.slot())).await);
        }
        self.is_draining.set(false);
        self.perform(script, self.runner.limits, trail, &self.runner.interruption, false).await
    }

    async fn perform(
        &self,
        script: &Script<'_>,
        limits: Limits,
        trail: &Trail,
        interruption: &Interruption,
        measures_room: bool,
    ) -> Result<Tried> {
        files::create_folder(&self.folder)?;
        let made =
            tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o777)).tempdir_in(&self.folder);
        let folder = made.or_environment(format_args!("cannot write in {}", shown(&self.folder)))?;
        let fit = |room| self.fit(room);
        let on_room = measures_room.then_some(&fit as &dyn Fn(Room));
        let trial = Trial { folder: folder.path(), limits, interruption, trail, on_room };
        Ok(Tried { judgement: self.runner.try_out(script, &trial).await?, folder })
    }

    fn fit(&self, Room { clusters, cores }: Room) {
        let wanted = self.wanted_jobs.unwrap_or(cores);
        let jobs = wanted.min(clusters).min(MOST_JOBS_A_CORE * cores);
        if jobs < wanted {
            self.runner.progress.note(&match jobs {
                1 => "One timeline runs at a time: a second would lack memory, or share addresses or the host with it"
                    .into(),
                _ => {
                    format!("{jobs} timelines run at a time, which is all that the memory and the {cores} cores allow")
                }
            });
        }
        self.jobs.set(Some(jobs));
        self.slots.add_permits(jobs - 1);
    }
}

impl Tried {
    pub fn results(&self) -> &Results {
        &self.judgement.results
    }

    pub fn schedule(&self) -> Result<Schedule> {
        Ok(Schedule::read(&self.folder.path().join(SCHEDULE_FILE))?.0)
    }

    pub fn fails(&self, property: &str) -> bool {
        self.results().failures().any(|failed| failed.name == property)
    }

    /// Makes it an ordinary run's record, in place of whatever is at `path`.
    pub fn keep(mut self, path: &Path, runner: &Runner<impl Backend>) -> Result<Results> {
        self.judgement.results.record = shown(path).into();
        run::save(&self.judgement, self.folder.path(), runner.catalog)?;
        let _ = fs::remove_dir_all(path);
        fs::rename(self.folder.path(), path).or_environment(format_args!("cannot write {}", shown(path)))?;
        Ok(self.judgement.results)
    }
}
