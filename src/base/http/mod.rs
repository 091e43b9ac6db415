//! What the registry and Antithesis clients share: TLS, backoff, and care with what servers say.

mod retry;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::header::HeaderValue;
use reqwest::{Certificate, Client, Response, Url};
pub use retry::{Attempt, Failure, backoff, may_pass, retry_after, with_retries};
use secrecy::{ExposeSecret, SecretString};

use super::error::{Context, Error, Result, describe};
use super::files;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// For requests that carry no layer.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_QUOTE: usize = 500;

#[derive(Default)]
pub struct Http {
    extra_roots: Vec<Certificate>,
    /// Made on first use, since loading the system's roots takes longer than a whole local push.
    clients: Mutex<HashMap<(bool, bool), Client>>,
    /// Everything secret that was sent, in case a server repeats it.
    secrets: Mutex<Vec<SecretString>>,
}

impl Http {
    pub fn new(ca_file: Option<&Path>) -> Result<Self> {
        let Some(path) = ca_file else { return Ok(Self::default()) };
        let extra_roots = Certificate::from_pem_bundle(files::read_text(path)?.as_bytes()).unwrap_or_default();
        if extra_roots.is_empty() {
            return Err(Error::input(format!("{} holds no PEM certificate", files::shown(path))));
        }
        Ok(Self { extra_roots, ..Self::default() })
    }

    /// A client that neither follows redirects nor retries: each caller decides what is safe to resend.
    pub fn client(&self, url: &Url) -> Result<Client> {
        let kind @ (is_secure, is_local) = (url.scheme() == "https", is_loopback(url));
        let mut clients = self.clients.lock().expect("no holder panics");
        if let Some(client) = clients.get(&kind) {
            return Ok(client.clone());
        }
        let builder = client_builder()
            .user_agent(concat!("topo/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never());
        let builder =
            if is_secure { builder.tls_certs_merge(self.extra_roots.clone()) } else { builder.tls_certs_only([]) };
        let builder = if is_local { builder.no_proxy() } else { builder };
        let client = builder.build().or_environment("cannot set up HTTPS")?;
        Ok(clients.entry(kind).or_insert(client).clone())
    }

    pub fn basic(&self, user: &str, password: &SecretString) -> Result<HeaderValue> {
        self.keep_secret(password);
        self.authorization("Basic", &BASE64_STANDARD.encode(format!("{user}:{}", password.expose_secret())).into())
    }

    pub fn bearer(&self, token: &SecretString) -> Result<HeaderValue> {
        self.authorization("Bearer", token)
    }

    fn authorization(&self, scheme: &str, secret: &SecretString) -> Result<HeaderValue> {
        self.keep_secret(secret);
        let mut value = HeaderValue::from_str(&format!("{scheme} {}", secret.expose_secret()))
            .map_err(|_| Error::input("a key or token holds a line break or another control character"))?;
        value.set_sensitive(true);
        Ok(value)
    }

    pub fn keep_secret(&self, secret: &SecretString) {
        let text = secret.expose_secret();
        // A key file may come back a line or a field at a time, or escaped as JSON.
        let parts = text.split(['"', '\n', '\\']).map(str::trim).filter(|part| part.len() >= 16);
        let parts = parts.flat_map(|part| [part, part.strip_prefix('n').unwrap_or(part)]);
        let mut secrets = self.secrets.lock().expect("no holder panics");
        for part in [text].into_iter().chain(parts).filter(|part| !part.is_empty()) {
            if !secrets.iter().any(|known| known.expose_secret() == part) {
                secrets.push(part.into());
            }
        }
    }

    /// Redacts every string in `value`. A very short secret is left, since it would match ordinary words.
    pub fn redact_json(&self, value: &mut serde_json::Value) {
        match value {
            serde_json::Value::String(text) => *text = self.redact(text, 8),
            serde_json::Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            serde_json::Value::Object(entries) => entries.values_mut().for_each(|item| self.redact_json(item)),
            _ => {}
        }
    }

    fn redact(&self, text: &str, shortest: usize) -> String {
        let secrets = self.secrets.lock().expect("no holder panics");
        let secrets = secrets.iter().map(ExposeSecret::expose_secret).filter(|secret| secret.len() >= shortest);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    /// A server's words, made fit to print.
    pub fn quote(&self, text: &str) -> String {
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        self.redact(text, 1).trim().chars().map(printable).take(LONGEST_QUOTE).collect()
    }
}

pub fn host_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

pub fn client_builder() -> reqwest::ClientBuilder {
    #[allow(deprecated, reason = "the default provider would add a large C build to every install")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || host_address(url).is_some_and(|address| address.is_loopback())
}

/// Without the URL, whose query may be a signed permission.
pub fn describe_failure(error: reqwest::Error) -> String {
    describe(&error.without_url()).replace("error sending request: ", "")
}

pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| Error::environment(describe_failure(error)))? {
        if body.len() + chunk.len() > limit {
            return Err(Error::environment(format!("the reply is larger than the limit of {} KiB", limit >> 10)));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
