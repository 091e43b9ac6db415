//! Settings from the environment and `topo.yml`. Flags, which win over both, are the CLI's.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::bundle::ComposeExtension;
use crate::error::{Context, Result};
use crate::yaml::Document;

pub const SETTINGS_FILE: &str = "topo.yml";

/// topo's settings for one working folder. Secrets never go here.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where to push, as HOST/PATH. ANTITHESIS_REPOSITORY wins over it.
    pub registry: Option<String>,
    pub compose_extension: Option<ComposeExtension>,
}

impl Settings {
    pub fn load(working_folder: &Path) -> Result<Self> {
        let path = working_folder.join(SETTINGS_FILE);
        let file: Self = if path.exists() { Document::read(&path)?.typed()? } else { Self::default() };
        Ok(Self { registry: variable("ANTITHESIS_REPOSITORY").or(file.registry), ..file })
    }
}

/// CI systems set a variable that has no value to the empty string.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub fn cache_folder() -> Result<PathBuf> {
    match variable("TOPO_CACHE_DIR") {
        Some(folder) => std::path::absolute(folder).or_input("TOPO_CACHE_DIR"),
        None => Ok(etcetera::choose_base_strategy().or_environment("set TOPO_CACHE_DIR")?.cache_dir().join("topo")),
    }
}
