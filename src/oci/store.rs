//! The cache: blobs named by their digest, and notes on which inputs gave which blobs.
//!
//! Everything is written under a temporary name and renamed, and checked again when it is read,
//! so concurrent builds, kills and damage cost time but never correctness.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, TempDir};

use super::Digest;
use super::stamp::Stamp;
use crate::base::error::{Context, Error, Result};
use crate::base::files::{self, shown};

/// Raise this when the same inputs should give different layers.
const GENERATION: u32 = 2;

const BLOBS: &str = "topo-blobs";
const NOTES: &str = "topo-notes";
const SCRATCH: &str = "topo-scratch";
/// An empty file for each image that was given to the engine.
const LOADED: &str = "topo-loaded";

pub struct Store {
    root: PathBuf,
    /// Locked shared while any command uses the store, and exclusively to delete from it.
    in_use: File,
}

impl Store {
    pub fn open(root: &Path) -> Result<Self> {
        files::create_folder(root)?;
        let store = Self { root: root.to_owned(), in_use: lock_file(root, "store")? };
        if store.in_use.try_lock().is_ok() {
            // Nobody else is here, so any scratch files were left by a kill.
            let _ = fs::remove_dir_all(root.join(SCRATCH));
        }
        store.in_use.lock_shared().or_environment(store.unusable())?;
        for folder in [BLOBS, NOTES, SCRATCH, LOADED] {
            files::create_folder(&root.join(folder))?;
        }
        Ok(store)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Waits until no other process holds the lock of this name, and holds it until dropped.
    pub fn exclusive(&self, name: &str) -> Result<File> {
        let file = lock_file(&self.root, name)?;
        file.lock().or_environment(self.unusable())?;
        Ok(file)
    }

    /// The same, beside any others that hold it in this way.
    pub fn shared(&self, name: &str) -> Result<File> {
        let file = lock_file(&self.root, name)?;
        file.lock_shared().or_environment(self.unusable())?;
        Ok(file)
    }

    /// For files that should last as long as the layers do.
    pub fn disposable_folder(&self) -> PathBuf {
        self.root.join(NOTES)
    }

    pub fn scratch_file(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(self.root.join(SCRATCH)).or_environment(self.unusable())
    }

    pub fn scratch_folder(&self) -> Result<TempDir> {
        TempDir::new_in(self.root.join(SCRATCH)).or_environment(self.unusable())
    }

    pub fn blob_path(&self, digest: &Digest) -> PathBuf {
        self.root.join(BLOBS).join(digest.hex())
    }

    /// Whether the blob is here and intact.
    pub fn has_blob(&self, digest: &Digest) -> bool {
        self.file_digest(&self.blob_path(digest)).is_ok_and(|found| found == *digest)
    }

    /// Adopts a scratch file whose digest was computed as it was written.
    pub fn add_blob(&self, file: NamedTempFile, digest: &Digest) -> Result<()> {
        let path = self.blob_path(digest);
        file.persist(&path).or_environment(self.unusable())?;
        let stamp = Stamp::of(&path).or_environment(self.unusable())?;
        self.remember(&("file", &path), &(stamp, digest))
    }

    pub fn discard_blob(&self, digest: &Digest) {
        let _ = fs::remove_file(self.blob_path(digest));
    }

    /// The digest of any file, which is read only if it changed since the last call.
    pub fn file_digest(&self, path: &Path) -> Result<Digest> {
        let unreadable = format_args!("cannot read {}", path.display());
        let stamp = Stamp::of(path).or_input(unreadable)?;
        match self.recall::<(Stamp, Digest)>(&("file", path)) {
            Some((known, digest)) if known == stamp => return Ok(digest),
            _ => {}
        }
        let is_settled = stamp.is_settled();
        let digest = File::open(path).and_then(Digest::of_reader).or_input(unreadable)?;
        if is_settled {
            self.remember(&("file", path), &(stamp, digest))?;
        }
        Ok(digest)
    }

    /// What was remembered under `key`, unless the note is missing or damaged.
    pub fn recall<T: DeserializeOwned>(&self, key: &impl Serialize) -> Option<T> {
        let name = note_name(key);
        let note = fs::read_to_string(self.root.join(NOTES).join(&name)).ok()?;
        let (checksum, json) = note.split_once('\n')?;
        (checksum == note_checksum(&name, json)).then(|| serde_json::from_str(json).ok())?
    }

    pub fn remember(&self, key: &impl Serialize, value: &impl Serialize) -> Result<()> {
        let name = note_name(key);
        let json = serde_json::to_string(value).or_environment(self.unusable())?;
        let mut file = self.scratch_file()?;
        let note = format!("{}\n{json}", note_checksum(&name, &json));
        file.write_all(note.as_bytes()).or_environment(self.unusable())?;
        file.persist(self.root.join(NOTES).join(name)).or_environment(self.unusable())?;
        Ok(())
    }

    /// `reference` is `NAME:TAG`, with no `/`.
    pub fn set_loaded(&self, reference: &str, is_loaded: bool) -> Result<()> {
        let path = self.root.join(LOADED).join(reference);
        if is_loaded { fs::write(path, "") } else { fs::remove_file(path) }.or_environment(self.unusable())
    }

    pub fn loaded_images(&self) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(LOADED)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// The bytes that [`Store::clear`] frees.
    pub fn size(&self) -> u64 {
        let entries =
            [BLOBS, NOTES].into_iter().filter_map(|folder| fs::read_dir(self.root.join(folder)).ok()).flatten();
        entries.filter_map(|entry| entry.ok()?.metadata().ok()).map(|metadata| metadata.len()).sum()
    }

    /// Deletes the store's own folders only, since the cache's folder may be anyone's.
    pub fn clear(&self) -> Result<()> {
        if self.in_use.try_lock().is_err() {
            return Err(Error::environment(format!("another topo is using the cache in {}", shown(&self.root)))
                .help("let it finish first"));
        }
        [BLOBS, NOTES]
            .into_iter()
            .try_for_each(|folder| fs::remove_dir_all(self.root.join(folder)))
            .or_environment(self.unusable())
    }

    fn unusable(&self) -> String {
        format!("cannot use the cache in {}", shown(&self.root))
    }
}

fn lock_file(root: &Path, name: &str) -> Result<File> {
    let path = root.join(format!("topo-{name}.lock"));
    File::create(&path).or_environment(format_args!("cannot create {}", shown(&path)))
}

fn note_name(key: &impl Serialize) -> String {
    Digest::of_value(&(GENERATION, env!("CARGO_PKG_VERSION"), key)).hex()
}

fn note_checksum(name: &str, json: &str) -> String {
    Digest::of([name, json].concat()).hex()
}
