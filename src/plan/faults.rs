//! What a topology knows of the faults that its system can be expected to survive.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::yaml::or_default;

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
