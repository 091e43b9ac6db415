//! Takes an image into the store from an archive that `docker save` would write.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use flate2::read::MultiGzDecoder;
use serde::Deserialize;

use super::oci::{self, MediaTypes};
use super::{Digest, Image, Layer, Store, layer};
use crate::error::{Context, Error, Result};
use crate::tree;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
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
    let text = |path: &str| {
        members.open(path).and_then(|member| io::read_to_string(member.take(oci::MAX_DOCUMENT_BYTES as u64)))
    };
    let listings: Vec<Listing> =
        serde_json::from_str(&text("manifest.json").or_environment(UNREADABLE)?).or_environment(UNREADABLE)?;
    let listing = listings.first().ok_or_else(|| Error::environment(UNREADABLE))?;
    let config = text(&listing.config).or_environment(UNREADABLE)?;
    let diff_ids = oci::diff_ids(&config)?;
    if diff_ids.len() != listing.layers.len() {
        return Err(Error::environment("its layers and its configuration disagree").within(UNREADABLE));
    }
    let layers =
        listing.layers.iter().zip(diff_ids).map(|(path, diff_id)| import_layer(&members, path, diff_id, store));
    Ok(Image { layers: layers.collect::<Result<_>>()?, config, media_types: MediaTypes::default() })
}

fn import_layer(members: &Members, path: &str, diff_id: Digest, store: &Store) -> Result<Layer> {
    let key = ("imported", diff_id);
    if let Some(known) = store.recall::<Layer>(&key).filter(|known| store.has_blob(&known.digest)) {
        return Ok(known);
    }
    let imported = layer::compress(store, |out| {
        let mut copy = || {
            let mut magic = Vec::new();
            members.open(path)?.take(2).read_to_end(&mut magic)?;
            let mut member = BufReader::with_capacity(256 << 10, members.open(path)?);
            // The classic image store exports plain archives, and containerd's compressed ones.
            if magic == GZIP_MAGIC {
                io::copy(&mut MultiGzDecoder::new(member), out)
            } else {
                io::copy(&mut member, out)
            }
        };
        copy().map(drop).or_environment(UNREADABLE)
    })?;
    if imported.diff_id != diff_id {
        return Err(Error::environment(format!("its layer {diff_id} is damaged, or is neither plain nor gzip"))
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

    fn open(&self, path: &str) -> io::Result<io::Take<&File>> {
        let real_path = self.links.get(path).map_or(path, String::as_str);
        let (start, size) = self.ranges.get(real_path).ok_or_else(|| io::Error::other(format!("it lacks {path}")))?;
        (&self.archive).seek(SeekFrom::Start(*start))?;
        Ok((&self.archive).take(*size))
    }
}
