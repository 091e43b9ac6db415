//! Images in the engine.

use std::sync::Arc;

use bollard::errors::Error::DockerResponseServerError;
use bollard::models::ImageInspect;
use bollard::query_parameters::{ImportImageOptions, InspectImageOptions, RemoveImageOptions, TagImageOptions};
use futures_util::TryStreamExt;

use super::{Engine, if_found};
use crate::base::error::{Context, Error, Result};
use crate::base::progress::Progress;
use crate::oci::{Image, Store, archive};

impl Engine {
    pub async fn has_image(&self, reference: &str) -> Result<bool> {
        Ok(self.inspect_image(reference).await?.is_some())
    }

    /// The folders where its containers get a volume unasked.
    pub async fn volumes_of_image(&self, reference: &str) -> Result<Vec<String>> {
        let config = self.inspect_image(reference).await?.and_then(|image| image.config);
        Ok(config.and_then(|config| config.volumes).into_iter().flatten().collect())
    }

    /// Makes `reference` name `image`, sending it only if the engine lacks it.
    pub async fn load(
        &self,
        image: &Image,
        reference: &str,
        store: &Arc<Store>,
        progress: &dyn Progress,
    ) -> Result<()> {
        // The classic image store knows an image by its configuration, containerd's by its manifest.
        let ids = [image.id().to_string(), image.digest().to_string()];
        if self.inspect_image(reference).await?.and_then(|found| found.id).is_some_and(|id| ids.contains(&id)) {
            return Ok(());
        }
        for id in &ids {
            if self.has_image(id).await? {
                return self.tag(id, reference).await;
            }
        }

        store.set_loaded(reference, true)?;
        let (content, size) = archive::engine_archive(image, reference, store);
        let step = progress.begin(&format!("Loading {reference} into Docker"), Some(size));
        let options = ImportImageOptions { quiet: true, ..Default::default() };
        // A failure arrives inside the reply, so all of it is read.
        let replies = self.docker.import_image_stream(options, archive::reporting(content, step), None);
        let loaded = replies.try_collect::<Vec<_>>().await.or_environment(format_args!("cannot load {reference}"));
        match image.layers.iter().find(|layer| loaded.is_err() && !store.has_blob(&layer.digest)) {
            Some(layer) => Err(Error::environment(archive::damaged(&layer.digest))),
            None => loaded.map(drop),
        }
    }

    /// Removes those of `references` that no container uses, and returns them.
    pub async fn unload(&self, references: Vec<String>, store: &Store) -> Result<Vec<String>> {
        let mut removed = Vec::new();
        for reference in references {
            let answer = self.docker.remove_image(&reference, None::<RemoveImageOptions>, None).await;
            if !matches!(answer, Err(DockerResponseServerError { status_code: 409, .. })) {
                let was_there = if_found(answer, format_args!("cannot remove {reference}"))?.is_some();
                store.set_loaded(&reference, false)?;
                removed.extend(was_there.then_some(reference));
            }
        }
        Ok(removed)
    }

    /// `to` is `NAME:TAG`.
    pub async fn tag(&self, from: &str, to: &str) -> Result<()> {
        let (name, tag) = to.rsplit_once(':').unwrap_or((to, "latest"));
        let options = TagImageOptions { repo: Some(name.into()), tag: Some(tag.into()) };
        self.docker.tag_image(from, Some(options)).await.or_environment(format_args!("cannot tag {to}"))
    }

    pub(super) async fn inspect_image(&self, reference: &str) -> Result<Option<ImageInspect>> {
        let answer = self.docker.inspect_image(reference, None::<InspectImageOptions>).await;
        if_found(answer, format_args!("cannot inspect {reference}"))
    }
}
