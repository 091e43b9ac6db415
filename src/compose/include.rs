//! `include`: another project, with its own folder and variables, whose services and resources join this one's.

use std::path::{Path, PathBuf};

use super::env_file::EnvFiles;
use super::loader::{Loader, Scope, local_file};
use super::text::{self, Unresolved};
use super::{ENV_FILE, long_forms, paths, schema, validate};
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::base::variables::Variables;
use crate::base::yaml::{Dialect, Node, Shape};

const MAX_DEPTH: usize = 32;
const SECTIONS: [&str; 6] = ["services", "networks", "volumes", "configs", "secrets", "models"];
const PLACE: &[&str] = &["include"];

impl Loader<'_> {
    pub(super) fn apply_includes(&mut self, document: &mut Node, scope: &Scope) -> Result<()> {
        let Some(includes) = document.remove("include").filter(|includes| !includes.is_null()) else { return Ok(()) };
        validate::check(&includes, &schema::INCLUDE, PLACE, &mut self.validation)?;
        for entry in includes.items() {
            let included = self.included(entry, scope)?;
            for (section, resources) in included.entries().filter(|(section, _)| SECTIONS.contains(section)) {
                import(section, resources, document)?;
            }
        }
        Ok(())
    }

    fn included(&mut self, entry: &Node, parent: &Scope) -> Result<Node> {
        let refuse = |problem: String| Err(entry.origin.locate(PLACE, Error::input(problem)));
        let files = named_files(entry.get("path").or(Some(entry)), &parent.folder)?;
        let Some(first) = files.first() else { return refuse("this names no file".into()) };
        if self.open_files.contains(first) {
            return refuse(format!("{} includes itself, directly or through others", shown(first)));
        } else if self.open_files.len() > MAX_DEPTH {
            return refuse(format!("includes are nested deeper than the limit of {MAX_DEPTH}"));
        }
        let folder = named_files(entry.get("project_directory"), &parent.folder)?.pop();
        let folder = folder.unwrap_or_else(|| first.parent().unwrap_or(first).to_owned());
        let variables = self.own_variables(entry, &folder, parent)?;

        let scope = Scope { folder, variables };
        let mut model = self.load_project(&files, &scope)?;
        settle(&mut model, &scope.variables, &parent.variables)?;
        paths::rebase(&mut model, &scope.folder, &parent.folder);
        Ok(model)
    }

    fn own_variables(&mut self, entry: &Node, folder: &Path, parent: &Scope) -> Result<Variables> {
        let mut files = named_files(entry.get("env_file"), &parent.folder)?;
        if files.is_empty() {
            files.extend(Some(folder.join(ENV_FILE)).filter(|file| file.is_file()));
        }
        let mut env_files = EnvFiles::below(parent.variables.clone());
        for file in files {
            env_files.read(&shown(&file), &self.read_text(&file)?)?;
        }
        for assignment in env_files.assignments {
            self.validation.demanded.extend(Unresolved::in_assignment(&assignment, &assignment.demanded));
            self.variables_read.extend(assignment.needs);
        }
        Ok(env_files.variables)
    }
}

fn named_files(node: Option<&Node>, folder: &Path) -> Result<Vec<PathBuf>> {
    let names = node.map_or(&[][..], |node| if node.is_list() { node.items() } else { std::slice::from_ref(node) });
    names.iter().map(|name| local_file(name, folder, PLACE)).collect()
}

/// Writes out what the project leaves to its own folder and variables, which the bundle will not have.
fn settle(model: &mut Node, own: &Variables, parents: &Variables) -> Result<()> {
    let only_own = |name: &str| own.get(name).filter(|_| parents.get(name).is_none());
    long_forms::add_build_contexts(model);
    for (_, service) in long_forms::services(model) {
        for entry in service.get_mut("environment").into_iter().flat_map(Node::items_mut) {
            if let Some(pair) = entry.as_text().and_then(|name| Some(format!("{name}={}", only_own(name)?))) {
                text::replace(entry, pair);
            }
        }
    }
    for section in ["configs", "secrets"] {
        for (name, resource) in model.get(section).into_iter().flat_map(Node::entries) {
            if let Some(variable) = resource.text_at("environment").filter(|variable| only_own(variable).is_some()) {
                let error = Error::input(format!("only this included project's env file sets {variable}"));
                let help = format!("the bundle has one {ENV_FILE}: set it in the main one, or use `file`");
                return Err(resource.origin.locate(&[section, name], error.help(help)));
            }
        }
    }
    Ok(())
}

fn import(section: &str, resources: &Node, document: &mut Node) -> Result<()> {
    if document.get(section).is_none_or(Node::is_null) {
        document.insert(section, resources.with(Shape::Map(Default::default())));
    }
    // Anything but a mapping is for the schema to refuse.
    let Some(own) = document.get_mut(section).and_then(Node::as_map_mut) else { return Ok(()) };
    for (name, resource) in resources.entries() {
        let first = own.entry(name.to_owned()).or_insert_with(|| resource.clone());
        if first.value(Dialect::Compose) != resource.value(Dialect::Compose) {
            let problem = format!("{}:{} defines this differently", first.origin.file, first.origin.line);
            let help = "to change what you include, list your changes as a second `path` of that include";
            return Err(resource.origin.locate(&[section, name], Error::input(problem).help(help)));
        }
    }
    Ok(())
}
