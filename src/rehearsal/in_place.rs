//! Runs a bundle where it lies, exactly as `docker compose up` there would.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::Instant;

use super::logs;
use super::startup::{NotReady, Project};
use crate::build::{Build, BundleFolder, Workspace};
use crate::engine::{Compose, Container, Engine, Labels, PROJECT_LABEL};
use crate::error::{Error, Result};
use crate::files::shown;
use crate::tree::{Entry, Tree};

const FOLDER_LABEL: &str = "com.docker.compose.project.working_dir";
const STOP_GRACE_SECONDS: i32 = 10;
const SERVICES_SHOWN_ON_FAILURE: usize = 3;

/// What to do with data that an earlier run left.
#[derive(Clone, Copy, PartialEq)]
pub enum OldData {
    /// Keep it if the topology is unchanged, and otherwise refuse to start.
    KeepIfCurrent,
    Keep,
    Delete,
}

/// The containers of one bundle folder, whether topo or plain Compose started them.
pub struct InPlace {
    pub engine: Engine,
    folder: PathBuf,
    project: String,
}

impl InPlace {
    pub fn new(engine: Engine, folder: &Path) -> Self {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        // Compose's own default, so that its commands in the folder see what topo started.
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).collect();
        let project =
            Some(name.trim_start_matches(['-', '_'])).filter(|name| !name.is_empty()).unwrap_or("topo").to_owned();
        Self { engine, folder, project }
    }

    pub async fn containers(&self) -> Result<Vec<Container>> {
        let mut containers = self.engine.containers(&self.labels()).await?;
        containers.retain(|container| self.owns(container));
        Ok(containers)
    }

    /// Returns how long the containers took to become ready.
    pub async fn up(
        &self,
        build: &Build,
        old_data: OldData,
        timeout: Duration,
        workspace: &Workspace,
    ) -> Result<Duration> {
        let name = &build.plan.name;
        if old_data == OldData::KeepIfCurrent && BundleFolder::open(&self.folder)?.has_stale_data(&build.bundle) {
            return Err(Error::input(format!("{name} changed since its data was written, so it was not started"))
                .help("add --fresh to delete the data, or --keep-data to start on it anyway"));
        }
        let file = self.folder.join(build.compose_extension.file_name());
        let project =
            Project { engine: self.engine.clone(), compose: Compose::find().await?, name: self.project.clone(), file };
        self.check_room(build).await?;
        project.provide_images(build, workspace).await?;
        if old_data == OldData::Delete {
            self.down().await?;
            self.delete_data(workspace).await?;
        }
        BundleFolder::open(&self.folder)?.adopt_data(&build.bundle)?;

        let step = workspace.progress.begin(&format!("Starting {name}"), None);
        let started = Instant::now();
        let Some(NotReady { mut reason, services }) = project.start(started + timeout, &*step).await? else {
            return Ok(started.elapsed());
        };
        let failed = self.containers().await?.into_iter().filter(|container| services.contains(&container.service));
        for container in failed.take(SERVICES_SHOWN_ON_FAILURE) {
            reason +=
                &logs::last_lines_of_files(&container.service, &self.folder.join("logs").join(&container.service));
            reason += &logs::last_lines_of_output(&self.engine, &container).await?;
        }
        Err(Error::failed(reason)
            .help(format!("the containers are still there; see `topo logs {name}` and `topo down {name}`")))
    }

    /// Returns how many containers were removed.
    pub async fn down(&self) -> Result<usize> {
        let containers = self.engine.containers(&self.labels()).await?;
        if !containers.iter().all(|container| self.owns(container)) {
            return Ok(0);
        }
        self.engine.stop(&containers, STOP_GRACE_SECONDS).await?;
        self.engine.remove_containers(&self.labels()).await
    }

    /// Empties the folders that containers filled, and removes the project's volumes.
    pub async fn delete_data(&self, workspace: &Workspace) -> Result<()> {
        if self.engine.containers(&self.labels()).await?.is_empty() {
            self.engine.remove_volumes(&self.labels()).await?;
        }
        if !self.folder.exists() {
            return Ok(());
        }
        let used: Vec<_> =
            BundleFolder::open(&self.folder)?.used_state_folders().map(|name| self.folder.join(name)).collect();
        remove_folders(&self.engine, &used, workspace).await?;
        used.iter().try_for_each(|folder| Entry::FOLDER.write(folder))
    }

    /// Container names, subnets and project names are all global to the engine.
    async fn check_room(&self, build: &Build) -> Result<()> {
        let names: HashSet<_> = build
            .plan
            .services
            .iter()
            .filter_map(|service| service.definition.get("container_name")?.as_str())
            .collect();
        let in_the_way = self.engine.containers(&Labels::default()).await?.into_iter().find(|container| {
            let is_same_project = container.labels.get(PROJECT_LABEL) == Some(&self.project);
            !self.owns(container) && (is_same_project || names.contains(container.name.as_str()))
        });
        if let Some(container) = in_the_way {
            let (origin, help) = match container.labels.get(FOLDER_LABEL).map(|folder| shown(Path::new(folder))) {
                Some(folder) => (format!(", started from {folder},"), format!("run `docker compose down` in {folder}")),
                None => (String::new(), "remove or rename it".to_owned()),
            };
            return Err(
                Error::environment(format!("the container {}{origin} is in the way", container.name)).help(help)
            );
        }
        let Some(subnet) = build.plan.subnet else { return Ok(()) };
        let networks = self.engine.networks(&Labels::default()).await?;
        match networks
            .iter()
            .find(|network| network.overlaps(&subnet) && network.project.as_ref() != Some(&self.project))
        {
            Some(network) => Err(Error::environment(format!("the network {} already uses {subnet}", network.name))
                .help("stop what runs there, or give this topology another network.subnet")),
            None => Ok(()),
        }
    }

    fn labels(&self) -> Labels {
        Labels::default().with(PROJECT_LABEL, &self.project)
    }

    fn owns(&self, container: &Container) -> bool {
        let folder = container.labels.get(FOLDER_LABEL).map(Path::new);
        container.labels.get(PROJECT_LABEL) == Some(&self.project)
            && folder.is_some_and(|folder| {
                folder == self.folder || folder.canonicalize().is_ok_and(|real| real == self.folder)
            })
    }
}

/// Removes folders even if containers filled them as root and the user is not root.
pub(super) async fn remove_folders(engine: &Engine, folders: &[PathBuf], workspace: &Workspace) -> Result<()> {
    let stubborn: Vec<PathBuf> =
        folders.iter().filter(|folder| std::fs::remove_dir_all(folder).is_err() && folder.exists()).cloned().collect();
    if stubborn.is_empty() {
        return Ok(());
    }
    let image = workspace.assembler().scratch_image("topo-empty", Tree::from_iter([("topo", Entry::FOLDER)]))?;
    let reference = format!("topo-empty:{}", image.content_tag());
    engine.load(&image, &reference, &workspace.store, &crate::progress::Silent).await?;
    for folder in stubborn {
        engine
            .remove_as_root(&folder, &reference)
            .await
            .map_err(|error| error.within(format_args!("cannot remove {}", shown(&folder))))?;
    }
    Ok(())
}
