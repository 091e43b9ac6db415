//! Runs a build on Docker or Podman: each cluster is a compose project of its own.

pub mod attended;
mod collector;
mod disks;
pub mod engine;
mod faults;
mod health;
mod helper;
mod isolation;
pub mod leftovers;
mod links;
mod obstacles;
mod project;
mod reports;
mod resident;
mod sandbox;
mod start_order;
mod subnet;

use std::path::PathBuf;

use engine::{Compose, Engine};
pub use health::HealthChecks;
pub use helper::Helper;
pub use isolation::RUN_LABEL;
use isolation::{Instruments, Isolated, Surroundings};
pub use obstacles::obstacles_on_host;
pub use project::Project;
use sandbox::Sandbox;

use super::{Backend, ClusterOptions};
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::base::progress::Silent;
use crate::base::tree::{Entry, Tree};
use crate::bundle::Bundle;
use crate::oci::{Assembler, manifest};
use crate::plan::Plan;
use crate::schedule::{Family, FaultKind};

pub struct Docker<'a> {
    engine: Engine,
    compose: Compose,
    plan: &'a Plan,
    bundle: &'a Bundle,
    /// The compose keys that may reach the host, each as KEY or KEY:SERVICE.
    allowed: &'a [String],
    /// Makes the helper's image. It also has the store, and whoever is watching.
    assembler: Assembler<'a>,
    helper_image: String,
}

impl<'a> Docker<'a> {
    /// Refuses, before anything is made, a build that would reach outside its sandbox.
    pub async fn new(
        engine: Engine,
        plan: &'a Plan,
        bundle: &'a Bundle,
        allowed: &'a [String],
        assembler: Assembler<'a>,
    ) -> Result<Self> {
        let compose = Compose::find().await?;
        let mut docker = Self { engine, compose, plan, bundle, allowed, assembler, helper_image: String::new() };
        let stand_ins = docker.isolate("", Instruments::default())?.stand_ins;
        if !stand_ins.is_empty() {
            let replaced = Vec::from_iter(stand_ins).join(", ");
            docker.assembler.progress.note(&format!("This run has empty volumes of its own in place of {replaced}"));
        }
        docker.helper_image = Helper::provide_image(&docker.engine, &docker.assembler).await?;
        Ok(docker)
    }

    fn isolate(&self, run: &str, instruments: Instruments) -> Result<Isolated> {
        let (product, allowed) = (self.engine.identity.product, self.allowed);
        isolation::isolate(self.plan, self.bundle, &Surroundings { run, instruments, product, allowed })
    }
}

impl Backend for Docker<'_> {
    type Cluster<'a>
        = Sandbox<'a>
    where
        Self: 'a;

    async fn check_faults(&self, kinds: &[FaultKind]) -> Result<()> {
        if let Some(kind) = kinds.iter().find(|kind| kind.family() == Family::Storage) {
            let isolated = self.isolate("", Instruments::default())?;
            if self.data_volumes(&isolated, &mut isolated.compose.clone()).await?.is_empty() {
                return Err(Error::input(format!(
                    "no service that gets faults has a volume of its own for {kind} to act on"
                ))
                .help("keep each node's data in a volume that no other service mounts"));
            }
        }
        let obstacles = obstacles::obstacles_to(kinds, &self.engine, &self.helper_image, &self.assembler).await?;
        let Some(first) = obstacles.first() else { return Ok(()) };
        let refused: Vec<String> =
            first.kinds.iter().filter(|kind| kinds.contains(kind)).map(FaultKind::to_string).collect();
        Err(Error::unsupported(format!("this host cannot inject {}: {}", refused.join(" or "), first.reason))
            .help("choose others with --faults; `topo doctor` names all that it cannot inject"))
    }

    fn cluster(&self, options: &ClusterOptions) -> Result<Sandbox<'_>> {
        let instruments = Instruments {
            // The helper compiles them, for its own architecture.
            has_libraries: self.engine.identity.platform == manifest::PLATFORM,
            moves_clocks: options.moves_clocks,
            holds_points: options.holds_points,
        };
        Sandbox::new(self, options, instruments)
    }
}

/// Removes folders even if containers filled them as root and the user is not root.
pub async fn remove_folders(engine: &Engine, folders: &[PathBuf], assembler: &Assembler<'_>) -> Result<()> {
    let stubborn: Vec<PathBuf> =
        folders.iter().filter(|folder| std::fs::remove_dir_all(folder).is_err() && folder.exists()).cloned().collect();
    if stubborn.is_empty() {
        return Ok(());
    }
    let image = assembler.scratch_image("topo-empty", Tree::from_iter([("topo", Entry::FOLDER)]))?;
    let reference = format!("topo-empty:{}", image.content_tag());
    engine.load(&image, &reference, assembler.store, &Silent).await?;
    for folder in stubborn {
        engine
            .remove_as_root(&folder, &reference)
            .await
            .map_err(|error| error.within(format_args!("cannot remove {}", shown(&folder))))?;
    }
    Ok(())
}
