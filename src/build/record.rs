//! What was last built under each name, so that later commands use that very build.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::catalog::Catalog;
use crate::base::error::{Context, Error, Result};
use crate::base::files::{self, Stored, shown};
use crate::base::json::items;
use crate::bundle::ComposeExtension;
use crate::load::Source;
use crate::oci::Digest;
use crate::plan::PlanOptions;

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
    /// The name that the source asked for, which another setup may have had.
    #[serde(default)]
    pub own_name: Option<String>,
    pub source: Source,
    pub options: BuildOptions,
    /// In RFC 3339 form with nanoseconds, which sorts as text.
    pub built_at: String,
    /// The config image is last.
    pub images: Vec<ImageSummary>,
    /// Whether some image was found only in the local engine.
    #[serde(default)]
    pub took_from_engine: bool,
    /// For each flag that overrides a key of a file: what the key held when the flag was given.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overridden: BTreeMap<String, Value>,
    /// The templates that runs added for themselves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub run_templates: Vec<String>,
    /// False in the records of releases that put such templates in `options`.
    #[serde(default)]
    pub tells_templates_apart: bool,
}

impl Stored for Record {
    const VERSION: u64 = 1;
}

impl Record {
    /// The latest that wrote the bundle in `folder`.
    pub fn of_bundle(folder: &Path, catalog: &Catalog) -> Option<Self> {
        let files =
            [Records::of_builds, Records::of_runs].into_iter().flat_map(|records| records(catalog.root()).all());
        files.filter_map(|file| file.content.ok()).find(|record| record.has_bundle_in(folder, catalog))
    }

    pub fn has_bundle_in(&self, folder: &Path, catalog: &Catalog) -> bool {
        let own = catalog.root().join(self.bundle_path()).canonicalize();
        folder.canonicalize().is_ok_and(|folder| own.is_ok_and(|own| own == folder))
    }

    pub fn now() -> String {
        humantime::format_rfc3339_nanos(SystemTime::now()).to_string()
    }

    /// The name, and whatever sets this build apart from a default one.
    pub fn describe(&self) -> String {
        format!("{} ({})", self.name, self.command())
    }

    /// The command that makes this build.
    pub fn command(&self) -> String {
        let options = serde_json::json!(self.options);
        let flags = crate::base::json::entries(&options).flat_map(|(name, value)| {
            items(value).iter().filter(|value| **value != false).map(move |value| {
                let value = value.as_str().map(|text| format!(" {}", crate::base::shell::quote(text)));
                format!(" --{}{}", name.replace('_', "-"), value.unwrap_or_default())
            })
        });
        format!("topo build {}{}", self.source, flags.collect::<String>())
    }

    /// Relative to the working folder, unless `--out` was absolute.
    pub fn bundle_path(&self) -> PathBuf {
        self.options.out.clone().unwrap_or_else(|| Path::new("build").join(&self.name))
    }
}

/// One of the working folder's two sets of records.
pub struct Records {
    folder: PathBuf,
}

/// A file of [`Records`]. One that cannot be read is still known by its name and its age.
pub struct RecordFile {
    pub name: String,
    pub built_at: String,
    pub content: Result<Record>,
}

impl Records {
    /// What `build` and `push` made. These alone decide what is pushed.
    pub fn of_builds(working_folder: &Path) -> Self {
        Self { folder: working_folder.join(".topo/builds") }
    }

    /// What `up`, `smoke`, `test` and `replay` made for themselves.
    pub fn of_runs(working_folder: &Path) -> Self {
        Self { folder: working_folder.join(".topo/run-builds") }
    }

    /// Newest first.
    pub fn all(&self) -> Vec<RecordFile> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "json"));
        let mut all: Vec<RecordFile> = paths.filter_map(|path| RecordFile::read(&path)).collect();
        all.sort_by(|a, b| b.built_at.cmp(&a.built_at));
        all
    }

    pub fn get(&self, name: &str) -> Result<Option<Record>> {
        RecordFile::read(&self.path(name)).map(|file| file.content).transpose()
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        record.save(&self.path(&record.name))?;
        files::write_atomically(&self.folder.with_file_name(".gitignore"), &b"*\n"[..], 0o644)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path(name);
        if !path.exists() {
            return Ok(());
        }
        fs::remove_file(&path).or_environment(format_args!("cannot remove {}", shown(&path)))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }
}

impl RecordFile {
    fn read(path: &Path) -> Option<Self> {
        let name = path.file_stem()?.to_string_lossy().into_owned();
        let with_way_out = |error: Error| {
            match error.help {
            Some(_) => error,
            None => error.help(format!(
                "this record is damaged; run `topo build` for {name} again, with the options that you want, to replace it"
            )),
        }
        };
        let content = Record::load(path).map_err(with_way_out).transpose()?;
        let built_at = match &content {
            Ok(record) => record.built_at.clone(),
            Err(_) => humantime::format_rfc3339_nanos(path.metadata().ok()?.modified().ok()?).to_string(),
        };
        Some(Self { name, built_at, content })
    }
}
