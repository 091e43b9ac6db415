//! Rewrites a bundle's compose file so that a run shares nothing with any other, and has no way out.

mod addresses;
mod data_volumes;
mod host_access;
mod mounts;

use std::collections::BTreeSet;

use addresses::pin_hardware_address;
pub use addresses::{depends_on_subnet, move_subnet, pin_names};
pub use data_volumes::{DataVolume, data_volumes};
use host_access::Guard;
use mounts::Mounts;
use serde_json::{Value, json};

use crate::backend::docker::engine::{NEVER_ROTATED, ON_DEMAND, Product};
use crate::base::error::Result;
use crate::base::json::{as_mapping, entries_mut, items, set_entry};
use crate::base::tree::{Entry, Tree};
use crate::bundle::Bundle;
use crate::check::places::{HISTORY_VARIABLE, REHEARSAL_VARIABLE};
use crate::plan::compose::Mount;
use crate::plan::compose::text;
use crate::plan::{HEALTH_INTERVAL, Plan, Service};

/// On everything that a run creates, with the run's project name as its value.
pub const RUN_LABEL: &str = "topo.run";
/// One volume, mounted in every container and every helper.
pub const SHARED_VOLUME: &str = "topo-shared";
pub const SHARED_FOLDER: &str = "/topo";
/// Where workloads record histories. The collector makes this folder, those below, and the tools.
pub const HISTORY_FOLDER: &str = "/topo/histories";
/// Holds each service's `ANTITHESIS_OUTPUT_DIR`.
const SDK_FOLDER: &str = "/topo/sdk";
/// Holds each service's `ANTITHESIS_SDK_LOCAL_OUTPUT`.
pub const LEASED_FOLDER: &str = "/topo/open";
pub const CLOCK_FOLDER: &str = "/topo/clock";
pub const STOP_FOLDER: &str = "/topo/stop";
pub const POINTS_FOLDER: &str = "/topo/points";
pub const TOOLS_FOLDER: &str = "/topo/tools";
/// Beside the compose file. It holds each service's `libvoidstar.so`, under the service's name.
pub const LIBRARY_FOLDER: &str = ".topo-libraries";
pub const LIBRARY_PATH: &str = "/usr/lib/libvoidstar.so";

/// What a run adds to its containers.
#[derive(Clone, Copy, Default)]
pub struct Instruments {
    pub has_libraries: bool,
    pub moves_clocks: bool,
    pub holds_points: bool,
}

impl Instruments {
    fn add_to(self, service: &Service, definition: &mut Value) {
        let name = &service.name;
        let mut variables = vec![
            ("ANTITHESIS_OUTPUT_DIR", format!("{SDK_FOLDER}/{name}")),
            ("ANTITHESIS_SDK_LOCAL_OUTPUT", format!("{LEASED_FOLDER}/{name}")),
            ("ANTITHESIS_STOP_FAULTS", format!("{TOOLS_FOLDER}/stop_faults")),
            (HISTORY_VARIABLE, HISTORY_FOLDER.into()),
            (REHEARSAL_VARIABLE, "1".into()),
        ];
        if self.holds_points {
            variables.push(("TOPO_HOOK", format!("{TOOLS_FOLDER}/hook")));
            variables.push(("TOPO_POINTS", format!("{POINTS_FOLDER}/{name}")));
        }
        if self.moves_clocks && service.faults {
            variables.push(("LD_PRELOAD", format!("{TOOLS_FOLDER}/topo_clock.so")));
            variables.push(("TOPO_CLOCK_FILE", format!("{CLOCK_FOLDER}/{name}")));
        }
        for (variable, value) in variables {
            set_entry(definition, "environment", variable, value);
        }
        if self.has_libraries {
            let mut mounts = items(&definition["volumes"]).to_vec();
            mounts.retain(|entry| Mount::parse(entry).target != LIBRARY_PATH);
            mounts.push(format!("./{LIBRARY_FOLDER}/{name}:{LIBRARY_PATH}:ro").into());
            definition["volumes"] = mounts.into();
        }
        // Neither the engine's own driver nor its limits may lose a line.
        definition["logging"] = json!({"driver": "json-file", "options": {"max-size": NEVER_ROTATED}});
    }
}

/// A service's log folder.
pub struct LogMount {
    pub service: String,
    /// `None` if the bundle has files there, so that it stays a folder of the host.
    pub volume: Option<String>,
    /// In its container.
    pub folder: String,
}

pub struct Isolated {
    pub compose: Value,
    /// What the compose file still needs beside it.
    pub files: Tree,
    pub log_mounts: Vec<LogMount>,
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

/// `plan` has had its replicas split. Refuses a build that would reach the host in a way that has no stand-in and was not allowed.
pub fn isolate(plan: &Plan, bundle: &Bundle, surroundings: &Surroundings) -> Result<Isolated> {
    let Surroundings { run, instruments, product, allowed } = *surroundings;
    let mut compose = bundle.compose.clone();
    let guard = Guard::new(plan, allowed);
    guard.check_top_level(&compose, &bundle.files)?;
    let mut mounts = Mounts::new(bundle);
    let mut uses_default_network = false;
    for service in &plan.services {
        let (name, definition) = (&service.name, &mut compose["services"][&service.name]);
        guard.check_service(service, definition)?;
        mounts.confine(service, definition, &guard)?;
        instruments.add_to(service, definition);
        // Checking every node every two seconds would take a sixth of a small machine.
        if service.init.is_some() && definition["healthcheck"]["interval"] == HEALTH_INTERVAL {
            definition["healthcheck"]["interval"] = format!("{}s", ON_DEMAND.as_secs()).into();
        }
        set_entry(definition, "labels", RUN_LABEL, run);
        uses_default_network |= detach_from_host(definition);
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
    let mut files: Tree = bundle.files.iter().filter(is_needed).map(|(path, entry)| (path, entry.clone())).collect();
    for service in plan.services.iter().filter(|_| instruments.has_libraries) {
        // It is filled before the service starts.
        files.insert(format!("{LIBRARY_FOLDER}/{}", service.name), Entry::script(""));
    }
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

/// Drops what is global to the engine, or would have it pull. Returns whether the default network is used.
fn detach_from_host(service: &mut Value) -> bool {
    remove_keys(service, &["ports", "pull_policy"]);
    if !service["network_mode"].is_null() {
        return false;
    }
    let mut networks = as_mapping(&service["networks"]);
    if networks.is_empty() {
        networks.insert("default".into(), Value::Null);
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
