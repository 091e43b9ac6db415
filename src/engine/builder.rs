//! Builds Dockerfiles in the engine, and copies images out of it.

use std::collections::VecDeque;
use std::io::{Seek, Write};

use bollard::query_parameters::{BuildImageOptions, ExportImageOptions};
use futures_util::{StreamExt, TryStreamExt};
use tokio_util::io::ReaderStream;

use super::Engine;
use crate::error::{Context, Error, Result, describe};
use crate::image::dockerfile::{DockerBuild, SENT_DOCKERFILE};
use crate::image::{Image, Reference, Store, import, write_tar};
use crate::progress::{Progress, Silent};

const LINES_IN_AN_ERROR: usize = 15;

/// An image that the engine has.
pub struct Present {
    pub id: String,
    /// Whether it came from the registry that its name points to, so that anyone can get it there.
    pub was_pulled: bool,
}

impl Engine {
    pub async fn find_image(&self, reference: &Reference) -> Result<Option<Present>> {
        let Some(found) = self.inspect_image(&reference.to_string()).await? else { return Ok(None) };
        let mut sources = found.repo_digests.iter().flatten().filter_map(|name| name.parse::<Reference>().ok());
        // containerd's store gives every image a digest, and records pulls separately.
        let is_vouched = found.descriptor.is_none()
            || found.identity.and_then(|identity| identity.pull).is_some_and(|pulls| !pulls.is_empty());
        let was_pulled = is_vouched && sources.any(|source| source.remote_name() == reference.remote_name());
        Ok(found.id.map(|id| Present { id, was_pulled }))
    }

    /// Returns the image's ID. The engine's own cache decides what has to be redone.
    pub async fn build(
        &self,
        name: &str,
        build: &DockerBuild,
        store: &Store,
        progress: &dyn Progress,
    ) -> Result<String> {
        let step = progress.begin(&format!("Building {name} in Docker"), None);
        let mut context = write_tar(&build.context_tree()?, store.scratch_file()?.into_file(), &Silent)?;
        context.rewind().or_environment("cannot read the context back")?;
        let options = BuildImageOptions {
            dockerfile: SENT_DOCKERFILE.into(),
            buildargs: Some(build.arguments.clone().into_iter().collect()),
            target: build.target.clone().unwrap_or_default(),
            platform: "linux/amd64".into(),
            rm: true,
            forcerm: true,
            ..Default::default()
        };
        let body = bollard::body_try_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(context), 1 << 20));
        let mut replies = self.docker.build_image(options, None, Some(body));
        let (mut id, mut last_lines) = (None, VecDeque::new());
        while let Some(reply) = replies.next().await {
            let reply = reply.map_err(|error| failure(&describe(&error), &last_lines))?;
            id = reply.aux.and_then(|image| image.id).or(id);
            for line in reply.stream.iter().flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty()) {
                step.set_status(line);
                last_lines.push_back(line.to_owned());
            }
            last_lines.drain(..last_lines.len().saturating_sub(LINES_IN_AN_ERROR));
        }
        id.ok_or_else(|| failure("the engine named no image", &last_lines))
    }

    /// The image with this ID, copied into the store unless it is there already.
    pub async fn export(&self, id: &str, name: &str, store: &Store, progress: &dyn Progress) -> Result<Image> {
        let key = ("exported", id);
        if let Some(image) = store.recall::<Image>(&key).filter(|image| image.is_in(store)) {
            return Ok(image);
        }
        let _step = progress.begin(&format!("Copying {name} out of Docker"), None);
        let failed = format!("cannot copy {name} out of Docker");
        let mut archive = store.scratch_file()?.into_file();
        let mut chunks = self.docker.export_image(id, None::<ExportImageOptions>);
        while let Some(chunk) = chunks.try_next().await.or_environment(&failed)? {
            archive.write_all(&chunk).or_environment(&failed)?;
        }
        let image = import::import(archive, store)?;
        store.remember(&key, &image).map(|()| image)
    }
}

fn failure(reason: &str, last_lines: &VecDeque<String>) -> Error {
    let error = Error::input(last_lines.iter().fold(reason.to_owned(), |text, line| format!("{text}\n  {line}")));
    if reason.contains("BuildKit") {
        return error
            .help("topo uses the classic builder; run `docker build` yourself, and leave the service only `image:`");
    }
    error
}
