//! One timeline's own compose project, with fresh data on an internal network.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use futures_util::TryStreamExt;
use futures_util::future::{join_all, try_join_all};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::sync::mpsc::Sender;

use super::collector::LOGS_FOLDER;
use super::disks::{self, Disks, Request};
use super::engine::{Container, CpuLimit, Engine, Exec, Sharing};
use super::helper::Helper;
use super::isolation::{HISTORY_FOLDER, Instruments, Isolated, LEASED_FOLDER, TOOLS_FOLDER};
use super::leftovers::Claim;
use super::links::LinkAgent;
use super::{Docker, Project, remove_folders};
use crate::backend::{
    Action, Answer, Cluster, ClusterOptions, FileKind, Found, Health, LinkFault, Listening, NotReady, Observation,
    Program, Room, Status, Stream,
};
use crate::base::error::{Context, Error, Result};
use crate::schedule::DiskFault;

const STOP_GRACE_SECONDS: i32 = 60;
/// A command's processes are found by this.
pub const MARK_VARIABLE: &str = "TOPO_COMMAND";
/// Of a node's leased paths, those for commands. Two that start in one instant must not open the same.
const COMMAND_SLOTS: Range<usize> = 32..48;
/// The share of the engine's memory that clusters may start with. The rest is for them to grow in.
const MOST_MEMORY_PERCENT: u64 = 50;

pub struct Sandbox<'a> {
    pub(super) docker: &'a Docker<'a>,
    pub(super) project: Project<'a>,
    pub(super) isolated: Isolated,
    pub(super) instruments: Instruments,
    pub(super) seed: u64,
    pub(super) has_company: bool,
    /// It holds the compose file.
    pub(super) folder: PathBuf,
    pub(super) helper: Helper,
    /// These two are there once it has been created.
    pub(super) nodes: OnceCell<BTreeMap<String, Node>>,
    pub(super) collector: OnceCell<Container>,
    pub(super) listening: Listening,
    has_disks: bool,
    pub(super) disks: OnceCell<Disks>,
    /// The nodes whose disks are stalled, and those that the engine has sent a signal.
    pub(super) stalled: RefCell<BTreeSet<String>>,
    pub(super) signalled: RefCell<BTreeSet<String>>,
    claim: Claim,
}

pub(super) struct Node {
    pub container: Container,
    pub user: String,
    /// Its own `LD_PRELOAD`.
    preloaded: Option<String>,
    /// What it had before it was first throttled.
    pub own_cpu_limit: OnceCell<CpuLimit>,
    pub link_agent: Mutex<Option<LinkAgent>>,
}

impl<'a> Sandbox<'a> {
    pub(super) fn new(docker: &'a Docker, options: &ClusterOptions, instruments: Instruments) -> Result<Self> {
        let short_name: String = docker.plan.name.chars().take(24).collect();
        let name = format!("topo-{short_name}{:08x}", fastrand::u32(..));
        let file = options.folder.join("docker-compose.yml");
        let mut project = Project::new(&docker.engine, &docker.compose, docker.plan, name.clone(), file);
        project.checks.is_eager = true;
        Ok(Self {
            docker,
            isolated: docker.isolate(&name, instruments)?,
            instruments,
            seed: options.seed,
            has_company: options.has_company,
            folder: options.folder.into(),
            helper: Helper::new(docker.engine.clone(), docker.helper_image.clone(), &name),
            nodes: OnceCell::new(),
            collector: OnceCell::new(),
            listening: options.listening.clone(),
            has_disks: options.has_disks,
            disks: OnceCell::new(),
            stalled: RefCell::default(),
            signalled: RefCell::default(),
            claim: Claim::new(&name, docker.assembler.store)?,
            project,
        })
    }

    pub(super) fn engine(&self) -> &Engine {
        self.project.engine
    }

    pub(super) fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.nodes.get().into_iter().flat_map(BTreeMap::values).map(|node| &node.container)
    }

    /// There is none until the sandbox has been created.
    pub(super) fn node(&self, name: &str) -> Result<&Node> {
        let found = self.nodes.get().and_then(|nodes| nodes.get(name));
        found.ok_or_else(|| Error::input(format!("{name} has no container")))
    }

    pub(super) fn container(&self, node: &str) -> Result<&Container> {
        Ok(&self.node(node)?.container)
    }

    pub(super) fn collector(&self) -> Result<&Container> {
        self.collector.get().ok_or_else(|| Error::environment("the collector has not started"))
    }

    async fn find_nodes(&self) -> Result<BTreeMap<String, Node>> {
        let mut nodes = BTreeMap::new();
        for container in self.project.containers().await? {
            let defaults = self.engine().defaults(&container).await?;
            let (preloaded, user) = (defaults.variable("LD_PRELOAD").map(str::to_owned), defaults.user);
            let (own_cpu_limit, link_agent) = Default::default();
            nodes.insert(container.service.clone(), Node { container, user, preloaded, own_cpu_limit, link_agent });
        }
        Ok(nodes)
    }

    fn variables(&self, node: &str, program: &Program) -> Vec<String> {
        let mut variables: BTreeMap<&str, String> =
            program.variables.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
        if let Some(mark) = program.mark {
            variables.insert(MARK_VARIABLE, self.mark(mark));
            let slot = COMMAND_SLOTS.start + mark % COMMAND_SLOTS.len();
            variables.entry("ANTITHESIS_SDK_LOCAL_OUTPUT").or_insert(format!("{LEASED_FOLDER}/{node}+{slot}"));
        }
        if program.mark.is_some() && self.instruments.has_libraries {
            let own = variables.remove("LD_PRELOAD").or_else(|| self.nodes.get()?.get(node)?.preloaded.clone());
            let libraries = own.into_iter().chain([format!("{TOOLS_FOLDER}/topo_open.so")]);
            variables.insert("LD_PRELOAD", Vec::from_iter(libraries).join(":"));
        }
        variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
    }

    fn mark(&self, number: usize) -> String {
        format!("{}-{number}", self.project.name)
    }
}

impl Cluster for Sandbox<'_> {
    async fn create(&self) -> Result<()> {
        self.isolated.files.write(&self.folder)?;
        let mut compose = self.isolated.compose.clone();
        if self.has_disks {
            self.make_disks(&mut compose).await?;
        }
        self.create_containers(&compose).await?;
        let nodes = self.find_nodes().await?;
        let collector = self.start_collector(self.nodes.get_or_init(|| nodes)).await?;
        self.collector.get_or_init(|| collector);
        Ok(())
    }

    async fn start(&self) -> Result<Option<NotReady>> {
        self.project.start().await
    }

    async fn halt(&self) -> Result<()> {
        if self.ask_disks(Request::Thaw, None).await.is_err() {
            disks::release(&self.project.name, self.engine()).await?;
        }
        let halt = async |container: &Container| {
            self.engine().kill_unless_stopped(container).await?;
            self.remove_link_agent(&container.service).await
        };
        try_join_all(self.all_containers().map(halt)).await.map(drop)
    }

    async fn remove(&self) -> Result<()> {
        self.claim.remove(self.engine()).await?;
        remove_folders(self.engine(), std::slice::from_ref(&self.folder), &self.docker.assembler).await
    }

    async fn room(&self) -> Room {
        let (memory, cores) = self.engine().memory_and_cores().await.unwrap_or((0, 1));
        // What two clusters may both reach on the host, they would share.
        if !self.docker.allowed.is_empty() || !self.can_move() {
            return Room { clusters: 1, cores };
        }
        let used = join_all(self.all_containers().map(|container| self.engine().memory_in_use(container))).await;
        // One that has exited has no figure.
        let fitting = (memory / 100 * MOST_MEMORY_PERCENT).checked_div(used.into_iter().flatten().sum());
        Room { clusters: fitting.unwrap_or(1).max(1) as usize, cores }
    }

    async fn observe(&self, observer: Sender<Observation>) -> Result<()> {
        self.report_foreign_libraries(&observer).await?;
        tokio::select! {
            ended = self.listen_to_collector(&observer) => ended,
            ended = self.watch_containers(&observer) => ended,
        }
    }

    async fn stop_observing(&self) -> Result<()> {
        self.engine().stop(std::slice::from_ref(self.collector()?), STOP_GRACE_SECONDS).await
    }

    async fn answer(&self, answers: &[Answer]) -> Result<()> {
        self.publish(answers).await
    }

    async fn status(&self, node: &str) -> Result<Status> {
        self.engine().status(self.container(node)?).await
    }

    async fn health(&self, node: &str) -> Result<Health> {
        self.project.health(self.container(node)?).await
    }

    async fn exec(&self, node: &str, program: &Program, read: impl FnMut(Stream, &[u8])) -> Result<Option<i64>> {
        let exec = Exec { words: program.words.clone(), variables: self.variables(node, program), ..Exec::default() };
        self.engine().exec(self.container(node)?, exec, read).await
    }

    /// Docker cannot end a program that it started, so a helper does it.
    async fn kill_programs(&self, node: &str, marks: &[usize]) -> Result<()> {
        let markers: Vec<String> = marks.iter().map(|mark| format!("{MARK_VARIABLE}={}", self.mark(*mark))).collect();
        let job = json!({"do": "kill_commands", "markers": markers});
        self.helper.run(&job, Sharing::Processes(self.container(node)?)).await.map(drop)
    }

    async fn act(&self, node: &str, action: Action) -> Result<()> {
        self.act_on(self.container(node)?, action).await
    }

    async fn check_clock(&self, node: &str) -> Result<()> {
        self.helper.run(&json!({"do": "check_clock"}), Sharing::Processes(self.container(node)?)).await.map(drop)
    }

    async fn set_links(&self, wanted: &[LinkFault]) -> Result<BTreeSet<usize>> {
        self.settle_links(wanted).await
    }

    async fn prepare_links(&self, nodes: &[String]) -> Result<()> {
        self.start_link_agents(nodes).await
    }

    async fn sync_disks(&self) -> Result<()> {
        self.ask_disks(Request::Sync, None).await.map(drop)
    }

    async fn uses_disk(&self, node: &str) -> Result<bool> {
        self.ask_disks(Request::IsUsed, Some(node)).await
    }

    async fn damage(&self, node: &str, fault: &DiskFault) -> Result<Option<String>> {
        self.damage_volumes(self.container(node)?, fault).await
    }

    async fn visit_files(&self, node: &str, path: &str, visit: impl FnMut(Found) -> io::Result<()>) -> Result<()> {
        let Ok(container) = self.container(node) else { return Ok(()) };
        self.engine().visit(&container.id, path, visit).await
    }

    async fn visit_log_files(&self, mut visit: impl FnMut(&str, Found) -> io::Result<()>) -> Result<()> {
        let mut visit_file =
            |node: &str, found: Found| if found.kind == FileKind::File { visit(node, found) } else { Ok(()) };
        for mount in self.isolated.log_mounts.iter().filter(|mount| mount.volume.is_none()) {
            self.visit_files(&mount.service, &mount.folder, |found| visit_file(&mount.service, found)).await?;
        }
        // The collector has all the volumes, and one copy from it costs no more than one from a node.
        let from_volume = |found: Found| match found.path.splitn(3, '/').collect::<Vec<_>>()[..] {
            [node, _, path] => visit_file(node, Found { path: path.into(), kind: found.kind, content: found.content }),
            _ => Ok(()),
        };
        self.engine().visit(&self.collector()?.id, LOGS_FOLDER, from_volume).await
    }

    async fn visit_histories(&self, visit: impl FnMut(Found) -> io::Result<()>) -> Result<()> {
        self.engine().visit(&self.collector()?.id, HISTORY_FOLDER, visit).await
    }

    async fn read_output(
        &self,
        node: &str,
        tail: Option<usize>,
        mut read: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<()> {
        let Ok(container) = self.container(node) else { return Ok(()) };
        let mut pieces = std::pin::pin!(self.engine().stamped_output(container, tail, None));
        while let Some(piece) = pieces.try_next().await? {
            read(&piece).or_environment(format_args!("cannot keep the output of {node}"))?;
        }
        Ok(())
    }
}
