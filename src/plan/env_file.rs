//! `.env` often holds a person's own secrets beside the setup's settings, so only what is used is shipped.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::Plan;
use super::compose::{self, HostPathKind};
use crate::base::json::{as_mapping, entries};
use crate::base::tree::{Content, Entry};
use crate::base::yaml::Node;
use crate::compose::{Assignment, ENV_FILE, EnvFiles, FILE_VARIABLES, Setup};

/// Who may read a variable.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    /// Compose, given the bundle, which is one file and in which the images are already built.
    Bundle,
    /// Compose, given the source.
    Source,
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
        let (used, mut unused) = self.split_assignments(Readers::Source);
        let used: BTreeSet<&String> = used.iter().map(|one| &one.name).collect();
        unused.retain(|one| !used.contains(&one.name));
        unused
    }

    /// The assignments whose values reach `readers`, directly or through later ones, and the rest.
    fn split_assignments(&self, readers: Readers) -> (Vec<&Assignment>, Vec<&Assignment>) {
        let assignments = self.setup.as_ref().map_or(&[][..], |setup| &setup.assignments);
        let mut wanted = self.variables_read(readers);
        let is_setting = |name: &String| {
            name.starts_with("COMPOSE_") && (readers == Readers::Source || !FILE_VARIABLES.contains(&name.as_str()))
        };
        wanted.extend(assignments.iter().map(|one| one.name.clone()).filter(is_setting));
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

    /// Those that only the `environment` of services whose profiles are off refers to, and can do without.
    fn variables_of_inactive_services(&self) -> BTreeSet<String> {
        let active: BTreeSet<&String> = self.services.iter().map(|service| &service.name).collect();
        let (mut idle, mut needed) = (BTreeSet::new(), BTreeSet::new());
        self.source.root.visit_leaves(&mut Vec::new(), &mut |path, leaf: &Node| {
            let text = leaf.as_text().unwrap_or_default();
            let is_idle = matches!(path, [top, name, key, ..] if top == "services" && key == "environment" && !active.contains(name));
            if is_idle && !text.contains('?') { &mut idle } else { &mut needed }.extend(references(text));
        });
        &idle - &needed
    }

    fn variables_read(&self, readers: Readers) -> BTreeSet<String> {
        let is_build_read = |name: &str| {
            readers == Readers::Source || self.service(name).is_none_or(|service| !self.builds_image(&service.image))
        };
        let mut names = BTreeSet::new();
        let may_be_shipped_as_it_is = |setup: &&Setup| setup.own_text.is_some() && self.images.is_empty();
        match self.setup.as_ref().filter(|setup| readers == Readers::Source || may_be_shipped_as_it_is(setup)) {
            Some(setup) => names.clone_from(&setup.variables_read),
            None => self.source.root.visit_leaves(&mut Vec::new(), &mut |path, leaf: &Node| match path {
                [top, service, key, ..] if top == "services" && key == "build" && !is_build_read(service) => {}
                _ => names.extend(references(leaf.as_text().unwrap_or_default())),
            }),
        }
        if readers == Readers::Bundle {
            names = &names - &self.variables_of_inactive_services();
        }
        for service in &self.services {
            names.extend(names_without_values(&service.definition["environment"]));
            let arguments = &service.definition["build"]["args"];
            if !arguments.is_null() && is_build_read(&service.name) {
                names.extend(names_without_values(arguments));
            }
        }
        for kind in ["configs", "secrets"] {
            let is_read = |name: &str| readers == Readers::Source || self.uses(kind, name);
            let read = entries(&self.compose[kind]).filter(|(name, _)| is_read(name));
            names.extend(read.filter_map(|(_, config)| compose::text(&config["environment"])));
        }
        for path in self.host_paths() {
            let shipped = compose::bundle_path(&path.written).and_then(|path| self.files.get(&path));
            if let (HostPathKind::EnvFile { is_raw, .. }, Some(Entry::File { content, .. })) = (path.kind, shipped) {
                names.extend(names_read_by_env_file(content, is_raw));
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
fn names_read_by_env_file(content: &Content, is_raw: bool) -> Vec<String> {
    let bytes = content.head(crate::base::files::MAX_TEXT_BYTES).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    if is_raw {
        return text.lines().filter(|line| !line.contains('=')).map(|name| name.trim().to_owned()).collect();
    }
    let mut file = EnvFiles::below(Default::default());
    // A malformed one has been refused by now.
    let _ = file.read("", &text);
    file.assignments.into_iter().flat_map(|one| one.needs).chain(file.passed_on).collect()
}

fn references(text: &str) -> impl Iterator<Item = String> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\$|\$\{?(\w+)").expect("the pattern is valid"));
    let found = text.contains('$').then(|| REFERENCE.captures_iter(text)).into_iter().flatten();
    found.filter_map(|found| Some(found.get(1)?.as_str().to_owned()))
}
