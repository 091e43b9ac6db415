//! What was last built under each name, so that later commands use that very build.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::bundle::ComposeExtension;
use crate::error::Result;
use crate::files::{self, Stored};
use crate::image::Digest;
use crate::topology::{PlanOptions, Source};

const FOLDER: &str = ".topo/builds";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildOptions {
    #[serde(flatten)]
    pub plan: PlanOptions,
    pub out: Option<PathBuf>,
    /// A moving tag, or with `config_only` the tag of the existing images.
    pub tag: Option<String>,
    pub config_only: bool,
    pub compose_extension: Option<ComposeExtension>,
}

impl BuildOptions {
    pub fn moving_tag(&self) -> Option<&str> {
        self.tag.as_deref().filter(|_| !self.config_only)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageSummary {
    pub name: String,
    pub tag: String,
    pub digest: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub source: Source,
    pub options: BuildOptions,
    /// In RFC 3339 form with nanoseconds, which sorts as text.
    pub built_at: String,
    /// The config image is last.
    pub images: Vec<ImageSummary>,
    /// Whether some image was found only in the local engine.
    #[serde(default)]
    pub took_from_engine: bool,
}

impl Stored for Record {
    const VERSION: u64 = 1;
}

impl Record {
    pub fn now() -> String {
        humantime::format_rfc3339_nanos(SystemTime::now()).to_string()
    }

    /// The name, and whatever sets this build apart from a default one.
    pub fn describe(&self) -> String {
        let options = serde_json::json!(self.options);
        let flags = crate::compose::entries(&options).flat_map(|(name, value)| {
            crate::compose::items(value).iter().filter(|value| **value != false).map(move |value| {
                let value = value.as_str().map(|text| format!(" {}", crate::shell::quote(text)));
                format!(" --{}{}", name.replace('_', "-"), value.unwrap_or_default())
            })
        });
        format!("{} (topo build {}{})", self.name, self.source, flags.collect::<String>())
    }

    /// Relative to the working folder, unless `--out` was absolute.
    pub fn bundle_path(&self) -> PathBuf {
        self.options.out.clone().unwrap_or_else(|| Path::new("build").join(&self.name))
    }

    /// Every record in the working folder, newest first.
    pub fn all(working_folder: &Path) -> Result<Vec<Self>> {
        let entries = fs::read_dir(working_folder.join(FOLDER)).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "json"));
        let mut records: Vec<Self> = paths.filter_map(|path| Self::load(&path).transpose()).collect::<Result<_>>()?;
        records.sort_by(|a, b| b.built_at.cmp(&a.built_at));
        Ok(records)
    }

    pub fn write(&self, working_folder: &Path) -> Result<()> {
        self.save(&working_folder.join(FOLDER).join(format!("{}.json", self.name)))?;
        files::write_atomically(&working_folder.join(".topo/.gitignore"), &b"*\n"[..], 0o644)
    }
}
