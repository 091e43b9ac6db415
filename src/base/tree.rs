//! A file tree as a value: what bundles and image layers are made from.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use walkdir::WalkDir;

use super::error::{Context, Error, Result};
use super::fence::Fence;
use super::files::{self, shown};

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Memory(Bytes),
    /// Left on disk until it is needed, because it may be gigabytes.
    Disk {
        path: PathBuf,
        size: u64,
    },
}

impl Content {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk { size, .. } => *size,
        }
    }

    pub fn open(&self) -> Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
            Self::Disk { path, .. } => {
                Box::new(File::open(path).or_input(format_args!("cannot read {}", shown(path)))?)
            }
        })
    }

    /// The first `limit` bytes.
    pub fn head(&self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open()?.take(limit).read_to_end(&mut bytes).or_input("cannot read a file")?;
        Ok(bytes)
    }
}

/// Of a file's mode only the run bit is kept, so that the umask never reaches a digest.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Folder(Access),
    File { content: Content, executable: bool },
    Link(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Access {
    pub mode: u32,
    pub user: u64,
    pub group: u64,
}

impl Access {
    pub const ORDINARY: Self = Self { mode: 0o755, user: 0, group: 0 };
    pub const SHARED: Self = Self { mode: 0o1777, ..Self::ORDINARY };
}

impl Entry {
    pub const FOLDER: Self = Self::Folder(Access::ORDINARY);

    pub fn text(text: impl Into<Bytes>) -> Self {
        Self::File { content: Content::Memory(text.into()), executable: false }
    }

    pub fn script(text: impl Into<Bytes>) -> Self {
        Self::File { content: Content::Memory(text.into()), executable: true }
    }

    pub fn mode(&self) -> u32 {
        match self {
            Self::Folder(access) => access.mode,
            Self::File { executable: true, .. } => 0o755,
            Self::File { executable: false, .. } => 0o644,
            Self::Link(_) => 0o777,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File { content, .. } => content.size(),
            _ => 0,
        }
    }

    pub fn from_disk(path: &Path, metadata: &Metadata) -> io::Result<Self> {
        if metadata.is_dir() {
            Ok(Self::FOLDER)
        } else if metadata.is_symlink() {
            Ok(Self::Link(utf8(&fs::read_link(path)?)?.to_owned()))
        } else if metadata.is_file() {
            let content = Content::Disk { path: path.to_owned(), size: metadata.len() };
            Ok(Self::File { content, executable: metadata.permissions().mode() & 0o100 != 0 })
        } else {
            Err(io::Error::other("it is not a file, a folder or a link"))
        }
    }

    /// Creates the entry at `path`, replacing any file there.
    pub fn write(&self, path: &Path) -> Result<()> {
        let attempt = format_args!("cannot create {}", path.display());
        match self {
            Self::Folder(_) if path.is_dir() => Ok(()),
            Self::Folder(access) => fs::create_dir_all(path)
                .and_then(|()| fs::set_permissions(path, Permissions::from_mode(access.mode)))
                .or_environment(attempt),
            Self::File { content, .. } => files::write_atomically(path, content.open()?, self.mode()),
            Self::Link(target) => {
                let _ = fs::remove_file(path);
                symlink(target, path).or_environment(attempt)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Links<'a> {
    Keep,
    Follow,
    /// A link that leads out is an error.
    FollowWithin(&'a Fence),
}

/// Paths are relative and `/`-separated. Every parent is present and sorts before its children.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree(BTreeMap<String, Entry>);

impl Tree {
    /// Reads the file or folder at `source` as the entry `at`. A folder may go at the root, `""`.
    pub fn read(source: &Path, at: &str, links: Links) -> Result<Self> {
        Self::read_filtered(source, at, links, |_| true)
    }

    /// Like [`Tree::read`], skipping whatever `keep` rejects by its path below `source`.
    pub fn read_filtered(source: &Path, at: &str, links: Links, keep: impl Fn(&Path) -> bool) -> Result<Self> {
        let unreadable = |path: &Path| format!("cannot read {}", shown(path));
        let root = fs::canonicalize(source).or_input(unreadable(source))?;
        let below = |path: &Path| path.strip_prefix(&root).unwrap_or(path).to_owned();
        let walk = WalkDir::new(&root).follow_links(!matches!(links, Links::Keep)).into_iter();
        let mut tree = Self::default();
        for found in walk.filter_entry(|found| found.depth() == 0 || keep(&below(found.path()))) {
            let found = found.or_input(unreadable(source))?;
            let path = found.path();
            if let Links::FollowWithin(fence) = links
                && (found.depth() == 0 || found.path_is_symlink())
            {
                fence.check(&source.join(below(path)).components().collect::<PathBuf>())?;
            }
            let read = || -> io::Result<_> {
                let metadata = match links {
                    Links::Keep => fs::symlink_metadata(path)?,
                    Links::Follow | Links::FollowWithin(_) => fs::metadata(path)?,
                };
                Ok((join(at, utf8(&below(path))?), Entry::from_disk(path, &metadata)?))
            };
            let (name, entry) = read().or_input(unreadable(path))?;
            if name.is_empty() && entry != Entry::FOLDER {
                return Err(Error::input(format!("{} is not a folder", shown(source))));
            }
            tree.insert(name, entry);
        }
        Ok(tree)
    }

    pub fn insert(&mut self, path: impl Into<String>, entry: Entry) {
        let path = path.into();
        for parent in parents(&path) {
            if self.0.contains_key(parent) {
                break;
            }
            self.0.insert(parent.to_owned(), Entry::FOLDER);
        }
        if !path.is_empty() {
            self.0.insert(path, entry);
        }
    }

    /// Adds `other` below `at`. Its entries win.
    pub fn graft(&mut self, at: &str, other: Self) {
        for (path, entry) in other {
            self.insert(join(at, &path), entry);
        }
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        self.0.get(path)
    }

    /// The link that is at `path`, or that lies on the way to it.
    pub fn link_on<'a>(&self, path: &'a str) -> Option<&'a str> {
        [path].into_iter().chain(parents(path)).find(|step| matches!(self.get(step), Some(Entry::Link(_))))
    }

    /// Takes out a file or a link.
    pub fn remove(&mut self, path: &str) -> Option<Entry> {
        self.0.remove(path)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.0.iter().map(|(path, entry)| (path.as_str(), entry))
    }

    /// Everything inside `folder`, by its path from there.
    pub fn below<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.0.range(prefix.clone()..).map_while(move |(path, entry)| Some((path.strip_prefix(&prefix)?, entry)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn size(&self) -> u64 {
        self.0.values().map(Entry::size).sum()
    }

    /// Creates the tree in a folder that is new.
    pub fn write(&self, folder: &Path) -> Result<()> {
        files::create_folder(folder)?;
        self.iter().try_for_each(|(path, entry)| entry.write(&folder.join(path)))
    }
}

impl IntoIterator for Tree {
    type Item = (String, Entry);
    type IntoIter = std::collections::btree_map::IntoIter<String, Entry>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<P: Into<String>> FromIterator<(P, Entry)> for Tree {
    fn from_iter<I: IntoIterator<Item = (P, Entry)>>(entries: I) -> Self {
        let mut tree = Self::default();
        entries.into_iter().for_each(|(path, entry)| tree.insert(path, entry));
        tree
    }
}

fn utf8(path: &Path) -> io::Result<&str> {
    path.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8"))
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// A path's folder and its last name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The folders that hold `path`, nearest first.
pub fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}

/// If one path lies in the other: the way from `a` down to `b`, and the way from `b` down to `a`.
/// At least one of the two is empty.
pub fn overlap<'a>(a: &'a str, b: &'a str) -> Option<(&'a str, &'a str)> {
    let way_down = |from: &str, to: &'a str| Path::new(to).strip_prefix(from).ok()?.to_str();
    way_down(a, b).map(|way| (way, "")).or_else(|| way_down(b, a).map(|way| ("", way)))
}

/// `path` as a tree path, or `None` if it climbs out of the root.
pub fn normalise(path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()?),
            _ => names.push(name),
        }
    }
    Some(names.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_come_first_and_below_skips_lookalikes() {
        let tree: Tree = ["a/b/c", "a-b", "ab/c"].into_iter().map(|path| (path, Entry::text(""))).collect();
        let paths: Vec<_> = tree.iter().map(|(path, _)| path).collect();
        assert_eq!(paths, ["a", "a-b", "a/b", "a/b/c", "ab", "ab/c"]);
        assert_eq!(tree.below("a").map(|(path, _)| path).collect::<Vec<_>>(), ["b", "b/c"]);
    }

    #[test]
    fn paths_cannot_climb_out() {
        assert_eq!(normalise("/opt/./a/../b/").as_deref(), Some("opt/b"));
        assert_eq!(normalise("a/../../b"), None);
    }
}
