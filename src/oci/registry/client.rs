//! One registry's connection: finds its scheme, authorises requests, and follows redirects
//! without letting credentials leave its origin.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use reqwest::header::{ACCEPT, AUTHORIZATION, LOCATION, WARNING};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};

use super::Credentials;
use super::auth::Authenticator;
use super::refusal::refusal;
use crate::base::error::{Cause, Context, Error, Result};
use crate::base::http::{self, Attempt, Failure, Http, REQUEST_TIMEOUT, with_retries};
use crate::base::progress::Progress;
use crate::oci::manifest;
use crate::oci::reference::api_host;

const MAX_REDIRECTS: usize = 5;
/// One to learn the challenge, and one more for a token that expired on the way.
const MAX_CHALLENGES: usize = 2;

pub struct Registry {
    base: Url,
    auth: Authenticator,
    warnings_shown: Mutex<HashSet<String>>,
    pub(super) http: Arc<Http>,
    pub(super) progress: Arc<dyn Progress>,
}

impl Registry {
    /// Without a `scheme`, this is HTTPS, except that loopback may speak either.
    /// Without `credentials`, Docker's are used.
    pub async fn connect(
        host: &str,
        scheme: Option<&str>,
        credentials: Option<Credentials>,
        http: Arc<Http>,
        progress: Arc<dyn Progress>,
    ) -> Result<Self> {
        let host = api_host(host);
        let url = |scheme| Url::parse(&format!("{scheme}://{host}/v2/")).or_input(format_args!("cannot use {host}"));
        let (plain, secure) = (url("http")?, url("https")?);
        let probe = async |url: &Url| {
            let request = http.client(url)?.get(url.clone()).timeout(REQUEST_TIMEOUT);
            let response = request.send().await.map_err(Failure::transport)?;
            match response.status().as_u16() {
                200 | 401 | 403 => Ok(response),
                _ => Err(refusal(response, &http).await),
            }
        };
        let response = with_retries(&format!("reach the registry at {host}"), &*progress, || async {
            match scheme {
                Some("http") => probe(&plain).await,
                None if http::is_loopback(&plain) => match probe(&plain).await {
                    // A TLS server answers plain HTTP with 400, or with bytes that are not HTTP.
                    Err(failure) if matches!(failure.error.cause, None | Some(Cause::Status(400))) => {
                        probe(&secure).await
                    }
                    answered => answered,
                },
                _ => probe(&secure).await,
            }
        })
        .await?;

        let auth = Authenticator::new(host, credentials);
        auth.challenged(&response, &[], None).await;
        Ok(Self { base: response.url().clone(), auth, warnings_shown: Mutex::default(), http, progress })
    }

    pub(super) fn url(&self, repository: &str, rest: &str) -> Url {
        self.base.join(&format!("./{repository}/{rest}")).expect("repository names are validated")
    }

    /// Sends a request that `fill` can make any number of times.
    pub(super) async fn send(
        &self,
        method: Method,
        mut url: Url,
        scopes: &[String],
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Attempt<Response> {
        let (mut redirects, mut challenges) = (0, 0);
        loop {
            let is_home = url.origin() == self.base.origin();
            let authorization = if is_home { self.auth.header(scopes, &self.base, &self.http).await? } else { None };
            let headers = authorization.iter().map(|value| (AUTHORIZATION, value.clone())).collect();
            let request = self.http.client(&url)?.request(method.clone(), url.clone()).headers(headers);
            let response = fill(request).send().await.map_err(Failure::transport)?;
            self.show_warnings(&response);
            match response.status() {
                StatusCode::UNAUTHORIZED if is_home && challenges < MAX_CHALLENGES => {
                    challenges += 1;
                    self.auth.challenged(&response, scopes, authorization.as_ref()).await;
                }
                status if status.is_redirection() && redirects < MAX_REDIRECTS => {
                    redirects += 1;
                    url = self.location(&response)?;
                }
                _ => return Ok(response),
            }
        }
    }

    /// The manifest under a tag or a digest. This is a GET, because with HEAD the digest is
    /// optional and a failure has no explanation.
    pub(super) async fn manifest(&self, repository: &str, name: &str, actions: &str) -> Result<Option<Vec<u8>>> {
        let (url, scopes) = (self.url(repository, &format!("manifests/{name}")), [scope(repository, actions)]);
        let fill = |request: RequestBuilder| {
            request.header(ACCEPT, manifest::MANIFEST_TYPES.join(", ")).timeout(REQUEST_TIMEOUT)
        };
        with_retries(&format!("look up {repository}"), &*self.progress, || async {
            let response = self.send(Method::GET, url.clone(), &scopes, fill).await?;
            match response.status() {
                StatusCode::OK => {
                    http::read_body(response, manifest::MAX_DOCUMENT_BYTES).await.map(Some).map_err(Failure::passing)
                }
                StatusCode::NOT_FOUND => Ok(None),
                _ => self.refusal(response).await,
            }
        })
        .await
    }

    /// The reply's `Location`, which may be relative, if it is safe to go there.
    pub(super) fn location(&self, response: &Response) -> Result<Url> {
        let location =
            http::header(response, LOCATION.as_str()).and_then(|location| response.url().join(location).ok());
        let location = location.ok_or_else(|| Error::environment("the registry's reply has no usable Location"))?;
        check_onward(&self.base, &location).map(|()| location)
    }

    pub(super) async fn refusal<T>(&self, response: Response) -> Attempt<T> {
        Err(refusal(response, &self.http).await)
    }

    fn show_warnings(&self, response: &Response) {
        for warning in response.headers().get_all(WARNING).iter().filter_map(|value| value.to_str().ok()) {
            if self.warnings_shown.lock().expect("no holder panics").insert(warning.to_owned()) {
                self.progress
                    .warn(&format!("the registry says: {}", self.http.quote(warning.trim_start_matches("299 - "))));
            }
        }
    }
}

pub(super) fn scope(repository: &str, actions: &str) -> String {
    format!("repository:{repository}:{actions}")
}

/// A registry may send us to another server, but not in the clear, and not into our own network.
pub(super) fn check_onward(registry: &Url, target: &Url) -> Result<()> {
    let is_same_host = target.host() == registry.host() || (http::is_loopback(target) && http::is_loopback(registry));
    let is_private = http::is_loopback(target)
        || http::host_address(target).is_some_and(|address| match address.to_canonical() {
            IpAddr::V4(address) => {
                address.is_private() || address.is_link_local() || address.is_loopback() || address.is_unspecified()
            }
            IpAddr::V6(address) => {
                address.is_unique_local() || address.is_unicast_link_local() || address.is_unspecified()
            }
        });
    let problem = if target.scheme() != "https" && !(target.scheme() == registry.scheme() && is_same_host) {
        "is not HTTPS"
    } else if is_private && !is_same_host {
        "is a private address of another host"
    } else {
        return Ok(());
    };
    Err(Error::environment(format!(
        "the registry points to {}, which {problem}",
        target.origin().ascii_serialization()
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn goes_onward_only_where_it_is_safe() {
        let allows = |from: &str, to: &str| check_onward(&from.parse().unwrap(), &to.parse().unwrap()).is_ok();
        assert!(allows("https://r.example", "https://storage.example/x"));
        assert!(allows("https://10.0.0.1", "https://10.0.0.1:8443"));
        assert!(allows("http://localhost:1", "http://127.0.0.1:2"));
        for target in [
            "http://r.example",
            "https://10.0.0.1",
            "https://localhost",
            "https://[::ffff:127.0.0.1]",
            "https://[fe80::1]",
            "file:///x",
        ] {
            assert!(!allows("https://r.example", target), "{target}");
        }
        assert!(!allows("http://127.0.0.1:1", "http://other.example"));
    }
}
