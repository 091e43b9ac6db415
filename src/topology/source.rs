//! What a `TOPOLOGY` argument refers to, and the options that change what it builds.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Folder, Shelf};
use crate::error::{Context, Error, Result};
use crate::files::shown;
use crate::yaml::Document;

pub const TOPOLOGY_FILE: &str = "topology.yml";
/// What a folder may hold, in order of preference.
const FILE_NAMES: [&str; 6] =
    [TOPOLOGY_FILE, "topology.yaml", "compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// An entry of `topologies/`.
    Name(String),
    /// Relative to the working folder if it lies there.
    File(PathBuf),
    /// A resmoke suite's name in a checkout, or its path.
    Suite(String),
}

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

/// A source, found and parsed.
pub struct Opened {
    pub name: String,
    pub folder: Folder,
    pub document: Document,
}

impl Opened {
    /// The file's name decides if it can, and otherwise its keys do.
    pub fn is_compose(&self) -> bool {
        let (_, file) = crate::tree::split(&self.document.file);
        !file.starts_with("topology.")
            && (file.contains("compose") || super::compose_file::looks_like_compose(&self.document.value))
    }
}

impl Source {
    pub fn resolve(argument: &str, catalog: &Catalog) -> Result<Self> {
        let path = catalog.root().join(argument);
        let looks_like_path = argument.contains('/') || argument.ends_with(".yml") || argument.ends_with(".yaml");
        if catalog.find(Shelf::Topologies, argument).is_some() || !(path.exists() || looks_like_path) {
            return catalog.require(Shelf::Topologies, argument).map(|_| Self::Name(argument.to_owned()));
        }
        let mut path = path.canonicalize().or_input(format_args!("cannot read {argument}"))?;
        if path.is_dir() {
            path = path.join(file_in(&Folder::Disk(path.clone()))?);
        }
        let folder = path.parent().unwrap_or(&path);
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let entry = catalog.find(Shelf::Topologies, &folder_name).filter(|entry| *entry == Folder::Disk(folder.into()));
        Ok(match entry {
            Some(entry) if file_in(&entry).is_ok_and(|file| path.ends_with(&file)) => Self::Name(folder_name.into()),
            _ => Self::File(path.strip_prefix(catalog.root()).unwrap_or(&path).to_owned()),
        })
    }

    /// Names the bundle, the config image and the build record.
    pub fn name(&self, catalog: &Catalog) -> String {
        match self {
            Self::Name(name) => image_name(name),
            Self::Suite(suite) => image_name(&Path::new(suite).file_stem().unwrap_or_default().to_string_lossy()),
            Self::File(path) => {
                let path = catalog.root().join(path);
                let [folder, stem] = [path.parent().and_then(Path::file_name), path.file_stem()]
                    .map(|part| part.unwrap_or_default().to_string_lossy());
                // In `etcd/docker-compose-3-node.yml`, what tells it apart is `etcd` and `-3-node`.
                let rest = ["topology", "docker-compose", "compose"].iter().find_map(|usual| stem.strip_prefix(usual));
                match rest.filter(|rest| !rest.starts_with(char::is_alphanumeric)) {
                    Some(rest) => image_name(&format!("{folder}{rest}")),
                    None => image_name(&stem),
                }
            }
        }
    }

    pub fn open(&self, catalog: &Catalog) -> Result<Opened> {
        let (folder, file) = match self {
            Self::Suite(_) => return Err(Error::input("a suite is not a topology file")),
            Self::Name(name) => {
                let folder = catalog.require(Shelf::Topologies, name)?;
                let file = file_in(&folder)?;
                (folder, file)
            }
            Self::File(path) => {
                let path = catalog.root().join(path);
                let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                (Folder::Disk(path.parent().unwrap_or(&path).to_owned()), file)
            }
        };
        Ok(Opened { name: self.name(catalog), document: folder.document(&file)?, folder })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Suite(suite) => write!(f, "--suite {suite}"),
            Self::File(path) => f.write_str(&shown(path)),
        }
    }
}

fn file_in(folder: &Folder) -> Result<String> {
    if let Some(name) = FILE_NAMES.into_iter().find(|name| folder.has(name)) {
        return Ok(name.to_owned());
    }
    let entries = if let Folder::Disk(path) = folder { path.read_dir().ok() } else { None };
    let names = entries.into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut others: Vec<String> =
        names.filter(|name| name.contains("compose") && (name.ends_with(".yml") || name.ends_with(".yaml"))).collect();
    others.sort();
    let label = folder.label("");
    let label = label.trim_end_matches('/');
    match &others[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::input(format!("{label} holds no {TOPOLOGY_FILE} and no compose file"))),
        _ => Err(Error::input(format!("{label} holds several compose files"))
            .help(format!("name one of them: {}", others.join(", ")))),
    }
}

/// The nearest thing to `text` that is safe as an image name, a compose project and a folder.
pub fn image_name(text: &str) -> String {
    let mut name = String::new();
    for character in text.to_ascii_lowercase().chars().take(200) {
        if character.is_ascii_alphanumeric() {
            name.push(character);
        } else if name.ends_with(|last: char| last.is_ascii_alphanumeric()) {
            name.push(if character == '_' { '_' } else { '-' });
        }
    }
    match name.trim_end_matches(['-', '_']) {
        "" => "topology".to_owned(),
        name => name.to_owned(),
    }
}
