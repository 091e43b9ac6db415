//! From a plan to the files that Compose and Antithesis are given. Nothing here does I/O.

mod scripts;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::compose::{entries, entries_mut, set_entry};
use crate::error::Result;
use crate::image::Digest;
use crate::template::Renderer;
use crate::topology::Plan;
use crate::tree::{Content, Entry, Tree};
use crate::yaml;

/// On every container and network that topo describes. A changed value makes Compose recreate
/// containers whose mounted scripts changed.
pub const LABEL: &str = "topo.bundle";
/// Launchers differ on which of these they look for, so the config image has both.
pub const COMPOSE_FILES: [&str; 2] = ["docker-compose.yml", "docker-compose.yaml"];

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
    /// The compose file, as a value and as the text that is shipped.
    pub compose: Value,
    compose_text: String,
    /// Everything else that the config image holds.
    pub files: Tree,
    /// Changes when the services or their scripts do, and not when only an image does.
    pub shape: Digest,
}

impl Bundle {
    /// `tags` gives the tag for each image that the plan builds.
    pub fn render(plan: &Plan, tags: &BTreeMap<String, String>) -> Result<Self> {
        let mut files = plan.files.clone();
        files.graft("", scripts::render(plan)?);
        let shape = shape(plan, &files);

        let mut services = Map::new();
        for service in &plan.services {
            let mut definition = service.definition.clone();
            if let Some(tag) = tags.get(&service.image) {
                definition.insert("image".into(), format!("{}:{tag}", service.image).into());
            }
            let mut definition = Value::Object(definition);
            set_entry(&mut definition, "labels", LABEL, shape.short());
            services.insert(service.name.clone(), definition);
        }
        let mut compose = json!({"services": services});
        plan.compose.iter().for_each(|(key, value)| compose[key] = value.clone());
        // A constant, because Compose refuses to reuse a network whose labels changed.
        entries_mut(&mut compose["networks"]).for_each(|(_, network)| set_entry(network, "labels", LABEL, "network"));

        let compose_text = format!("# Written by topo. Edit the topology, not this file.\n{}", yaml::emit(&compose));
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
        let literal: String =
            path.chars().flat_map(|c| "\\*?[".contains(c).then_some('\\').into_iter().chain([c])).collect();
        rules += &format!("!{literal}\n");
        if matches!(entry, Entry::Folder(_)) {
            rules += &format!("{literal}/*\n");
        }
    }
    rules
}
