//! Clusters that outlive the command that started them: by `up`, by plain Compose, or by a run with `--keep`.

mod command;
mod nodes;
mod sources;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use command::{CommandOptions, prepare_for_commands};
pub use nodes::NodeState;

use crate::backend::docker::engine::{Container, Engine, Labels};
use crate::backend::docker::{RUN_LABEL, leftovers, remove_folders};
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::build::{Wanted, Workspace};
use crate::record::folder::{self, EVENTS_FILE, KEPT_LINK, RESULTS_FILE};

pub const FOLDER_LABEL: &str = "com.docker.compose.project.working_dir";
const NUMBER_LABEL: &str = "com.docker.compose.container-number";

pub struct Standing {
    pub engine: Engine,
    /// Its topology's.
    pub name: String,
    /// The one that holds its compose file.
    pub folder: PathBuf,
    pub is_kept: bool,
    /// Each replica has a name of its own as its service, as it has in a run.
    pub containers: Vec<Container>,
}

/// Which clusters a command is about.
pub struct Scope {
    /// Each topology's name, with its bundle's folder.
    pub topologies: Vec<(String, PathBuf)>,
    only: Option<Only>,
}

enum Only {
    InPlace,
    /// The one that the run with this record kept.
    Run(PathBuf),
}

impl Scope {
    /// `named` may also be a run's folder. Without it, this is what the command was typed in, or else the latest build.
    pub fn of_one(named: Option<Wanted>, workspace: &Workspace) -> Result<Self> {
        if let Some(record) = run_meant_by(named, workspace) {
            let name = record.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned();
            return Ok(Self { topologies: vec![(name, record.clone())], only: Some(Only::Run(record)) });
        }
        let wanted = named.unwrap_or(Wanted::unnamed(&workspace.catalog));
        Ok(Self {
            topologies: vec![workspace.locate(wanted)?],
            only: workspace.bundle_named(wanted).map(|_| Only::InPlace),
        })
    }

    /// The same, but where nothing tells which topology is meant, it is all of the working folder's.
    pub fn of_any(named: Option<Wanted>, workspace: &Workspace) -> Result<Self> {
        if named.is_none() && workspace.catalog.enclosing_setup().is_none() && run_meant_by(None, workspace).is_none() {
            return Ok(Self { topologies: workspace.locate_all(), only: None });
        }
        Self::of_one(named, workspace)
    }

    /// The bundle's folder, if the scope is one topology's and takes in what `up` started.
    pub fn bundle(&self) -> Option<&Path> {
        self.topologies.first().filter(|_| !matches!(self.only, Some(Only::Run(_)))).map(|(_, bundle)| bundle.as_path())
    }

    /// Newest first.
    pub async fn find(&self, engine: &Engine, workspace: &Workspace) -> Result<Vec<Standing>> {
        let mut by_folder: BTreeMap<PathBuf, Vec<Container>> = BTreeMap::new();
        for container in engine.containers(&Labels::default()).await? {
            if let Some(folder) = container.labels.get(FOLDER_LABEL) {
                by_folder.entry(real(folder.as_ref())).or_default().push(container);
            }
        }
        let mut found = Vec::new();
        for (folder, containers) in by_folder {
            let is_of_run = containers[0].labels.contains_key(RUN_LABEL);
            // A run that is still going has its folder, and has not marked it.
            let is_kept = is_of_run && (folder.join(KEPT_LINK).is_symlink() || !folder.exists());
            let owns = |(name, bundle): &&(String, PathBuf)| match &self.only {
                Some(Only::Run(record)) => is_kept && folder.starts_with(record),
                None if is_kept => folder.starts_with(real(&folder::of_runs(workspace.catalog.root(), name))),
                _ => !is_of_run && folder == real(bundle),
            };
            if let Some((name, _)) = self.topologies.iter().find(owns) {
                let (engine, name, containers) = (engine.clone(), name.clone(), with_replicas_named(containers));
                found.push(Standing { engine, name, folder, is_kept, containers });
            }
        }
        let age = |it: &Standing| (it.containers.iter().map(|container| container.created).max(), it.is_kept);
        found.sort_by_key(|standing| std::cmp::Reverse(age(standing)));
        Ok(found)
    }

    /// Says which it chose, if there was a choice.
    pub async fn newest(&self, engine: &Engine, workspace: &Workspace) -> Result<Option<Standing>> {
        let mut all = self.find(engine, workspace).await?.into_iter();
        let (newest, others) = (all.next(), Vec::from_iter(all.map(|other| other.argument())));
        if let Some(newest) = newest.as_ref().filter(|_| !others.is_empty()) {
            workspace.progress.note(&format!(
                "Using {}, the newest; also running: {}",
                newest.argument(),
                others.join(", ")
            ));
        }
        Ok(newest)
    }

    pub fn nothing_running(&self) -> Error {
        match (&self.only, &self.topologies[..]) {
            (Some(Only::Run(record)), _) => Error::input(format!("the run {} has no cluster", shown(record)))
                .help(format!("`topo replay {} --keep` keeps one if it fails", shown(record))),
            (_, [(name, _)]) => {
                Error::input(format!("{name} is not running")).help(format!("start it with `topo up {name}`"))
            }
            _ => Error::input("no topology of this folder is running").help("start one with `topo up NAME`"),
        }
    }
}

impl Standing {
    /// What names just this cluster on a command line.
    pub fn argument(&self) -> String {
        shown(self.folder.parent().filter(|_| self.is_kept).unwrap_or(&self.folder))
    }

    /// It has a folder for each service. A kept cluster's are as they were when its run ended.
    pub fn logs_folder(&self) -> PathBuf {
        self.folder.join(if self.is_kept { KEPT_LINK } else { "logs" })
    }

    /// By its service or its own name. Of a service with replicas, it is the one with this number.
    pub fn container(&self, name: &str, replica: usize) -> Result<&Container> {
        let numbered = format!("{name}-{replica}");
        let is_meant = |it: &&Container| it.service == numbered || (replica == 1 && it.name == name);
        let exact = self.containers.iter().find(|it| it.service == name && replica == 1);
        exact.or_else(|| self.containers.iter().find(is_meant)).ok_or_else(|| {
            let which = if replica == 1 { name } else { &numbered };
            Error::input(format!("{} has no service `{which}`", self.name))
                .suggest(name, self.containers.iter().map(|container| &container.service))
        })
    }

    /// For a kept cluster: removes it with its data. Its run's record stays.
    pub async fn remove(&self, workspace: &Workspace) -> Result<()> {
        if let Some(project) = self.containers[0].labels.get(RUN_LABEL) {
            leftovers::remove_run(project, &self.engine, &workspace.store).await?;
        }
        remove_folders(&self.engine, std::slice::from_ref(&self.folder), &workspace.assembler()).await
    }
}

fn run_meant_by(named: Option<Wanted>, workspace: &Workspace) -> Option<PathBuf> {
    let is_record = |folder: &&Path| folder.join(EVENTS_FILE).exists() && folder.join(RESULTS_FILE).exists();
    match named {
        Some(Wanted::Topology(argument)) => {
            Some(&*real(&workspace.catalog.named_path(argument))).filter(is_record).map(Path::to_owned)
        }
        Some(_) => None,
        None => real(&workspace.catalog.named_path(".")).ancestors().find(is_record).map(Path::to_owned),
    }
}

pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn with_replicas_named(containers: Vec<Container>) -> Vec<Container> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    containers.iter().for_each(|container| *counts.entry(container.service.clone()).or_default() += 1);
    let named = |container: Container| match container.labels.get(NUMBER_LABEL) {
        Some(number) if counts[&container.service] > 1 => {
            Container { service: format!("{}-{number}", container.service), ..container }
        }
        _ => container,
    };
    containers.into_iter().map(named).collect()
}
