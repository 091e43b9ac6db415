use std::sync::Arc;

use super::terminal::{Terminal, table};
use super::topology_args::{SandboxArgs, SourceArgs};
use super::{Outcome, advice, outcome_of};
use crate::backend::docker::engine::Engine;
use crate::base::duration::Period;
use crate::base::error::{Error, Result};
use crate::base::progress::{Progress, plural};
use crate::base::verdict::Verdict;
use crate::campaign;
use crate::record::{CommandResult, Smoke, Status, logs};
use crate::run::{Limits, Script};

/// How long every node may take to be healthy once the commands have run, unless `--timeout` is less.
const RECOVERY_LIMIT: std::time::Duration = std::time::Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// How long to wait for setup_complete; the default is Antithesis's own limit
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Period,
    /// How long each test command may take
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    command_timeout: Period,
    /// Run only this template, which is added for this run if the build lacks it; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    template: Vec<String>,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let workspace = args.sandbox.apply_to(super::workspace(terminal)?);
    let engine = Engine::connect().await?;
    let workspace = workspace.loading_into(&engine);
    let build = args.source.build(&args.template, &workspace).await?;
    let limits =
        Limits { setup: args.timeout.0, command: args.command_timeout.0, recovery: args.timeout.0.min(RECOVERY_LIMIT) };
    let runner = campaign::runner_on_docker(&build, engine, limits, args.sandbox.keeping(), &workspace).await?;
    let smoke =
        runner.run(&Script::Smoke { templates: &args.template }).await?.smoke.expect("a smoke test is judged as one");

    smoke.warnings.iter().for_each(|warning| terminal.warn(warning));
    // A script that lacks a program often says so and carries on.
    for result in smoke.commands.iter().filter(|result| result.exit_code == Some(0) && !result.stderr.trim().is_empty())
    {
        terminal.warn(&format!(
            "{} exited with code 0, but{}",
            result.command,
            logs::excerpt("its stderr", &result.stderr)
        ));
    }
    smoke.problems.iter().for_each(|problem| terminal.error(&Error::failed(problem)));
    terminal.result(&advice::with_kept(serde_json::json!(smoke), &runner), || describe(&smoke));
    advice::after_smoke(&smoke, &args.template, &runner, terminal);
    Ok(outcome_of(smoke.verdict))
}

fn describe(smoke: &Smoke) -> String {
    let row = |result: &CommandResult| {
        let status = if result.exit_code == Some(0) { "ok" } else { "FAILED" };
        [status.into(), result.command.to_string(), format!("{:.1} s", result.seconds)]
    };
    let setup = smoke.setup_seconds.map(|seconds| ["ok".into(), "setup_complete".into(), format!("{seconds:.1} s")]);
    let first_problem = smoke.problems.first().and_then(|problem| problem.lines().next()).unwrap_or_default();
    let verdict = match smoke.verdict {
        Verdict::Valid => format!("valid: {} passed", plural(smoke.commands.len(), "command")),
        Verdict::Unknown => format!("unknown: {first_problem}"),
        Verdict::Invalid => format!("invalid: {first_problem}"),
    };
    let unmet = smoke.properties.iter().filter(|property| property.status == Status::Unmet);
    let unmet =
        unmet.map(|property| ["unmet".into(), super::terminal::printable(&property.name), property.summary.clone()]);
    let rows = table(setup.into_iter().chain(smoke.commands.iter().map(row)).chain(unmet));
    format!("{rows}{verdict}\nLogs: {}", smoke.record.join("logs").display())
}
