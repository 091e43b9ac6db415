//! Runs the stages in order: plan, images, bundle, config image, record.

mod choice;
mod folder;
mod images;
mod launch_settings;
mod loading;
mod lookup;
mod naming;
mod overridden;
mod publish;
mod record;
pub mod settings;
pub mod sources;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use choice::{RunChanges, Wanted, nothing_built};
pub use folder::BundleFolder;
use images::ServiceImages;
pub use launch_settings::LaunchSettings;
use loading::EarlyLoads;
pub use naming::name_of;
pub use publish::Publication;
pub use record::{BuildOptions, ImageSummary, Record};

use crate::base::catalog::Catalog;
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::base::progress::Progress;
use crate::build::settings::{SETTINGS_FILE, Settings};
use crate::bundle::{Bundle, ComposeExtension};
use crate::lint::{self, Goal, Severity};
use crate::load::{self, Source};
use crate::oci::{Image, LayerSink, Store, reference};
use crate::plan::{Plan, PlanOptions};

#[derive(Clone)]
pub struct NamedImage {
    pub name: String,
    pub image: Image,
}

impl NamedImage {
    /// As the bundle names it.
    pub fn reference(&self) -> String {
        format!("{}:{}", self.name, self.image.content_tag())
    }

    fn summary(&self) -> ImageSummary {
        ImageSummary { name: self.name.clone(), tag: self.image.content_tag(), digest: self.image.digest() }
    }
}

pub struct Build {
    pub record: Record,
    pub plan: Plan,
    pub bundle: Bundle,
    pub folder: PathBuf,
    pub compose_extension: ComposeExtension,
    pub service_images: Vec<NamedImage>,
    pub config_image: NamedImage,
    /// The images that Antithesis can get only from our registry: from the reference that a service was
    /// written with to the one that the bundle gives it.
    pub renamed: BTreeMap<String, String>,
}

impl Build {
    /// In memory only, so that the verbose logs never reach a launch.
    pub fn with_trace_logging(mut self) -> Result<Self> {
        crate::mongodb::tracing::raise_verbosity(&mut self.plan);
        self.bundle.files.graft("", crate::bundle::scripts::render(&self.plan)?);
        Ok(self)
    }

    /// In memory only, for a run in a sandbox.
    fn with_replicas_split(mut self) -> Result<Self> {
        self.plan.split_replicas();
        self.bundle.compose = Bundle::render(&self.plan, &self.renamed)?.compose;
        Ok(self)
    }

    /// With the config image last.
    pub fn images(&self) -> impl Iterator<Item = &NamedImage> {
        self.service_images.iter().chain([&self.config_image])
    }
}

/// The working folder, with the settings and the cache that go with it.
pub struct Workspace {
    pub catalog: Catalog,
    pub settings: Settings,
    pub store: Arc<Store>,
    pub progress: Arc<dyn Progress>,
    pub new_layers: Option<LayerSink>,
    pub early_loads: Option<EarlyLoads>,
}

impl Workspace {
    async fn make(&self, source: Source, options: BuildOptions, needs_engine: bool) -> Result<Build> {
        let catalog = &self.catalog;
        options.tag.as_deref().map(reference::check_tag).transpose().map_err(|error| error.within("--tag"))?;
        let plan = plan(&source, &options.plan, catalog, &self.settings)?;
        self.lint(&plan, &source, &options)?;
        let ServiceImages { images: service_images, renamed, took_from_engine } =
            self.service_images(&plan, &options, needs_engine).await?;
        let bundle = Bundle::render(&plan, &renamed)?;
        // Under a service image's name, their moving tags would collide.
        let is_taken = renamed.values().any(|reference| reference.split(':').next() == Some(&plan.name));
        let name = if is_taken { format!("{}-config", plan.name) } else { plan.name.clone() };
        let config_image = self.named(&name, self.assembler().scratch_image(&name, bundle.config_image_tree())?);

        let compose_extension = options.compose_extension.or(self.settings.compose_extension).unwrap_or_default();
        let images = service_images.iter().chain([&config_image]).map(NamedImage::summary).collect();
        let record = Record {
            name: plan.name.clone(),
            own_name: Some(source.name(catalog)),
            overridden: self.overridden_values(&source, &options)?,
            source,
            options,
            built_at: Record::now(),
            images,
            took_from_engine,
            run_templates: Vec::new(),
            tells_templates_apart: true,
        };
        let folder = catalog.root().join(record.bundle_path());
        Ok(Build { record, plan, bundle, folder, compose_extension, service_images, config_image, renamed })
    }

    /// `up` says for itself if the data there is stale.
    fn write_bundle(&self, build: &Build, is_for_up: bool) -> Result<()> {
        let Build { plan, bundle, folder, .. } = build;
        if plan.setup.as_ref().is_some_and(|setup| folder.canonicalize().is_ok_and(|folder| folder == setup.folder)) {
            return Err(
                Error::input("the bundle cannot go in the compose file's own folder").help("choose another with --out")
            );
        }
        let tree = bundle.folder_tree(build.compose_extension, &self.catalog.template("Dockerfile.tera")?)?;
        let mut on_disk = BundleFolder::open(folder)?;
        on_disk.write(&tree, bundle, self.catalog.root(), &self.store)?;
        if !is_for_up && on_disk.has_stale_data(bundle) {
            self.progress.warn(&format!(
                "{} holds data from before {name} changed; `topo up {name} --fresh` starts without it",
                shown(folder),
                name = plan.name
            ));
        }
        Ok(())
    }

    fn lint(&self, plan: &Plan, source: &Source, options: &BuildOptions) -> Result<()> {
        if let (Source::Folder(_) | Source::Name(_), Ok(located)) = (source, source.locate(&self.catalog))
            && let [first, others @ ..] = &located.files()[..]
            && !others.is_empty()
        {
            let others = others.join(" and ");
            self.progress
                .warn(&format!("{others} changes {first}, as it does for Compose; to leave that out, name {first}"));
        }
        if plan.lacks_checker {
            let help = load::NO_CHECKER_HELP;
            self.progress.warn(&format!(
                "this topo has no checker for linux/amd64, so only a rehearsal checks {}; {help}",
                plan.name
            ));
        }
        let goal = if options.config_only { Goal::ConfigImage } else { Goal::AllImages };
        let (errors, warnings): (Vec<_>, Vec<_>) = lint::lint(plan, goal, Some(&self.store))?
            .into_iter()
            .partition(|finding| finding.severity == Severity::Error);
        refuse_for(plan, &errors)?;
        if !warnings.is_empty() {
            self.progress.note(&format!("Lint warnings: {}; `topo lint {source}` shows them", warnings.len()));
        }
        Ok(())
    }
}

fn refuse_for(plan: &Plan, errors: &[lint::Finding]) -> Result<()> {
    if errors.is_empty() {
        return Ok(());
    }
    let listed: String = errors.iter().map(|finding| format!("\n{finding}")).collect();
    Err(Error::failed(format!("{} would break or waste a run, or leak something{listed}", plan.name))
        .help("make those fixes; `topo lint` checks them without building"))
}

/// The plan, with the working folder's names and settings applied.
pub fn plan(source: &Source, options: &PlanOptions, catalog: &Catalog, settings: &Settings) -> Result<Plan> {
    let mut plan = load::plan_named(name_of(source, catalog), source, options, catalog)?;
    lint::accept(&mut plan.lint_ignore, &settings.lint_ignore, catalog.root())
        .map_err(|error| error.within(format_args!("{SETTINGS_FILE}: lint_ignore")))?;
    Ok(plan)
}
