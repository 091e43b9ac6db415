//! A whole run under faults: each timeline in a fresh sandbox, and then the record.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::faults::{Helper, obstacles_to};
use super::isolation::Instruments;
use super::journal::{BuiltIn, Journal, Results, Timeline};
use super::sandbox::Sandbox;
use super::schedule::{Family, Kind, SCHEDULE_FILE, Schedule, Step, Wishes};
use super::stage::{self, Inventory, Limits, Setting, Stage};
use super::{composer, evidence, histories, record, traces};
use crate::build::{Build, Workspace};
use crate::engine::Engine;
use crate::error::{self, Error, Result};
use crate::files::shown;
use crate::tree::Entry;
use crate::verdict::Verdict;
use crate::yaml::Document;

/// What to run.
pub enum Script<'a> {
    /// Made once the topology is up and its commands are known.
    Generated { wishes: Wishes, templates: &'a [String], are_kinds_chosen: bool },
    /// With the file that it came from, if it did.
    Given(&'a Schedule, Option<&'a Document>),
}

impl Script<'_> {
    fn kinds(&self) -> Vec<Kind> {
        match self {
            Self::Generated { wishes, .. } => wishes.kinds.clone(),
            Self::Given(schedule, _) => schedule.faults().map(|fault| fault.fault).collect(),
        }
    }
}

pub struct Rehearsal<'a> {
    build: &'a Build,
    workspace: &'a Workspace,
    engine: Engine,
    helper_image: String,
    limits: Limits,
    interrupt: CancellationToken,
}

/// One run, under way.
struct Run<'a> {
    folder: &'a Path,
    script: Script<'a>,
    schedule: Option<Schedule>,
    setting: Setting<'a>,
}

impl<'a> Rehearsal<'a> {
    pub async fn new(build: &'a Build, engine: Engine, limits: Limits, workspace: &'a Workspace) -> Result<Self> {
        Sandbox::check(build, &engine, workspace)?;
        let helper_image = Helper::provide_image(&engine, workspace).await?;
        let (interrupt, signal) = (CancellationToken::new(), super::interruption());
        let token = interrupt.clone();
        tokio::spawn(async move {
            signal.await;
            token.cancel();
        });
        Ok(Self { build, workspace, engine, helper_image, limits, interrupt })
    }

    pub fn was_interrupted(&self) -> bool {
        self.interrupt.is_cancelled()
    }

    /// Those in the build's own images can be known only by looking inside them.
    pub async fn templates(&self) -> Result<Vec<String>> {
        let (plan, progress) = (&self.build.plan, &*self.workspace.progress);
        if !plan.tests.is_empty() && !plan.is_hand_written() {
            return Ok(plan.tests.keys().cloned().collect());
        }
        let scratch = self.workspace.store.scratch_folder()?;
        let folders = (scratch.path(), scratch.path());
        let sandbox = Sandbox::new(self.build, self.engine.clone(), folders, Instruments::None, self.workspace).await?;
        let discover = async {
            sandbox.create(progress).await?;
            composer::discover(&self.engine, &sandbox.project.containers().await?).await
        };
        let commands = discover.await;
        sandbox.remove(self.workspace).await?;
        Ok(commands?.into_iter().map(|command| command.template).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// The record is saved whatever happens. With `allow_unreached`, or when the run was cut
    /// short, an assertion does not fail for never being reached.
    pub async fn run(&self, script: Script<'_>, allow_unreached: bool) -> Result<Results> {
        self.check_host(&script.kinds()).await?;
        let plan = &self.build.plan;
        let (folder, journal) =
            (record::create_folder(self.workspace.catalog.root(), &plan.name)?, RefCell::new(Journal::default()));
        let (seed, environment, schedule) = match &script {
            Script::Generated { wishes, .. } => (wishes.seed, wishes.environment.clone(), None),
            Script::Given(schedule, _) => (schedule.seed, schedule.environment.clone(), Some((*schedule).clone())),
        };
        let setting = Setting {
            plan,
            environment: &environment,
            journal: &journal,
            limits: self.limits,
            progress: &*self.workspace.progress,
        };
        let mut run = Run { folder: &folder, script, schedule, setting };
        let mut outcome = self.timeline(&mut run, 0).await;
        for index in 1..run.schedule.as_ref().map_or(0, |schedule| schedule.timelines().count()) {
            if matches!(outcome, Ok(true)) {
                outcome = self.timeline(&mut run, index).await;
            }
        }
        if let Some(schedule) = &run.schedule {
            Entry::text(schedule.to_yaml()).write(&folder.join(SCHEDULE_FILE))?;
        }

        let mut journal = journal.borrow_mut();
        journal.doubts.extend(outcome.as_ref().err().map(|error| error.message.clone()));
        let was_idle = journal.conformed == 0 && journal.timelines.iter().all(|timeline| timeline.commands.is_empty());
        if matches!(outcome, Ok(true)) && was_idle {
            journal.doubts.push("no command ran, so nothing exercised the system".into());
        }
        let mut properties = journal.properties(allow_unreached || !matches!(outcome, Ok(true)));
        for failure in properties.iter_mut().filter_map(|property| property.counterexample.as_mut()) {
            let logs = evidence::log_folder(&folder, failure.timeline).join(&failure.service);
            failure.logs = evidence::around(&logs, journal.started_at + Duration::from_secs_f64(failure.seconds));
        }
        let verdicts =
            properties.iter().map(|property| property.verdict()).chain(journal.doubts.iter().map(|_| Verdict::Unknown));
        let results = Results {
            verdict: verdicts.max().unwrap_or(Verdict::Unknown),
            doubts: std::mem::take(&mut journal.doubts),
            topology: plan.name.clone(),
            seed,
            images: self.build.record.images.clone(),
            started_at: humantime::format_rfc3339_millis(journal.started_at).to_string(),
            services: plan.services.iter().map(|service| service.name.clone()).collect(),
            role_names: plan.probes.role_names.clone(),
            properties,
            timelines: std::mem::take(&mut journal.timelines),
            histories: std::mem::take(&mut journal.histories),
            traces: std::mem::take(&mut journal.traces),
            conformed: journal.conformed,
            divergence: journal.divergence.take(),
            record: shown(&folder).into(),
        };
        record::save(&results, &folder, &self.workspace.catalog)?;
        match outcome {
            // What the run found matters more than what then went wrong with running it.
            Err(error) if error.kind != error::Kind::Inconclusive && results.verdict != Verdict::Invalid => Err(error),
            _ => Ok(results),
        }
    }

    async fn check_host(&self, kinds: &[Kind]) -> Result<()> {
        let obstacles = obstacles_to(kinds, &self.engine, &self.helper_image, self.workspace).await?;
        let Some(first) = obstacles.first() else { return Ok(()) };
        let refused: Vec<String> =
            first.kinds.iter().filter(|kind| kinds.contains(kind)).map(Kind::to_string).collect();
        Err(Error::unsupported(format!("this host cannot inject {}: {}", refused.join(" or "), first.reason))
            .help("choose others with --faults; `topo doctor` names all that it cannot inject"))
    }

    /// Returns whether the topology started.
    async fn timeline(&self, run: &mut Run<'_>, index: usize) -> Result<bool> {
        let has_clock_faults = run.script.kinds().contains(&Kind::Clock);
        let points = run.schedule.as_ref().is_some_and(Schedule::uses_points);
        let instruments = Instruments::Collector { clocks: has_clock_faults, points };
        let logs = evidence::log_folder(run.folder, index);
        let sandbox =
            Sandbox::new(self.build, self.engine.clone(), (run.folder, &logs), instruments, self.workspace).await?;
        let journal = run.setting.journal;
        let start = journal.borrow().now();
        journal.borrow_mut().timelines.push(Timeline { start, ..Timeline::default() });

        let outcome = self.start_and_perform(run, index, &sandbox).await;
        let end = journal.borrow().now();
        journal.borrow_mut().timeline().end = end;
        let wants_trace = run.schedule.as_ref().is_some_and(|schedule| schedule.trace);
        let stopped = if wants_trace { traces::stop_everything(&sandbox).await } else { Ok(()) };
        let saved = stopped.and(sandbox.save_logs().await).and(histories::collect(&sandbox, run.folder, journal).await);
        let removed = sandbox.remove(self.workspace).await;
        self.check_logs(&logs, &mut journal.borrow_mut());
        let traced =
            if wants_trace { traces::check(&self.build.plan, &logs, &mut journal.borrow_mut()) } else { Ok(()) };
        outcome.and_then(|has_started| saved.and(removed).and(traced).map(|()| has_started))
    }

    async fn start_and_perform(&self, run: &mut Run<'_>, index: usize, sandbox: &Sandbox) -> Result<bool> {
        let Setting { plan, journal, progress, .. } = run.setting;
        let helper = Helper::new(self.engine.clone(), self.helper_image.clone(), &sandbox.project.name);
        let start = async {
            sandbox.create(progress).await?;
            let collector = stage::start_collector(&helper, plan, run.script.kinds().contains(&Kind::Clock)).await?;
            Ok::<_, Error>((collector, sandbox.start(self.limits.setup, progress).await?))
        };
        let started = self.interrupt.run_until_cancelled(start).await.filter(|_| !self.was_interrupted());
        let (collector, not_ready) = started.ok_or_else(|| Error::inconclusive("interrupted"))??;
        if let Some(not_ready) = not_ready {
            let moment =
                journal.borrow().moment(not_ready.services.first().map_or("", String::as_str), not_ready.reason);
            journal.borrow_mut().violated(BuiltIn::Starts, moment);
            return Ok(false);
        }
        journal.borrow_mut().held(BuiltIn::Starts);

        let inventory = Inventory::take(sandbox, plan).await?;
        let schedule = match run.schedule.take() {
            Some(schedule) => run.schedule.insert(schedule),
            None => run.schedule.insert(self.generate(&mut run.script, &inventory)?),
        };
        let steps = schedule.timelines().nth(index).unwrap_or_default();
        if let Some(Step::Reset(name)) = steps.first() {
            journal.borrow_mut().timeline().name.clone_from(name);
            progress.note(&format!("Timeline {} of {}: {name}", index + 1, schedule.timelines().count()));
        }
        let disturbances = RefCell::default();
        let stage = Stage::new(
            run.setting,
            sandbox,
            (&helper, &collector),
            &inventory,
            &disturbances,
            schedule.seed.wrapping_add(index as u64),
        );
        let performed = stage.perform(steps, self.interrupt.cancelled()).await;
        journal.borrow_mut().damaged = disturbances.borrow().damaged.clone();
        performed.map(|()| true).map_err(|(step, error)| {
            let earlier: usize = schedule.timelines().take(index).map(<[Step]>::len).sum();
            match (step, &run.script) {
                (Some(step), Script::Given(_, Some(document))) => {
                    document.locate(&["steps", &(earlier + step).to_string()], error)
                }
                _ => error,
            }
        })
    }

    fn generate(&self, script: &mut Script, inventory: &Inventory) -> Result<Schedule> {
        let Script::Generated { wishes, templates, are_kinds_chosen } = script else {
            unreachable!("a given schedule is there from the start")
        };
        let (plan, mut commands) = (&self.build.plan, inventory.commands.clone());
        if let Some(absent) = templates.iter().find(|name| commands.iter().all(|command| command.template != **name)) {
            let known = BTreeSet::from_iter(commands.iter().map(|command| &command.template));
            return Err(Error::input(format!("no container holds a template `{absent}`")).suggest(absent, known));
        }
        commands.retain(|command| templates.is_empty() || templates.contains(&command.template));

        if inventory.nodes.is_empty() && !wishes.kinds.is_empty() {
            return Err(Error::input("every service is fault-free").help("add --faults none to run the tests anyway"));
        }
        if inventory.nodes.len() == 1 && !*are_kinds_chosen {
            self.workspace.progress.note("Only one service gets faults, so there is no link for a network fault");
            wishes.kinds.retain(|kind| kind.family() != Family::Network);
        }
        let has_no_zone =
            |kind: &&Kind| kind.takes_range() && !wishes.zones.is_empty() && wishes.zones_for(**kind).is_empty();
        if let Some(kind) = wishes.kinds.iter().find(has_no_zone) {
            return Err(Error::input(format!("every zone is spared this {kind}")).help("name one with --zones"));
        }
        let schedule = Schedule::generate(&plan.name, wishes, &commands, &inventory.nodes, plan.probes.leader());
        let unused: Vec<String> = wishes
            .kinds
            .iter()
            .filter(|kind| schedule.faults().all(|fault| fault.fault != **kind))
            .map(Kind::to_string)
            .collect();
        if !unused.is_empty() {
            self.workspace.progress.warn(&format!("this run is too short to reach {}", unused.join(", ")));
        }
        Ok(schedule)
    }

    fn check_logs(&self, logs: &Path, journal: &mut Journal) {
        let (plan, damaged) = (&self.build.plan, std::mem::take(&mut journal.damaged));
        for service in plan.services.iter().map(|service| &service.name).filter(|name| logs.join(name).exists()) {
            let tolerated =
                if damaged.contains(service) { plan.faults.tolerated_lines.as_deref() } else { Some(&[][..]) };
            let Some(tolerated) = tolerated else { continue };
            let Some((line, time)) =
                evidence::first_fatal_line(&logs.join(service), &plan.probes.fatal_lines(), tolerated)
            else {
                journal.held(BuiltIn::NoFatalLine);
                continue;
            };
            let mut moment = journal.moment(service, line);
            let logged = time.and_then(|time| time.duration_since(journal.started_at).ok());
            moment.seconds = logged.map_or(moment.seconds, |since| since.as_secs_f64().min(moment.seconds));
            journal.violated(BuiltIn::NoFatalLine, moment);
        }
    }
}
