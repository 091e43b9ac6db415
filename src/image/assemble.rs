//! Stacks an image's layers, ordered by how rarely they change, and checks that its programs start.

use serde_json::{Map, Value, json};

use super::conda::{self, Conda};
use super::index::{self, Index, Node};
use super::layer::{self, Packed};
use super::lock::Lock;
use super::programs::{LIBRARY_FOLDER, PROGRAM_FOLDER};
use super::recipe::{Environment, ImagePlan};
use super::{Image, Layer, Store, linkage};
use crate::catalog::{Catalog, Folder};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::tree::{self, Entry, Links, Tree};

/// A file this large gets a layer to itself, so that changing its neighbour does not resend it.
const OWN_LAYER_BYTES: u64 = 16 << 20;
/// Engines stop at about 125 layers.
const MAX_LAYERS_BEFORE_SHARING: usize = 64;

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The only folders that the loader from conda's sysroot searches.
const SYSROOT_LIBRARY_FOLDERS: [&str; 2] = ["lib64", "usr/lib64"];
/// Paths that shebangs and Docker itself assume, and the program that each stands for.
const WELL_KNOWN_PROGRAMS: [(&str, &str); 4] =
    [("bin/bash", "bash"), ("bin/sh", "bash"), ("usr/bin/env", "env"), ("usr/bin/python3", "python3")];

pub struct Assembler<'a> {
    pub catalog: &'a Catalog,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

/// An image under construction.
#[derive(Default)]
struct Stack {
    layers: Vec<Layer>,
    index: Index,
    /// Of the conda environments.
    prefixes: Vec<String>,
    /// The programs that the user supplied, which nobody else has checked.
    unchecked: Vec<String>,
}

impl Stack {
    fn push(&mut self, packed: Packed) {
        self.layers.push(packed.layer);
        self.index.overlay(packed.index);
    }
}

impl Assembler<'_> {
    /// An image that only holds files.
    pub fn scratch_image(&self, name: &str, files: Tree) -> Result<Image> {
        let mut stack = Stack::default();
        self.add_files(&mut stack, name, files)?;
        // `docker create`, the usual way to copy the files out, refuses an image with no command.
        Ok(Image::new(stack.layers, Map::from_iter([("Cmd".to_owned(), json!(["/none"]))])))
    }

    pub fn image(&self, plan: &ImagePlan) -> Result<Image> {
        // Reading the user's files first reports a wrong path before any long download.
        let (environments, own_programs) = split_off_own_programs(plan)?;
        let trees = [recipe_files(plan)?, vec![own_programs], plan.additions.clone()].concat();

        let mut stack = Stack::default();
        if !environments.is_empty() {
            let mut conda = Conda { lock: Lock::open(plan, self.catalog)?, store: self.store, progress: self.progress };
            stack.push(conda.system_layer()?);
            for (name, environment) in &environments {
                stack.push(conda.environment_layer(name, environment)?);
                stack.prefixes.push(conda::prefix(name));
            }
        }
        for tree in trees {
            self.add_files(&mut stack, &plan.name, tree)?;
        }
        let links = system_links(&stack);
        self.add_files(&mut stack, &plan.name, links)?;
        if stack.layers.is_empty() {
            return Err(Error::input(format!("{} puts nothing in the image", plan.document.file)));
        }

        let env = variables(plan, &stack);
        check_programs(&stack, &env)?;
        let env: Vec<String> = env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        Ok(Image::new(stack.layers, Map::from_iter([("Env".to_owned(), Value::from(env))])))
    }

    fn add_files(&self, stack: &mut Stack, image: &str, mut rest: Tree) -> Result<()> {
        let room = MAX_LAYERS_BEFORE_SHARING.saturating_sub(stack.layers.len());
        let large = rest.iter().filter(|(_, entry)| entry.size() >= OWN_LAYER_BYTES).take(room);
        let large: Vec<String> = large.map(|(path, _)| path.to_owned()).collect();
        let mut parts = Vec::new();
        for path in large {
            let alone = rest.remove(&path).map(|entry| (path.clone(), entry));
            parts.push((tree::split(&path).1.to_owned(), Tree::from_iter(alone)));
        }
        if rest.iter().any(|(path, _)| parts.iter().all(|(_, part)| part.get(path).is_none())) {
            parts.push((format!("files for {image}"), rest));
        }

        for (what, part) in parts {
            let packed = layer::pack_cached(&stack.index.fit(part), &what, self.store, self.progress)?;
            let programs =
                packed.index.0.iter().filter(|(path, node)| matches!(node, Node::Elf(_)) && !index::is_library(path));
            stack.unchecked.extend(programs.map(|(path, _)| path.clone()));
            stack.push(packed);
        }
        Ok(())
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
        environments
            .push(("runtime".into(), Environment { packages: own.libraries.clone(), programs: Some(Vec::new()) }));
    }
    Ok((environments, tree))
}

fn recipe_files(plan: &ImagePlan) -> Result<Vec<Tree>> {
    let read = |target: &str, source: &std::path::Path| {
        let mut place = tree::normalise(target).unwrap_or_default();
        match &plan.folder {
            Folder::Disk(folder) => {
                let source = folder.join(source);
                if target.ends_with('/') && source.is_file() {
                    place = tree::join(&place, &source.file_name().unwrap_or_default().to_string_lossy());
                }
                Tree::read(&source, &place, Links::Keep)
            }
            Folder::BuiltIn(..) => Err(Error::input("a built-in recipe cannot copy files")),
        }
    };
    let files = plan.recipe.files.iter();
    files
        .map(|(target, source)| read(target, source).map_err(|error| plan.document.locate(&["files", target], error)))
        .collect()
}

/// Puts conda's programs and every library where a system would have them.
fn system_links(stack: &Stack) -> Tree {
    let mut links = Tree::default();
    for (path, program) in WELL_KNOWN_PROGRAMS {
        let mut candidates = stack.prefixes.iter().map(|prefix| format!("/{prefix}/bin/{program}"));
        if let (None, Some(target)) = (stack.index.find(path), candidates.find(|path| stack.index.find(path).is_some()))
        {
            links.insert(path, Entry::Link(target));
        }
    }
    if !stack.prefixes.is_empty() {
        let of_environments = stack.prefixes.iter().map(|prefix| format!("{prefix}/lib"));
        for folder in of_environments.chain(["usr/lib".into(), LIBRARY_FOLDER.into()]) {
            for path in stack.index.0.keys().filter(|path| tree::split(path).0 == folder && index::is_library(path)) {
                let link = format!("usr/lib64/{}", tree::split(path).1);
                if stack.index.find(&link).is_none() {
                    links.insert(link, Entry::Link(format!("/{path}")));
                }
            }
        }
    }
    links
}

fn variables(plan: &ImagePlan, stack: &Stack) -> std::collections::BTreeMap<String, String> {
    let of_environments = stack.prefixes.iter().map(|prefix| format!("/{prefix}/bin"));
    let has_own = plan.own_programs.is_some() && stack.unchecked.iter().any(|path| path.starts_with(PROGRAM_FOLDER));
    let own_first = has_own.then(|| format!("/{PROGRAM_FOLDER}")).into_iter();
    let path: Vec<String> = own_first.chain(of_environments).chain([SYSTEM_PATH.into()]).collect();
    let declared = plan.recipe.env.iter().map(|(name, value)| (name.clone(), value.0.clone()));
    [("PATH".to_owned(), path.join(":"))].into_iter().chain(declared).collect()
}

fn check_programs(stack: &Stack, env: &std::collections::BTreeMap<String, String>) -> Result<()> {
    let declared = env.get("LD_LIBRARY_PATH").into_iter().flat_map(|path| path.split(':'));
    let folders: Vec<String> = declared.chain(SYSROOT_LIBRARY_FOLDERS).map(str::to_owned).collect();
    let mut problems = Vec::new();
    for program in &stack.unchecked {
        if matches!(stack.index.find(program), Some((_, Node::Elf(elf))) if !elf.is_amd64) {
            problems.push(format!("/{program} is not built for amd64"));
            continue;
        }
        let missing = Vec::from_iter(linkage::missing(&stack.index, program, &folders));
        if !missing.is_empty() {
            problems.push(format!("/{program} needs what the image lacks: {}", missing.join(", ")));
        }
    }
    if problems.is_empty() {
        return Ok(());
    }
    Err(Error::input(problems.join("\n")).help(
        "put the libraries beside the program or in ../lib (for --mongo-bin), or add them to the recipe \
         with `conda:` or `files:`; for a newer glibc, start the recipe `from:` the system it was built on",
    ))
}
