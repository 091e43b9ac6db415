//! Reads blobs out of the store as streams, alone or as an archive that engines load.

use std::io;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::digest::Hasher;
use super::{Digest, Image, Store};

pub type ByteStream = BoxStream<'static, io::Result<Bytes>>;

const CHUNK_BYTES: usize = 256 << 10;
const TAR_BLOCK: u64 = 512;

/// Streams a blob and checks it on the way. A damaged one is discarded, and its stream fails in
/// place of the last chunk, so that no receiver ever has all of it.
pub fn blob_stream(store: Arc<Store>, digest: Digest, size: u64) -> ByteStream {
    let opened = stream::once(tokio::fs::File::open(store.blob_path(&digest)));
    let chunks = opened.map_ok(move |file| {
        let store = store.clone();
        stream::try_unfold((file.take(size), Hasher::default()), move |(mut file, mut hasher)| {
            let store = store.clone();
            async move {
                if file.limit() == 0 {
                    return Ok(None);
                }
                let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
                let is_short = file.read_buf(&mut chunk).await? == 0;
                hasher.update(&chunk);
                if is_short || (file.limit() == 0 && hasher.clone().finish() != digest) {
                    store.discard_blob(&digest);
                    return Err(io::Error::other(damaged(&digest)));
                }
                Ok(Some((chunk.freeze(), (file, hasher))))
            }
        })
    });
    chunks.try_flatten().boxed()
}

pub fn damaged(digest: &Digest) -> String {
    format!("the cached layer {digest} was damaged and has been discarded; run the command again to rebuild it")
}

/// An OCI layout that also has Docker's `manifest.json`, without which older engines refuse it.
/// `name` is `NAME:TAG`, with no `/`. Returns its size too.
pub fn engine_archive(image: &Image, name: &str, store: &Arc<Store>) -> (ByteStream, u64) {
    let blob_path = |digest: Digest| format!("blobs/sha256/{}", digest.hex());
    let layer_paths: Vec<_> = image.layers.iter().map(|layer| blob_path(layer.digest)).collect();
    let manifest = image.manifest();
    let index = json!({"schemaVersion": 2, "manifests": [{
        "mediaType": image.media_types.manifest(),
        "digest": image.digest(),
        "size": manifest.len(),
        // containerd's store and Podman take the name from here, and want it in full.
        "annotations": {"io.containerd.image.name": format!("docker.io/library/{name}")},
    }]});
    let documents = [
        ("oci-layout".to_owned(), json!({"imageLayoutVersion": "1.0.0"}).to_string()),
        ("index.json".to_owned(), index.to_string()),
        (
            "manifest.json".to_owned(),
            json!([{"Config": blob_path(image.id()), "RepoTags": [name], "Layers": layer_paths}]).to_string(),
        ),
        (blob_path(image.digest()), manifest),
        (blob_path(image.id()), image.config.clone()),
    ];

    let documents = documents.into_iter().map(|(path, text)| (path, text.len() as u64, once(text)));
    let layers = image
        .layers
        .iter()
        .map(|layer| (blob_path(layer.digest), layer.size, blob_stream(store.clone(), layer.digest, layer.size)));
    let (mut parts, mut total) = (Vec::new(), 2 * TAR_BLOCK);
    for (path, size, content) in documents.chain(layers) {
        let mut header = tar::Header::new_ustar();
        header.set_path(path).expect("these paths fit a header");
        header.set_size(size);
        header.set_mode(0o644);
        header.set_cksum();
        let padded = size.next_multiple_of(TAR_BLOCK);
        parts.extend([once(header.as_bytes().to_vec()), content, once(vec![0; (padded - size) as usize])]);
        total += TAR_BLOCK + padded;
    }
    parts.push(once(vec![0; 2 * TAR_BLOCK as usize]));
    (stream::iter(parts).flatten().boxed(), total)
}

pub fn once(bytes: impl Into<Bytes>) -> ByteStream {
    stream::iter([Ok(bytes.into())]).boxed()
}

/// Tells `step` how far `stream` has been read.
pub fn reporting(stream: ByteStream, step: Arc<dyn crate::base::progress::Task>) -> ByteStream {
    let mut done = 0;
    let report = move |chunk: &Bytes| {
        done += chunk.len() as u64;
        step.set_position(done);
    };
    stream.inspect_ok(report).boxed()
}
