//! The format of `topology.yml`. The doc comments here are the editor schema's descriptions.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::yaml::or_default;
use crate::mongodb::MongoDb;
use crate::plan::faults::FaultProfile;
use crate::plan::points::Points;
use crate::plan::{Probes, ServiceSpec};

/// A cluster to test: a MongoDB deployment, a list of services, or both.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("patternProperties" = {"^x-": {}}))]
pub struct TopologyFile {
    /// One line for `topo list`.
    pub description: Option<String>,
    /// A replica set or a sharded cluster, which expands into services.
    pub mongodb: Option<MongoDb>,
    /// Services by name. The name of one that `mongodb` makes adjusts that service.
    #[serde(deserialize_with = "or_default")]
    #[schemars(skip_serializing_if = "IndexMap::is_empty")]
    pub services: IndexMap<String, Option<ServiceSpec>>,
    pub network: Option<NetworkSpec>,
    /// Folders of test_composer/ to run in the workload.
    pub test_composer: Option<Vec<String>>,
    /// The services that record histories, and get the checker. The default is those whose test commands are seen to.
    pub histories: Option<Vec<String>>,
    /// How `topo test` finds roles, recovery and fatal log lines.
    pub probes: Option<Probes>,
    /// Which faults to avoid, and the zones of the data file.
    pub faults: Option<FaultProfile>,
    /// Places in the programs' code at which a schedule can hold them.
    #[serde(deserialize_with = "or_default")]
    #[schemars(skip_serializing_if = "IndexMap::is_empty")]
    pub points: Points,
    /// Further files for the config image: the path there, then the path beside this file.
    #[serde(deserialize_with = "or_default")]
    pub files: IndexMap<String, PathBuf>,
    /// Lint findings to accept, each as RULE, RULE:SERVICE or shipped-secret:FILE.
    #[serde(deserialize_with = "or_default")]
    pub lint_ignore: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSpec {
    /// The default is 10.20.20.0/24.
    pub subnet: Option<String>,
    /// The first address that gets no faults. The default is just past the middle of the subnet.
    pub fault_free_from: Option<Ipv4Addr>,
}
