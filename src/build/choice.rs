//! Which build a command gets. Only `build` and `push` write the records that decide what is pushed.

use std::path::{Path, PathBuf};

use super::naming::{is_one_setup, name_of};
use super::record::Records;
use super::{Build, BuildOptions, Record, Workspace};
use crate::base::catalog::{Catalog, DataFolder};
use crate::base::error::{Error, Result};
use crate::base::files::LEDGER_FILE;
use crate::load::{self, Source};
use crate::plan::{Plan, PlanOptions};

/// Which build a command was asked for.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Latest,
    Topology(&'a str),
    Files(&'a [PathBuf]),
    Suite(&'a str),
}

impl<'a> Wanted<'a> {
    /// What a command gets that names nothing: the bundle or setup that it was typed in, or else the latest build.
    pub fn unnamed(catalog: &'a Catalog) -> Self {
        catalog.enclosing_setup().map_or(Self::Latest, Self::Topology)
    }

    pub fn source(self, catalog: &Catalog) -> Result<Option<Source>> {
        match self {
            Self::Latest => Ok(None),
            Self::Topology(argument) => Source::resolve(argument, catalog).map(Some),
            Self::Files(files) => Source::of_files(files, catalog).map(Some),
            Self::Suite(argument) => {
                let path = Path::new(argument.trim_start_matches("./"));
                let suite = if path.is_file() { catalog.stored_path(path) } else { path.to_owned() };
                Ok(Some(Source::Suite(suite.to_string_lossy().into())))
            }
        }
    }
}

/// What one run wants to be different from the recorded build.
#[derive(Default)]
pub struct RunChanges<'a> {
    pub options: PlanOptions,
    /// Those of `test_composer/` among these are added, if the build lacks them.
    pub templates: &'a [String],
    /// Whether it runs in the bundle's folder, which must then hold the changes.
    pub is_in_place: bool,
}

impl Workspace {
    /// Builds, writes the bundle, and records that this is what to push.
    pub async fn build(&self, source: Source, options: BuildOptions) -> Result<Build> {
        let build = self.make(source, options, false).await?;
        self.write_bundle(&build, false)?;
        self.keep(&build.record)?;
        self.run_builds().remove(&build.record.name)?;
        Ok(build)
    }

    /// Writes a build's record, and drops the one that its setup had under an earlier name.
    fn keep(&self, record: &Record) -> Result<()> {
        if record.own_name.as_ref().is_some_and(|own| *own != record.name) {
            self.progress.note(&format!("In this folder {} is named {}", record.source, record.name));
        }
        let replaced = self.builds().get(&record.name).ok().flatten();
        if let Some(old) = replaced.filter(|old| !old.source.is_same_as(&record.source, &self.catalog)) {
            self.progress.warn(&format!("this replaces the build of {}", old.source));
        }
        self.builds().write(record)?;
        for records in [self.builds(), self.run_builds()] {
            for other in records.all().into_iter().filter_map(|file| file.content.ok()) {
                if other.name != record.name && is_one_setup(&other.source, &record.source, &self.catalog) {
                    records.remove(&other.name)?;
                }
            }
        }
        Ok(())
    }

    /// The recorded build, brought up to date. With options, or with no record, a new one.
    pub async fn build_to_push(&self, wanted: Wanted<'_>, given: &PlanOptions) -> Result<Build> {
        let recorded = self.find_in(self.builds().all(), wanted)?;
        let has_options = *given != PlanOptions::default();
        match recorded {
            Some(recorded) if has_options => self.build(recorded.source.clone(), with_options(&recorded, given)?).await,
            Some(recorded) => self.refresh(recorded).await,
            None => {
                let source = self.source_to_push(wanted, has_options)?;
                self.build(source, BuildOptions { plan: given.clone(), ..BuildOptions::default() }).await
            }
        }
    }

    /// The recorded build, brought up to date and with `changes`. What is pushed stays as it was.
    pub async fn build_to_run(&self, wanted: Wanted<'_>, changes: &RunChanges<'_>) -> Result<Build> {
        let earlier = self.find_record(wanted)?;
        let source = match &earlier {
            Some(earlier) => earlier.source.clone(),
            None => self.unbuilt_source(wanted)?,
        };
        let is_built =
            self.builds().all().iter().any(|file| file.content.as_ref().is_ok_and(|record| record.source == source));
        let has_options = changes.options != PlanOptions::default();
        let options = match &earlier {
            Some(earlier) if !has_options => self.options_in_force(earlier)?,
            Some(earlier) if is_built => with_options(earlier, &changes.options)?,
            _ => BuildOptions { plan: changes.options.clone(), ..BuildOptions::default() },
        };
        let (with_templates, added) = self.add_templates(&source, &options, changes.templates)?;
        let needs_engine = earlier.as_ref().is_some_and(|earlier| earlier.took_from_engine);
        let build = self.make(source, with_templates, needs_engine).await?;

        let is_as_recorded = !has_options && added.is_empty();
        if is_as_recorded || changes.is_in_place {
            self.write_bundle(&build, changes.is_in_place)?;
        }
        if let Some(earlier) = earlier.as_ref().filter(|earlier| is_as_recorded && earlier.run_templates.is_empty()) {
            self.announce_changes(earlier, &build.record);
        }
        if has_options || !is_built {
            let mut run_templates = earlier.map(|earlier| earlier.run_templates).unwrap_or_default();
            run_templates.retain(|name| !added.contains(name));
            run_templates.extend(added);
            let overridden = self.overridden_values(&build.record.source, &options)?;
            self.run_builds().write(&Record { options, overridden, run_templates, ..build.record.clone() })?;
        }
        if changes.is_in_place { Ok(build) } else { build.with_replicas_split() }
    }

    /// The options that an earlier run was given, if it ran `images` and `topo build` has not run since.
    pub fn options_of_run(&self, name: &str, images: &[super::ImageSummary]) -> Result<PlanOptions> {
        let record = self.run_builds().get(name)?.filter(|record| record.images == images);
        Ok(record.map(|record| record.options.plan).unwrap_or_default())
    }

    /// The plan that a run of the topology called `name` would have now, with `templates`. Nothing is built or written.
    pub fn current_plan(&self, name: &str, templates: &[String]) -> Result<Plan> {
        let record = self.all_records().into_iter().find(|file| file.name == name).ok_or_else(nothing_built)?.content?;
        let (options, _) = self.add_templates(&record.source, &self.options_in_force(&record)?, templates)?;
        super::plan(&record.source, &options.plan, &self.catalog, &self.settings)
    }

    async fn refresh(&self, recorded: Record) -> Result<Build> {
        let rebuild = async {
            let options = self.options_in_force(&recorded)?;
            self.refuse_run_templates(&recorded)?;
            self.make(recorded.source.clone(), options, recorded.took_from_engine).await
        };
        let build =
            rebuild.await.map_err(|error| error.within(format_args!("the recorded build of {}", recorded.name)))?;
        self.write_bundle(&build, false)?;
        self.announce_changes(&recorded, &build.record);
        if build.record.images != recorded.images || build.record.options != recorded.options {
            self.keep(&build.record)?;
        }
        Ok(build)
    }

    /// Refuses a record whose templates may be a run's: the build's own, followed by the one that the run added.
    fn refuse_run_templates(&self, record: &Record) -> Result<()> {
        let listed = &record.options.plan.test_composer;
        if record.tells_templates_apart || listed.is_empty() {
            return Ok(());
        }
        let mut plain = record.clone();
        plain.options.plan.test_composer.clear();
        let plan = load::plan(&plain.source, &plain.options.plan, &self.catalog)?;
        let foreign: Vec<&str> =
            listed.iter().map(String::as_str).filter(|name| !plan.tests.contains_key(*name)).collect();
        let follows_others = listed.len() > 1 || plan.tests.is_empty();
        if foreign.is_empty() || !follows_others || plan.is_hand_written() {
            return Ok(());
        }
        Err(Error::input(format!("it has {}, which `topo test --template` may have added", foreign.join(", ")))
            .help(format!("run `{}` to leave that out, or `{}` to push it", plain.command(), record.command())))
    }

    /// What to build for a push that has no record. A default build is no stand-in for one that was rehearsed with options.
    fn source_to_push(&self, wanted: Wanted, has_options: bool) -> Result<Source> {
        let of_runs = self.run_builds().all();
        if matches!(wanted, Wanted::Latest) && of_runs.len() > 1 {
            return Err(nothing_built());
        }
        let Some(mut run) = self.find_in(of_runs, wanted)? else { return self.unbuilt_source(wanted) };
        if has_options || (run.options == BuildOptions::default() && run.run_templates.is_empty()) {
            return Ok(run.source);
        }
        let plain = Record { options: BuildOptions::default(), ..run.clone() };
        run.options = self.add_templates(&run.source, &run.options, &run.run_templates)?.0;
        Err(Error::input(format!("{} has been run with options of its own, but never built", run.name)).help(format!(
            "run `{}` to push what was run, or `{}` for the default",
            run.command(),
            plain.command()
        )))
    }

    fn unbuilt_source(&self, wanted: Wanted) -> Result<Source> {
        let source = wanted.source(&self.catalog)?.ok_or_else(nothing_built)?;
        if let Wanted::Topology(path) = wanted
            && self.catalog.named_path(path).join(LEDGER_FILE).exists()
        {
            return Err(Error::input(format!(
                "{path} is a bundle, but not the latest build of any topology in this folder"
            ))
            .help(format!("build it again with --out {path}")));
        }
        if let Some(other) = self.builds().get(&name_of(&source, &self.catalog))? {
            return Err(Error::input(format!("building {source} would replace {}", other.describe()))
                .help(format!("run `topo build {source}` if that is what you want")));
        }
        self.progress.note(&format!("{source} has not been built here, so it is built first"));
        Ok(source)
    }

    /// `options` with those of `templates` that they lack, and which those were.
    fn add_templates(
        &self,
        source: &Source,
        options: &BuildOptions,
        templates: &[String],
    ) -> Result<(BuildOptions, Vec<String>)> {
        let (mut options, mut added) = (options.clone(), templates.to_vec());
        let catalog = source.catalog(&self.catalog)?;
        added.retain(|name| catalog.find(DataFolder::TestComposer, name).is_some());
        if !added.is_empty() {
            let plan = load::plan(source, &options.plan, &self.catalog)?;
            // Unless `x-topo` lists some, a hand-written setup's templates are in its own images.
            let holds_its_own = plan.is_hand_written() && plan.tests.is_empty();
            added.retain(|name| !plan.tests.contains_key(name) && !holds_its_own);
            if !added.is_empty() {
                options.plan.test_composer = plan.tests.into_keys().chain(added.clone()).collect();
            }
        }
        Ok((options, added))
    }

    fn announce_changes(&self, earlier: &Record, now: &Record) {
        let changed = now.images.iter().filter(|image| !earlier.images.contains(image));
        let changed: Vec<&str> = changed.map(|image| image.name.as_str()).collect();
        if !changed.is_empty() {
            self.progress.note(&format!(
                "The inputs of {} changed since it was built; rebuilt {} with the recorded options",
                earlier.name,
                changed.join(", ")
            ));
        }
    }

    pub(super) fn builds(&self) -> Records {
        Records::of_builds(self.catalog.root())
    }

    pub(super) fn run_builds(&self) -> Records {
        Records::of_runs(self.catalog.root())
    }
}

/// Dropping a build's options quietly could put stock binaries in place of someone's own.
fn with_options(built: &Record, given: &PlanOptions) -> Result<BuildOptions> {
    if built.options.plan != PlanOptions::default() && built.options.plan != *given {
        return Err(Error::input(format!("{} was built with other options", built.source))
            .help("run `topo build` with all that you want, then this without any"));
    }
    Ok(BuildOptions { plan: given.clone(), ..built.options.clone() })
}

pub fn nothing_built() -> Error {
    Error::input("nothing has been built in this folder").help("name a topology; `topo list` shows them")
}
