//! The validated description that every later stage works from.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use ipnet::Ipv4Net;
use serde::Serialize;
use serde_json::{Map, Value};

use super::Probes;
use super::faults::FaultProfile;
use super::points::Points;
use crate::compose::variables::Variables;
use crate::compose::{self, HostPath};
use crate::image::recipe::ImagePlan;
use crate::lint::{Conventions, Ignored};
use crate::tree::Tree;
use crate::yaml::Document;

/// The service that forms the cluster and runs the tests.
pub const WORKLOAD: &str = "workload";
pub const MODEL_FILE: &str = "model.yml.tera";
/// Where Test Composer looks for templates, as a tree path.
pub const TEST_FOLDER: &str = "opt/antithesis/test/v1";

/// Serialises to what `topo plan --json` prints and what templates see.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub name: String,
    pub subnet: Option<Ipv4Net>,
    pub services: Vec<Service>,
    /// The file that all this came from.
    #[serde(skip)]
    pub source: Document,
    /// The compose file's top-level keys, other than `services`.
    #[serde(skip)]
    pub compose: Value,
    /// For a hand-written compose file, and only then.
    #[serde(skip)]
    pub variables: Option<Variables>,
    #[serde(skip)]
    pub conventions: Option<Conventions>,
    #[serde(skip)]
    pub lint_ignore: Ignored,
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
    #[serde(skip)]
    pub init: Option<Init>,
    /// Whether ending with code 0 is no failure, as for a container that only initialises something.
    #[serde(skip)]
    pub may_exit: bool,
    /// The service in Compose's syntax, with variables resolved, before its image is tagged.
    #[serde(skip)]
    pub definition: Value,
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

impl Service {
    /// Its key in the source's `services:`.
    pub fn group(&self) -> &str {
        self.init.as_ref().map_or(&self.name, |init| &init.group)
    }

    pub fn is_workload(&self) -> bool {
        self.group() == WORKLOAD
    }
}

impl Plan {
    pub(super) fn new(name: String, services: Vec<Service>, source: Document) -> Self {
        let (subnet, compose, variables, conventions, lint_ignore, probes, images, files, tests) = Default::default();
        Self {
            name,
            subnet,
            services,
            source,
            compose,
            variables,
            conventions,
            lint_ignore,
            probes,
            faults: FaultProfile::default(),
            points: Points::new(),
            model: None,
            test_keys: BTreeMap::new(),
            recipe_names: Vec::new(),
            images,
            files,
            tests,
        }
    }

    pub fn is_hand_written(&self) -> bool {
        self.variables.is_some()
    }

    pub fn service(&self, name: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.name == name)
    }

    pub fn builds_image(&self, reference: &str) -> bool {
        self.images.iter().any(|image| image.reference == reference)
    }

    /// Whether any service mounts this top-level config or secret. `kind` is `configs` or `secrets`.
    pub fn mounts(&self, kind: &str, name: &str) -> bool {
        let mut mounted = self.services.iter().flat_map(|service| compose::items(&service.definition[kind]));
        mounted.any(|entry| entry == name || entry["source"] == name)
    }

    /// Without the files of secrets that no container gets, such as those that only a build needs.
    pub fn host_paths(&self) -> Vec<HostPath> {
        let services = self.services.iter().map(|service| (service.name.as_str(), &service.definition));
        let mut paths = compose::host_paths(services, &self.compose);
        paths.retain(|path| path.place[0] != "secrets" || self.mounts("secrets", &path.place[1]));
        paths
    }
}
