use std::sync::Arc;

use super::terminal::Terminal;
use super::topology_args::{SandboxArgs, SourceArgs};
use super::{Outcome, outcome_of, report, test_all};
use crate::duration::Period;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::rehearsal::schedule::{Drive, Family, Kind, MAX_PARALLEL, Target, Wishes, zone_named};
use crate::rehearsal::{Limits, Rehearsal, Script};
use crate::topology::Plan;
use crate::yaml::Scalar;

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
    #[arg(long, conflicts_with = "faults")]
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

fn variable(pair: &str) -> Result<(String, Scalar), &'static str> {
    let (name, value) = pair.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let are_kinds_chosen = !args.faults.is_empty();
    let mut kinds = if are_kinds_chosen { Kind::parse_list(&args.faults)? } else { Kind::DEFAULT.into() };
    let workspace = args.sandbox.apply_to(super::workspace(terminal)?);
    let engine = Engine::connect().await?;
    let build = args.source.build(&args.template, &workspace).await?;
    let build = if args.trace { build.with_trace_logging()? } else { build };

    let avoided = avoided_kinds(&build.plan)?;
    let (had_kinds, zones) = (!kinds.is_empty(), zones(&build.plan, &args.zones)?);
    let is_named = |kind: &Kind| args.faults.iter().any(|name| name.replace('-', "_") == kind.to_string());
    kinds.retain(|kind| !avoided.contains(kind) || is_named(kind));
    if had_kinds && kinds.is_empty() && !args.all {
        return Err(Error::input("the topology avoids all of these faults").help("name each kind that you want"));
    }
    if (args.helix || !args.zones.is_empty()) && !args.all && kinds.iter().all(|kind| kind.family() != Family::Disk) {
        let error = Error::input("--zones and --helix shape disk faults, and this run has none");
        return Err(error.help("add --faults disk"));
    }

    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    terminal.note(&format!("Seed {seed}"));
    let target = (!args.target.is_empty()).then_some(Target::Several(args.target));
    let wishes = Wishes {
        seed,
        duration: args.duration.0,
        kinds,
        target,
        parallel: args.parallel as usize,
        environment: args.env.into_iter().collect(),
        trace: args.trace,
        zones,
        helix: args.helix,
    };
    let rehearsal = Rehearsal::new(&build, engine, args.limits.limits(), &workspace).await?;
    if args.all {
        let templates = if args.template.is_empty() { rehearsal.templates().await? } else { args.template };
        return test_all::run(&rehearsal, &templates, (wishes, &avoided), args.allow_unreached, terminal).await;
    }
    let results = rehearsal
        .run(Script::Generated { wishes, templates: &args.template, are_kinds_chosen }, args.allow_unreached)
        .await?;
    terminal.result(&report::summary(&results), || report::describe(&results));
    Ok(outcome_of(results.verdict))
}

fn avoided_kinds(plan: &Plan) -> Result<Vec<Kind>> {
    let mut kinds =
        Kind::parse_list(&plan.faults.avoid).map_err(|error| plan.source.locate(&["faults", "avoid"], error))?;
    // A random snapshot is always followed by its restore.
    kinds.extend(kinds.contains(&Kind::Restore).then_some(Kind::Snapshot));
    Ok(kinds)
}

/// Each with what it is spared, which is nothing for one that was asked for.
fn zones(plan: &Plan, named: &[String]) -> Result<Vec<(String, Vec<String>)>> {
    const WORDS: [&str; 4] = ["bit_flip", "copy_chunk", "restore", "helix"];
    for (name, zone) in &plan.faults.zones {
        if let Some(word) = zone.avoid.iter().find(|word| !WORDS.contains(&word.as_str())) {
            let error = Error::input(format!("a zone cannot avoid `{word}`")).suggest(word, WORDS);
            return Err(plan.source.locate(&["faults", "zones", name, "avoid"], error));
        }
    }
    if named.is_empty() {
        return Ok(plan.faults.zones.iter().map(|(name, zone)| (name.clone(), zone.avoid.clone())).collect());
    }
    named.iter().map(|name| zone_named(&plan.faults, name).map(|_| (name.clone(), Vec::new()))).collect()
}
