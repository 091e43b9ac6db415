//! Gets each service image, from wherever its plan says.

use std::sync::Arc;

use super::Workspace;
use crate::error::Result;
use crate::http::Http;
use crate::image::lock::Lock;
use crate::image::recipe::ImagePlan;
use crate::image::{Assembler, Image, Reference};
use crate::registry::{self, Registry};

impl Workspace {
    pub fn assembler(&self) -> Assembler<'_> {
        Assembler {
            catalog: &self.catalog,
            store: &self.store,
            progress: &*self.progress,
            new_layers: self.new_layers.as_ref(),
        }
    }

    pub(super) async fn service_image(&self, plan: &ImagePlan) -> Result<Image> {
        let base = match plan.recipe.base()? {
            Some(reference) => {
                let pulled = self.base_image(plan, reference.clone()).await;
                Some(pulled.map_err(|error| plan.document.locate(&["from"], error.within(reference)))?)
            }
            None => None,
        };
        self.assembler().image(plan, base.as_ref())
    }

    /// The first pull locks the base by digest. After that it comes from the store.
    async fn base_image(&self, plan: &ImagePlan, reference: Reference) -> Result<Image> {
        let mut lock = Lock::open(plan, &self.catalog)?;
        let locked = lock.base(&reference.to_string());
        let is_whole = |image: &Image| image.layers.iter().all(|layer| self.store.has_blob(&layer.digest));
        if let Some(image) = locked.and_then(|digest| self.store.recall(&("pulled", digest))).filter(is_whole) {
            return Ok(image);
        }

        let http = Arc::new(Http::new(self.settings.ca_file.as_deref())?);
        let destination = self.settings.destination().ok().filter(|destination| destination.host == reference.host());
        let (scheme, credentials) = match &destination {
            Some(destination) => (destination.scheme, self.settings.registry_credentials(destination)?),
            None => (None, None),
        };
        let source = Registry::connect(reference.host(), scheme, credentials, http, self.progress.clone()).await?;
        let wanted = Reference { digest: locked.or(reference.digest), ..reference.clone() };
        let (image, digest) = registry::pull(&source, &wanted, &self.store).await?;
        self.store.remember(&("pulled", digest), &image)?;
        if locked.is_none() {
            lock.pin_base(&reference.to_string(), digest, &*self.progress)?;
        }
        Ok(image)
    }
}
