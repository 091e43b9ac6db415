//! The arguments that name a topology, shared by the commands that take one.

use std::path::PathBuf;

use crate::build::{self, Build, BuildOptions, LEDGER_FILE, Wanted, Workspace};
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::topology::{PlanOptions, Source};

/// Which topology.
#[derive(clap::Args)]
pub struct NameArgs {
    /// A name from `topo list`, a topology.yml, a compose file, or a folder that holds one
    topology: Option<String>,
    /// A resmoke suite, in place of a topology; a name needs --mongo-repo
    #[arg(long, value_name = "FILE_OR_NAME", conflicts_with = "topology")]
    suite: Option<String>,
}

impl NameArgs {
    fn wanted(&self) -> Wanted<'_> {
        let suite = self.suite.as_deref().map(Wanted::Suite);
        suite.or(self.topology.as_deref().map(Wanted::Topology)).unwrap_or(Wanted::Latest)
    }

    /// Where the bundle is, found without building or even reading the topology.
    pub fn folder(&self, workspace: &Workspace) -> Result<PathBuf> {
        let (catalog, wanted) = (&workspace.catalog, self.wanted());
        let path = match (workspace.find_record(wanted)?, wanted) {
            (Some(record), _) => record.bundle_path(),
            (None, Wanted::Topology(path)) if catalog.root().join(path).join(LEDGER_FILE).exists() => path.into(),
            (None, _) => {
                PathBuf::from("build").join(wanted.source(catalog)?.ok_or_else(build::nothing_built)?.name(catalog))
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

    pub async fn build(&self, workspace: &Workspace) -> Result<Build> {
        recorded_or_new(self.name.wanted(), &self.options, workspace).await
    }
}

/// The recorded build, unless options were given: then a new one with exactly those.
pub async fn recorded_or_new(wanted: Wanted<'_>, options: &PlanOptions, workspace: &Workspace) -> Result<Build> {
    if *options == PlanOptions::default() {
        return workspace.current_build(wanted).await;
    }
    let (source, earlier) = match workspace.find_record(wanted)? {
        Some(record) => (record.source, record.options),
        None => (wanted.source(&workspace.catalog)?.ok_or_else(build::nothing_built)?, BuildOptions::default()),
    };
    // Dropping the earlier build's options quietly could put stock binaries in place of someone's own.
    if earlier.plan != PlanOptions::default() && earlier.plan != *options {
        return Err(Error::input(format!("{source} was built with other options"))
            .help("run `topo build` with all that you want, then this without any"));
    }
    workspace.build(source, BuildOptions { plan: options.clone(), ..earlier }).await
}
