//! The JSON documents of the OCI image format. Field order is fixed, so digests are stable.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Digest, Layer};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
/// Everything that a tag may point to.
pub const MANIFEST_TYPES: [&str; 4] = [
    MANIFEST,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];
/// For a manifest or a configuration. The distribution specification sets the same limit.
pub const MAX_DOCUMENT_BYTES: usize = 4 << 20;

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
        Self { layers, config: config.to_string() }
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
            media_type: MANIFEST.into(),
            config: describe(CONFIG, self.id(), self.config.len() as u64),
            layers: self.layers.iter().map(|layer| describe(LAYER, layer.digest, layer.size)).collect(),
        };
        serde_json::to_string(&manifest).expect("a manifest serialises")
    }

    /// What a registry calls the image's digest.
    pub fn digest(&self) -> Digest {
        Digest::of(self.manifest())
    }

    pub fn compressed_size(&self) -> u64 {
        self.layers.iter().map(|layer| layer.size).sum()
    }
}
