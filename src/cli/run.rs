use std::sync::Arc;

use super::terminal::Terminal;
use super::topology_args::ClusterArgs;
use super::{Outcome, outcome_of, report};
use crate::backend::docker::engine::Engine;
use crate::base::duration::Period;
use crate::base::error::Result;
use crate::base::shell::quote;
use crate::base::verdict::Verdict;
use crate::base::yaml::Scalar;
use crate::judge::{BuiltIn, CommandJudgement};
use crate::record::Status;
use crate::run::standing::{CommandOptions, Scope, Standing};

#[derive(clap::Args)]
pub struct Args {
    /// The command's name, or the path of its file
    #[arg(value_name = "TEMPLATE/COMMAND")]
    command: String,
    /// Where to run it, if several services hold it; the default is the first
    #[arg(long)]
    service: Option<String>,
    /// Set a variable for it
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = super::test::variable)]
    env: Vec<(String, Scalar)>,
    /// How long it may take
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    command_timeout: Period,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let (workspace, engine) = (super::workspace(terminal)?, Engine::connect().await?);
    let scope = Scope::of_any(args.cluster.named(), &workspace)?;
    let cluster = scope.newest(&engine, &workspace).await?.ok_or_else(|| scope.nothing_running())?;
    let variables: Vec<_> = args.env.into_iter().map(|(name, value)| (name, value.0)).collect();
    let options = CommandOptions {
        command: &args.command,
        service: args.service.as_deref(),
        variables: &variables,
        limit: args.command_timeout.0,
    };
    let mut is_mid_line = false;
    let show = |stream, chunk: &[u8]| {
        is_mid_line = !chunk.ends_with(b"\n");
        terminal.pass_on(stream, chunk);
    };
    let judgement = cluster.run(&options, &workspace, show).await?;
    terminal.result(&judgement, || if is_mid_line { "\n" } else { "" }.to_owned() + &describe(&judgement));
    if judgement.verdict != Verdict::Valid {
        terminal.advise(&advice(&judgement, &cluster));
    }
    Ok(outcome_of(judgement.verdict))
}

fn describe(judgement: &CommandJudgement) -> String {
    let CommandJudgement { verdict, command, service, exit_code, seconds, doubts, .. } = judgement;
    let mut properties = judgement.properties.clone();
    properties.retain(|property| property.kind != BuiltIn::KIND || property.status == Status::Failed);
    let ending = exit_code.map_or("was stopped".into(), |code| format!("exited with code {code}"));
    let has_assertions = properties.iter().any(|property| property.kind != BuiltIn::KIND);
    let remarks =
        (!has_assertions).then_some("it asserted nothing").into_iter().chain(doubts.iter().map(String::as_str));
    let remarks: String = remarks.map(|remark| format!("; {remark}")).collect();
    format!(
        "{}{verdict}: {command} {ending} in {service} after {seconds:.1} s{remarks}",
        report::describe_properties(&properties)
    )
}

fn advice(judgement: &CommandJudgement, cluster: &Standing) -> Vec<(String, &'static str)> {
    let mut commands = vec![
        (format!("topo run {}", quote(&judgement.command)), "again, after an edit"),
        (format!("topo exec {}", judgement.service), "look around where it ran"),
    ];
    if judgement.properties.iter().any(|it| it.status == Status::Failed && it.name.starts_with("the history")) {
        commands.push((format!("topo up {} --fresh", cluster.name), "start again; what is in a history stays there"));
    }
    if matches!(judgement.exit_code, Some(126 | 127)) {
        commands.push((format!("topo lint {}", cluster.name), "find a missing run bit or interpreter, or CRLF"));
    }
    commands
}
