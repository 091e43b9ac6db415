//! Finds images in the engine, and copies them out of it.

use std::io::Write;

use bollard::query_parameters::ExportImageOptions;
use futures_util::TryStreamExt;

use super::{Engine, ImageStore};
use crate::base::error::{Context, Result};
use crate::base::progress::Progress;
use crate::oci::{Image, Reference, Store, import, manifest};

/// An image that the engine has.
pub struct Present {
    pub id: String,
    /// Whether it is known to come from the registry that its name points to, so that anyone can get it there.
    pub was_pulled: bool,
}

impl Engine {
    pub async fn find_image(&self, reference: &Reference) -> Result<Option<Present>> {
        let Some(found) = self.inspect_image(&reference.to_string()).await? else { return Ok(None) };
        // Only the classic store keeps digests for what a registry has. The others make them up for
        // every image, and containerd's records pulls from API 1.53 on.
        let sources: Vec<String> = match self.image_store().await? {
            ImageStore::Classic => found.repo_digests.unwrap_or_default(),
            ImageStore::Containerd | ImageStore::Podman => {
                let pulls = found.identity.and_then(|identity| identity.pull).unwrap_or_default();
                pulls.into_iter().filter_map(|pull| pull.repository).collect()
            }
        };
        let mut sources = sources.iter().filter_map(|name| name.parse::<Reference>().ok());
        let was_pulled = sources.any(|source| source.remote_name() == reference.remote_name());
        Ok(found.id.map(|id| Present { id, was_pulled }))
    }

    /// The image with this ID, copied into the store unless it is there already.
    pub async fn export(&self, id: &str, name: &str, store: &Store, progress: &dyn Progress) -> Result<Image> {
        // An index keeps its ID when its amd64 variant is pulled later, so no other variant is final.
        let is_final = |image: &Image| image.is_in(store) && manifest::require_amd64(&image.config).is_ok();
        let key = ("exported", id);
        if let Some(image) = store.recall::<Image>(&key).filter(is_final) {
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
