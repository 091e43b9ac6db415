//! Packs a tree into a layer: one pass that reads, archives, hashes and compresses.

use std::io::{self, BufReader, Read, Write};

use serde::{Deserialize, Serialize};
use tar::{EntryType, Header};

use super::digest::Measured;
use super::gzip::{Effort, ParallelGzip};
use super::index::Index;
use super::stamp::Stamp;
use super::{Digest, Store};
use crate::base::error::{Context, Error, Result};
use crate::base::progress::{Progress, Silent, Task};
use crate::base::tree::{Access, Content, Entry, Tree};

/// Smaller layers are done before a progress bar could be read.
const ANNOUNCED_BYTES: u64 = 4 << 20;
/// Enough for the few builds of one binary that someone switches between.
const REMEMBERED_VERSIONS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    /// Of the compressed blob.
    pub digest: Digest,
    pub size: u64,
    /// Of the archive before compression.
    pub diff_id: Digest,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Packed {
    pub layer: Layer,
    pub index: Index,
    /// Whether it was packed just now, and so is unlikely to be in any registry.
    #[serde(skip)]
    pub is_new: bool,
}

/// A tree that was packed before, and the stamps that its files had then.
#[derive(Serialize, Deserialize)]
struct Known {
    stamps: Option<Digest>,
    packed: Packed,
}

/// Packs `tree`, unless the store knows it by its files' stamps or, failing that, their content.
pub fn pack_cached(tree: &Tree, what: &str, store: &Store, progress: &dyn Progress) -> Result<Packed> {
    let key = ("layer", shape(tree));
    let stamps = stamps(tree)?;
    let settled = stamps.iter().all(Stamp::is_settled).then(|| Digest::of_value(&stamps));
    let mut known: Vec<Known> = store.recall(&key).unwrap_or_default();
    known.retain(|known| store.has_blob(&known.packed.layer.digest));
    if let Some(unchanged) = known.iter().find(|known| settled.is_some() && known.stamps == settled) {
        return Ok(unchanged.packed.clone());
    }

    // Hashing is ten times as fast as compressing, so it is worth a look when a match is possible.
    let mut same_content = None;
    if !known.is_empty() {
        let (_, diff_id) = write_tar(tree, Measured::new(io::sink()), &Silent)?.finish();
        same_content = known.iter().position(|known| known.packed.layer.diff_id == diff_id);
    }
    let packed = match same_content {
        Some(position) => known.remove(position).packed,
        None => pack_with(Effort::Least, tree, what, store, progress)?,
    };
    if self::stamps(tree)? != stamps {
        return Err(Error::input(format!("the files of {what} changed while they were being read"))
            .help("wait for whatever is writing them, and build again"));
    }
    known.insert(0, Known { stamps: settled, packed: packed.clone() });
    known.truncate(REMEMBERED_VERSIONS);
    store.remember(&key, &known)?;
    Ok(packed)
}

/// The layer that `make` made for `key`, made again only if the store has lost it.
pub fn remembered(key: &impl Serialize, store: &Store, make: impl FnOnce() -> Result<Packed>) -> Result<Packed> {
    if let Some(packed) = store.recall::<Packed>(key).filter(|packed| store.has_blob(&packed.layer.digest)) {
        return Ok(packed);
    }
    let packed = make()?;
    store.remember(key, &packed).map(|()| packed)
}

/// For installed packages.
pub fn pack(tree: &Tree, what: &str, store: &Store, progress: &dyn Progress) -> Result<Packed> {
    pack_with(Effort::More, tree, what, store, progress)
}

fn pack_with(effort: Effort, tree: &Tree, what: &str, store: &Store, progress: &dyn Progress) -> Result<Packed> {
    let progress = if tree.size() < ANNOUNCED_BYTES { &Silent } else { progress };
    let step = progress.begin(&format!("Packing {what}"), Some(tree.size()));
    let layer = compress(effort, store, |out| write_tar(tree, out, &*step).map(drop))?;
    Ok(Packed { layer, index: Index::of(tree)?, is_new: true })
}

/// Stores the archive that `write` writes.
pub fn compress(effort: Effort, store: &Store, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Layer> {
    const FAILED: &str = "cannot write a layer to the cache";
    let mut archive = Measured::new(ParallelGzip::new(Measured::new(store.scratch_file()?), effort));
    write(&mut archive)?;
    let (gzip, diff_id) = archive.finish();
    let blob = gzip.finish().or_environment(FAILED)?;
    let size = blob.size();
    let (file, digest) = blob.finish();
    store.add_blob(file, &digest).map(|()| Layer { digest, size, diff_id })
}

/// Archives `tree` with nothing of the host in it: no owner, no time, no umask.
pub fn write_tar<W: Write>(tree: &Tree, out: W, step: &dyn Task) -> Result<W> {
    let mut archive = tar::Builder::new(out);
    let mut done = 0;
    for (path, entry) in tree.iter() {
        let access = if let Entry::Folder(access) = entry { *access } else { Access::ORDINARY };
        let mut header = Header::new_gnu();
        header.set_mode(entry.mode());
        header.set_uid(access.user);
        header.set_gid(access.group);
        header.set_mtime(0);
        header.set_size(entry.size());
        match entry {
            Entry::Folder(_) => {
                header.set_entry_type(EntryType::Directory);
                archive.append_data(&mut header, format!("{path}/"), io::empty())
            }
            Entry::Link(target) => {
                header.set_entry_type(EntryType::Symlink);
                archive.append_link(&mut header, path, target)
            }
            Entry::File { content, .. } => {
                header.set_entry_type(EntryType::Regular);
                let reader = Reporting { inner: content.open()?.take(content.size()), done: &mut done, step };
                archive.append_data(&mut header, path, BufReader::with_capacity(128 << 10, reader))
            }
        }
        .or_environment(format_args!("cannot pack /{path}"))?;
    }
    archive.into_inner().or_environment("cannot finish an archive")
}

struct Reporting<'a, R> {
    inner: io::Take<R>,
    done: &'a mut u64,
    step: &'a dyn Task,
}

impl<R: Read> Read for Reporting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if count == 0 && self.inner.limit() > 0 {
            return Err(io::Error::other("it shrank while it was being read"));
        }
        *self.done += count as u64;
        self.step.set_position(*self.done);
        Ok(count)
    }
}

/// Everything about a tree that is known without opening a file.
fn shape(tree: &Tree) -> Digest {
    let entries = tree.iter().map(|(path, entry)| {
        let detail = match entry {
            Entry::Folder(access) => format!("folder {}:{}", access.user, access.group),
            Entry::Link(target) => format!("link {target}"),
            Entry::File { content: Content::Memory(bytes), .. } => Digest::of(bytes).to_string(),
            Entry::File { content: Content::Disk { size, .. }, .. } => size.to_string(),
        };
        (path, entry.mode(), detail)
    });
    Digest::of_value(&entries.collect::<Vec<_>>())
}

fn stamps(tree: &Tree) -> Result<Vec<Stamp>> {
    let mut stamps = Vec::new();
    for (_, entry) in tree.iter() {
        if let Entry::File { content: Content::Disk { path, size }, .. } = entry {
            let stamp = Stamp::of(path).or_input(format_args!("cannot read {}", path.display()))?;
            if stamp.size() != *size {
                return Err(Error::input(format!("{} changed during the build", path.display())));
            }
            stamps.push(stamp);
        }
    }
    Ok(stamps)
}
