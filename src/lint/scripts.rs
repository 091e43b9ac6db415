//! Rules on the scripts that containers run: those that a command names, and those that these name in turn.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::Value;

use super::Linter;
use super::rules::*;
use crate::base::error::Result;
use crate::base::files::MAX_TEXT_BYTES;
use crate::base::json::items;
use crate::base::tree::{self, Content, Entry, Tree};
use crate::oci::recipe::ImagePlan;
use crate::plan::compose::{Mount, is_true, text};
use crate::plan::{Prefix, Service};

/// A text that holds one of these may well mend its scripts before it runs them.
const REPAIRS: [&str; 2] = ["dos2unix", r"\r"];

/// Programs that take a script's name without running it.
const READERS: &str = "[ [[ cat chmod chown cmp cp diff echo grep head ln ls mv printf rm stat tail test touch wc";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    /// By `.` or `source`, or as a shell's argument.
    ByShell,
    /// The system reads its first line.
    Executed,
    Other,
}

/// Files by their last names, each with its whole path.
#[derive(Default)]
struct Index(HashMap<String, Vec<(String, Content)>>);

impl Index {
    fn add(&mut self, tree: &Tree) {
        for (path, entry) in tree.iter() {
            if let Entry::File { content, .. } = entry {
                self.0.entry(tree::split(path).1.into()).or_default().push((path.into(), content.clone()));
            }
        }
    }

    fn named(&self, name: &str) -> &[(String, Content)] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }
}

impl Linter<'_> {
    pub(super) fn check_scripts(&mut self, test_files: &[(&Service, Tree)]) -> Result<()> {
        let mut in_bundle = Index::default();
        in_bundle.add(&self.plan.files);
        let images: HashMap<_, _> = self.plan.images.iter().map(|image| (&image.reference, image)).collect();
        let in_images = images.iter().map(|(name, image)| Ok((*name, files_of(image)?)));
        let in_images: HashMap<_, _> = in_images.collect::<Result<_>>()?;
        let (mut followed, mut reported) = (HashSet::new(), HashSet::new());

        for (service, tests) in test_files.iter().filter(|(service, _)| service.replicas > 0) {
            let configs = items(&service.definition["configs"]).iter().filter_map(|entry| self.config_as_mount(entry));
            let mounts: Vec<Mount> =
                items(&service.definition["volumes"]).iter().map(Mount::parse).chain(configs).collect();
            let image = images.get(&service.image).copied();
            self.check_program(service, &mounts, image);
            let mut in_tests = Index::default();
            in_tests.add(tests);
            let find = |name: &str| -> Vec<Content> {
                let others = in_tests
                    .named(name)
                    .iter()
                    .chain(in_images.get(&service.image).map_or(&[][..], |all| all.named(name)));
                mounted(name, &mounts, &in_bundle).chain(others).map(|(_, content)| content.clone()).collect()
            };

            let mut pending = mentions(&start_text(service, image));
            pending.extend(
                in_tests.0.keys().filter(|name| is_run_by_composer(name)).map(|name| (name.clone(), Use::Other)),
            );
            while let Some((name, how)) = pending.pop() {
                for content in find(&name) {
                    let Some(file) = self.origin(&content).filter(|file| followed.insert((file.clone(), how))) else {
                        continue;
                    };
                    let head = content.head(MAX_TEXT_BYTES)?;
                    let text = String::from_utf8_lossy(&head);
                    let is_shell = how == Use::ByShell || is_shell_script(&name, &text);
                    let has_own_finding = Prefix::of(&name).is_some() && has_crlf_shebang(&text);
                    let is_broken =
                        if is_shell { has_crlf(&text) } else { how == Use::Executed && has_crlf_shebang(&text) };
                    if is_broken && !has_own_finding && reported.insert(file.clone()) {
                        let message = format_args!("{} runs {name}, which has Windows line ends", service.name);
                        self.in_file(CRLF_SCRIPT, Some(service), (file, None), name.clone(), message);
                    }
                    if is_shell {
                        pending.extend(mentions(&text));
                    }
                }
            }
        }
        Ok(())
    }

    fn config_as_mount(&self, entry: &Value) -> Option<Mount> {
        let name = text(entry).or(text(&entry["source"]))?;
        let (host_path, target) = (text(&self.plan.compose["configs"][&name]["file"]), text(&entry["target"]));
        Some(Mount { host_path, target: target.unwrap_or(format!("/{name}")), read_only: true, creates_source: false })
    }

    /// The program that a container starts with, if it is in a mount.
    fn check_program(&mut self, service: &Service, mounts: &[Mount], image: Option<&ImagePlan>) {
        let words = [words_of(service, "entrypoint"), words_of(service, "command")].concat();
        let is_first_run = !service.definition["entrypoint"].is_null() || image.is_some_and(|image| !image.has_base());
        // The second word is often a script, after its interpreter.
        for (position, word) in words.iter().enumerate().take(2).filter(|(_, word)| word.starts_with('/')) {
            let holders = mounts.iter().filter(|mount| Path::new(word).starts_with(&mount.target));
            let Some(mount) = holders.max_by_key(|mount| mount.target.len()) else { continue };
            let inside = word.get(mount.target.len()..).unwrap_or_default();
            let Some((source, path)) = mount
                .bundle_path()
                .and_then(|source| Some((source.clone(), tree::normalise(&format!("{source}/{inside}"))?)))
            else {
                continue;
            };
            let is_program = position == 0 && is_first_run;
            match self.plan.files.get(&path) {
                Some(Entry::File { executable: false, .. }) if is_program => {
                    self.at_service(NOT_EXECUTABLE, service, &["volumes"], format_args!("./{path} has no run bit"));
                }
                Some(Entry::File { .. } | Entry::Link(_)) => {}
                _ if (is_program || word.ends_with(".sh") || word.ends_with(".py")) && self.stays_empty(&source) => {
                    self.at_service(MISSING_MOUNT, service, &["volumes"], format_args!("./{path} does not exist"));
                }
                _ => {}
            }
        }
    }

    /// Whether it was made up for a mount, and no other container could fill it.
    fn stays_empty(&self, path: &str) -> bool {
        let overlaps = |other: String| tree::overlap(&other, path).is_some();
        let users =
            || self.plan.host_paths().into_iter().filter_map(|other| crate::plan::compose::bundle_path(&other.written));
        self.plan.files.get(path).is_some()
            && self.is_made_up(path)
            && users().filter(|other| overlaps(other.clone())).count() == 1
    }
}

fn files_of(image: &ImagePlan) -> Result<Index> {
    let mut index = Index::default();
    image.recipe_files(|_| true)?.iter().chain(&image.additions).for_each(|tree| index.add(tree));
    let is_left_alone = |text: &str| !REPAIRS.iter().any(|repair| text.contains(repair));
    if let Some(build) = image.docker_build.as_ref().filter(|build| is_left_alone(&build.dockerfile.text)) {
        let copied = build.copied_files()?;
        index.add(&copied);
        let under_new_name = |(source, target): (String, String)| {
            Some((tree::normalise(&target)?, copied.get(&tree::normalise(&source)?)?.clone()))
        };
        index.add(&build.outline().copies.into_iter().filter_map(under_new_name).collect());
    }
    Ok(index)
}

/// The bundle's files that a container with `mounts` has under `name`.
fn mounted<'a>(
    name: &'a str,
    mounts: &'a [Mount],
    in_bundle: &'a Index,
) -> impl Iterator<Item = &'a (String, Content)> {
    mounts.iter().filter_map(|mount| Some((mount.bundle_path()?, mount))).flat_map(move |(source, mount)| {
        let own_name = if tree::split(&mount.target).1 == name { tree::split(&source).1 } else { name };
        in_bundle.named(own_name).iter().filter(move |(path, _)| Path::new(path).starts_with(&source))
    })
}

fn words_of(service: &Service, key: &str) -> Vec<String> {
    match text(&service.definition[key]) {
        Some(line) => shlex::split(&line).unwrap_or_default(),
        None => items(&service.definition[key]).iter().filter_map(text).collect(),
    }
}

/// What a container runs by itself, as lines of a script.
fn start_text(service: &Service, image: Option<&ImagePlan>) -> String {
    let (entrypoint, command) = (words_of(service, "entrypoint"), words_of(service, "command"));
    let outline = image.and_then(|image| image.docker_build.as_ref()).map(|build| build.outline()).unwrap_or_default();
    let start = match (service.definition["entrypoint"].is_null(), command.is_empty()) {
        (false, _) => [entrypoint, command].concat(),
        (true, true) => [outline.entrypoint, outline.command].concat(),
        (true, false) if image.is_some_and(|image| !image.has_base()) || !outline.entrypoint.is_empty() => {
            [outline.entrypoint, command].concat()
        }
        // An entrypoint that cannot be seen may be the command's interpreter.
        (true, false) if command[0].ends_with(".py") => [vec!["entrypoint".to_owned()], command].concat(),
        (true, false) => command,
    };
    let check = &service.definition["healthcheck"];
    let hooks = ["post_start", "pre_stop"].into_iter().flat_map(|key| items(&service.definition[key]));
    let others = hooks.map(|hook| &hook["command"]).chain((!is_true(&check["disable"])).then_some(&check["test"]));
    let words = |line| items(line).iter().filter_map(text).filter(|word| !word.starts_with("CMD")).collect();
    let lines = [start].into_iter().chain(others.map(words));
    Vec::from_iter(lines.map(|words| words.join(" ").replace(" -c ", "; "))).join("\n")
}

/// The last name of each word of a script, with how its statement uses it.
fn mentions(script: &str) -> Vec<(String, Use)> {
    if REPAIRS.iter().any(|repair| script.contains(repair)) {
        return Vec::new();
    }
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut found = HashSet::new();
    for statement in lines.flat_map(|line| line.split([';', '&', '|'])) {
        let words =
            statement.split(|c: char| c.is_whitespace() || "\"'=(){}`".contains(c)).filter(|word| !word.is_empty());
        let words: Vec<&str> = words.skip_while(|word| ["do", "else", "exec", "if", "then"].contains(word)).collect();
        if words.first().is_some_and(|program| READERS.split(' ').any(|reader| reader == tree::split(program).1)) {
            continue;
        }
        for (position, word) in words.iter().enumerate() {
            let how = match (position, words[0]) {
                (0, _) => Use::Executed,
                (_, "." | "source") => Use::ByShell,
                _ if is_shell(words[position - 1]) => Use::ByShell,
                _ => Use::Other,
            };
            found.insert((tree::split(word).1.to_owned(), how));
        }
    }
    found.into_iter().collect()
}

/// A helper may be named by a pattern, so one that is for a shell counts as used.
fn is_run_by_composer(name: &str) -> bool {
    Prefix::of(name).is_some() || (name.starts_with("helper_") && is_shell_script(name, ""))
}

fn is_shell(program: &str) -> bool {
    ["ash", "bash", "dash", "ksh", "sh", "zsh"].contains(&tree::split(program).1)
}

fn is_shell_script(name: &str, text: &str) -> bool {
    let shebang = text.lines().next().and_then(|line| line.strip_prefix("#!"));
    let by_shebang = shebang.map(|line| line.split_whitespace().any(is_shell));
    by_shebang.unwrap_or(name.ends_with(".sh") || name.ends_with(".bash"))
}

pub(super) fn has_crlf_shebang(text: &str) -> bool {
    text.starts_with("#!") && text.split('\n').next().is_some_and(|line| line.ends_with('\r'))
}

/// A few may be meant, as in a here document for a network protocol.
fn has_crlf(text: &str) -> bool {
    has_crlf_shebang(text) || 2 * text.matches("\r\n").count() > text.matches('\n').count()
}
