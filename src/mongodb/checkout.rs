//! A checkout of MongoDB's source: its suites, its feature flags, and the part of it that resmoke needs.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::binaries::Version;
use super::suite::Arguments;
use crate::base::error::{Error, Result};
use crate::base::files::{self, shown};
use crate::base::json::entries;
use crate::base::tree::{Content, Entry, Links, Tree};
use crate::base::yaml::Document;

/// Where resmoke expects the checkout in the workload, as a tree path.
pub const IN_IMAGE: &str = "mongo";
pub const SUITE_FOLDER: &str = "buildscripts/resmokeconfig/suites";
const MATRIX_FOLDER: &str = "buildscripts/resmokeconfig/matrix_suites/generated_suites";
const MODULES_FOLDER: &str = "src/mongo/db/modules";
const DISABLED_FLAGS_FILE: &str = "buildscripts/resmokeconfig/fully_disabled_feature_flags.yml";
const VERSION_FILE: &str = ".bazelrc.target_mongo_version";
/// resmoke writes this itself, but only at the root of a git repository.
const RESMOKE_VERSION_FILE: &str = ".resmoke_mongo_version.yml";

pub struct Checkout {
    pub root: PathBuf,
}

impl Checkout {
    pub fn open(root: &Path) -> Result<Self> {
        if !root.join("buildscripts/resmoke.py").is_file() {
            return Err(Error::input(format!("--mongo-repo: {} has no buildscripts/resmoke.py", shown(root))));
        }
        Ok(Self { root: root.to_owned() })
    }

    pub fn find_suite(&self, name: &str) -> Result<PathBuf> {
        let modules = list(&self.root.join(MODULES_FOLDER));
        let roots = [self.root.clone()].into_iter().chain(modules);
        let suites: Vec<PathBuf> = roots
            .flat_map(|root| [SUITE_FOLDER, MATRIX_FOLDER].map(|folder| list(&root.join(folder))))
            .flatten()
            .collect();
        let name_of = |path: &PathBuf| path.file_name()?.to_str()?.strip_suffix(".yml").map(str::to_owned);
        suites.iter().find(|path| name_of(path).as_deref() == Some(name)).cloned().ok_or_else(|| {
            Error::input(format!("{} has no suite named `{name}`", shown(&self.root)))
                .suggest(name, suites.iter().filter_map(name_of))
        })
    }

    /// The release that this source will become, such as `9.0.0-alpha0`.
    fn version_text(&self) -> Option<String> {
        let after = |file: &str, marker: &str| {
            let text = files::read_text(&self.root.join(file)).ok()?;
            Some(text.split_once(marker)?.1.split_whitespace().next()?.to_owned())
        };
        after(VERSION_FILE, "MONGO_VERSION=").or_else(|| after(RESMOKE_VERSION_FILE, "mongo_version:"))
    }

    pub fn version(&self) -> Option<Version> {
        Version::parse(self.version_text()?.split('-').next()?).ok()
    }

    /// resmoke, the tests, and from `src/` only what those read: no C++ and no build output.
    pub fn resmoke_files(&self) -> Result<Tree> {
        let is_wanted =
            |path: &Path| !path.ends_with("__pycache__") && !path.ends_with(".git") && !path.ends_with("node_modules");
        let mut tree = Tree::default();
        for name in ["buildscripts", "etc", "jstests", "x509", "pyproject.toml"]
            .into_iter()
            .filter(|name| self.root.join(name).exists())
        {
            tree.graft("", Tree::read_filtered(&self.root.join(name), name, Links::Keep, is_wanted)?);
        }
        if self.root.join("src").exists() {
            let is_read = |(path, entry): &(String, Entry)| {
                let is_test_support = path.split('/').any(|name| name == "jstests" || name == "buildscripts");
                !matches!(entry, Entry::Folder(_))
                    && (is_test_support
                        || [".idl", ".js", ".mjs", "/releases.yml"].iter().any(|end| path.ends_with(end)))
            };
            tree.graft(
                "",
                Tree::read_filtered(&self.root.join("src"), "src", Links::Keep, is_wanted)?
                    .into_iter()
                    .filter(is_read)
                    .collect(),
            );
        }
        let unknown = || {
            Error::input(format!("{} has neither {VERSION_FILE} nor {RESMOKE_VERSION_FILE}", shown(&self.root)))
                .help("run resmoke there once, which writes the second")
        };
        tree.insert(
            RESMOKE_VERSION_FILE,
            Entry::text(format!("mongo_version: {}\n", self.version_text().ok_or_else(unknown)?)),
        );
        Ok(tree)
    }

    /// Gives each of `requirements` the version in the checkout's `poetry.lock`, where it is there.
    pub fn pin(&self, requirements: &mut [String]) -> Result<()> {
        let path = self.root.join("poetry.lock");
        let lock = if path.exists() { files::read_text(&path)? } else { String::new() };
        let canonical = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
        let field = |package: &str, key: &str| {
            Some(package.split_once(&format!("\n{key} = \""))?.1.split('"').next()?.to_owned())
        };
        let locked = |package: &str| Some((canonical(&field(package, "name")?), field(package, "version")?));
        let versions: HashMap<String, String> = lock.split("[[package]]").filter_map(locked).collect();
        for requirement in requirements {
            if let Some(version) = versions.get(&canonical(requirement)) {
                *requirement += &format!("=={version}");
            }
        }
        Ok(())
    }
}

/// The feature flags that servers must have on. `files` is the checkout's `resmoke_files`.
pub fn feature_flags(arguments: &Arguments, files: Option<&Tree>) -> Result<Vec<String>> {
    let mut enabled = BTreeSet::new();
    if arguments.all_feature_flags {
        let files = files
            .ok_or_else(|| Error::input("--runAllFeatureFlagTests needs --mongo-repo, where the flags are declared"))?;
        let mut never = Vec::new();
        for (path, entry) in files.iter() {
            let Entry::File { content: Content::Disk { path: source, .. }, .. } = entry else { continue };
            if path == DISABLED_FLAGS_FILE {
                never = serde_json::from_value(Document::read(source)?.value).unwrap_or_default();
            } else if path.ends_with(".idl") {
                enabled.extend(flags_off_by_default(source, arguments.without_unreleased_flags)?);
            }
        }
        enabled.retain(|flag| !never.contains(flag) && !arguments.disabled_flags.contains(flag));
    }
    Ok(enabled.union(&arguments.added_flags).cloned().collect())
}

fn flags_off_by_default(idl: &Path, without_unreleased: bool) -> Result<Vec<String>> {
    let text = files::read_text(idl)?;
    if !text.lines().any(|line| line.starts_with("feature_flags:")) {
        return Ok(Vec::new());
    }
    let is_off = |flag: &serde_json::Value| match flag["incremental_rollout_phase"].as_str() {
        Some("in_development") => !without_unreleased,
        Some("rollout" | "released") => false,
        _ => !crate::plan::compose::is_true(&flag["default"]),
    };
    let document = Document::parse(shown(idl), text)?;
    Ok(entries(&document.value["feature_flags"])
        .filter(|(_, flag)| is_off(flag))
        .map(|(name, _)| name.clone())
        .collect())
}

fn list(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
