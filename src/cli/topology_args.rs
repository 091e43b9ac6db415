//! The arguments that name a topology, shared by the commands that take one.

use std::path::PathBuf;

use crate::base::catalog::Catalog;
use crate::base::error::{Error, Result};
use crate::build::{Build, BuildOptions, Record, RunChanges, Wanted, Workspace};
use crate::load::Source;
use crate::plan::{Plan, PlanOptions};
use crate::run::Keeping;

/// Which topology.
#[derive(clap::Args)]
pub struct NameArgs {
    /// A name from `topo list`, a topology.yml, a compose file, or a folder that holds one
    #[arg(conflicts_with = "file")]
    pub topology: Option<String>,
    /// A compose file, in place of a topology; repeat it to lay each file over those before it
    #[arg(long, short, value_name = "FILE")]
    pub file: Vec<PathBuf>,
    /// A resmoke suite, in place of a topology; a name needs --mongo-repo
    #[arg(long, value_name = "FILE_OR_NAME", conflicts_with_all = ["topology", "file"])]
    suite: Option<String>,
}

impl NameArgs {
    pub fn wanted<'a>(&'a self, catalog: &'a Catalog) -> Wanted<'a> {
        self.named().unwrap_or(Wanted::unnamed(catalog))
    }

    pub fn named(&self) -> Option<Wanted<'_>> {
        let suite = self.suite.as_deref().map(Wanted::Suite);
        let files = (!self.file.is_empty()).then_some(Wanted::Files(&self.file));
        suite.or(files).or(self.topology.as_deref().map(Wanted::Topology))
    }
}

/// A topology, and what to change in it.
#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    name: NameArgs,
    #[command(flatten)]
    options: PlanOptions,
}

impl SourceArgs {
    /// In a bundle's folder, this is the source and the options that made the bundle.
    pub fn resolve(self, catalog: &Catalog) -> Result<(Source, BuildOptions)> {
        let (wanted, plan) = (self.name.wanted(catalog), stored_options(self.options, catalog));
        let of_bundle = catalog.enclosing_setup().and_then(|folder| Record::of_bundle(folder.as_ref(), catalog));
        if let Some(Record { source, options, .. }) = of_bundle.filter(|_| self.name.named().is_none()) {
            return Ok((
                source,
                if plan == PlanOptions::default() { options } else { BuildOptions { plan, ..options } },
            ));
        }
        let unnamed = || Error::input("name a topology, or give --suite").help("`topo list` shows the topologies");
        Ok((wanted.source(catalog)?.ok_or_else(unnamed)?, BuildOptions { plan, ..BuildOptions::default() }))
    }

    pub fn is_named(&self) -> bool {
        self.name.named().is_some()
    }

    /// Names `topology`, unless one is named.
    pub fn or_topology(mut self, topology: Option<String>) -> Self {
        if !self.is_named() {
            self.name.topology = topology;
        }
        self
    }

    /// With `options`, unless any are given.
    pub fn or_options(mut self, options: PlanOptions, catalog: &Catalog) -> Self {
        if self.options == PlanOptions::default() {
            self.options = options.with_paths(|path| catalog.root().join(path));
        }
        self
    }

    /// Without its options, and only if it is named and can be planned.
    pub fn plain_plan(&self, Workspace { catalog, settings, .. }: &Workspace) -> Option<Plan> {
        crate::build::plan(
            &self.name.wanted(catalog).source(catalog).ok()??,
            &PlanOptions::default(),
            catalog,
            settings,
        )
        .ok()
    }

    /// For a run in a sandbox, which may add `templates` to the build.
    pub async fn build(self, templates: &[String], workspace: &Workspace) -> Result<Build> {
        self.build_to_run(RunChanges { templates, ..RunChanges::default() }, workspace).await
    }

    pub async fn build_in_place(self, workspace: &Workspace) -> Result<Build> {
        self.build_to_run(RunChanges { is_in_place: true, ..RunChanges::default() }, workspace).await
    }

    async fn build_to_run(self, changes: RunChanges<'_>, workspace: &Workspace) -> Result<Build> {
        let changes = RunChanges { options: stored_options(self.options, &workspace.catalog), ..changes };
        workspace.build_to_run(self.name.wanted(&workspace.catalog), &changes).await
    }
}

pub fn stored_options(typed: PlanOptions, catalog: &Catalog) -> PlanOptions {
    typed.with_paths(|path| catalog.stored_path(path))
}

/// Which running cluster, for the commands whose own argument is something else.
#[derive(clap::Args)]
pub struct ClusterArgs {
    /// A topology, its bundle's folder, or the folder of a run that was kept; the default is the newest that is running
    #[arg(long)]
    topology: Option<String>,
    /// The same for a compose file; repeat it to lay each file over those before it
    #[arg(long, short, value_name = "FILE", conflicts_with = "topology")]
    file: Vec<PathBuf>,
}

impl ClusterArgs {
    pub fn named(&self) -> Option<Wanted<'_>> {
        (!self.file.is_empty()).then_some(Wanted::Files(&self.file)).or(self.topology.as_deref().map(Wanted::Topology))
    }
}

/// What a run may reach outside its sandbox, and whether the sandbox may outlast it.
#[derive(Clone, clap::Args)]
pub struct SandboxArgs {
    #[command(flatten)]
    host: HostArgs,
    /// If it fails, leave the cluster running, to look at with `topo exec`
    #[arg(long)]
    keep: bool,
}

impl SandboxArgs {
    pub fn keeping(&self) -> Keeping {
        if self.keep { Keeping::Wanted } else { Keeping::Never }
    }

    pub fn apply_to(&self, workspace: Workspace) -> Workspace {
        self.host.apply_to(workspace)
    }
}

#[derive(Clone, clap::Args)]
pub struct HostArgs {
    /// Let this compose key, such as privileged or network_mode, reach this machine; may be repeated
    #[arg(long, value_name = "KEY[:SERVICE]", value_delimiter = ',')]
    allow_host: Vec<String>,
}

impl HostArgs {
    pub fn apply_to(&self, mut workspace: Workspace) -> Workspace {
        workspace.settings.allow_host.extend(self.allow_host.clone());
        workspace
    }
}
