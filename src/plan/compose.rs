//! The parts of Compose's syntax that have more than one form.

use std::path::Path;

use serde_json::Value;

use super::TEST_FOLDER;
use crate::base::json::{as_mapping, entries, items};
use crate::base::tree;
use crate::compose::ShortVolume;

/// One entry of a service's `volumes`.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// A path on the host. Named and anonymous volumes have none.
    pub host_path: Option<String>,
    pub target: String,
    pub read_only: bool,
    /// Whether the engine makes a folder at `host_path` if nothing is there.
    pub creates_source: bool,
}

impl Mount {
    pub fn parse(entry: &Value) -> Self {
        let text = |value: &Value| text(value).unwrap_or_default();
        let Some(short) = entry.is_string().then(|| text(entry)) else {
            let host_path = (entry["type"] == "bind").then(|| text(&entry["source"]));
            let creates_source = is_true(&entry["bind"]["create_host_path"]);
            let read_only = is_true(&entry["read_only"]);
            return Self { host_path, target: text(&entry["target"]), read_only, creates_source };
        };
        let volume = ShortVolume::parse(&short).unwrap_or(ShortVolume { source: None, target: &short, options: "" });
        Self {
            host_path: volume.host_path().map(str::to_owned),
            target: volume.target.to_owned(),
            read_only: volume.is_read_only(),
            creates_source: true,
        }
    }

    /// The source as a path in the bundle, if it is one.
    pub fn bundle_path(&self) -> Option<String> {
        bundle_path(self.host_path.as_ref()?)
    }
}

/// A path written in a compose file as a tree path, unless it leads out of the file's folder.
pub fn bundle_path(path: &str) -> Option<String> {
    if path.starts_with(['/', '~']) { None } else { tree::normalise(path) }
}

/// An absolute path that every host has, so that mounting it works anywhere, though not alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommonHostPath {
    /// A place for temporary files.
    Scratch,
    /// It is the same for every program, and reading it harms nothing.
    Constant,
    /// A way into the host's kernel.
    Kernel,
}

impl CommonHostPath {
    /// The first that holds a path decides.
    const ALL: [(Self, &[&str]); 3] = [
        (Self::Scratch, &["tmp", "var/tmp", "dev/shm"]),
        (
            Self::Constant,
            &["dev/null", "dev/random", "dev/urandom", "dev/zero", "etc/localtime", "etc/timezone", "lib/modules"],
        ),
        (Self::Kernel, &["dev", "proc", "sys"]),
    ];

    pub fn of(path: &str) -> Option<Self> {
        let path = tree::normalise(path.strip_prefix('/')?)?;
        let holds_path = |folder: &&str| Path::new(&path).starts_with(folder);
        Self::ALL.into_iter().find(|(_, folders)| folders.iter().any(holds_path)).map(|(kind, _)| kind)
    }
}

/// The folder of the host that a top-level volume stands for, through its `driver_opts`.
pub fn bound_folder(volume: &Value) -> Option<String> {
    let options = &volume["driver_opts"];
    let is_bind = text(&options["o"])?.split(',').any(|option| ["bind", "rbind"].contains(&option.trim()));
    text(&options["device"]).filter(|_| is_bind)
}

/// A string of the compose file as the container or the engine will see it.
pub fn text(value: &Value) -> Option<String> {
    crate::base::yaml::scalar_text(value).map(|text| text.replace("$$", "$"))
}

/// A boolean, which is a string if a variable gave it.
pub fn is_true(value: &Value) -> bool {
    text(value).is_some_and(|text| ["true", "yes", "y", "on"].contains(&text.to_lowercase().as_str()))
}

/// A file or folder of the host that a compose file refers to.
#[derive(Clone, Debug)]
pub struct HostPath {
    pub written: String,
    pub kind: HostPathKind,
    pub service: Option<String>,
    /// The keys that lead to it.
    pub place: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HostPathKind {
    Mount(Mount),
    EnvFile {
        is_required: bool,
        /// Compose passes its lines on without reading them.
        is_raw: bool,
    },
    /// The `file` of a top-level config or secret, or a seccomp profile.
    Config,
}

impl HostPath {
    /// Whether it is a folder for a container to fill, which need not be there beforehand. The engine would
    /// also make a folder where a file or something to read was meant, and that helps nobody.
    pub fn is_made_if_absent(&self) -> bool {
        let HostPathKind::Mount(mount) = &self.kind else { return false };
        let is_like_a_file = |path: &str| {
            let ending = Path::new(path).extension().and_then(|ending| ending.to_str());
            ending.is_some_and(|ending| ending != "d" && !ending.starts_with(char::is_numeric))
        };
        let holds_tests = tree::normalise(&mount.target).is_some_and(|path| Path::new(&path).starts_with(TEST_FOLDER));
        let is_for_state = !mount.read_only && !holds_tests && !is_like_a_file(&mount.target);
        mount.creates_source && is_for_state && !is_like_a_file(&self.written)
    }
}

/// Every host path in `services`, and in the top-level keys `rest`.
pub fn host_paths<'a>(services: impl Iterator<Item = (&'a str, &'a Value)>, rest: &Value) -> Vec<HostPath> {
    let mut paths = Vec::new();
    for (name, service) in services {
        let mut add = |key: &str, index: usize, written: Option<String>, kind| {
            let place = vec!["services".into(), name.into(), key.into(), index.to_string()];
            paths.extend(written.map(|written| HostPath { written, kind, service: Some(name.into()), place }));
        };
        for (index, mount) in items(&service["volumes"]).iter().map(Mount::parse).enumerate() {
            add("volumes", index, mount.host_path.clone(), HostPathKind::Mount(mount));
        }
        for key in ["env_file", "label_file"] {
            for (index, file) in items(&service[key]).iter().enumerate() {
                let is_required = file["required"].is_null() || is_true(&file["required"]);
                let is_raw = file["format"] == "raw";
                add(key, index, text(file).or(text(&file["path"])), HostPathKind::EnvFile { is_required, is_raw });
            }
        }
        for (index, option) in items(&service["security_opt"]).iter().enumerate() {
            add("security_opt", index, text(option).and_then(|option| seccomp_profile(&option)), HostPathKind::Config);
        }
    }
    for (name, volume) in entries(&rest["volumes"]) {
        let place = vec!["volumes".into(), name.clone(), "driver_opts".into()];
        paths.extend(bound_folder(volume).map(|written| {
            let (host_path, target) = (Some(written.clone()), String::new());
            let kind = HostPathKind::Mount(Mount { host_path, target, read_only: false, creates_source: false });
            HostPath { written, kind, service: None, place }
        }));
    }
    for key in ["configs", "secrets"] {
        for (name, config) in entries(&rest[key]) {
            let place = vec![key.into(), name.clone(), "file".into()];
            paths.extend(text(&config["file"]).map(|written| HostPath {
                written,
                kind: HostPathKind::Config,
                service: None,
                place,
            }));
        }
    }
    paths
}

fn seccomp_profile(option: &str) -> Option<String> {
    let profile = option.strip_prefix("seccomp")?.strip_prefix([':', '='])?;
    (!["builtin", "unconfined"].contains(&profile)).then(|| profile.to_owned())
}

/// The keys with which a service joins another's namespace.
pub const SHARING_KEYS: [&str; 4] = ["network_mode", "ipc", "pid", "uts"];

/// Another service that must be started first.
pub struct Dependency {
    /// The key that says so.
    pub key: &'static str,
    pub service: String,
    pub condition: String,
    pub is_required: bool,
}

/// Those of `depends_on`, and those that other keys imply.
pub fn dependencies(service: &Value) -> Vec<Dependency> {
    const STARTED: &str = "service_started";
    let written = as_mapping(&service["depends_on"]).into_iter().map(|(service, how)| Dependency {
        key: "depends_on",
        service,
        condition: text(&how["condition"]).unwrap_or(STARTED.into()),
        is_required: how["required"] != false,
    });
    let mut all: Vec<Dependency> = written.collect();
    let shared =
        SHARING_KEYS.into_iter().filter_map(|key| Some((key, service[key].as_str()?.strip_prefix("service:")?)));
    let listed = ["links", "volumes_from"].into_iter().flat_map(|key| {
        let entries = items(&service[key]).iter().filter_map(Value::as_str);
        entries
            .filter(|entry| !entry.starts_with("container:"))
            .filter_map(move |entry| Some((key, entry.split(':').next()?)))
    });
    for (key, name) in shared.chain(listed) {
        if all.iter().all(|other| other.service != name) {
            all.push(Dependency { key, service: name.into(), condition: STARTED.into(), is_required: true });
        }
    }
    all
}

pub fn replicas(service: &Value) -> usize {
    [&service["scale"], &service["deploy"]["replicas"]]
        .into_iter()
        .find_map(|count| text(count)?.parse().ok())
        .unwrap_or(1)
}

/// Each static address of a service, with its network.
pub fn addresses(service: &Value) -> impl Iterator<Item = (&String, String)> {
    entries(&service["networks"])
        .filter_map(|(network, attachment)| Some((network, text(&attachment["ipv4_address"])?)))
}

/// The IPv4 subnets of a top-level network.
pub fn subnets(network: &Value) -> impl Iterator<Item = ipnet::Ipv4Net> {
    let pools = items(&network["ipam"]["config"]).iter();
    pools.filter_map(|pool| Some(pool["subnet"].as_str()?.parse::<ipnet::Ipv4Net>().ok()?.trunc()))
}
