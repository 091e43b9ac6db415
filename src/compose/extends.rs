//! `extends`, within a file and across files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::loader::{Loader, Scope, empty_model, local_file};
use super::merge::{self, Resets};
use super::{long_forms, paths, schema, validate};
use crate::base::error::{Error, Result};
use crate::base::yaml::Node;

const MAX_DEPTH: usize = 64;

/// The services of one file, as they are before any has been extended.
pub struct Library {
    model: Node,
    resets: Resets,
}

pub type Libraries = HashMap<PathBuf, Rc<Library>>;

impl Loader<'_> {
    pub(super) fn apply_extends(
        &mut self,
        document: &mut Node,
        resets: &Resets,
        scope: &Scope,
        libraries: &mut Libraries,
    ) -> Result<()> {
        let own = Rc::new(Library { model: document.clone(), resets: resets.clone() });
        for (name, service) in long_forms::services(document).filter(|(_, service)| service.get("extends").is_some()) {
            *service = self.extended(name, service, own.clone(), scope, libraries)?;
        }
        Ok(())
    }

    fn extended(
        &mut self,
        name: &str,
        service: &Node,
        mut library: Rc<Library>,
        scope: &Scope,
        libraries: &mut Libraries,
    ) -> Result<Node> {
        let (mut name, mut service, mut heirs) = (name.to_owned(), service.clone(), Vec::new());
        while let Some(extends) = service.remove("extends") {
            let path = ["services", &name, "extends"];
            validate::check(&extends, &schema::EXTENDS, &path, &mut self.validation)?;
            if heirs.len() == MAX_DEPTH {
                let problem = format!("services extend each other in a circle, or more than {MAX_DEPTH} deep");
                return Err(extends.origin.locate(&path, Error::input(problem)));
            }
            let source = match extends.get("file") {
                Some(file) => self.library(local_file(file, &scope.folder, &path)?, scope, libraries)?,
                None => library.clone(),
            };
            let wanted = extends.as_text().or(extends.text_at("service")).unwrap_or_default();
            let services = source.model.get("services");
            let Some(base) = services.and_then(|services| services.get(wanted)).cloned() else {
                let error = Error::input(format!("{} has no service `{wanted}`", source.model.origin.file));
                let names = services.into_iter().flat_map(Node::entries).map(|(name, _)| name);
                return Err(extends.origin.locate(&path, error.suggest(wanted, names)));
            };
            self.charge(&base)?;
            heirs.push((name, service, library));
            (name, service, library) = (wanted.to_owned(), base, source);
        }

        for (name, heir, library) in heirs.into_iter().rev() {
            if let Some(resets) = library.resets.below("services").and_then(|resets| resets.below(&name)) {
                resets.apply(&mut service);
            }
            service.origin = heir.origin.clone();
            merge::merge(&mut service, heir, &["services", &name])?;
        }
        Ok(service)
    }

    /// Its paths are made to start from the folder of `scope`.
    fn library(&mut self, file: PathBuf, scope: &Scope, libraries: &mut Libraries) -> Result<Rc<Library>> {
        if let Some(library) = libraries.get(&file) {
            return Ok(library.clone());
        }
        let folder = file.parent().unwrap_or(&file);
        let mut library = Library { model: empty_model(&file), resets: Resets::default() };
        for (document, resets) in self.read(&file, folder, &scope.variables)? {
            resets.apply(&mut library.model);
            merge::merge(&mut library.model, document, &[])?;
            merge::drop_repeats(&mut library.model, &[]);
            long_forms::lengthen_all(&mut library.model);
            library.resets = resets;
        }
        paths::rebase(&mut library.model, folder, &scope.folder);
        Ok(libraries.entry(file).or_insert(Rc::new(library)).clone())
    }
}
