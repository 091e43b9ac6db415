//! Layers made from Debian packages, through the host's apt and so for the host's release. They
//! are unpacked, never configured: no maintainer script runs.

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::index::Index;
use super::layer::{self, Packed};
use super::lock::{Client, Lock, Pin, Pins};
use super::{Digest, Layer, Store};
use crate::base::error::{Context, Error, Result};
use crate::base::progress::Progress;
use crate::base::tree::{self, Content, Entry, Tree};

const LEFT_OUT: [&str; 6] =
    ["usr/include", "usr/share/doc", "usr/share/info", "usr/share/lintian", "usr/share/locale", "usr/share/man"];

pub fn is_available() -> bool {
    cfg!(target_arch = "x86_64") && Path::new("/usr/bin/apt-get").exists()
}

/// `below` is what the layer will lie on.
pub fn layer(
    packages: &[String],
    below: (&[Layer], &Index),
    lock: &mut Lock,
    store: &Store,
    progress: &dyn Progress,
) -> Result<Packed> {
    let what = packages.join(", ");
    let apt = Apt { scratch: store.scratch_folder()?, is_updated: Cell::new(false) };
    let pins = lock.pins(Client::Debian, packages, progress, || {
        let _step = progress.begin(&format!("Solving {what}"), None);
        apt.solve(packages)
    })?;
    layer::remembered(&("debian", &pins, below.0), store, || {
        let step = progress.begin(&format!("Downloading {what}"), None);
        let tree = apt.unpack(&pins)?;
        drop(step);
        layer::pack(&below.1.fit(tree), &what, store, progress)
    })
}

/// apt with package lists of its own and nothing installed, so that it needs no root and resolves every dependency.
struct Apt {
    scratch: TempDir,
    is_updated: Cell<bool>,
}

impl Apt {
    fn solve(&self, packages: &[String]) -> Result<Pins> {
        let listing = self.run(&["install", "--print-uris", "--no-install-recommends", "--yes", "-qq"], packages)?;
        // A package's build is the release that it came from.
        let release = host_release();
        let pin = |line: &str| {
            let [_, file, _, hash] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            let [name, version, _] = file.split('_').collect::<Vec<_>>()[..] else { return None };
            Some((
                name.to_owned(),
                Pin {
                    version: version.replace("%3a", ":"),
                    build: release.clone(),
                    sha256: hash.strip_prefix("SHA256:")?.to_owned(),
                },
            ))
        };
        listing
            .lines()
            .filter(|line| line.starts_with('\''))
            .map(pin)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::environment("cannot understand apt's solution"))
    }

    fn unpack(&self, pins: &Pins) -> Result<Tree> {
        let specs: Vec<String> = pins.iter().map(|(name, pin)| format!("{name}={}", pin.version)).collect();
        let release = pins.values().next().map_or("", |pin| &pin.build);
        self.run(&["download", "-qq"], &specs).map_err(|error| {
            error.help(format!("the lock is for {release} and this host is {}; mirrors also drop old versions. Delete the lock's entry to take current ones", host_release()))
        })?;
        let mut archives = std::collections::HashMap::new();
        for path in self
            .scratch
            .path()
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.is_file())
        {
            archives.insert(
                File::open(&path).and_then(Digest::of_reader).or_environment("cannot read a package")?.hex(),
                path,
            );
        }
        let mut tree = Tree::default();
        for (name, pin) in pins {
            let archive = archives.get(&pin.sha256).ok_or_else(|| {
                Error::environment(format!("{name} {} does not have the SHA-256 in the lock", pin.version))
            })?;
            add_package(archive, &mut tree).or_environment(format_args!("cannot unpack {name}"))?;
        }
        Ok(tree)
    }

    fn run(&self, arguments: &[&str], packages: &[String]) -> Result<String> {
        if !is_available() {
            return Err(Error::environment("`debian` packages need an amd64 host with apt")
                .help("use `conda`, `from` or a Dockerfile instead"));
        }
        let folder = self.scratch.path();
        if !self.is_updated.replace(true) {
            ["lists/partial", "cache/archives/partial"]
                .into_iter()
                .try_for_each(|name| crate::base::files::create_folder(&folder.join(name)))?;
            self.run(&["update", "-qq", "--error-on=any"], &[])?;
        }
        let settings = [
            format!("Dir::State::Lists={}/lists", folder.display()),
            format!("Dir::Cache={}/cache", folder.display()),
            "Dir::State::status=/dev/null".into(),
            "Acquire::ForceHash=SHA256".into(),
            "Acquire::Languages=none".into(),
            "APT::Sandbox::User=root".into(),
            "Debug::NoLocking=true".into(),
        ];
        let mut apt = Command::new("apt-get");
        apt.args(settings.iter().flat_map(|setting| ["-o", setting])).args(arguments).args(packages);
        let output = apt
            .current_dir(folder)
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .output()
            .or_environment("cannot run apt-get")?;
        let message = format!("apt-get failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false if arguments[0] == "install" => Err(Error::input(message)),
            false => Err(Error::environment(message)),
        }
    }
}

/// Files are stored by number, never under their own names, so no entry or link can lead outside.
fn add_package(archive: &Path, tree: &mut Tree) -> io::Result<()> {
    let folder = archive.with_extension("files");
    fs::create_dir(&folder)?;
    let mut dpkg = Command::new("dpkg-deb").arg("--fsys-tarfile").arg(archive).stdout(Stdio::piped()).spawn()?;
    let mut contents = tar::Archive::new(dpkg.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
    let inside = |path: &Path| {
        tree::normalise(&path.to_string_lossy())
            .ok_or_else(|| io::Error::other(format!("{} leads outside the image", path.display())))
    };
    for (number, entry) in contents.entries()?.enumerate() {
        let mut entry = entry?;
        let (path, kind) = (inside(&entry.path()?)?, entry.header().entry_type());
        if path.ends_with(".a") || LEFT_OUT.iter().any(|folder| Path::new(&path).starts_with(folder)) {
            continue;
        }
        let added = match entry.link_name()?.map(|target| target.into_owned()) {
            Some(target) if kind.is_hard_link() => tree.get(&inside(&target)?).cloned(),
            Some(target) => Some(Entry::Link(target.to_string_lossy().into())),
            None if kind.is_dir() => Some(Entry::FOLDER),
            None => {
                let (file, executable) = (folder.join(number.to_string()), entry.header().mode()? & 0o100 != 0);
                let size = io::copy(&mut entry, &mut File::create(&file)?)?;
                Some(Entry::File { content: Content::Disk { path: file, size }, executable })
            }
        };
        added.into_iter().for_each(|added| tree.insert(&path, added));
    }
    io::copy(&mut contents.into_inner(), &mut io::sink())?;
    if dpkg.wait()?.success() { Ok(()) } else { Err(io::Error::other("dpkg-deb failed")) }
}

fn host_release() -> String {
    let facts = fs::read_to_string("/etc/os-release").unwrap_or_default();
    facts
        .lines()
        .find_map(|line| line.strip_prefix("VERSION_CODENAME="))
        .unwrap_or("unknown")
        .trim_matches('"')
        .to_owned()
}
