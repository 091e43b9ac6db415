//! A cluster that exists only in memory, so that the runner's logic is tested in milliseconds.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::time::Duration;

use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep};

use super::{
    Action, Answer, Backend, Cluster, ClusterOptions, FileKind, Found, Health, LinkFault, NotReady, Observation,
    Program, Room, Status, Stream,
};
use crate::base::error::{Error, Result};
use crate::plan::Plan;
use crate::schedule::{DiskFault, FaultKind};

const TICK: Duration = Duration::from_millis(10);
const KILLED: i64 = 137;

/// What a program does: it takes some seconds, prints, and exits.
pub struct Reply(pub u64, pub &'static str, pub i64);

pub type Behaviour = fn(&FakeCluster, &str) -> Reply;

#[derive(Clone)]
pub struct Fake<'a> {
    pub plan: &'a Plan,
    /// Each by its node and its absolute path, with its text. A path below `/histories` or `/logs` is one of those.
    pub files: Vec<(&'static str, String, &'static str)>,
    /// What happens as the nodes start.
    pub on_start: fn(&FakeCluster),
    /// It gets the last part of the program's path.
    pub on_exec: Behaviour,
    /// What a node does when it is acted on, besides changing its status.
    pub on_act: fn(&FakeCluster, &str, Action),
    /// How long a node that was stopped takes to be healthy again.
    pub recovery: Duration,
    /// How long the engine takes over a node that it has killed.
    pub clearing_up: Duration,
    /// Whether the engine accepts faults and does nothing.
    pub ignores_faults: bool,
}

pub struct FakeCluster<'a> {
    fake: &'a Fake<'a>,
    nodes: RefCell<BTreeMap<String, FakeNode>>,
    observations: RefCell<VecDeque<Observation>>,
    /// What is yet to be printed, with when and by which node.
    lines_to_come: RefCell<Vec<(Instant, String, String)>>,
    printed: RefCell<Vec<(Instant, String, String)>>,
    /// For a test's own use: what the system has come to, and does not show.
    pub hidden_state: RefCell<BTreeSet<String>>,
    killed_marks: RefCell<BTreeSet<usize>>,
    is_observed: Cell<bool>,
}

#[derive(Clone, Copy)]
struct FakeNode {
    status: Status,
    exit_code: i64,
    healthy_from: Instant,
}

impl Backend for Fake<'_> {
    type Cluster<'a>
        = FakeCluster<'a>
    where
        Self: 'a;

    async fn check_faults(&self, _: &[FaultKind]) -> Result<()> {
        Ok(())
    }

    fn cluster(&self, _: &ClusterOptions) -> Result<FakeCluster<'_>> {
        let (nodes, observations, lines_to_come, printed, hidden_state, killed_marks) = Default::default();
        Ok(FakeCluster {
            fake: self,
            nodes,
            observations,
            lines_to_come,
            printed,
            hidden_state,
            killed_marks,
            is_observed: true.into(),
        })
    }
}

impl FakeCluster<'_> {
    pub fn report(&self, observation: Observation) {
        self.observations.borrow_mut().push_back(observation);
    }

    pub fn write_message(&self, node: &str, line: &str) {
        self.report(Observation::SdkLine { node: node.into(), line: line.into(), is_unfinished: false });
    }

    /// Unless the node is stopped first.
    pub fn print_after(&self, milliseconds: u64, node: &str, line: &str) {
        self.lines_to_come.borrow_mut().push((
            Instant::now() + Duration::from_millis(milliseconds),
            node.into(),
            line.into(),
        ));
    }

    pub fn forget_lines_of(&self, node: &str) {
        self.lines_to_come.borrow_mut().retain(|(_, by, _)| by != node);
    }

    /// Whether the node has printed this in the last so many milliseconds.
    pub fn has_printed(&self, node: &str, line: &str, milliseconds: u64) -> bool {
        let is_meant = |(at, by, text): &(Instant, String, String)| {
            by == node && text == line && at.elapsed().as_millis() <= milliseconds.into()
        };
        self.printed.borrow().iter().any(is_meant)
    }

    fn print_what_is_due(&self) {
        for (at, node, line) in self.lines_to_come.borrow_mut().extract_if(.., |(at, ..)| *at <= Instant::now()) {
            self.report(Observation::Output { node: node.clone(), piece: format!("time {line}\n").into() });
            self.printed.borrow_mut().push((at, node, line));
        }
    }

    pub fn start_node(&self, node: &str) {
        let delay = if self.nodes.borrow().contains_key(node) { self.fake.recovery } else { Duration::ZERO };
        let started = FakeNode { status: Status::Running, exit_code: 0, healthy_from: Instant::now() + delay };
        self.nodes.borrow_mut().insert(node.into(), started);
        self.report(Observation::Started { node: node.into() });
    }

    pub fn exit(&self, node: &str, code: i64) {
        self.change(node, |state| FakeNode { status: Status::Stopped, exit_code: code, ..state });
        self.forget_lines_of(node);
        self.report(Observation::Exited { node: node.into(), code });
    }

    fn change(&self, node: &str, change: impl Fn(FakeNode) -> FakeNode) {
        self.nodes.borrow_mut().entry(node.into()).and_modify(|state| *state = change(*state));
    }

    fn visit(&self, node: Option<&str>, folder: &str, mut visit: impl FnMut(Found) -> io::Result<()>) -> Result<()> {
        for (owner, path, text) in &self.fake.files {
            if let Some(below) = path.strip_prefix(folder).filter(|_| node.is_none_or(|node| node == *owner)) {
                let found = Found { path: below.into(), kind: FileKind::File, content: &mut text.as_bytes() };
                visit(found).map_err(|error| Error::environment(error.to_string()))?;
            }
        }
        Ok(())
    }
}

impl Cluster for FakeCluster<'_> {
    async fn create(&self) -> Result<()> {
        Ok(())
    }

    async fn start(&self) -> Result<Option<NotReady>> {
        for service in &self.fake.plan.services {
            self.start_node(&service.name);
        }
        (self.fake.on_start)(self);
        Ok(None)
    }

    async fn halt(&self) -> Result<()> {
        Ok(())
    }

    async fn remove(&self) -> Result<()> {
        Ok(())
    }

    async fn room(&self) -> Room {
        Room { clusters: 2, cores: 2 }
    }

    async fn observe(&self, observer: Sender<Observation>) -> Result<()> {
        loop {
            self.print_what_is_due();
            let next = self.observations.borrow_mut().pop_front();
            match next {
                Some(observation) => _ = observer.send(observation).await,
                None if self.is_observed.get() => sleep(TICK).await,
                None => return Ok(()),
            }
        }
    }

    async fn stop_observing(&self) -> Result<()> {
        self.is_observed.set(false);
        Ok(())
    }

    async fn answer(&self, _: &[Answer]) -> Result<()> {
        Ok(())
    }

    async fn status(&self, node: &str) -> Result<Status> {
        Ok(self.nodes.borrow()[node].status)
    }

    async fn health(&self, node: &str) -> Result<Health> {
        Ok(match self.nodes.borrow()[node] {
            FakeNode { status: Status::Stopped, exit_code, .. } => {
                Health::Exited { code: exit_code, out_of_memory: false }
            }
            FakeNode { healthy_from, .. } if Instant::now() < healthy_from => Health::Starting(String::new()),
            _ => Health::Ready,
        })
    }

    async fn exec(&self, node: &str, program: &Program, mut read: impl FnMut(Stream, &[u8])) -> Result<Option<i64>> {
        if self.status(node).await? != Status::Running {
            return Err(Error::environment(format!("{node} is not running")));
        }
        let Reply(seconds, printed, code) =
            (self.fake.on_exec)(self, program.words[0].rsplit('/').next().unwrap_or_default());
        read(Stream::Stdout, printed.as_bytes());
        let end = Instant::now() + Duration::from_secs(seconds);
        while Instant::now() < end {
            sleep(TICK).await;
            let is_killed = program.mark.is_some_and(|mark| self.killed_marks.borrow().contains(&mark));
            if is_killed || self.status(node).await? == Status::Stopped {
                return Ok(Some(KILLED));
            }
        }
        Ok(Some(code))
    }

    async fn kill_programs(&self, _: &str, marks: &[usize]) -> Result<()> {
        self.killed_marks.borrow_mut().extend(marks);
        Ok(())
    }

    async fn act(&self, node: &str, action: Action) -> Result<()> {
        match action {
            _ if self.fake.ignores_faults => {}
            Action::Start => self.start_node(node),
            Action::Stop => self.exit(node, 0),
            Action::Kill => self.exit(node, KILLED),
            Action::Pause => self.change(node, |state| FakeNode { status: Status::Paused, ..state }),
            Action::Resume => self.change(node, |state| FakeNode { status: Status::Running, ..state }),
            Action::CutPower if self.status(node).await? != Status::Stopped => self.exit(node, KILLED),
            Action::CutPower | Action::StallDisk(_) | Action::LimitCpu(_) | Action::MoveClock { .. } => {}
        }
        (self.fake.on_act)(self, node, action);
        if action == Action::Kill && !self.fake.clearing_up.is_zero() {
            sleep(self.fake.clearing_up).await;
        }
        Ok(())
    }

    async fn check_clock(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn set_links(&self, wanted: &[LinkFault]) -> Result<BTreeSet<usize>> {
        Ok(wanted.iter().map(|link| link.fault).filter(|_| !self.fake.ignores_faults).collect())
    }

    async fn prepare_links(&self, _: &[String]) -> Result<()> {
        Ok(())
    }

    async fn sync_disks(&self) -> Result<()> {
        Ok(())
    }

    async fn uses_disk(&self, _: &str) -> Result<bool> {
        Ok(!self.fake.ignores_faults)
    }

    async fn damage(&self, _: &str, _: &DiskFault) -> Result<Option<String>> {
        Ok((!self.fake.ignores_faults).then(|| "/data".into()))
    }

    async fn visit_files(&self, node: &str, path: &str, visit: impl FnMut(Found) -> io::Result<()>) -> Result<()> {
        self.visit(Some(node), path, visit)
    }

    async fn visit_log_files(&self, mut visit: impl FnMut(&str, Found) -> io::Result<()>) -> Result<()> {
        let mut nodes = self.fake.plan.services.iter().map(|service| service.name.as_str());
        nodes.try_for_each(|node| self.visit(Some(node), "/logs/", |found| visit(node, found)))
    }

    async fn visit_histories(&self, visit: impl FnMut(Found) -> io::Result<()>) -> Result<()> {
        self.visit(None, "/histories/", visit)
    }

    async fn read_output(&self, _: &str, _: Option<usize>, _: impl FnMut(&[u8]) -> io::Result<()>) -> Result<()> {
        Ok(())
    }
}
