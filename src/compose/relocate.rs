//! Gives a place in the bundle to files that cannot keep their own.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexMap;

use super::files::is_usual_name;
use super::paths::{self, Purpose};
use super::{ENV_FILE, host, text};
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::base::yaml::{Expanded, Node, Shape};

/// In the bundle, stands for the folder above.
const PARENT: &str = "_parent";
/// Holds a service's copy of a file whose name, at the top of a bundle, means something else.
const ASIDE: &str = "_aside";

/// A file that the bundle has at another path than the setup's folder does.
#[derive(Clone, Debug)]
pub struct Relocated {
    pub source: PathBuf,
    /// The folder of the compose file that names it.
    pub root: PathBuf,
}

/// Brings in what an included or extended file names in its own folder. `roots` has each file's folder.
/// Returns them by their paths in the bundle, and whether any path was changed.
pub fn relocate(
    model: &mut Node,
    folder: &Path,
    roots: &IndexMap<String, PathBuf>,
    moves_env_file: bool,
) -> Result<(BTreeMap<String, Relocated>, bool)> {
    let is_taken = |name: &str| {
        is_usual_name(name) || ["Dockerfile", ".dockerignore"].contains(&name) || (moves_env_file && name == ENV_FILE)
    };
    let (mut relocated, mut has_changed) = (BTreeMap::new(), false);
    paths::rewrite(model, |path, purpose, origin| {
        let root = roots.get(&*origin.file).filter(|_| purpose != Purpose::Other && !host::is_absolute(path))?;
        let source = paths::joined(folder, path);
        let way = paths::way(folder, &source);
        let place: PathBuf = if way.to_str().is_some_and(is_taken) {
            Path::new(ASIDE).join(&way)
        } else if way.starts_with("..") && source.starts_with(root) && !folder.starts_with(&source) {
            way.components()
                .map(|name| if name == Component::ParentDir { PARENT.as_ref() } else { name.as_os_str() })
                .collect()
        } else if path.starts_with("..") && !way.starts_with("..") {
            // It leaves the folder and comes back, by a name that the bundle's folder does not have.
            way.clone()
        } else {
            return None;
        };
        if place != way {
            relocated.insert(place.to_string_lossy().into_owned(), Relocated { source, root: root.clone() });
        }
        has_changed = true;
        Some(paths::spelling(&place, purpose))
    });
    match relocated.keys().filter_map(|path| path.split('/').next()).find(|top| folder.join(top).exists()) {
        Some(top) => {
            Err(Error::input(format!("the bundle needs the name {top}, and {} has it", shown(&folder.join(top))))
                .help("rename yours"))
        }
        None => Ok((relocated, has_changed)),
    }
}

/// `${PWD}/x` is `./x` in any folder, so the bundle may go on saying it.
pub fn resolve_own_folder(model: &mut Node) {
    let written = model.clone();
    paths::rewrite(model, |path, _, _| Some(format!(".{}", path.strip_prefix(host::PWD_MARK)?)));
    restore_templates(model, &written);
}

fn restore_templates(node: &mut Node, written: &Node) {
    if let Some(text) = node.as_text().filter(|text| Some(*text) != written.as_text()) {
        let (template, unset) = (text::template(written), text::unset_variables(written).to_vec());
        node.shape = Shape::Expanded(Expanded { text: text.to_owned(), template, unset }.into());
    }
    node.items_mut().zip(written.items()).for_each(|(item, written)| restore_templates(item, written));
    node.entries_mut().zip(written.entries()).for_each(|((_, value), (_, written))| restore_templates(value, written));
}
