//! Layers made from Python wheels. pip runs in a throwaway environment of the image's own Python
//! version, because it judges a package's conditions by the interpreter that runs it.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::index::Index;
use super::layer::{self, Packed};
use super::lock::{Client, Lock, Pin, Pins};
use super::{Store, micromamba};
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::json::items;
use crate::base::progress::Progress;
use crate::base::tree::{self, Content, Entry, Links, Tree};

/// Wheels for any glibc from 2.17 to the one that images get.
const GLIBC_MINORS: std::ops::RangeInclusive<u32> = 17..=34;

/// The interpreter that an image runs as `python3`.
#[derive(serde::Serialize)]
pub struct Python {
    /// Such as `3.12`.
    version: String,
    packages_folder: String,
    programs_folder: String,
}

impl Python {
    pub fn find(image: &Index, prefixes: &[String]) -> Result<Self> {
        let in_prefix = |prefix: &str| {
            let (path, _) = image.find(&format!("{prefix}/bin/python3"))?;
            let version =
                tree::split(path).1.strip_prefix("python").filter(|version| version.contains('.'))?.to_owned();
            // Debian keeps /usr for its own packages.
            let (prefix, name) =
                if prefix == "usr" { ("usr/local", "dist-packages") } else { (prefix, "site-packages") };
            Some(Self {
                packages_folder: format!("{prefix}/lib/python{version}/{name}"),
                programs_folder: format!("{prefix}/bin"),
                version,
            })
        };
        prefixes.iter().map(String::as_str).chain(["usr/local", "usr"]).find_map(in_prefix).ok_or_else(|| {
            Error::input("`pip` needs a Python in the image").help("add one, as with `conda: [python=3.12]`")
        })
    }
}

pub fn layer(
    requirements: &[String],
    python: &Python,
    lock: &mut Lock,
    store: &Store,
    progress: &dyn Progress,
) -> Result<Packed> {
    let pip = Pip { python, store, environment: OnceCell::new() };
    let what = format!("{} Python packages", requirements.len());
    let request = [&[format!("python{}", python.version)], requirements].concat();
    let pins = lock.pins(Client::Pip, &request, progress, || {
        let _step = progress.begin(&format!("Solving {what}"), None);
        pip.solve(requirements)
    })?;
    layer::remembered(&("pip", &pins, python), store, || {
        let (step, scratch) = (progress.begin(&format!("Installing {what}"), None), store.scratch_folder()?);
        let tree = pip.install(&pins, &scratch)?;
        drop(step);
        layer::pack(&tree, &what, store, progress)
    })
}

struct Pip<'a> {
    python: &'a Python,
    store: &'a Store,
    environment: OnceCell<TempDir>,
}

impl Pip<'_> {
    fn solve(&self, requirements: &[String]) -> Result<Pins> {
        let scratch = self.store.scratch_folder()?;
        let arguments =
            ["--dry-run", "--quiet", "--report", "-", "--"].into_iter().chain(requirements.iter().map(String::as_str));
        let report: Value = serde_json::from_slice(&self.run(scratch.path().into(), arguments)?)
            .or_environment("cannot understand pip's report")?;
        let pin = |package: &Value| {
            let (metadata, download) = (&package["metadata"], &package["download_info"]);
            // The build of a wheel is the platform at the end of its name.
            let build = download["url"].as_str()?.rsplit('-').next()?.trim_end_matches(".whl").to_owned();
            let sha256 = download["archive_info"]["hashes"]["sha256"].as_str()?.to_owned();
            Some((
                metadata["name"].as_str()?.to_lowercase(),
                Pin { version: metadata["version"].as_str()?.to_owned(), build, sha256 },
            ))
        };
        items(&report["install"])
            .iter()
            .map(pin)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::environment("pip's report lacks a wheel's SHA-256"))
    }

    fn install(&self, pins: &Pins, scratch: &TempDir) -> Result<Tree> {
        let (list, target) = (scratch.path().join("requirements.txt"), scratch.path().join("target"));
        let lines: String =
            pins.iter().map(|(name, pin)| format!("{name}=={} --hash=sha256:{}\n", pin.version, pin.sha256)).collect();
        files::write_atomically(&list, lines.as_bytes(), 0o644)?;
        self.run(
            target.clone(),
            ["--no-deps", "--no-compile", "--require-hashes", "--requirement", &list.to_string_lossy()],
        )?;

        let mut tree = Tree::default();
        // A RECORD holds the hashes of scripts that name the throwaway environment.
        for (path, entry) in Tree::read(&target, "", Links::Keep)?
            .into_iter()
            .filter(|(path, _)| !path.ends_with(".dist-info/RECORD") && path != "bin")
        {
            match (path.strip_prefix("bin/"), entry) {
                (Some(name), Entry::File { content, .. }) => {
                    tree.insert(tree::join(&self.python.programs_folder, name), portable_script(content)?)
                }
                (_, entry) => tree.insert(tree::join(&self.python.packages_folder, &path), entry),
            }
        }
        Ok(tree)
    }

    fn run<'a>(&self, target: PathBuf, arguments: impl IntoIterator<Item = &'a str>) -> Result<Vec<u8>> {
        let environment = match self.environment.get() {
            Some(environment) => environment,
            None => {
                let folder = self.store.scratch_folder()?;
                micromamba::install_for_host(
                    &[format!("python={}", self.python.version), "pip".into()],
                    &folder.path().join("env"),
                    self.store,
                )?;
                self.environment.get_or_init(|| folder)
            }
        };
        let platforms = GLIBC_MINORS.rev().map(|minor| format!("--platform=manylinux_2_{minor}_x86_64"));
        let output = Command::new(environment.path().join("env/bin/python"))
            .args([
                "-I",
                "-m",
                "pip",
                "install",
                "--disable-pip-version-check",
                "--ignore-installed",
                "--only-binary=:all:",
            ])
            .args(platforms.chain(["--platform=manylinux2014_x86_64".into()]))
            .arg("--target")
            .arg(target)
            .args(arguments)
            .stdin(Stdio::null())
            .output()
            .or_environment("cannot run pip")?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let message = format!("pip failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        let is_users = ["No matching distribution", "ResolutionImpossible", "Invalid requirement"]
            .iter()
            .any(|sign| message.contains(sign));
        Err(if is_users && !message.contains("Retrying") {
            Error::input(message).help("only linux/amd64 wheels can be used")
        } else {
            Error::environment(message)
        })
    }
}

/// pip points a script at the interpreter that ran it: with a shebang, or for an awkward path with three lines of sh.
fn portable_script(content: Content) -> Result<Entry> {
    let bytes = content.head(u64::MAX)?;
    let lines: Vec<&[u8]> = bytes.splitn(4, |byte| *byte == b'\n').collect();
    let header_lines = match lines[..] {
        [b"#!/bin/sh", second, ..] if second.starts_with(b"'''exec'") => 3,
        [first, ..] if first.starts_with(b"#!") && first.ends_with(b"/env/bin/python") => 1,
        _ => return Ok(Entry::File { content, executable: true }),
    };
    Ok(Entry::script(
        [&[&b"#!/usr/bin/env python3"[..]], &lines[header_lines.min(lines.len())..]].concat().join(&b'\n'),
    ))
}
