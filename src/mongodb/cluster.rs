//! A MongoDB deployment, however it was described, and the services and scripts that run it.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::binaries::Version;
use super::flags::Flags;
use super::suite_files::{PRIVATE_FOLDER, SHIPPED_FOLDER};
use crate::base::tree::{Entry, Tree};
use crate::base::{files, shell};
use crate::oci::Reference;
use crate::plan::{Conventions, Plan, Probes, Service, ServiceSpec, WORKLOAD};

pub const SERVER_IMAGE: &str = "mongo-binaries";
const FORM_CLUSTER: &str = "form_cluster.py";
const PROBE_CLUSTER: &str = "probe_cluster.py";
/// The programs in `templates/` that the workload runs.
pub const PROGRAMS: [&str; 3] = [FORM_CLUSTER, PROBE_CLUSTER, "mongo_workload.py"];
pub const MAX_MEMBERS: usize = 50;
pub const MAX_VOTERS: usize = 7;

const LOG_FOLDER: &str = "/var/log/mongodb";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Standalone,
    /// Of a replica set that is not part of a sharded cluster.
    Member,
    Shard,
    ConfigServer,
    Router,
}

impl Role {
    fn label(self) -> &'static str {
        match self {
            Self::Standalone | Self::Member => "mongod",
            Self::Shard => "shardsvr",
            Self::ConfigServer => "configsvr",
            Self::Router => "mongos",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Server {
    pub name: String,
    pub role: Role,
    pub port: u16,
    pub replica_set: Option<String>,
    pub flags: Flags,
    pub data_folder: &'static str,
}

impl Server {
    pub fn host(&self) -> String {
        format!("{}:{}", self.name, self.port)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ReplicaSet {
    pub is_shard: bool,
    /// The argument of `replSetInitiate`.
    pub config: Value,
    /// The members that connection strings name.
    #[serde(skip)]
    pub seeds: Vec<String>,
    /// Members that are held in initial sync, and so never become secondaries.
    pub paused: Vec<String>,
}

impl ReplicaSet {
    fn name(&self) -> &str {
        self.config["_id"].as_str().unwrap_or_default()
    }

    fn seed_list(&self) -> String {
        format!("{}/{}", self.name(), self.seeds.join(","))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// `None` leaves the choice to the recipe.
    pub version: Option<Version>,
    /// In the order that they get addresses.
    pub servers: Vec<Server>,
    pub sets: Vec<ReplicaSet>,
    /// Admin commands to run before any shard is added, and once everything is up.
    pub before_shards: Vec<Value>,
    pub last_commands: Vec<Value>,
    /// Whether drivers connect straight to a lone set's first member.
    pub is_direct: bool,
    /// The content of the servers' key file, which is also the password of their internal user.
    pub key: Option<String>,
    pub key_files: Tree,
    pub has_resmoke: bool,
    pub is_left_to_resmoke: bool,
}

impl Cluster {
    pub fn services(&self) -> IndexMap<String, ServiceSpec> {
        let config_set = self.sets.iter().find(|set| set.config["configsvr"] == true);
        let config_servers = config_set.map(ReplicaSet::seed_list).unwrap_or_default();
        let servers =
            self.servers.iter().map(|server| (server.name.clone(), self.server_spec(server, &config_servers)));
        let mut workload = ServiceSpec {
            role: Some(WORKLOAD.into()),
            logs: Some("/var/log/resmoke".into()),
            ..ServiceSpec::default()
        };
        if self.is_left_to_resmoke {
            workload.depends_on = Some(self.servers.iter().map(|server| server.name.clone()).collect());
        } else {
            workload.vars.insert("setup_script".into(), format!("/scripts/{FORM_CLUSTER}").into());
        }
        servers.chain([(WORKLOAD.to_owned(), workload)]).collect()
    }

    pub fn probes(&self) -> Probes {
        let probe = |what: &str| Some(vec!["python3".into(), format!("/scripts/{PROBE_CLUSTER}").into(), what.into()]);
        let fatal_lines =
            Probes::default().fatal_lines().into_iter().chain([r#""s":"F""#]).map(str::to_owned).collect();
        Probes {
            roles: probe("roles").filter(|_| !self.sets.is_empty()),
            role_names: vec!["primary".into(), "secondary".into()],
            recovered: probe("recovered"),
            fatal_lines: Some(fatal_lines),
            ..Probes::default()
        }
    }

    /// What a test command may say that it needs, and this cluster has not.
    pub fn lacking(&self) -> Vec<&'static str> {
        let features = [
            ("replication", !self.sets.is_empty()),
            ("sharding", !self.routers().is_empty()),
            ("resmoke", self.has_resmoke),
        ];
        features.into_iter().filter_map(|(name, is_there)| (!is_there).then_some(name)).collect()
    }

    /// What the cluster adds to `/scripts`.
    pub fn scripts(&self) -> Tree {
        let (routers, first) = (self.routers(), self.servers[0].host());
        let (for_shell, uri) = match (&routers[..], self.sets.first()) {
            ([], None) => (first.clone(), format!("mongodb://{first}/")),
            ([], Some(set)) if self.is_direct => (set.seed_list(), format!("mongodb://{first}/?directConnection=true")),
            ([], Some(set)) => {
                (set.seed_list(), format!("mongodb://{}/?replicaSet={}", set.seeds.join(","), set.name()))
            }
            _ => (routers.join(","), format!("mongodb://{}/", routers.join(","))),
        };
        let print_connection_string = format!(
            "#!/bin/bash\n\
             # Prints what `mongo --host` takes or, with --uri, what drivers take.\n\
             if [[ ${{1-}} == --uri ]]; then echo {}; else echo {}; fi\n",
            shell::quote(&uri),
            shell::quote(&for_shell),
        );
        let description = json!({
            "uri": uri,
            "address": for_shell,
            "routers": routers,
            "sets": self.sets,
            "standalone": self.sets.is_empty().then_some(first),
            "login": self.key.as_ref().map(|key| json!({"user": "__system", "password": key})),
            "before_shards": self.before_shards,
            "last_commands": self.last_commands,
        });
        let mut scripts = Tree::from_iter([
            ("cluster.json", Entry::text(files::pretty_json(&description))),
            ("print_connection_string.sh", Entry::script(print_connection_string)),
        ]);
        scripts.graft(SHIPPED_FOLDER, self.key_files.clone());
        scripts
    }

    fn routers(&self) -> Vec<String> {
        self.servers.iter().filter(|server| server.role == Role::Router).map(Server::host).collect()
    }

    fn server_spec(&self, server: &Server, config_servers: &str) -> ServiceSpec {
        let log = format!("{LOG_FOLDER}/mongodb.log");
        let mut flags = server
            .flags
            .clone()
            .option("port", server.port)
            .option("bind_ip", "0.0.0.0")
            .option("logpath", log.as_str())
            .option("logappend", true);
        if let Some(set) = &server.replica_set {
            flags = flags.option("replSet", set.as_str());
        }
        if matches!(server.role, Role::Shard | Role::ConfigServer) {
            flags = flags.option(server.role.label(), true);
        }
        let (program, flags) = match server.role {
            Role::Router => ("mongos", flags.option("configdb", config_servers)),
            _ => ("mongod", flags.option("dbpath", server.data_folder)),
        };
        let keys = (!self.key_files.is_empty())
            .then(|| json!({"from": format!("/scripts/{SHIPPED_FOLDER}"), "to": PRIVATE_FOLDER}));
        // A router listens only once the config servers have been formed.
        let is_waiting = server.role == Role::Router && self.is_left_to_resmoke;
        ServiceSpec {
            image: Some(SERVER_IMAGE.into()),
            script: Some("mongo_init.sh".into()),
            command: Some([program.to_owned()].into_iter().chain(flags.arguments()).map(Into::into).collect()),
            port: Some(server.port),
            healthcheck: is_waiting.then(|| vec!["true".into()]),
            data: Some(server.data_folder.into()),
            logs: Some(LOG_FOLDER.into()),
            role: Some(server.role.label().into()),
            replica_set: server.replica_set.clone(),
            vars: [("log".to_owned(), log.into()), ("keys".to_owned(), keys.into())].into_iter().collect(),
            ..ServiceSpec::default()
        }
    }
}

/// What MongoDB's launcher expects of any plan that uses its server image.
pub fn conventions(plan: &Plan) -> Option<Conventions> {
    let is_server =
        |service: &&Service| service.image.parse::<Reference>().is_ok_and(|image| image.short_name() == SERVER_IMAGE);
    let servers: Vec<String> = plan.services.iter().filter(is_server).map(|service| service.name.clone()).collect();
    (!servers.is_empty()).then_some(Conventions { scripts_folder: "/scripts/", log_folder: LOG_FOLDER, servers })
}
