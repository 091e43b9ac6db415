use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::replay::{self, ShrinkArgs};
use super::terminal::{Terminal, printable};
use super::test::{self, LimitArgs, WorkloadArgs};
use super::topology_args::{HostArgs, SourceArgs};
use super::{Outcome, outcome_of};
use crate::backend::docker::engine::Engine;
use crate::base::duration::Period;
use crate::base::error::{Context, Error, Result};
use crate::base::files::{Stored, shown};
use crate::base::progress::{Progress, plural};
use crate::base::verdict::Verdict;
use crate::build::{Build, Workspace};
use crate::campaign::{self, HuntOptions, Start, Test, TestOptions};
use crate::record::folder::{self, HUNT_FILE, LATEST_HUNT, REPORT_FILE};
use crate::record::hunt::{Effort, Finding, Hunt, Standing, Strategy, Timeouts};
use crate::report::hunt::{clock, replay_command};
use crate::run::{Keeping, Limits, Script};

/// Of a schedule that has not been shrunk.
const MOST_TOLD_FAULTS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// How long to search; a finding that is being shrunk then is still finished; the default is 10m
    #[arg(long, value_name = "DURATION", value_parser = budget)]
    budget: Option<Period>,
    /// It fixes the search's choices, though not the system's own timing; the default is random
    #[arg(long)]
    seed: Option<u64>,
    /// As for `topo test`; the default has its kinds, and power_loss and disk_stall where they can work
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    faults: Vec<String>,
    #[arg(long, value_enum, default_value_t = Strategy::Guided)]
    strategy: Strategy,
    /// Start from this schedule or run: its commands, its variables and its faults
    #[arg(long, value_name = "SCHEDULE", conflicts_with = "template")]
    from: Option<PathBuf>,
    /// Go on with the hunt in this folder, or the topology's latest, for --budget more or for what was left
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["seed", "faults", "strategy", "from", "recovery_time", "repeat", "max_runs", "allow_unreached", "WorkloadArgs", "LimitArgs"])]
    resume: Option<Option<PathBuf>>,
    /// What faults' lengths are multiples of; the default is as measured
    #[arg(long, value_name = "DURATION", value_parser = test::pace)]
    recovery_time: Option<Period>,
    /// End the search once this many findings are confirmed
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_findings: Option<u16>,
    /// Replay each shrunk schedule this many times, to measure how often it fails
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// Let the hunt be valid even if an always assertion was never reached
    #[arg(long)]
    allow_unreached: bool,
    #[command(flatten)]
    shrinking: ShrinkArgs,
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    source: SourceArgs,
}

fn budget(text: &str) -> Result<Period, String> {
    Some(text.parse::<Period>()?).filter(|period| period.0.as_secs() > 0).ok_or("expected at least 1s".into())
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let workspace = args.host.apply_to(super::workspace(terminal)?);
    test::check_fault_names(&args.faults, &args.source, &workspace)?;
    let from = args.from.clone().map(|path| replay::read_schedule(&replay::located(path)?)).transpose()?;
    let resumed = args.resume.clone().map(|folder| find_hunt(folder, &args.source, &workspace)).transpose()?;
    let engine = Engine::connect().await?;
    let workspace = workspace.loading_into(&engine);

    let mut generator = args.workload.generator(args.seed);
    let (mut source, mut templates, mut limits) = (args.source, args.workload.template, args.limits.limits());
    if let Some((schedule, _, path)) = &from {
        source = source.or_topology(schedule.topology.clone().or_else(|| replay::owning_topology(path)));
        templates = schedule.templates().into_iter().collect();
        generator.environment = schedule.environment.clone().into_iter().chain(generator.environment).collect();
        generator.trace |= schedule.trace;
    } else if let Some((Hunt { topology, images, settings, .. }, _)) = &resumed {
        source = source
            .or_topology(Some(topology.clone()))
            .or_options(workspace.options_of_run(topology, images)?, &workspace.catalog);
        (templates, generator.trace) = (settings.templates.clone(), settings.trace);
        let Timeouts { setup, command, recovery } = settings.timeouts;
        limits = Limits { setup: setup.0, command: command.0, recovery: recovery.0 };
    }
    let build = source.build(&templates, &workspace).await?;
    let build = if generator.trace { build.with_trace_logging()? } else { build };
    generator.trace |= build.plan.checks_trace;
    let (faults, recovery_time) = (args.faults, args.recovery_time);
    let options = TestOptions {
        generator,
        faults,
        zones: Vec::new(),
        fault_interval: None,
        recovery_time,
        templates,
        allows_unreached: args.allow_unreached,
    };
    let test = Test::new(options, &build.plan)?;

    let runner = campaign::runner_on_docker(&build, engine, limits, Keeping::Never, &workspace).await?;
    let start = match resumed {
        Some((record, folder)) => {
            check_build(&record, &build, terminal)?;
            Start::Resumed { record: record.into(), folder }
        }
        None => {
            test.check_kinds()?;
            if let Some((schedule, document, _)) = &from {
                runner.check(&Script::Given(schedule, Some(document))).await?;
            }
            let effort = Effort { most_runs: args.shrinking.max_runs, replays: args.repeat as usize };
            Start::New { test: &test, strategy: args.strategy, from: from.map(|(schedule, ..)| schedule), effort }
        }
    };
    let options = HuntOptions {
        budget: args.budget,
        jobs: args.shrinking.jobs(),
        most_findings: args.max_findings.map(usize::from),
    };
    let hunt = campaign::hunt(&runner, start, options).await?;
    show(&hunt, terminal);
    if runner.interruption.has_come() {
        let folder = crate::base::shell::quote(&hunt.record.to_string_lossy());
        terminal.advise(&[(format!("topo hunt --resume {folder}"), "go on")]);
    }
    Ok(outcome_of(hunt.verdict))
}

/// `named` may also be a topology, as in `--resume mine`.
fn find_hunt(named: Option<PathBuf>, source: &SourceArgs, workspace: &Workspace) -> Result<(Hunt, PathBuf)> {
    let latest = |name: &str| folder::of_runs(workspace.catalog.root(), name).join(LATEST_HUNT);
    let folder = match named.map(replay::located).transpose()? {
        Some(path) if path.join(HUNT_FILE).exists() || path.components().count() > 1 => path,
        Some(name) => latest(&name.to_string_lossy()),
        None => {
            let unnamed = || Error::input("name the hunt's folder, or its topology");
            latest(&source.plain_plan(workspace).ok_or_else(unnamed)?.name)
        }
    };
    let record = Hunt::load(&folder.join(HUNT_FILE))?.ok_or_else(|| {
        Error::input(format!("there is no hunt in {}", shown(&folder))).help("begin one without --resume")
    })?;
    Ok((record, folder.canonicalize().or_input(shown(&folder))?))
}

fn check_build(record: &Hunt, build: &Build, terminal: &Terminal) -> Result<()> {
    if record.topology != build.plan.name {
        return Err(Error::input(format!("that hunt is in {}, and not in {}", record.topology, build.plan.name)));
    }
    if record.images != build.record.images {
        terminal.warn("the images differ from those that this hunt began with");
    }
    Ok(())
}

pub fn show(hunt: &Hunt, terminal: &Terminal) {
    let mut summary = json!(hunt);
    summary["states"] = hunt.state_count().into();
    summary["unreached"] = json!(hunt.unreached());
    summary.as_object_mut().map(|keys| keys.shift_remove("assertions"));
    for finding in summary["findings"].as_array_mut().into_iter().flatten().filter_map(|it| it.as_object_mut()) {
        finding.retain(|key, _| !["moments", "looks", "symptoms"].contains(&key.as_str()));
    }
    terminal.result(&summary, || printable(&describe(hunt)));
}

fn describe(hunt: &Hunt) -> String {
    let mut text: String = hunt.findings.iter().map(describe_finding).collect();
    for name in hunt.unreached() {
        text += &format!("never reached: {name}\n");
    }
    let untried = Vec::from_iter(hunt.kinds_without_effect().map(|(kind, _)| kind.to_string()));
    if !untried.is_empty() && hunt.verdict == Verdict::Valid {
        text += &format!("note: the hunt was too short for {}\n", untried.join(", "));
    }
    for (reason, count) in &hunt.unknown_timelines {
        text += &format!("unknown: {}, since {reason}\n", plural(*count, "timeline"));
    }
    let counts = [
        (hunt.findings.len(), "finding"),
        (hunt.timelines, "timeline"),
        (hunt.faults_injected(), "fault"),
        (hunt.state_count(), "state"),
    ];
    let counts = counts.map(|(count, noun)| plural(count, noun)).join(", ");
    let doubts: String = hunt.doubts.iter().map(|doubt| format!("; {doubt}")).collect();
    let (verdict, seed, time, report) =
        (hunt.verdict, hunt.settings.seed, clock(hunt.seconds), hunt.record.join(REPORT_FILE));
    text + &format!("{verdict}: seed {seed}, {counts} in {time}{doubts}\nReport: {}\n", report.display())
}

fn describe_finding(finding: &Finding) -> String {
    let Finding { number, property, reproduced, replays, faults, .. } = finding;
    let status = if finding.status == Standing::Unconfirmed { "unconfirmed" } else { "FAILED" };
    let detail = finding.failure.as_ref().and_then(|failure| failure.detail.lines().next()).unwrap_or_default();
    let mut lines = Vec::from_iter(
        Some(crate::record::logs::shorten(detail)).filter(|line| !["", "null", "{}"].contains(&line.as_str())),
    );
    let rate = format!("failed in {reproduced} of {}", plural(*replays, "replay"));
    lines.push(format!(
        "First at {}. Its schedule has {}, and {rate}.",
        clock(finding.seconds),
        plural(*faults, "fault")
    ));
    if finding.status == Standing::Shrunk || *faults <= MOST_TOLD_FAULTS {
        lines.extend((1..).zip(&finding.steps).map(|(place, step)| format!("  {place}. {step}")));
    }
    lines.push(replay_command(finding));
    format!(
        "Finding {number}, {status}: {property}\n{}\n",
        lines.iter().map(|line| format!("  {line}\n")).collect::<String>()
    )
}
