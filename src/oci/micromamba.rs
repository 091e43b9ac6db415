//! Solves and installs conda-forge packages through micromamba, which brings the user's own
//! mirrors, proxies and package cache.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde::Deserialize;
use serde_json::Value;

use super::Store;
use super::lock::{Client, Pin, Pins};
use crate::base::error::{Context, Error, Result};

const HOW_TO_INSTALL: &str = "install it with `brew install micromamba`, or as described at \
    https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html, and put it on PATH";

/// The C library that images get, and that packages are solved for.
pub const GLIBC_VERSION: &str = "2.34";

const FOR_IMAGES: &str = "--platform=linux-64";
const OFFLINE: &str = "--offline";

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    build: String,
    sha256: String,
    #[serde(default)]
    depends: Vec<String>,
    #[serde(default)]
    files: Vec<String>,
}

impl Package {
    fn pinned(self) -> (String, Pin) {
        (self.name, Pin { version: self.version, build: self.build, sha256: self.sha256 })
    }
}

pub fn version() -> Result<String> {
    let output = run(Command::new("micromamba").arg("--version"))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn solve(request: &[String], store: &Store) -> Result<Pins> {
    let scratch = store.scratch_folder()?;
    let mut report = create(&scratch.path().join("env"), &[FOR_IMAGES, "--dry-run"], request, store)?;
    let packages: Vec<Package> = serde_json::from_value(report["actions"]["LINK"].take())
        .or_environment("cannot understand micromamba's solution")?;
    Ok(packages.into_iter().map(Package::pinned).collect())
}

/// Installs exactly `pins` in `folder`, with paths rewritten as if it were `prefix`. Returns each package's files.
pub fn install(pins: &Pins, folder: &Path, prefix: &str, store: &Store) -> Result<BTreeMap<String, Vec<String>>> {
    let specs: Vec<_> = pins.iter().map(|(name, pin)| format!("{name}=={}={}", pin.version, pin.build)).collect();
    let flags = [
        FOR_IMAGES,
        "--no-deps",
        "--no-pyc",
        "--skip-run-link-scripts",
        "--no-allow-softlinks",
        "--relocate-prefix",
        prefix,
    ];
    // Any number can install at once what has been downloaded.
    let from_cache = || create(folder, &[&flags[..], &[OFFLINE]].concat(), &specs, store);
    if from_cache().is_err() {
        let _ = fs::remove_dir_all(folder);
        create(folder, &flags, &specs, store)?;
    }

    let mut files = BTreeMap::new();
    for (name, pin) in pins {
        let record = folder.join(format!("conda-meta/{name}-{}-{}.json", pin.version, pin.build));
        let not_installed = format_args!("micromamba did not install {name} {}", pin.version);
        let installed: Package =
            serde_json::from_slice(&fs::read(record).or_environment(not_installed)?).or_environment(not_installed)?;
        if installed.sha256 != pin.sha256 {
            return Err(Error::environment(format!(
                "{name} {} has SHA-256 {}, but the lock says {}",
                pin.version, installed.sha256, pin.sha256
            ))
            .help("check your conda mirror; if the lock is what is wrong, delete that entry"));
        }
        // Names that start with `__` stand for the system itself.
        let needs = || installed.depends.iter().map(|spec| Client::Conda.package_name(spec));
        if let Some(lost) = needs().find(|need| !need.starts_with("__") && !pins.contains_key(need)) {
            return Err(Error::input(format!("image.lock lacks {lost}, which {name} needs"))
                .help("delete the whole entry, from its `requested` on, to have it made again"));
        }
        files.insert(name.clone(), installed.files);
    }
    Ok(files)
}

/// Installs tools that topo itself runs.
pub fn install_for_host(specs: &[String], folder: &Path, store: &Store) -> Result<()> {
    create(folder, &["--no-pyc"], specs, store).map(drop)
}

fn create(folder: &Path, flags: &[&str], specs: &[String], store: &Store) -> Result<Value> {
    let as_an_image =
        [("CONDA_OVERRIDE_GLIBC", GLIBC_VERSION), ("CONDA_OVERRIDE_ARCHSPEC", "x86_64"), ("CONDA_OVERRIDE_CUDA", "")];
    // Two of them unpacking one package into their shared cache can fail each other.
    let _lock = if flags.contains(&OFFLINE) { store.shared("micromamba")? } else { store.exclusive("micromamba")? };
    let output = run(Command::new("micromamba")
        .args(["create", "--yes", "--json", "--override-channels", "--channel", "conda-forge"])
        .arg("--prefix")
        .arg(folder)
        .args(flags)
        .args(specs)
        .envs(as_an_image.into_iter().filter(|_| flags.contains(&FOR_IMAGES)))
        // Its own lock would have them take turns, though they only read the cache.
        .envs(flags.contains(&OFFLINE).then_some(("MAMBA_USE_LOCKFILES", "false")))
        .env("MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY", "false"))?;
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    if output.status.success() {
        return Ok(report);
    }
    let logged = report["log_history"].as_array().into_iter().flatten().filter_map(|entry| entry["message"].as_str());
    let reason = logged.collect::<Vec<_>>().join("\n") + &String::from_utf8_lossy(&output.stderr);
    let message = format!("micromamba failed: {}", reason.trim());
    Err(if report.get("solver_problems").is_some() { Error::input(message) } else { Error::environment(message) })
}

fn run(command: &mut Command) -> Result<Output> {
    match command.stdin(Stdio::null()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Error::environment("micromamba, which fetches conda-forge packages, is not installed")
                .help(HOW_TO_INSTALL))
        }
        other => other.or_environment("cannot run micromamba"),
    }
}
