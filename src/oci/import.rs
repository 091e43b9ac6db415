//! Takes an image into the store from an archive that `docker save` would write.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::gzip::Effort;
use super::manifest::{self, MediaTypes};
use super::{Digest, Image, Layer, Store, layer};
use crate::base::error::{Context, Error, Result};
use crate::base::tree;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// An index holds a platform's manifest, or another index that does.
const DEEPEST_INDEX: usize = 4;
const UNREADABLE: &str = "cannot read the image that the engine exported";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    config: String,
    layers: Vec<String>,
}

/// The configuration keeps its exact bytes, so the image keeps its ID.
pub fn import(archive: File, store: &Store) -> Result<Image> {
    let members = Members::list(archive).or_environment(UNREADABLE)?;
    let listing = match amd64_variant(&members, "index.json", 0) {
        Some(listing) => listing,
        None => {
            let text = members.text("manifest.json").or_environment(UNREADABLE)?;
            let listings: Vec<Listing> = serde_json::from_str(&text).or_environment(UNREADABLE)?;
            listings.into_iter().next().ok_or_else(|| Error::environment(UNREADABLE))?
        }
    };
    let config = members.text(&listing.config).or_environment(UNREADABLE)?;
    let diff_ids = manifest::diff_ids(&config)?;
    if diff_ids.len() != listing.layers.len() {
        return Err(Error::environment("its layers and its configuration disagree").within(UNREADABLE));
    }
    let layers =
        listing.layers.iter().zip(diff_ids).map(|(path, diff_id)| import_layer(&members, path, diff_id, store));
    Ok(Image { layers: layers.collect::<Result<_>>()?, config, media_types: MediaTypes::default() })
}

/// containerd's store exports every variant that it has, and lists the host's own in `manifest.json`.
fn amd64_variant(members: &Members, path: &str, depth: usize) -> Option<Listing> {
    let blob = |descriptor: &Value| Some(format!("blobs/{}", descriptor["digest"].as_str()?.replace(':', "/")));
    let document: Value = serde_json::from_str(&members.text(path).ok()?).ok()?;
    if let Some(entries) = document["manifests"].as_array().filter(|_| depth < DEEPEST_INDEX) {
        return entries.iter().find_map(|entry| amd64_variant(members, &blob(entry)?, depth + 1));
    }
    let config = blob(&document["config"])?;
    manifest::require_amd64(&members.text(&config).ok()?).ok()?;
    let layers: Vec<String> = document["layers"].as_array()?.iter().map(blob).collect::<Option<_>>()?;
    layers.iter().all(|layer| members.open(layer).is_ok()).then_some(Listing { config, layers })
}

fn import_layer(members: &Members, path: &str, diff_id: Digest, store: &Store) -> Result<Layer> {
    let key = ("imported", diff_id);
    if let Some(known) = store.recall::<Layer>(&key).filter(|known| store.has_blob(&known.digest)) {
        return Ok(known);
    }
    let imported = layer::compress(Effort::Least, store, |out| {
        let mut copy = || {
            let mut magic = Vec::new();
            members.open(path)?.take(4).read_to_end(&mut magic)?;
            let mut member = BufReader::with_capacity(256 << 10, members.open(path)?);
            // The classic image store exports plain archives, and containerd's compressed ones.
            if magic.starts_with(GZIP_MAGIC) {
                io::copy(&mut MultiGzDecoder::new(member), out)
            } else if magic == ZSTD_MAGIC {
                io::copy(&mut zstd::Decoder::with_buffer(member)?, out)
            } else {
                io::copy(&mut member, out)
            }
        };
        copy().map(drop).or_environment(UNREADABLE)
    })?;
    if imported.diff_id != diff_id {
        return Err(Error::environment(format!("its layer {diff_id} is damaged, or is not plain, gzip or zstd"))
            .within(UNREADABLE));
    }
    store.remember(&key, &imported).map(|()| imported)
}

/// Where each file lies in an archive.
struct Members {
    archive: File,
    ranges: HashMap<String, (u64, u64)>,
    /// A layer that occurs twice is a link the second time.
    links: HashMap<String, String>,
}

impl Members {
    fn list(mut archive: File) -> io::Result<Self> {
        archive.rewind()?;
        let (mut ranges, mut links) = (HashMap::new(), HashMap::new());
        for entry in tar::Archive::new(&archive).entries_with_seek()? {
            let entry = entry?;
            let path = tree::normalise(&entry.path()?.to_string_lossy()).unwrap_or_default();
            if let Some(target) = entry.link_name()? {
                links.extend(
                    tree::normalise(&tree::join(tree::split(&path).0, &target.to_string_lossy()))
                        .map(|target| (path, target)),
                );
            } else {
                ranges.insert(path, (entry.raw_file_position(), entry.size()));
            }
        }
        Ok(Self { archive, ranges, links })
    }

    fn text(&self, path: &str) -> io::Result<String> {
        io::read_to_string(self.open(path)?.take(manifest::MAX_DOCUMENT_BYTES as u64))
    }

    fn open(&self, path: &str) -> io::Result<io::Take<&File>> {
        let real_path = self.links.get(path).map_or(path, String::as_str);
        let (start, size) = self.ranges.get(real_path).ok_or_else(|| io::Error::other(format!("it lacks {path}")))?;
        (&self.archive).seek(SeekFrom::Start(*start))?;
        Ok((&self.archive).take(*size))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::progress::Silent;
    use crate::base::tree::{Entry, Tree};
    use crate::oci::write_tar;

    #[test]
    fn an_arm64_host_gives_the_amd64_variant_even_if_its_layers_are_zstd() {
        let mut files = Tree::default();
        let mut add = |bytes: Vec<u8>| {
            let digest = Digest::of(&bytes);
            files.insert(format!("blobs/sha256/{}", digest.hex()), Entry::text(bytes));
            json!({"digest": digest})
        };
        let variants = ["arm64", "amd64"].map(|architecture| {
            let config = json!({"os": "linux", "architecture": architecture, "rootfs": {"diff_ids": [Digest::of(architecture)]}});
            let layer = add(zstd::encode_all(architecture.as_bytes(), 1).unwrap());
            let manifest = json!({"config": add(config.to_string().into()), "layers": [layer]});
            add(manifest.to_string().into())
        });
        let inner = add(json!({"manifests": [{"digest": Digest::of("never pulled")}, variants[0], variants[1]]})
            .to_string()
            .into());
        files.insert("index.json", Entry::text(json!({"manifests": [inner]}).to_string()));

        let cache = tempfile::tempdir().unwrap();
        let archive = write_tar(&files, tempfile::tempfile().unwrap(), &Silent).unwrap();
        let image = import(archive, &Store::open(cache.path()).unwrap()).unwrap();
        assert_eq!(image.layers[0].diff_id, Digest::of("amd64"));
    }
}
