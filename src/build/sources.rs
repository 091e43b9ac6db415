//! What an image was made from, so that `topo run` can tell what has been edited since.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::base::error::{Context, Result};
use crate::base::tree::Entry;
use crate::oci::Digest;
use crate::oci::recipe::ImagePlan;
use crate::plan::TEST_FOLDER;

#[derive(Serialize, Deserialize)]
pub struct Sources {
    /// Of the recipe or the Dockerfile.
    pub instructions: Digest,
    /// By their paths below the templates' folder.
    pub templates: BTreeMap<String, Digest>,
}

pub fn instructions_of(image: &ImagePlan) -> Digest {
    Digest::of(image.docker_build.as_ref().map_or(&image.document.text, |build| &build.dockerfile.text))
}

impl Workspace {
    pub(super) fn remember_sources(&self, reference: &str, image: &ImagePlan) -> Result<()> {
        let mut templates = BTreeMap::new();
        for (path, entry) in image.files_below(TEST_FOLDER)? {
            let digest = match entry {
                Entry::File { content, .. } => Digest::of_reader(content.open()?).or_input(&path)?,
                Entry::Link(target) => Digest::of(target),
                Entry::Folder(_) => continue,
            };
            templates.insert(path, digest);
        }
        self.store.remember(&("sources", reference), &Sources { instructions: instructions_of(image), templates })
    }

    /// `reference` is as an engine gives it. The cache may have forgotten.
    pub fn sources_of(&self, reference: &str) -> Option<Sources> {
        self.store.recall(&("sources", reference.rsplit('/').next()))
    }
}
