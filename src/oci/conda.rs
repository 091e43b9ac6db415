//! Layers made from conda-forge packages.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};

use super::layer::{self, Packed};
use super::lock::{Client, Lock, Pin, Pins};
use super::micromamba::{self, GLIBC_VERSION};
use super::recipe::Environment;
use super::{Store, index, strip};
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::progress::Progress;
use crate::base::tree::{self, Content, Entry, Links, Tree};

/// What nothing reads at run time. Bytecode goes too: it names file times that layers do not keep.
const LEFT_OUT: &[&str] = &[
    "{include,man,conda-meta,compiler_compat}",
    "share/{doc,man,info,gtk-doc,examples,locale,terminfo,aclocal,pkgconfig}",
    "lib/{bash,cmake,pkgconfig,terminfo}",
    "lib/**/*.{a,la}",
    "lib/jvm/{include,man}",
    "lib/python*/{test,idlelib,ensurepip}",
    "**/__pycache__",
];

/// These come with debug sections several times their own size. Their symbol tables stay.
const STRIPPED: &[&str] = &[
    "bin/python3*",
    "lib/lib{atomic,gcc_s,gfortran,gomp,itm,quadmath,stdc++}.so*",
    "lib/libpython3*.so*",
    "lib/python3*/lib-dynload/*.so",
];

/// Where two environments of an image have the same build of one of these, the later links to the earlier's libraries.
const SHAREABLE: &[&str] =
    &["krb5", "libcurl", "libgcc", "libgomp", "libnghttp2", "libssh2", "libstdcxx", "ncurses", "openssl", "zstd"];

pub struct Conda<'a> {
    pub lock: &'a mut Lock,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

/// Where an environment is installed, as a tree path.
pub fn prefix(name: &str) -> String {
    format!("opt/{name}")
}

/// Packages that are installed together, and become one layer.
struct Installation<'a> {
    request: &'a [String],
    pins: Pins,
    prefix: String,
    /// `None` for glibc, of which only the libraries are taken.
    environment: Option<&'a Environment>,
}

impl Conda<'_> {
    /// A layer for each environment, after one for glibc if the image lacks it. They are made at the same time.
    pub fn layers(&mut self, environments: &[(String, Environment)], lacks_glibc: bool) -> Result<Vec<Packed>> {
        let Self { store, progress, .. } = *self;
        let glibc = [format!("sysroot_linux-64={GLIBC_VERSION}")];
        let own = environments.iter().map(|(name, it)| (name.as_str(), &it.packages[..], Some(it)));
        let mut all = Vec::new();
        for (name, request, environment) in lacks_glibc.then_some(("sysroot", &glibc[..], None)).into_iter().chain(own)
        {
            let pins = self.lock.pins(Client::Conda, request, progress, || {
                let _step = progress.begin(&format!("Solving {}", request.join(", ")), None);
                micromamba::solve(request, store)
            })?;
            all.push(Installation { request, pins, prefix: prefix(name), environment });
        }
        let all = &all;
        std::thread::scope(|scope| {
            let start = |position: usize| scope.spawn(move || all[position].layer(&all[..position], store, progress));
            let threads: Vec<_> = (0..all.len()).map(start).collect();
            threads.into_iter().map(|thread| thread.join().expect("making a layer does not panic")).collect()
        })
    }
}

impl Installation<'_> {
    /// Once it is in the store, neither micromamba nor the network is needed again.
    fn layer(&self, lower: &[Self], store: &Store, progress: &dyn Progress) -> Result<Packed> {
        let shared: Vec<_> =
            lower.iter().map(|other| (other, self.packages_also_in(other))).filter(|(_, it)| !it.is_empty()).collect();
        let of_lower = Vec::from_iter(shared.iter().map(|(other, names)| (&other.prefix, other.environment, names)));
        let key = ("conda", &self.pins, &self.prefix, self.environment.map(|it| (&it.programs, &it.without)), of_lower);
        layer::remembered(&(key, LEFT_OUT, STRIPPED), store, || {
            let (scratch, what) = (store.scratch_folder()?, self.request.join(", "));
            let installed = scratch.path().join("env");
            let step = progress.begin(&format!("Installing {what}"), None);
            let files = micromamba::install(&self.pins, &installed, &format!("/{}", self.prefix), store)?;
            drop(step);
            let Some(environment) = self.environment else {
                return layer::pack(&glibc(&installed)?, &what, store, progress);
            };
            let mut tree = select(environment, &installed)?;
            for (other, packages) in shared.iter().rev() {
                other.lend_libraries(packages.iter().flat_map(|name| &files[*name]), &mut tree)?;
            }
            let stripped = globs(STRIPPED)?;
            let place = |(path, entry): (String, Entry)| {
                let entry = if stripped.is_match(&path) { without_debug_sections(entry)? } else { entry };
                Ok((tree::join(&self.prefix, &path), entry))
            };
            layer::pack(&tree.into_iter().map(place).collect::<Result<_>>()?, &what, store, progress)
        })
    }

    fn packages_also_in(&self, other: &Self) -> Vec<&str> {
        let is_same = |(name, pin): &(&String, &Pin)| other.environment.is_some() && other.pins.get(*name) == Some(pin);
        self.pins
            .iter()
            .filter(is_same)
            .map(|(name, _)| name.as_str())
            .filter(|name| SHAREABLE.contains(name))
            .collect()
    }

    /// Makes the libraries among `paths` in `tree` links to this one's copies.
    fn lend_libraries<'p>(&self, paths: impl Iterator<Item = &'p String>, tree: &mut Tree) -> Result<()> {
        let lacking = globs(self.environment.map_or(&[][..], |environment| &environment.without))?;
        for path in paths.filter(|path| tree::split(path).0 == "lib" && index::is_library(path)) {
            if tree.get(path).is_some() && !lacking.is_match(path) {
                tree.insert(path, Entry::Link(format!("/{}/{path}", self.prefix)));
            }
        }
        Ok(())
    }
}

fn glibc(installed: &Path) -> Result<Tree> {
    let libraries = installed.join("x86_64-conda-linux-gnu/sysroot/lib64");
    Tree::read_filtered(&libraries, "lib64", Links::Follow, |path| index::is_library(&path.to_string_lossy()))
}

fn select(Environment { packages, programs, without }: &Environment, installed: &Path) -> Result<Tree> {
    if let Some(absent) = programs.iter().flatten().find(|name| !installed.join("bin").join(name).exists()) {
        return Err(Error::input(format!("{} has no program `{absent}`", packages.join(", "))));
    }
    let (left_out, unwanted) = (globs(LEFT_OUT)?, globs(without)?);
    let is_unlisted = |path: &Path| {
        path.parent().is_some_and(|folder| folder == "bin" || folder == "sbin")
            && programs.as_ref().is_some_and(|listed| !listed.iter().any(|name| path.ends_with(name)))
    };
    Tree::read_filtered(installed, "", Links::Keep, |path| {
        !(left_out.is_match(path) || unwanted.is_match(path) || is_unlisted(path))
    })
}

/// The file on disk is replaced, not changed, since it is a hard link into micromamba's cache.
fn without_debug_sections(entry: Entry) -> Result<Entry> {
    let Entry::File { content: content @ Content::Disk { path, .. }, executable } = &entry else { return Ok(entry) };
    let Some(smaller) = strip::without_debug_sections(&content.head(u64::MAX)?) else { return Ok(entry) };
    files::write_atomically(path, &smaller[..], entry.mode())?;
    Ok(Entry::File {
        content: Content::Disk { path: path.clone(), size: smaller.len() as u64 },
        executable: *executable,
    })
}

pub fn globs(patterns: &[impl AsRef<str>]) -> Result<GlobSet> {
    let globs = patterns.iter().map(|pattern| GlobBuilder::new(pattern.as_ref()).literal_separator(true).build());
    globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).or_input("expected a glob")
}
