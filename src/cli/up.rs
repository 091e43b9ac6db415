use std::sync::Arc;

use serde_json::json;

use super::Outcome;
use super::terminal::Terminal;
use super::topology_args::SourceArgs;
use crate::backend::docker::engine::Engine;
use crate::base::duration::Period;
use crate::base::error::Result;
use crate::base::files::shown;
use crate::base::progress::plural;
use crate::run::in_place::{InPlace, OldData};

#[derive(clap::Args)]
pub struct Args {
    /// Delete the data and logs of earlier runs first
    #[arg(long)]
    fresh: bool,
    /// Start on the existing data even though the topology changed
    #[arg(long, conflicts_with = "fresh")]
    keep_data: bool,
    /// How long to wait; the default is Antithesis's own limit
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Period,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let (workspace, engine) = (super::workspace(terminal)?, Engine::connect().await?);
    let workspace = workspace.loading_into(&engine);
    let build = args.source.build_in_place(&workspace).await?;
    let old_data = match args {
        Args { fresh: true, .. } => OldData::Delete,
        Args { keep_data: true, .. } => OldData::Keep,
        _ => OldData::KeepIfCurrent,
    };
    let seconds =
        InPlace::new(engine, &build.folder).up(&build, old_data, args.timeout.0, &workspace).await?.as_secs_f64();

    let (name, services) = (&build.plan.name, build.plan.services.len());
    terminal.result(&json!({"name": name, "bundle": shown(&build.folder), "seconds": seconds}), || {
        format!("{name} is ready: {} in {seconds:.1} s", plural(services, "service"))
    });
    Ok(None)
}
