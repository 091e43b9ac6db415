//! Gives each mount of a service something that belongs to the run, or that it cannot harm.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use walkdir::WalkDir;

use super::host_access::Guard;
use super::{LogMount, SHARED_FOLDER, SHARED_VOLUME};
use crate::base::error::Result;
use crate::base::json::items;
use crate::base::tree::Tree;
use crate::bundle::Bundle;
use crate::oci::Digest;
use crate::plan::Service;
use crate::plan::compose::{self, CommonHostPath, Mount};

/// A folder of the host with more than this in it is not searched for sockets, and so is not known to be harmless.
const MOST_SEARCHED_ENTRIES: usize = 100_000;

pub struct Mounts<'a> {
    files: &'a Tree,
    state_folders: HashSet<&'a str>,
    /// Those that the run must declare.
    pub volumes: BTreeSet<String>,
    pub log_mounts: Vec<LogMount>,
    pub stand_ins: BTreeSet<String>,
}

/// What a container gets from a path of the host that is mounted read-only.
#[derive(PartialEq)]
pub enum Access {
    Harmless,
    /// The engine would create it.
    Missing,
    /// A socket or a device works through a read-only mount.
    Unknown,
}

impl<'a> Mounts<'a> {
    pub fn new(bundle: &'a Bundle) -> Self {
        Self {
            files: &bundle.files,
            state_folders: bundle.state_folders().collect(),
            volumes: [SHARED_VOLUME.to_owned()].into(),
            log_mounts: Vec::new(),
            stand_ins: BTreeSet::new(),
        }
    }

    pub fn confine(&mut self, service: &Service, definition: &mut Value, guard: &Guard) -> Result<()> {
        let mut confined = Vec::new();
        for entry in items(&definition["volumes"]) {
            let safe = self.safe_form(&service.name, entry);
            if safe.is_none() {
                let source = written_source(entry);
                guard.require_for_service(
                    service,
                    "volumes",
                    &format!("mounts {source}, which is outside the sandbox"),
                )?;
            }
            confined.push(safe.unwrap_or_else(|| entry.clone()));
        }
        confined.push(format!("{SHARED_VOLUME}:{SHARED_FOLDER}").into());
        definition["volumes"] = confined.into();
        Ok(())
    }

    fn safe_form(&mut self, service: &str, entry: &Value) -> Option<Value> {
        let mount = Mount::parse(entry);
        let Some(path) = &mount.host_path else {
            let is_own_kind =
                entry.is_string() || ["volume", "tmpfs", "image"].iter().any(|kind| entry["type"] == *kind);
            return (is_own_kind && !has_variable(written_source(entry))).then(|| entry.clone());
        };
        let state_folder = mount.bundle_path().filter(|path| self.state_folders.contains(path.as_str()));
        let is_for_logs = |path: String| path.split('/').any(|name| ["log", "logs"].contains(&name));
        if !mount.read_only && mount.bundle_path().is_some_and(is_for_logs) {
            let volume = state_folder.as_deref().map(volume_for);
            self.log_mounts.push(LogMount { service: service.into(), volume, folder: mount.target.clone() });
        }
        // Empty folders become volumes too: they start fresh, and leave no root-owned files behind.
        if let Some(folder) = state_folder {
            return Some(self.private_volume(&folder, &mount));
        }
        if is_in_bundle(written_source(entry), self.files) {
            return Some(entry.clone());
        }
        let common = CommonHostPath::of(path);
        if common == Some(CommonHostPath::Scratch) {
            self.stand_ins.insert(path.clone());
            return Some(
                self.private_volume(&crate::base::tree::normalise(path).map(|path| format!("/{path}"))?, &mount),
            );
        }
        if !mount.read_only && common != Some(CommonHostPath::Constant) {
            return None;
        }
        match access_to(written_source(entry)) {
            Access::Harmless => Some(
                json!({"type": "bind", "source": escaped(path), "target": escaped(&mount.target), "read_only": true}),
            ),
            Access::Missing => Some(self.private_volume(path, &mount)),
            Access::Unknown => None,
        }
    }

    /// Mounts of one `path` share it.
    fn private_volume(&mut self, path: &str, mount: &Mount) -> Value {
        let volume = volume_for(path);
        self.volumes.insert(volume.clone());
        let target = escaped(&mount.target);
        json!({"type": "volume", "source": volume, "target": target, "read_only": mount.read_only, "volume": {"nocopy": true}})
    }
}

fn volume_for(path: &str) -> String {
    format!("topo-{}", Digest::of(path).short())
}

/// Whether the engine finds `written` in the run's own copy of the bundle. It would follow a link out of that.
pub fn is_in_bundle(written: &str, files: &Tree) -> bool {
    let path = compose::bundle_path(&written.replace("$$", "$"));
    !has_variable(written) && path.is_some_and(|path| files.link_on(&path).is_none())
}

pub fn access_to(written: &str) -> Access {
    let path = written.replace("$$", "$");
    let is_in_kernel = |path: &str| CommonHostPath::of(path) == Some(CommonHostPath::Kernel);
    if has_variable(written) || !path.starts_with('/') || is_in_kernel(&path) {
        return Access::Unknown;
    }
    let real = match std::fs::canonicalize(&path) {
        Ok(real) => real,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Access::Missing,
        Err(_) => return Access::Unknown,
    };
    if CommonHostPath::of(&path) == Some(CommonHostPath::Constant) {
        return Access::Harmless;
    }
    // What is mounted below a read-only mount stays writable.
    let device = real.metadata().map(|metadata| metadata.dev()).ok();
    let is_ordinary = |(count, found): (usize, Result<walkdir::DirEntry, walkdir::Error>)| {
        let Ok(Ok(metadata)) = found.map(|found| found.path().symlink_metadata()) else { return false };
        let is_folder_here = metadata.is_dir() && Some(metadata.dev()) == device;
        count < MOST_SEARCHED_ENTRIES && (metadata.is_file() || metadata.is_symlink() || is_folder_here)
    };
    let is_harmless =
        !is_in_kernel(&real.to_string_lossy()) && WalkDir::new(&real).into_iter().enumerate().all(is_ordinary);
    if is_harmless { Access::Harmless } else { Access::Unknown }
}

/// In Compose's syntax, and up to the first colon.
fn written_source(entry: &Value) -> &str {
    entry.as_str().map_or(entry["source"].as_str(), |short| short.split(':').next()).unwrap_or_default()
}

/// A topology's `compose` keys reach Compose with their variables unresolved, and those could name any path.
fn has_variable(written: &str) -> bool {
    written.replace("$$", "").contains('$')
}

fn escaped(text: &str) -> String {
    text.replace('$', "$$")
}
