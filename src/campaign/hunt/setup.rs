//! Begins a hunt, or takes one up again.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::{HuntOptions, Hunter};
use crate::backend::Backend;
use crate::base::duration::Period;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::files::{Stored, shown};
use crate::base::progress::Silent;
use crate::base::verdict::Verdict;
use crate::campaign::trials::Trials;
use crate::campaign::{RecoveryTime, Test};
use crate::composer;
use crate::plan::TestCommand;
use crate::record::folder::{self, SEARCH_FILE};
use crate::record::hunt::{Effort, Hunt, Settings, Strategy, Timeouts};
use crate::run::{Limits, Runner, Script, Survey};
use crate::schedule::{FaultKind, Frame, GeneratorOptions, Schedule};
use crate::search::{Memory, Search, Terrain};

const DEFAULT_BUDGET: Period = Period(Duration::from_secs(600));

pub enum Start<'a> {
    /// The test has its faults, its templates and their settings.
    New {
        test: &'a Test,
        strategy: Strategy,
        from: Option<Schedule>,
        effort: Effort,
    },
    Resumed {
        record: Box<Hunt>,
        folder: PathBuf,
    },
}

impl<'a, B: Backend> Hunter<'a, B> {
    /// The folder is this process's for as long as the file is open.
    pub(super) async fn set_up(
        runner: &'a Runner<'a, B>,
        start: Start<'_>,
        options: HuntOptions,
    ) -> Result<(Self, File)> {
        let commands = match runner.plan.known_commands()? {
            Some(commands) => commands,
            None => runner.commands().await?,
        };
        let is_resumed = matches!(start, Start::Resumed { .. });
        let (mut record, memory, folder) = match start {
            Start::New { test, strategy, from, effort } => {
                begin(runner, test, strategy, from, effort, &commands).await?
            }
            Start::Resumed { record, folder } => {
                let memory = Memory::load(&folder.join(SEARCH_FILE))?;
                (
                    *record,
                    memory.ok_or_else(|| Error::input(format!("{} has no {SEARCH_FILE}", shown(&folder))))?,
                    folder,
                )
            }
        };
        let lock = File::open(&folder).or_environment(shown(&folder))?;
        lock.try_lock().map_err(|_| Error::input(format!("the hunt in {} is still running", shown(&folder))))?;
        if let Some(Period(more)) = options.budget {
            record.budget = Period(Duration::from_secs(record.seconds as u64) + more);
        }
        record.settings.most_findings = options.most_findings.or(record.settings.most_findings);
        record.relocate(&folder);

        let Settings { seed, faults, templates, parallel, environment, trace, from, .. } = record.settings.clone();
        let zones = crate::campaign::test::zones(runner.plan, &[])?;
        let generator =
            GeneratorOptions { seed, kinds: faults, parallel, environment, trace, zones, ..Default::default() };
        let script = Script::Random {
            options: &generator,
            templates: &templates,
            are_kinds_chosen: true,
            allows_unreached: true,
        };
        runner.check(&script).await?;
        let Survey { commands, nodes, .. } = script.survey(runner.plan, commands, &Silent)?;
        let mut frames = Vec::from_iter(from.iter().flat_map(Schedule::timelines).filter_map(Frame::within));
        if frames.is_empty() {
            frames.extend(composer::timelines(&commands).iter().map(|timeline| Frame::of(timeline, parallel, 0)));
        }
        if frames.is_empty() {
            runner.progress.warn("no container holds a test command, so only a crash can be found");
            frames.push(Frame::default());
        }

        record.least_timelines = frames.len();

        let kinds = Vec::from_iter(generator.kinds.iter().map(FaultKind::to_string)).join(", ");
        runner.progress.note(&format!("Seed {seed}, with {}", if kinds.is_empty() { "no faults" } else { &kinds }));
        if is_resumed && record.seconds >= record.budget.0.as_secs_f64() {
            runner.progress.warn("its budget is spent; --budget gives it more");
        } else if is_resumed && record.settings.most_findings.is_some_and(|most| record.count_confirmed() >= most) {
            runner.progress.warn("it has all the findings that it was to make; --max-findings allows more");
        }
        let terrain = Terrain { plan: runner.plan, nodes: nodes.clone(), options: generator.clone() };
        let hunter = Self {
            trials: Trials::new(runner, folder.clone(), options.jobs),
            folder,
            frames,
            generator,
            nodes,
            search: Search::new(terrain, record.settings.strategy, memory).into(),
            began: (Instant::now(), record.seconds),
            timelines_begun: record.timelines.into(),
            record: record.into(),
            futile_timelines: 0.into(),
            trouble: None.into(),
            task: runner.progress.begin("Hunting", None),
        };
        hunter.trials.remove_leftovers();
        hunter.save_so_far()?;
        Ok((hunter, lock))
    }
}

async fn begin(
    runner: &Runner<'_, impl Backend>,
    test: &Test,
    strategy: Strategy,
    from: Option<Schedule>,
    effort: Effort,
    commands: &[TestCommand],
) -> Result<(Hunt, Memory, PathBuf)> {
    let (plan, working_folder) = (runner.plan, runner.catalog.root());
    let GeneratorOptions { seed, parallel, trace, ref environment, .. } = test.options.generator;
    let script = test.script(&test.options.generator);
    let Survey { kinds: mut faults, nodes, .. } = script.survey(plan, commands.into(), runner.progress)?;
    if let Some(futile) = faults.iter().find(|kind| !kind.has_targets_among(&nodes)) {
        let problem = format!("too few services can get {futile}");
        return Err(Error::input(problem).help("leave it out of --faults; a network fault needs two that get faults"));
    }
    let are_faults_chosen = !test.options.faults.is_empty();
    if !are_faults_chosen {
        faults.extend(storage_faults(runner, test).await?);
    }
    runner.backend.check_faults(&faults).await?;

    let (templates, environment) = (test.options.templates.clone(), environment.clone());
    let recovery_time =
        test.options.recovery_time.map(|given| given.0).or(RecoveryTime::of(plan, working_folder)?.get());
    let memory =
        Memory::new(seed, recovery_time.map(|time| time.as_secs_f64()), from.iter().flat_map(Schedule::timelines));
    let Limits { setup, command, recovery } = runner.limits;
    let timeouts = Timeouts { setup: Period(setup), command: Period(command), recovery: Period(recovery) };
    let settings = Settings {
        strategy,
        seed,
        faults,
        are_faults_chosen,
        templates,
        parallel,
        environment,
        trace,
        allows_unreached: test.options.allows_unreached,
        timeouts,
        most_findings: None,
        effort,
        from,
    };
    let record = Hunt {
        verdict: Verdict::Unknown,
        doubts: Vec::new(),
        timelines: 0,
        valid_timelines: 0,
        least_timelines: 1,
        unknown_timelines: Default::default(),
        faults: Default::default(),
        findings: Vec::new(),
        seconds: 0.0,
        budget: DEFAULT_BUDGET,
        topology: plan.name.clone(),
        images: runner.images.into(),
        started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        settings,
        states: Vec::new(),
        assertions: Default::default(),
        record: PathBuf::new(),
    };
    Ok((record, memory, folder::create_for_hunt(working_folder, &plan.name)?))
}

/// Those that the topology does not avoid, if the nodes and the host allow them.
async fn storage_faults(runner: &Runner<'_, impl Backend>, test: &Test) -> Result<Vec<FaultKind>> {
    let mut kinds = vec![FaultKind::PowerLoss, FaultKind::DiskStall];
    kinds.retain(|kind| !test.avoided.contains(kind));
    match runner.backend.check_faults(&kinds).await {
        Err(error) if matches!(error.kind, ErrorKind::Input | ErrorKind::Unsupported) => {
            runner.progress.note(&format!("No storage faults, since {}", error.message));
            Ok(Vec::new())
        }
        checked => checked.map(|()| kinds),
    }
}
