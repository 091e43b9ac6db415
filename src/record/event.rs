//! What a run saw, in the order that it saw it. An event states a fact, and the judge says what it means.

use serde::{Deserialize, Serialize};

use super::{CheckedHistory, CheckedTrace, Divergence, Outcome};
use crate::base::duration::Period;
use crate::build::ImageSummary;
use crate::plan::TestCommand;
use crate::schedule::{FaultKind, Pace};

/// One line of `events.jsonl`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// From 0, so that a lost line shows.
    pub position: u64,
    /// Since the run began.
    pub seconds: f64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted(Header),
    /// How many steps each timeline has.
    Scheduled {
        steps: Vec<usize>,
    },
    /// The run could not go on.
    Abandoned {
        reason: String,
    },
    RunEnded,

    /// What follows belongs to this timeline, up to the next.
    TimelineStarted,
    StartFailed {
        service: String,
        reason: String,
    },
    /// Every node has been started, and one has emitted `setup_complete`.
    TestingStarted,
    /// `left_out` are in templates that this run was not asked for.
    CommandsFound {
        commands: Vec<TestCommand>,
        left_out: Vec<TestCommand>,
    },
    TimelineNamed {
        name: String,
    },
    StepTaken,
    TimelineEnded,

    /// Each of these has to start. With `must_end`, it also has to run to its end.
    CommandsWanted {
        names: Vec<String>,
        must_end: bool,
    },
    CommandStarted {
        name: String,
        service: String,
    },
    CommandEnded(CommandEnd),
    /// This service's own process does the template's work.
    WorkerNamed {
        service: String,
    },

    /// `fault` counts the timeline's faults, from 0.
    FaultBegan {
        fault: usize,
        id: Option<String>,
        kind: FaultKind,
        description: String,
        services: Vec<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_optional: bool,
    },
    /// The next fault's trigger has fired.
    Triggered {
        service: String,
        cause: String,
    },
    /// Why it may have had no effect.
    FaultMissed {
        fault: usize,
        why: String,
    },
    /// The engine or the kernel shows it in place.
    FaultConfirmed {
        fault: usize,
        detail: String,
    },
    FaultHealed {
        fault: usize,
    },
    FaultSkipped {
        id: Option<String>,
        kind: FaultKind,
        description: String,
        reason: SkipReason,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_optional: bool,
    },

    NodeStarted {
        service: String,
    },
    /// Its next exit is topo's doing.
    NodeStopping {
        service: String,
    },
    /// It did not stop after all.
    NodeSpared {
        service: String,
    },
    NodeDamaged {
        service: String,
    },
    NodeExited {
        service: String,
        code: i64,
    },
    OutOfMemory {
        service: String,
    },

    RoleChanged {
        service: String,
        role: String,
    },
    /// It ended, and has shown no role in this timeline.
    RoleProbeFailed {
        said: String,
    },
    /// A probe could not be run at all.
    ProbeBroken {
        probe: String,
        said: String,
    },
    StateMatched,
    StateDiffered {
        service: String,
        detail: String,
        divergence: Divergence,
    },
    /// This long after the last fault was healed. It is checked again at the end.
    Recovered {
        after_seconds: f64,
    },
    RecoveryChecked {
        trouble: Option<Trouble>,
    },

    SetupCompleted {
        service: String,
    },
    Asserted(Assertion),
    /// `is_cut_short` if it is the start of a message, and `is_unfinished` if its writer was still at it.
    MessageUnreadable {
        service: String,
        text: String,
        is_cut_short: bool,
        is_unfinished: bool,
    },
    MessagesLost {
        service: String,
        why: String,
    },
    CatalogUnreadable {
        service: String,
        why: String,
    },
    /// Everything that was written has been read, and this many of the timeline's events are assertions.
    MessagesRead {
        assertions: u64,
    },

    FatalLine(FatalLine),
    LogsRead {
        service: String,
        fatal_lines: usize,
    },
    HistoriesFound {
        count: usize,
    },
    /// It looks like a history, and its name does not make it one.
    HistoryMisnamed {
        file: String,
    },
    HistoryLineUnreadable {
        history: String,
        line: usize,
        is_cut_short: bool,
    },
    HistoryChecked(Box<CheckedHistory>),
    TracesFound {
        count: usize,
    },
    TraceChecked(Box<CheckedTrace>),
}

/// All that the judge needs to know of the topology, and of what was asked.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Header {
    pub version: u64,
    pub mode: Mode,
    pub topology: String,
    pub seed: u64,
    /// Of random faults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pace: Option<Pace>,
    pub images: Vec<ImageSummary>,
    pub started_at: String,
    pub services: Vec<String>,
    /// The services for which ending with code 0 is no failure.
    pub jobs: Vec<String>,
    pub role_names: Vec<String>,
    pub has_role_probe: bool,
    pub wants_faults: bool,
    pub wants_trace: bool,
    pub allows_unreached: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Smoke,
    /// The schedule was made from a seed.
    #[default]
    Test,
    /// The schedule was given.
    Replay,
    /// A search chose the faults as it went.
    Hunt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    /// A command had asked for no faults.
    Quiet,
    NobodyHas {
        role: String,
    },
    /// It was aimed by the id of a fault that was skipped.
    FollowsSkipped,
    /// Its targets were jobs that had ended.
    TargetsFinished,
    /// The process that did the template's work had ended.
    WorkEnded,
    /// A custom fault cannot be injected twice into one service.
    AlreadyInForce,
    /// `cause` is what no service did in time.
    NeverTriggered {
        cause: String,
    },
}

impl std::fmt::Display for SkipReason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Quiet => f.write_str("a command has asked for no faults"),
            Self::NobodyHas { role } => write!(f, "no service is {role}"),
            Self::FollowsSkipped => f.write_str("the fault that it follows was skipped"),
            Self::TargetsFinished => f.write_str("its targets have finished"),
            Self::WorkEnded => f.write_str("the work has ended"),
            Self::AlreadyInForce => f.write_str("its target still has it"),
            Self::NeverTriggered { cause } => write!(f, "no service {cause}"),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CommandEnd {
    pub name: String,
    pub service: String,
    pub start: f64,
    pub purpose: Purpose,
    pub stop: Stop,
    pub exit_code: Option<i64>,
    pub expected_code: i64,
    /// What it had to print, and did not.
    pub missing_text: Option<String>,
    /// Their ends. Outside a smoke test, they are kept only for a command that did not pass.
    pub stdout: String,
    pub stderr: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// One of Test Composer's, which has to exit 0.
    Test,
    /// A step that says what it expects.
    Expectation,
    /// Its failure says nothing of the system.
    Prerequisite,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    ByItself,
    TimedOut {
        limit: Period,
    },
    /// By topo, or with its container.
    Killed,
}

impl CommandEnd {
    pub fn outcome(&self) -> Outcome {
        match self.stop {
            Stop::Killed => Outcome::Killed,
            Stop::ByItself if self.exit_code == Some(self.expected_code) && self.missing_text.is_none() => {
                Outcome::Passed
            }
            Stop::ByItself | Stop::TimedOut { .. } => Outcome::Failed,
        }
    }
}

/// A service that has not recovered.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trouble {
    pub service: String,
    pub detail: String,
}

/// One declaration or evaluation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assertion {
    pub service: String,
    pub kind: AssertionKind,
    pub name: String,
    /// `None` for a declaration.
    pub condition: Option<bool>,
    /// Its details and its place, unless it was true.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// For a declaration in a catalog, the file that makes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catalogued_in: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AssertionKind {
    Always,
    AlwaysOrUnreachable,
    Sometimes,
    Reachable,
    Unreachable,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FatalLine {
    pub service: String,
    pub line: String,
    /// In seconds since the run began, if the line says.
    pub logged_at: Option<f64>,
    /// Whether that time is the engine's, which no fault moves.
    pub is_time_exact: bool,
    /// Whether the topology tolerates it from a damaged service.
    pub is_tolerated: bool,
}
