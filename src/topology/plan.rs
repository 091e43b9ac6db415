//! The validated description that every later stage works from.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::image::recipe::ImagePlan;
use crate::tree::Tree;
use crate::yaml::Document;

/// The service that forms the cluster and runs the tests.
pub const WORKLOAD: &str = "workload";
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
    pub compose: Map<String, Value>,
    /// The images that topo builds.
    #[serde(skip)]
    pub images: Vec<ImagePlan>,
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
    /// The service as Compose is given it, before its image is tagged.
    #[serde(skip)]
    pub definition: Map<String, Value>,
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

impl Plan {
    pub fn service(&self, name: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.name == name)
    }

    pub fn builds_image(&self, name: &str) -> bool {
        self.images.iter().any(|image| image.name == name)
    }

    /// The topology's name, unless a service image has it: their moving tags would collide.
    pub fn config_image_name(&self) -> String {
        let is_taken = self.services.iter().any(|service| service.image.split([':', '@']).next() == Some(&self.name));
        if is_taken { format!("{}-config", self.name) } else { self.name.clone() }
    }
}
