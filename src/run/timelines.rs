//! Takes a run through its timelines, each on a new cluster.

use std::cell::OnceCell;
use std::path::Path;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::timeline::Timeline;
use super::turns::Turns;
use super::{Keeping, Run, Runner, evidence};
use crate::backend::{Backend, Cluster, ClusterOptions};
use crate::base::error::{ErrorKind, Result};
use crate::base::tree::Entry;
use crate::base::verdict::Verdict;
use crate::record::{Event, folder};
use crate::schedule::{Family, FaultKind, Schedule, Step, edit};

/// What a run's timelines agree on.
struct Course<'a> {
    run: &'a Run<'a>,
    /// A generated one is made in the first timeline, once the commands are known.
    schedule: OnceCell<Schedule>,
    turns: Turns,
    has_room_for_two: tokio::sync::OnceCell<bool>,
}

impl Course<'_> {
    fn is_last(&self, index: usize) -> bool {
        self.schedule.get().is_none_or(|schedule| index + 1 >= schedule.timelines().count())
    }

    /// Starts the cluster, and takes the timeline's steps once its turn has come. Returns whether the run can go on.
    async fn perform(
        &self,
        timeline: &Timeline<'_, impl Cluster>,
        cluster: &impl Cluster,
        index: usize,
    ) -> Result<bool> {
        let (run, began) = (self.run, Instant::now());
        let has_started = timeline.start().await?;
        let starting_time = began.elapsed();
        timeline.await_turn().await;
        if !has_started {
            return Ok(false);
        }
        let inventory = timeline.take_inventory().await?;
        let schedule = match self.schedule.get() {
            Some(schedule) => schedule,
            None => {
                let generated = run.adopt(run.script.generate(run.plan, inventory, run.progress)?)?;
                self.schedule.get_or_init(|| generated)
            }
        };
        let steps = schedule.timelines().nth(index).unwrap_or_default();
        if let Some(Step::Reset(name)) = steps.first() {
            run.progress.note(&format!("Timeline {} of {}: {name}", index + 1, schedule.timelines().count()));
        }
        // As late as still lets it be ready in time, so that it neither idles nor takes this one's processors for long.
        let start_next = async {
            let due = Instant::now() + edit::least_length(steps).saturating_sub(starting_time.mul_f32(1.5));
            if let Some(tell) = run.trial.and_then(|trial| trial.on_room) {
                tell(cluster.room().await);
            }
            let has_room = async || cluster.room().await.clusters > 1;
            if !self.is_last(index) && run.trial.is_none() && *self.has_room_for_two.get_or_init(has_room).await {
                sleep_until(due).await;
                self.turns.let_next_start();
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ended = timeline.perform(steps, schedule.timelines().take(index).map(<[Step]>::len).sum()) => ended,
            never = start_next => never,
        }
    }
}

impl<B: Backend> Runner<'_, B> {
    pub(super) async fn run_timelines(&self, run: &Run<'_>) -> Result<()> {
        let course =
            Course { run, schedule: OnceCell::new(), turns: Turns::default(), has_room_for_two: Default::default() };
        if let Some(given) = run.script.schedule() {
            let given = run.adopt(given.clone())?;
            course.schedule.get_or_init(|| given);
        }
        // Two clusters can exist at once: that of an even timeline, and that of an odd one.
        let take_every_other = async |first: usize| {
            let mut index = first;
            while course.turns.await_start(index).await {
                match self.run_timeline(&course, index).await {
                    Ok(true) if !course.is_last(index) => course.turns.pass(),
                    outcome => {
                        course.turns.end();
                        outcome?;
                    }
                }
                index += 2;
            }
            Ok(())
        };
        let (even, odd) = tokio::join!(Box::pin(take_every_other(0)), Box::pin(take_every_other(1)));
        even.and(odd)
    }

    /// Returns whether the run can go on.
    async fn run_timeline(&self, course: &Course<'_>, index: usize) -> Result<bool> {
        let Course { run, turns, .. } = course;
        let seed = run.script.seed().wrapping_add(index as u64);
        let cluster = self.backend.cluster(&ClusterOptions {
            folder: &folder::of_cluster(run.folder, index),
            seed,
            moves_clocks: run.script.kinds().contains(&FaultKind::Clock),
            holds_points: course.schedule.get().is_some_and(Schedule::uses_points),
            has_disks: run.script.kinds().iter().any(|kind| kind.family() == Family::Storage),
            listening: run.listening(),
            has_company: run.trial.is_some() || !turns.is_turn_of(index),
        });
        let cluster = match cluster {
            Ok(cluster) => cluster,
            Err(error) => return if turns.await_turn(index).await { Err(error) } else { Ok(false) },
        };
        let timeline = Timeline::new(run, &cluster, index, seed);
        let work = async {
            let performed = match run.interruption.unless_interrupted(Duration::ZERO, cluster.create()).await {
                Ok(()) => Ok(timeline.watch_during(course.perform(&timeline, &cluster, index)).await),
                Err(error) => Err(error),
            };
            timeline.await_turn().await;
            performed
        };
        let lose_turn = async {
            if turns.await_turn(index).await {
                timeline.take_turn();
                std::future::pending::<()>().await;
            }
        };
        let performed = tokio::select! {
            biased;
            () = lose_turn => {
                let _ = std::fs::remove_dir_all(folder::of_logs(run.folder, index));
                return cluster.remove().await.map(|()| false);
            }
            performed = work => performed,
        };
        match performed {
            Ok(outcome) => self.conclude(course, &timeline, &cluster, index, outcome).await,
            Err(not_created) => {
                let _ = cluster.remove().await;
                Err(not_created)
            }
        }
    }

    /// Checks what the timeline left, and removes or keeps its cluster. Returns whether the run can go on.
    async fn conclude<C: Cluster>(
        &self,
        course: &Course<'_>,
        timeline: &Timeline<'_, C>,
        cluster: &C,
        index: usize,
        outcome: Result<bool>,
    ) -> Result<bool> {
        let run = course.run;
        let mut histories = timeline.copy_histories().await;
        if self.may_keep(&outcome)
            && let Ok(histories) = &mut histories
        {
            let is_end = course.is_last(index) || !matches!(outcome, Ok(true));
            let is_kept = async {
                evidence::check_histories(std::mem::take(histories), index, run).await?;
                has_failed_while_running(timeline, run, is_end, outcome.is_ok()).await
            };
            // If anything went wrong with that, it will again below.
            if is_kept.await.unwrap_or(false) {
                self.keep(run, index, is_end)?;
                return outcome.map(|_| false);
            }
        }
        let logs = timeline.halt_and_copy_logs().await;
        let removed = {
            let _task = run.progress.begin("Removing the topology", None);
            cluster.remove().await
        };
        let check = async {
            let _task = run.progress.begin("Checking what was recorded", None);
            logs?.check(run).await?.into_iter().for_each(|event| run.recorder.emit(event));
            evidence::check_histories(histories?, index, run).await
        };
        let checked = check.await;
        let can_go_on = outcome?;
        checked.and(removed).map(|()| can_go_on)
    }

    /// A mistake in a schedule, or an engine that fails, leaves nothing to look at.
    fn may_keep(&self, outcome: &Result<bool>) -> bool {
        let is_about_the_system = outcome.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Inconclusive);
        *self.keeping.borrow() == Keeping::Wanted && is_about_the_system && !self.interruption.has_come()
    }

    fn keep(&self, run: &Run, index: usize, is_end: bool) -> Result<()> {
        if !is_end {
            run.recorder.emit(Event::Abandoned { reason: "--keep ended the run at its first failure".into() });
        }
        self.keeping.replace(Keeping::Done(run.folder.to_owned()));
        let logs = folder::of_logs(Path::new(".."), index);
        Entry::Link(logs.to_string_lossy().into()).write(&folder::of_cluster(run.folder, index).join(folder::KEPT_LINK))
    }
}

/// Checks the logs as they are so far. If that makes a failure, it stands. Otherwise they must be read again once
/// they are whole. At the run's end, an `unknown` is worth a look too.
async fn has_failed_while_running(
    timeline: &Timeline<'_, impl Cluster>,
    run: &Run<'_>,
    is_end: bool,
    is_whole: bool,
) -> Result<bool> {
    let logs = timeline.copy_logs_so_far().await?;
    let events = logs.clone().check(run).await?;
    let ending = (is_end && is_whole).then_some(Event::RunEnded);
    let verdict = run.recorder.verdict_after(events.iter().cloned().chain(ending))?;
    let has_failed = verdict == Verdict::Invalid || (is_end && verdict == Verdict::Unknown);
    if has_failed {
        events.into_iter().for_each(|event| run.recorder.emit(event));
    } else {
        logs.discard();
    }
    Ok(has_failed)
}
