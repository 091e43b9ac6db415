//! From a plan to the files that Compose and Antithesis are given. Nothing here does I/O.

pub mod scripts;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::json::{as_mapping, entries, entries_mut, items, set_entry};
use crate::base::template::Renderer;
use crate::base::tree::{Content, Entry, Tree};
use crate::base::yaml::{self, Dialect, Node, Shape};
use crate::check::places::HISTORY_VARIABLE;
use crate::oci::Digest;
use crate::oci::dockerfile::literal_pattern;
use crate::plan::{COMPOSE_FILES, Plan};

/// On every container and network that topo describes. A changed value makes Compose recreate
/// containers whose mounted scripts changed.
pub const LABEL: &str = "topo.bundle";
const HEADING: &str = "# Written by topo. Edit its source, not this file.\n";

/// The compose file's extension in the bundle folder. snouty needs `yaml`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ComposeExtension {
    #[default]
    Yml,
    Yaml,
}

impl ComposeExtension {
    pub fn file_name(self) -> &'static str {
        COMPOSE_FILES[self as usize]
    }
}

#[derive(Clone)]
pub struct Bundle {
    /// The compose file as Compose will understand it: variables resolved, and only active services.
    pub compose: Value,
    /// The compose file as it is shipped.
    compose_text: String,
    /// Everything else that the config image holds.
    pub files: Tree,
    /// Changes when the services or their scripts do, and not when only an image does.
    pub shape: Digest,
}

impl Bundle {
    /// `renamed` maps the references that services were written with to those that they are to have.
    pub fn render(plan: &Plan, renamed: &BTreeMap<String, String>) -> Result<Self> {
        let mut files = plan.files.clone();
        files.graft("", scripts::render(plan)?);
        let shape = shape(plan, &files);

        let mut compose = json!({"services": {}});
        entries(&plan.compose).for_each(|(key, value)| compose[key] = value.clone());
        for service in &plan.services {
            let definition = &mut compose["services"][&service.name];
            *definition = service.definition.clone();
            rename_image(definition, renamed.get(&service.image));
        }
        if plan.is_hand_written() {
            return Ok(Self { compose, compose_text: hand_written_text(plan, renamed), files, shape });
        }

        entries_mut(&mut compose["services"])
            .for_each(|(_, service)| set_entry(service, "labels", LABEL, shape.short()));
        // A constant, because Compose refuses to reuse a network whose labels changed.
        entries_mut(&mut compose["networks"]).for_each(|(_, network)| set_entry(network, "labels", LABEL, "network"));
        let compose_text = format!("{HEADING}{}", yaml::emit(&compose));
        Ok(Self { compose, compose_text, files, shape })
    }

    /// The reference that the compose file gives each service.
    pub fn images(&self) -> impl Iterator<Item = (&str, &str)> {
        entries(&self.compose["services"])
            .filter_map(|(name, service)| Some((name.as_str(), service["image"].as_str()?)))
    }

    pub fn config_image_tree(&self) -> Tree {
        let mut tree = self.files.clone();
        COMPOSE_FILES.into_iter().for_each(|name| tree.insert(name, Entry::text(self.compose_text.clone())));
        tree
    }

    /// The bundle folder: the config image's content, and a Dockerfile that builds the same.
    pub fn folder_tree(&self, extension: ComposeExtension, dockerfile_template: &str) -> Result<Tree> {
        let top_level: Vec<&str> = self.files.iter().map(|(path, _)| path).filter(|path| !path.contains('/')).collect();
        let dockerfile = Renderer::default()
            .set("compose_file", &extension.file_name())
            .set("entries", &top_level)
            .render("templates/Dockerfile.tera", dockerfile_template)?;

        let mut tree = self.files.clone();
        tree.insert(extension.file_name(), Entry::text(self.compose_text.clone()));
        tree.insert(".dockerignore", Entry::text(dockerignore(&tree)));
        tree.insert("Dockerfile", Entry::text(dockerfile));
        Ok(tree)
    }

    /// The empty folders, which are there for containers to fill.
    pub fn state_folders(&self) -> impl Iterator<Item = &str> {
        let is_empty = |path: &str| path != "debug" && self.files.below(path).next().is_none();
        self.files
            .iter()
            .filter(move |(path, entry)| matches!(entry, Entry::Folder(_)) && is_empty(path))
            .map(|(path, _)| path)
    }
}

/// The image exists by now, and the build context is not shipped.
fn rename_image(service: &mut Value, reference: Option<&String>) {
    if let (Some(reference), Some(keys)) = (reference, service.as_object_mut()) {
        keys.insert("image".into(), reference.as_str().into());
        keys.shift_remove("build");
    }
}

/// The user's own text, with its comments and anchors, if it is one file and topo has nothing to change in it.
fn hand_written_text(plan: &Plan, renamed: &BTreeMap<String, String>) -> String {
    let mut model = plan.source.root.clone();
    let mut is_changed = plan.setup.as_ref().is_none_or(|setup| setup.own_text.is_none());
    for service in &plan.services {
        let Some(written) = model.get_mut("services").and_then(|all| all.get_mut(service.group())) else { continue };
        if let Some(reference) = renamed.get(&service.image) {
            // An image that keeps its name keeps its variables.
            if *reference != service.image || written.get("image").is_none() {
                written.insert("image", written.with(Shape::text(reference)));
            }
            written.remove("build");
            is_changed = true;
        }
        let own = written.get("volumes").map_or(&[][..], Node::items);
        let added = items(&service.definition["volumes"]).get(own.len()..).unwrap_or_default();
        if !added.is_empty() {
            let added = added.iter().map(|mount| Node::of_value(mount, &written.origin));
            written.insert("volumes", written.with(Shape::list(own.iter().cloned().chain(added))));
            is_changed = true;
        }
        is_changed |= add_history_variable(written, &service.definition);
    }
    if is_changed { format!("{HEADING}{}", yaml::emit_node(&model)) } else { plan.source.text.clone() }
}

/// Returns whether the definition has it, and the service as written had not.
fn add_history_variable(written: &mut Node, definition: &Value) -> bool {
    let Some(folder) = definition["environment"][HISTORY_VARIABLE].as_str() else { return false };
    let own = written.get("environment").map(|own| own.value(Dialect::Compose)).unwrap_or_default();
    if as_mapping(&own).get(HISTORY_VARIABLE).is_some_and(|value| !value.is_null()) {
        return false;
    }
    let mut environment = written.get("environment").cloned().filter(|_| !own.is_null());
    let environment = environment.get_or_insert_with(|| Node::of_value(&json!({}), &written.origin));
    if own.is_array() {
        let entry = written.with(Shape::text(format!("{HISTORY_VARIABLE}={folder}")));
        *environment = written.with(Shape::list(environment.items().iter().cloned().chain([entry])));
    } else {
        environment.insert(HISTORY_VARIABLE, written.with(Shape::text(folder)));
    }
    written.insert("environment", environment.clone());
    true
}

fn shape(plan: &Plan, files: &Tree) -> Digest {
    let scripts = files.below("scripts").filter_map(|(path, entry)| match entry {
        Entry::File { content: Content::Memory(bytes), .. } => Some((path, Digest::of(bytes))),
        _ => None,
    });
    let services = plan.services.iter().map(|service| (&service.name, &service.definition));
    Digest::of_value(&(services.collect::<Vec<_>>(), scripts.collect::<Vec<_>>()))
}

/// Lets in exactly the tree, so that `docker build` never picks up what a run left.
fn dockerignore(tree: &Tree) -> String {
    let mut rules = String::from("# Written by topo: only what it wrote goes into the image.\n*\n");
    for (path, entry) in tree.iter() {
        let literal = literal_pattern(path);
        rules += &format!("!{literal}\n");
        if matches!(entry, Entry::Folder(_)) {
            rules += &format!("{literal}/*\n");
        }
    }
    rules
}
