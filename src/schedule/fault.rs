//! One fault: what it does, and to whom.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::written::WrittenFault;
use super::{FaultKind, Targets, Trigger};
use crate::base::error::{Error, Result};
use crate::plan::faults::{FaultProfile, Zone};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "WrittenFault", into = "WrittenFault")]
pub struct Fault {
    pub id: Option<String>,
    pub target: Targets,
    /// The replica set or group to which a target's choice is limited.
    pub among: Option<String>,
    pub effect: Effect,
    /// What it waits for.
    pub when: Option<Trigger>,
    /// Whether it may be skipped, or have no effect, and leave the verdict as it is.
    pub is_optional: bool,
    pub clients: Sides,
}

/// The fault-free services that a partition puts with its targets, and with everyone else.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sides {
    pub inside: Vec<String>,
    pub outside: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Network(NetworkFault),
    Kill,
    Stop,
    Restart,
    Pause,
    /// Leaves this share of one core.
    Throttle {
        percent: u32,
    },
    Clock {
        by: Duration,
        backwards: bool,
    },
    Disk(DiskFault),
    PowerLoss,
    DiskStall,
    /// By its name in the topology.
    Custom(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NetworkFault {
    Partition(Shape),
    Loss { percent: u32 },
    Congestion { kilobytes_per_second: u32 },
    Delay { by: Duration, jitter: Duration },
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

#[derive(Clone, Debug, PartialEq)]
pub struct DiskFault {
    pub damage: Damage,
    pub path: Option<String>,
    /// Whether the program keeps running meanwhile.
    pub is_live: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Damage {
    BitFlip(Chunks),
    CopyChunk(Chunks),
    Snapshot(Chunks),
    Restore(Chunks),
    Truncate { bytes: Option<u64>, seed: Option<u64> },
    Wipe,
}

/// Parts of a file. [`WrittenFault`] explains each field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunks {
    pub zone: Option<String>,
    pub from: Option<u64>,
    pub to: Option<u64>,
    pub chunk: Option<u64>,
    pub every: Option<u64>,
    pub index: Option<u64>,
    pub is_helix: bool,
    pub seed: Option<u64>,
}

impl Effect {
    pub fn kind(&self) -> FaultKind {
        match self {
            Self::Network(NetworkFault::Partition(_)) => FaultKind::Partition,
            Self::Network(NetworkFault::Loss { .. }) => FaultKind::Loss,
            Self::Network(NetworkFault::Congestion { .. }) => FaultKind::Congestion,
            Self::Network(NetworkFault::Delay { .. }) => FaultKind::Delay,
            Self::Kill => FaultKind::Kill,
            Self::Stop => FaultKind::Stop,
            Self::Restart => FaultKind::Restart,
            Self::Pause => FaultKind::Pause,
            Self::Throttle { .. } => FaultKind::Throttle,
            Self::Clock { .. } => FaultKind::Clock,
            Self::Disk(disk) => disk.damage.kind(),
            Self::PowerLoss => FaultKind::PowerLoss,
            Self::DiskStall => FaultKind::DiskStall,
            Self::Custom(name) => FaultKind::Custom(name.clone()),
        }
    }

    /// Whether its targets are stopped for as long as it lasts.
    pub fn keeps_down(&self) -> bool {
        matches!(
            self,
            Self::Kill | Self::Stop | Self::Restart | Self::PowerLoss | Self::Disk(DiskFault { is_live: false, .. })
        )
    }

    /// Whether it is over as soon as it has been injected.
    pub fn is_instant(&self) -> bool {
        matches!(self, Self::Restart | Self::Disk(DiskFault { is_live: true, .. }))
    }
}

impl Damage {
    pub fn kind(&self) -> FaultKind {
        match self {
            Self::BitFlip(_) => FaultKind::BitFlip,
            Self::CopyChunk(_) => FaultKind::CopyChunk,
            Self::Snapshot(_) => FaultKind::Snapshot,
            Self::Restore(_) => FaultKind::Restore,
            Self::Truncate { .. } => FaultKind::Truncate,
            Self::Wipe => FaultKind::Wipe,
        }
    }

    pub fn chunks_mut(&mut self) -> Option<&mut Chunks> {
        match self {
            Self::BitFlip(chunks) | Self::CopyChunk(chunks) | Self::Snapshot(chunks) | Self::Restore(chunks) => {
                Some(chunks)
            }
            Self::Truncate { .. } | Self::Wipe => None,
        }
    }
}

impl DiskFault {
    /// What it does to the target at `position` of `count`: with the topology's path, a zone's range and a helix's share.
    pub fn for_target(&self, position: usize, count: usize, profile: &FaultProfile) -> Result<Self> {
        let mut fault = Self { path: self.path.clone().or(profile.path.clone()), ..self.clone() };
        let Some(chunks) = fault.damage.chunks_mut() else { return Ok(fault) };
        if let Some(name) = &chunks.zone {
            let zone = zone_named(profile, name)?;
            chunks.from.get_or_insert(zone.from);
            chunks.to = chunks.to.or(zone.to);
            chunks.chunk.get_or_insert(zone.chunk.get());
        }
        if chunks.is_helix {
            chunks.every = Some(count.max(2) as u64);
            chunks.index = Some(position as u64);
        }
        Ok(fault)
    }
}

impl Fault {
    pub fn new(effect: Effect, target: Targets) -> Self {
        Self { id: None, target, among: None, effect, when: None, is_optional: false, clients: Sides::default() }
    }

    /// Every word of it that may be an earlier fault's id.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let watched = self.when.iter().flat_map(Trigger::names);
        self.target.as_slice().iter().map(super::Target::word).chain(watched)
    }

    pub fn is_aimed_at(&self, word: &str) -> bool {
        self.target.as_slice().iter().any(|target| target.word() == word)
    }

    pub fn kind(&self) -> FaultKind {
        self.effect.kind()
    }

    /// Such as `loss (percent 30)`.
    pub fn describe(&self) -> String {
        WrittenFault::of_effect(self.effect.clone()).describe()
    }
}

pub fn zone_named<'a>(profile: &'a FaultProfile, name: &str) -> Result<&'a Zone> {
    let unknown = || Error::input(format!("the topology has no zone `{name}`")).suggest(name, profile.zones.keys());
    profile.zones.get(name).ok_or_else(unknown)
}
