//! The kinds of fault, and their families.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::yaml::scalar_text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Network,
    Node,
    Clock,
    Disk,
}

impl FaultKind {
    pub const DEFAULT: [Self; 5] = [Self::Partition, Self::Loss, Self::Pause, Self::Throttle, Self::Kill];
    const ALL: [Self; 16] = {
        use FaultKind::*;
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
}

impl std::fmt::Display for FaultKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub(super) fn word(value: &impl Serialize) -> String {
    scalar_text(&serde_json::json!(value)).unwrap_or_default()
}
