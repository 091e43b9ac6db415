//! Rules on what the config image holds, and on what the compose file expects of its surroundings.

use std::path::Path;

use super::Linter;
use super::rules::*;
use crate::base::json::{as_mapping, entries};
use crate::base::tree::{self, Content, Entry};
use crate::plan::ENV_FILE;
use crate::plan::compose::{self, CommonHostPath, HostPath, HostPathKind};

/// Folders that by convention hold what containers write.
const STATE_FOLDERS: [&str; 4] = ["data", "log", "logs", "volumes"];

impl Linter<'_> {
    pub(super) fn check_variables(&mut self) {
        let Some(variables) = &self.plan.variables else { return };
        let env_file = self.beside_source(ENV_FILE);
        for unresolved in &variables.unresolved {
            let message = format_args!("nothing sets ${{{}}}", unresolved.name);
            match &unresolved.path[..] {
                [] => {
                    self.in_file(UNRESOLVED_VARIABLE, None, (env_file.clone(), None), unresolved.name.clone(), message)
                }
                // An anchor's holder: the services that use it get the finding.
                [top, ..] if top.starts_with("x-") => {}
                [top, name, ..] if top == "services" && !self.by_name.contains_key(name.as_str()) => {}
                path => self.at_keys(UNRESOLVED_VARIABLE, path, message),
            }
        }

        for service in &self.plan.services {
            let definition = &service.definition;
            for (key, list) in [("environment", &definition["environment"]), ("build", &definition["build"]["args"])] {
                for (name, _) in as_mapping(list).into_iter().filter(|(_, value)| value.is_null()) {
                    if variables.get(&name).is_none() {
                        self.at_service(SHELL_VARIABLE, service, &[key], format_args!("{name} has no value"));
                    }
                }
            }
        }
        for assignment in self.plan.unused_variables() {
            let (name, place) = (&assignment.name, (env_file.clone(), Some(assignment.line)));
            self.in_file(UNUSED_ENV, None, place, name.clone(), format_args!("nothing uses {name}"));
        }
    }

    pub(super) fn check_host_paths(&mut self) {
        for HostPath { written, kind, place, .. } in self.plan.host_paths() {
            let is_mount = matches!(kind, HostPathKind::Mount(_));
            let (rule, problem) = match compose::bundle_path(&written) {
                None if is_mount && CommonHostPath::of(&written).is_some() => (HOST_MOUNT, "is on the host"),
                Some(path) if self.is_link_out(&path) => (OUTSIDE_MOUNT, "is a link that leads out of the folder"),
                _ if kind == (HostPathKind::EnvFile { is_required: false }) => continue,
                None => (OUTSIDE_MOUNT, "is outside the bundle"),
                Some(path) if path.is_empty() => (WHOLE_FOLDER_MOUNT, "is the whole folder"),
                Some(path) if self.plan.files.get(&path).is_none() => (MISSING_MOUNT, "does not exist"),
                Some(path) if self.holds_state(&path, &kind) => (LEFTOVER_STATE, "is writable and not empty"),
                Some(_) => continue,
            };
            self.at_keys(rule, &place, format_args!("{written} {problem}"));
        }
        for (name, volume) in entries(&self.plan.compose["volumes"]) {
            let Some(folder) = compose::bound_folder(volume).filter(|folder| compose::bundle_path(folder).is_none())
            else {
                continue;
            };
            let rule = if CommonHostPath::of(&folder).is_some() { HOST_MOUNT } else { OUTSIDE_MOUNT };
            self.at_keys(rule, &["volumes", name, "driver_opts"], format_args!("{name} is the host's {folder}"));
        }
    }

    /// Whatever else is there has been shipped.
    fn is_link_out(&self, path: &str) -> bool {
        let (files, on_disk) = (&self.plan.files, self.beside_source(path));
        let was_skipped = files.get(path).is_none() && Path::new(&on_disk).exists();
        !path.is_empty() && !crate::plan::OWN_FILES.contains(&path) && (was_skipped || files.link_on(path).is_some())
    }

    fn holds_state(&self, path: &str, kind: &HostPathKind) -> bool {
        matches!(kind, HostPathKind::Mount(mount) if !mount.read_only)
            && path.split('/').next().is_some_and(|top| STATE_FOLDERS.contains(&top))
            && self.plan.files.below(path).any(|(_, entry)| !matches!(entry, Entry::Folder(_)))
    }

    /// The file that `content` will be read from.
    pub(super) fn origin(&self, content: &Content) -> Option<String> {
        if let Content::Disk { path, .. } = content { Some(crate::base::files::shown(path)) } else { None }
    }

    fn beside_source(&self, name: &str) -> String {
        tree::join(tree::split(&self.plan.source.file).0, name)
    }
}
