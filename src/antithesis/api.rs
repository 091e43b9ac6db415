//! Where the API is, how to prove who we are, and what its refusals mean.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::base::environment::{secret, variable};
use crate::base::error::{Cause, Context, Error, Result};
use crate::base::http::{self, Failure, Http, REQUEST_TIMEOUT, with_retries};
use crate::base::progress::Progress;

const MAX_REPLY_BYTES: usize = 64 << 20;

/// A tenant's base URL.
#[derive(Clone)]
pub struct Endpoint(Url);

impl Endpoint {
    /// `ANTITHESIS_BASE_URL` wins over the tenant.
    pub fn new(tenant: Option<&str>) -> Result<Self> {
        let is_label = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let url = match (variable("ANTITHESIS_BASE_URL"), tenant) {
            (Some(url), _) => url,
            (None, Some(tenant)) if is_label(tenant) => format!("https://{tenant}.antithesis.com"),
            (None, Some(tenant)) => {
                return Err(Error::input(format!("`{}` is not a tenant's name", tenant.escape_debug()))
                    .help("give only the NAME of NAME.antithesis.com"));
            }
            (None, None) => {
                return Err(Error::input("no tenant is set").help("set ANTITHESIS_TENANT, or `tenant` in topo.yml"));
            }
        };
        let url = Url::parse(&url).or_input("ANTITHESIS_BASE_URL is not a URL")?;
        let is_private = url.scheme() == "https" || (url.scheme() == "http" && http::is_loopback(&url));
        if !is_private || !url.username().is_empty() || url.password().is_some() {
            return Err(Error::input(
                "ANTITHESIS_BASE_URL must be HTTPS, unless it is loopback, and must hold no credentials",
            ));
        }
        Ok(Self(url))
    }

    /// Each part is escaped, so a run's id or a launcher's name cannot change the path.
    pub fn url(&self, parts: &[&str]) -> Url {
        let mut url = self.0.clone();
        url.path_segments_mut().expect("HTTP URLs have paths").pop_if_empty().push("api").extend(parts);
        url
    }
}

pub struct Api {
    pub(super) endpoint: Endpoint,
    authorization: HeaderValue,
    has_key: bool,
    pub(super) http: Arc<Http>,
    pub(super) progress: Arc<dyn Progress>,
}

impl Api {
    /// Credentials come from the environment alone. Nothing is sent yet.
    pub fn new(endpoint: Endpoint, http: Arc<Http>, progress: Arc<dyn Progress>) -> Result<Self> {
        let key = secret("ANTITHESIS_API_KEY");
        let authorization = match (&key, variable("ANTITHESIS_USERNAME"), secret("ANTITHESIS_PASSWORD")) {
            (Some(key), _, _) => http.bearer(key)?,
            (None, Some(user), Some(password)) => http.basic(&user, &password)?,
            _ => {
                return Err(Error::input("no Antithesis credentials are set")
                    .help("set ANTITHESIS_API_KEY, or both ANTITHESIS_USERNAME and ANTITHESIS_PASSWORD"));
            }
        };
        Ok(Self { endpoint, authorization, has_key: key.is_some(), http, progress })
    }

    pub fn require_key(&self) -> Result<()> {
        if self.has_key {
            return Ok(());
        }
        Err(Error::input("a user name and password can only launch; reading runs needs an API key")
            .help("set ANTITHESIS_API_KEY"))
    }

    pub(super) fn request(&self, method: Method, url: Url, timeout: Duration) -> Result<RequestBuilder> {
        let request = self.http.client(&url)?.request(method, url).timeout(timeout);
        Ok(request.header(AUTHORIZATION, self.authorization.clone()).header(ACCEPT, "application/json"))
    }

    /// Makes a request that is safe to repeat. A status in `expected` comes back as `Err`.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        what: &str,
        method: Method,
        url: Url,
        expected: &[StatusCode],
    ) -> Result<Result<T, StatusCode>> {
        self.require_key()?;
        with_retries(what, &*self.progress, || async {
            let request = self.request(method.clone(), url.clone(), REQUEST_TIMEOUT)?;
            let response = request.send().await.map_err(Failure::transport)?;
            let (status, wait) = (response.status(), http::retry_after(&response));
            if expected.contains(&status) {
                return Ok(Err(status));
            }
            if !status.is_success() {
                let error = self.refusal(response, "there is no such thing on this tenant").await;
                return Err(Failure { error, retry_after: http::may_pass(status).then(|| wait.unwrap_or_default()) });
            }
            Ok(Ok(self.parse(response).await.map_err(Failure::passing)?))
        })
        .await
    }

    /// A run's parameters hold what it was launched with, so secrets are removed before anything else.
    pub(super) async fn parse<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let body = http::read_body(response, MAX_REPLY_BYTES).await?;
        let mut value = serde_json::from_slice(&body).or_environment("Antithesis's reply is not JSON")?;
        self.http.redact_json(&mut value);
        serde_json::from_value(value).or_environment("cannot understand Antithesis's reply")
    }

    pub(super) async fn refusal(&self, response: Response, not_found: &str) -> Error {
        let status = response.status();
        let body = self.parse::<serde_json::Value>(response).await.unwrap_or_default();
        let words =
            body["message"].as_str().map(|message| format!(": {}", self.http.quote(message))).unwrap_or_default();
        let error =
            Error::environment(format!("Antithesis answered {status}{words}")).because(Cause::Status(status.as_u16()));
        match status.as_u16() {
            400 => error.help("it rejected a parameter; --dry-run shows a launch's parameters"),
            401 if self.has_key => {
                error.help("it does not accept ANTITHESIS_API_KEY; the key may have expired, or be another tenant's")
            }
            401 => error.help("it does not accept ANTITHESIS_USERNAME and ANTITHESIS_PASSWORD"),
            402 => error
                .help("the tenant has reached its usage cap; wait for the next period, or ask Antithesis to raise it"),
            403 => error.help("the credentials are valid but may not do this; ask the tenant's administrator"),
            404 => error.help(not_found),
            _ => error,
        }
    }
}
