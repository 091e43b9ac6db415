//! Runs the stages in order: plan, images, bundle, config image, record.

mod folder;
mod images;
mod publish;
mod record;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use folder::{BundleFolder, LEDGER_FILE};
use images::ServiceImages;
pub use publish::Publication;
pub use record::{BuildOptions, ImageSummary, Record};

use crate::bundle::{Bundle, ComposeExtension};
use crate::catalog::Catalog;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::files::shown;
use crate::image::{Image, LayerSink, Store, reference};
use crate::lint::{self, Severity};
use crate::progress::Progress;
use crate::settings::{SETTINGS_FILE, Settings};
use crate::topology::{self, Plan, PlanOptions, Source};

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
    /// The references in the compose file that Antithesis can get only from our registry.
    pub own_images: BTreeSet<String>,
}

impl Build {
    /// In memory only, so that the verbose logs never reach a launch.
    pub fn with_trace_logging(mut self) -> Result<Self> {
        crate::mongodb::logs::raise_verbosity(&mut self.plan);
        self.bundle.files.graft("", crate::bundle::scripts::render(&self.plan)?);
        Ok(self)
    }

    /// With the config image last.
    pub fn images(&self) -> impl Iterator<Item = &NamedImage> {
        self.service_images.iter().chain([&self.config_image])
    }
}

/// Which build a command was asked for.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Latest,
    Topology(&'a str),
    Suite(&'a str),
}

impl Wanted<'_> {
    pub fn source(self, catalog: &Catalog) -> Result<Option<Source>> {
        match self {
            Self::Latest => Ok(None),
            Self::Topology(argument) => Source::resolve(argument, catalog).map(Some),
            Self::Suite(argument) => Ok(Some(Source::Suite(argument.trim_start_matches("./").to_owned()))),
        }
    }
}

/// The working folder, with the settings and the cache that go with it.
pub struct Workspace {
    pub catalog: Catalog,
    pub settings: Settings,
    pub store: Arc<Store>,
    pub progress: Arc<dyn Progress>,
    pub new_layers: Option<LayerSink>,
}

impl Workspace {
    pub async fn build(&self, source: Source, options: BuildOptions) -> Result<Build> {
        let build = self.make(source, options, false).await?;
        build.record.write(self.catalog.root())?;
        Ok(build)
    }

    /// The record that is meant: by name, by bundle folder, by source, or the latest.
    pub fn find_record(&self, wanted: Wanted) -> Result<Option<Record>> {
        let root = self.catalog.root();
        let mut records = Record::all(root)?.into_iter();
        let source = wanted.source(&self.catalog).ok().flatten();
        let has_source = |record: &Record| Some(&record.source) == source.as_ref();
        Ok(match wanted {
            Wanted::Latest => records.next(),
            Wanted::Suite(name) => records.find(|record| {
                has_source(record) || (matches!(record.source, Source::Suite(_)) && record.name == name)
            }),
            Wanted::Topology(argument) => {
                let folder = root.join(argument).canonicalize().ok();
                let has_folder =
                    |record: &Record| folder.is_some() && root.join(record.bundle_path()).canonicalize().ok() == folder;
                records.find(|record| record.name == argument || has_source(record) || has_folder(record))
            }
        })
    }

    async fn first_build(&self, wanted: Wanted<'_>) -> Result<Build> {
        let source = wanted.source(&self.catalog)?.ok_or_else(nothing_built)?;
        if let Wanted::Topology(path) = wanted
            && self.catalog.root().join(path).join(LEDGER_FILE).exists()
        {
            return Err(Error::input(format!(
                "{path} is a bundle, but not the latest build of any topology in this folder"
            ))
            .help(format!("build it again with --out {path}")));
        }
        let name = source.name(&self.catalog);
        if let Some(other) = Record::all(self.catalog.root())?.into_iter().find(|record| record.name == name) {
            return Err(Error::input(format!("building {source} would replace {}", other.describe()))
                .help(format!("run `topo build {source}` if that is what you want")));
        }
        self.progress.note(&format!("{source} has not been built here, so it is built first"));
        self.build(source, BuildOptions::default()).await
    }

    /// The recorded build, brought up to date with its recorded options, or else a first build.
    pub async fn current_build(&self, wanted: Wanted<'_>) -> Result<Build> {
        let Some(recorded) = self.find_record(wanted)? else { return self.first_build(wanted).await };
        let within = |error: Error| error.within(format_args!("the recorded build of {}", recorded.name));
        let build = self
            .make(recorded.source.clone(), recorded.options.clone(), recorded.took_from_engine)
            .await
            .map_err(within)?;
        let changed = build.record.images.iter().filter(|image| !recorded.images.contains(image));
        let changed: Vec<&str> = changed.map(|image| image.name.as_str()).collect();
        if !changed.is_empty() {
            self.progress.note(&format!(
                "The inputs of {} changed since it was built; rebuilt {} with the recorded options",
                recorded.name,
                changed.join(", ")
            ));
            build.record.write(self.catalog.root())?;
        }
        Ok(build)
    }

    /// `build` itself if it has these test templates, and otherwise a recorded build that has them too.
    pub async fn with_templates(&self, build: Build, names: impl IntoIterator<Item = &String>) -> Result<Build> {
        // A hand-written setup's templates are in its own images.
        let lacking: Vec<&String> = names
            .into_iter()
            .filter(|name| !build.plan.tests.contains_key(*name) && !build.plan.is_hand_written())
            .collect();
        if lacking.is_empty() {
            return Ok(build);
        }
        let Record { source, mut options, .. } = build.record;
        options.plan.test_composer = build.plan.tests.keys().chain(lacking).cloned().collect();
        self.progress
            .note(&format!("Building {source} again, with the templates {}", options.plan.test_composer.join(", ")));
        self.build(source, options).await
    }

    /// Gives the engine whichever of the build's images it lacks.
    pub async fn load(&self, build: &Build, engine: &Engine) -> Result<()> {
        for named in build.images() {
            engine.load(&named.image, &named.reference(), &self.store, &*self.progress).await?;
        }
        Ok(())
    }

    async fn make(&self, source: Source, options: BuildOptions, needs_engine: bool) -> Result<Build> {
        let Self { catalog, store, progress, .. } = self;
        options.tag.as_deref().map(reference::check_tag).transpose().map_err(|error| error.within("--tag"))?;
        let plan = plan(&source, &options.plan, catalog, &self.settings)?;
        self.lint(&plan, &source)?;
        let ServiceImages { images: service_images, renamed, took_from_engine } =
            self.service_images(&plan, &options, needs_engine).await?;
        let bundle = Bundle::render(&plan, &renamed)?;
        // Under a service image's name, their moving tags would collide.
        let is_taken = renamed.values().any(|reference| reference.split(':').next() == Some(&plan.name));
        let name = if is_taken { format!("{}-config", plan.name) } else { plan.name.clone() };
        let config_image = self.named(&name, self.assembler().scratch_image(&name, bundle.config_image_tree())?);

        let compose_extension = options.compose_extension.or(self.settings.compose_extension).unwrap_or_default();
        let images = service_images.iter().chain([&config_image]).map(NamedImage::summary).collect();
        let record =
            Record { name: plan.name.clone(), source, options, built_at: Record::now(), images, took_from_engine };
        let folder = catalog.root().join(record.bundle_path());
        let tree = bundle.folder_tree(compose_extension, &catalog.template("Dockerfile.tera")?)?;
        if plan.is_hand_written()
            && folder.canonicalize().ok() == catalog.root().join(&plan.source.file).parent().map(PathBuf::from)
        {
            return Err(
                Error::input("the bundle cannot go in the compose file's own folder").help("choose another with --out")
            );
        }
        let mut on_disk = BundleFolder::open(&folder)?;
        on_disk.write(&tree, &bundle, store)?;
        if on_disk.has_stale_data(&bundle) {
            progress.warn(&format!(
                "{} holds data from before {name} changed; `topo up {name} --fresh` starts without it",
                shown(&folder),
                name = plan.name
            ));
        }
        Ok(Build {
            record,
            plan,
            bundle,
            folder,
            compose_extension,
            service_images,
            config_image,
            own_images: renamed.into_values().collect(),
        })
    }

    fn lint(&self, plan: &Plan, source: &Source) -> Result<()> {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            lint::lint(plan)?.into_iter().partition(|finding| finding.severity == Severity::Error);
        if !errors.is_empty() {
            let listed: String = errors.iter().map(|finding| format!("\n{finding}")).collect();
            return Err(Error::failed(format!("{} would break or waste a run{listed}", plan.name)));
        }
        if !warnings.is_empty() {
            self.progress.note(&format!("Lint warnings: {}; `topo lint {source}` shows them", warnings.len()));
        }
        Ok(())
    }
}

/// The plan, with the working folder's settings applied.
pub fn plan(source: &Source, options: &PlanOptions, catalog: &Catalog, settings: &Settings) -> Result<Plan> {
    let mut plan = topology::plan(source, options, catalog)?;
    plan.lint_ignore
        .add(&settings.lint_ignore)
        .map_err(|error| error.within(format_args!("{SETTINGS_FILE}: lint_ignore")))?;
    Ok(plan)
}

pub fn nothing_built() -> Error {
    Error::input("nothing has been built in this folder").help("name a topology; `topo list` shows them")
}
