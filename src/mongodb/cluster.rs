//! A MongoDB deployment, however it was described, and the services and scripts that run it.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::binaries::Version;
use super::flags::Flags;
use crate::image::Reference;
use crate::lint::Conventions;
use crate::topology::file::ServiceSpec;
use crate::topology::{Plan, Service, WORKLOAD};
use crate::tree::{Entry, Tree};
use crate::{files, shell};

pub const SERVER_IMAGE: &str = "mongo-binaries";
/// The program in `templates/` that the workload runs to form the cluster.
pub const FORM_CLUSTER: &str = "form_cluster.py";
pub const MAX_MEMBERS: usize = 50;
pub const MAX_VOTERS: usize = 7;

const LOG_FOLDER: &str = "/var/log/mongodb";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Of a replica set that is not part of a sharded cluster.
    Member,
    Shard,
    ConfigServer,
    Router,
}

impl Role {
    fn label(self) -> &'static str {
        match self {
            Self::Member => "mongod",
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
}

impl Server {
    pub fn host(&self) -> String {
        format!("{}:{}", self.name, self.port)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ReplicaSet {
    pub is_shard: bool,
    /// The argument of `replSetInitiate`.
    pub config: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// `None` leaves the choice to the recipe.
    pub version: Option<Version>,
    /// In the order that they get addresses.
    pub servers: Vec<Server>,
    pub sets: Vec<ReplicaSet>,
}

impl Cluster {
    pub fn services(&self) -> IndexMap<String, ServiceSpec> {
        let config_servers = self.seed_list(Role::ConfigServer);
        let servers = self.servers.iter().map(|server| (server.name.clone(), server_spec(server, &config_servers)));
        let workload = ServiceSpec {
            vars: [("setup_script".to_owned(), format!("/scripts/{FORM_CLUSTER}").into())].into_iter().collect(),
            role: Some(WORKLOAD.into()),
            logs: Some("/var/log/resmoke".into()),
            ..ServiceSpec::default()
        };
        servers.chain([(WORKLOAD.to_owned(), workload)]).collect()
    }

    /// What the cluster adds to `/scripts`.
    pub fn scripts(&self, form_cluster: &str) -> Tree {
        let routers = self.hosts(Role::Router);
        let (for_shell, uri) = if routers.is_empty() {
            let set = self.servers[0].replica_set.as_deref().unwrap_or_default();
            (
                self.seed_list(Role::Member),
                format!("mongodb://{}/?replicaSet={set}", self.hosts(Role::Member).join(",")),
            )
        } else {
            (routers.join(","), format!("mongodb://{}/", routers.join(",")))
        };
        let print_connection_string = format!(
            "#!/bin/bash\n\
             # Prints what `mongo --host` takes or, with --uri, what drivers take.\n\
             if [[ ${{1-}} == --uri ]]; then echo {}; else echo {}; fi\n",
            shell::quote(&uri),
            shell::quote(&for_shell),
        );
        let description = json!({"uri": uri, "routers": routers, "sets": self.sets});
        Tree::from_iter([
            ("cluster.json", Entry::text(files::pretty_json(&description))),
            ("print_connection_string.sh", Entry::script(print_connection_string)),
            (FORM_CLUSTER, Entry::script(form_cluster.to_owned())),
        ])
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Server> {
        self.servers.iter().filter(move |server| server.role == role)
    }

    fn hosts(&self, role: Role) -> Vec<String> {
        self.with_role(role).map(Server::host).collect()
    }

    /// `SET/host:port,...` for a role that only one set has.
    fn seed_list(&self, role: Role) -> String {
        let set = self.with_role(role).find_map(|server| server.replica_set.as_deref());
        set.map(|set| format!("{set}/")).unwrap_or_default() + &self.hosts(role).join(",")
    }
}

/// What MongoDB's launcher expects of any plan that uses its server image.
pub fn conventions(plan: &Plan) -> Option<Conventions> {
    let is_server =
        |service: &&Service| service.image.parse::<Reference>().is_ok_and(|image| image.short_name() == SERVER_IMAGE);
    let servers: Vec<String> = plan.services.iter().filter(is_server).map(|service| service.name.clone()).collect();
    (!servers.is_empty()).then_some(Conventions { scripts_folder: "/scripts/", log_folder: LOG_FOLDER, servers })
}

fn server_spec(server: &Server, config_servers: &str) -> ServiceSpec {
    let data = if server.role == Role::ConfigServer { "/data/configdb" } else { "/data/db" };
    let log = format!("{LOG_FOLDER}/mongodb.log");
    let mut placement = Flags::default()
        .option("port", server.port)
        .option("bind_ip", "0.0.0.0")
        .option("logpath", log.as_str())
        .option("logappend", true)
        .option("shardsvr", server.role == Role::Shard)
        .option("configsvr", server.role == Role::ConfigServer);
    if let Some(set) = &server.replica_set {
        placement = placement.option("replSet", set.as_str());
    }
    let (program, placement) = match server.role {
        Role::Router => ("mongos", placement.option("configdb", config_servers)),
        _ => ("mongod", placement.option("dbpath", data)),
    };
    let arguments = server.flags.clone().overlaid(&placement).arguments();
    ServiceSpec {
        image: Some(SERVER_IMAGE.into()),
        script: Some("mongo_init.sh".into()),
        command: Some([program.to_owned()].into_iter().chain(arguments).map(Into::into).collect()),
        port: Some(server.port),
        data: Some(data.into()),
        logs: Some(LOG_FOLDER.into()),
        role: Some(server.role.label().into()),
        replica_set: server.replica_set.clone(),
        vars: [("log".to_owned(), log.into())].into_iter().collect(),
        ..ServiceSpec::default()
    }
}
