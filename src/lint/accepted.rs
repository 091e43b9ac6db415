//! Reads `lint_ignore`. Each entry is `RULE`, `RULE:SERVICE` or `shipped-secret:FILE`.

use std::path::Path;

use super::rules;
use crate::base::error::{Error, Result};
use crate::base::yaml::Document;
use crate::plan::Accepted;

/// A file's path is from the working folder.
pub fn accept(accepted: &mut Accepted, entries: &[String], working_folder: &Path) -> Result<()> {
    accept_from(&[working_folder], accepted, entries)
}

/// A file's path may also be from the document's own folder.
pub fn read_accepted(
    entries: &[String],
    document: &Document,
    place: &[&str],
    working_folder: &Path,
) -> Result<Accepted> {
    let mut accepted = Accepted::default();
    let folder = Path::new(&document.file).parent().unwrap_or(Path::new(""));
    accept_from(&[folder, working_folder], &mut accepted, entries).map_err(|error| document.locate(place, error))?;
    Ok(accepted)
}

fn accept_from(folders: &[&Path], accepted: &mut Accepted, entries: &[String]) -> Result<()> {
    for entry in entries {
        let (id, subject) = entry.split_once(':').map_or((entry.as_str(), None), |(id, rest)| (id, Some(rest.trim())));
        let unknown =
            || Error::input(format!("there is no lint rule `{id}`")).suggest(id, rules::ALL.iter().map(|rule| rule.id));
        let rule = *rules::ALL.iter().find(|rule| rule.id == id).ok_or_else(unknown)?;
        match subject {
            Some(file) if rule == rules::SHIPPED_SECRET => {
                accepted.secrets.extend(folders.iter().find_map(|folder| folder.join(file).canonicalize().ok()));
            }
            service => _ = accepted.rules.insert((rule.id, service.map(str::to_owned))),
        }
    }
    Ok(())
}
