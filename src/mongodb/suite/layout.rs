//! Lays out a fixture's servers: their names, their ports, and the sets that they form.

use serde_json::{Value, json};

use super::Arguments;
use super::fixture::{Fixture, Options, PLACE, SetKeys, Sharded, refusal};
use super::parameters::{Context, merged};
use crate::base::error::{Error, Result};
use crate::base::yaml::Document;
use crate::mongodb::binaries::Version;
use crate::mongodb::cluster::{Cluster, MAX_MEMBERS, MAX_VOTERS, ReplicaSet, Role, Server};

const BASE_PORT: u16 = 20_000;
/// resmoke gives each fixture this many, and fails past them.
const MAX_PORTS: usize = 40;

pub fn cluster(
    suite: &Document,
    arguments: &Arguments,
    feature_flags: &[String],
    version: Option<Version>,
) -> Result<Cluster> {
    let context = Context { arguments, feature_flags, version: version.as_ref() };
    let mut layout = Layout { suite, context, cluster: Cluster::default(), ports_taken: 0, is_sharded: false };
    match Fixture::read(suite)? {
        Fixture::Standalone(keys) => {
            layout.add_server(
                "mongodfixture_job0".into(),
                Role::Standalone,
                None,
                &keys.mongod_options,
                keys.use_priority_port,
            )?;
        }
        Fixture::ReplicaSet(keys) => layout.lone_set(*keys)?,
        Fixture::Sharded(keys) => layout.sharded(*keys)?,
    }
    Ok(Cluster { version: version.clone(), ..layout.cluster })
}

struct Layout<'a> {
    suite: &'a Document,
    context: Context<'a>,
    cluster: Cluster,
    ports_taken: usize,
    is_sharded: bool,
}

/// One replica set to make.
struct SetPlan {
    name: String,
    host_prefix: Option<String>,
    role: Role,
    is_shard: bool,
    members: usize,
    keys: SetKeys,
}

impl Layout<'_> {
    fn lone_set(&mut self, keys: SetKeys) -> Result<()> {
        let by_option = keys.mongod_options.get("replSet").and_then(Value::as_str).map(str::to_owned);
        let name = by_option.or(keys.replset_name.clone()).unwrap_or("rs".into());
        self.cluster.is_direct = !keys.use_replica_set_connection_string.unwrap_or(keys.all_nodes_electable);

        let mut defaults = json!({"setDefaultRWConcern": 1});
        if let Some(concern) = &keys.default_read_concern {
            defaults["defaultReadConcern"] = concern.clone();
        }
        match &keys.default_write_concern {
            Some(Value::Bool(true)) => defaults["defaultWriteConcern"] = json!({"w": "majority", "wtimeout": 300_321}),
            Some(concern) => defaults["defaultWriteConcern"] = concern.clone(),
            None => {}
        }
        self.cluster
            .last_commands
            .extend((keys.default_read_concern.is_some() || keys.default_write_concern.is_some()).then_some(defaults));
        let (host_prefix, members) = (keys.replicaset_logging_prefix.clone(), keys.num_nodes.unwrap_or(2));
        self.add_set(SetPlan { name, host_prefix, role: Role::Member, is_shard: false, members, keys })
    }

    /// Ports go to the config servers, the shards and then the routers. Addresses go to the config
    /// servers, the routers and then the shards, with a config shard in its place among those.
    fn sharded(&mut self, mut keys: Sharded) -> Result<()> {
        self.is_sharded = true;
        self.check_sharded(&keys)?;
        let shards = self.count("num_shards", self.context.arguments.shards.or(keys.num_shards))?;
        let config_shard = self.config_shard(&keys, shards)?;
        self.apply_cluster_settings(&mut keys);
        let prefix = keys.cluster_logging_prefix.as_ref().map(|prefix| format!("{prefix}_")).unwrap_or_default();
        let for_role = |role: &SetKeys| {
            let mut role = role.clone();
            (role.mongod_options, role.use_priority_ports) =
                (merged(&keys.mongod_options, &role.mongod_options), keys.use_priority_ports);
            role
        };

        if config_shard.is_none() {
            self.add_set(SetPlan {
                name: keys.configsvr_replset_name.clone().unwrap_or("config-rs".into()),
                host_prefix: Some(format!("{prefix}configsvr")),
                role: Role::ConfigServer,
                is_shard: false,
                members: keys.configsvr_options.num_nodes.unwrap_or(1),
                keys: for_role(&keys.configsvr_options),
            })?;
        }
        let dedicated = self.cluster.servers.len();
        let mut shard_servers = vec![Vec::new(); shards];
        for index in config_shard.into_iter().chain((0..shards).filter(|index| Some(*index) != config_shard)) {
            let is_config = Some(index) == config_shard;
            self.add_set(SetPlan {
                name: format!("{}{index}", keys.shard_replset_name_prefix.as_deref().unwrap_or("shard-rs")),
                host_prefix: Some(format!("{prefix}shard{index}")),
                role: if is_config { Role::ConfigServer } else { Role::Shard },
                is_shard: true,
                members: keys.num_rs_nodes_per_shard.unwrap_or(1),
                keys: for_role(&if is_config {
                    both_roles(&keys.shard_options, &keys.configsvr_options)
                } else {
                    keys.shard_options.clone()
                }),
            })?;
            shard_servers[index] = self.cluster.servers.split_off(dedicated);
        }
        let routers = self.count("num_mongos", keys.num_mongos)?;
        for index in 0..routers {
            let name = if routers == 1 { format!("{prefix}mongos") } else { format!("{prefix}mongos{index}") };
            self.add_server(name, Role::Router, None, &keys.mongos_options, keys.use_priority_ports)?;
        }
        self.cluster.servers.extend(shard_servers.into_iter().flatten());
        Ok(())
    }

    fn check_sharded(&self, keys: &Sharded) -> Result<()> {
        let has_defaults = |role: &SetKeys| role.default_read_concern.is_some() || role.default_write_concern.is_some();
        let (key, problem) = if keys.mongod_options.contains_key("dbpath") {
            ("mongod_options", "a sharded fixture cannot set dbpath")
        } else if keys.shard_options.num_nodes.is_some() {
            ("shard_options", "a shard's size is num_rs_nodes_per_shard")
        } else if has_defaults(&keys.shard_options) || has_defaults(&keys.configsvr_options) {
            ("shard_options", "default concerns cannot be set for one role of a cluster")
        } else if keys.random_migrations && keys.enable_balancer == Some(false) {
            ("random_migrations", "this needs the balancer")
        } else {
            return Ok(());
        };
        Err(refusal(self.suite, key, problem))
    }

    fn count(&self, key: &str, count: Option<usize>) -> Result<usize> {
        let count = count.unwrap_or(1);
        if (1..=MAX_PORTS).contains(&count) {
            Ok(count)
        } else {
            Err(refusal(self.suite, key, format_args!("{count} is not from 1 to {MAX_PORTS}")))
        }
    }

    /// The suite's own key wins over the flag, even when it is null.
    fn config_shard(&self, keys: &Sharded, shards: usize) -> Result<Option<usize>> {
        let is_written = self.suite.value[PLACE[0]][PLACE[1]].get("config_shard").is_some();
        let choice = if is_written {
            keys.config_shard.clone().map(|choice| choice.0)
        } else {
            self.context.arguments.config_shard.clone()
        };
        match choice.as_deref() {
            None => Ok((keys.use_auto_bootstrap_procedure == Some(true)).then_some(0)),
            Some("any") => Ok(Some(0)),
            Some(index) => index.parse().ok().filter(|index| *index < shards).map(Some).ok_or_else(|| {
                refusal(
                    self.suite,
                    "config_shard",
                    format_args!("`{index}` is neither `any` nor the index of one of {shards} shards"),
                )
            }),
        }
    }

    fn apply_cluster_settings(&mut self, keys: &mut Sharded) {
        if keys.enable_balancer == Some(false) {
            self.cluster.before_shards.push(json!({"balancerStop": 1}));
        }
        let parameter = keys.set_cluster_parameter.take();
        self.cluster
            .last_commands
            .extend(parameter.map(|setting| json!({"setClusterParameter": {setting.parameter: setting.value}})));
        if keys.random_migrations {
            let random = json!({"failpoint.balancerShouldReturnRandomMigrations": {"mode": "alwaysOn"}, "balancerMigrationsThrottlingMs": 250});
            keys.mongod_options = merged(&with_parameters(random), &keys.mongod_options);
        }
    }

    fn add_set(&mut self, SetPlan { name, host_prefix, role, is_shard, members, keys }: SetPlan) -> Result<()> {
        let size = self.context.arguments.members.unwrap_or(members);
        if !(1..MAX_MEMBERS).contains(&size) {
            return Err(self.suite.error(&PLACE, format_args!("{name} cannot have {size} members")));
        }
        let mut set = ReplicaSet { is_shard, config: set_config(&name, role, &keys), ..ReplicaSet::default() };
        let mut members: Vec<Value> = Vec::new();
        for index in 0..size + usize::from(keys.start_initial_sync_node) {
            let is_syncing = index == size;
            let mut failpoints = json!({});
            if let (true, Some(previous)) = (keys.linear_chain || self.context.arguments.linear_chain, members.last()) {
                failpoints["failpoint.forceSyncSourceCandidate"] =
                    json!({"mode": "alwaysOn", "data": {"hostAndPort": previous["host"]}});
            }
            let is_paused = is_syncing && keys.initial_sync_uninitialized_fcv;
            if is_paused {
                failpoints["failpoint.initialSyncHangAfterResettingFCV"] = json!({"mode": "alwaysOn"});
            }
            let host_name = host_prefix
                .iter()
                .cloned()
                .chain([member_name(index, size, keys.all_nodes_electable)])
                .collect::<Vec<_>>()
                .join("_");
            let options = merged(&keys.mongod_options, &with_parameters(failpoints));
            let server = self.add_server(host_name, role, Some(&name), &options, keys.use_priority_ports)?;

            set.paused.extend(is_paused.then(|| server.host()));
            set.seeds.extend((!(is_syncing && keys.hide_initial_sync_node_from_conn_string)).then(|| server.host()));
            members.push(member_config(index, is_syncing, server, &keys));
        }
        set.config["members"] = members.into();
        self.cluster.sets.push(set);
        Ok(())
    }

    fn add_server(
        &mut self,
        name: String,
        role: Role,
        set: Option<&str>,
        options: &Options,
        has_priority_port: bool,
    ) -> Result<&Server> {
        let key = if role == Role::Router { "mongos_options" } else { "mongod_options" };
        let mut flags = self
            .context
            .flags(options, role, self.is_sharded)
            .map_err(|error| self.suite.locate(&[PLACE[0], PLACE[1], key], error))?;
        let port = self.take_port()?;
        let has_grpc = flags.set_parameters.get("featureFlagGRPC").is_some_and(|value| *value != false);
        let mut further = [("priorityPort", has_priority_port), ("grpcPort", has_grpc)];
        if role == Role::Router {
            further.reverse();
        }
        for (option, _) in further.into_iter().filter(|(_, is_wanted)| *is_wanted) {
            flags = flags.option(option, self.take_port()?);
        }
        let replica_set = set.map(str::to_owned);
        Ok(self.cluster.servers.push_mut(Server { name, role, port, replica_set, flags, data_folder: "/data/db" }))
    }

    fn take_port(&mut self) -> Result<u16> {
        let port = self.context.arguments.base_port.unwrap_or(BASE_PORT).checked_add(self.ports_taken as u16);
        self.ports_taken += 1;
        let too_many = || {
            Error::input(format!(
                "{} needs more than the {MAX_PORTS} ports that resmoke gives a fixture",
                self.suite.file
            ))
        };
        port.filter(|_| self.ports_taken <= MAX_PORTS).ok_or_else(too_many)
    }
}

fn with_parameters(parameters: Value) -> Options {
    Options::from_iter([("set_parameters".to_owned(), parameters)])
}

/// A config shard takes the keys of both roles, but its size from the shards.
fn both_roles(shard: &SetKeys, config: &SetKeys) -> SetKeys {
    let mut keys = shard.clone();
    keys.mongod_options = merged(&shard.mongod_options, &config.mongod_options);
    if !config.replset_config_options.settings.is_empty() {
        keys.replset_config_options.settings.clone_from(&config.replset_config_options.settings);
    }
    keys.start_initial_sync_node |= config.start_initial_sync_node;
    keys.electable_initial_sync_node |= config.electable_initial_sync_node;
    keys.hide_initial_sync_node_from_conn_string |= config.hide_initial_sync_node_from_conn_string;
    keys.initial_sync_uninitialized_fcv |= config.initial_sync_uninitialized_fcv;
    keys.all_nodes_electable |= config.all_nodes_electable;
    keys.linear_chain |= config.linear_chain;
    keys.voting_secondaries = keys.voting_secondaries.or(config.voting_secondaries);
    keys.write_concern_majority_journal_default =
        keys.write_concern_majority_journal_default.or(config.write_concern_majority_journal_default);
    keys
}

fn member_name(index: usize, size: usize, all_electable: bool) -> String {
    match index {
        _ if index == size => "initsync".into(),
        _ if all_electable => format!("node{index}"),
        0 => "primary".into(),
        _ if size == 2 => "secondary".into(),
        _ => format!("secondary{}", index - 1),
    }
}

fn set_config(name: &str, role: Role, keys: &SetKeys) -> Value {
    let mut settings = keys.replset_config_options.settings.clone();
    // What resmoke forces under Antithesis, and skips when it finds a set already formed.
    let forced = [
        ("electionTimeoutMillis", json!(2000)),
        ("heartbeatTimeoutSecs", json!(1)),
        ("catchUpTimeoutMillis", json!(0)),
        ("chainingAllowed", json!(false)),
    ];
    settings.extend(forced.map(|(key, value)| (key.to_owned(), value)));
    let mut config = json!({"_id": name, "protocolVersion": 1, "settings": settings});
    if role == Role::ConfigServer || (role == Role::Member && keys.replset_config_options.configsvr) {
        config["configsvr"] = true.into();
    }
    if let Some(is_journalled) = keys.write_concern_majority_journal_default {
        config["writeConcernMajorityJournalDefault"] = is_journalled.into();
    }
    config
}

fn member_config(index: usize, is_syncing: bool, server: &Server, keys: &SetKeys) -> Value {
    let (is_electable, votes) = match index {
        0 => (true, true),
        _ if is_syncing => (keys.electable_initial_sync_node, keys.electable_initial_sync_node),
        _ => (keys.all_nodes_electable, index < MAX_VOTERS && keys.voting_secondaries != Some(false)),
    };
    let mut member = json!({"_id": index, "host": server.host(), "priority": u8::from(is_electable && votes), "votes": u8::from(votes)});
    if is_syncing && !is_electable {
        member["hidden"] = true.into();
    }
    if let Some(port) = server.flags.options.get("priorityPort") {
        member["priorityPort"] = port.clone();
    }
    member
}
