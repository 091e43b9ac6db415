//! Takes the user's own programs from a build folder, with the libraries that were built beside them.

use std::fs;
use std::path::{Path, PathBuf};

use super::elf::Elf;
use super::recipe::OwnPrograms;
use crate::base::error::{Context, Error, Result};
use crate::base::files::shown;
use crate::base::tree::{Content, Entry, Tree};

pub const PROGRAM_FOLDER: &str = "usr/local/bin";
/// Where `$ORIGIN/../lib` leads.
pub const LIBRARY_FOLDER: &str = "usr/local/lib";

/// These only work with the loader that they were built with, which is the image's.
const GLIBC_PARTS: [&str; 8] =
    ["ld-linux-x86-64.so", "libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "libresolv.so", "libutil.so"];

impl OwnPrograms {
    /// Where the program is, if the user has it. The folder may be an install prefix or its `bin`.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        [self.folder.join(name), self.folder.join("bin").join(name)].into_iter().find(|path| path.is_file())
    }

    /// Those of `names` that the folder has, and their libraries.
    pub fn tree(&self, names: &[String]) -> Result<Tree> {
        if let Some(absent) = self.required.iter().find(|name| self.find(name).is_none()) {
            return Err(Error::input(format!("there is no `{absent}` in {}", shown(&self.folder))));
        }
        let mut tree = Tree::default();
        for name in names {
            let Some(path) = self.find(name) else { continue };
            add_program(&mut tree, name, &path)?;
        }
        Ok(tree)
    }
}

/// The program at `path`, under `name`, and its libraries.
pub fn lone_program(name: &str, path: &Path) -> Result<Tree> {
    let mut tree = Tree::default();
    add_program(&mut tree, name, path).map(|()| tree)
}

fn add_program(tree: &mut Tree, name: &str, path: &Path) -> Result<()> {
    tree.insert(format!("{PROGRAM_FOLDER}/{name}"), file(path)?);
    let elf = Elf::read(path).filter(|elf| elf.is_amd64).ok_or_else(|| {
        Error::input(format!("{} is not a linux/amd64 program", shown(path)))
            .help("Antithesis runs linux/amd64 only, whatever this machine is")
    })?;
    let real = fs::canonicalize(path).or_input(shown(path))?;
    let folders = [path, &real].into_iter().filter_map(Path::parent);
    add_libraries(tree, &elf, &folders.flat_map(|folder| library_folders(folder, &elf)).collect::<Vec<_>>())
}

/// Only folders named relative to the program: what the host has in `/usr/lib` must not leak in.
fn library_folders(origin: &Path, elf: &Elf) -> Vec<PathBuf> {
    let origin_text = origin.to_string_lossy();
    let own = elf.search_folders(&origin_text).map(PathBuf::from).filter(|folder| folder.starts_with(origin));
    own.chain([origin.to_owned(), origin.join("lib"), origin.join("../lib")]).collect()
}

fn add_libraries(tree: &mut Tree, user: &Elf, folders: &[PathBuf]) -> Result<()> {
    for name in user.needs.keys() {
        let place = format!("{LIBRARY_FOLDER}/{name}");
        if name.contains('/') || tree.get(&place).is_some() || GLIBC_PARTS.iter().any(|part| name.starts_with(part)) {
            continue;
        }
        let mut candidates = folders.iter().map(|folder| folder.join(name));
        if let Some((elf, path)) =
            candidates.find_map(|path| Some((Elf::read(&path).filter(|elf| elf.is_amd64)?, path)))
        {
            tree.insert(place, file(&path)?);
            add_libraries(tree, &elf, folders)?;
        }
    }
    Ok(())
}

/// Always runnable, since artifact stores and zip files often drop the bit.
fn file(path: &Path) -> Result<Entry> {
    let size = fs::metadata(path).or_input(format_args!("cannot read {}", shown(path)))?.len();
    Ok(Entry::File { content: Content::Disk { path: path.to_owned(), size }, executable: true })
}
