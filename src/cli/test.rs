use std::sync::Arc;

use super::terminal::Terminal;
use super::topology_args::{SandboxArgs, SourceArgs};
use super::{Outcome, advice, matrix, outcome_of, report};
use crate::backend::docker::engine::Engine;
use crate::base::duration::Period;
use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::base::verdict::Verdict;
use crate::base::yaml::Scalar;
use crate::campaign::{self, Test, TestOptions};
use crate::run::Limits;
use crate::schedule::{Drive, FaultKind, GeneratorOptions, MAX_PARALLEL, Target, Targets};

#[derive(clap::Args)]
pub struct Args {
    /// How long to test under faults, shared among the timelines
    #[arg(long, default_value = "2m")]
    duration: Period,
    /// Fixes the schedule, though not the system's own timing; the default is random
    #[arg(long)]
    seed: Option<u64>,
    /// Kinds of fault, or network, node, disk, default or none; the default is partition,loss,pause,throttle,kill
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
    #[arg(long, conflicts_with_all = ["faults", "keep"])]
    all: bool,
    /// Run only this template, which is added for this run if the build lacks it; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    template: Vec<String>,
    /// How many parallel drivers may run at once
    #[arg(long, value_name = "N", default_value_t = Drive::default_parallel() as u64, value_parser = clap::value_parser!(u64).range(1..=MAX_PARALLEL as u64))]
    parallel: u64,
    /// Set a variable for the test commands, such as WRITE_CONCERN=1; it is kept in the schedule
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, Scalar)>,
    /// Make mongod log enough, and check each replica set's logs against RaftMongo
    #[arg(long)]
    trace: bool,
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

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    // A misspelt kind should not cost a build.
    FaultKind::parse_list(&args.faults)?;
    let workspace = args.sandbox.apply_to(super::workspace(terminal)?);
    let engine = Engine::connect().await?;
    let workspace = workspace.loading_into(&engine);
    let build = args.source.build(&args.template, &workspace).await?;
    let build = if args.trace { build.with_trace_logging()? } else { build };

    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let targets: Vec<Target> = args.target.into_iter().map(Target::from).collect();
    let generator = GeneratorOptions {
        seed,
        duration: args.duration.0,
        target: (!targets.is_empty()).then_some(Targets::Several(targets)),
        parallel: args.parallel as usize,
        environment: args.env.into_iter().collect(),
        trace: args.trace || build.plan.checks_trace,
        helix: args.helix,
        ..GeneratorOptions::default()
    };
    let (faults, zones, templates) = (args.faults, args.zones, args.template);
    let options = TestOptions { generator, faults, zones, templates, allows_unreached: args.allow_unreached };
    let test = Test::new(options, &build.plan)?;
    if !args.all {
        test.check_kinds()?;
    }
    terminal.note(&format!("Seed {seed}"));
    let runner =
        campaign::runner_on_docker(&build, engine, args.limits.limits(), args.sandbox.keeping(), &workspace).await?;
    if args.all {
        let matrix = campaign::matrix(&runner, &test).await?;
        terminal.result(&matrix, || matrix::describe(&matrix));
        let worst =
            matrix.runs.iter().filter(|cell| cell.verdict > Some(Verdict::Valid)).max_by_key(|cell| cell.verdict);
        if let Some(record) = worst.and_then(|cell| cell.record.as_ref()) {
            advice::to_replay(record, matrix.verdict == Verdict::Invalid, terminal);
        }
        return Ok(outcome_of(matrix.verdict));
    }
    let results = test.run(&runner).await?;
    report::warn(&results, terminal);
    terminal.result(&advice::with_kept(report::summary(&results), &runner), || report::describe(&results));
    advice::after_test(&results, &runner, terminal);
    Ok(outcome_of(results.verdict))
}
