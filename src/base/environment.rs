//! topo's own environment variables.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use secrecy::SecretString;

use super::error::{Context, Result};

/// CI systems set a variable that has no value to the empty string, and pasted values often end in a newline.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn secret(name: &str) -> Option<SecretString> {
    variable(name).map(SecretString::from)
}

pub fn cache_folder() -> Result<PathBuf> {
    match variable("TOPO_CACHE_DIR") {
        Some(folder) => std::path::absolute(folder).or_input("TOPO_CACHE_DIR"),
        None => Ok(etcetera::choose_base_strategy().or_environment("set TOPO_CACHE_DIR")?.cache_dir().join("topo")),
    }
}
