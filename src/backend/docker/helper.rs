//! The helper image, whose agent acts inside a node's namespaces so that the node needs no tools.

use futures_util::TryStreamExt;
use serde_json::Value;

use super::engine::{Container, Engine, HelperSpec, Sharing};
use super::isolation::{RUN_LABEL, SHARED_FOLDER, SHARED_VOLUME};
use super::resident::Resident;
use crate::base::catalog::{Catalog, DataFolder, Folder};
use crate::base::error::{Error, Result};
use crate::oci::dockerfile::{DockerBuild, Dockerfile};
use crate::oci::recipe::{ImagePlan, RECIPE_FILE};
use crate::oci::{Assembler, debian, manifest};

const RECIPE: &str = "fault-helper";
const READY: &[u8] = b"ready\n";
/// The agent's exit code for a job that no retry would let it do.
const REFUSED: i64 = 2;

#[derive(Clone)]
pub struct Helper {
    pub engine: Engine,
    image: String,
    pub run: String,
}

impl Helper {
    /// Builds the image if need be, and returns its reference in the engine. It is for the engine's own
    /// architecture, because an emulated program cannot talk to netfilter.
    pub async fn provide_image(engine: &Engine, assembler: &Assembler<'_>) -> Result<String> {
        let folder = assembler.catalog.require(DataFolder::BaseImages, RECIPE)?;
        let provided = if Self::can_be_assembled(engine) && folder.has(RECIPE_FILE) {
            Self::assemble(folder, engine, assembler).await
        } else {
            Self::build_dockerfile(&folder, engine, assembler).await
        };
        provided.map_err(|error| error.within("cannot build the fault helper"))
    }

    async fn assemble(folder: Folder, engine: &Engine, assembler: &Assembler<'_>) -> Result<String> {
        // Its lock follows this host's Debian release, so it belongs in the cache and not in the project.
        let catalog = Catalog::new(assembler.store.disposable_folder());
        let image = Assembler { catalog: &catalog, ..*assembler }.image(&ImagePlan::read(RECIPE, folder)?, None)?;
        let reference = format!("topo-{RECIPE}:{}", image.content_tag());
        let compiled = format!("{reference}-compiled");
        if !engine.has_image(&compiled).await? {
            engine.load(&image, &reference, assembler.store, assembler.progress).await?;
            assembler.store.set_loaded(&compiled, true)?;
            Self::compile(&reference, &compiled, engine).await?;
        }
        Ok(compiled)
    }

    /// Adds Python's bytecode, which only running it can make.
    async fn compile(image: &str, result: &str, engine: &Engine) -> Result<()> {
        let spec = agent(image, "--compile".into(), SHARED_FOLDER, Sharing::Volumes(&[]));
        let container = engine.start_helper(spec).await?;
        let commit = async {
            match engine.wait(&container).await? {
                0 => engine.commit(&container, result).await,
                code => Err(complaint(
                    &engine.output(&container, None, false).try_collect::<Vec<_>>().await?.concat(),
                    code,
                )),
            }
        };
        commit.await.and(engine.remove_container(&container.id).await)
    }

    /// Whether making its image needs nothing but packages. The Dockerfile would pull one.
    pub fn can_be_assembled(engine: &Engine) -> bool {
        engine.identity.platform == manifest::PLATFORM && debian::is_available()
    }

    async fn build_dockerfile(folder: &Folder, engine: &Engine, assembler: &Assembler<'_>) -> Result<String> {
        let context = assembler.store.disposable_folder().join(RECIPE);
        folder.tree("")?.write(&context)?;
        let build = DockerBuild {
            dockerfile: Dockerfile::read(context.join("Dockerfile"))?,
            context,
            platform: Some(engine.identity.platform.clone()),
            ..DockerBuild::default()
        };
        engine.build(RECIPE, &build, assembler.store, assembler.progress).await
    }

    pub fn new(engine: Engine, image: String, run: &str) -> Self {
        Self { engine, image, run: run.to_owned() }
    }

    /// Starts the agent on `job`, and returns once it says that it is in effect.
    pub async fn start(&self, job: &Value, sharing: Sharing<'_>) -> Result<Container> {
        let container = self.create(job, sharing).await?;
        let mut said = Vec::new();
        {
            let mut chunks = std::pin::pin!(self.engine.output(&container, None, true));
            while !said.starts_with(READY) {
                let Some(chunk) = chunks.try_next().await? else {
                    return Err(complaint(&said, self.engine.wait(&container).await?));
                };
                said.extend_from_slice(&chunk);
            }
        }
        Ok(container)
    }

    /// Starts an agent that stays, and answers requests.
    pub async fn start_resident(&self, job: &Value, sharing: Sharing<'_>) -> Result<Resident> {
        let spec = agent(&self.image, job.to_string(), SHARED_FOLDER, sharing);
        let streams = self.engine.start_attached_helper(HelperSpec { label: (RUN_LABEL, &self.run), ..spec }).await?;
        Ok(Resident::new(self.engine.clone(), streams))
    }

    /// Runs the agent on `job` to its end, and returns what it printed.
    pub async fn run(&self, job: &Value, sharing: Sharing<'_>) -> Result<String> {
        self.conclude(&self.create(job, sharing).await?).await
    }

    async fn conclude(&self, container: &Container) -> Result<String> {
        let said = self.engine.output(container, None, true).try_collect::<Vec<_>>().await?.concat();
        let code = self.engine.wait(container).await?;
        self.engine.remove_container(&container.id).await?;
        if code == 0 { Ok(String::from_utf8_lossy(&said).trim().to_owned()) } else { Err(complaint(&said, code)) }
    }

    async fn create(&self, job: &Value, sharing: Sharing<'_>) -> Result<Container> {
        let volume = format!("{}_{SHARED_VOLUME}", self.run);
        // A trial has no such volume.
        let volume = (job["do"] != "idle").then_some((volume.as_str(), SHARED_FOLDER));
        let spec = agent(&self.image, job.to_string(), SHARED_FOLDER, sharing);
        self.engine.start_helper(HelperSpec { label: (RUN_LABEL, &self.run), volume, ..spec }).await
    }
}

/// `folder` is where it keeps what the programs of other containers use.
pub fn agent<'a>(image: &'a str, job: String, folder: &str, sharing: Sharing<'a>) -> HelperSpec<'a> {
    HelperSpec {
        image,
        command: vec!["python3".into(), "-S".into(), "/agent/agent.py".into(), job],
        variable: format!("TOPO_FOLDER={folder}"),
        label: ("topo.helper", "true"),
        volume: None,
        sharing,
    }
}

pub fn complaint(said: &[u8], exit_code: i64) -> Error {
    let said = String::from_utf8_lossy(said.strip_prefix(READY).unwrap_or(said));
    if exit_code == REFUSED { Error::unsupported(said.trim()) } else { Error::environment(said.trim()) }
}
