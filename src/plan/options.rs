//! The options that change what a source builds.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// These are flags of every command that builds, and part of the build record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "What to build")]
pub struct PlanOptions {
    /// Use this conda-forge MongoDB release, such as 7.0; with --mongo-bin, the version of those binaries
    #[arg(long, value_name = "VERSION")]
    pub mongo_version: Option<String>,
    /// Take mongod, mongos and mongo from this folder, or from its bin/
    #[arg(long, value_name = "DIR")]
    pub mongo_bin: Option<PathBuf>,
    /// Find --suite in this MongoDB checkout, and put its resmoke and tests in the workload
    #[arg(long, value_name = "DIR")]
    pub mongo_repo: Option<PathBuf>,
    /// resmoke's arguments, as one string; those that change the topology do so here too
    #[arg(long, value_name = "ARGUMENTS", allow_hyphen_values = true)]
    pub resmoke_args: Option<String>,
    /// Leave forming the suite's cluster to resmoke
    #[arg(long)]
    pub resmoke_forms: bool,
    /// Put this file, or this folder's content, in the config image's /debug; may be repeated
    #[arg(long, value_name = "PATH")]
    pub debug_symbols: Vec<PathBuf>,
    /// Put this file in the service images as /usr/lib/libvoidstar.so
    #[arg(long, value_name = "FILE")]
    pub libvoidstar: Option<PathBuf>,
    /// Run this service from this image reference; may be repeated
    #[arg(long, value_name = "SERVICE=REFERENCE")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub image: Vec<String>,
    /// Supply a program that an image asks for; may be repeated
    #[arg(long, value_name = "NAME=FILE")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub binary: Vec<String>,
    /// Use this version of a Python package that an image has; may be repeated
    #[arg(long, value_name = "NAME==VERSION")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pip: Vec<String>,
    /// Make this many of a service; may be repeated
    #[arg(long, value_name = "SERVICE=N")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub count: Vec<String>,
    /// Use this test template in place of the topology's; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub test_composer: Vec<String>,
    /// Put a file or folder in the config image at this path; may be repeated
    #[arg(long, value_name = "TARGET=SOURCE")]
    pub add_file: Vec<String>,
    /// Accept a lint rule's findings, everywhere or for one service, or one file's with shipped-secret:FILE; may be repeated
    #[arg(long, value_name = "RULE[:SERVICE]", value_delimiter = ',')]
    pub lint_ignore: Vec<String>,
}

impl PlanOptions {
    /// With each path that names a file of this machine converted.
    pub fn with_paths(mut self, convert: impl Fn(&Path) -> PathBuf) -> Self {
        let single = [&mut self.mongo_bin, &mut self.mongo_repo, &mut self.libvoidstar];
        for path in single.into_iter().flatten().chain(&mut self.debug_symbols) {
            *path = convert(path);
        }
        let pairs = self.binary.iter_mut().chain(&mut self.add_file).map(|pair| (pair, '='));
        let secrets = self.lint_ignore.iter_mut().filter(|entry| entry.starts_with("shipped-secret:"));
        for (pair, separator) in pairs.chain(secrets.map(|entry| (entry, ':'))) {
            if let Some((name, path)) = pair.split_once(separator) {
                *pair = format!("{name}{separator}{}", convert(path.as_ref()).display());
            }
        }
        self
    }

    /// A flag that was given and that only a suite can use.
    pub fn suite_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--mongo-repo", self.mongo_repo.is_some()),
            ("--resmoke-args", self.resmoke_args.is_some()),
            ("--resmoke-forms", self.resmoke_forms),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    /// A flag that was given and that only a MongoDB topology can use.
    pub fn mongodb_flag(&self) -> Option<&'static str> {
        self.mongo_bin.as_ref().map(|_| "--mongo-bin").or(self.mongo_version.as_ref().map(|_| "--mongo-version"))
    }
}
