//! The validated description that every later stage works from.

mod commands;
pub mod compose;
mod containers;
mod env_file;
pub mod faults;
mod options;
pub mod points;
mod probes;
mod service_spec;
mod test_files;

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use ipnet::Ipv4Net;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::base::json::items;
use crate::base::tree::Tree;
use crate::base::yaml::Document;
use crate::compose::Setup;
use crate::oci::recipe::ImagePlan;
pub use commands::{CHECK_COMMAND, Prefix, TestCommand, TimelinePlan};
use compose::HostPath;
pub use env_file::ship_used_variables;
use faults::FaultProfile;
pub use options::PlanOptions;
use points::Points;
pub use probes::Probes;
pub use service_spec::ServiceSpec;

/// The service that forms the cluster and runs the tests.
pub const WORKLOAD: &str = "workload";
pub const MODEL_FILE: &str = "model.yml.tera";
/// Where Test Composer looks for templates, as a tree path.
pub const TEST_FOLDER: &str = "opt/antithesis/test/v1";
/// Where Antithesis looks for programs whose assertions it should list.
pub const CATALOG_FOLDER: &str = "opt/antithesis/catalog";
/// The network that a topology file's services share.
pub const NETWORK: &str = "antithesis-net";
/// Of the healthchecks that topo writes.
pub const HEALTH_INTERVAL: &str = "2s";
pub const MAX_SERVICES: usize = 10_000;
/// Launchers differ on which of these they look for, so the config image has both.
pub const COMPOSE_FILES: [&str; 2] = ["docker-compose.yml", "docker-compose.yaml"];

/// In a bundle, what topo mounts in containers besides what the source names.
pub const ADDED_FOLDER: &str = "_topo";

/// The names that topo takes in a bundle folder.
pub const OWN_FILES: [&str; 4] = [COMPOSE_FILES[0], COMPOSE_FILES[1], "Dockerfile", ".dockerignore"];

/// Serialises to what `topo plan --json` prints and what templates see.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub name: String,
    pub subnet: Option<Ipv4Net>,
    pub services: Vec<Service>,
    /// The file that all this came from, or what several say together.
    #[serde(skip)]
    pub source: Document,
    /// The compose file's top-level keys, other than `services`.
    #[serde(skip)]
    pub compose: Value,
    /// For a hand-written compose file, and only then.
    #[serde(skip)]
    pub setup: Option<Setup>,
    #[serde(skip)]
    pub conventions: Option<Conventions>,
    #[serde(skip)]
    pub lint_ignore: Accepted,
    #[serde(skip)]
    pub probes: Probes,
    #[serde(skip)]
    pub faults: FaultProfile,
    #[serde(skip)]
    pub points: Points,
    /// How a model checker's trace is enforced.
    #[serde(skip)]
    pub model: Option<Arc<Template>>,
    /// The images that topo builds.
    #[serde(skip)]
    pub images: Vec<ImagePlan>,
    /// Every recipe that a service could have named.
    #[serde(skip)]
    pub recipe_names: Vec<String>,
    /// The files that a resmoke suite names, by where each is shipped.
    #[serde(skip)]
    pub test_keys: BTreeMap<String, PathBuf>,
    /// What goes into the bundle as it is.
    #[serde(skip)]
    pub files: Tree,
    /// The test templates that topo ships, by name.
    #[serde(skip)]
    pub tests: BTreeMap<String, Tree>,
    /// Whether every run checks its replica sets' logs.
    #[serde(skip)]
    pub checks_trace: bool,
    /// A container needs the checker, and this topo has none to give.
    #[serde(skip)]
    pub lacks_checker: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Service {
    pub name: String,
    /// The name of one of the plan's images, or else a reference.
    pub image: String,
    pub address: Option<Ipv4Addr>,
    pub port: Option<u16>,
    pub role: Option<String>,
    pub replica_set: Option<String>,
    pub faults: bool,
    /// How many containers it has.
    #[serde(skip_serializing_if = "is_one")]
    pub replicas: usize,
    /// In a run each replica is a service of its own, and this is the one that they were made from.
    #[serde(skip)]
    pub replica_of: Option<String>,
    #[serde(skip)]
    pub init: Option<Init>,
    /// Whether ending with code 0 is no failure, as for a container that only initialises something.
    #[serde(skip)]
    pub may_exit: bool,
    /// The service in Compose's syntax, with variables resolved, before its image is tagged.
    #[serde(skip)]
    pub definition: Value,
}

fn is_one(count: &usize) -> bool {
    *count == 1
}

/// A service's init script, before rendering.
#[derive(Clone, Debug, Serialize)]
pub struct Init {
    /// Where the result goes in the bundle.
    #[serde(skip)]
    pub path: String,
    #[serde(skip)]
    pub template: Arc<Template>,
    /// The key in `services:` that the service came from, and which of its `count` it is, from 1.
    pub group: String,
    pub index: usize,
    pub command: Vec<String>,
    pub vars: Map<String, Value>,
}

#[derive(Debug)]
pub struct Template {
    pub file: String,
    pub text: String,
}

/// What a system's own launcher expects of its services.
#[derive(Clone, Debug)]
pub struct Conventions {
    /// Where every container's command must have its script.
    pub scripts_folder: &'static str,
    pub log_folder: &'static str,
    /// The services that must log there.
    pub servers: Vec<String>,
}

/// The lint findings that someone has accepted.
#[derive(Clone, Debug, Default)]
pub struct Accepted {
    /// Each everywhere, or for one service.
    pub rules: HashSet<(&'static str, Option<String>)>,
    /// The files whose credentials may be shipped.
    pub secrets: HashSet<PathBuf>,
}

impl Accepted {
    pub fn covers(&self, rule: &'static str, service: Option<&Service>) -> bool {
        let names = service.into_iter().flat_map(|service| [service.name.as_str(), service.group()]);
        names.map(|name| Some(name.to_owned())).chain([None]).any(|name| self.rules.contains(&(rule, name)))
    }
}

impl Service {
    /// Its key in the source's `services:`.
    pub fn group(&self) -> &str {
        self.init.as_ref().map(|init| &init.group).or(self.replica_of.as_ref()).unwrap_or(&self.name)
    }

    /// Whether the engine may start it again after it exits.
    pub fn has_restart_policy(&self) -> bool {
        let policies = [&self.definition["restart"], &self.definition["deploy"]["restart_policy"]["condition"]];
        policies.iter().filter_map(|policy| policy.as_str()).any(|policy| !["no", "none"].contains(&policy))
    }

    pub fn is_workload(&self) -> bool {
        self.group() == WORKLOAD
    }
}

impl Plan {
    pub fn new(name: String, services: Vec<Service>, source: Document) -> Self {
        let (subnet, compose, setup, conventions, lint_ignore, probes, images, files, tests) = Default::default();
        Self {
            name,
            subnet,
            services,
            source,
            compose,
            setup,
            conventions,
            lint_ignore,
            probes,
            faults: FaultProfile::default(),
            points: Points::new(),
            model: None,
            checks_trace: false,
            lacks_checker: false,
            test_keys: BTreeMap::new(),
            recipe_names: Vec::new(),
            images,
            files,
            tests,
        }
    }

    pub fn is_hand_written(&self) -> bool {
        self.setup.is_some()
    }

    pub fn service(&self, name: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.name == name)
    }

    /// The service of this name, or else the replicas that were made from it.
    pub fn services_called<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Service> {
        self.services.iter().filter(move |service| service.name == name || service.replica_of.as_deref() == Some(name))
    }

    pub fn builds_image(&self, reference: &str) -> bool {
        self.images.iter().any(|image| image.reference == reference)
    }

    /// Whether any service uses what the top-level `section`, such as `volumes`, has under this name.
    pub fn uses(&self, section: &str, name: &str) -> bool {
        let names_it = |entry: &Value| {
            entry["source"] == name || entry.as_str().is_some_and(|short| short.split(':').next() == Some(name))
        };
        self.services.iter().map(|service| &service.definition).any(|service| {
            let own = &service[section];
            let is_default = section == "networks" && own.is_null() && service["network_mode"].is_null();
            own.get(name).is_some() || items(own).iter().any(names_it) || (is_default && name == "default")
        })
    }

    /// Without the files of secrets that no container gets, such as those that only a build needs.
    pub fn host_paths(&self) -> Vec<HostPath> {
        let services = self.services.iter().map(|service| (service.name.as_str(), &service.definition));
        let mut paths = compose::host_paths(services, &self.compose);
        paths.retain(|path| path.place[0] != "secrets" || self.uses("secrets", &path.place[1]));
        paths
    }
}
