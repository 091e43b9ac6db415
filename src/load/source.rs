//! What a `TOPOLOGY` argument refers to.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::catalog::{Catalog, DataFolder, Folder};
use crate::base::error::{Context, Error, Result};
use crate::base::files::shown;
use crate::base::yaml::Document;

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

/// A source, found and parsed.
pub struct Opened {
    pub name: String,
    pub folder: Folder,
    pub document: Document,
}

impl Opened {
    /// The file's name decides if it can, and otherwise its keys do.
    pub fn is_compose(&self) -> bool {
        let (_, file) = crate::base::tree::split(&self.document.file);
        !file.starts_with("topology.")
            && (file.contains("compose") || super::compose_file::looks_like_compose(&self.document.value))
    }
}

impl Source {
    pub fn resolve(argument: &str, catalog: &Catalog) -> Result<Self> {
        let path = catalog.root().join(argument);
        let looks_like_path = argument.contains('/') || argument.ends_with(".yml") || argument.ends_with(".yaml");
        if catalog.find(DataFolder::Topologies, argument).is_some() || !(path.exists() || looks_like_path) {
            return catalog.require(DataFolder::Topologies, argument).map(|_| Self::Name(argument.to_owned()));
        }
        let mut path = path.canonicalize().or_input(format_args!("cannot read {argument}"))?;
        if path.is_dir() {
            path = path.join(file_in(&Folder::Disk(path.clone()))?);
        }
        let folder = path.parent().unwrap_or(&path);
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let entry =
            catalog.find(DataFolder::Topologies, &folder_name).filter(|entry| *entry == Folder::Disk(folder.into()));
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

    /// `catalog`, with the recipes and templates that lie beside this source.
    pub fn catalog(&self, catalog: &Catalog) -> Result<Catalog> {
        match self {
            Self::Suite(_) => Ok(catalog.clone()),
            _ => Ok(catalog.beside(&self.open(catalog)?.folder)),
        }
    }

    pub fn open(&self, catalog: &Catalog) -> Result<Opened> {
        let (folder, file) = match self {
            Self::Suite(_) => return Err(Error::input("a suite is not a topology file")),
            Self::Name(name) => {
                let folder = catalog.require(DataFolder::Topologies, name)?;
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
