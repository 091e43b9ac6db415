//! A service as `topology.yml` describes it. The doc comments here are the editor schema's descriptions.

use std::net::Ipv4Addr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::base::yaml::{Scalar, or_default};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceSpec {
    /// Make this many, named NAME1, NAME2 and so on.
    pub count: Option<usize>,
    /// A folder in base_images/, or an image reference.
    pub image: Option<String>,
    /// The init script: a Tera template in scripts/, ending in .sh or .py.
    pub script: Option<String>,
    /// The program and its arguments, for a service that needs no script of its own.
    pub command: Option<Vec<Scalar>>,
    /// Further arguments for the command.
    #[serde(deserialize_with = "or_default")]
    pub args: Vec<Scalar>,
    /// Whether the service gets faults. The default is true, except for `workload`.
    pub faults: Option<bool>,
    /// Pins the address. With `count`, this is the first of a run of addresses.
    pub address: Option<Ipv4Addr>,
    /// The TCP port that the service listens on. It is healthy once that accepts connections.
    pub port: Option<u16>,
    /// A program and its arguments that exit 0 when the service is healthy.
    pub healthcheck: Option<Vec<Scalar>>,
    /// Services that must be healthy first.
    pub depends_on: Option<Vec<String>>,
    #[serde(deserialize_with = "or_default")]
    pub environment: IndexMap<String, Scalar>,
    /// Where data/NAME is mounted. The default is /data.
    pub data: Option<String>,
    /// Where logs/NAME is mounted. The default is /var/log/NAME, without the number.
    pub logs: Option<String>,
    /// A label for `topo plan` and for templates.
    pub role: Option<String>,
    /// A label for the group that the service replicates with.
    pub replica_set: Option<String>,
    /// Any values, for the script to read as `service.vars`.
    #[serde(deserialize_with = "or_default")]
    pub vars: Map<String, Value>,
    /// Further keys for the service in the compose file, in Compose's own syntax.
    #[serde(deserialize_with = "or_default")]
    pub compose: Map<String, Value>,
}

impl ServiceSpec {
    /// `self` with whatever `changes` sets.
    pub fn adjusted(mut self, changes: Self) -> Self {
        self.args.extend(changes.args);
        self.environment.extend(changes.environment);
        self.vars.extend(changes.vars);
        self.compose.extend(changes.compose);
        Self {
            image: changes.image.or(self.image),
            script: changes.script.or(self.script),
            command: changes.command.or(self.command),
            faults: changes.faults.or(self.faults),
            address: changes.address.or(self.address),
            healthcheck: changes.healthcheck.or(self.healthcheck),
            depends_on: changes.depends_on.or(self.depends_on),
            ..self
        }
    }

    /// A key that is set here but that [`ServiceSpec::adjusted`] cannot change.
    pub fn fixed_key(&self) -> Option<&'static str> {
        let keys = [
            ("count", self.count.is_some()),
            ("port", self.port.is_some()),
            ("data", self.data.is_some()),
            ("logs", self.logs.is_some()),
            ("role", self.role.is_some()),
            ("replica_set", self.replica_set.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }
}
