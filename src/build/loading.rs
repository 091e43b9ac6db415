//! Gives the engine a build's images.

use std::cell::RefCell;
use std::collections::BTreeSet;

use tokio::task::JoinSet;

use super::{Build, NamedImage, Workspace};
use crate::backend::docker::engine::Engine;
use crate::base::error::{Error, Result};

/// Loads each image while the next is being made.
pub struct EarlyLoads {
    engine: Engine,
    started: RefCell<JoinSet<Result<()>>>,
}

impl Workspace {
    pub fn loading_into(self, engine: &Engine) -> Self {
        Self { early_loads: Some(EarlyLoads { engine: engine.clone(), started: RefCell::default() }), ..self }
    }

    /// It is [`Workspace::load`] that reports a failure.
    pub(super) fn load_early(&self, named: NamedImage) {
        let Some(EarlyLoads { engine, started }) = &self.early_loads else { return };
        let (engine, store, progress) = (engine.clone(), self.store.clone(), self.progress.clone());
        started
            .borrow_mut()
            .spawn(async move { engine.load(&named.image, &named.reference(), &store, &*progress).await });
    }

    /// Gives the engine whichever of the build's images it lacks.
    pub async fn load(&self, build: &Build, engine: &Engine) -> Result<()> {
        if let Some(early) = &self.early_loads {
            early.started.take().join_all().await;
        }
        for named in build.images() {
            engine.load(&named.image, &named.reference(), &self.store, &*self.progress).await?;
        }
        Ok(())
    }

    /// Also refuses to go on without the others. Compose would pull a missing image, and might get someone else's.
    pub async fn provide_images(&self, build: &Build, engine: &Engine) -> Result<()> {
        self.load(build, engine).await?;
        let mut missing = Vec::new();
        for image in build.bundle.images().map(|(_, image)| image).collect::<BTreeSet<_>>() {
            if !engine.has_image(image).await? {
                missing.push(image);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::environment(format!("Docker lacks {}, which topo did not build", missing.join(", ")))
            .help("`docker pull` or build each one; topo never pulls into the engine"))
    }
}
