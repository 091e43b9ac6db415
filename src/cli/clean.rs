use std::sync::Arc;

use indicatif::HumanBytes;
use serde_json::json;

use super::Outcome;
use super::terminal::Terminal;
use crate::backend::docker::engine::Engine;
use crate::backend::docker::leftovers;
use crate::base::error::Result;
use crate::base::files::shown;
use crate::base::progress::{Progress, plural};

#[derive(clap::Args)]
pub struct Args {
    /// Also remove the images that topo loaded into Docker and that no container uses
    #[arg(long)]
    images: bool,
    /// Keep the cache, and only remove what is in Docker
    #[arg(long)]
    keep_cache: bool,
    /// Report, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let store = super::workspace(terminal)?.store;
    let mut runs = leftovers::abandoned(&store);
    let mut images = if args.images { store.loaded_images() } else { Vec::new() };
    if !args.dry_run && (!runs.is_empty() || !images.is_empty()) {
        match Engine::connect().await {
            Ok(engine) => {
                for run in &runs {
                    run.remove(&engine).await?;
                }
                images = engine.unload(images, &store).await?;
            }
            Err(error) => {
                terminal.warn(&format!("nothing was removed from Docker: {}", error.message));
                (runs, images) = Default::default();
            }
        }
    }
    let bytes = if args.keep_cache { 0 } else { store.size() };
    if !args.dry_run && !args.keep_cache {
        store.clear()?;
    }

    let cache = shown(store.root());
    let runs: Vec<&str> = runs.iter().map(|run| run.project.as_str()).collect();
    let result = json!({"cache": cache, "bytes": bytes, "runs": runs, "images": images, "dry_run": args.dry_run});
    terminal.result(&result, || {
        let verb = if args.dry_run { "Would remove" } else { "Removed" };
        format!(
            "{verb} {} from {cache}, {} and {}",
            HumanBytes(bytes),
            plural(runs.len(), "abandoned run"),
            plural(images.len(), "image")
        )
    });
    Ok(None)
}
