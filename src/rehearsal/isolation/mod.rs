//! Rewrites a bundle's compose file so that a run shares nothing with any other, and has no way out.

mod addresses;
mod host_access;
mod mounts;

use std::collections::BTreeSet;

use addresses::pin_hardware_address;
pub use addresses::{depends_on_subnet, move_subnet, pin_names};
use host_access::Guard;
use mounts::Mounts;
use serde_json::{Value, json};

use crate::build::Build;
use crate::compose::{as_mapping, entries_mut, items, set_entry, text};
use crate::engine::Product;
use crate::error::Result;
use crate::tree::{Entry, Tree};

/// On everything that a run creates, with the run's project name as its value.
pub const RUN_LABEL: &str = "topo.run";
/// One volume, mounted in every container and every helper.
pub const SHARED_VOLUME: &str = "topo-shared";
pub const SHARED_FOLDER: &str = "/topo";
/// Holds a folder of SDK output for each service.
pub const SDK_FOLDER: &str = "/topo/sdk";
/// Where workloads record histories.
pub const HISTORY_FOLDER: &str = "/topo/histories";
/// The collector makes these, and the tools.
pub const LEASED_FOLDER: &str = "/topo/open";
pub const CLOCK_FOLDER: &str = "/topo/clock";
pub const STOP_FOLDER: &str = "/topo/stop";
pub const POINTS_FOLDER: &str = "/topo/points";
const TOOLS_FOLDER: &str = "/topo/tools";

/// What a run adds to its containers.
#[derive(Clone, Copy, PartialEq)]
pub enum Instruments {
    None,
    /// A clock can be moved, or a point held, only in a program that was started with that in mind.
    Collector {
        clocks: bool,
        points: bool,
    },
}

impl Instruments {
    fn variables(self, service: &str, gets_faults: bool) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            ("ANTITHESIS_OUTPUT_DIR", format!("{SDK_FOLDER}/{service}")),
            ("TOPO_HISTORIES", HISTORY_FOLDER.into()),
        ];
        let Self::Collector { clocks, points } = self else {
            variables.push(("ANTITHESIS_SDK_LOCAL_OUTPUT", format!("{SDK_FOLDER}/{service}/main.jsonl")));
            return variables;
        };
        if points {
            variables.extend([
                ("TOPO_HOOK", format!("{TOOLS_FOLDER}/hook")),
                ("TOPO_POINTS", format!("{POINTS_FOLDER}/{service}")),
            ]);
        }
        variables.push(("ANTITHESIS_SDK_LOCAL_OUTPUT", format!("{LEASED_FOLDER}/{service}")));
        variables.push(("ANTITHESIS_STOP_FAULTS", format!("{TOOLS_FOLDER}/stop_faults")));
        if clocks && gets_faults {
            variables.extend([
                ("LD_PRELOAD", format!("{TOOLS_FOLDER}/topo_clock.so")),
                ("TOPO_CLOCK_FILE", format!("{CLOCK_FOLDER}/{service}")),
            ]);
        }
        variables
    }
}

pub struct Isolated {
    pub compose: Value,
    /// What the compose file still needs beside it.
    pub files: Tree,
    /// Each service's log folder, as a path in its container.
    pub log_mounts: Vec<(String, String)>,
    /// In words, what of the host's was replaced by something private.
    pub stand_ins: BTreeSet<String>,
}

/// Where and how a build is to run.
pub struct Surroundings<'a> {
    pub run: &'a str,
    pub instruments: Instruments,
    pub product: Product,
    /// What the user lets reach the host, each as KEY or KEY:SERVICE.
    pub allowed: &'a [String],
}

/// Refuses a build that would reach the host in a way that has no stand-in and was not allowed.
pub fn isolate(build: &Build, surroundings: &Surroundings) -> Result<Isolated> {
    let Surroundings { run, instruments, product, allowed } = *surroundings;
    let (plan, mut compose) = (&build.plan, build.bundle.compose.clone());
    let guard = Guard::new(plan, allowed);
    guard.check_top_level(&compose, &build.bundle.files)?;
    let mut mounts = Mounts::new(&build.bundle);
    let mut uses_default_network = false;
    for service in &plan.services {
        let (name, definition) = (&service.name, &mut compose["services"][&service.name]);
        guard.check_service(service, definition)?;
        mounts.confine(service, definition, &guard)?;
        for (variable, value) in instruments.variables(name, service.faults) {
            set_entry(definition, "environment", variable, value);
        }
        set_entry(definition, "labels", RUN_LABEL, run);
        uses_default_network |= detach_from_host(name, definition);
        if product == Product::Podman {
            pin_hardware_address(name, definition);
        }
    }

    let Mounts { volumes, log_mounts, mut stand_ins, .. } = mounts;
    volumes.iter().for_each(|volume| compose["volumes"][volume] = json!({}));
    if uses_default_network && compose["networks"]["default"].is_null() {
        compose["networks"]["default"] = json!({});
    }
    for (name, volume) in entries_mut(&mut compose["volumes"]) {
        if !is_in_memory(volume) && ["driver_opts", "external"].iter().any(|key| !volume[key].is_null()) {
            stand_ins.insert(format!("the volume {name}"));
        }
        keep_keys(volume, if is_in_memory(volume) { &["labels", "driver_opts"] } else { &["labels"] });
        set_entry(volume, "labels", RUN_LABEL, run);
    }
    for (_, network) in entries_mut(&mut compose["networks"]) {
        close_network(network, product);
        set_entry(network, "labels", RUN_LABEL, run);
    }
    remove_keys(&mut compose, &["name", "version"]);
    let is_needed = |(path, _): &(&str, &Entry)| !path.starts_with("debug/");
    let files = build.bundle.files.iter().filter(is_needed).map(|(path, entry)| (path, entry.clone())).collect();
    Ok(Isolated { compose, files, log_mounts, stand_ins })
}

/// The only `driver_opts` that name no storage outside the run.
fn is_in_memory(volume: &Value) -> bool {
    let options = &volume["driver_opts"];
    let is_plain = |option: &str| {
        ["size=", "uid=", "gid=", "mode=", "nr_inodes=", "no"].iter().any(|start| option.starts_with(start))
    };
    options["type"] == "tmpfs"
        && text(&options["o"]).is_none_or(|all| !all.contains('$') && all.split(',').all(is_plain))
}

/// Whatever its driver was, it becomes a bridge that leads nowhere.
fn close_network(network: &mut Value, product: Product) {
    keep_keys(network, &["labels", "ipam", "enable_ipv4", "enable_ipv6"]);
    network.get_mut("ipam").into_iter().for_each(|ipam| keep_keys(ipam, &["config"]));
    network["internal"] = true.into();
    // Otherwise the host has an address on it, at which containers reach whatever the host serves.
    // Podman needs that address for its name server.
    if product == Product::Docker {
        network["driver_opts"] = json!({"com.docker.network.bridge.inhibit_ipv4": "true"});
    }
}

/// Drops what is global to the engine, or would have it pull or send logs. Returns whether the default network is used.
fn detach_from_host(name: &str, service: &mut Value) -> bool {
    let container_name = service["container_name"].as_str().filter(|other| *other != name).map(str::to_owned);
    remove_keys(service, &["container_name", "ports", "pull_policy"]);
    if !service["logging"]["driver"].is_null() {
        remove_keys(service, &["logging"]);
    }
    if ["bridge", "default"].iter().any(|mode| service["network_mode"] == *mode) {
        remove_keys(service, &["network_mode"]);
    }
    if !service["network_mode"].is_null() {
        return false;
    }
    let mut networks = as_mapping(&service["networks"]);
    if networks.is_empty() {
        networks.insert("default".into(), Value::Null);
    }
    if let Some(alias) = container_name {
        for attachment in networks.values_mut() {
            attachment["aliases"] = [items(&attachment["aliases"]), &[alias.as_str().into()]].concat().into();
        }
    }
    let uses_default = networks.contains_key("default");
    service["networks"] = networks.into();
    uses_default
}

fn remove_keys(owner: &mut Value, keys: &[&str]) {
    if let Some(map) = owner.as_object_mut() {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn keep_keys(owner: &mut Value, keys: &[&str]) {
    if let Some(map) = owner.as_object_mut() {
        map.retain(|key, _| keys.contains(&key.as_str()));
    }
}
