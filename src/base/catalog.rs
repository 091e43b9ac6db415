//! The data folders: embedded in the binary, and overridden entry by entry from the working folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

use super::error::{Error, Result};
use super::fence::Fence;
use super::tree::{self, Entry, Links, Tree};
use super::yaml::Document;
use super::{files, project};

static TOPOLOGIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/topologies");
static BASE_IMAGES: Dir = include_dir!("$CARGO_MANIFEST_DIR/base_images");
static TEST_COMPOSER: Dir = include_dir!("$CARGO_MANIFEST_DIR/test_composer");
static EVERGREEN: Dir = include_dir!("$CARGO_MANIFEST_DIR/evergreen");
static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

pub const MONGODB: &str = "mongodb";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DataFolder {
    Topologies,
    BaseImages,
    TestComposer,
}

impl DataFolder {
    pub fn folder_name(self) -> &'static str {
        match self {
            Self::Topologies => "topologies",
            Self::BaseImages => "base_images",
            Self::TestComposer => "test_composer",
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Topologies => "topology",
            Self::BaseImages => "base image",
            Self::TestComposer => "test template",
        }
    }

    fn embedded(self) -> &'static Dir<'static> {
        match self {
            Self::Topologies => &TOPOLOGIES,
            Self::BaseImages => &BASE_IMAGES,
            Self::TestComposer => &TEST_COMPOSER,
        }
    }

    /// The shared entries, and then those that lie beside a built-in topology.
    fn built_in_entries(self) -> impl Iterator<Item = (&'static str, Folder)> {
        let shared = self.embedded().dirs().map(move |dir| (self, dir));
        let beside =
            TOPOLOGIES.dirs().filter_map(move |topology| topology.get_dir(topology.path().join(self.folder_name())));
        let beside = beside.flat_map(Dir::dirs).map(|dir| (Self::Topologies, dir));
        shared
            .chain(beside)
            .filter_map(|(root, dir)| Some((dir.path().file_name()?.to_str()?, Folder::BuiltIn(root, dir))))
    }

    pub fn built_in(self) -> impl Iterator<Item = Folder> {
        self.built_in_entries().map(|(_, folder)| folder)
    }
}

#[derive(Clone)]
pub struct Catalog {
    root: PathBuf,
    /// Where the command was typed.
    here: PathBuf,
    /// The folder of the bundle or setup that `here` is in.
    enclosing: Option<String>,
    /// The folder of the topology that is being read, which may have data folders of its own.
    beside: Option<PathBuf>,
}

impl Catalog {
    pub fn new(working_folder: impl Into<PathBuf>) -> Self {
        let root = working_folder.into();
        Self { here: root.clone(), root, enclosing: None, beside: None }
    }

    /// That of the working folder which `here` is in.
    pub fn around(here: PathBuf) -> Self {
        let root = project::working_folder(&here);
        let enclosing = project::enclosing_setup(&here, &root).and_then(|folder| folder.to_str().map(str::to_owned));
        Self { root, here, enclosing, beside: None }
    }

    /// Also finds what lies beside the topology in `folder`, after the working folder's entries.
    pub fn beside(&self, folder: &Folder) -> Self {
        let beside = if let Folder::Disk(path) = folder { Some(path.clone()) } else { None };
        Self { beside, ..self.clone() }
    }

    fn own_folders(&self, data_folder: DataFolder) -> impl Iterator<Item = PathBuf> {
        [&self.root].into_iter().chain(&self.beside).map(move |folder| folder.join(data_folder.folder_name()))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn enclosing_setup(&self) -> Option<&str> {
        self.enclosing.as_deref()
    }

    /// What an argument names: from where it was typed or, if nothing is there, from the working folder.
    pub fn named_path(&self, argument: impl AsRef<Path>) -> PathBuf {
        let (near, far) = (self.here.join(&argument), self.root.join(&argument));
        if near.exists() || !far.exists() { near } else { far }
    }

    /// A path as it was typed, in the form that records keep: from the working folder.
    pub fn stored_path(&self, typed: &Path) -> PathBuf {
        if self.here == self.root || typed.is_absolute() {
            return typed.to_owned();
        }
        let path = files::without_parent_steps(&self.here.join(typed));
        match path.strip_prefix(&self.root) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            Ok(inside) => inside.to_owned(),
            Err(_) => path,
        }
    }

    /// A stored path, in a form that can be opened from here.
    pub fn usable_path(&self, stored: &Path) -> PathBuf {
        if self.here == self.root { stored.to_owned() } else { self.root.join(stored) }
    }

    /// Where the user's own entry of this name is, or would be.
    pub fn local_path(&self, data_folder: DataFolder, name: &str) -> PathBuf {
        self.root.join(data_folder.folder_name()).join(name)
    }

    pub fn find(&self, data_folder: DataFolder, name: &str) -> Option<Folder> {
        if name.is_empty() || name.starts_with('.') || name.contains('/') {
            return None;
        }
        // A lock alone only pins more packages for the built-in recipe.
        let is_entry = |path: &PathBuf| match data_folder {
            DataFolder::BaseImages => ["image.yml", "Dockerfile"].iter().any(|file| path.join(file).exists()),
            _ => path.is_dir(),
        };
        let own = self.own_folders(data_folder).map(|folder| folder.join(name)).find(is_entry);
        let built_in = || data_folder.built_in_entries().find_map(|(other, folder)| (other == name).then_some(folder));
        own.map(Folder::Disk).or_else(built_in)
    }

    pub fn require(&self, data_folder: DataFolder, name: &str) -> Result<Folder> {
        self.find(data_folder, name).ok_or_else(|| {
            Error::input(format!("there is no {} named `{name}`", data_folder.noun()))
                .suggest(name, self.list(data_folder).iter().map(|(name, _)| name))
        })
    }

    pub fn list(&self, data_folder: DataFolder) -> Vec<(String, Folder)> {
        let own = self.own_folders(data_folder).flat_map(fs::read_dir).flatten().flatten();
        let names: BTreeSet<String> = own
            .map(|entry| entry.file_name())
            .chain(data_folder.built_in_entries().map(|(name, _)| name.into()))
            .filter_map(|name| name.into_string().ok())
            .collect();
        names.into_iter().filter_map(|name| Some((name.clone(), self.find(data_folder, &name)?))).collect()
    }

    /// A file of `templates/`, if there is one of this name.
    pub fn find_template(&self, name: &str) -> Result<Option<String>> {
        let own = self.root.join("templates").join(name);
        if own.is_file() {
            Fence::around([&self.root]).check(&own)?;
            return files::read_text(&own).map(Some);
        }
        let built_in = TEMPLATES.dirs().find_map(|group| group.get_file(group.path().join(name)));
        Ok(built_in.and_then(|file| file.contents_utf8()).map(str::to_owned))
    }

    pub fn template(&self, name: &str) -> Result<String> {
        self.find_template(name)?.ok_or_else(|| Error::input(format!("there is no templates/{name}")))
    }
}

/// One entry of a data folder.
#[derive(Clone, Debug, PartialEq)]
pub enum Folder {
    Disk(PathBuf),
    BuiltIn(DataFolder, &'static Dir<'static>),
    /// For a source that has no files of its own beside it.
    Nowhere,
}

impl Folder {
    pub fn is_built_in(&self) -> bool {
        matches!(self, Self::BuiltIn(..))
    }

    /// The built-in system that this recipe or test template belongs to. The shared ones are MongoDB's.
    pub fn system(&self) -> Option<&'static str> {
        match self {
            Self::BuiltIn(DataFolder::Topologies, dir) => dir.path().iter().next()?.to_str(),
            Self::BuiltIn(..) => Some(MONGODB),
            Self::Disk(_) | Self::Nowhere => None,
        }
    }

    /// An entry of a data folder is part of the setup that holds that data folder.
    pub fn fence(&self) -> Fence {
        let Self::Disk(path) = self else { return Fence::default() };
        let setup_of = |data_folder: DataFolder| {
            path.parent().filter(|parent| parent.ends_with(data_folder.folder_name()))?.parent()
        };
        match (
            setup_of(DataFolder::BaseImages).or(setup_of(DataFolder::TestComposer)),
            setup_of(DataFolder::Topologies),
        ) {
            (Some(setup), _) => Fence::around([setup]),
            (None, setup) => Fence::around(setup.into_iter().chain([path.as_path()])),
        }
    }

    /// How messages name a file in this folder.
    pub fn label(&self, file: &str) -> String {
        match self {
            Self::Nowhere => file.to_owned(),
            Self::Disk(path) => files::shown(&path.join(file)),
            Self::BuiltIn(data_folder, dir) => {
                format!("<built-in>/{}/{}", data_folder.folder_name(), dir.path().join(file).display())
            }
        }
    }

    pub fn has(&self, file: &str) -> bool {
        match self {
            Self::Nowhere => false,
            Self::Disk(path) => path.join(file).exists(),
            Self::BuiltIn(_, dir) => dir.contains(dir.path().join(file)),
        }
    }

    pub fn text(&self, file: &str) -> Result<String> {
        match self {
            Self::Nowhere => Err(Error::input(format!("there is no {file}"))),
            Self::Disk(path) => {
                self.fence().check(&path.join(file))?;
                files::read_text(&path.join(file))
            }
            Self::BuiltIn(_, dir) => dir
                .get_file(dir.path().join(file))
                .and_then(|file| file.contents_utf8())
                .map(str::to_owned)
                .ok_or_else(|| Error::input(format!("there is no {}", self.label(file)))),
        }
    }

    pub fn document(&self, file: &str) -> Result<Document> {
        Document::parse(self.label(file), self.text(file)?)
    }

    /// The content of `subfolder`, or of the whole folder for `""`, without the hidden files and
    /// backups that editors and interpreters leave. A missing subfolder is empty.
    pub fn tree(&self, subfolder: &str) -> Result<Tree> {
        match self {
            Self::Nowhere => Ok(Tree::default()),
            Self::Disk(_) if !self.has(subfolder) => Ok(Tree::default()),
            Self::Disk(path) => {
                Tree::read_filtered(&path.join(subfolder), "", Links::FollowWithin(&self.fence()), |path| {
                    !is_litter(path)
                })
            }
            Self::BuiltIn(_, dir) => {
                let whole = embedded_tree(dir);
                Ok(whole.below(subfolder).map(|(path, entry)| (path, entry.clone())).collect())
            }
        }
    }
}

pub fn evergreen_files() -> Tree {
    embedded_tree(&EVERGREEN)
}

fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || name.ends_with('~') || name == "__pycache__"
}

fn embedded_tree(dir: &'static Dir<'static>) -> Tree {
    let mut tree = Tree::default();
    for entry in dir.entries().iter().filter(|entry| !is_litter(entry.path())) {
        let path = entry.path().to_string_lossy();
        let (_, name) = tree::split(&path);
        match entry {
            DirEntry::Dir(dir) => tree.graft(name, embedded_tree(dir)),
            // Embedding loses modes, so the shebang stands for the run bit.
            DirEntry::File(file) if file.contents().starts_with(b"#!") => {
                tree.insert(name, Entry::script(file.contents()));
            }
            DirEntry::File(file) => tree.insert(name, Entry::text(file.contents())),
        }
    }
    tree
}
