//! `.env` often holds a person's own secrets beside the setup's settings, so only what is used is shipped.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::Plan;
use super::compose::{self, HostPathKind};
use crate::base::json::{as_mapping, entries};
use crate::base::tree::{Content, Entry};
use crate::base::variables::Assignment;

pub const ENV_FILE: &str = ".env";

/// Who may read a variable.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    /// Compose, given the bundle, in which the images are already built.
    Bundle,
    BundleAndBuilds,
}

/// Does nothing if the setup names `.env` itself, and so has shipped all of it.
pub fn ship_used_variables(plan: &mut Plan) {
    let (used, _) = plan.split_assignments(Readers::Bundle);
    let text: String = used.iter().map(|one| format!("{}={}\n", one.name, one.written)).collect();
    if plan.files.get(ENV_FILE).is_none() && !text.is_empty() {
        plan.files.insert(ENV_FILE, Entry::text(text));
    }
}

impl Plan {
    /// The variables of `.env` that nothing reads.
    pub fn unused_variables(&self) -> Vec<&Assignment> {
        let is_named =
            self.host_paths().iter().any(|path| compose::bundle_path(&path.written).as_deref() == Some(ENV_FILE));
        if is_named {
            return Vec::new();
        }
        let (used, mut unused) = self.split_assignments(Readers::BundleAndBuilds);
        let used: BTreeSet<&String> = used.iter().map(|one| &one.name).collect();
        unused.retain(|one| !used.contains(&one.name));
        unused
    }

    /// The assignments whose values reach `readers`, directly or through later ones, and the rest.
    fn split_assignments(&self, readers: Readers) -> (Vec<&Assignment>, Vec<&Assignment>) {
        let assignments = self.variables.as_ref().map_or(&[][..], |variables| &variables.assignments);
        let mut wanted = self.variables_read(readers);
        wanted.extend(assignments.iter().map(|one| one.name.clone()).filter(|name| name.starts_with("COMPOSE_")));
        let (mut used, mut unused) = (Vec::new(), Vec::new());
        // Backwards, since a later assignment hides an earlier one unless it is made from it.
        for assignment in assignments.iter().rev() {
            if wanted.remove(&assignment.name) {
                wanted.extend(assignment.needs.iter().cloned());
                used.push(assignment);
            } else {
                unused.push(assignment);
            }
        }
        used.reverse();
        unused.reverse();
        (used, unused)
    }

    fn variables_read(&self, readers: Readers) -> BTreeSet<String> {
        let is_build_read = |name: &str| {
            readers == Readers::BundleAndBuilds
                || self.service(name).is_none_or(|service| !self.builds_image(&service.image))
        };
        let uses = self.variables.iter().flat_map(|variables| &variables.uses);
        let mut names: BTreeSet<String> = uses
            .filter(|used| used.build_of.as_deref().is_none_or(is_build_read))
            .map(|used| used.name.clone())
            .collect();
        for service in &self.services {
            names.extend(names_without_values(&service.definition["environment"]));
            let arguments = &service.definition["build"]["args"];
            if !arguments.is_null() && is_build_read(&service.name) {
                names.extend(names_without_values(arguments));
            }
        }
        for kind in ["configs", "secrets"] {
            let is_read = |name: &str| readers == Readers::BundleAndBuilds || self.mounts(kind, name);
            let read = entries(&self.compose[kind]).filter(|(name, _)| is_read(name));
            names.extend(read.filter_map(|(_, config)| compose::text(&config["environment"])));
        }
        for path in self.host_paths().iter().filter(|path| matches!(path.kind, HostPathKind::EnvFile { .. })) {
            let shipped = compose::bundle_path(&path.written).and_then(|path| self.files.get(&path));
            if let Some(Entry::File { content, .. }) = shipped {
                names.extend(names_read_by_env_file(content));
            }
        }
        names
    }
}

/// Compose takes their values from `.env`.
fn names_without_values(list: &Value) -> impl Iterator<Item = String> + use<> {
    as_mapping(list).into_iter().filter(|(_, value)| value.is_null()).map(|(name, _)| name)
}

/// A service's env file can refer to a variable of `.env`, or name it alone on a line.
fn names_read_by_env_file(content: &Content) -> Vec<String> {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{?(\w+)|^\s*(?:export )?(\w+)\s*$").expect("the pattern is valid"));
    let bytes = content.head(crate::base::files::MAX_TEXT_BYTES).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes).replace("$$", "");
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let references = lines.flat_map(|line| REFERENCE.captures_iter(line));
    references.filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str().to_owned())).collect()
}
