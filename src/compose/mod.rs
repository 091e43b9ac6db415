//! Reads a compose setup as Compose does, into one model that stands alone. It follows compose-go 2.9.

mod consistency;
mod env_file;
mod extends;
mod files;
mod host;
mod include;
mod loader;
mod long_forms;
mod merge;
mod paths;
mod ports;
mod relocate;
mod schema;
mod text;
mod validate;
mod volume;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use env_file::{Assignment, EnvFiles};
pub use files::{FILE_VARIABLES, files_in};
pub use host::{HOST_VARIABLES, PROJECT_VARIABLE};
use loader::{Loader, Scope};
pub use paths::way;
pub use ports::Published;
pub use relocate::Relocated;
pub use text::Unresolved;
pub use volume::ShortVolume;

use crate::base::error::{Error, Result};
use crate::base::files::{read_text, shown};
use crate::base::variables::{Variables, escape};
use crate::base::yaml::{self, Dialect, Document, Node, Shape};

pub const ENV_FILE: &str = ".env";

/// What is known of a setup besides its model.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The first file's, where its relative paths start.
    pub folder: PathBuf,
    /// Every compose file that was read, as messages name it.
    pub files: Vec<String>,
    /// From `name`, or from `.env`.
    pub name: Option<String>,
    /// The text of its one file, if that says all that the model does.
    pub own_text: Option<String>,
    pub variables: Variables,
    /// What its `.env` sets.
    pub assignments: Vec<Assignment>,
    /// The variables that any of its files refers to.
    pub variables_read: BTreeSet<String>,
    pub unresolved: Vec<Unresolved>,
    /// By their paths in the bundle.
    pub relocated: BTreeMap<String, Relocated>,
}

pub struct Project {
    pub setup: Setup,
    /// The model as the bundle is to have it, with its variables. Each value knows its file and line.
    pub document: Document,
    /// The active services and everything else, with variables replaced and `$$` for a dollar sign.
    pub resolved: Value,
}

impl Project {
    /// Lays `files` over each other. `started_in` is the folder whose `.env` or usual names chose them.
    pub fn load(files: &[PathBuf], started_in: Option<&Path>) -> Result<Self> {
        let folder = files[0].parent().unwrap_or(&files[0]).to_owned();
        let EnvFiles { mut variables, assignments, .. } = env_files(files, started_in)?;
        let name = project_name(files, &variables)?;
        variables.set(PROJECT_VARIABLE, name.as_deref().unwrap_or(&host::PROJECT_MARK.to_string()));

        let scope = Scope { folder, variables };
        let mut loader = Loader::new(&scope);
        let mut model = loader.load_project(files, &scope)?;
        let Loader { files: roots, documents, variables_read, mut validation, .. } = loader;
        validation.is_final = true;
        validate::check(&model, &schema::FILE, &[], &mut validation)?;
        let mut unresolved = validation.demanded;
        let Scope { folder, variables } = scope;
        long_forms::drop_defaults(&mut model);
        relocate::resolve_own_folder(&mut model);
        let chooses_files = assignments.iter().any(|one| FILE_VARIABLES.contains(&one.name.as_str()));
        let (relocated, has_moved) = relocate::relocate(&mut model, &folder, &roots, chooses_files)?;

        let active = active_part(&model, &variables);
        unresolved.extend(unset_variables(&active));
        for assignment in &assignments {
            unresolved.extend(Unresolved::in_assignment(assignment, &assignment.demanded));
        }
        let mut seen = HashSet::new();
        unresolved.retain(|one| seen.insert((one.name.clone(), one.origin.file.clone(), one.origin.line)));

        let is_whole = documents == 1 && !has_moved;
        let own_text = is_whole.then(|| read_text(&files[0])).transpose()?;
        let written = model.map_leaves(&|leaf| match leaf.as_text() {
            Some(_) => Shape::text(text::template(leaf)),
            None => leaf.shape.clone(),
        });
        let text = own_text.clone().unwrap_or_else(|| yaml::emit_node(&written));
        let document = Document::of_node(shown(&files[0]), text, written);
        let files = roots.into_keys().collect();
        let setup =
            Setup { folder, files, name, own_text, variables, assignments, variables_read, unresolved, relocated };

        let local = active.map_leaves(&|leaf| match leaf.as_text() {
            Some(text) => Shape::text(escape(&setup.local(text))),
            None => leaf.shape.clone(),
        });
        let resolved = local.value(Dialect::Compose);
        consistency::check(&resolved).map_err(|(path, error)| document.locate(&path, error))?;
        Ok(Self { setup, document, resolved })
    }
}

impl Setup {
    /// What Compose calls the project when it is started beside the source.
    pub fn project_name(&self) -> String {
        let of_folder = || normal_name(&self.folder.file_name().unwrap_or_default().to_string_lossy());
        self.name.clone().unwrap_or_else(of_folder)
    }

    /// Where the file that the bundle has at `path` comes from.
    pub fn source_of(&self, path: &str) -> PathBuf {
        self.relocated.get(path).map_or_else(|| self.folder.join(path), |moved| moved.source.clone())
    }

    /// A variable's value in a local run.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).map(|value| self.local(value))
    }

    fn local(&self, text: &str) -> String {
        if text.is_ascii() { text.to_owned() } else { host::local(text, &self.project_name()) }
    }
}

/// `model`, whose paths start from `from`, with those that only a build reads made to start from `to`.
pub fn with_builds_moved(model: &Node, from: &Path, to: &Path) -> Node {
    let mut moved = model.clone();
    long_forms::add_build_contexts(&mut moved);
    paths::rewrite(&mut moved, |path, purpose, _| {
        let is_moved = purpose == paths::Purpose::Other && !path.starts_with(['/', '~', '$']);
        is_moved.then(|| paths::spelling(&way(to, &paths::joined(from, path)), purpose))
    });
    moved.map_leaves(&|leaf| leaf.as_text().map_or(leaf.shape.clone(), Shape::text))
}

/// The name that a setup gives itself, if it does and can be read that far.
pub fn name_in(files: &[PathBuf], started_in: Option<&Path>) -> Option<String> {
    project_name(files, &env_files(files, started_in).ok()?.variables).ok()?
}

fn env_files(files: &[PathBuf], started_in: Option<&Path>) -> Result<EnvFiles> {
    let folder = files[0].parent();
    files::read_env_files(folder.into_iter().chain(started_in.filter(|other| Some(*other) != folder)))
}

/// Compose needs it before it reads anything else, since the files may refer to it.
fn project_name(files: &[PathBuf], variables: &Variables) -> Result<Option<String>> {
    if let Some(name) = variables.get(PROJECT_VARIABLE).filter(|name| !name.is_empty()) {
        if normal_name(name) != name {
            return Err(Error::input(format!("{ENV_FILE}: {PROJECT_VARIABLE} may hold only a-z, 0-9, `-` and `_`")));
        }
        return Ok(Some(name.to_owned()));
    }
    let mut name = None;
    for file in files {
        for document in yaml::parse(&shown(file), &read_text(file)?, Dialect::Compose)? {
            name = document.get("name").and_then(|name| yaml::scalar_text(&name.value(Dialect::Usual))).or(name);
        }
    }
    let expanded = name.and_then(|name| variables.expand(&name).ok());
    Ok(expanded.map(|name| normal_name(&host::local(&name.text, ""))).filter(|name| !name.is_empty()))
}

fn normal_name(text: &str) -> String {
    let kept = text.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c), "");
    kept.trim_start_matches(['-', '_']).to_owned()
}

/// Without the services whose profiles are off.
fn active_part(model: &Node, variables: &Variables) -> Node {
    let profiles: Vec<&str> = variables.get("COMPOSE_PROFILES").unwrap_or_default().split(',').map(str::trim).collect();
    let is_active = |service: &Node| {
        let own = service.get("profiles").map_or(&[][..], Node::items);
        let is_on = |profile: &Node| profile.as_text().is_some_and(|name| profiles.contains(&name));
        own.is_empty() || profiles.contains(&"*") || own.iter().any(is_on)
    };
    let mut active = model.clone();
    if let Some(services) = active.get_mut("services").and_then(Node::as_map_mut) {
        services.retain(|_, service| is_active(service));
    }
    active
}

fn unset_variables(model: &Node) -> Vec<Unresolved> {
    let mut found = Vec::new();
    model.visit_leaves(&mut Vec::new(), &mut |path, leaf| {
        // An anchor's holder: the services that use it are found.
        let names = text::unset_variables(leaf).iter().filter(|_| !path[0].starts_with("x-"));
        found.extend(names.map(|name| Unresolved {
            name: name.clone(),
            origin: leaf.origin.clone(),
            path: path.to_vec(),
        }));
    });
    found
}
