//! The parts of Compose's syntax that have more than one form.

use serde_json::Value;

use crate::base::json::{entries, items};
use crate::base::tree;

/// One entry of a service's `volumes`.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// A path on the host. Named and anonymous volumes have none.
    pub host_path: Option<String>,
    pub target: String,
    pub read_only: bool,
}

impl Mount {
    pub fn parse(entry: &Value) -> Self {
        let text = |value: &Value| text(value).unwrap_or_default();
        let Some(short) = entry.is_string().then(|| text(entry)) else {
            let host_path = (entry["type"] == "bind").then(|| text(&entry["source"]));
            return Self { host_path, target: text(&entry["target"]), read_only: is_true(&entry["read_only"]) };
        };
        let mut parts = short.splitn(3, ':');
        let (first, target, options) =
            (parts.next().unwrap_or_default(), parts.next(), parts.next().unwrap_or_default());
        Self {
            host_path: (target.is_some() && first.starts_with(['.', '/', '~'])).then(|| first.to_owned()),
            target: target.unwrap_or(first).to_owned(),
            read_only: options.split(',').any(|option| option == "ro"),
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
        let holds_path = |folder: &&str| std::path::Path::new(&path).starts_with(folder);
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
    },
    /// The `file` of a top-level config or secret.
    Config,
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
                add(key, index, text(file).or(text(&file["path"])), HostPathKind::EnvFile { is_required });
            }
        }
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
