use std::sync::Arc;

use serde_json::json;

use super::Outcome;
use super::terminal::{Terminal, plural};
use super::topology_args::NameArgs;
use crate::backend::docker::engine::Engine;
use crate::base::error::Result;
use crate::base::files::shown;
use crate::base::progress::Progress;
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
    let (mut removed, mut kept) = (0, Vec::new());
    for cluster in scope.find(&engine, &workspace).await?.into_iter().filter(|cluster| cluster.is_kept) {
        let _step = terminal.begin(&format!("Removing the cluster of {}", cluster.argument()), None);
        cluster.remove(&workspace).await?;
        removed += cluster.containers.len();
        kept.push(cluster.argument());
    }
    let mut is_data_left = false;
    if let Some(folder) = scope.bundle() {
        let _step = terminal.begin(&format!("Stopping {}", shown(folder)), None);
        let bundle = InPlace::new(engine, folder);
        let own = bundle.down().await?;
        (removed, is_data_left) = (removed + own, !args.volumes && (own > 0 || kept.is_empty()));
        if args.volumes {
            bundle.delete_data(&workspace).await?;
        }
    }
    terminal.result(&json!({"containers_removed": removed, "data_deleted": args.volumes, "runs": kept}), || {
        let data = match (is_data_left, args.volumes) {
            (true, _) => "and kept any data and logs; --volumes deletes them",
            (false, true) => "and deleted the data and logs",
            (false, false) => "and their data; the record stays",
        };
        format!("Removed {} {data}", plural(removed, "container"))
    });
    Ok(None)
}
