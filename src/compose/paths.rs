//! The keys whose values are paths on the host.

use std::path::{Component, Path, PathBuf};

use super::volume::ShortVolume;
use super::{host, long_forms, text};
use crate::base::yaml::{Node, Origin};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Compose or the engine reads it when the services start.
    Run,
    /// The same, but its spelling tells it from the other env files of its service.
    EnvFile,
    /// It is read earlier, or never.
    Other,
}

/// Shows `change` each path in `model`, and replaces those for which it returns another.
pub fn rewrite(model: &mut Node, mut change: impl FnMut(&str, Purpose, &Origin) -> Option<String>) {
    let mut visit = |node: &mut Node, purpose: Purpose, span: fn(&str) -> Option<&str>| {
        let Some((whole, path)) = node.as_text().and_then(|whole| Some((whole, span(whole)?))) else { return };
        if let Some(changed) = change(path, purpose, &node.origin).filter(|changed| changed != path) {
            text::replace(node, changed + &whole[path.len()..]);
        }
    };
    for (_, service) in long_forms::services(model) {
        for (key, value) in service.entries_mut() {
            rewrite_key(key, value, &mut visit);
        }
    }
    for (section, resources) in model.entries_mut() {
        for (_, resource) in resources.entries_mut() {
            let path = match section {
                "configs" | "secrets" => resource.get_mut("file"),
                "volumes" if binds_a_folder(resource) => below(resource, &["driver_opts", "device"]),
                _ => None,
            };
            path.into_iter().for_each(|path| visit(path, Purpose::Run, whole));
        }
    }
}

/// `visit` also gets a function that finds the path at the start of the value.
fn rewrite_key(key: &str, value: &mut Node, visit: &mut impl FnMut(&mut Node, Purpose, fn(&str) -> Option<&str>)) {
    let (purpose, paths): (Purpose, Vec<&mut Node>) = match key {
        "env_file" => (Purpose::EnvFile, value.items_mut().filter_map(|item| own_or_below(item, "path")).collect()),
        "label_file" => (Purpose::Run, value.items_mut().collect()),
        "extends" => (Purpose::Other, value.get_mut("file").into_iter().collect()),
        "develop" => {
            let rules = value.get_mut("watch").into_iter().flat_map(Node::items_mut);
            (Purpose::Other, rules.filter_map(|rule| rule.get_mut("path")).collect())
        }
        "build" => {
            let paths = value.entries_mut().flat_map(|(key, inner)| match key {
                "context" => vec![inner],
                "additional_contexts" | "ssh" => inner.entries_mut().map(|(_, path)| path).collect(),
                _ => Vec::new(),
            });
            (Purpose::Other, paths.filter(|path| !path.as_text().is_some_and(is_remote)).collect())
        }
        "volumes" => {
            let (binds, others): (Vec<_>, Vec<_>) =
                value.items_mut().partition(|entry| entry.text_at("type") == Some("bind"));
            others
                .into_iter()
                .for_each(|entry| visit(entry, Purpose::Run, |all| ShortVolume::parse(all).ok()?.host_path()));
            (Purpose::Run, binds.into_iter().filter_map(|entry| entry.get_mut("source")).collect())
        }
        _ => return,
    };
    paths.into_iter().for_each(|path| visit(path, purpose, whole));
}

fn whole(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn below<'a>(node: &'a mut Node, keys: &[&str]) -> Option<&'a mut Node> {
    keys.iter().try_fold(node, |node, key| node.get_mut(key))
}

fn own_or_below<'a>(node: &'a mut Node, key: &str) -> Option<&'a mut Node> {
    if node.is_map() { node.get_mut(key) } else { Some(node) }
}

fn binds_a_folder(volume: &Node) -> bool {
    volume.text_at("driver") == Some("local")
        && volume.get("driver_opts").is_some_and(|options| options.text_at("o") == Some("bind"))
}

pub fn is_remote(path: &str) -> bool {
    path.contains("://") || ["git@", "github.com/", "service:"].iter().any(|start| path.starts_with(start))
}

/// Makes the relative paths of a model that was written in `from` lead to the same places from `to`.
pub fn rebase(model: &mut Node, from: &Path, to: &Path) {
    rewrite(model, |path, purpose, _| {
        (!host::is_absolute(path)).then(|| spelling(&way(to, &joined(from, path)), purpose))
    });
}

/// A mount's source would be a volume's name without its leading dot.
pub fn spelling(relative: &Path, purpose: Purpose) -> String {
    match relative.to_string_lossy() {
        path if path.is_empty() => ".".to_owned(),
        path if relative.starts_with("..") || purpose == Purpose::EnvFile => path.into_owned(),
        path => format!("./{path}"),
    }
}

/// As Compose joins them: `..` undoes the name before it, even if that is a link.
pub fn joined(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    crate::base::files::without_parent_steps(&folder.join(path))
}

/// The relative path from one absolute path to another.
pub fn way(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}
