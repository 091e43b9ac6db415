//! What a topology knows of the faults that its system can be expected to survive.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::duration::Period;
use crate::base::yaml::{Scalar, or_default};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FaultProfile {
    /// Kinds of fault that a run gets only if `--faults` names that very kind.
    #[serde(deserialize_with = "or_default")]
    pub avoid: Vec<String>,
    /// What disk faults hit unless they name a path. The default is all of a service's data.
    pub path: Option<String>,
    /// Named parts of that file. Random disk faults each choose one.
    #[serde(deserialize_with = "or_default")]
    #[schemars(skip_serializing_if = "IndexMap::is_empty")]
    pub zones: IndexMap<String, Zone>,
    /// The fatal lines that a damaged service may log. The default is any.
    pub tolerated_lines: Option<Vec<String>>,
    /// The topology's own faults, by name. They join the default ones.
    #[serde(deserialize_with = "or_default")]
    #[schemars(skip_serializing_if = "IndexMap::is_empty")]
    pub custom: IndexMap<String, CustomFault>,
}

/// Its commands run once for each target, which `TOPO_TARGET` names.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomFault {
    /// A program and its arguments. The fault is in effect if it exits 0.
    pub inject: Vec<Scalar>,
    /// Without one, the fault is over as soon as it has been injected.
    pub heal: Option<Vec<Scalar>>,
    /// Where they run. The default is in the target.
    pub service: Option<String>,
    /// What a random run aims it at: a role, a service, `one`, `minority`, `majority` or `all`. The default is one.
    pub target: Option<String>,
    /// Whether `inject` makes its target exit. Healing waits for that, and starts it again.
    #[serde(default)]
    pub stops: bool,
    /// For each command. The default is 30s.
    pub timeout: Option<Period>,
}

impl CustomFault {
    pub fn is_instant(&self) -> bool {
        self.heal.is_none() && !self.stops
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Zone {
    pub from: u64,
    /// The default is the end of the file.
    pub to: Option<u64>,
    pub chunk: std::num::NonZeroU64,
    /// Kinds of disk fault, or `helix`, that come here only if `--zones` names this zone.
    #[serde(default)]
    pub avoid: Vec<String>,
}
