//! The arguments that name a topology, shared by the commands that take one.

use std::path::PathBuf;

use crate::build::{Build, LEDGER_FILE, Workspace};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::topology::{PlanOptions, Source};

/// A topology to read, and what to change in it.
#[derive(clap::Args)]
pub struct SourceArgs {
    /// A name from `topo list`, a topology.yml, a compose file, or a folder that holds one
    topology: String,
    /// Use this conda-forge MongoDB release, such as 7.0, in place of the topology's
    #[arg(long, value_name = "VERSION")]
    mongo_version: Option<String>,
    /// Take mongod, mongos and mongo from this folder, or from its bin/
    #[arg(long, value_name = "DIR")]
    mongo_bin: Option<PathBuf>,
    /// Use this test template in place of the topology's; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    test_composer: Vec<String>,
    /// Put this file, or this folder's content, in the config image's /debug; may be repeated
    #[arg(long, value_name = "PATH")]
    debug_symbols: Vec<PathBuf>,
    /// Put this file in the service images as /usr/lib/libvoidstar.so
    #[arg(long, value_name = "FILE")]
    libvoidstar: Option<PathBuf>,
    /// Put a file or folder in the config image at this path; may be repeated
    #[arg(long, value_name = "TARGET=SOURCE")]
    add_file: Vec<String>,
    /// Accept a lint rule's findings, everywhere or for one service; may be repeated
    #[arg(long, value_name = "RULE[:SERVICE]", value_delimiter = ',')]
    lint_ignore: Vec<String>,
}

impl SourceArgs {
    pub fn resolve(self, catalog: &Catalog) -> Result<(Source, PlanOptions)> {
        let Self {
            topology,
            mongo_version,
            mongo_bin,
            test_composer,
            debug_symbols,
            libvoidstar,
            add_file,
            lint_ignore,
        } = self;
        let options =
            PlanOptions { mongo_version, mongo_bin, debug_symbols, libvoidstar, test_composer, add_file, lint_ignore };
        Ok((Source::resolve(&topology, catalog)?, options))
    }
}

/// A build to use.
#[derive(clap::Args)]
pub struct BuiltArgs {
    /// A name, a topology file or a bundle folder; the default is the latest build here
    topology: Option<String>,
}

impl BuiltArgs {
    pub async fn build(&self, workspace: &Workspace) -> Result<Build> {
        workspace.current_build(self.topology.as_deref()).await
    }

    /// Where the bundle is, found without building or even reading the topology.
    pub fn folder(&self, workspace: &Workspace) -> Result<PathBuf> {
        let catalog = &workspace.catalog;
        let path = match (workspace.find_record(self.topology.as_deref())?, &self.topology) {
            (Some(record), _) => record.bundle_path(),
            (None, Some(argument)) if catalog.root().join(argument).join(LEDGER_FILE).exists() => argument.into(),
            (None, Some(argument)) => PathBuf::from("build").join(Source::resolve(argument, catalog)?.name(catalog)),
            (None, None) => return Err(crate::build::nothing_built()),
        };
        Ok(catalog.root().join(path))
    }
}
