use std::path::PathBuf;
use std::sync::Arc;

use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::Outcome;
use super::terminal::{Terminal, table};
use super::topology_args::SourceArgs;
use crate::backend::docker::engine::Engine;
use crate::base::error::Result;
use crate::base::files::shown;
use crate::base::progress::Progress;
use crate::build::{Build, BuildOptions};
use crate::bundle::ComposeExtension;

#[derive(clap::Args)]
pub struct Args {
    /// Write the bundle here; the default is build/NAME
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Add this moving tag beside the content tags
    #[arg(long)]
    tag: Option<String>,
    /// Build no base images, and name existing ones by --tag (default: latest)
    #[arg(long, conflicts_with_all = ["mongo_bin", "mongo_version", "libvoidstar", "test_composer"])]
    config_only: bool,
    /// Do not load the images into Docker
    #[arg(long)]
    no_load: bool,
    /// The compose file's extension in the bundle; snouty needs yaml
    #[arg(long, value_name = "EXTENSION")]
    compose_extension: Option<ComposeExtension>,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let mut workspace = super::workspace(terminal)?;
    let Args { source, out, tag, config_only, no_load, compose_extension } = args;
    let (source, implied) = source.resolve(&workspace.catalog)?;
    let options = BuildOptions {
        plan: implied.plan,
        out: out.map(|out| workspace.catalog.stored_path(&out)).or(implied.out),
        tag: tag.or(implied.tag),
        config_only: config_only || implied.config_only,
        compose_extension: compose_extension.or(implied.compose_extension),
    };
    let engine = if no_load { None } else { Some(Engine::connect().await) };
    if let Some(Ok(engine)) = &engine {
        workspace = workspace.loading_into(engine);
    }
    let build = workspace.build(source, options).await?;

    if let Some(engine) = engine {
        match engine {
            Ok(engine) => {
                workspace.load(&build, &engine).await?;
                if engine.is_unusual {
                    terminal.note(&format!("To run Compose yourself, set DOCKER_HOST={}", engine.address));
                }
                if let Some(tag) = &build.record.options.tag {
                    for image in build.images() {
                        engine.tag(&image.reference(), &format!("{}:{tag}", image.name)).await?;
                    }
                }
            }
            Err(error) => terminal.warn(&format!("the images are built but not loaded: {}", error.message)),
        }
    }
    terminal.result(&summary(&build), || format!("Bundle: {}\n{}", shown(&build.folder), image_table(&build, "")));
    Ok(None)
}

pub fn summary(build: &Build) -> Value {
    json!({"name": build.plan.name, "bundle": shown(&build.folder), "images": build.record.images})
}

pub fn image_table(build: &Build, prefix: &str) -> String {
    table(build.images().map(|named| {
        let size = HumanBytes(named.image.compressed_size());
        [format!("  {prefix}{}", named.reference()), named.image.digest().to_string(), size.to_string()]
    }))
}
