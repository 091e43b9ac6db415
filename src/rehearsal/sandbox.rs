//! One run's own compose project, with fresh data on an internal network.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use ipnet::Ipv4Net;
use tokio::time::{Instant, sleep};

use super::isolation::{self, HISTORY_FOLDER, Instruments, Isolated, SHARED_FOLDER, Surroundings};
use super::journal::CommandRun;
use super::leftovers::Claim;
use super::startup::{self, NotReady, Project};
use super::{in_place, logs};
use crate::build::{Build, Workspace};
use crate::engine::{Container, Engine, Labels, Output, State};
use crate::error::{Context, Error, Result};
use crate::files::{self, shown};
use crate::progress::Progress;
use crate::tree::{Access, Entry, Tree};
use crate::yaml;

/// In the run record, for as long as the run lasts.
const WORK_FOLDER: &str = "sandbox";
const SUBNET_ATTEMPTS: usize = 5;

pub struct Sandbox {
    pub project: Project,
    /// The run record.
    folder: PathBuf,
    logs: PathBuf,
    has_timestamps: bool,
    isolated: Isolated,
    subnet: Option<Ipv4Net>,
    claim: Claim,
}

impl Sandbox {
    /// Nothing exists in the engine until [`Sandbox::create`]. `folder` is the run record, and `logs` a folder in it.
    pub async fn new(
        build: &Build,
        engine: Engine,
        (folder, logs): (&Path, &Path),
        instruments: Instruments,
        workspace: &Workspace,
    ) -> Result<Self> {
        let short_name: String = build.plan.name.chars().take(24).collect();
        let name = format!("topo-{short_name}{:08x}", fastrand::u32(..));
        let isolated = Self::isolate(build, &name, instruments, &engine, workspace)?;
        if !isolated.stand_ins.is_empty() {
            let replaced = Vec::from_iter(isolated.stand_ins.iter().cloned()).join(", ");
            workspace.progress.note(&format!("This run has empty volumes of its own in place of {replaced}"));
        }
        Project::provide_images(&engine, build, workspace).await?;
        let project =
            Project::new(engine, name, folder.join(WORK_FOLDER).join("docker-compose.yml"), &build.plan).await?;
        let claim = Claim::new(&project.name, &workspace.store)?;
        Ok(Self {
            project,
            folder: folder.into(),
            logs: logs.into(),
            has_timestamps: instruments != Instruments::None,
            isolated,
            subnet: build.plan.subnet,
            claim,
        })
    }

    /// Refuses, before anything is made for a run, a build that would reach outside its sandbox.
    pub fn check(build: &Build, engine: &Engine, workspace: &Workspace) -> Result<()> {
        Self::isolate(build, "", Instruments::None, engine, workspace).map(drop)
    }

    fn isolate(
        build: &Build,
        run: &str,
        instruments: Instruments,
        engine: &Engine,
        workspace: &Workspace,
    ) -> Result<Isolated> {
        let (product, allowed) = (engine.identity.product, &workspace.settings.allow_host);
        isolation::isolate(build, &Surroundings { run, instruments, product, allowed })
    }

    /// Starts everything, and waits for health and then for `setup_complete`.
    pub async fn start(&self, timeout: Duration, progress: &dyn Progress) -> Result<Option<NotReady>> {
        let step = progress.begin("Starting the topology", None);
        let deadline = Instant::now() + timeout;
        if let Some(not_ready) = self.project.start(deadline, &*step).await? {
            return Ok(Some(not_ready));
        }
        step.set_status("waiting for setup_complete");
        while !self.sdk_events().await?.iter().any(|event| event.is_setup_complete()) {
            if let Some(stopped) = self.stopped_service().await? {
                return Ok(Some(stopped));
            }
            if Instant::now() >= deadline {
                let reason =
                    "every container is up, but none emitted setup_complete, so Antithesis would never start testing";
                return Ok(Some(NotReady { reason: reason.into(), services: vec![crate::topology::WORKLOAD.into()] }));
            }
            sleep(Duration::from_millis(500)).await;
        }
        Ok(None)
    }

    /// The first container that should be running and is not.
    pub async fn stopped_service(&self) -> Result<Option<NotReady>> {
        for container in self.project.containers().await? {
            let state = self.project.engine.state(&container).await?;
            if matches!(state, None | Some(State::Exited { .. })) && !self.project.has_finished(&container, &state) {
                return Ok(Some(NotReady {
                    reason: startup::failure(&container, state),
                    services: vec![container.service],
                }));
            }
        }
        Ok(None)
    }

    pub async fn create(&self, progress: &dyn Progress) -> Result<()> {
        self.isolated.files.write(&self.folder.join(WORK_FOLDER))?;
        for attempt in 1..=SUBNET_ATTEMPTS {
            let mut compose = self.isolated.compose.clone();
            if let Some((from, to)) = self.subnet_move().await? {
                progress.note(&format!("{from} is in use, so this run takes {to}"));
                isolation::move_subnet(&mut compose, from, to);
            }
            isolation::pin_names(&mut compose);
            files::write_atomically(&self.project.files[0], yaml::emit(&compose).as_bytes(), 0o644)?;
            match self.project.compose(&["up", "--no-start", "--no-build"]).await {
                // Another run took the subnet between our look and our request.
                Err(error) if error.message.contains("overlap") && attempt < SUBNET_ATTEMPTS => {}
                created => {
                    created?;
                    break;
                }
            }
        }
        // Containers may run as any user, and SDKs do not create their output folder.
        let containers = self.project.containers().await?;
        let folders: Tree = containers
            .iter()
            .map(|container| format!("sdk/{}", container.service))
            .chain([crate::tree::split(HISTORY_FOLDER).1.to_owned()])
            .map(|folder| (folder, Entry::Folder(Access::SHARED)))
            .collect();
        let any = containers.first().ok_or_else(|| Error::input("Compose created no container"))?;
        self.project.engine.upload(&any.id, SHARED_FOLDER, &folders).await
    }

    /// The plan's subnet and a free one of its size, if the first is taken.
    async fn subnet_move(&self) -> Result<Option<(Ipv4Net, Ipv4Net)>> {
        let Some(wanted) = self.subnet else { return Ok(None) };
        let networks = self.project.engine.networks(&Labels::default()).await?;
        let user_of = |subnet: &Ipv4Net| networks.iter().find(|network| network.overlaps(subnet));
        let Some(user) = user_of(&wanted) else { return Ok(None) };
        let taken = |why: &str| {
            Error::environment(format!("the network {} already uses {wanted}, and {why}", user.name))
                .help("stop what runs there first; `topo clean` removes what a killed run left")
        };
        if isolation::depends_on_subnet(&self.isolated, wanted) {
            return Err(taken("this run cannot move, because its files spell out addresses"));
        }
        let spare = Ipv4Net::new_assert([10, 208, 0, 0].into(), 12).subnets(wanted.prefix_len());
        let free: Vec<_> = spare.into_iter().flatten().filter(|subnet| user_of(subnet).is_none()).take(256).collect();
        fastrand::choice(free)
            .map(|free| Some((wanted, free)))
            .ok_or_else(|| taken("no other subnet of that size is free"))
    }

    /// Copies every container's output and log files to `logs/<service>/` in the record.
    pub async fn save_logs(&self) -> Result<()> {
        let engine = &self.project.engine;
        let save = async |container: &Container| {
            let folder = self.logs.join(&container.service);
            files::create_folder(&folder)?;
            let path = folder.join("output.log");
            let mut file = File::create(&path).or_environment(shown(&path))?;
            let mut chunks = std::pin::pin!(engine.whole_output(container, self.has_timestamps));
            while let Some(chunk) = chunks.try_next().await? {
                file.write_all(&chunk).or_environment(shown(&path))?;
            }
            for mount in self.log_folders(&container.service) {
                engine.download(&container.id, mount, &folder).await?;
            }
            Ok::<_, Error>(())
        };
        try_join_all(self.project.containers().await?.iter().map(save)).await.map(drop)
    }

    /// Where a service's container has its log files.
    pub fn log_folders(&self, service: &str) -> impl Iterator<Item = &str> {
        self.isolated.log_mounts.iter().filter(move |(owner, _)| owner == service).map(|(_, folder)| folder.as_str())
    }

    /// Adds what a test command printed to its service's logs.
    pub fn log_command(&self, run: &CommandRun, output: &Output) -> Result<()> {
        let folder = self.logs.join(&run.service);
        files::create_folder(&folder)?;
        let (path, now) =
            (folder.join(logs::COMMANDS_LOG), humantime::format_rfc3339_millis(std::time::SystemTime::now()));
        let printed: String = (output.stdout() + &output.stderr())
            .lines()
            .filter(|line| !line.is_empty())
            .map(|line| format!("  {line}\n"))
            .collect();
        let entry = format!("{now} {} after {:.1} s: {:?}\n{printed}", run.name, run.end - run.start, run.outcome);
        File::options()
            .create(true)
            .append(true)
            .open(&path)
            .and_then(|mut file| file.write_all(entry.as_bytes()))
            .or_environment(shown(&path))
    }

    /// The reason, followed by the last lines of the logs that [`Sandbox::save_logs`] saved.
    pub fn explain(&self, not_ready: NotReady) -> String {
        let tails =
            not_ready.services.iter().take(3).map(|name| logs::last_lines_of_files(name, &self.logs.join(name)));
        not_ready.reason.clone() + &tails.collect::<String>()
    }

    pub async fn remove(&self, workspace: &Workspace) -> Result<()> {
        let _step = workspace.progress.begin("Removing the topology", None);
        self.claim.remove(&self.project.engine).await?;
        in_place::remove_folders(&self.project.engine, &[self.folder.join(WORK_FOLDER)], workspace).await
    }
}
