//! Which test templates record a history, going by what their files say.

use std::collections::BTreeSet;

use memchr::memmem;

use super::checks::RECORDER;
use super::test_templates::LIBRARY;
use crate::base::error::Result;
use crate::base::files::MAX_TEXT_BYTES;
use crate::base::tree::{self, Entry, Tree};
use crate::check::places::{CHECKER, HISTORY_FOLDER, HISTORY_VARIABLE};

/// For each container, given what it has in its templates' folder.
pub fn recording_templates(bundle: &Tree, all_tests: &[Tree]) -> Result<Vec<BTreeSet<String>>> {
    let mut signs = Signs::new();
    if !all_tests.iter().all(Tree::is_empty) {
        signs.learn(bundle.below("scripts"))?;
    }
    let mut found = Vec::new();
    for alike in all_tests.chunk_by(|one, next| one == next) {
        found.resize(found.len() + alike.len(), signs.clone().recording_templates(&alike[0])?);
    }
    Ok(found)
}

/// What a file that records has in it.
#[derive(Clone)]
struct Signs(Vec<String>);

impl Signs {
    fn new() -> Self {
        let imports = ["from history import", "history.History(", LIBRARY];
        Self([HISTORY_VARIABLE, HISTORY_FOLDER, CHECKER].into_iter().chain(imports).map(String::from).collect())
    }

    /// Adds the ways to name each of these libraries that records, by itself or through another.
    fn learn<'a>(&mut self, libraries: impl Iterator<Item = (&'a str, &'a Entry)>) -> Result<()> {
        let libraries = libraries.filter(|(path, _)| !RECORDER.contains(path));
        let mut unknown: Vec<_> =
            libraries.map(|(path, entry)| Ok((tree::split(path).1, text(entry)?))).collect::<Result<_>>()?;
        while let Some(found) = unknown.iter().position(|(_, text)| self.are_in(text)) {
            let name = unknown.swap_remove(found).0;
            let imports =
                name.strip_suffix(".py").map(|module| [format!("import {module}"), format!("from {module} ")]);
            self.0.extend(imports.into_iter().flatten().chain([format!("/{name}")]));
        }
        Ok(())
    }

    fn recording_templates(mut self, tests: &Tree) -> Result<BTreeSet<String>> {
        self.learn(tests.iter().filter(|(path, _)| path.starts_with("helper_")))?;
        let mut templates = BTreeSet::new();
        for (path, entry) in tests.iter().filter(|(path, _)| !path.starts_with("helper_")) {
            let Some((template, _)) = path.split_once('/') else { continue };
            if !templates.contains(template) && self.are_in(&text(entry)?) {
                templates.insert(template.to_owned());
            }
        }
        Ok(templates)
    }

    fn are_in(&self, text: &[u8]) -> bool {
        self.0.iter().any(|sign| memmem::find(text, sign.as_bytes()).is_some())
    }
}

/// Enough for a compiled command's strings.
fn text(entry: &Entry) -> Result<Vec<u8>> {
    if let Entry::File { content, .. } = entry { content.head(16 * MAX_TEXT_BYTES) } else { Ok(Vec::new()) }
}
