//! Uploads images so that, wherever it is interrupted, nothing in the registry names a missing part.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Method, RequestBuilder, StatusCode, Url};
use tokio::sync::Semaphore;

use super::client::scope;
use super::{Destination, Registry};
use crate::base::error::{Error, Result};
use crate::base::http::{self, Attempt, Failure, REQUEST_TIMEOUT, with_retries};
use crate::base::progress::Silent;
use crate::oci::archive::{self, ByteStream};
use crate::oci::{Digest, Image, Layer, Store};

const CONCURRENT_UPLOADS: usize = 4;
/// An upload has no deadline, but it must keep moving.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const ANNOUNCED_BYTES: u64 = 1 << 20;

pub struct Pusher {
    registry: Registry,
    pub destination: Destination,
    store: Arc<Store>,
    /// For each blob, the repositories known to have it. The lock makes the second one wait and mount.
    holders: Mutex<HashMap<Digest, Arc<tokio::sync::Mutex<Vec<String>>>>>,
    slots: Semaphore,
    uploaded_blobs: AtomicU64,
    uploaded_bytes: AtomicU64,
}

struct Blob<'a> {
    digest: Digest,
    size: u64,
    /// For one that is not in the store.
    text: Option<&'a str>,
}

impl Pusher {
    pub fn new(registry: Registry, destination: Destination, store: Arc<Store>) -> Self {
        let (uploaded_blobs, uploaded_bytes) = Default::default();
        Self {
            registry,
            destination,
            store,
            holders: Mutex::default(),
            slots: Semaphore::new(CONCURRENT_UPLOADS),
            uploaded_blobs,
            uploaded_bytes,
        }
    }

    /// How many blobs were sent, and how many bytes they held.
    pub fn uploaded(&self) -> (u64, u64) {
        (self.uploaded_blobs.load(Ordering::Relaxed), self.uploaded_bytes.load(Ordering::Relaxed))
    }

    /// Pushes each `(name, tag, image)`. All blobs go first, then the manifests in the order given.
    pub async fn push(&self, images: &[(&str, String, &Image)]) -> Result<()> {
        let send_blobs = async |(name, tag, image): &(&str, String, &Image)| {
            if self.digest_of(name, tag).await? == Some(image.digest()) {
                return Ok(false);
            }
            let config = Blob { digest: image.id(), size: image.config.len() as u64, text: Some(&image.config) };
            let layers = try_join_all(image.layers.iter().map(|layer| self.push_layer(name, layer)));
            tokio::try_join!(layers, self.push_blob(name, &config)).map(|_| true)
        };
        let are_new = try_join_all(images.iter().map(send_blobs)).await?;
        for ((name, tag, image), _) in images.iter().zip(are_new).filter(|(_, is_new)| *is_new) {
            self.tag(name, tag, image).await?;
        }
        Ok(())
    }

    pub async fn push_layer(&self, name: &str, layer: &Layer) -> Result<()> {
        self.push_blob(name, &Blob { digest: layer.digest, size: layer.size, text: None }).await
    }

    /// Points `tag` at an image whose blobs are in place.
    pub async fn tag(&self, name: &str, tag: &str, image: &Image) -> Result<()> {
        let (registry, repository) = (&self.registry, self.destination.repository(name));
        let (url, scopes) = (registry.url(&repository, &format!("manifests/{tag}")), [scope(&repository, "pull,push")]);
        let fill = |request: RequestBuilder| {
            request.header(CONTENT_TYPE, image.media_types.manifest()).body(image.manifest()).timeout(REQUEST_TIMEOUT)
        };
        with_retries(&format!("push {name}:{tag}"), &*registry.progress, || async {
            let response = registry.send(Method::PUT, url.clone(), &scopes, fill).await?;
            if !response.status().is_success() {
                return registry.refusal(response).await;
            }
            match content_digest(&response) {
                Some(stored) if stored != image.digest() => {
                    Err(Error::environment(format!("the registry stored {stored} in place of {}", image.digest()))
                        .into())
                }
                _ => Ok(()),
            }
        })
        .await
    }

    /// What the registry has under a tag or digest of `name`.
    pub async fn digest_of(&self, name: &str, tag_or_digest: &str) -> Result<Option<Digest>> {
        let manifest = self.registry.manifest(&self.destination.repository(name), tag_or_digest, "pull,push").await?;
        Ok(manifest.map(Digest::of))
    }

    async fn push_blob(&self, name: &str, blob: &Blob<'_>) -> Result<()> {
        let repository = self.destination.repository(name);
        let holders = self.holders.lock().expect("no holder panics").entry(blob.digest).or_default().clone();
        let mut holders = holders.lock().await;
        if holders.contains(&repository) {
            return Ok(());
        }
        let _slot = self.slots.acquire().await;
        let what = format!("{name} layer {}", blob.digest.short());
        with_retries(&format!("upload {what}"), &*self.registry.progress, || {
            self.place(&repository, blob, holders.first(), &what)
        })
        .await?;
        holders.push(repository);
        Ok(())
    }

    /// One attempt to skip, mount or upload a blob.
    async fn place(&self, repository: &str, blob: &Blob<'_>, holder: Option<&String>, what: &str) -> Attempt<()> {
        let registry = &self.registry;
        let scopes = [scope(repository, "pull,push")];
        let bare = |request: RequestBuilder| request.timeout(REQUEST_TIMEOUT);
        let response = registry
            .send(Method::HEAD, registry.url(repository, &format!("blobs/{}", blob.digest)), &scopes, bare)
            .await?;
        match response.status() {
            StatusCode::OK => return Ok(()),
            StatusCode::NOT_FOUND => {}
            _ => return registry.refusal(response).await,
        }

        let uploads = registry.url(repository, "blobs/uploads/");
        let empty = |request: RequestBuilder| bare(request).header(CONTENT_LENGTH, 0);
        if let Some(holder) = holder {
            let mut url = uploads.clone();
            url.query_pairs_mut().append_pair("mount", &blob.digest.to_string()).append_pair("from", holder);
            // The target's scope is first, because some registries read only one.
            match registry.send(Method::POST, url, &[scopes[0].clone(), scope(holder, "pull")], empty).await {
                Ok(response) if response.status() == StatusCode::CREATED => return Ok(()),
                Ok(response) if response.status() == StatusCode::ACCEPTED => {
                    return self.upload(registry.location(&response)?, &scopes, blob, what).await;
                }
                Ok(response) if response.status() == StatusCode::TOO_MANY_REQUESTS => {
                    return registry.refusal(response).await;
                }
                _ => {}
            }
        }
        let response = registry.send(Method::POST, uploads, &scopes, empty).await?;
        if response.status() != StatusCode::ACCEPTED {
            return registry.refusal(response).await;
        }
        self.upload(registry.location(&response)?, &scopes, blob, what).await
    }

    /// One streamed PUT, since Google's Artifact Registry forbids chunks.
    async fn upload(&self, mut url: Url, scopes: &[String], blob: &Blob<'_>, what: &str) -> Attempt<()> {
        url.query_pairs_mut().append_pair("digest", &blob.digest.to_string());
        let progress = if blob.size < ANNOUNCED_BYTES { &Silent } else { &*self.registry.progress };
        let step = progress.begin(&format!("Uploading {what}"), Some(blob.size));
        let chunks_sent = Arc::new(AtomicU64::new(0));
        let fill = |request: RequestBuilder| {
            let chunks_sent = chunks_sent.clone();
            let content = archive::reporting(self.content(blob), step.clone());
            let content = content.inspect_ok(move |_| _ = chunks_sent.fetch_add(1, Ordering::Relaxed));
            request
                .header(CONTENT_TYPE, "application/octet-stream")
                .header(CONTENT_LENGTH, blob.size)
                .body(Body::wrap_stream(content))
        };
        let sent = tokio::select! {
            sent = self.registry.send(Method::PUT, url, scopes, fill) => sent,
            () = stalled(&chunks_sent) => Err(Failure::passing(Error::environment("the upload stalled"))),
        };
        if sent.is_err() && blob.text.is_none() && !self.store.has_blob(&blob.digest) {
            return Err(Error::environment(archive::damaged(&blob.digest)).into());
        }
        let response = sent?;
        if !response.status().is_success() {
            return self.registry.refusal(response).await;
        }
        self.uploaded_blobs.fetch_add(1, Ordering::Relaxed);
        self.uploaded_bytes.fetch_add(blob.size, Ordering::Relaxed);
        Ok(())
    }

    fn content(&self, blob: &Blob) -> ByteStream {
        match blob.text {
            Some(text) => archive::once(text.to_owned()),
            None => archive::blob_stream(self.store.clone(), blob.digest, blob.size),
        }
    }
}

async fn stalled(counter: &AtomicU64) {
    let mut last_seen = u64::MAX;
    while std::mem::replace(&mut last_seen, counter.load(Ordering::Relaxed)) != last_seen {
        tokio::time::sleep(STALL_TIMEOUT).await;
    }
}

fn content_digest(response: &reqwest::Response) -> Option<Digest> {
    http::header(response, "docker-content-digest")?.parse().ok()
}
