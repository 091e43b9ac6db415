//! The rule that no credential goes into an image, unless it is a test key or its file was accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::rules::SHIPPED_SECRET;
use super::scan::{self, Credential, UserFile};
use super::{Finding, Goal, Linter};
use crate::base::error::Result;
use crate::base::files::shown;
use crate::base::tree::{self, Content, Entry, Tree};
use crate::base::yaml::Node;
use crate::compose::ENV_FILE;
use crate::oci::dockerfile::DockerBuild;
use crate::oci::recipe::{ImagePlan, read_copy};
use crate::oci::{Image, Store};
use crate::plan::Plan;

impl Linter<'_> {
    pub(super) fn check_secrets(&mut self, store: Option<&Store>) -> Result<()> {
        let plan = self.plan;
        // In groups, so that an edit to one does not have the others scanned again.
        let mut groups = vec![rewritten_files(plan), files_on_disk(&plan.files)];
        for image in plan.images.iter().filter(|_| self.goal != Goal::ConfigImage) {
            groups.push(image_settings(image, plan));
            groups.extend(image.recipe_files(|_| true)?.iter().chain(&image.additions).map(files_on_disk));
            if let Some(build) = &image.docker_build {
                groups.push(files_on_disk(&build.copied_files()?));
            }
        }
        for group in &groups {
            for (file, credentials) in leaks(plan, group, store)? {
                let finding = finding(plan, file, &credentials[0]);
                if self.findings.iter().all(|other| (other.rule, &other.file) != (finding.rule, &finding.file)) {
                    self.findings.push(finding);
                }
            }
        }
        Ok(())
    }
}

/// The credentials of a build's contexts that reached its image, by whatever way. Only the image can tell.
pub fn secrets_in_image(plan: &Plan, build: &DockerBuild, image: &Image, store: &Store) -> Result<Vec<Finding>> {
    let mut files = files_on_disk(&build.read_context()?.files);
    for folder in build.other_contexts.values().map(Path::new).filter(|path| path.is_dir()) {
        files.extend(files_on_disk(&read_copy(folder, "")?));
    }
    files.extend(arguments_from_env_file(build, plan, |_| true));
    let suspects = leaks(plan, &files, Some(store))?;
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let held = scan::find_in_image(image, store)?;
    let shipped = |(file, credentials): (&UserFile, Vec<Credential>)| {
        credentials.iter().find(|credential| credential.is_among(&held)).map(|shipped| finding(plan, file, shipped))
    };
    Ok(suspects.into_iter().filter_map(shipped).collect())
}

/// Each file that may not be shipped, with its credentials, the gravest first.
fn leaks<'a>(
    plan: &Plan,
    files: &'a [UserFile],
    store: Option<&Store>,
) -> Result<Vec<(&'a UserFile, Vec<Credential>)>> {
    let mut leaks = Vec::new();
    for (file, mut credentials) in scan::find(files, store)? {
        let real = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
        if plan.lint_ignore.secrets.contains(&real) {
            continue;
        }
        if plan.test_keys.values().any(|key| *key == real) {
            credentials.retain(|credential| !credential.may_be_test_key());
        }
        scan::drop_committed_keys(&file.path, &mut credentials)?;
        credentials.sort_by_key(Credential::may_be_test_key);
        if !credentials.is_empty() {
            leaks.push((file, credentials));
        }
    }
    Ok(leaks)
}

fn finding(plan: &Plan, file: &UserFile, credential: &Credential) -> Finding {
    let name = shown(&file.path);
    let entry = format!("{}:{name}", SHIPPED_SECRET.id);
    let mut fix = SHIPPED_SECRET.fix.to_owned();
    if credential.may_be_test_key() {
        fix += "; if it is a test key, commit it to git";
    }
    if plan.lint_ignore.covers(SHIPPED_SECRET.id, None) {
        fix += &format!("; a bare `{}` accepts nothing, so to accept this file write `{entry}`", SHIPPED_SECRET.id);
    } else {
        fix += &format!("; to accept this file, add `{entry}` to lint_ignore");
    }
    // Only part of `.env` is shipped, so its lines have moved.
    let is_whole = matches!(file.content, Content::Disk { .. }) || !file.path.ends_with(ENV_FILE);
    let place = (name, is_whole.then_some(credential.line));
    Finding { fix, ..Finding::new(SHIPPED_SECRET, place, credential.rule.clone(), "it holds a credential") }
}

/// A tree's other files are topo's own, or made from the user's.
fn files_on_disk(tree: &Tree) -> Vec<UserFile> {
    let on_disk = tree.iter().filter_map(|(_, entry)| match entry {
        Entry::File { content: content @ Content::Disk { path, .. }, .. } => {
            Some(UserFile { path: path.clone(), content: content.clone() })
        }
        _ => None,
    });
    on_disk.collect()
}

/// The user's texts that reach the bundle from memory: the source, env files, scripts and their templates.
fn rewritten_files(plan: &Plan) -> Vec<UserFile> {
    let mut files = match &plan.setup {
        Some(setup) if setup.own_text.is_none() => shipped_lines(&plan.source.root),
        _ => Vec::from_iter(text_of(&plan.source.file, &plan.source.text)),
    };
    let templates = plan.services.iter().filter_map(|service| Some(&service.init.as_ref()?.template));
    let templates: BTreeMap<_, _> = templates.map(|template| (&template.file, &template.text)).collect();
    files.extend(templates.into_iter().filter_map(|(file, text)| text_of(file, text)));

    let folder = Path::new(tree::split(&plan.source.file).0);
    for (path, entry) in plan.files.iter() {
        let Entry::File { content: content @ Content::Memory(_), .. } = entry else { continue };
        let source = plan.setup.as_ref().map_or_else(|| folder.join(path), |setup| setup.source_of(path));
        let origins = [source, Path::new("templates").join(tree::split(path).1)];
        let origin = plan.test_keys.get(path).cloned().or_else(|| origins.into_iter().find(|origin| origin.is_file()));
        files.extend(origin.map(|path| UserFile { path, content: content.clone() }));
    }
    files
}

/// Of each of a setup's files, only the values that reach the bundle, each on its own line.
fn shipped_lines(model: &Node) -> Vec<UserFile> {
    let mut files: BTreeMap<String, BTreeMap<usize, BTreeSet<String>>> = BTreeMap::new();
    model.visit_leaves(&mut Vec::new(), &mut |path, leaf| {
        let Some((key, text)) = path.last().zip(leaf.as_text()) else { return };
        let line = if key.parse::<usize>().is_ok() { text.to_owned() } else { format!("{key}: {text}") };
        files.entry(leaf.origin.file.to_string()).or_default().entry(leaf.origin.line).or_default().insert(line);
    });
    let user_file = |(file, lines): (String, BTreeMap<usize, BTreeSet<String>>)| {
        let (mut text, mut at) = (String::new(), 1);
        for (number, values) in lines {
            let added = "\n".repeat(number.saturating_sub(at)) + &Vec::from_iter(values).join(" ") + "\n";
            at += added.matches('\n').count();
            text += &added;
        }
        text_of(file, &text)
    };
    files.into_iter().filter_map(user_file).collect()
}

/// An image's variables and its history show its recipe's `env`, its Dockerfile and the build's arguments.
fn image_settings(image: &ImagePlan, plan: &Plan) -> Vec<UserFile> {
    let Some(build) = &image.docker_build else {
        return Vec::from_iter(text_of(&image.document.file, &image.document.text));
    };
    let mut files =
        Vec::from_iter(build.dockerfile.path.as_ref().and_then(|path| text_of(path, &build.dockerfile.text)));
    let declared = build.outline().arguments;
    files.extend(arguments_from_env_file(build, plan, |name| declared.iter().any(|other| other == name)));
    files
}

fn arguments_from_env_file(build: &DockerBuild, plan: &Plan, is_wanted: impl Fn(&str) -> bool) -> Option<UserFile> {
    let is_from_env_file = |value: &String| !value.is_empty() && !plan.source.text.contains(value.as_str());
    let arguments = build.arguments.iter().filter(|(name, value)| is_wanted(name) && is_from_env_file(value));
    let arguments: String = arguments.map(|(name, value)| format!("{name}={value}\n")).collect();
    text_of(Path::new(&plan.source.file).with_file_name(ENV_FILE), &arguments)
}

/// `None` for a built-in file, which is not on disk.
fn text_of(file: impl Into<PathBuf>, text: &str) -> Option<UserFile> {
    let path = file.into();
    path.is_file().then(|| UserFile { path, content: Content::Memory(text.to_owned().into()) })
}
