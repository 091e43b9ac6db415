//! Runs many timelines side by side, and keeps the records of only a few.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::slots::Slots;
use super::symptoms::Sought;
use crate::backend::{Backend, Room};
use crate::base::error::{Context, Result};
use crate::base::files::{self, shown};
use crate::judge::Judgement;
use crate::record::Results;
use crate::record::trail::Trail;
use crate::run::{self, Runner, Script, Terms, Trial};
use crate::schedule::{SCHEDULE_FILE, Schedule};

const PREFIX: &str = ".trial-";

pub struct Trials<'a, B> {
    pub runner: &'a Runner<'a, B>,
    /// Each gets a folder in this one.
    folder: PathBuf,
    pub slots: Slots,
}

/// Its record goes with it, unless it is kept.
pub struct Tried {
    judgement: Judgement,
    folder: TempDir,
}

impl<'a, B: Backend> Trials<'a, B> {
    pub fn new(runner: &'a Runner<'a, B>, folder: PathBuf, jobs: Option<usize>) -> Self {
        Self { runner, folder, slots: Slots::new(jobs) }
    }

    /// Only for a folder that no other process uses.
    pub fn remove_leftovers(&self) {
        let mut was_killed = false;
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
            let _ = fs::remove_dir_all(entry.path());
            was_killed = true;
        }
        if was_killed {
            self.runner.progress.warn("it was killed, so its clusters may still be running; `topo clean` removes them");
        }
    }

    /// The caller holds a slot.
    pub async fn run(&self, script: &Script<'_>, terms: Terms<'_>, trail: &Trail) -> Result<Tried> {
        self.perform(script, terms, trail, !self.slots.knows_room()).await
    }

    pub async fn run_alone(&self, script: &Script<'_>, trail: &Trail) -> Result<Tried> {
        let _slots = self.slots.all().await;
        self.perform(script, self.usual_terms(), trail, false).await
    }

    pub fn usual_terms(&self) -> Terms<'a> {
        Terms { limits: self.runner.limits, interruption: &self.runner.interruption, deadline: None }
    }

    async fn perform(
        &self,
        script: &Script<'_>,
        terms: Terms<'_>,
        trail: &Trail,
        measures_room: bool,
    ) -> Result<Tried> {
        files::create_folder(&self.folder)?;
        let made =
            tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o777)).tempdir_in(&self.folder);
        let folder = made.or_environment(format_args!("cannot write in {}", shown(&self.folder)))?;
        let fit = |room| self.slots.fit(room, self.runner.progress);
        let on_room = measures_room.then_some(&fit as &dyn Fn(Room));
        let trial = Trial { folder: folder.path(), terms, trail, on_room };
        Ok(Tried { judgement: self.runner.try_out(script, &trial).await?, folder })
    }
}

impl Tried {
    pub fn results(&self) -> &Results {
        &self.judgement.results
    }

    pub fn schedule(&self) -> Result<Schedule> {
        Ok(Schedule::read(&self.folder.path().join(SCHEDULE_FILE))?.0)
    }

    pub fn shows(&self, sought: &Sought) -> bool {
        sought.is_in(self.results())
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
