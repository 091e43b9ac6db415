//! The arguments that name a topology, shared by the commands that take one.

use std::path::PathBuf;

use crate::base::catalog::Catalog;
use crate::base::error::{Error, Result};
use crate::base::files::LEDGER_FILE;
use crate::build::{self, Build, RunChanges, Wanted, Workspace};
use crate::load::Source;
use crate::plan::PlanOptions;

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
    fn wanted(&self) -> Wanted<'_> {
        let suite = self.suite.as_deref().map(Wanted::Suite);
        let files = (!self.file.is_empty()).then_some(Wanted::Files(&self.file));
        suite.or(files).or(self.topology.as_deref().map(Wanted::Topology)).unwrap_or(Wanted::Latest)
    }

    /// Where the bundle is, found without building or even reading the topology.
    pub fn folder(&self, workspace: &Workspace) -> Result<PathBuf> {
        let (catalog, wanted) = (&workspace.catalog, self.wanted());
        let path = match (workspace.find_record(wanted)?, wanted) {
            (Some(record), _) => record.bundle_path(),
            (None, Wanted::Topology(path)) if catalog.root().join(path).join(LEDGER_FILE).exists() => path.into(),
            (None, _) => {
                let source = wanted.source(catalog)?.ok_or_else(build::nothing_built)?;
                PathBuf::from("build").join(build::name_of(&source, catalog))
            }
        };
        Ok(catalog.root().join(path))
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
    pub fn resolve(self, catalog: &Catalog) -> Result<(Source, PlanOptions)> {
        let unnamed = || Error::input("name a topology, or give --suite").help("`topo list` shows the topologies");
        Ok((self.name.wanted().source(catalog)?.ok_or_else(unnamed)?, self.options))
    }

    /// For a run in a sandbox, which may add `templates` to the build.
    pub async fn build(self, templates: &[String], workspace: &Workspace) -> Result<Build> {
        let changes = RunChanges { options: self.options, templates, is_in_place: false };
        workspace.build_to_run(self.name.wanted(), &changes).await
    }

    pub async fn build_in_place(self, workspace: &Workspace) -> Result<Build> {
        let changes = RunChanges { options: self.options, templates: &[], is_in_place: true };
        workspace.build_to_run(self.name.wanted(), &changes).await
    }
}

/// What a run may reach outside its sandbox.
#[derive(Clone, clap::Args)]
pub struct SandboxArgs {
    /// Let this compose key, such as privileged or network_mode, reach this machine; may be repeated
    #[arg(long, value_name = "KEY[:SERVICE]", value_delimiter = ',')]
    allow_host: Vec<String>,
}

impl SandboxArgs {
    pub fn apply_to(&self, mut workspace: Workspace) -> Workspace {
        workspace.settings.allow_host.extend(self.allow_host.clone());
        workspace
    }
}
