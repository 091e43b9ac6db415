//! One fault, as a schedule describes it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::duration::Period;
use crate::error::{Error, Result};
use crate::topology::faults::{FaultProfile, Zone};
use crate::yaml::scalar_text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Partition,
    Loss,
    Congestion,
    Delay,
    Kill,
    Stop,
    Restart,
    Pause,
    Throttle,
    Clock,
    BitFlip,
    Truncate,
    CopyChunk,
    Snapshot,
    Restore,
    Wipe,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Network,
    Node,
    Clock,
    Disk,
}

impl Kind {
    pub const DEFAULT: [Self; 5] = [Self::Partition, Self::Loss, Self::Pause, Self::Throttle, Self::Kill];
    const ALL: [Self; 16] = {
        use Kind::*;
        [
            Partition, Loss, Congestion, Delay, Kill, Stop, Restart, Pause, Throttle, Clock, BitFlip, Truncate,
            CopyChunk, Snapshot, Restore, Wipe,
        ]
    };

    pub fn family(self) -> Family {
        match self {
            Self::Partition | Self::Loss | Self::Congestion | Self::Delay => Family::Network,
            Self::Kill | Self::Stop | Self::Restart | Self::Pause | Self::Throttle => Family::Node,
            Self::Clock => Family::Clock,
            _ => Family::Disk,
        }
    }

    pub fn takes_range(self) -> bool {
        matches!(self, Self::BitFlip | Self::CopyChunk | Self::Restore)
    }

    /// Kinds and families by name, with `default` and `none`.
    pub fn parse_list(names: &[String]) -> Result<Vec<Self>> {
        let mut kinds = Vec::new();
        for name in names.iter().map(|name| name.trim().replace('-', "_")).filter(|name| name != "none") {
            let is_meant = |kind: &Self| {
                kind.to_string() == name
                    || word(&kind.family()) == name
                    || (name == "default" && Self::DEFAULT.contains(kind))
            };
            if !Self::ALL.iter().any(is_meant) {
                let known =
                    Self::ALL.iter().map(word).chain(["network", "node", "disk", "default", "none"].map(String::from));
                return Err(Error::input(format!("there is no fault `{name}`")).suggest(&name, known));
            }
            kinds.extend(Self::ALL.into_iter().filter(is_meant));
        }
        kinds.sort();
        kinds.dedup();
        Ok(kinds)
    }

    fn own_keys(self) -> &'static [&'static str] {
        match self {
            Self::Partition => &["shape"],
            Self::Loss | Self::Throttle => &["percent"],
            Self::Congestion => &["kilobytes_per_second"],
            Self::Delay => &["by", "jitter"],
            Self::Clock => &["by", "backwards"],
            Self::Kill | Self::Stop | Self::Restart | Self::Pause => &[],
            Self::Wipe => &["path", "live"],
            Self::Truncate => &["path", "live", "bytes", "seed"],
            _ => &["path", "live", "zone", "from", "to", "chunk", "every", "index", "helix", "seed"],
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub fn zone_named<'a>(profile: &'a FaultProfile, name: &str) -> Result<&'a Zone> {
    let unknown = || Error::input(format!("the topology has no zone `{name}`")).suggest(name, profile.zones.keys());
    profile.zones.get(name).ok_or_else(unknown)
}

fn word(value: &impl Serialize) -> String {
    scalar_text(&serde_json::json!(value)).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// The targets on one side, and everyone else on the other.
    #[default]
    Split,
    /// The targets hear nobody else, but are heard.
    OneWay,
    /// The targets form two halves that only the middle one connects.
    Bridge,
    /// Each target reaches only its neighbours, so that no two see the same majority.
    Ring,
    /// The targets cannot reach each other, and still reach everyone else.
    Between,
}

/// Each is a service, a role, an earlier fault's id, or `one`, `minority`, `majority` or `all`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name or a list of names")]
pub enum Target {
    One(String),
    Several(Vec<String>),
}

impl Default for Target {
    fn default() -> Self {
        Self::One("one".into())
    }
}

impl Target {
    pub fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    /// For `heal`, and for later targets.
    pub id: Option<String>,
    pub fault: Kind,
    pub target: Target,
    /// Chooses the target only from this replica set or group.
    pub among: Option<String>,
    pub shape: Option<Shape>,
    /// Of packets to lose, or of one core to leave.
    pub percent: Option<u32>,
    pub kilobytes_per_second: Option<u32>,
    /// How much to delay, or how far the clock jumps.
    pub by: Option<Period>,
    pub jitter: Option<Period>,
    pub backwards: Option<bool>,
    /// A file, folder or pattern in the target's data. The default is all of its data.
    pub path: Option<String>,
    /// One of the topology's zones, in place of `from`, `to` and `chunk`.
    pub zone: Option<String>,
    /// Change the files under the running program. By default it is killed first, and started on `heal`.
    pub live: Option<bool>,
    /// The range of bytes to touch, which is cut into chunks of `chunk` bytes.
    pub from: Option<u64>,
    pub to: Option<u64>,
    pub chunk: Option<u64>,
    /// Touch each chunk whose number is `index` modulo `every`.
    pub every: Option<u64>,
    pub index: Option<u64>,
    /// Give each target its own `index`, so that no chunk is damaged on two of them.
    pub helix: Option<bool>,
    /// How much to cut from the end.
    pub bytes: Option<u64>,
    pub seed: Option<u64>,
}

impl Fault {
    /// Whether its targets are stopped for as long as it lasts.
    pub fn keeps_down(&self) -> bool {
        matches!(self.fault, Kind::Kill | Kind::Stop | Kind::Restart)
            || (self.fault.family() == Family::Disk && self.live != Some(true))
    }

    /// Returns the key at fault, and why.
    pub fn problem(&self) -> Option<(String, String)> {
        let applies =
            |key: &str| ["id", "fault", "target", "among"].contains(&key) || self.fault.own_keys().contains(&key);
        if let Some((key, _)) = self.settings().into_iter().find(|(key, _)| !applies(key)) {
            return Some((key, format!("a {} fault has no use for this", self.fault)));
        }
        let problems = [
            ("target", self.target.names().is_empty(), "expected at least one"),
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
        problems.into_iter().find(|(_, applies, _)| *applies).map(|(key, _, why)| (key.into(), why.into()))
    }

    /// With the topology's path, and its zone as a range.
    pub fn placed(&self, profile: &FaultProfile) -> Result<Self> {
        let path = self.path.clone().or(profile.path.clone()).filter(|_| self.fault.family() == Family::Disk);
        let Some(name) = &self.zone else { return Ok(Self { path, ..self.clone() }) };
        let zone = zone_named(profile, name)?;
        let (from, to, chunk) =
            (self.from.or(Some(zone.from)), self.to.or(zone.to), self.chunk.or(Some(zone.chunk.get())));
        Ok(Self { path, from, to, chunk, ..self.clone() })
    }

    /// Such as `loss (percent 30)`.
    pub fn describe(&self) -> String {
        let own = self
            .settings()
            .into_iter()
            .filter(|(key, _)| self.fault.own_keys().contains(&key.as_str()) && key != "seed");
        let details: Vec<String> = own.map(|(key, value)| format!("{key} {}", word(&value))).collect();
        if details.is_empty() { self.fault.to_string() } else { format!("{} ({})", self.fault, details.join(", ")) }
    }

    fn settings(&self) -> Vec<(String, Value)> {
        let all = serde_json::json!(self);
        crate::compose::entries(&all)
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }
}
