//! Rewrites a bundle's compose file so that a run shares nothing with any other, and has no way out.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use crate::build::Build;
use crate::compose::{Mount, as_mapping, entries, entries_mut, items, set_entry};
use crate::topology::NETWORK;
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
}

pub fn isolate(build: &Build, run: &str, instruments: Instruments) -> Isolated {
    let bundle = &build.bundle;
    let with_faults: HashSet<&String> =
        build.plan.services.iter().filter(|service| service.faults).map(|service| &service.name).collect();
    let mut compose = bundle.compose.clone();
    let state_folders: HashSet<&str> = bundle.state_folders().collect();
    let mut volumes = vec![SHARED_VOLUME.to_owned()];
    let mut log_mounts = Vec::new();
    let mut uses_default_network = false;

    for (name, service) in entries_mut(&mut compose["services"]) {
        // Empty folders and the host's scratch folders become volumes: they start fresh, and leave no root-owned files behind.
        let mut mounts = items(&service["volumes"]).to_vec();
        for entry in &mut mounts {
            let mount = Mount::parse(entry);
            let is_scratch =
                |path: &String| ["/tmp/", "/var/tmp/"].iter().any(|start| format!("{path}/").starts_with(start));
            let state_folder = mount.bundle_path().filter(|path| state_folders.contains(path.as_str()));
            let Some(folder) = state_folder.or(mount.host_path.filter(is_scratch)) else { continue };
            let volume = format!("topo-{}", crate::image::Digest::of(&folder).short());
            *entry = json!({"type": "volume", "source": volume, "target": mount.target, "read_only": mount.read_only, "volume": {"nocopy": true}});
            volumes.push(volume);
            log_mounts.extend(folder.starts_with("logs/").then(|| (name.clone(), mount.target)));
        }
        mounts.push(format!("{SHARED_VOLUME}:{SHARED_FOLDER}").into());
        service["volumes"] = mounts.into();
        for (variable, value) in instruments.variables(name, with_faults.contains(name)) {
            set_entry(service, "environment", variable, value);
        }
        set_entry(service, "labels", RUN_LABEL, run);
        uses_default_network |= detach_from_host(name, service);
    }

    volumes.iter().for_each(|volume| compose["volumes"][volume] = json!({}));
    if uses_default_network && compose["networks"]["default"].is_null() {
        compose["networks"]["default"] = json!({});
    }
    for kind in ["volumes", "networks"] {
        for (_, resource) in entries_mut(&mut compose[kind]) {
            set_entry(resource, "labels", RUN_LABEL, run);
            remove_keys(resource, &["name", "external"]);
            if kind == "networks" {
                resource["internal"] = true.into();
            }
        }
    }
    remove_keys(&mut compose, &["name", "version"]);
    let is_needed = |(path, _): &(&str, &Entry)| !path.starts_with("debug/");
    let files = bundle.files.iter().filter(is_needed).map(|(path, entry)| (path, entry.clone())).collect();
    Isolated { compose, files, log_mounts }
}

/// Drops the global name and the published ports. Returns whether the default network is used.
fn detach_from_host(name: &str, service: &mut Value) -> bool {
    let container_name = service["container_name"].as_str().filter(|other| *other != name).map(str::to_owned);
    remove_keys(service, &["container_name", "ports"]);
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

/// Moves every address that Compose assigns from one subnet to the same place in another.
pub fn move_subnet(compose: &mut Value, from: Ipv4Net, to: Ipv4Net) {
    let shift = |value: &mut Value| {
        let text = value.as_str().unwrap_or_default();
        let (address, suffix) = text.split_at(text.find('/').unwrap_or(text.len()));
        if let Some(address) = address.parse::<Ipv4Addr>().ok().filter(|address| from.contains(address)) {
            *value = format!("{}{suffix}", to.network() | (address & from.hostmask())).into();
        }
    };
    for (_, service) in entries_mut(&mut compose["services"]) {
        let attachments = service.get_mut("networks").into_iter().flat_map(entries_mut);
        attachments.filter_map(|(_, attachment)| attachment.get_mut("ipv4_address")).for_each(shift);
    }
    for (_, network) in entries_mut(&mut compose["networks"]) {
        let pools = network.pointer_mut("/ipam/config").and_then(Value::as_array_mut).into_iter().flatten();
        pools.flat_map(entries_mut).for_each(|(_, value)| shift(value));
    }
}

/// On an internal network the engine leaves a question about a stopped service unanswered, which
/// stalls the asker for ten seconds. So the names on topo's own network go into `/etc/hosts`.
pub fn pin_names(compose: &mut Value) {
    let address = |service: &Value| service["networks"][NETWORK]["ipv4_address"].as_str().map(str::to_owned);
    let hosts =
        entries(&compose["services"]).filter_map(|(name, service)| Some(format!("{name}:{}", address(service)?)));
    let hosts = json!(hosts.collect::<Vec<_>>());
    for (_, service) in entries_mut(&mut compose["services"]) {
        if address(service).is_some() && service["extra_hosts"].is_null() {
            service["extra_hosts"] = hosts.clone();
        }
    }
}

/// Whether anything that [`move_subnet`] does not rewrite spells out an address of `subnet`.
pub fn depends_on_subnet(isolated: &Isolated, subnet: Ipv4Net) -> bool {
    let mentions = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
        words
            .filter_map(|word| word.trim_matches('.').parse::<Ipv4Addr>().ok())
            .any(|address| subnet.contains(&address))
    };
    let mut moved = isolated.compose.clone();
    move_subnet(&mut moved, subnet, Ipv4Net::new_assert(Ipv4Addr::new(240, 0, 0, 0), subnet.prefix_len()));
    mentions(&moved.to_string())
        || isolated.files.iter().any(|(_, entry)| match entry {
            Entry::File { content, .. } => {
                content.head(crate::files::MAX_TEXT_BYTES).is_ok_and(|bytes| mentions(&String::from_utf8_lossy(&bytes)))
            }
            _ => false,
        })
}
