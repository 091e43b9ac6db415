//! `schedule.yml`: the ordered steps of a run. `topo test` generates one and then replays it, so
//! a recorded schedule and a written one are the same thing.

pub mod edit;
mod fault;
mod generate;
mod import;
mod kind;
mod pace;
mod random_faults;
pub mod shrink;
mod target;
mod trigger;
mod words;
mod written;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

pub use fault::{Chunks, Damage, DiskFault, Effect, Fault, NetworkFault, Shape, Sides, zone_named};
pub use generate::{Frame, GeneratorOptions, Node};
pub use import::Trace;
pub use kind::{Family, FaultKind};
pub use pace::Pace;
pub use random_faults::{RandomFaults, Turn};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use target::{EVERYTHING, Names, Target, Targets};
pub use trigger::{Cue, MENTIONED, OTHERS, TRIGGER, Trigger, mention};
pub use written::WrittenFault;
use written::{Problem, WaitForm, WrittenWait};

use crate::base::duration::Period;
use crate::base::error::Result;
use crate::base::files;
use crate::base::json::{entries, items};
use crate::base::yaml::{self, Document, Scalar};
use crate::plan::faults::FaultProfile;

pub const SCHEDULE_FILE: &str = "schedule.yml";
const VERSION: u64 = 1;
pub const MAX_PARALLEL: usize = 32;

/// Steps for `topo replay`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub version: u64,
    /// The build to run, as `topo test` would name it.
    pub topology: Option<String>,
    /// Decides the targets that are left to chance.
    #[serde(default)]
    pub seed: u64,
    /// Variables for every command that it runs.
    #[serde(default, skip_serializing_if = "Environment::is_empty")]
    pub environment: Environment,
    /// Check each MongoDB replica set's logs against RaftMongo.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trace: bool,
    pub steps: Vec<Step>,
}

pub type Environment = indexmap::IndexMap<String, Scalar>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Inject(#[schemars(with = "WrittenFault")] Box<Fault>),
    /// A fault's id, or `all`.
    Heal(String),
    /// A service that is down, or `TEMPLATE/COMMAND` to run in the background.
    Start(String),
    Run(Run),
    Wait(#[schemars(with = "WaitForm")] Wait),
    /// Keeps starting commands in the background, by Test Composer's rules.
    Drive(Drive),
    /// Stops driving, once each command has run to its end.
    Finish(Ending),
    /// Ends the timeline, and starts another of this name on a fresh topology.
    Reset(String),
    /// From now on, a thread that reaches the point waits there.
    Hold(AtPoint),
    /// Waits until a thread is held there, and lets that one go on.
    Pass(AtPoint),
    /// Lets all threads go on, now and later.
    Release(AtPoint),
    /// Makes all threads fail there, now and later.
    Fail(AtPoint),
    /// Waits until a thread is there, and kills the service.
    Crash(AtPoint),
    /// Ends the run as a divergence, unless the services come to show this state.
    Expect(Expect),
    /// Ends the run with an unknown verdict, for this reason.
    Abandon(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AtPoint {
    /// From the topology's `points`, with `/KEY` if it has keys.
    pub point: Names,
    /// Services, ids of faults, or `all`.
    pub service: Names,
    /// The default is 1m.
    pub timeout: Option<Period>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    /// What has just happened, for messages.
    pub name: String,
    /// For each service: `up`, and any keys that the topology's `observe` probe prints.
    pub state: indexmap::IndexMap<String, Value>,
    /// The default is 15s.
    pub timeout: Option<Period>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Run {
    /// A test command, as `TEMPLATE/COMMAND`.
    pub command: Option<String>,
    /// Or any program and its arguments.
    pub exec: Option<Vec<Scalar>>,
    /// Where to run it. For `exec`, the default is `workload`.
    pub service: Option<String>,
    /// The default is 0.
    pub exit_code: Option<i64>,
    /// Text that it must print.
    pub output: Option<String>,
    /// Its failure says nothing of the system, and ends the run with an unknown verdict.
    pub prerequisite: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "WrittenWait", into = "WrittenWait")]
pub enum Wait {
    Time(Duration),
    Until { awaited: Awaited, service: Option<Names>, except: Option<Names>, timeout: Option<Period> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Awaited {
    Role(String),
    Log {
        text: String,
        count: Option<usize>,
    },
    /// A change to the file at this path.
    File(String),
    /// A thread that is held there.
    Point(Names),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Drive {
    /// Each is `TEMPLATE/COMMAND`, or a template for all its parallel, serial and anytime commands.
    pub commands: Vec<String>,
    #[serde(default = "Drive::default_parallel")]
    pub parallel: usize,
    #[serde(default)]
    pub seed: u64,
}

impl Drive {
    pub fn default_parallel() -> usize {
        3
    }
}

/// What becomes of the commands that are still running.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Wait,
    Kill,
}

impl Schedule {
    /// Also returns the document, so that later checks can name a step's line.
    pub fn read(path: &Path) -> Result<(Self, Document)> {
        Self::from_document(Document::read(path)?)
    }

    pub fn from_document(mut document: Document) -> Result<(Self, Document)> {
        let schedule = Self::parse(&mut document)?;
        let mut ids = HashMap::new();
        for (index, step) in schedule.steps.iter().enumerate() {
            if let Some((keys, why)) = step.problem(&mut ids) {
                let place: Vec<String> = ["steps".to_owned(), index.to_string()]
                    .into_iter()
                    .chain(keys.split('.').map(str::to_owned))
                    .collect();
                return Err(document.error(&place, why));
            }
        }
        Ok((schedule, document))
    }

    fn parse(document: &mut Document) -> Result<Self> {
        files::check_version(&document.file, document.value["version"].as_u64(), VERSION)?;
        let steps = document.root.get_mut("steps").into_iter().flat_map(yaml::Node::items_mut);
        for wait in steps.filter_map(|step| step.get_mut("wait")).filter(|wait| !wait.is_map()) {
            wait.shape = yaml::Shape::map([("time", wait.clone())]);
        }
        for (index, step) in items(&document.value["steps"]).iter().enumerate() {
            if step.as_object().is_none_or(|keys| keys.len() != 1) {
                let error = document.error(&["steps", &index.to_string()], "a step is one key and its value");
                return Err(error.help("indent a step's settings below it"));
            }
            // Serde would name only the step, and not the key.
            let written = step.get("inject").and_then(|fault| WrittenFault::deserialize(fault).ok());
            if let Some(Err(Problem { key, why })) = written.map(Fault::try_from) {
                return Err(document.error(&["steps", &index.to_string(), "inject", &key], why));
            }
        }
        document.typed()
    }

    pub fn to_yaml(&self) -> String {
        yaml::emit(&self.to_value())
    }

    /// As a person would write it.
    pub fn to_value(&self) -> Value {
        fn tidy(value: &mut Value) {
            value.as_array_mut().into_iter().flatten().for_each(tidy);
            let Some(keys) = value.as_object_mut() else { return };
            keys.retain(|_, value| !value.is_null());
            keys.values_mut().for_each(tidy);
            if let Some(wait) = keys.get_mut("wait").filter(|wait| wait.get("time").is_some()) {
                *wait = wait["time"].take();
            }
        }
        let mut value = json!(self);
        tidy(&mut value);
        value
    }

    /// Each but the first starts with its `reset`.
    pub fn timelines(&self) -> impl Iterator<Item = &[Step]> {
        self.steps.chunk_by(|_, next| !matches!(next, Step::Reset(_)))
    }

    /// The templates whose commands it runs.
    pub fn templates(&self) -> std::collections::BTreeSet<String> {
        let names = self.steps.iter().flat_map(|step| match step {
            Step::Drive(drive) => &drive.commands[..],
            Step::Run(run) => run.command.as_slice(),
            Step::Start(name) if name.contains('/') => std::slice::from_ref(name),
            _ => &[],
        });
        names.filter_map(|name| name.split('/').next()).map(str::to_owned).collect()
    }

    pub fn uses_points(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Hold(_) | Step::Fail(_) | Step::Crash(_)))
    }

    /// A name that is not built in must be one of the topology's own.
    pub fn check_kinds(&self, profile: &FaultProfile, document: Option<&Document>) -> Result<()> {
        for (position, step) in self.steps.iter().enumerate() {
            if let Step::Inject(fault) = step
                && let Effect::Custom(name) = &fault.effect
                && !profile.custom.contains_key(name)
            {
                let place = ["steps", &position.to_string(), "inject", "fault"];
                return Err(document
                    .iter()
                    .fold(FaultKind::unknown(name, profile), |error, it| it.locate(&place, error)));
            }
        }
        Ok(())
    }

    pub fn cues(&self) -> impl Iterator<Item = &Cue> {
        self.faults().filter_map(|fault| Some(&fault.when.as_ref()?.cue))
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.steps.iter().filter_map(Step::fault)
    }
}

impl Step {
    /// To the nearest hundredth of a second.
    pub fn wait(seconds: f64) -> Self {
        Self::Wait(Wait::Time(Period::about(seconds).0))
    }

    pub fn heal_all() -> Self {
        Self::Heal(EVERYTHING.into())
    }

    pub fn fault(&self) -> Option<&Fault> {
        if let Self::Inject(fault) = self { Some(fault) } else { None }
    }

    pub fn fault_mut(&mut self) -> Option<&mut Fault> {
        if let Self::Inject(fault) = self { Some(fault) } else { None }
    }

    /// If it is a fault that has a trigger.
    pub fn triggered(&self) -> Option<&Fault> {
        self.fault().filter(|fault| fault.when.is_some())
    }

    /// If all that it does is wait for a time.
    pub fn length(&self) -> Option<Duration> {
        if let Self::Wait(Wait::Time(time)) = self { Some(*time) } else { None }
    }

    /// The keys that lead to what is wrong, and why. `ids` are those of the timeline's faults so far, and whether each is in force.
    fn problem<'a>(&'a self, ids: &mut HashMap<&'a str, bool>) -> Option<(String, String)> {
        let (keys, why) = match self {
            Self::Inject(fault)
                if fault.id.as_deref().is_some_and(|id| id == EVERYTHING || ids.insert(id, true) == Some(true)) =>
            {
                ("inject.id", "this id is taken")
            }
            Self::Heal(id) if id != EVERYTHING && ids.insert(id, false).is_none() => {
                ("heal", "expected `all`, or the id of an earlier fault")
            }
            Self::Run(run) if run.command.is_some() == run.exec.as_ref().is_some_and(|words| !words.is_empty()) => {
                ("run", "set `command` or `exec`")
            }
            Self::Expect(expect)
                if expect.state.is_empty() || expect.state.values().any(|state| entries(state).next().is_none()) =>
            {
                ("expect.state", "expected a mapping of variables for each service")
            }
            Self::Hold(at) | Self::Pass(at) | Self::Release(at) | Self::Fail(at) | Self::Crash(at)
                if at.point.as_slice().is_empty() || at.service.as_slice().is_empty() =>
            {
                ("point", "expected at least one point and one service")
            }
            Self::Drive(drive) if !(1..=MAX_PARALLEL).contains(&drive.parallel) => {
                ("drive.parallel", "expected 1 to 32")
            }
            Self::Heal(id) if id == EVERYTHING => {
                ids.values_mut().for_each(|is_in_force| *is_in_force = false);
                return None;
            }
            Self::Reset(_) => {
                ids.clear();
                return None;
            }
            _ => return None,
        };
        Some((keys.into(), why.into()))
    }
}
