use std::sync::Arc;

use indicatif::HumanBytes;

use super::Outcome;
use super::build::{image_table, summary};
use super::terminal::{Terminal, plural};
use crate::error::{Error, Result};
use crate::http::Http;
use crate::image::reference;
use crate::registry::{Destination, Pusher, Registry};

#[derive(clap::Args)]
pub struct Args {
    /// A name, a topology file or a bundle folder; the default is the latest build here
    topology: Option<String>,
    /// Where to push; the default is ANTITHESIS_REPOSITORY, then `registry` in topo.yml
    #[arg(long, value_name = "HOST/PATH")]
    registry: Option<String>,
    /// Also move this tag; the default is the one that the build was given
    #[arg(long)]
    tag: Option<String>,
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let workspace = super::workspace(terminal)?;
    args.tag.as_deref().map(reference::check_tag).transpose()?;
    let destination = args.registry.or(workspace.settings.registry.clone());
    let destination: Destination =
        destination.ok_or_else(|| Error::input("no registry is set").help("give --registry HOST/PATH"))?.parse()?;
    let build = workspace.current_build(args.topology.as_deref()).await?;

    let registry =
        Registry::connect(&destination.host, destination.scheme, None, Arc::new(Http::default()), terminal.clone())
            .await?;
    let pusher = Pusher::new(registry, destination, workspace.store.clone());
    let images: Vec<_> =
        build.images().map(|named| (named.name.as_str(), named.image.content_tag(), &named.image)).collect();
    pusher.push(&images).await?;
    if let Some(tag) = args.tag.as_ref().or(build.record.options.tag.as_ref()) {
        for named in build.images() {
            pusher.tag(&named.name, tag, &named.image).await?;
        }
    }
    terminal.result(&summary(&build), || {
        let (blobs, bytes) = pusher.uploaded();
        let images = image_table(&build, &format!("{}/", pusher.destination));
        format!(
            "Pushed {}, uploading {} ({})\n{images}",
            build.plan.name,
            plural(blobs as usize, "blob"),
            HumanBytes(bytes)
        )
    });
    Ok(None)
}
