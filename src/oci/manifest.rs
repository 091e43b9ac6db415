//! The JSON documents of the OCI image format. Field order is fixed, so digests are stable.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Digest, Layer, Store};
use crate::base::error::{Context, Error, Result};

pub const PLATFORM: &str = "linux/amd64";
/// Everything that a tag may point to.
pub const MANIFEST_TYPES: [&str; 4] = [
    MediaTypes::Oci.manifest(),
    MediaTypes::Docker.manifest(),
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];
/// For a manifest or a configuration. The distribution specification sets the same limit.
pub const MAX_DOCUMENT_BYTES: usize = 4 << 20;

/// An image uses one family throughout, since some tools refuse a mixture.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MediaTypes {
    #[default]
    Oci,
    /// Schema 2, for registries that predate OCI.
    Docker,
}

impl MediaTypes {
    pub const fn manifest(self) -> &'static str {
        match self {
            Self::Oci => "application/vnd.oci.image.manifest.v1+json",
            Self::Docker => "application/vnd.docker.distribution.manifest.v2+json",
        }
    }

    fn config(self) -> &'static str {
        match self {
            Self::Oci => "application/vnd.oci.image.config.v1+json",
            Self::Docker => "application/vnd.docker.container.image.v1+json",
        }
    }

    pub fn layer(self) -> &'static str {
        match self {
            Self::Oci => "application/vnd.oci.image.layer.v1.tar+gzip",
            Self::Docker => "application/vnd.docker.image.rootfs.diff.tar.gzip",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub schema_version: u32,
    #[serde(default)]
    pub media_type: String,
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

/// An image whose layers are in the store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub layers: Vec<Layer>,
    /// The configuration document, as the exact text that is hashed.
    pub config: String,
    pub media_types: MediaTypes,
}

impl Image {
    /// `runtime` is the configuration's `config` object: `Env`, `Cmd` and so on.
    pub fn new(layers: Vec<Layer>, runtime: Map<String, Value>) -> Self {
        const EPOCH: &str = "1970-01-01T00:00:00Z";
        let config = json!({
            "architecture": "amd64",
            "os": "linux",
            "created": EPOCH,
            "config": runtime,
            "rootfs": {"type": "layers", "diff_ids": layers.iter().map(|layer| layer.diff_id).collect::<Vec<_>>()},
            "history": vec![json!({"created": EPOCH, "created_by": "topo"}); layers.len()],
        });
        Self { layers, config: config.to_string(), media_types: MediaTypes::default() }
    }

    /// What Docker calls the image ID. It does not depend on how the layers were compressed.
    pub fn id(&self) -> Digest {
        Digest::of(&self.config)
    }

    pub fn content_tag(&self) -> String {
        self.id().short()
    }

    /// The manifest, as the exact text that is hashed.
    pub fn manifest(&self) -> String {
        let describe = |media_type: &str, digest, size| Descriptor { media_type: media_type.into(), digest, size };
        let manifest = Manifest {
            schema_version: 2,
            media_type: self.media_types.manifest().into(),
            config: describe(self.media_types.config(), self.id(), self.config.len() as u64),
            layers: self
                .layers
                .iter()
                .map(|layer| describe(self.media_types.layer(), layer.digest, layer.size))
                .collect(),
        };
        serde_json::to_string(&manifest).expect("a manifest serialises")
    }

    /// What a registry calls the image's digest.
    pub fn digest(&self) -> Digest {
        Digest::of(self.manifest())
    }

    /// The configuration's `config` object.
    pub fn runtime(&self) -> Map<String, Value> {
        let mut config: Value = serde_json::from_str(&self.config).unwrap_or_default();
        serde_json::from_value(config["config"].take()).unwrap_or_default()
    }

    pub fn is_in(&self, store: &Store) -> bool {
        self.layers.iter().all(|layer| store.has_blob(&layer.digest))
    }

    pub fn compressed_size(&self) -> u64 {
        self.layers.iter().map(|layer| layer.size).sum()
    }
}

/// The layers that someone else's configuration lists.
pub fn diff_ids(config: &str) -> Result<Vec<Digest>> {
    let mut config: Value = serde_json::from_str(config).or_environment("its configuration is not JSON")?;
    serde_json::from_value(config["rootfs"]["diff_ids"].take()).or_environment("its configuration lists no layers")
}

pub fn require_amd64(config: &str) -> Result<()> {
    match platform(&serde_json::from_str(config).unwrap_or_default()) {
        platform if platform == PLATFORM => Ok(()),
        platform => Err(Error::input(format!("it is {platform}, and Antithesis runs only {PLATFORM}"))),
    }
}

/// Of a configuration, or of an index entry's `platform`.
pub fn platform(described: &Value) -> String {
    ["os", "architecture"].map(|key| described[key].as_str().unwrap_or("unknown")).join("/")
}
