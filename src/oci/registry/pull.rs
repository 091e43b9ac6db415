//! Downloads an image's linux/amd64 variant into the store, verifying every digest.

use std::io::Write;

use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::Registry;
use super::client::scope;
use crate::base::error::{Context, Error, Result};
use crate::base::http::{Attempt, Failure, REQUEST_TIMEOUT, with_retries};
use crate::oci::manifest::{self, Descriptor, Manifest, MediaTypes};
use crate::oci::{Digest, Image, Layer, Measured, Reference, Store};

const CONCURRENT_DOWNLOADS: usize = 3;

/// Returns the image, and the digest of the manifest that was chosen.
pub async fn pull(registry: &Registry, reference: &Reference, store: &Store) -> Result<(Image, Digest)> {
    let (_, repository) = reference.remote_name();
    let mut document = fetch_manifest(registry, &repository, reference.digest, reference.tag_or_latest()).await?;
    let parsed: Value = serde_json::from_slice(&document).or_environment("its manifest is not JSON")?;
    if let Some(variants) = parsed["manifests"].as_array() {
        document = fetch_manifest(registry, &repository, Some(choose_amd64(variants)?), "").await?;
    }
    let manifest: Manifest = serde_json::from_slice(&document).or_environment("cannot understand its manifest")?;
    let gzip_types = [MediaTypes::Oci.layer(), MediaTypes::Docker.layer()];
    if let Some(layer) = manifest.layers.iter().find(|layer| !gzip_types.contains(&layer.media_type.as_str())) {
        return Err(Error::input(format!(
            "it has a layer of type {}, and topo extends only gzip images",
            layer.media_type
        )));
    }
    if manifest.config.size > manifest::MAX_DOCUMENT_BYTES as u64 {
        return Err(Error::environment("its configuration is implausibly large"));
    }

    fetch_blob(registry, &repository, &manifest.config, store).await?;
    let config = std::fs::read_to_string(store.blob_path(&manifest.config.digest))
        .or_environment("cannot read its configuration")?;
    manifest::require_amd64(&config)?;
    let diff_ids = manifest::diff_ids(&config)?;
    if diff_ids.len() != manifest.layers.len() {
        return Err(Error::environment("its manifest and its configuration list different layers"));
    }
    let downloads = stream::iter(&manifest.layers).map(|layer| fetch_blob(registry, &repository, layer, store));
    downloads.buffer_unordered(CONCURRENT_DOWNLOADS).try_collect::<()>().await?;
    let layers = manifest.layers.iter().zip(diff_ids).map(|(blob, diff_id)| Layer {
        digest: blob.digest,
        size: blob.size,
        diff_id,
    });
    Ok((Image { layers: layers.collect(), config, media_types: MediaTypes::default() }, Digest::of(document)))
}

fn choose_amd64(variants: &[Value]) -> Result<Digest> {
    let platform = |variant: &Value| manifest::platform(&variant["platform"]);
    // The plain variant runs everywhere, unlike v2 and later.
    let amd64 = variants.iter().filter(|variant| platform(variant) == manifest::PLATFORM);
    match amd64.min_by_key(|variant| variant["platform"]["variant"].as_str()) {
        Some(variant) => Digest::deserialize(&variant["digest"]).or_environment("its index is malformed"),
        None => Err(Error::input(format!(
            "it has no linux/amd64 variant, only {}",
            variants.iter().map(platform).collect::<Vec<_>>().join(", ")
        ))),
    }
}

async fn fetch_manifest(registry: &Registry, repository: &str, digest: Option<Digest>, tag: &str) -> Result<Vec<u8>> {
    let name = digest.map_or(tag.to_owned(), |digest| digest.to_string());
    match registry.manifest(repository, &name, "pull").await? {
        None => Err(Error::input(format!("the registry has no {name} in {repository}"))),
        Some(document) if digest.is_some_and(|digest| digest != Digest::of(&document)) => {
            Err(Error::environment(format!("the manifest that the registry sent is not {name}")))
        }
        Some(document) => Ok(document),
    }
}

async fn fetch_blob(registry: &Registry, repository: &str, blob: &Descriptor, store: &Store) -> Result<()> {
    if store.has_blob(&blob.digest) {
        return Ok(());
    }
    let what = format!("{repository} blob {}", blob.digest.short());
    let step = registry.progress.begin(&format!("Downloading {what}"), Some(blob.size));
    let (url, scopes) = (registry.url(repository, &format!("blobs/{}", blob.digest)), [scope(repository, "pull")]);
    let stalled = |_| Failure::passing(Error::environment("the download stalled"));
    let attempt = async || -> Attempt<()> {
        let sent = registry.send(Method::GET, url.clone(), &scopes, |request| request);
        let mut response = timeout(REQUEST_TIMEOUT, sent).await.map_err(stalled)??;
        if response.status() != StatusCode::OK {
            return registry.refusal(response).await;
        }
        let mut file = Measured::new(store.scratch_file()?);
        while file.size() <= blob.size
            && let Some(chunk) =
                timeout(REQUEST_TIMEOUT, response.chunk()).await.map_err(stalled)?.map_err(Failure::transport)?
        {
            file.write_all(&chunk).or_environment("cannot write to the cache")?;
            step.set_position(file.size());
        }
        match (file.size(), file.finish()) {
            (size, (file, digest)) if size == blob.size && digest == blob.digest => Ok(store.add_blob(file, &digest)?),
            _ => Err(Error::environment(format!("what the registry sent is not {}", blob.digest)).into()),
        }
    };
    with_retries(&format!("download {what}"), &*registry.progress, &attempt).await
}
