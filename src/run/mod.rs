//! Performs one schedule on a backend, and emits what it sees as events.

mod availability;
mod evidence;
mod histories;
pub mod in_place;
mod injector;
mod interruption;
mod links;
mod log_scan;
mod names;
mod recorder;
mod script;
mod sdk;
mod sharing;
pub mod standing;
#[cfg(test)]
mod tests;
mod timeline;
mod timelines;
mod turns;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use interruption::Interruption;
use recorder::Recorder;
pub use recorder::judge_again;
pub use script::{Guide, Guided, Script, Survey};
use tokio::time::Instant;

use crate::backend::{Backend, Cluster, ClusterOptions, Listening, Room};
use crate::base::catalog::Catalog;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::Stored;
use crate::base::progress::{Progress, Silent};
use crate::base::tree::Entry;
use crate::base::verdict::Verdict;
use crate::build::ImageSummary;
use crate::judge::Judgement;
use crate::plan::{Plan, Service, TestCommand};
use crate::record::folder::{self, RESULTS_FILE};
use crate::record::trail::Trail;
use crate::record::{Event, EventLog, Header};
use crate::report;
use crate::schedule::{Cue, FaultKind, SCHEDULE_FILE, Schedule, Step};

#[derive(Clone, Copy)]
pub struct Limits {
    pub setup: Duration,
    pub command: Duration,
    pub recovery: Duration,
}

/// Runs one build, as often as it is asked to.
pub struct Runner<'a, B> {
    pub backend: B,
    pub plan: &'a Plan,
    pub images: &'a [ImageSummary],
    pub limits: Limits,
    /// Its working folder gets the records.
    pub catalog: &'a Catalog,
    pub progress: &'a dyn Progress,
    pub interruption: Interruption,
    pub keeping: RefCell<Keeping>,
}

/// What becomes of a cluster on which a run fails. At most one is kept.
#[derive(Clone, Default, PartialEq)]
pub enum Keeping {
    #[default]
    Never,
    Wanted,
    /// By the run that has this record.
    Done(PathBuf),
}

/// One of a campaign's many runs. It says nothing, ends at its first failure, and leaves its results unsaved.
pub struct Trial<'a> {
    /// It exists, and is empty.
    pub folder: &'a Path,
    pub terms: Terms<'a>,
    pub trail: &'a Trail,
    /// It is told once the cluster is up.
    pub on_room: Option<&'a dyn Fn(Room)>,
}

/// What may end a trial early.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub limits: Limits,
    pub interruption: &'a Interruption,
    pub deadline: Option<Instant>,
}

/// What the timelines of one run share.
struct Run<'a> {
    plan: &'a Plan,
    script: &'a Script<'a>,
    limits: Limits,
    folder: &'a Path,
    recorder: Recorder<'a>,
    progress: &'a dyn Progress,
    interruption: &'a Interruption,
    trial: Option<&'a Trial<'a>>,
}

impl<B: Backend> Runner<'_, B> {
    /// The record is saved whatever happens.
    pub async fn run(&self, script: &Script<'_>) -> Result<Judgement> {
        self.check(script).await?;
        let folder = folder::create(self.catalog.root(), &self.plan.name)?;
        let (judgement, outcome) = self.perform(script, &folder, None).await?;
        save(&judgement, &folder, self.catalog)?;
        outcome.map(|()| judgement)
    }

    pub async fn try_out(&self, script: &Script<'_>, trial: &Trial<'_>) -> Result<Judgement> {
        self.check(script).await?;
        let (judgement, outcome) = self.perform(script, trial.folder, Some(trial)).await?;
        outcome.map(|()| judgement)
    }

    /// Refuses what could never be run here.
    pub async fn check(&self, script: &Script<'_>) -> Result<()> {
        names::check(script, self.plan)?;
        self.backend.check_faults(&script.kinds()).await
    }

    /// Also returns what went wrong with running it.
    async fn perform(
        &self,
        script: &Script<'_>,
        folder: &Path,
        trial: Option<&Trial<'_>>,
    ) -> Result<(Judgement, Result<()>)> {
        let (limits, progress, interruption) = match trial {
            Some(trial) => (trial.terms.limits, &Silent as &dyn Progress, trial.terms.interruption),
            None => (self.limits, self.progress, &self.interruption),
        };
        let recorder = Recorder::start(folder, self.header(script), progress)?;
        let run = Run { plan: self.plan, script, limits, folder, recorder, progress, interruption, trial };
        let outcome = self.run_timelines(&run).await;
        if let Err(error) = &outcome {
            run.recorder.emit(Event::Abandoned { reason: error.message.clone() });
        }
        let judgement = run.recorder.finish()?;
        // What the run found matters more than what then went wrong with running it.
        let is_told =
            |error: &Error| error.kind == ErrorKind::Inconclusive || judgement.results.verdict == Verdict::Invalid;
        let outcome = outcome.or_else(|error| if is_told(&error) { Ok(()) } else { Err(error) });
        Ok((judgement, outcome))
    }

    /// Those in the build's own images can be known only by looking inside them.
    pub async fn templates(&self) -> Result<Vec<String>> {
        if !self.plan.tests.is_empty() && !self.plan.is_hand_written() {
            return Ok(self.plan.tests.keys().cloned().collect());
        }
        let commands = self.commands().await?;
        Ok(commands.into_iter().map(|command| command.template).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// It makes the containers to look inside them, and starts none.
    pub async fn commands(&self) -> Result<Vec<TestCommand>> {
        let folder = self.catalog.root().join(format!(".topo/sandbox-{}", std::process::id()));
        let cluster = self.backend.cluster(&ClusterOptions {
            folder: &folder,
            seed: 0,
            moves_clocks: false,
            holds_points: false,
            has_disks: false,
            listening: Listening::default(),
            has_company: false,
        })?;
        let look = async {
            cluster.create().await?;
            timeline::find_commands(&cluster, self.plan).await
        };
        let commands = self.interruption.unless_interrupted(Duration::ZERO, look).await;
        cluster.remove().await?;
        commands
    }

    fn header(&self, script: &Script) -> Header {
        let (plan, names) = (self.plan, |service: &Service| service.name.clone());
        Header {
            version: EventLog::VERSION,
            mode: script.mode(),
            topology: plan.name.clone(),
            seed: script.seed(),
            pace: script.pace(),
            images: self.images.to_vec(),
            started_at: String::new(),
            services: plan.services.iter().map(names).collect(),
            jobs: plan.services.iter().filter(|service| service.may_exit).map(names).collect(),
            role_names: plan.probes.role_names.clone(),
            has_role_probe: plan.probes.roles.is_some(),
            wants_faults: script.kinds().iter().any(|kind| *kind != FaultKind::Snapshot),
            wants_trace: script.wants_trace(),
            allows_unreached: script.allows_unreached(),
        }
    }
}

/// Writes the results and the reports.
pub fn save(judgement: &Judgement, folder: &Path, catalog: &Catalog) -> Result<()> {
    match &judgement.smoke {
        Some(smoke) => smoke.save(&folder.join(RESULTS_FILE))?,
        None => judgement.results.save(&folder.join(RESULTS_FILE))?,
    }
    report::run::render(&judgement.results, catalog)?.write(folder)
}

impl Run<'_> {
    fn listening(&self) -> Listening {
        if self.trial.is_some() {
            let every_line = String::new();
            return Listening {
                is_alert: true,
                lines: vec![every_line],
                coverage: matches!(self.script, Script::Guided(_)),
            };
        }
        let lines = self.script.cues().filter_map(Cue::log_text).map(str::to_owned).collect();
        Listening { is_alert: self.script.cues().next().is_some(), lines, coverage: false }
    }

    fn adopt(&self, schedule: Schedule) -> Result<Schedule> {
        Entry::text(schedule.to_yaml()).write(&self.folder.join(SCHEDULE_FILE))?;
        let mut steps: Vec<usize> = schedule.timelines().map(<[Step]>::len).collect();
        // A schedule without steps still starts the topology.
        steps.resize(steps.len().max(1), 0);
        self.recorder.emit(Event::Scheduled { steps });
        Ok(schedule)
    }
}
