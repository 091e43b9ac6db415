//! Reads files and lays them over each other, in Compose's order of steps.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::merge::{self, Resets};
use super::text::Interpolation;
use super::{long_forms, schema, validate};
use crate::base::error::{Error, Result};
use crate::base::fence::Fence;
use crate::base::files::{self, shown};
use crate::base::variables::Variables;
use crate::base::yaml::{self, Dialect, Node, Origin, Shape};

/// Of everything that is read or inherited, counted each time that it is.
const MAX_WEIGHT: usize = 128 << 20;

/// A project: the main one, or an included one.
pub struct Scope {
    /// Where its relative paths start.
    pub folder: PathBuf,
    pub variables: Variables,
}

pub struct Loader<'a> {
    pub(super) main: &'a Scope,
    /// Each file that was read, as messages name it, with the folder that its paths start from.
    pub files: IndexMap<String, PathBuf>,
    /// How many were read, counting an empty file as one.
    pub documents: usize,
    pub variables_read: BTreeSet<String>,
    pub validation: validate::Validation,
    /// The files that are being read, outermost first.
    pub(super) open_files: Vec<PathBuf>,
    weight: usize,
}

impl<'a> Loader<'a> {
    pub fn new(main: &'a Scope) -> Self {
        let (files, documents, variables_read, validation, open_files, weight) = Default::default();
        Self { main, files, documents, variables_read, validation, open_files, weight }
    }

    pub fn load_project(&mut self, files: &[PathBuf], scope: &Scope) -> Result<Node> {
        let (mut model, mut libraries) = (empty_model(&files[0]), HashMap::new());
        for file in files {
            self.open_files.push(file.clone());
            for (mut document, resets) in self.read(file, &scope.folder, &scope.variables)? {
                self.apply_extends(&mut document, &resets, scope, &mut libraries)?;
                resets.apply(&mut model);
                self.apply_includes(&mut document, scope)?;
                merge::merge(&mut model, document, &[])?;
                merge::drop_repeats(&mut model, &[]);
                validate::check(&model, &schema::FILE, &[], &mut self.validation)?;
                long_forms::lengthen_all(&mut model);
            }
            self.open_files.pop();
        }
        Ok(model)
    }

    /// Each document of a file whose paths start from `folder`, with its variables replaced.
    pub(super) fn read(&mut self, file: &Path, folder: &Path, variables: &Variables) -> Result<Vec<(Node, Resets)>> {
        let label = shown(file);
        let mut documents = Vec::new();
        for mut document in yaml::parse(&label, &self.read_text(file)?, Dialect::Compose)? {
            if !document.is_map() {
                return Err(document.origin.locate(&[] as &[&str], Error::input("expected a mapping")));
            }
            let resets = Resets::take_from(&mut document);
            let (read, demanded) = (&mut self.variables_read, &mut self.validation.demanded);
            Interpolation { variables, shipped: &self.main.variables, read, demanded }
                .apply(&mut document, &mut Vec::new())?;
            self.charge(&document)?;
            documents.push((document, resets));
        }
        if documents.is_empty() && self.files.is_empty() {
            return Err(Error::input(format!("{label} is empty")));
        }
        self.documents += documents.len().max(1);
        self.files.entry(label).or_insert_with(|| folder.to_owned());
        Ok(documents)
    }

    pub(super) fn read_text(&self, file: &Path) -> Result<String> {
        fence(&self.main.folder).check(file)?;
        files::read_text(file)
    }

    pub(super) fn charge(&mut self, node: &Node) -> Result<()> {
        /// Reading a file takes time even if it holds nothing.
        const LEAST: usize = 4 << 10;
        self.weight += node.weight().max(LEAST);
        if self.weight <= MAX_WEIGHT {
            return Ok(());
        }
        let problem =
            format!("with all that it includes and extends, the setup is past the limit of {} MiB", MAX_WEIGHT >> 20);
        Err(node.origin.locate(&[] as &[&str], Error::input(problem)))
    }
}

pub fn fence(folder: &Path) -> Fence {
    crate::base::catalog::Folder::Disk(folder.to_owned()).fence()
}

pub(super) fn empty_model(file: &Path) -> Node {
    Node { origin: Origin { file: shown(file).into(), line: 1 }, tag: None, shape: Shape::Map(Default::default()) }
}

/// The file that `node` names.
pub(super) fn local_file(node: &Node, folder: &Path, path: &[&str]) -> Result<PathBuf> {
    let written = node.as_text().unwrap_or_default();
    let own = written.strip_prefix(super::host::PWD_MARK).map(|rest| format!(".{rest}"));
    let file = super::paths::joined(folder, own.as_deref().unwrap_or(written));
    let problem = match super::text::unset_variables(node) {
        _ if super::paths::is_remote(written) => {
            Error::input("topo reads no remote file").help("copy it into the project")
        }
        _ if file.exists() => return Ok(file),
        [name, ..] => Error::input(format!("nothing sets ${{{name}}}")),
        [] => Error::input(format!("{} does not exist", shown(&file))),
    };
    Err(node.origin.locate(path, problem))
}
