//! The programs, libraries and links in a layer. Cached with the layer, an index answers
//! questions about an image without unpacking it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::elf::Elf;
use crate::base::error::Result;
use crate::base::tree::{self, Access, Content, Entry, Tree};

/// The kernel's own limit.
const MAX_LINKS_FOLLOWED: usize = 40;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Node {
    Link(String),
    Elf(Elf),
    /// A program or library that was not looked into.
    Opaque,
    /// A folder whose owner or mode later layers must not reset.
    Folder(Access),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Index(pub BTreeMap<String, Node>);

pub fn is_library(path: &str) -> bool {
    let (_, name) = tree::split(path);
    name.ends_with(".so") || name.contains(".so.")
}

impl Index {
    pub fn of(tree: &Tree) -> Result<Self> {
        let nodes = tree.iter().filter_map(|(path, entry)| {
            let node = match entry {
                Entry::Link(target) => Node::Link(target.clone()),
                Entry::Folder(access) if *access != Access::ORDINARY => Node::Folder(*access),
                Entry::File { content, executable } if *executable || is_library(path) => match content {
                    Content::Disk { path, .. } => Elf::read(path).map_or(Node::Opaque, Node::Elf),
                    Content::Memory(_) => Node::Opaque,
                },
                _ => return None,
            };
            Some((path.to_owned(), node))
        });
        Ok(Self(nodes.collect()))
    }

    /// Lays `upper` over this index, as a later layer.
    pub fn overlay(&mut self, upper: Self) {
        self.0.extend(upper.0);
    }

    /// `path` with every link followed, as it would be inside the image.
    pub fn resolve(&self, path: &str) -> String {
        let mut resolved = String::new();
        let mut remaining: Vec<&str> = path.rsplit('/').collect();
        let mut links_followed = 0;
        while let Some(name) = remaining.pop() {
            match name {
                "" | "." => {}
                ".." => resolved.truncate(tree::split(&resolved).0.len()),
                _ => {
                    let next = tree::join(&resolved, name);
                    match self.0.get(&next) {
                        Some(Node::Link(target)) if links_followed < MAX_LINKS_FOLLOWED => {
                            links_followed += 1;
                            if target.starts_with('/') {
                                resolved.clear();
                            }
                            remaining.extend(target.rsplit('/'));
                        }
                        _ => resolved = next,
                    }
                }
            }
        }
        resolved
    }

    /// The program or library that `path` leads to, with its real path.
    pub fn find(&self, path: &str) -> Option<(&str, &Node)> {
        let (path, node) = self.0.get_key_value(&self.resolve(path))?;
        matches!(node, Node::Elf(_) | Node::Opaque).then_some((path, node))
    }

    /// `tree` as it must be to lie on this index without harm. A folder entry in a layer would
    /// replace a link of that name, such as Debian's `/bin`, and reset the mode of `/tmp`.
    pub fn fit(&self, tree: Tree) -> Tree {
        let place = |(path, entry): (String, Entry)| match (&entry, tree::split(&path)) {
            (Entry::Folder(_), _) => (self.resolve(&path), entry),
            (_, (folder, name)) => (tree::join(&self.resolve(folder), name), entry),
        };
        let placed: Tree = tree.into_iter().map(place).collect();
        let keep_access = |(path, entry): (String, Entry)| match (&entry, self.0.get(&path)) {
            (Entry::Folder(_), Some(Node::Folder(access))) => (path, Entry::Folder(*access)),
            _ => (path, entry),
        };
        placed.into_iter().map(keep_access).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_layer_keeps_the_links_and_folders_below_it() {
        let base = [
            ("bin", Entry::Link("usr/bin".into())),
            ("loop", Entry::Link("/loop".into())),
            ("tmp", Entry::Folder(Access::SHARED)),
        ];
        let index = Index::of(&base.into_iter().collect()).unwrap();
        let fitted = index.fit([("bin/a", Entry::script("")), ("tmp/b", Entry::text(""))].into_iter().collect());
        let listing: Vec<_> = fitted.iter().map(|(path, entry)| (path, entry.mode())).collect();
        assert_eq!(
            listing,
            [("tmp", 0o1777), ("tmp/b", 0o644), ("usr", 0o755), ("usr/bin", 0o755), ("usr/bin/a", 0o755)]
        );
        assert_eq!(index.resolve("/bin/../../../lib"), "lib");
        assert!(index.find("loop").is_none());
    }
}
