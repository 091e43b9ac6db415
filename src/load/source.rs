//! What a `TOPOLOGY` argument refers to.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::catalog::{Catalog, DataFolder, Folder};
use crate::base::error::{Context, Error, Result};
use crate::base::files::{shown, without_parent_steps};
use crate::base::shell::quote;
use crate::base::yaml::{self, Dialect, Document};
use crate::compose::{self, Project};

pub const TOPOLOGY_FILE: &str = "topology.yml";
const TOPOLOGY_FILES: [&str; 2] = [TOPOLOGY_FILE, "topology.yaml"];

/// Paths are relative to the working folder if they lie there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// An entry of `topologies/`.
    Name(String),
    File(PathBuf),
    /// Whichever compose files Compose would read there.
    Folder(PathBuf),
    /// Compose files, each laid over those before it.
    Files(Vec<PathBuf>),
    /// A resmoke suite's name in a checkout, or its path.
    Suite(String),
}

/// The files that a source stands for now.
pub enum Located {
    Topology { folder: Folder, file: String },
    Compose { files: Vec<PathBuf>, started_in: Option<PathBuf> },
}

/// A topology file, found and parsed.
pub struct Opened {
    pub name: String,
    pub folder: Folder,
    pub document: Document,
}

impl Located {
    pub fn folder(&self) -> Folder {
        match self {
            Self::Topology { folder, .. } => folder.clone(),
            Self::Compose { files, .. } => Folder::Disk(parent(&files[0])),
        }
    }

    /// For a compose setup, what all its files say together.
    pub fn document(&self) -> Result<Document> {
        match self {
            Self::Topology { folder, file } => folder.document(file),
            Self::Compose { files, started_in } => Ok(Project::load(files, started_in.as_deref())?.document),
        }
    }

    pub fn files(&self) -> Vec<String> {
        match self {
            Self::Topology { folder, file } => vec![folder.label(file)],
            Self::Compose { files, .. } => files.iter().map(|file| shown(file)).collect(),
        }
    }
}

impl Source {
    pub fn resolve(argument: &str, catalog: &Catalog) -> Result<Self> {
        let path = catalog.named_path(argument);
        let looks_like_path = argument.contains('/') || argument.ends_with(".yml") || argument.ends_with(".yaml");
        if catalog.find(DataFolder::Topologies, argument).is_some() || !(path.exists() || looks_like_path) {
            return catalog.require(DataFolder::Topologies, argument).map(|_| Self::Name(argument.to_owned()));
        }
        let path = path.canonicalize().or_input(format_args!("cannot read {argument}"))?;
        let (folder, source) = match path.is_dir().then(|| in_folder(Folder::Disk(path.clone()))).transpose()? {
            Some(Located::Topology { file, .. }) => (path.clone(), Self::File(stored(&path.join(file), catalog))),
            Some(Located::Compose { .. }) => (path.clone(), Self::Folder(stored(&path, catalog))),
            None => (parent(&path), Self::File(stored(&path, catalog))),
        };
        let entry = Self::Name(folder.file_name().unwrap_or_default().to_string_lossy().into());
        Ok(if entry.is_same_as(&source, catalog) { entry } else { source })
    }

    /// As Compose's `--file` takes them.
    pub fn of_files(arguments: &[PathBuf], catalog: &Catalog) -> Result<Self> {
        let find = |argument: &PathBuf| {
            let path = catalog.named_path(argument).canonicalize();
            Ok(stored(&path.or_input(format_args!("cannot read {}", argument.display()))?, catalog))
        };
        Ok(Self::Files(arguments.iter().map(find).collect::<Result<_>>()?))
    }

    pub fn locate(&self, catalog: &Catalog) -> Result<Located> {
        let absolute = |path: &PathBuf| without_parent_steps(&catalog.root().join(path));
        match self {
            Self::Suite(_) => Err(Error::input("a suite is not a topology file")),
            Self::Name(name) => in_folder(catalog.require(DataFolder::Topologies, name)?),
            Self::Folder(path) => in_folder(Folder::Disk(absolute(path))),
            Self::Files(paths) => {
                Ok(Located::Compose { files: paths.iter().map(absolute).collect(), started_in: None })
            }
            Self::File(path) => {
                let (path, file) = (absolute(path), path.file_name().unwrap_or_default().to_string_lossy());
                let folder = Folder::Disk(parent(&path));
                Ok(if is_compose(&folder, &file) {
                    Located::Compose { files: vec![path], started_in: None }
                } else {
                    Located::Topology { folder, file: file.into() }
                })
            }
        }
    }

    /// Whether both stand for the same files, however they were named.
    pub fn is_same_as(&self, other: &Self, catalog: &Catalog) -> bool {
        let files = |source: &Self| Some(source.locate(catalog).ok()?.files());
        self == other || files(self).is_some_and(|own| Some(own) == files(other))
    }

    /// `catalog`, with the recipes and templates that lie beside this source.
    pub fn catalog(&self, catalog: &Catalog) -> Result<Catalog> {
        match self {
            Self::Suite(_) => Ok(catalog.clone()),
            _ => Ok(catalog.beside(&self.locate(catalog)?.folder())),
        }
    }
}

/// As it would be given on the command line.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Suite(suite) => write!(f, "--suite {suite}"),
            Self::Folder(path) if path.as_os_str().is_empty() => f.write_str("."),
            // A bare name might be a built-in topology's.
            Self::Folder(path) => write!(f, "{}/", shown(path)),
            Self::File(path) => f.write_str(&shown(path)),
            Self::Files(paths) => {
                let flags: Vec<String> = paths.iter().map(|path| format!("--file {}", quote(&shown(path)))).collect();
                f.write_str(&flags.join(" "))
            }
        }
    }
}

fn parent(path: &Path) -> PathBuf {
    path.parent().unwrap_or(path).to_owned()
}

fn stored(path: &Path, catalog: &Catalog) -> PathBuf {
    path.strip_prefix(catalog.root()).unwrap_or(path).to_owned()
}

/// The file's name decides if it can, and otherwise its keys do.
fn is_compose(folder: &Folder, file: &str) -> bool {
    let has_its_keys = || {
        let documents = folder.text(file).and_then(|text| yaml::parse(file, &text, Dialect::Usual)).unwrap_or_default();
        documents.iter().any(super::compose_file::looks_like_compose)
    };
    !file.starts_with("topology.") && (file.contains("compose") || has_its_keys())
}

fn in_folder(folder: Folder) -> Result<Located> {
    if let Some(file) = TOPOLOGY_FILES.into_iter().find(|file| folder.has(file)) {
        return Ok(Located::Topology { folder, file: file.into() });
    }
    let label = folder.label("");
    let label = label.trim_end_matches('/');
    let empty = || Error::input(format!("{label} holds no {TOPOLOGY_FILE} and no compose file"));
    let Folder::Disk(path) = &folder else { return Err(empty()) };
    let mut files = compose::files_in(path)?;
    if files.is_empty() {
        let names =
            path.read_dir().into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut others: Vec<String> = names
            .filter(|name| name.contains("compose") && (name.ends_with(".yml") || name.ends_with(".yaml")))
            .collect();
        others.sort();
        if others.len() > 1 {
            return Err(Error::input(format!("{label} holds several compose files"))
                .help(format!("name one of them, or several with --file: {}", others.join(", "))));
        }
        files.push(path.join(others.first().ok_or_else(empty)?));
    }
    Ok(Located::Compose { files, started_in: Some(path.clone()) })
}
