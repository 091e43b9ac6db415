//! Layers made from conda-forge packages.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use serde::Serialize;

use super::layer::{self, Packed};
use super::lock::{Client, Lock, Pins};
use super::micromamba::{self, GLIBC_VERSION};
use super::recipe::Environment;
use super::{Store, index};
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::base::tree::{Links, Tree};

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

pub struct Conda<'a> {
    pub lock: &'a mut Lock,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

/// Where an environment is installed, as a tree path.
pub fn prefix(name: &str) -> String {
    format!("opt/{name}")
}

impl Conda<'_> {
    /// glibc, which conda packages expect of the system.
    pub fn glibc_layer(&mut self) -> Result<Packed> {
        let request = [format!("sysroot_linux-64={GLIBC_VERSION}")];
        self.layer(&request, "opt/sysroot", &"glibc", |installed| {
            let libraries = installed.join("x86_64-conda-linux-gnu/sysroot/lib64");
            Tree::read_filtered(&libraries, "lib64", Links::Follow, |path| index::is_library(&path.to_string_lossy()))
        })
    }

    pub fn environment_layer(&mut self, name: &str, environment: &Environment) -> Result<Packed> {
        let prefix = prefix(name);
        let programs = &environment.programs;
        self.layer(&environment.packages, &prefix, &(programs, LEFT_OUT), |installed| {
            if let Some(absent) = programs.iter().flatten().find(|name| !installed.join("bin").join(name).exists()) {
                return Err(Error::input(format!("{} has no program `{absent}`", environment.packages.join(", "))));
            }
            let left_out = left_out();
            let is_unlisted = |path: &Path| {
                path.parent().is_some_and(|folder| folder == "bin" || folder == "sbin")
                    && programs.as_ref().is_some_and(|listed| !listed.iter().any(|name| path.ends_with(name)))
            };
            Tree::read_filtered(installed, &prefix, Links::Keep, |path| !left_out.is_match(path) && !is_unlisted(path))
        })
    }

    /// The layer that `select` makes of the installed request. Once it is in the store,
    /// neither micromamba nor the network is needed again.
    fn layer(
        &mut self,
        request: &[String],
        prefix: &str,
        selection: &impl Serialize,
        select: impl FnOnce(&Path) -> Result<Tree>,
    ) -> Result<Packed> {
        let Self { store, progress, .. } = *self;
        let what = request.join(", ");
        let pins: Pins = self.lock.pins(Client::Conda, request, progress, || {
            let _step = progress.begin(&format!("Solving {what}"), None);
            micromamba::solve(request, store)
        })?;
        layer::remembered(&("conda", &pins, prefix, selection), store, || {
            let scratch = store.scratch_folder()?;
            let installed = scratch.path().join("env");
            let step = progress.begin(&format!("Installing {what}"), None);
            micromamba::install(&pins, &installed, &format!("/{prefix}"), store)?;
            drop(step);
            layer::pack(&select(&installed)?, &what, store, progress)
        })
    }
}

fn left_out() -> GlobSet {
    let globs = LEFT_OUT.iter().map(|pattern| GlobBuilder::new(pattern).literal_separator(true).build());
    globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).expect("the patterns are valid")
}
