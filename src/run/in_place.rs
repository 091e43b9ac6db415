//! Runs a bundle where it lies, exactly as `docker compose up` there would.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::standing::{FOLDER_LABEL, prepare_for_commands, real};
use crate::backend::NotReady;
use crate::backend::docker::engine::{Compose, Container, Engine, Labels, PROJECT_LABEL};
use crate::backend::docker::{Project, remove_folders};
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::base::tree::Entry;
use crate::base::yaml;
use crate::build::{Build, BundleFolder, Workspace};
use crate::bundle::LABEL;
use crate::record::logs;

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
    default_project: String,
}

impl InPlace {
    pub fn new(engine: Engine, folder: &Path) -> Self {
        let folder = real(folder);
        // Compose's own default, so that its commands in the folder see what topo started.
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).collect();
        let default_project =
            Some(name.trim_start_matches(['-', '_'])).filter(|name| !name.is_empty()).unwrap_or("topo").to_owned();
        Self { engine, folder, default_project }
    }

    pub async fn containers(&self) -> Result<Vec<Container>> {
        let mut containers = self.engine.containers(&Labels::default()).await?;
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
        let project_name = build.plan.setup.as_ref().and_then(|setup| setup.name.clone());
        let project_name = project_name.unwrap_or(self.default_project.clone());
        let file = self.folder.join(build.compose_extension.file_name());
        let compose = Compose::find().await?;
        let mut project = Project::new(&self.engine, &compose, &build.plan, project_name, file);
        let scratch = workspace.store.scratch_folder()?;
        if build.plan.is_hand_written() {
            project.files.push(write_labels(build, scratch.path())?);
        }
        self.check_room(build, &project.name).await?;
        workspace.provide_images(build, &self.engine).await?;
        prepare_for_commands(&build.plan, &self.engine, workspace).await;
        if old_data == OldData::Delete {
            self.down().await?;
            self.delete_data(workspace).await?;
        }
        BundleFolder::open(&self.folder)?.adopt_data(&build.bundle)?;

        let step = workspace.progress.begin(&format!("Starting {name}"), None);
        let started = Instant::now();
        let volumes_before = self.engine.volumes(&project.labels()).await?;
        let outcome = project.start_and_await_health(started + timeout, &*step).await;
        let created = &self.engine.volumes(&project.labels()).await? - &volumes_before;
        let mut folder = BundleFolder::open(&self.folder)?;
        folder.set_volumes(folder.volumes() | &created)?;
        let Some(NotReady { mut reason, nodes }) = outcome? else { return Ok(started.elapsed()) };
        let failed = self.containers().await?.into_iter().filter(|container| nodes.contains(&container.service));
        for container in failed.take(SERVICES_SHOWN_ON_FAILURE) {
            reason +=
                &logs::last_lines_of_files(&container.service, &self.folder.join("logs").join(&container.service));
            let output: Vec<_> =
                self.engine.output(&container, Some(logs::LINES_IN_AN_ERROR), false).try_collect().await?;
            reason +=
                &logs::excerpt(&format!("{}'s output", container.service), &String::from_utf8_lossy(&output.concat()));
        }
        Err(Error::failed(reason)
            .help(format!("the containers are still there; see `topo logs {name}` and `topo down {name}`")))
    }

    /// Returns how many containers were removed.
    pub async fn down(&self) -> Result<usize> {
        let mut removed = 0;
        for labels in self.own_projects().await? {
            self.engine.stop(&self.engine.containers(&labels).await?, STOP_GRACE_SECONDS).await?;
            removed += self.engine.remove_containers(&labels).await?;
        }
        Ok(removed)
    }

    /// The projects that belong to this folder alone. A compose file may give its own a name.
    async fn own_projects(&self) -> Result<Vec<Labels>> {
        let names: BTreeSet<String> = self
            .containers()
            .await?
            .into_iter()
            .filter_map(|mut container| container.labels.remove(PROJECT_LABEL))
            .collect();
        if names.is_empty() {
            // A start that failed early may have left only its network.
            let labels = Labels::default().with(PROJECT_LABEL, &self.default_project);
            let is_unused = self.engine.containers(&labels).await?.is_empty();
            return Ok(Vec::from_iter(is_unused.then(|| labels.with(LABEL, "network"))));
        }
        let mut projects = Vec::new();
        for labels in names.iter().map(|name| Labels::default().with(PROJECT_LABEL, name)) {
            if self.engine.containers(&labels).await?.iter().all(|container| self.owns(container)) {
                projects.push(labels);
            }
        }
        Ok(projects)
    }

    /// Empties the folders that containers filled, and removes the volumes that `up` created.
    pub async fn delete_data(&self, workspace: &Workspace) -> Result<()> {
        if !self.folder.exists() {
            return Ok(());
        }
        let mut folder = BundleFolder::open(&self.folder)?;
        self.engine.remove_volumes(folder.volumes()).await?;
        folder.set_volumes(BTreeSet::new())?;
        let used: Vec<_> = folder.used_state_folders().map(|name| self.folder.join(name)).collect();
        remove_folders(&self.engine, &used, &workspace.assembler()).await?;
        used.iter().try_for_each(|folder| Entry::FOLDER.write(folder))
    }

    /// Container names, subnets and project names are all global to the engine.
    async fn check_room(&self, build: &Build, project: &String) -> Result<()> {
        let names: HashSet<_> = build
            .plan
            .services
            .iter()
            .filter_map(|service| service.definition.get("container_name")?.as_str())
            .collect();
        let in_the_way = self.engine.containers(&Labels::default()).await?.into_iter().find(|container| {
            let is_same_project = container.labels.get(PROJECT_LABEL) == Some(project);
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
        match networks.iter().find(|network| network.overlaps(&subnet) && network.project.as_ref() != Some(project)) {
            Some(network) => Err(Error::environment(format!("the network {} already uses {subnet}", network.name))
                .help("stop what runs there, as with `topo down`, or give this topology another network.subnet")),
            None => Ok(()),
        }
    }

    fn owns(&self, container: &Container) -> bool {
        let folder = container.labels.get(FOLDER_LABEL).map(Path::new);
        folder.is_some_and(|folder| {
            folder == self.folder || folder.canonicalize().is_ok_and(|found| found == self.folder)
        })
    }
}

/// A second compose file, which labels the containers without touching the user's own. The label
/// changes with any shipped file, so that Compose recreates the containers that mount it.
fn write_labels(build: &Build, folder: &Path) -> Result<PathBuf> {
    let labels = json!({"labels": {LABEL: build.config_image.image.content_tag()}});
    let services: Value = build.plan.services.iter().map(|service| (&service.name, labels.clone())).collect();
    let mut file = json!({"services": services});
    if let Some(version) = build.bundle.compose.get("version") {
        file["version"] = version.clone();
    }
    let path = folder.join("labels.yml");
    Entry::text(yaml::emit(&file)).write(&path).map(|()| path)
}
