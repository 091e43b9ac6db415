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
    let folder = args.name.folder(&workspace)?;
    let bundle = InPlace::new(Engine::connect().await?, &folder);
    let step = terminal.begin(&format!("Stopping {}", shown(&folder)), None);
    let removed = bundle.down().await?;
    if args.volumes {
        bundle.delete_data(&workspace).await?;
    }
    drop(step);
    terminal.result(&json!({"containers_removed": removed, "data_deleted": args.volumes}), || {
        let data = if args.volumes {
            "and deleted the data and logs"
        } else {
            "and kept any data and logs; --volumes deletes them"
        };
        format!("Removed {} {data}", plural(removed, "container"))
    });
    Ok(None)
}
