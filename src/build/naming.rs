//! Gives each setup of a working folder a name that no other has.

use super::Record;
use super::record::Records;
use crate::base::catalog::Catalog;
use crate::load::{Located, Source};

/// The name that it was built under, until it asks for another; or else the first of its names that is free.
pub fn name_of(source: &Source, catalog: &Catalog) -> String {
    let files = Records::of_builds(catalog.root()).all().into_iter().chain(Records::of_runs(catalog.root()).all());
    let (own, others): (Vec<Record>, Vec<Record>) =
        files.filter_map(|file| file.content.ok()).partition(|record| is_one_setup(&record.source, source, catalog));
    let mut names = source.names(catalog);
    if let Some(record) = own.into_iter().find(|record| record.own_name.as_ref().is_none_or(|own| *own == names[0])) {
        return record.name;
    }
    let is_taken = |name: &String| {
        // As an argument, it would mean that other setup.
        let at_path = Source::resolve(name, catalog).ok().filter(|other| !matches!(other, Source::Name(_)));
        others.iter().any(|other| other.name == *name && still_exists(&other.source, catalog))
            || at_path.is_some_and(|other| !is_one_setup(&other, source, catalog) && !matches!(source, Source::Name(_)))
    };
    let last = names.len() - 1;
    names.swap_remove(names.iter().position(|name| !is_taken(name)).unwrap_or(last))
}

/// A folder's compose file is one setup with or without its override. Other sets of files are others.
pub fn is_one_setup(a: &Source, b: &Source, catalog: &Catalog) -> bool {
    let main_file = |source: &Source| Some(source.locate(catalog).ok()?.files().swap_remove(0));
    match (a, b) {
        (Source::Suite(_), Source::Suite(_)) => a.name(catalog) == b.name(catalog),
        (Source::Files(_), _) | (_, Source::Files(_)) => a.is_same_as(b, catalog),
        _ => a == b || main_file(a).is_some_and(|file| Some(file) == main_file(b)),
    }
}

fn still_exists(source: &Source, catalog: &Catalog) -> bool {
    match source.locate(catalog) {
        Ok(Located::Topology { folder, file }) => folder.has(&file),
        Ok(Located::Compose { files, .. }) => files[0].exists(),
        Err(_) => match source {
            Source::Folder(path) => catalog.root().join(path).exists(),
            other => matches!(other, Source::Suite(_)),
        },
    }
}
