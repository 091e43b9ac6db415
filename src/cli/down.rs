use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::Outcome;
use super::terminal::Terminal;
use super::topology_args::NameArgs;
use crate::backend::docker::engine::Engine;
use crate::base::error::Result;
use crate::base::files::shown;
use crate::base::progress::{Progress, plural};
use crate::run::in_place::InPlace;
use crate::run::standing::Scope;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    name: NameArgs,
    /// Also delete the data and logs, even those that only root could
    #[arg(long, short)]
    volumes: bool,
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let workspace = super::workspace(terminal)?;
    let engine = Engine::connect().await?;
    let scope = Scope::of_one(args.name.named(), &workspace)?;
    let mut kept = BTreeMap::new();
    for cluster in scope.find(&engine, &workspace).await?.into_iter().filter(|cluster| cluster.is_kept) {
        let _step = terminal.begin(&format!("Removing the cluster of {}", cluster.argument()), None);
        cluster.remove(&workspace).await?;
        kept.insert(cluster.argument(), cluster.containers.len());
    }
    let mut own = 0;
    if let Some(folder) = scope.bundle() {
        let _step = terminal.begin(&format!("Stopping {}", shown(folder)), None);
        let bundle = InPlace::new(engine, folder);
        own = bundle.down().await?;
        if args.volumes {
            bundle.delete_data(&workspace).await?;
        }
    }
    let (removed, runs) = (own + kept.values().sum::<usize>(), Vec::from_iter(kept.keys()));
    terminal.result(&json!({"containers_removed": removed, "data_deleted": args.volumes, "runs": runs}), || {
        let data = if !args.volumes {
            "and kept any data and logs; --volumes deletes them"
        } else {
            "and deleted the data and logs"
        };
        let of_runs: String = kept
            .iter()
            .map(|(run, count)| format!("Removed {} of {run}, with the data\n", plural(*count, "container")))
            .collect();
        if own == 0 && !kept.is_empty() {
            of_runs
        } else {
            format!("{of_runs}Removed {} {data}", plural(own, "container"))
        }
    });
    Ok(None)
}
