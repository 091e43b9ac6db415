//! The keys of a suite's fixture. One that is not listed is refused, since it might change the topology.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use crate::base::error::{Error, Result};
use crate::base::yaml::{Dialect, Document, Node, Scalar, or_default};

pub const PLACE: [&str; 2] = ["executor", "fixture"];
const CLASSES: [&str; 3] = ["MongoDFixture", "ReplicaSetFixture", "ShardedClusterFixture"];

/// Keys that ask for something that one set of stock containers cannot be.
const REFUSED: [(&str, &str); 6] = [
    ("mixed_bin_versions", "it mixes server versions, and a topology has one"),
    ("old_bin_version", "it mixes server versions, and a topology has one"),
    ("launch_mongot", "it needs mongot, for which there is no container"),
    ("load_extensions", "it loads server extensions, which only MongoDB's own build can configure and sign"),
    ("mongod_executable", "it names its own server binary; use --mongo-bin"),
    ("mongos_executable", "it names its own server binary; use --mongo-bin"),
];
/// Keys that mean something only where resmoke starts the servers, or that it applies when it attaches.
const WITHOUT_EFFECT: [&str; 7] = [
    "class",
    "dbpath_prefix",
    "inject_catalog_metadata",
    "preserve_dbpath",
    "replica_set_endpoint",
    "require_graceful_shutdown",
    "skip_extensions_signature_verification",
];

pub type Options = Map<String, Value>;

pub enum Fixture {
    Standalone(Standalone),
    ReplicaSet(Box<SetKeys>),
    Sharded(Box<Sharded>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Standalone {
    #[serde(deserialize_with = "or_default")]
    pub mongod_options: Options,
    pub use_priority_port: bool,
}

/// Of a lone replica set, or of one role's sets in a cluster.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SetKeys {
    #[serde(deserialize_with = "or_default")]
    pub mongod_options: Options,
    pub num_nodes: Option<usize>,
    pub start_initial_sync_node: bool,
    pub electable_initial_sync_node: bool,
    pub hide_initial_sync_node_from_conn_string: bool,
    pub initial_sync_uninitialized_fcv: bool,
    pub all_nodes_electable: bool,
    pub voting_secondaries: Option<bool>,
    pub linear_chain: bool,
    pub replset_name: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub replset_config_options: ConfigOptions,
    pub use_replica_set_connection_string: Option<bool>,
    pub write_concern_majority_journal_default: Option<bool>,
    pub default_read_concern: Option<Value>,
    pub default_write_concern: Option<Value>,
    pub use_priority_ports: bool,
    pub replicaset_logging_prefix: Option<String>,
    /// topo logs in with the key file, as these do.
    auth_options: Option<IgnoredAny>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigOptions {
    #[serde(deserialize_with = "or_default")]
    pub settings: Options,
    pub configsvr: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sharded {
    #[serde(deserialize_with = "or_default")]
    pub mongod_options: Options,
    #[serde(deserialize_with = "or_default")]
    pub mongos_options: Options,
    #[serde(deserialize_with = "or_default")]
    pub shard_options: SetKeys,
    #[serde(deserialize_with = "or_default")]
    pub configsvr_options: SetKeys,
    pub num_shards: Option<usize>,
    pub num_rs_nodes_per_shard: Option<usize>,
    pub num_mongos: Option<usize>,
    pub config_shard: Option<Scalar>,
    pub use_auto_bootstrap_procedure: Option<bool>,
    pub enable_balancer: Option<bool>,
    pub random_migrations: bool,
    pub set_cluster_parameter: Option<ClusterParameter>,
    pub shard_replset_name_prefix: Option<String>,
    pub configsvr_replset_name: Option<String>,
    pub cluster_logging_prefix: Option<String>,
    pub use_priority_ports: bool,
    auth_options: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterParameter {
    pub parameter: String,
    pub value: Value,
}

impl Fixture {
    pub fn read(suite: &Document) -> Result<Self> {
        let fixture = &suite.value["executor"]["fixture"];
        if suite.value.get("base_suite").is_some() {
            return Err(suite
                .error(&["base_suite"], "this is a matrix suite's mapping")
                .help("use its file in matrix_suites/generated_suites/"));
        }
        if !fixture.is_object() {
            return Err(suite.error(
                &["executor"],
                "this suite has no fixture, so there is no topology to make: its tests start their own servers",
            ));
        }
        match fixture["class"].as_str().unwrap_or_default() {
            "MongoDFixture" => typed(suite).map(Self::Standalone),
            "ReplicaSetFixture" => typed(suite).map(Self::ReplicaSet),
            "ShardedClusterFixture" => typed(suite).map(Self::Sharded),
            other => Err(refusal(suite, "class", format_args!("the fixture class `{other}` cannot run in containers"))
                .suggest(other, CLASSES)),
        }
    }
}

pub fn refusal(suite: &Document, key: &str, reason: impl std::fmt::Display) -> Error {
    suite.error(&[PLACE[0], PLACE[1], key], reason)
}

fn typed<T: DeserializeOwned>(suite: &Document) -> Result<T> {
    let mut stripped = suite.clone();
    for role in [&[][..], &["shard_options"], &["configsvr_options"]] {
        let place = [&PLACE[..], role].concat();
        let found = place.iter().try_fold(&mut stripped.root, |node, key| node.get_mut(key));
        let Some(keys) = found.and_then(Node::as_map_mut) else { continue };
        for (key, reason) in REFUSED {
            let is_on =
                |value: &Value| !(value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty));
            if keys.shift_remove(key).is_some_and(|value| is_on(&value.value(Dialect::Python))) {
                return Err(suite.error(
                    &[&place[..], &[key]].concat(),
                    format_args!("this suite cannot become a topology: {reason}"),
                ));
            }
        }
        keys.retain(|key, _| !WITHOUT_EFFECT.contains(&key.as_str()));
    }
    stripped.typed_at(&PLACE)
}
