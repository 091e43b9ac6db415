use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::terminal::{Terminal, table};
use super::topology_args::{SandboxArgs, SourceArgs};
use super::{Outcome, advice, matrix, outcome_of, report};
use crate::backend::Backend;
use crate::backend::docker::engine::Engine;
use crate::base::duration::Period;
use crate::base::error::Result;
use crate::base::progress::plural;
use crate::base::verdict::Verdict;
use crate::base::yaml::Scalar;
use crate::build::Workspace;
use crate::campaign::{self, Test, TestOptions};
use crate::plan::faults::FaultProfile;
use crate::record::Results;
use crate::run::{Limits, Runner};
use crate::schedule::{Drive, FaultKind, GeneratorOptions, MAX_PARALLEL, Target, Targets};

#[derive(clap::Args)]
pub struct Args {
    /// How long to test under faults, shared among the timelines
    #[arg(long, default_value = "2m")]
    duration: Period,
    /// With the pace, it fixes the schedule, though not the system's own timing; the default is random
    #[arg(long)]
    seed: Option<u64>,
    /// Run this many seeds, counting up from --seed
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The mean time from one fault to the next; the default is half the recovery time
    #[arg(long, value_name = "DURATION", value_parser = pace)]
    fault_interval: Option<Period>,
    /// What faults' lengths are multiples of; the default is twice --fault-interval, or else as earlier runs measured
    #[arg(long, value_name = "DURATION", value_parser = pace)]
    recovery_time: Option<Period>,
    /// Print the schedule, and start nothing
    #[arg(long, conflicts_with_all = ["runs", "all", "keep"])]
    dry_run: bool,
    /// Kinds of fault, or network, node, disk, storage, custom, default or none; the default is
    /// partition,loss,pause,throttle,kill and the topology's own
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    faults: Vec<String>,
    /// Aim every fault at one, minority, majority, all, a role or a service
    #[arg(long, value_delimiter = ',')]
    target: Vec<String>,
    /// Aim disk faults at these zones of the data file, even where the topology would avoid that
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    zones: Vec<String>,
    /// Make disk faults damage every member, each in other chunks, in place of a minority
    #[arg(long, conflicts_with = "target")]
    helix: bool,
    /// Run every template against every family of faults, each for --duration, and print one table
    #[arg(long, conflicts_with_all = ["faults", "keep", "runs"])]
    all: bool,
    #[command(flatten)]
    workload: WorkloadArgs,
    /// Show an always or reachable assertion that was never reached, and do not fail for it
    #[arg(long)]
    allow_unreached: bool,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(clap::Args)]
pub struct WorkloadArgs {
    /// Run only this template, which is added for this run if the build lacks it; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub template: Vec<String>,
    /// How many parallel drivers may run at once
    #[arg(long, value_name = "N", default_value_t = Drive::default_parallel() as u64, value_parser = clap::value_parser!(u64).range(1..=MAX_PARALLEL as u64))]
    parallel: u64,
    /// Set a variable for the test commands, such as WRITE_CONCERN=1; it is kept in the schedule
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, Scalar)>,
    /// Make mongod log enough, and check each replica set's logs against RaftMongo
    #[arg(long)]
    pub trace: bool,
}

impl WorkloadArgs {
    /// The default seed is random.
    pub fn generator(&self, seed: Option<u64>) -> GeneratorOptions {
        GeneratorOptions {
            seed: seed.unwrap_or_else(|| fastrand::u32(..).into()),
            parallel: self.parallel as usize,
            environment: self.env.iter().cloned().collect(),
            trace: self.trace,
            ..GeneratorOptions::default()
        }
    }
}

#[derive(clap::Args)]
pub struct LimitArgs {
    /// How long to wait for setup_complete; the default is Antithesis's own limit
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Period,
    /// How long each test command may take
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    command_timeout: Period,
    /// How long the system may take to recover once faults have stopped
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    recovery_timeout: Period,
}

impl LimitArgs {
    pub fn limits(&self) -> Limits {
        Limits { setup: self.timeout.0, command: self.command_timeout.0, recovery: self.recovery_timeout.0 }
    }
}

pub fn variable(pair: &str) -> Result<(String, Scalar), &'static str> {
    let (name, value) = pair.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub fn pace(text: &str) -> Result<Period, String> {
    let period: Period = text.parse()?;
    if period.0 < Duration::from_millis(100) { Err("expected at least 100ms".into()) } else { Ok(period) }
}

/// A misspelt kind should not cost a build.
pub fn check_fault_names(names: &[String], source: &SourceArgs, workspace: &Workspace) -> Result<()> {
    if FaultKind::parse_list(names, &FaultProfile::default()).is_err()
        && let Some(plan) = source.plain_plan(workspace)
    {
        FaultKind::parse_list(names, &plan.faults)?;
    }
    Ok(())
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let workspace = args.sandbox.apply_to(super::workspace(terminal)?);
    check_fault_names(&args.faults, &args.source, &workspace)?;
    let engine = if args.dry_run { None } else { Some(Engine::connect().await?) };
    let workspace = engine.iter().fold(workspace, Workspace::loading_into);
    let options = args.options();
    let build = args.source.build(&args.workload.template, &workspace).await?;
    let build = if args.workload.trace { build.with_trace_logging()? } else { build };
    let generator = GeneratorOptions { trace: args.workload.trace || build.plan.checks_trace, ..options.generator };
    let test = Test::new(TestOptions { generator, ..options }, &build.plan)?;
    if !args.all {
        test.check_kinds()?;
    }

    let (limits, keeping) = (args.limits.limits(), args.sandbox.keeping());
    let runner_on = async |engine| campaign::runner_on_docker(&build, engine, limits, keeping, &workspace).await;
    let Some(engine) = engine else {
        let commands = match build.plan.known_commands()? {
            Some(commands) => commands,
            None => runner_on(Engine::connect().await?).await?.commands().await?,
        };
        let schedule = test.foresee(&build.plan, commands, workspace.catalog.root(), &**terminal)?;
        terminal.result(&schedule.to_value(), || schedule.to_yaml());
        return Ok(None);
    };
    let runner = runner_on(engine).await?;
    match (args.all, args.runs) {
        (true, _) => run_matrix(&test, &runner, terminal).await,
        (false, count) => run_seeds(&test, count, &runner, terminal).await,
    }
}

impl Args {
    fn options(&self) -> TestOptions {
        let targets: Vec<Target> = self.target.iter().cloned().map(Target::from).collect();
        let generator = GeneratorOptions {
            duration: self.duration.0,
            target: (!targets.is_empty()).then_some(Targets::Several(targets)),
            helix: self.helix,
            ..self.workload.generator(self.seed)
        };
        TestOptions {
            generator,
            faults: self.faults.clone(),
            zones: self.zones.clone(),
            fault_interval: self.fault_interval,
            recovery_time: self.recovery_time,
            templates: self.workload.template.clone(),
            allows_unreached: self.allow_unreached,
        }
    }
}

async fn run_matrix(test: &Test, runner: &Runner<'_, impl Backend>, terminal: &Terminal) -> Result<Outcome> {
    let matrix = campaign::matrix(runner, test).await?;
    terminal.result(&matrix, || matrix::describe(&matrix));
    let worst = matrix.runs.iter().filter(|cell| cell.verdict > Some(Verdict::Valid)).max_by_key(|cell| cell.verdict);
    if let Some(record) = worst.and_then(|cell| cell.record.as_ref()) {
        advice::to_replay(record, matrix.verdict == Verdict::Invalid, terminal);
    }
    Ok(outcome_of(matrix.verdict))
}

async fn run_seeds(test: &Test, count: u32, runner: &Runner<'_, impl Backend>, terminal: &Terminal) -> Result<Outcome> {
    let show = |results: &Results| {
        report::warn(results, terminal);
        if count > 1 {
            terminal.partial_result(&(report::describe(results) + "\n"));
        }
    };
    let all = test.run(runner, count, show).await?;
    let worst = all.iter().rev().max_by_key(|results| results.verdict).expect("there is at least one run");
    let verdict = worst.verdict.max(if all.len() < count as usize { Verdict::Unknown } else { Verdict::Valid });
    if count == 1 {
        terminal.result(&advice::with_kept(report::summary(worst), runner), || report::describe(worst));
    } else {
        let summary = json!({"verdict": verdict, "runs": Vec::from_iter(all.iter().map(report::summary))});
        terminal.result(&advice::with_kept(summary, runner), || describe_seeds(&all, count, verdict));
    }
    advice::after_test(worst, runner, terminal);
    Ok(outcome_of(verdict))
}

fn describe_seeds(all: &[Results], wanted: u32, verdict: Verdict) -> String {
    let row = |results: &Results| {
        let reason = results.failures().next().map(|property| &property.name).or(results.doubts.first());
        [
            results.verdict.to_string(),
            format!("seed {}", results.seed),
            plural(results.faults_injected(), "fault"),
            results.record.display().to_string(),
            reason.map(|reason| reason.replace(char::is_control, " ")).unwrap_or_default(),
        ]
    };
    let valid = all.iter().filter(|results| results.verdict == Verdict::Valid).count();
    format!("{}\n{verdict}: {valid} of {wanted} runs were valid", table(all.iter().map(row)))
}
