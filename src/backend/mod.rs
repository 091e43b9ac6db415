//! A cluster in terms of nodes. A node is one service of the plan, and goes by that name.

pub mod docker;
#[cfg(test)]
pub mod fake;
mod output;

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

pub use output::{Output, Stream, whole_lines};
use tokio::sync::mpsc::Sender;

use crate::base::error::Result;
use crate::schedule::{DiskFault, FaultKind, NetworkFault};

/// Somewhere to run one build.
#[expect(async_fn_in_trait, reason = "a run stays on one task")]
pub trait Backend {
    type Cluster<'a>: Cluster
    where
        Self: 'a;

    /// Refuses kinds of fault that it can never inject.
    async fn check_faults(&self, kinds: &[FaultKind]) -> Result<()>;

    /// Nothing of it exists until [`Cluster::create`].
    fn cluster(&self, options: &ClusterOptions) -> Result<Self::Cluster<'_>>;
}

pub struct ClusterOptions<'a> {
    /// For files that last as long as the cluster does.
    pub folder: &'a Path,
    /// Of the random numbers that programs get from the SDK.
    pub seed: u64,
    /// A clock can be moved, or a point held, only in a program that was started with that in mind.
    pub moves_clocks: bool,
    pub holds_points: bool,
    /// Whether each node's data needs a disk of its own, which can be stalled and lose power.
    pub has_disks: bool,
    pub listening: Listening,
    /// Whether it may start while another of this process is running.
    pub has_company: bool,
}

/// What must be heard of a cluster as it happens, besides its output and its assertions.
#[derive(Clone, Default)]
pub struct Listening {
    /// Whether a fault may be waiting, so that nothing must be delayed.
    pub is_alert: bool,
    /// The lines of log files that hold any of these texts.
    pub lines: Vec<String>,
    pub coverage: bool,
}

/// How many clusters like one that is running the engine could run at once.
#[derive(Clone, Copy)]
pub struct Room {
    /// With no effect on each other but sharing the processors. It is at least 1.
    pub clusters: usize,
    pub cores: usize,
}

/// One timeline's own nodes, with fresh data.
#[expect(async_fn_in_trait, reason = "a run stays on one task")]
pub trait Cluster {
    async fn create(&self) -> Result<()>;
    /// Starts each node once its dependencies allow. Returns when all have started, or one never can.
    async fn start(&self) -> Result<Option<NotReady>>;
    /// Kills every node, and keeps what it wrote.
    async fn halt(&self) -> Result<()>;
    async fn remove(&self) -> Result<()>;
    async fn room(&self) -> Room;

    /// Sends all that has happened since `create`, and ends after [`Cluster::stop_observing`] with nothing unsent.
    async fn observe(&self, observer: Sender<Observation>) -> Result<()>;
    async fn stop_observing(&self) -> Result<()>;
    /// Lets go on a program that waits for topo.
    async fn answer(&self, answers: &[Answer]) -> Result<()>;

    async fn status(&self, node: &str) -> Result<Status>;
    /// Unlike `status`, this may run the node's healthcheck.
    async fn health(&self, node: &str) -> Result<Health>;

    /// Returns the program's exit code.
    async fn exec(&self, node: &str, program: &Program, read: impl FnMut(Stream, &[u8])) -> Result<Option<i64>>;
    /// Kills the programs that have these marks, and all that they started.
    async fn kill_programs(&self, node: &str, marks: &[usize]) -> Result<()>;

    async fn act(&self, node: &str, action: Action) -> Result<()>;
    /// Refuses unless the clock of every program of the node can be moved.
    async fn check_clock(&self, node: &str) -> Result<()>;
    /// Puts these in place, and lifts all others. Returns the faults that the kernel now shows.
    async fn set_links(&self, wanted: &[LinkFault]) -> Result<BTreeSet<usize>>;
    /// Does now whatever would make the next [`Cluster::set_links`] on these nodes slow.
    async fn prepare_links(&self, nodes: &[String]) -> Result<()>;
    /// Makes all that has been written so far survive a power loss.
    async fn sync_disks(&self) -> Result<()>;
    /// Whether the node has a disk of its own, and has kept a file there.
    async fn uses_disk(&self, node: &str) -> Result<bool>;
    /// Returns what it changed, in words, or `None` if there was nothing there to change.
    async fn damage(&self, node: &str, fault: &DiskFault) -> Result<Option<String>>;

    /// Visits `path` and all that is below it, even in a stopped node. A missing path has nothing to visit.
    async fn visit_files(&self, node: &str, path: &str, visit: impl FnMut(Found) -> io::Result<()>) -> Result<()>;
    /// Visits the files in every node's log folders, each with its node.
    async fn visit_log_files(&self, visit: impl FnMut(&str, Found) -> io::Result<()>) -> Result<()>;
    async fn visit_histories(&self, visit: impl FnMut(Found) -> io::Result<()>) -> Result<()>;
    /// All that the node has printed, or this many of its last lines. Each line starts with its time and a space.
    async fn read_output(
        &self,
        node: &str,
        tail: Option<usize>,
        read: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Running,
    Paused,
    Stopped,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    NotStarted,
    /// Not yet past its healthcheck, whose last output this holds.
    Starting(String),
    Unhealthy(String),
    /// Running, and healthy if it has a healthcheck.
    Ready,
    Exited {
        code: i64,
        out_of_memory: bool,
    },
    Removed,
}

impl Health {
    /// What is wrong with a node that should be ready.
    pub fn complaint(&self, node: &str) -> String {
        match self {
            Self::Exited { out_of_memory: true, .. } => format!("{node} ran out of memory"),
            Self::Exited { code, .. } => format!("{node} exited with code {code}"),
            Self::Unhealthy(said) if said.trim().is_empty() => format!("{node} is unhealthy"),
            Self::Unhealthy(said) => format!("{node} is unhealthy: {}", said.trim()),
            Self::NotStarted | Self::Starting(_) | Self::Ready => format!("{node} is not ready"),
            Self::Removed => format!("{node} was removed"),
        }
    }
}

/// Why a topology is not up, and whose logs will show more.
pub struct NotReady {
    pub reason: String,
    pub nodes: Vec<String>,
}

impl NotReady {
    /// `awaited` has each node with what its healthcheck last said.
    pub fn late(awaited: Vec<(String, String)>) -> Self {
        let checks = awaited.iter().filter(|(_, said)| !said.trim().is_empty()).take(3);
        let checks: String =
            checks.map(|(node, said)| format!("\n{node}'s healthcheck says: {}", said.trim())).collect();
        let nodes: Vec<String> = awaited.into_iter().map(|(node, _)| node).collect();
        Self { reason: format!("time ran out waiting for {}{checks}", short_list(&nodes)), nodes }
    }
}

fn short_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const MOST_LISTED: usize = 6;
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    match names.len().saturating_sub(MOST_LISTED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..MOST_LISTED].join(", ")),
    }
}

#[derive(Clone, Default)]
pub struct Program {
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// A number by which it can be killed.
    pub mark: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Start,
    /// Asks it to end, and kills it if it does not.
    Stop,
    Kill,
    Pause,
    Resume,
    /// Kills it if it is running, drops what it has not synced, and ends any stall.
    CutPower,
    /// Blocks its writes, or lets them go on. While they are blocked it can be neither paused nor stopped.
    StallDisk(bool),
    /// To this percentage of one core, or back to the node's own limit.
    LimitCpu(Option<u32>),
    MoveClock {
        milliseconds: i128,
    },
}

/// What one fault does to the packets that one node receives.
pub struct LinkFault {
    pub fault: usize,
    pub receiver: String,
    pub senders: BTreeSet<String>,
    pub effect: NetworkFault,
}

#[derive(Clone, Debug)]
pub enum Observation {
    Started {
        node: String,
    },
    Exited {
        node: String,
        code: i64,
    },
    OutOfMemory {
        node: String,
    },
    /// Some of what [`Cluster::read_output`] will give. A piece may come twice.
    Output {
        node: String,
        piece: bytes::Bytes,
    },
    /// A line of a log file that holds one of the plan's fatal texts.
    SuspectLine {
        node: String,
        line: String,
    },
    /// A line of a log file that holds a text that is listened for.
    AwaitedLine {
        node: String,
        line: String,
    },
    /// An instrumented program has taken these edges, which none in its node had taken before.
    Covered {
        node: String,
        edges: Vec<u32>,
    },
    /// `is_unfinished` if its writer was still at it when observing stopped.
    SdkLine {
        node: String,
        line: String,
        is_unfinished: bool,
    },
    SdkOutputLost {
        node: String,
        why: String,
    },
    /// A program asks for a time without faults.
    QuietRequest {
        token: String,
        length: Duration,
    },
    /// A thread has reached a point that is wanted.
    Arrival {
        token: String,
        node: String,
        point: String,
    },
}

pub enum Answer {
    /// To a request for quiet.
    FaultsStopped { token: String },
    /// To an arrival.
    GoOn { token: String, fails: bool },
    /// Whether threads that reach this point should ask.
    Wanted { node: String, point: String, is_wanted: bool },
}

/// A file, folder or link inside a node.
pub struct Found<'a> {
    /// Below the path that was asked for.
    pub path: String,
    pub kind: FileKind,
    pub content: &'a mut dyn Read,
}

#[derive(Debug, PartialEq)]
pub enum FileKind {
    File,
    Folder,
    Link(String),
    Other,
}
