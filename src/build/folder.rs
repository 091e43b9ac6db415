//! The bundle on disk. A ledger lists what topo wrote there, and nothing else is ever changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, Result};
use crate::base::files::{self, LEDGER_FILE, Stored, shown};
use crate::base::tree::{Content, Entry, Tree};
use crate::bundle::Bundle;
use crate::oci::{Digest, Store};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Ledger {
    /// While a write is under way a file may have its old content or its new, so both are listed.
    files: BTreeMap<String, BTreeSet<Digest>>,
    folders: BTreeSet<String>,
    /// The folders that containers fill, including those that an earlier topology left.
    state_folders: BTreeSet<String>,
    /// The topology that any data here was made by.
    data_origin: Option<Origin>,
    /// The named volumes that `topo up` created. Others of the same project may be anyone's.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    volumes: BTreeSet<String>,
    /// For a bundle that lies outside it, so that commands typed in the bundle can find it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    working_folder: Option<String>,
}

impl Stored for Ledger {
    const VERSION: u64 = 1;
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Origin {
    shape: Digest,
    /// By service.
    images: BTreeMap<String, String>,
}

impl Origin {
    fn of(bundle: &Bundle) -> Self {
        Self {
            shape: bundle.shape,
            images: bundle.images().map(|(service, image)| (service.into(), image.into())).collect(),
        }
    }
}

pub struct BundleFolder {
    path: PathBuf,
    ledger: Ledger,
    /// Two builds must not write one bundle at once.
    _lock: File,
}

impl BundleFolder {
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = format!("cannot use {} for the bundle", shown(path));
        fs::create_dir_all(path).or_input(&unusable)?;
        let lock = File::open(path).or_input(&unusable)?;
        lock.lock().or_environment(&unusable)?;
        let ledger = Ledger::load(&path.join(LEDGER_FILE))?.unwrap_or_default();
        Ok(Self { path: path.to_owned(), ledger, _lock: lock })
    }

    pub fn write(&mut self, tree: &Tree, bundle: &Bundle, working_folder: &Path, store: &Store) -> Result<()> {
        let mut wanted = BTreeMap::new();
        let mut to_write = Vec::new();
        let mut foreign = Vec::new();
        for (name, entry) in tree.iter() {
            let path = self.path.join(name);
            let Some(digest) = digest_of(entry, store)? else {
                foreign.extend((path.exists() && !path.is_dir()).then(|| shown(&path)));
                to_write.push((path, entry));
                continue;
            };
            let on_disk = self.on_disk(name, store)?;
            // Someone else's file stays theirs, even while it has the content that we want.
            if on_disk.is_none() || self.ledger.files.contains_key(name) {
                wanted.insert(name.to_owned(), BTreeSet::from([digest]));
            }
            match on_disk {
                Some((found, mode)) if found == digest && mode == entry.mode() => {}
                Some((found, _)) if found != digest && !self.wrote(name, &found) => foreign.push(shown(&path)),
                _ => to_write.push((path, entry)),
            }
        }
        let is_foreign_data =
            |name: &&str| !self.ledger.state_folders.contains(*name) && is_used(&self.path.join(name));
        foreign.extend(bundle.state_folders().filter(is_foreign_data).map(|name| shown(&self.path.join(name))));
        if !foreign.is_empty() {
            return Err(Error::input(format!(
                "building would overwrite or take over what topo did not write: {}",
                foreign.join(", ")
            ))
            .help(
                "move or delete that, or build elsewhere with --out; changes belong in the topology, not in its bundle",
            ));
        }

        let before = self.ledger.clone();
        let folders: BTreeSet<String> =
            tree.iter().filter(|(_, entry)| matches!(entry, Entry::Folder(_))).map(|(name, _)| name.into()).collect();
        wanted.iter().for_each(|(name, digests)| self.ledger.files.entry(name.clone()).or_default().extend(digests));
        self.ledger.folders.extend(folders.iter().cloned());
        self.ledger.state_folders.extend(bundle.state_folders().map(str::to_owned));
        let is_outside = self.path.canonicalize().is_ok_and(|real| !real.starts_with(working_folder));
        self.ledger.working_folder = working_folder.to_str().filter(|_| is_outside).map(str::to_owned);
        if self.ledger != before {
            self.save()?;
        }
        to_write.into_iter().try_for_each(|(path, entry)| entry.write(&path))?;
        self.remove_obsolete(&wanted, &folders, store)?;
        self.ledger.files = wanted;
        if !self.has_stale_data(bundle) {
            self.ledger.data_origin = Some(Origin::of(bundle));
        }
        if self.ledger == before { Ok(()) } else { self.save() }
    }

    /// Whether a run of a different topology, or of different binaries, left data here.
    pub fn has_stale_data(&self, bundle: &Bundle) -> bool {
        let now = Origin::of(bundle);
        let Some(origin) = self.ledger.data_origin.as_ref().filter(|origin| **origin != now) else { return false };
        !self.ledger.volumes.is_empty()
            || self.used_state_folders().filter(|folder| !folder.starts_with("logs/")).any(|folder| {
                let service = folder.trim_start_matches("data/");
                let is_same_image = match origin.images.get(service) {
                    Some(image) => now.images.get(service) == Some(image),
                    None => origin.images == now.images,
                };
                origin.shape != now.shape || !is_same_image
            })
    }

    /// Records that the data now belongs to `bundle`.
    pub fn adopt_data(&mut self, bundle: &Bundle) -> Result<()> {
        self.ledger.data_origin = Some(Origin::of(bundle));
        self.save()
    }

    pub fn volumes(&self) -> &BTreeSet<String> {
        &self.ledger.volumes
    }

    pub fn set_volumes(&mut self, volumes: BTreeSet<String>) -> Result<()> {
        if std::mem::replace(&mut self.ledger.volumes, volumes) == self.ledger.volumes { Ok(()) } else { self.save() }
    }

    /// The folders in which a run left something.
    pub fn used_state_folders(&self) -> impl Iterator<Item = &str> {
        self.ledger.state_folders.iter().map(String::as_str).filter(|name| is_used(&self.path.join(name)))
    }

    fn remove_obsolete(
        &mut self,
        files: &BTreeMap<String, BTreeSet<Digest>>,
        folders: &BTreeSet<String>,
        store: &Store,
    ) -> Result<()> {
        for name in self.ledger.files.keys().filter(|name| !files.contains_key(*name)) {
            if self.on_disk(name, store)?.is_some_and(|(found, _)| self.wrote(name, &found)) {
                let path = self.path.join(name);
                fs::remove_file(&path).or_environment(format_args!("cannot remove {}", shown(&path)))?;
            }
        }
        let obsolete: Vec<String> = self.ledger.folders.difference(folders).cloned().collect();
        for name in obsolete.iter().rev() {
            let path = self.path.join(name);
            // Removing fails, as it should, on a folder that holds anything.
            if fs::remove_dir(&path).is_ok() || !path.exists() {
                self.ledger.folders.remove(name);
                self.ledger.state_folders.remove(name);
            }
        }
        Ok(())
    }

    fn wrote(&self, name: &str, digest: &Digest) -> bool {
        self.ledger.files.get(name).is_some_and(|digests| digests.contains(digest))
    }

    /// The digest and mode of what is at `name` now.
    fn on_disk(&self, name: &str, store: &Store) -> Result<Option<(Digest, u32)>> {
        let path = self.path.join(name);
        let Ok(metadata) = fs::symlink_metadata(&path) else { return Ok(None) };
        let entry = Entry::from_disk(&path, &metadata).or_input(format_args!("cannot read {}", shown(&path)))?;
        Ok(Some((digest_of(&entry, store)?.unwrap_or(Digest::of("a folder")), entry.mode())))
    }

    fn save(&self) -> Result<()> {
        files::create_folder(&self.path)?;
        self.ledger.save(&self.path.join(LEDGER_FILE))
    }
}

fn is_used(folder: &Path) -> bool {
    match fs::read_dir(folder) {
        Ok(mut entries) => entries.next().is_some(),
        Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
    }
}

/// `None` for a folder.
fn digest_of(entry: &Entry, store: &Store) -> Result<Option<Digest>> {
    /// Below this, reading the file is cheaper than asking the store about it.
    const SMALL_BYTES: u64 = 1 << 20;
    Ok(Some(match entry {
        Entry::Folder(_) => return Ok(None),
        Entry::Link(target) => Digest::of(format!("a link to {target}")),
        Entry::File { content: Content::Disk { path, size }, .. } if *size > SMALL_BYTES => store.file_digest(path)?,
        Entry::File { content, .. } => Digest::of(content.head(u64::MAX)?),
    }))
}
