//! The `mongodb:` key of a topology file, and the cluster that it describes.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::binaries::Version;
use super::cluster::{Cluster, MAX_MEMBERS, MAX_VOTERS, ReplicaSet, Role, Server};
use super::flags::Flags;
use crate::base::error::Result;
use crate::base::yaml::{Document, Scalar};
use crate::plan::MAX_SERVICES;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MongoDb {
    /// A release that conda-forge has, such as 8.0.23, or a series, such as 7.0.
    version: Option<Scalar>,
    /// Without this, the topology is one replica set.
    shards: Option<usize>,
    /// In each shard, or in the replica set. The default is 3.
    members: Option<usize>,
    /// The default is 3.
    config_servers: Option<usize>,
    /// The default is 1.
    routers: Option<usize>,
    /// For every mongod.
    mongod: Option<Flags>,
    /// For members of shards, over `mongod`.
    shardsvr: Option<Flags>,
    /// For config servers, over `mongod`.
    configsvr: Option<Flags>,
    /// For routers.
    mongos: Option<Flags>,
    /// The `settings` of every replica set's configuration, such as electionTimeoutMillis.
    settings: Option<Map<String, Value>>,
    /// Check each replica set's logs against RaftMongo, in rehearsals and on Antithesis.
    pub trace: bool,
}

impl MongoDb {
    pub fn cluster(&self, document: &Document) -> Result<Cluster> {
        self.validate(document)?;
        let version = self.version.as_ref().map(|version| Version::parse(&version.0)).transpose();
        let mut cluster = Cluster {
            version: version.map_err(|error| document.locate(&["mongodb", "version"], error))?,
            ..Cluster::default()
        };
        let members = self.members.unwrap_or(3);
        let databases = |set: usize| (1..=members).map(move |member| format!("database{}", set * members + member));
        let Some(shards) = self.shards else {
            self.add_set(&mut cluster, "ReplicaSet", Role::Member, databases(0));
            return Ok(cluster);
        };

        let config_servers = (1..=self.config_servers.unwrap_or(3)).map(|number| format!("configsvr{number}"));
        self.add_set(&mut cluster, "ConfigServerReplSet", Role::ConfigServer, config_servers);
        for shard in 0..shards {
            self.add_set(&mut cluster, &format!("Shard{}", shard + 1), Role::Shard, databases(shard));
        }
        let routers = self.routers.unwrap_or(1);
        for number in 1..=routers {
            let name = if routers == 1 { "mongos".to_owned() } else { format!("mongos{number}") };
            cluster.servers.push(self.server(name, Role::Router, None));
        }
        Ok(cluster)
    }

    fn validate(&self, document: &Document) -> Result<()> {
        let counts = [
            ("shards", self.shards, MAX_SERVICES / self.members.unwrap_or(3).max(1)),
            ("members", self.members, MAX_MEMBERS),
            ("config_servers", self.config_servers, MAX_MEMBERS),
            ("routers", self.routers, MAX_SERVICES),
        ];
        for (key, count, most) in counts {
            if count.is_some_and(|count| !(1..=most).contains(&count)) {
                let error = document.error(&["mongodb", key], format_args!("expected a number from 1 to {most}"));
                return Err(if key == "shards" {
                    error.help("for one replica set, leave `shards` out")
                } else {
                    error
                });
            }
        }
        let sharded_only = ["config_servers", "routers", "shardsvr", "configsvr", "mongos"];
        let stray = sharded_only.into_iter().find(|key| !document.value["mongodb"][key].is_null());
        if let (None, Some(key)) = (self.shards, stray) {
            return Err(document
                .error(&["mongodb", key], "only a sharded cluster has this")
                .help("set `shards`, or remove it"));
        }
        let roles = [
            ("mongod", &self.mongod),
            ("shardsvr", &self.shardsvr),
            ("configsvr", &self.configsvr),
            ("mongos", &self.mongos),
        ];
        roles
            .into_iter()
            .try_for_each(|(role, flags)| flags.iter().try_for_each(|flags| flags.validate(role, document)))
    }

    fn add_set(&self, cluster: &mut Cluster, name: &str, role: Role, hosts: impl Iterator<Item = String>) {
        let servers: Vec<Server> = hosts.map(|host| self.server(host, role, Some(name))).collect();
        let members = servers.iter().enumerate().map(|(id, server)| {
            let votes = usize::from(id < MAX_VOTERS);
            json!({"_id": id, "host": server.host(), "votes": votes, "priority": votes})
        });
        let mut config = json!({"_id": name, "members": members.collect::<Vec<_>>()});
        if role == Role::ConfigServer {
            config["configsvr"] = json!(true);
        }
        if let Some(settings) = &self.settings {
            config["settings"] = json!(settings);
        }
        let seeds = servers.iter().map(Server::host).collect();
        cluster.sets.push(ReplicaSet { is_shard: role == Role::Shard, config, seeds, paused: Vec::new() });
        cluster.servers.extend(servers);
    }

    fn server(&self, name: String, role: Role, replica_set: Option<&str>) -> Server {
        // By default each mongod would take half the host's memory, and wait 15 s before stopping.
        let mongod = Flags::default()
            .option("wiredTigerCacheSizeGB", 0.25)
            .option("oplogSize", 256)
            .parameter("shutdownTimeoutMillisForSignaledShutdown", 100);
        let mongos = Flags::default().parameter("mongosShutdownTimeoutMillisForSignaledShutdown", 0);
        let (port, defaults, written) = match role {
            Role::Standalone | Role::Member => (27017, mongod, [&self.mongod, &None]),
            Role::Shard => (27018, mongod, [&self.mongod, &self.shardsvr]),
            Role::ConfigServer => (27019, mongod, [&self.mongod, &self.configsvr]),
            Role::Router => (27017, mongos, [&self.mongos, &None]),
        };
        let flags = written.into_iter().flatten().fold(defaults, Flags::overlaid);
        let data_folder = if role == Role::ConfigServer { "/data/configdb" } else { "/data/db" };
        Server { name, role, port, replica_set: replica_set.map(str::to_owned), flags, data_folder }
    }
}
