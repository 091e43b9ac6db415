//! A hunt: timelines that a search guides, and beside them the following up of those that fail.

mod findings;
mod setup;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::time::Duration;

use findings::Lead;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
pub use setup::Start;
use tokio::sync::SemaphorePermit;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::Instant;

use super::trials::{Trials, Tried};
use crate::backend::Backend;
use crate::base::duration::Period;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::Stored;
use crate::base::progress::{Task, plural};
use crate::base::tree::Entry;
use crate::base::verdict::Verdict;
use crate::record::folder::{HUNT_FILE, REPORT_FILE, SEARCH_FILE};
use crate::record::hunt::{Hunt, Settings};
use crate::record::trail::Trail;
use crate::run::{Guide, Guided, Runner, Script, Terms};
use crate::schedule::{Family, FaultKind, Frame, GeneratorOptions, Node, Schedule, Step};
use crate::search::{Search, Walk};
use crate::{judge, report};

/// After so many timelines in a row that could not be run, or failed before any fault, more would show nothing else.
const MOST_FUTILE_TIMELINES: usize = 3;
/// Besides the time that the system has to recover, for a timeline that is under way when the budget ends.
const OVERTIME: Duration = Duration::from_secs(30);
const MOST_PLOTTED_POINTS: usize = 1000;
const UNKNOWN_FOLDER: &str = "last-unknown";

pub struct HuntOptions {
    /// For a hunt that is resumed, it is more time, and the default is what was left.
    pub budget: Option<Period>,
    pub jobs: Option<usize>,
    /// The default is none, or what a resumed hunt had.
    pub most_findings: Option<usize>,
}

struct Hunter<'a, B> {
    trials: Trials<'a, B>,
    folder: PathBuf,
    /// Each timeline takes the next.
    frames: Vec<Frame>,
    generator: GeneratorOptions,
    nodes: Vec<Node>,
    search: RefCell<Search<'a>>,
    record: RefCell<Hunt>,
    /// When this part of it began, and how long the earlier parts took.
    began: (Instant, f64),
    timelines_begun: Cell<usize>,
    futile_timelines: Cell<usize>,
    /// What keeps it from going on.
    trouble: RefCell<Option<Error>>,
    task: std::sync::Arc<dyn Task>,
}

/// Its record is saved after each timeline, so it can be resumed however it ends.
pub async fn hunt(runner: &Runner<'_, impl Backend>, start: Start<'_>, options: HuntOptions) -> Result<Hunt> {
    let (hunter, _lock) = Hunter::set_up(runner, start, options).await?;
    let (leads, mut to_follow) = unbounded_channel();
    hunter.unfinished_leads()?.into_iter().for_each(|lead| _ = leads.send(lead));
    let follow_up = async {
        while let Some(lead) = to_follow.recv().await {
            let followed = hunter.follow_up(lead).await;
            hunter.note_trouble(followed.and_then(|()| hunter.save_so_far()));
        }
    };
    // A cluster is removed only if its run goes to its end, so neither may be dropped for the other's error.
    tokio::join!(biased; follow_up, hunter.search(leads));

    let trouble = hunter.trouble.take();
    let why_early =
        trouble.as_ref().map(|error| &*error.message).or(runner.interruption.has_come().then_some("interrupted"));
    hunter.save(why_early)?;
    match (trouble, hunter.record.into_inner()) {
        (Some(error), record) if record.findings.is_empty() => Err(error),
        (_, record) => Ok(record),
    }
}

/// Writes the page again.
pub fn write_report(record: &Hunt, folder: &Path, catalog: &crate::base::catalog::Catalog) -> Result<()> {
    Entry::text(report::hunt::render(record, &catalog.template(report::hunt::TEMPLATE)?)?)
        .write(&folder.join(REPORT_FILE))
}

impl<B: Backend> Hunter<'_, B> {
    fn seconds(&self) -> f64 {
        self.began.1 + self.began.0.elapsed().as_millis() as f64 / 1000.0
    }

    fn is_stopped(&self) -> bool {
        self.trials.runner.interruption.has_come() || self.trouble.borrow().is_some()
    }

    fn is_search_over(&self) -> bool {
        let record = self.record.borrow();
        let confirmed = record.count_confirmed();
        self.is_stopped()
            || self.seconds() >= record.budget.0.as_secs_f64()
            || record.settings.most_findings.is_some_and(|most| confirmed >= most)
            || (confirmed > 0 && self.futile_timelines.get() >= MOST_FUTILE_TIMELINES)
    }

    fn note_trouble(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.trouble.borrow_mut().get_or_insert(error);
        }
    }

    fn say(&self, what: impl std::fmt::Display) {
        self.trials.runner.progress.note(&format!("{:>6}  {what}", report::hunt::clock(self.seconds())));
    }

    async fn search(&self, leads: UnboundedSender<Lead>) {
        let mut running = FuturesUnordered::new();
        let mut next_slot = Box::pin(self.trials.slots.one());
        while !self.is_search_over() {
            tokio::select! {
                biased;
                Some(()) = running.next() => {}
                slot = &mut next_slot => {
                    next_slot = Box::pin(self.trials.slots.one());
                    // The timeline that has just freed this slot may have left a failure to confirm.
                    tokio::task::yield_now().await;
                    if !self.is_search_over() && !self.trials.slots.is_draining() {
                        running.push(self.run_timeline(slot, &leads));
                    }
                }
            }
        }
        drop(next_slot);
        running.count().await;
    }

    async fn run_timeline(&self, _slot: SemaphorePermit<'_>, leads: &UnboundedSender<Lead>) {
        let (runner, number) = (self.trials.runner, self.timelines_begun.replace(self.timelines_begun.get() + 1));
        let (began, trail, states) = (self.seconds(), Trail::default(), self.search.borrow().states());
        let guide = TimelineGuide { hunter: self, walk: RefCell::default(), trail: &trail };
        let ((outline, middle), Settings { faults: kinds, templates, from, .. }) =
            (self.outline(number), self.record.borrow().settings.clone());
        let script = match &from {
            Some(schedule) if number == 0 => Script::Given(schedule, None),
            _ => Script::Guided(Guided {
                outline: &outline,
                middle,
                kinds: &kinds,
                templates: &templates,
                guide: &guide,
            }),
        };
        let left = self.record.borrow().budget.0.saturating_sub(Duration::from_secs_f64(began));
        let deadline = Some(Instant::now() + left + runner.limits.recovery + OVERTIME);
        let outcome = self.trials.run(&script, Terms { deadline, ..self.trials.usual_terms() }, &trail).await;
        let has_failed = outcome.as_ref().is_ok_and(|tried| tried.results().verdict == Verdict::Invalid);
        if runner.interruption.has_come() && !has_failed {
            return;
        }
        guide.walk.into_inner().finish(&mut self.search.borrow_mut(), trail.take());
        self.plot_states();
        let new_states = self.search.borrow().states().saturating_sub(states);
        self.note_trouble(self.take_outcome(outcome, began, new_states, leads).and_then(|()| self.save_so_far()));
    }

    /// With how many of its steps come before the faults.
    fn outline(&self, number: usize) -> (Schedule, usize) {
        let Frame { mut opening, closing } = self.frames[number % self.frames.len()].clone();
        let mut search = self.search.borrow_mut();
        let (seed, middle) = (u64::from(search.draw().u32(..)), opening.len());
        opening
            .iter_mut()
            .filter_map(|step| if let Step::Drive(drive) = step { Some(drive) } else { None })
            .for_each(|drive| drive.seed = seed);
        // A timeline that fails is cut short, and its replay must leave the failure some time to show.
        let rest = [Step::heal_all(), Step::wait(0.5 * search.recovery_time())];
        let steps = [&opening[..], &rest, &closing].concat();
        (Schedule { seed, ..Schedule::of_steps(self.trials.runner.plan, &self.generator, steps) }, middle)
    }

    /// The timeline had begun at `began`.
    fn take_outcome(
        &self,
        outcome: Result<Tried>,
        began: f64,
        new_states: usize,
        leads: &UnboundedSender<Lead>,
    ) -> Result<()> {
        let results = outcome.as_ref().map(Tried::results);
        judge::hunt::count_timeline(&mut self.record.borrow_mut(), results.map_err(|error| &*error.message));
        let is_futile = results.ok().is_none_or(|it| it.verdict == Verdict::Invalid && it.faults_injected() == 0);
        self.futile_timelines.update(|count| if is_futile { count + 1 } else { 0 });
        self.give_up_futile_storage_faults();
        let number = self.record.borrow().timelines;
        let tried = match outcome {
            Ok(tried) => tried,
            Err(error)
                if self.futile_timelines.get() >= MOST_FUTILE_TIMELINES
                    || (number == 1 && error.kind != ErrorKind::Environment) =>
            {
                return Err(error);
            }
            Err(error) => {
                self.say(format_args!("timeline {number} could not be run: {}", error.message));
                return Ok(());
            }
        };

        let results = tried.results();
        let what = format!(
            "timeline {number}: {}, {}",
            plural(results.faults_injected(), "fault"),
            plural(new_states, "new state")
        );
        match results.verdict {
            Verdict::Valid => self.say(what),
            Verdict::Unknown => {
                self.say(format_args!(
                    "{what}; unknown, since {}",
                    results.doubts.join("; ").replace(char::is_control, " ")
                ));
                tried.keep(&self.folder.join(UNKNOWN_FOLDER), self.trials.runner)?;
            }
            Verdict::Invalid => {
                self.take_failure(tried, began, &what)?.into_iter().for_each(|lead| _ = leads.send(lead))
            }
        }
        Ok(())
    }

    /// Whether the nodes keep any files in their volumes shows only once they run.
    fn give_up_futile_storage_faults(&self) {
        let Hunt { settings, faults, .. } = &mut *self.record.borrow_mut();
        let is_storage = |kind: &FaultKind| kind.family() == Family::Storage;
        let tallies = || faults.iter().filter(|(kind, _)| is_storage(kind)).map(|(_, tally)| tally);
        let is_futile = tallies().all(|it| it.took_effect == 0)
            && tallies().map(|it| it.missed).sum::<usize>() >= judge::hunt::FAIR_TRIES;
        if is_futile && !settings.are_faults_chosen && settings.faults.iter().any(is_storage) {
            self.say("no more storage faults, since none has had any effect");
            settings.faults.retain(|kind| !is_storage(kind));
            self.search.borrow_mut().keep_to(&settings.faults);
        }
    }

    fn plot_states(&self) {
        let (seconds, states, record) = (self.seconds(), self.search.borrow().states(), &mut *self.record.borrow_mut());
        if record.state_count() != states {
            if record.states.len() >= MOST_PLOTTED_POINTS {
                record.states = record.states.iter().copied().step_by(2).collect();
            }
            record.states.push((seconds, states));
        }
        let (timelines, findings, budget) = (record.timelines, record.findings.len(), record.budget);
        self.task.set_status(&format!("of {budget}; timelines {timelines}, states {states}, findings {findings}"));
    }

    fn save_so_far(&self) -> Result<()> {
        self.save(Some("the hunt did not end: it was killed, or is still going"))
    }

    fn save(&self, why_early: Option<&str>) -> Result<()> {
        let record = &mut *self.record.borrow_mut();
        record.seconds = self.seconds();
        judge::hunt::judge(record, why_early);
        self.search.borrow().memory.save(&self.folder.join(SEARCH_FILE))?;
        record.save(&self.folder.join(HUNT_FILE))?;
        write_report(record, &self.folder, self.trials.runner.catalog)
    }
}

struct TimelineGuide<'a, 'h, B> {
    hunter: &'a Hunter<'h, B>,
    walk: RefCell<Walk>,
    trail: &'a Trail,
}

impl<B: Backend> Guide for TimelineGuide<'_, '_, B> {
    fn next_steps(&self, taken: &[Step], now: f64) -> Vec<Step> {
        let Self { hunter, walk, trail } = self;
        let must_end = hunter.is_search_over() || hunter.trials.slots.is_draining();
        let steps = walk.borrow_mut().next_steps(&mut hunter.search.borrow_mut(), taken, trail.take(), now, must_end);
        hunter.plot_states();
        steps
    }
}
