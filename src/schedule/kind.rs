//! The kinds of fault, and their families.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::yaml::scalar_text;
use crate::plan::faults::FaultProfile;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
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
    PowerLoss,
    DiskStall,
    /// One of the topology's `faults.custom`.
    #[serde(untagged)]
    Custom(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Network,
    Node,
    Clock,
    Disk,
    /// These need a node's data to be on a disk of its own.
    Storage,
    Custom,
}

impl FaultKind {
    pub const DEFAULT: [Self; 5] = [Self::Partition, Self::Loss, Self::Pause, Self::Throttle, Self::Kill];
    const BUILT_IN: [Self; 18] = {
        use FaultKind::*;
        [
            Partition, Loss, Congestion, Delay, Kill, Stop, Restart, Pause, Throttle, Clock, BitFlip, Truncate,
            CopyChunk, Snapshot, Restore, Wipe, PowerLoss, DiskStall,
        ]
    };
    const GROUPS: [&str; 7] = ["network", "node", "disk", "storage", "custom", "default", "none"];

    pub fn family(&self) -> Family {
        match self {
            Self::Partition | Self::Loss | Self::Congestion | Self::Delay => Family::Network,
            Self::Kill | Self::Stop | Self::Restart | Self::Pause | Self::Throttle => Family::Node,
            Self::Clock => Family::Clock,
            Self::BitFlip | Self::Truncate | Self::CopyChunk | Self::Snapshot | Self::Restore | Self::Wipe => {
                Family::Disk
            }
            Self::PowerLoss | Self::DiskStall => Family::Storage,
            Self::Custom(_) => Family::Custom,
        }
    }

    pub fn takes_range(&self) -> bool {
        matches!(self, Self::BitFlip | Self::CopyChunk | Self::Restore)
    }

    /// Whether a system should keep its leader, and go on working, under it.
    pub fn is_mild(&self) -> bool {
        matches!(self, Self::Loss | Self::Congestion | Self::Delay | Self::Throttle | Self::Clock)
    }

    /// Whether its targets stop answering, so that another must lead.
    pub fn silences(&self) -> bool {
        matches!(self, Self::Partition | Self::Kill | Self::Pause | Self::Stop | Self::PowerLoss)
    }

    /// Whether `name` is a built-in kind, or stands for several.
    pub fn is_reserved(name: &str) -> bool {
        Self::GROUPS.contains(&name) || Self::BUILT_IN.iter().any(|kind| kind.to_string() == name)
    }

    pub fn all(profile: &FaultProfile) -> impl Iterator<Item = Self> {
        Self::BUILT_IN.into_iter().chain(profile.custom.keys().cloned().map(Self::Custom))
    }

    pub fn unknown(name: &str, profile: &FaultProfile) -> Error {
        let known = Self::all(profile).map(|kind| kind.to_string()).chain(Self::GROUPS.map(String::from));
        Error::input(format!("there is no fault `{name}`")).suggest(name, known)
    }

    /// Kinds and families by name, with `default` and `none`.
    pub fn parse_list(names: &[String], profile: &FaultProfile) -> Result<Vec<Self>> {
        let mut kinds = Vec::new();
        for name in names.iter().map(|name| name.trim().replace('-', "_")).filter(|name| name != "none") {
            let is_default = |kind: &Self| Self::DEFAULT.contains(kind) || kind.family() == Family::Custom;
            let is_meant = |kind: &Self| {
                kind.to_string() == name || word(&kind.family()) == name || (name == "default" && is_default(kind))
            };
            match Vec::from_iter(Self::all(profile).filter(is_meant)) {
                meant if !meant.is_empty() => kinds.extend(meant),
                _ if name == "custom" => return Err(Error::input("the topology has no `faults.custom`")),
                _ => return Err(Self::unknown(&name, profile)),
            }
        }
        kinds.sort();
        kinds.dedup();
        Ok(kinds)
    }
}

impl std::fmt::Display for FaultKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub(super) fn word(value: &impl Serialize) -> String {
    scalar_text(&serde_json::json!(value)).unwrap_or_default()
}
