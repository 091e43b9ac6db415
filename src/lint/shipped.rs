//! Rules on what the config image holds, and on what the compose file expects of its surroundings.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::Linter;
use super::rules::*;
use crate::compose::{self, HostPath, HostPathKind, as_mapping};
use crate::error::Result;
use crate::topology::ENV_FILE;
use crate::tree::{self, Content, Entry};

/// Folders that by convention hold what containers write.
const STATE_FOLDERS: [&str; 4] = ["data", "log", "logs", "volumes"];
/// Every host has these, so mounting from them works anywhere, though not alike.
const COMMON_HOST_PATHS: [&str; 8] =
    ["/tmp/", "/var/tmp/", "/dev", "/proc", "/sys", "/lib/modules", "/etc/localtime", "/etc/timezone"];
/// Keys and env files are far smaller.
const LARGEST_SCANNED_BYTES: u64 = 64 << 10;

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

        let mut forwarded = HashSet::new();
        for service in &self.plan.services {
            let definition = &service.definition;
            for (key, list) in [("environment", &definition["environment"]), ("build", &definition["build"]["args"])] {
                for (name, _) in as_mapping(list).into_iter().filter(|(_, value)| value.is_null()) {
                    if variables.get(&name).is_none() {
                        self.at_service(SHELL_VARIABLE, service, &[key], format_args!("{name} has no value"));
                    }
                    forwarded.insert(name);
                }
            }
        }
        let is_env_file = |path: &HostPath| compose::bundle_path(&path.written).as_deref() == Some(ENV_FILE);
        if self.plan.host_paths().iter().any(is_env_file) {
            return;
        }
        for assignment in &variables.assignments {
            let name = &assignment.name;
            if !variables.used.contains(name) && !forwarded.contains(name) && !name.starts_with("COMPOSE_") {
                self.in_file(
                    UNUSED_ENV,
                    None,
                    (env_file.clone(), Some(assignment.line)),
                    name.clone(),
                    format_args!("nothing uses {name}"),
                );
            }
        }
    }

    pub(super) fn check_host_paths(&mut self) {
        for HostPath { written, kind, place, .. } in self.plan.host_paths() {
            let is_mount = matches!(kind, HostPathKind::Mount(_));
            let (rule, problem) = match compose::bundle_path(&written) {
                None if is_mount && COMMON_HOST_PATHS.iter().any(|start| format!("{written}/").starts_with(start)) => {
                    (HOST_MOUNT, "is on the host")
                }
                _ if kind == (HostPathKind::EnvFile { is_required: false }) => continue,
                None => (OUTSIDE_MOUNT, "is outside the bundle"),
                Some(path) if path.is_empty() => (WHOLE_FOLDER_MOUNT, "is the whole folder"),
                Some(path) if self.plan.files.get(&path).is_none() => (MISSING_MOUNT, "does not exist"),
                Some(path) if self.holds_state(&path, &kind) => (LEFTOVER_STATE, "is writable and not empty"),
                Some(_) => continue,
            };
            self.at_keys(rule, &place, format_args!("{written} {problem}"));
        }
    }

    fn holds_state(&self, path: &str, kind: &HostPathKind) -> bool {
        matches!(kind, HostPathKind::Mount(mount) if !mount.read_only)
            && path.split('/').next().is_some_and(|top| STATE_FOLDERS.contains(&top))
            && self.plan.files.below(path).any(|(_, entry)| !matches!(entry, Entry::Folder(_)))
    }

    pub(super) fn check_secrets(&mut self) -> Result<()> {
        static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
            let assignment =
                r#"(?m)^[ \t-]*(export )?["']?ANTITHESIS_(API_KEY|PASSWORD)["']?[ \t]*[=:][ \t]*["']?[^\s"'$]"#;
            Regex::new(&format!(r#"{assignment}|"type":\s*"service_account""#)).expect("the pattern is valid")
        });
        let is_secret = |text: &str| {
            (text.contains("ANTITHESIS_") || text.contains("service_account")) && CREDENTIAL.is_match(text)
        };
        let mut found =
            Vec::from_iter(is_secret(&self.plan.source.text).then(|| (self.plan.source.file.clone(), String::new())));
        for (path, entry) in self.plan.files.iter().filter(|(_, entry)| entry.size() <= LARGEST_SCANNED_BYTES) {
            let Entry::File { content, .. } = entry else { continue };
            if is_secret(&String::from_utf8_lossy(&content.head(LARGEST_SCANNED_BYTES)?)) {
                found.push((self.origin(content).unwrap_or_else(|| self.beside_source(path)), path.to_owned()));
            }
        }
        for (file, path) in found {
            self.in_file(SHIPPED_SECRET, None, (file, None), path, "it holds an Antithesis or registry credential");
        }
        Ok(())
    }

    /// The file that `content` will be read from.
    pub(super) fn origin(&self, content: &Content) -> Option<String> {
        if let Content::Disk { path, .. } = content { Some(crate::files::shown(path)) } else { None }
    }

    fn beside_source(&self, name: &str) -> String {
        tree::join(tree::split(&self.plan.source.file).0, name)
    }
}
