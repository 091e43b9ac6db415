//! Performs one schedule on a backend, and emits what it sees as events.

mod availability;
mod evidence;
mod histories;
pub mod in_place;
mod injector;
mod interruption;
mod links;
mod log_scan;
mod recorder;
mod script;
mod sdk;
mod sharing;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

pub use interruption::Interruption;
use recorder::Recorder;
pub use recorder::judge_again;
pub use script::Script;
use timeline::Timeline;

use crate::backend::{Backend, Cluster, ClusterOptions};
use crate::base::catalog::Catalog;
use crate::base::error::{ErrorKind, Result};
use crate::base::files::Stored;
use crate::base::progress::Progress;
use crate::base::tree::Entry;
use crate::base::verdict::Verdict;
use crate::build::ImageSummary;
use crate::judge::Judgement;
use crate::plan::{Plan, Service};
use crate::record::folder::{self, RESULTS_FILE};
use crate::record::{Event, EventLog, Header};
use crate::report;
use crate::schedule::{FaultKind, SCHEDULE_FILE, Schedule, Step};

/// In the run record, for as long as a timeline lasts.
const WORK_FOLDER: &str = "sandbox";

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
}

impl<B: Backend> Runner<'_, B> {
    /// The record is saved whatever happens.
    pub async fn run(&self, script: &Script<'_>) -> Result<Judgement> {
        self.backend.check_faults(&script.kinds()).await?;
        let folder = folder::create(self.catalog.root(), &self.plan.name)?;
        let recorder = Recorder::start(&folder, self.header(script), self.progress)?;
        let Self { plan, limits, progress, ref interruption, .. } = *self;
        let run = Run { plan, script, limits, folder: &folder, recorder, progress, interruption };
        let outcome = self.run_timelines(&run).await;
        if let Err(error) = &outcome {
            run.recorder.emit(Event::Abandoned { reason: error.message.clone() });
        }
        let judgement = run.recorder.finish()?;
        match &judgement.smoke {
            Some(smoke) => smoke.save(&folder.join(RESULTS_FILE))?,
            None => judgement.results.save(&folder.join(RESULTS_FILE))?,
        }
        report::run::render(&judgement.results, self.catalog)?.write(&folder)?;
        match outcome {
            // What the run found matters more than what then went wrong with running it.
            Err(error) if error.kind != ErrorKind::Inconclusive && judgement.results.verdict != Verdict::Invalid => {
                Err(error)
            }
            _ => Ok(judgement),
        }
    }

    /// Those in the build's own images can be known only by looking inside them.
    pub async fn templates(&self) -> Result<Vec<String>> {
        if !self.plan.tests.is_empty() && !self.plan.is_hand_written() {
            return Ok(self.plan.tests.keys().cloned().collect());
        }
        let folder = self.catalog.root().join(format!(".topo/{WORK_FOLDER}-{}", std::process::id()));
        let cluster = self.backend.cluster(&ClusterOptions {
            folder: &folder,
            seed: 0,
            moves_clocks: false,
            holds_points: false,
        })?;
        let look = async {
            cluster.create().await?;
            timeline::find_commands(&cluster, self.plan).await
        };
        let commands = self.interruption.unless_interrupted(Duration::ZERO, look).await;
        cluster.remove().await?;
        Ok(commands?.into_iter().map(|command| command.template).collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn header(&self, script: &Script) -> Header {
        let (plan, names) = (self.plan, |service: &Service| service.name.clone());
        Header {
            version: EventLog::VERSION,
            mode: script.mode(),
            topology: plan.name.clone(),
            seed: script.seed(),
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

    async fn run_timelines(&self, run: &Run<'_>) -> Result<()> {
        let mut schedule = None;
        if let Script::Given(given, _) = run.script {
            schedule = Some(run.adopt((*given).clone())?);
        }
        let mut index = 0;
        while self.run_timeline(run, index, &mut schedule).await? {
            index += 1;
            if schedule.as_ref().is_none_or(|schedule| index >= schedule.timelines().count()) {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether the run can go on. A generated schedule is made in the first timeline, once its commands are known.
    async fn run_timeline(&self, run: &Run<'_>, index: usize, schedule: &mut Option<Schedule>) -> Result<bool> {
        let seed = run.script.seed().wrapping_add(index as u64);
        let cluster = self.backend.cluster(&ClusterOptions {
            folder: &run.folder.join(WORK_FOLDER),
            seed,
            moves_clocks: run.script.kinds().contains(&FaultKind::Clock),
            holds_points: schedule.as_ref().is_some_and(Schedule::uses_points),
        })?;
        run.recorder.emit(Event::TimelineStarted);
        let timeline = Timeline::new(run, &cluster, index, seed);
        let script = async {
            if !timeline.start().await? {
                return Ok(false);
            }
            let inventory = timeline.take_inventory().await?;
            let schedule = match schedule {
                Some(schedule) => schedule,
                None => schedule.insert(run.adopt(run.script.generate(run.plan, inventory, run.progress)?)?),
            };
            let steps = schedule.timelines().nth(index).unwrap_or_default();
            if let Some(Step::Reset(name)) = steps.first() {
                run.progress.note(&format!("Timeline {} of {}: {name}", index + 1, schedule.timelines().count()));
            }
            timeline.perform(steps, schedule.timelines().take(index).map(<[Step]>::len).sum()).await
        };

        let created = run.interruption.unless_interrupted(Duration::ZERO, cluster.create()).await;
        let (outcome, copied) = match created {
            Ok(()) => (timeline.watch_during(script).await, timeline.copy_evidence().await),
            Err(error) => (Err(error.clone()), Err(error)),
        };
        let removed = {
            let _task = run.progress.begin("Removing the topology", None);
            cluster.remove().await
        };
        let checked = match copied {
            Ok(evidence) => evidence.check(run).await,
            Err(error) => Err(error),
        };
        let can_go_on = outcome?;
        checked.and(removed).map(|()| can_go_on)
    }
}

impl Run<'_> {
    fn adopt(&self, schedule: Schedule) -> Result<Schedule> {
        Entry::text(schedule.to_yaml()).write(&self.folder.join(SCHEDULE_FILE))?;
        let mut steps: Vec<usize> = schedule.timelines().map(<[Step]>::len).collect();
        // A schedule without steps still starts the topology.
        steps.resize(steps.len().max(1), 0);
        self.recorder.emit(Event::Scheduled { steps });
        Ok(schedule)
    }
}
