//! Which files Compose reads when it is started in a folder.

use std::path::{Path, PathBuf};

use super::env_file::EnvFiles;
use super::{ENV_FILE, host, loader, paths};
use crate::base::error::Result;
use crate::base::files::{self, shown};

/// Both in Compose's order of preference.
const USUAL_NAMES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDE_NAMES: [&str; 4] =
    ["compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml"];
/// They choose the files, and a bundle has only its own.
pub const FILE_VARIABLES: [&str; 2] = ["COMPOSE_FILE", "COMPOSE_PATH_SEPARATOR"];

/// Those of `COMPOSE_FILE` in `.env`; or else the usual file and its override; or else none.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let variables = read_env_files([folder])?.variables;
    let [list, separator] = FILE_VARIABLES.map(|name| variables.get(name).filter(|value| !value.is_empty()));
    if let Some(list) = list {
        return Ok(list.split(separator.unwrap_or(":")).map(|name| paths::joined(folder, name)).collect());
    }
    let first = |names: [&str; 4]| names.into_iter().map(|name| folder.join(name)).find(|file| file.exists());
    Ok(first(USUAL_NAMES).into_iter().flat_map(|main| [Some(main), first(OVERRIDE_NAMES)]).flatten().collect())
}

/// The `.env` of each folder that has one. A later one wins.
pub fn read_env_files<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Result<EnvFiles> {
    let mut env_files = EnvFiles::below(host::variables());
    for folder in folders {
        let file = folder.join(ENV_FILE);
        if file.is_file() {
            loader::fence(folder).check(&file)?;
            env_files.read(&shown(&file), &files::read_text(&file)?)?;
        }
    }
    Ok(env_files)
}

/// Whether Compose would read a file of this name unasked.
pub fn is_usual_name(name: &str) -> bool {
    USUAL_NAMES.contains(&name) || OVERRIDE_NAMES.contains(&name)
}
