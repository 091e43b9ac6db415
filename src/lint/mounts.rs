//! Rules on the files and folders of the host that a setup names.

use std::path::{Path, PathBuf};

use super::Linter;
use super::git::Checkout;
use super::rules::*;
use crate::base::files::shown;
use crate::base::tree::{self, Content, Entry};
use crate::plan::compose::{self, CommonHostPath, HostPath, HostPathKind};
use crate::plan::{ADDED_FOLDER, OWN_FILES};

/// Folders that by convention hold what containers write.
const STATE_FOLDERS: [&str; 4] = ["data", "log", "logs", "volumes"];
/// The endings of files that people write, and servers seldom do.
const SETTINGS_ENDINGS: [&str; 16] = [
    "cfg",
    "cnf",
    "conf",
    "config",
    "env",
    "hcl",
    "ini",
    "json",
    "md",
    "properties",
    "py",
    "sh",
    "toml",
    "xml",
    "yaml",
    "yml",
];

impl Linter<'_> {
    pub(super) fn check_host_paths(&mut self) {
        for host_path in &self.plan.host_paths() {
            if let Some((rule, problem)) = self.problem_with(host_path) {
                self.at_keys(rule, &host_path.place, format_args!("{} {problem}", host_path.written));
            }
        }
    }

    fn problem_with(&self, host_path: &HostPath) -> Option<(&'static Rule, String)> {
        let HostPath { written, kind, place, service } = host_path;
        let is_optional = matches!(kind, HostPathKind::EnvFile { is_required: false, .. });
        let is_unused = service.is_none() && !self.plan.uses(&place[0], &place[1]);
        let is_writable = matches!(kind, HostPathKind::Mount(mount) if !mount.read_only);
        let (rule, problem) = match compose::bundle_path(written) {
            _ if is_unused => return None,
            None if matches!(kind, HostPathKind::Mount(_)) && CommonHostPath::of(written).is_some() => {
                (HOST_MOUNT, "is on the host")
            }
            None if is_optional && self.on_disk(written).exists() => (HOST_MOUNT, "is outside the bundle"),
            Some(path) if self.is_link_out(&path) => (OUTSIDE_MOUNT, "is a link that leads out of the folder"),
            _ if is_optional => return None,
            None => (OUTSIDE_MOUNT, "is outside the bundle"),
            Some(path) if path.is_empty() => {
                return Some(match self.first_file(&path, |file, checkout| !checkout.tracked.contains(file)) {
                    Some(file) => (WHOLE_FOLDER_MOUNT, format!("is the whole folder, and {file} is not in git")),
                    None => (WHOLE_FOLDER_IN_GIT, "is the whole folder".into()),
                });
            }
            Some(path) if self.plan.files.get(&path).is_none() => (MISSING_MOUNT, "does not exist"),
            Some(path) if is_state_folder(&path) && is_writable => {
                let file = self.first_file(&path, is_leftover)?;
                return Some((LEFTOVER_STATE, format!("is writable, and holds {file}, which is not in git")));
            }
            Some(path) if self.is_made_up(&path) && !is_state_folder(&path) => (MADE_FOLDER, "does not exist"),
            Some(_) => return None,
        };
        Some((rule, problem.into()))
    }

    /// Whether the bundle has an empty folder for something that is not on disk.
    pub(super) fn is_made_up(&self, path: &str) -> bool {
        self.plan.files.below(path).next().is_none()
            && !["debug", ADDED_FOLDER].contains(&path.split('/').next().unwrap_or_default())
            && !self.on_disk(path).exists()
    }

    /// Whatever else is there has been shipped.
    fn is_link_out(&self, path: &str) -> bool {
        let files = &self.plan.files;
        let was_skipped = files.get(path).is_none() && self.on_disk(path).exists();
        !path.is_empty() && !OWN_FILES.contains(&path) && (was_skipped || files.link_on(path).is_some())
    }

    /// The first file that is shipped below `path` and `is_wanted`.
    fn first_file(&self, path: &str, is_wanted: impl Fn(&Path, &Checkout) -> bool) -> Option<String> {
        let mut checkout = None;
        self.plan.files.below(path).find_map(|(_, entry)| {
            let Entry::File { content: Content::Disk { path: file, .. }, .. } = entry else { return None };
            let checkout = checkout.get_or_insert_with(|| Checkout::below(&self.on_disk(path)));
            is_wanted(file, checkout).then(|| shown(file))
        })
    }

    /// The file that `content` will be read from.
    pub(super) fn origin(&self, content: &Content) -> Option<String> {
        if let Content::Disk { path, .. } = content { Some(shown(path)) } else { None }
    }

    fn on_disk(&self, path: &str) -> PathBuf {
        let beside_source = || tree::join(tree::split(&self.plan.source.file).0, path);
        let of_topology = || std::path::absolute(beside_source()).unwrap_or_default();
        self.plan.setup.as_ref().map_or_else(of_topology, |setup| setup.source_of(path))
    }
}

fn is_state_folder(path: &str) -> bool {
    path.split('/').next().is_some_and(|top| STATE_FOLDERS.contains(&top))
}

fn is_leftover(file: &Path, checkout: &Checkout) -> bool {
    let is_settings = file.extension().is_some_and(|ending| SETTINGS_ENDINGS.iter().any(|known| ending == *known));
    !checkout.tracked.contains(file) && (checkout.ignored.contains(file) || !is_settings)
}
