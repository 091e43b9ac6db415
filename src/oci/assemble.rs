//! Stacks an image's layers, ordered by how rarely they change.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::conda::{self, Conda};
use super::index::{self, Index, Node};
use super::layer::{self, Packed};
use super::lock::Lock;
use super::pip::{self, Python};
use super::programs::PROGRAM_FOLDER;
use super::recipe::{Environment, ImagePlan};
use super::{Image, Layer, Store, base_image, debian, system};
use crate::base::catalog::Catalog;
use crate::base::error::{Error, Result};
use crate::base::json::as_mapping;
use crate::base::progress::Progress;
use crate::base::tree::{self, Tree};

/// A file this large gets a layer to itself, so that changing its neighbour does not resend it.
const OWN_LAYER_BYTES: u64 = 16 << 20;
/// Engines stop at about 125 layers.
const MAX_LAYERS_BEFORE_SHARING: usize = 64;

/// Hears of each newly packed layer and its image's name, so that an upload can start at once.
pub type LayerSink = tokio::sync::mpsc::UnboundedSender<(String, Layer)>;

pub struct Assembler<'a> {
    pub catalog: &'a Catalog,
    pub store: &'a Arc<Store>,
    pub progress: &'a dyn Progress,
    pub new_layers: Option<&'a LayerSink>,
}

/// An image under construction.
#[derive(Default)]
struct Stack<'a> {
    name: &'a str,
    layers: Vec<Layer>,
    index: Index,
    /// The programs that the user supplied, which nobody else has checked.
    unchecked: Vec<String>,
}

impl Assembler<'_> {
    /// An image that only holds files.
    pub fn scratch_image(&self, name: &str, files: Tree) -> Result<Image> {
        let mut stack = Stack { name, ..Stack::default() };
        self.add_files(&mut stack, files)?;
        // `docker create`, the usual way to copy the files out, refuses an image with no command.
        Ok(Image::new(stack.layers, Map::from_iter([("Cmd".to_owned(), json!(["/none"]))])))
    }

    /// `base` is the image that the recipe's `from` names.
    pub fn image(&self, plan: &ImagePlan, base: Option<&Image>) -> Result<Image> {
        // Reading the user's files first reports a wrong path before any long download.
        let (environments, own_programs) = split_off_own_programs(plan)?;
        let prefixes: Vec<String> = environments.iter().map(|(name, _)| conda::prefix(name)).collect();
        let own_folder = (!own_programs.is_empty()).then(|| format!("/{PROGRAM_FOLDER}"));
        let trees = [plan.recipe_files(|_| true)?, vec![own_programs], plan.additions.clone()].concat();

        let mut stack = Stack { name: &plan.name, ..Stack::default() };
        if let Some(base) = base {
            (stack.layers, stack.index) = (base.layers.clone(), base_image::index(base, self.store)?);
        }
        self.add_packages(&mut stack, plan, &environments)?;
        for tree in trees {
            self.add_files(&mut stack, tree)?;
        }
        let links = system::links(&stack.index, &prefixes);
        self.add_files(&mut stack, links)?;
        if stack.layers.is_empty() {
            return Err(Error::input(format!("{} puts nothing in the image", plan.document.file)));
        }

        let mut runtime = base.map(Image::runtime).unwrap_or_default();
        let program_folders = own_folder.into_iter().chain(prefixes.iter().map(|prefix| format!("/{prefix}/bin")));
        let env = variables(plan, runtime.get("Env").unwrap_or(&Value::Null), program_folders);
        system::check_programs(&stack.index, &stack.unchecked, env.get("LD_LIBRARY_PATH").map_or("", String::as_str))?;
        runtime.insert("Env".into(), env.iter().map(|(name, value)| format!("{name}={value}")).collect());
        Ok(Image::new(stack.layers, runtime))
    }

    fn add_packages(&self, stack: &mut Stack, plan: &ImagePlan, environments: &[(String, Environment)]) -> Result<()> {
        let Self { store, progress, .. } = *self;
        if environments.is_empty() && plan.recipe.pip.is_empty() && plan.recipe.debian.is_empty() {
            return Ok(());
        }
        let mut lock = Lock::open(plan, self.catalog)?;
        if stack.layers.is_empty() {
            self.add_files(stack, system::skeleton(!plan.recipe.debian.is_empty()))?;
        }
        if !plan.recipe.debian.is_empty() {
            let packed = debian::layer(&plan.recipe.debian, (&stack.layers, &stack.index), &mut lock, store, progress)?;
            self.push(stack, packed);
        }
        let lacks_glibc = !environments.is_empty() && stack.index.find(system::LOADER).is_none();
        for packed in (Conda { lock: &mut lock, store, progress }).layers(environments, lacks_glibc)? {
            self.push(stack, packed);
        }
        if !plan.recipe.pip.is_empty() {
            let prefixes: Vec<String> = environments.iter().map(|(name, _)| conda::prefix(name)).collect();
            let python =
                Python::find(&stack.index, &prefixes).map_err(|error| plan.document.locate(&["pip"], error))?;
            self.push(stack, pip::layer(&plan.recipe.pip, &python, &mut lock, store, progress)?);
        }
        Ok(())
    }

    fn add_files(&self, stack: &mut Stack, mut rest: Tree) -> Result<()> {
        let room = MAX_LAYERS_BEFORE_SHARING.saturating_sub(stack.layers.len());
        let large = rest.iter().filter(|(_, entry)| entry.size() >= OWN_LAYER_BYTES).take(room);
        let large: Vec<String> = large.map(|(path, _)| path.to_owned()).collect();
        let mut parts = Vec::new();
        for path in large {
            let alone = rest.remove(&path).map(|entry| (path.clone(), entry));
            parts.push((tree::split(&path).1.to_owned(), Tree::from_iter(alone)));
        }
        if rest.iter().any(|(path, _)| parts.iter().all(|(_, part)| part.get(path).is_none())) {
            parts.push((format!("files for {}", stack.name), rest));
        }

        for (what, part) in parts {
            let packed = layer::pack_cached(&stack.index.fit(part), &what, self.store, self.progress)?;
            let programs =
                packed.index.0.iter().filter(|(path, node)| matches!(node, Node::Elf(_)) && !index::is_library(path));
            stack.unchecked.extend(programs.map(|(path, _)| path.clone()));
            self.push(stack, packed);
        }
        Ok(())
    }

    fn push(&self, stack: &mut Stack, packed: Packed) {
        if let (Some(sink), true) = (self.new_layers, packed.is_new) {
            let _ = sink.send((stack.name.to_owned(), packed.layer.clone()));
        }
        stack.layers.push(packed.layer);
        stack.index.overlay(packed.index);
    }
}

/// The environments still needed once the user's programs replace those that list them.
fn split_off_own_programs(plan: &ImagePlan) -> Result<(Vec<(String, Environment)>, Tree)> {
    let mut environments: Vec<_> = plan.recipe.conda.clone().into_iter().collect();
    let Some(own) = &plan.own_programs else { return Ok((environments, Tree::default())) };
    let replaced = environments
        .extract_if(.., |(_, environment)| environment.programs.iter().flatten().any(|name| own.find(name).is_some()));
    let mut names: Vec<String> = replaced.flat_map(|(_, environment)| environment.programs).flatten().collect();
    names.extend(own.required.iter().cloned());
    let tree = own.tree(&names)?;
    if !tree.is_empty() {
        environments.push((
            "runtime".into(),
            Environment { packages: own.libraries.clone(), programs: Some(Vec::new()), without: Vec::new() },
        ));
    }
    Ok((environments, tree))
}

fn variables(
    plan: &ImagePlan,
    inherited: &Value,
    program_folders: impl Iterator<Item = String>,
) -> BTreeMap<String, String> {
    let inherited =
        as_mapping(inherited).into_iter().map(|(name, value)| (name, value.as_str().unwrap_or_default().to_owned()));
    let mut env: BTreeMap<String, String> = inherited.collect();
    let path: Vec<String> = program_folders.chain([env.remove("PATH").unwrap_or(system::PATH.into())]).collect();
    env.insert("PATH".into(), path.join(":"));
    env.extend(plan.recipe.env.iter().map(|(name, value)| (name.clone(), value.0.clone())));
    env
}
