//! Keeps links from bringing in files from outside a setup.

use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::files::{shown, without_parent_steps};

/// The folders that make up a setup.
#[derive(Clone, Debug, Default)]
pub struct Fence(Vec<PathBuf>);

impl Fence {
    pub fn around(folders: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        Self(folders.into_iter().map(Into::into).collect())
    }

    /// Refuses a path that reads as if it were inside, and is not. One that is written as outside was meant.
    pub fn check(&self, path: &Path) -> Result<()> {
        let Ok(real) = path.canonicalize() else { return Ok(()) };
        let written = without_parent_steps(path);
        let seems_inside = self.0.iter().any(|folder| written.starts_with(folder));
        let is_inside =
            self.0.iter().filter_map(|folder| folder.canonicalize().ok()).any(|folder| real.starts_with(folder));
        if is_inside || !seems_inside {
            return Ok(());
        }
        Err(Error::input(format!("{} leads out of the setup's folder, to {}", shown(&written), real.display()))
            .help("topo does not follow such a link; copy the file in, or write its real path"))
    }
}
