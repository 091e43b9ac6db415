//! Finds the working folder from anywhere inside it, as git and cargo find theirs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::environment::variable;
use super::files::LEDGER_FILE;

/// A folder that holds one of these is a working folder.
const MARKS: [&str; 3] = [".topo", "topo.yml", "topologies"];
/// So is one that holds one of these, unless they lie beside a setup's file or in a bundle.
const DATA_FOLDERS: [&str; 2] = ["base_images", "test_composer"];
const SETUP_FILES: [&str; 6] =
    ["topology.yml", "topology.yaml", "compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
/// The top of a repository, or of a build tool's output, such as cargo's `target/`.
const BOUNDARIES: [&str; 2] = [".git", "CACHEDIR.TAG"];
const WRITABLE_BY_ALL: u32 = 0o002;

/// The nearest working folder at or above `here`, or else `here` itself.
pub fn working_folder(here: &Path) -> PathBuf {
    let owner = here.metadata().map(|metadata| metadata.uid()).ok();
    let home = variable("HOME").and_then(|home| Path::new(&home).canonicalize().ok());
    // Settings can let a run reach this machine, so they are never taken from a folder that others control.
    let is_trusted = |folder: &Path| {
        folder.metadata().is_ok_and(|it| Some(it.uid()) == owner && it.mode() & WRITABLE_BY_ALL == 0)
            && Some(folder) != home.as_deref()
            && folder.parent().is_some()
    };
    for folder in here.ancestors() {
        if folder == here || is_trusted(folder) {
            if let Some(found) = owner_of_bundle(folder) {
                return found;
            }
            if holds(folder, &MARKS) || (holds(folder, &DATA_FOLDERS) && !holds(folder, &SETUP_FILES)) {
                return folder.to_owned();
            }
        }
        if holds(folder, &BOUNDARIES) {
            break;
        }
    }
    here.to_owned()
}

/// The bundle that `here` is in, or else the folder of a setup that lies below the working folder.
pub fn enclosing_setup(here: &Path, working_folder: &Path) -> Option<PathBuf> {
    let folders = || here.ancestors().take_while(|folder| *folder != working_folder);
    let bundle = folders().find(|folder| holds(folder, &[LEDGER_FILE]));
    bundle.or_else(|| folders().find(|folder| holds(folder, &SETUP_FILES))).map(Path::to_owned)
}

/// A bundle that was written outside its working folder names it.
fn owner_of_bundle(folder: &Path) -> Option<PathBuf> {
    let ledger: serde_json::Value = serde_json::from_slice(&std::fs::read(folder.join(LEDGER_FILE)).ok()?).ok()?;
    Some(PathBuf::from(ledger["working_folder"].as_str()?)).filter(|found| holds(found, &MARKS))
}

fn holds(folder: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| folder.join(name).exists())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_search_passes_setups_and_stops_at_a_repository_or_a_folder_that_anyone_can_write() {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| top.path().join(path);
        for folder in [
            "p/.topo",
            "p/topologies/a/test_composer/t",
            "p/topologies/a/topology.yml",
            "p/own/base_images/x",
            "p/clone/.git",
            "p/clone/src",
            "p/target/CACHEDIR.TAG",
            "p/target/tmp",
            "shared/topo.yml",
            "shared/mine",
        ] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        fs::set_permissions(at("shared"), fs::Permissions::from_mode(0o1777)).unwrap();
        for (here, expected) in [
            ("p", "p"),
            ("p/topologies/a/test_composer/t", "p"),
            ("p/own/base_images/x", "p/own"),
            ("p/clone/src", "p/clone/src"),
            ("p/target/tmp", "p/target/tmp"),
            ("shared/mine", "shared/mine"),
            ("shared", "shared"),
        ] {
            assert_eq!(working_folder(&at(here)), at(expected), "{here}");
        }
        assert_eq!(enclosing_setup(&at("p/topologies/a/test_composer/t"), &at("p")), Some(at("p/topologies/a")));
        assert_eq!(enclosing_setup(&at("p/topologies"), &at("p")), None);
    }
}
