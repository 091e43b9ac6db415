//! What git says of a folder's files. That tells what someone meant to keep from what a run left.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Outside a repository both are empty.
pub struct Checkout {
    pub tracked: HashSet<PathBuf>,
    pub ignored: HashSet<PathBuf>,
}

impl Checkout {
    pub fn below(folder: &Path) -> Self {
        let list = |flags: &[&str]| {
            let mut git = Command::new("git");
            let output = git.args(["ls-files", "-z"]).args(flags).current_dir(folder).stdin(Stdio::null()).output();
            let names = output.map(|output| output.stdout).unwrap_or_default();
            String::from_utf8_lossy(&names).split_terminator('\0').map(|name| folder.join(name)).collect()
        };
        Self { tracked: list(&["--cached"]), ignored: list(&["--others", "--ignored", "--exclude-standard"]) }
    }
}
