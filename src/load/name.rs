//! The name of a setup, which its bundle, config image and build record get.

use std::path::{Path, PathBuf};

use super::source::{Located, Source};
use crate::base::catalog::Catalog;
use crate::base::files::without_parent_steps;
use crate::compose;
use crate::oci::Digest;

/// Every project has folders like these, so they tell no setup from another.
const COMMON_FOLDERS: [&str; 13] = [
    "antithesis",
    "compose",
    "conf",
    "config",
    "configs",
    "deploy",
    "docker",
    "docker-compose",
    "e2e",
    "internal",
    "test",
    "testing",
    "tests",
];

impl Source {
    /// The name that it gets unless another setup has it.
    pub fn name(&self, catalog: &Catalog) -> String {
        self.names(catalog).swap_remove(0)
    }

    /// Its own name, and then others that say more and more.
    pub fn names(&self, catalog: &Catalog) -> Vec<String> {
        let (own, folders) = match (self, self.locate(catalog)) {
            (Self::Name(name), _) => (name.clone(), Vec::new()),
            (Self::Suite(suite), _) => (stem(Path::new(suite)), Vec::new()),
            (_, Ok(Located::Compose { files, started_in })) => compose_name(&files, started_in.as_deref()),
            (Self::File(path), _) => {
                let file = without_parent_steps(&catalog.root().join(path));
                let folder = file.parent().map(last_name).unwrap_or_default();
                (file_name(&file, &folder), telling_folders(&file))
            }
            (Self::Folder(path), _) => (last_name(&catalog.root().join(path)), Vec::new()),
            (Self::Files(_), _) => unreachable!("files are always located"),
        };
        let mut names = vec![image_name(&own)];
        for folder in folders.iter().map(|folder| image_name(folder)).take(3) {
            if !names[0].starts_with(&folder) {
                names.push(image_name(&format!("{folder}-{}", names[names.len() - 1])));
            }
        }
        names.push(format!("{}-{}", names[0], &Digest::of_value(self).hex()[..8]));
        names
    }
}

/// Also returns the folders that could say more.
fn compose_name(files: &[PathBuf], started_in: Option<&Path>) -> (String, Vec<String>) {
    let folders = telling_folders(&started_in.map_or(files[0].clone(), |folder| folder.join("file")));
    let by_place = || {
        let folder = folders.first().cloned().or_else(|| files[0].parent().map(last_name)).unwrap_or_default();
        match started_in.map(compose::files_in) {
            // Compose's own choice of files is the folder's one setup.
            Some(Ok(usual)) if !usual.is_empty() => folder,
            _ => {
                files[1..].iter().fold(file_name(&files[0], &folder), |name, file| match file_name(file, "").as_str() {
                    "" | ".override" => name,
                    more => format!("{name}-{more}"),
                })
            }
        }
    };
    (compose::name_in(files, started_in).unwrap_or_else(by_place), folders)
}

/// In `etcd/docker-compose-3-node.yml`, what tells it apart is `etcd` and `-3-node`.
fn file_name(file: &Path, folder: &str) -> String {
    let stem = stem(file);
    let rest = ["topology", "docker-compose", "compose"].iter().find_map(|usual| stem.strip_prefix(usual));
    rest.filter(|rest| !rest.starts_with(char::is_alphanumeric)).map_or(stem.clone(), |rest| format!("{folder}{rest}"))
}

/// The folders above `file`, nearest first, without the common ones. A repository's own name always tells.
fn telling_folders(file: &Path) -> Vec<String> {
    let tells = |folder: &&Path| {
        !COMMON_FOLDERS.contains(&image_name(&last_name(folder)).as_str()) || folder.join(".git").exists()
    };
    file.ancestors().skip(1).filter(tells).map(last_name).filter(|name| !name.is_empty()).collect()
}

fn last_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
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
