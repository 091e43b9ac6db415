//! Gets each service image from wherever it comes: a recipe, a Dockerfile, or the local engine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{BuildOptions, NamedImage, Workspace};
use crate::backend::docker::engine::Engine;
use crate::base::error::{Error, Result, closest};
use crate::base::http::Http;
use crate::base::json::as_mapping;
use crate::lint;
use crate::oci::dockerfile::DockerBuild;
use crate::oci::lock::Lock;
use crate::oci::recipe::ImagePlan;
use crate::oci::registry::{self, Registry};
use crate::oci::{Assembler, Image, Reference};
use crate::plan::compose::is_true;
use crate::plan::{Plan, Service};

/// Says whether topo must push an image, where the engine cannot tell that Antithesis can or cannot get it.
const PUSH_LABEL: &str = "topo.push";

#[derive(Default)]
pub struct ServiceImages {
    pub images: Vec<NamedImage>,
    /// From the reference that a service was written with to the one that the bundle gives it.
    pub renamed: BTreeMap<String, String>,
    pub took_from_engine: bool,
}

impl ServiceImages {
    fn add(&mut self, written: &str, named: NamedImage) {
        self.renamed.insert(written.to_owned(), named.reference());
        if self.images.iter().all(|other| other.reference() != named.reference()) {
            self.images.push(named);
        }
    }
}

impl Workspace {
    pub fn assembler(&self) -> Assembler<'_> {
        Assembler {
            catalog: &self.catalog,
            store: &self.store,
            progress: &*self.progress,
            new_layers: self.new_layers.as_ref(),
        }
    }

    pub(super) fn named(&self, name: &str, image: Image) -> NamedImage {
        NamedImage {
            name: name.to_owned(),
            image: Image { media_types: self.settings.media_types.unwrap_or_default(), ..image },
        }
    }

    /// With `needs_engine`, an earlier build took images from the engine, and this one must not quietly drop them.
    pub(super) async fn service_images(
        &self,
        plan: &Plan,
        options: &BuildOptions,
        needs_engine: bool,
    ) -> Result<ServiceImages> {
        self.refuse_slips(plan).await?;
        let mut found = ServiceImages::default();
        if options.config_only {
            for image in &plan.images {
                let reference = match &options.tag {
                    None if image.reference != image.name => image.reference.clone(),
                    tag => format!("{}:{}", image.name, tag.as_deref().unwrap_or("latest")),
                };
                found.renamed.insert(image.reference.clone(), reference);
            }
            return Ok(found);
        }
        plan.images.iter().find_map(|image| image.refusal.clone()).map_or(Ok(()), Err)?;
        for image in &plan.images {
            let built = self
                .planned_image(image, plan)
                .await
                .map_err(|error| error.within(format_args!("cannot build {}", image.name)))?;
            let named = self.named(&image.name, built);
            self.remember_sources(&named.reference(), image)?;
            self.load_early(named.clone());
            found.add(&image.reference, named);
        }

        let others: BTreeSet<&str> = plan
            .services
            .iter()
            .map(|service| service.image.as_str())
            .filter(|image| !plan.builds_image(image))
            .collect();
        if others.is_empty() {
            return Ok(found);
        }
        match Engine::connect().await {
            Ok(engine) => self.take_local_images(plan, &others, &engine, &mut found).await?,
            Err(error) if needs_engine => return Err(error),
            Err(_) => self.progress.warn(&format!(
                "no Docker engine answers, so these are taken to be public: {}",
                Vec::from_iter(others).join(", ")
            )),
        }
        Ok(found)
    }

    /// A bare name that is nearly a recipe's would otherwise be taken for a public image.
    async fn refuse_slips(&self, plan: &Plan) -> Result<()> {
        let is_bare = |image: &str| !image.contains([':', '/', '@']) && !plan.builds_image(image);
        let mut seen = BTreeSet::new();
        for service in plan.services.iter().filter(|service| is_bare(&service.image) && seen.insert(&service.image)) {
            let image = &service.image;
            let Some(recipe) = closest(image, plan.recipe_names.iter().map(String::as_str)) else { continue };
            if let Ok(engine) = Engine::connect().await
                && engine.has_image(image).await?
            {
                continue;
            }
            let message = format_args!("there is no recipe `{image}`, and no such image in the engine");
            let help = format!("did you mean `{recipe}`? For a public image, write `{image}:latest`");
            return Err(plan.source.error(&["services", service.group(), "image"], message).help(help));
        }
        Ok(())
    }

    /// An image that only this engine has is named by its content, like one that topo built.
    async fn take_local_images(
        &self,
        plan: &Plan,
        references: &BTreeSet<&str>,
        engine: &Engine,
        found: &mut ServiceImages,
    ) -> Result<()> {
        let label = |service: &Service| as_mapping(&service.definition["labels"]).get(PUSH_LABEL).map(is_true);
        let labelled = |value: bool| -> BTreeSet<&str> {
            let services = plan.services.iter().filter(|service| label(service) == Some(value));
            services.map(|service| service.image.as_str()).collect()
        };
        let (private, public) = (labelled(true), labelled(false));
        for written in references.iter().filter(|image| private.contains(*image) || !public.contains(*image)) {
            let reference: Reference = written.parse()?;
            match engine.find_image(&reference).await? {
                Some(present) if private.contains(written) || !(present.was_pulled || reference.digest.is_some()) => {
                    let image = engine.export(&present.id, written, &self.store, &*self.progress).await?;
                    found.add(written, self.named(reference.short_name(), image));
                    found.took_from_engine = true;
                }
                None if private.contains(written) => {
                    return Err(Error::input(format!("{written} is labelled {PUSH_LABEL}, and Docker lacks it"))
                        .help("`docker pull` it"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn planned_image(&self, plan: &ImagePlan, whole: &Plan) -> Result<Image> {
        let base = match (&plan.docker_build, plan.recipe.base()?) {
            (Some(build), _) => {
                let built = self.docker_image(&plan.name, build).await?;
                super::refuse_for(whole, &lint::secrets_in_image(whole, build, &built, &self.store)?)?;
                if plan.additions.is_empty() && plan.own_programs.is_none() {
                    return Ok(built);
                }
                Some(built)
            }
            (None, Some(reference)) => {
                let pulled = self.base_image(plan, reference.clone()).await;
                Some(pulled.map_err(|error| plan.document.locate(&["from"], error.within(reference)))?)
            }
            (None, None) => None,
        };
        self.assembler().image(plan, base.as_ref())
    }

    async fn docker_image(&self, name: &str, build: &DockerBuild) -> Result<Image> {
        let engine = Engine::connect().await?;
        let tag = engine.build(name, build, &self.store, &*self.progress).await?;
        let built = engine.find_image(&tag.parse()?).await?;
        let built = built.ok_or_else(|| Error::environment("the engine made no image"))?;
        engine.export(&built.id, name, &self.store, &*self.progress).await
    }

    /// The first pull locks the base by digest. After that it comes from the store.
    async fn base_image(&self, plan: &ImagePlan, reference: Reference) -> Result<Image> {
        let mut lock = Lock::open(plan, &self.catalog)?;
        let locked = lock.base(&reference.to_string());
        let known = locked.and_then(|digest| self.store.recall::<Image>(&("pulled", digest)));
        if let Some(image) = known.filter(|image| image.is_in(&self.store)) {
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
