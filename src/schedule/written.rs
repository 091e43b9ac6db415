//! Faults and waits as a schedule file has them: flat mappings, whose keys depend on each other.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kind::word;
use super::trigger::WrittenTrigger;
use super::{
    Awaited, Chunks, Damage, DiskFault, Effect, Fault, FaultKind, Names, NetworkFault, Shape, Sides, Target, Targets,
    Trigger, Wait,
};
use crate::base::duration::Period;
use crate::base::json::entries;

/// A key whose value cannot be used, and why.
pub struct Problem {
    pub key: String,
    pub why: String,
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.why)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Fault")]
pub struct WrittenFault {
    /// For `heal`, and for later targets.
    id: Option<String>,
    fault: FaultKind,
    /// Each is a service, a role, an earlier fault's id, or `one`, `minority`, `majority`, `all`, or, with `when`, `trigger`, `others` or `mentioned`.
    #[schemars(with = "Names")]
    target: Targets,
    /// Chooses the target only from this replica set or group.
    among: Option<String>,
    /// The step waits for this, and the fault follows at once.
    #[schemars(with = "Option<WrittenTrigger>")]
    when: Option<Trigger>,
    /// If it is skipped or has no effect, the verdict need not be unknown.
    optional: Option<bool>,
    shape: Option<Shape>,
    /// Fault-free services, such as clients, that a partition puts with its targets.
    inside: Option<Names>,
    /// Those that it puts with everyone else.
    outside: Option<Names>,
    /// Of packets to lose, or of one core to leave.
    percent: Option<u32>,
    kilobytes_per_second: Option<u32>,
    /// How much to delay, or how far the clock jumps.
    by: Option<Period>,
    jitter: Option<Period>,
    backwards: Option<bool>,
    /// A file, folder or pattern in the target's data. The default is all of its data.
    path: Option<String>,
    /// One of the topology's zones, in place of `from`, `to` and `chunk`.
    zone: Option<String>,
    /// Change the files under the running program. By default it is killed first, and started on `heal`.
    live: Option<bool>,
    /// The range of bytes to touch, which is cut into chunks of `chunk` bytes.
    from: Option<u64>,
    to: Option<u64>,
    chunk: Option<u64>,
    /// Touch each chunk whose number is `index` modulo `every`.
    every: Option<u64>,
    index: Option<u64>,
    /// Give each target its own `index`, so that no chunk is damaged on two of them.
    helix: Option<bool>,
    /// How much to cut from the end.
    bytes: Option<u64>,
    seed: Option<u64>,
}

impl Default for Targets {
    fn default() -> Self {
        Self::One(Target::One)
    }
}

impl TryFrom<WrittenFault> for Fault {
    type Error = Problem;

    fn try_from(written: WrittenFault) -> Result<Self, Problem> {
        if let Some(problem) = written.problem() {
            return Err(problem);
        }
        let effect = written.effect();
        let WrittenFault { id, target, among, when, optional, inside, outside, .. } = written;
        let listed = |names: Option<Names>| names.map(|names| names.as_slice().to_vec()).unwrap_or_default();
        let clients = Sides { inside: listed(inside), outside: listed(outside) };
        Ok(Self { id, target, among, effect, when, is_optional: optional == Some(true), clients })
    }
}

impl From<Fault> for WrittenFault {
    fn from(Fault { id, target, among, effect, when, is_optional, clients }: Fault) -> Self {
        let [inside, outside] =
            [clients.inside, clients.outside].map(|names| (!names.is_empty()).then_some(Names::Several(names)));
        Self {
            id,
            target,
            among,
            when,
            optional: is_optional.then_some(true),
            inside,
            outside,
            ..Self::of_effect(effect)
        }
    }
}

impl WrittenFault {
    /// With the default for each key that is not set.
    fn effect(&self) -> Effect {
        let length = |period: Option<Period>, default| period.map_or(default, |period| period.0);
        let disk =
            |damage| Effect::Disk(DiskFault { damage, path: self.path.clone(), is_live: self.live == Some(true) });
        let Self { from, to, chunk, every, index, seed, bytes, .. } = *self;
        let chunks =
            Chunks { zone: self.zone.clone(), from, to, chunk, every, index, is_helix: self.helix == Some(true), seed };
        match &self.fault {
            FaultKind::Partition => Effect::Network(NetworkFault::Partition(self.shape.unwrap_or_default())),
            FaultKind::Loss => Effect::Network(NetworkFault::Loss { percent: self.percent.unwrap_or(30) }),
            FaultKind::Congestion => Effect::Network(NetworkFault::Congestion {
                kilobytes_per_second: self.kilobytes_per_second.unwrap_or(64),
            }),
            FaultKind::Delay => Effect::Network(NetworkFault::Delay {
                by: length(self.by, Duration::from_millis(200)),
                jitter: length(self.jitter, Duration::ZERO),
            }),
            FaultKind::Kill => Effect::Kill,
            FaultKind::Stop => Effect::Stop,
            FaultKind::Restart => Effect::Restart,
            FaultKind::Pause => Effect::Pause,
            FaultKind::Throttle => Effect::Throttle { percent: self.percent.unwrap_or(5) },
            FaultKind::Clock => {
                Effect::Clock { by: length(self.by, Duration::from_secs(60)), backwards: self.backwards == Some(true) }
            }
            FaultKind::BitFlip => disk(Damage::BitFlip(chunks)),
            FaultKind::CopyChunk => disk(Damage::CopyChunk(chunks)),
            FaultKind::Snapshot => disk(Damage::Snapshot(chunks)),
            FaultKind::Restore => disk(Damage::Restore(chunks)),
            FaultKind::Truncate => disk(Damage::Truncate { bytes, seed }),
            FaultKind::Wipe => disk(Damage::Wipe),
            FaultKind::PowerLoss => Effect::PowerLoss,
            FaultKind::DiskStall => Effect::DiskStall,
            FaultKind::Custom(name) => Effect::Custom(name.clone()),
        }
    }

    pub fn of_effect(effect: Effect) -> Self {
        let plain = Self { fault: effect.kind(), ..Self::default() };
        match effect {
            Effect::Network(NetworkFault::Partition(shape)) => Self { shape: Some(shape), ..plain },
            Effect::Network(NetworkFault::Loss { percent }) | Effect::Throttle { percent } => {
                Self { percent: Some(percent), ..plain }
            }
            Effect::Network(NetworkFault::Congestion { kilobytes_per_second: rate }) => {
                Self { kilobytes_per_second: Some(rate), ..plain }
            }
            Effect::Network(NetworkFault::Delay { by, jitter }) => {
                Self { by: Some(Period(by)), jitter: Some(Period(jitter)), ..plain }
            }
            Effect::Kill | Effect::Stop | Effect::Restart | Effect::Pause => plain,
            Effect::PowerLoss | Effect::DiskStall | Effect::Custom(_) => plain,
            Effect::Clock { by, backwards } => Self { by: Some(Period(by)), backwards: Some(backwards), ..plain },
            Effect::Disk(DiskFault { damage, path, is_live }) => {
                Self { path, live: is_live.then_some(true), ..plain }.with_damage(damage)
            }
        }
    }

    fn with_damage(self, damage: Damage) -> Self {
        match damage {
            Damage::BitFlip(chunks)
            | Damage::CopyChunk(chunks)
            | Damage::Snapshot(chunks)
            | Damage::Restore(chunks) => {
                let Chunks { zone, from, to, chunk, every, index, is_helix, seed } = chunks;
                Self { zone, from, to, chunk, every, index, helix: is_helix.then_some(true), seed, ..self }
            }
            Damage::Truncate { bytes, seed } => Self { bytes, seed, ..self },
            Damage::Wipe => self,
        }
    }

    fn problem(&self) -> Option<Problem> {
        if let Some((key, _)) = self.settings().into_iter().find(|(key, _)| !self.own_keys().contains(&key.as_str())) {
            let why = match &self.fault {
                FaultKind::Custom(name) => format!("there is no built-in fault `{name}`, and a custom one has no keys"),
                kind => format!("a {kind} fault has no use for this"),
            };
            return Some(Problem { key, why });
        }
        let problems = [
            ("target", self.target.as_slice().is_empty(), "expected at least one"),
            (
                "shape",
                self.inside.iter().chain(&self.outside).next().is_some()
                    && !matches!(self.shape, None | Some(Shape::Split | Shape::OneWay)),
                "only `split` and `one_way` have an inside and an outside",
            ),
            ("percent", self.percent.is_some_and(|percent| !(1..=100).contains(&percent)), "expected 1 to 100"),
            ("kilobytes_per_second", self.kilobytes_per_second == Some(0), "expected at least 1"),
            ("chunk", self.chunk == Some(0), "expected at least 1"),
            (
                "index",
                self.index.unwrap_or(0) >= self.every.unwrap_or(1),
                "expected less than `every`, which is at least 1",
            ),
            (
                "helix",
                self.helix == Some(true) && ((self.chunk.is_none() && self.zone.is_none()) || self.every.is_some()),
                "this needs `chunk` or `zone`, and sets `every` itself",
            ),
            ("to", self.to.is_some_and(|to| to <= self.from.unwrap_or(0)), "expected more than `from`"),
        ];
        problems
            .into_iter()
            .find(|(_, applies, _)| *applies)
            .map(|(key, _, why)| Problem { key: key.into(), why: why.into() })
    }

    fn own_keys(&self) -> &'static [&'static str] {
        match self.fault {
            FaultKind::Partition => &["shape", "inside", "outside"],
            FaultKind::Loss | FaultKind::Throttle => &["percent"],
            FaultKind::Congestion => &["kilobytes_per_second"],
            FaultKind::Delay => &["by", "jitter"],
            FaultKind::Clock => &["by", "backwards"],
            FaultKind::Kill | FaultKind::Stop | FaultKind::Restart | FaultKind::Pause => &[],
            FaultKind::PowerLoss | FaultKind::DiskStall | FaultKind::Custom(_) => &[],
            FaultKind::Wipe => &["path", "live"],
            FaultKind::Truncate => &["path", "live", "bytes", "seed"],
            _ => &["path", "live", "zone", "from", "to", "chunk", "every", "index", "helix", "seed"],
        }
    }

    pub(super) fn describe(&self) -> String {
        let shown = self.settings().into_iter().filter(|(key, _)| key != "seed");
        let details: Vec<String> = shown.map(|(key, value)| format!("{key} {}", word(&value))).collect();
        if details.is_empty() { self.fault.to_string() } else { format!("{} ({})", self.fault, details.join(", ")) }
    }

    /// The keys that are set, other than those that every fault has.
    fn settings(&self) -> Vec<(String, Value)> {
        let is_common = |key: &str| ["id", "fault", "target", "among", "when", "optional"].contains(&key);
        let all = json!(self);
        let set = entries(&all).filter(|(key, value)| !value.is_null() && !is_common(key));
        set.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Wait")]
pub struct WrittenWait {
    time: Option<Period>,
    /// Until a service has this role.
    role: Option<String>,
    /// Until this text has been logged `count` times in this timeline.
    log: Option<String>,
    count: Option<usize>,
    /// Until this file appears, changes or goes.
    file: Option<String>,
    /// Until each `service` has a thread held at this point.
    point: Option<Names>,
    /// Which services to watch. The default is all of them.
    service: Option<Names>,
    except: Option<Names>,
    /// The default is 2m.
    timeout: Option<Period>,
}

/// `wait: 5s` is short for `wait: {time: 5s}`.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the format to editors")]
pub enum WaitForm {
    Time(Period),
    Other(Box<WrittenWait>),
}

impl TryFrom<WrittenWait> for Wait {
    type Error = Problem;

    fn try_from(written: WrittenWait) -> Result<Self, Problem> {
        let WrittenWait { time, role, log, count, file, point, service, except, timeout } = written;
        let awaited = match (time, role, log, file, point) {
            (Some(time), None, None, None, None) => return Ok(Self::Time(time.0)),
            (None, Some(role), None, None, None) => Awaited::Role(role),
            (None, None, Some(text), None, None) => Awaited::Log { text, count },
            (None, None, None, Some(path), None) => Awaited::File(path),
            (None, None, None, None, Some(point)) => Awaited::Point(point),
            _ => {
                return Err(Problem {
                    key: String::new(),
                    why: "set one of `time`, `role`, `log`, `file` and `point`".into(),
                });
            }
        };
        Ok(Self::Until { awaited, service, except, timeout })
    }
}

impl From<Wait> for WrittenWait {
    fn from(wait: Wait) -> Self {
        let (awaited, scope) = match wait {
            Wait::Time(time) => return Self { time: Some(Period(time)), ..Self::default() },
            Wait::Until { awaited, service, except, timeout } => {
                (awaited, Self { service, except, timeout, ..Self::default() })
            }
        };
        match awaited {
            Awaited::Role(role) => Self { role: Some(role), ..scope },
            Awaited::Log { text, count } => Self { log: Some(text), count, ..scope },
            Awaited::File(path) => Self { file: Some(path), ..scope },
            Awaited::Point(point) => Self { point: Some(point), ..scope },
        }
    }
}
