//! Answers a registry's challenge, with a password or with tokens that it keeps fresh.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex_lite::Regex;
use reqwest::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::sync::{Mutex, OnceCell};

use super::Credentials;
use super::client::check_onward;
use super::refusal::refusal;
use crate::base::error::{Error, Result};
use crate::base::http::{self, Attempt, Failure, Http, REQUEST_TIMEOUT};

const MAX_TOKEN_REPLY_BYTES: usize = 1 << 20;
/// What the token specification says to assume.
const DEFAULT_LIFETIME_SECONDS: u64 = 60;

#[derive(Clone, Debug, PartialEq)]
enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String>, scope: Option<String> },
}

impl Challenge {
    fn parse(header: &str) -> Option<Self> {
        static PARAMETER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(\w+)\s*=\s*(?:"([^"]*)"|([^,\s]*))"#).expect("the pattern is valid"));
        let parameter = |name: &str| {
            let found = PARAMETER.captures_iter(header).find(|found| found[1].eq_ignore_ascii_case(name))?;
            Some(found.get(2).or(found.get(3))?.as_str().to_owned())
        };
        match header.split_whitespace().next()?.to_lowercase().as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer {
                realm: parameter("realm")?,
                service: parameter("service"),
                scope: parameter("scope"),
            }),
            _ => None,
        }
    }
}

#[derive(Default)]
struct State {
    challenge: Option<Challenge>,
    /// By the scopes that the caller asked for.
    grants: HashMap<Vec<String>, Grant>,
}

#[derive(Default)]
struct Grant {
    /// What the registry turned out to want besides.
    challenged_scopes: Vec<String>,
    token: Option<(HeaderValue, Instant)>,
}

pub struct Authenticator {
    host: String,
    /// Looked up only when challenged, since a helper may be slow or may prompt.
    credentials: OnceCell<Option<Credentials>>,
    state: Mutex<State>,
}

impl Authenticator {
    pub fn new(host: &str, given: Option<Credentials>) -> Self {
        Self { host: host.to_owned(), credentials: OnceCell::new_with(given.map(Some)), state: Mutex::default() }
    }

    /// Learns from a 401. `sent` is the header that was refused, which another request may
    /// already have replaced.
    pub async fn challenged(&self, response: &Response, scopes: &[String], sent: Option<&HeaderValue>) {
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let offered = headers.filter_map(|header| Challenge::parse(header.to_str().ok()?));
        let mut state = self.state.lock().await;
        let challenge = offered.max_by_key(|challenge| *challenge != Challenge::Basic);
        let grant = state.grants.entry(scopes.to_vec()).or_default();
        grant.token.take_if(|(token, _)| Some(&*token) == sent);
        if let Some(Challenge::Bearer { scope: Some(wanted), .. }) = &challenge {
            for scope in wanted.split(' ').map(str::to_owned) {
                if !scopes.contains(&scope) && !grant.challenged_scopes.contains(&scope) {
                    grant.challenged_scopes.push(scope);
                    grant.token = None;
                }
            }
        }
        state.challenge = challenge.or(state.challenge.take());
    }

    /// The `Authorization` header for a request, if the registry has asked for one.
    pub async fn header(&self, scopes: &[String], registry: &Url, http: &Http) -> Attempt<Option<HeaderValue>> {
        let mut state = self.state.lock().await;
        let Some(challenge) = state.challenge.clone() else { return Ok(None) };
        let credentials = self.credentials.get_or_try_init(|| Credentials::from_docker(&self.host)).await?.as_ref();
        let Challenge::Bearer { realm, service, .. } = challenge else { return Ok(basic(credentials, http)?) };

        let grant = state.grants.entry(scopes.to_vec()).or_default();
        if grant.token.as_ref().is_none_or(|(_, renew_at)| Instant::now() >= *renew_at) {
            let realm =
                registry.join(&realm).map_err(|_| Error::environment("the registry names a malformed token server"))?;
            check_onward(registry, &realm)?;
            let mut query: Vec<(&str, &str)> = service.iter().map(|service| ("service", service.as_str())).collect();
            query.extend(scopes.iter().chain(&grant.challenged_scopes).map(|scope| ("scope", scope.as_str())));
            grant.token = Some(fetch_token(realm, &query, credentials, http).await?);
        }
        Ok(grant.token.clone().map(|(header, _)| header))
    }
}

fn basic(credentials: Option<&Credentials>, http: &Http) -> Result<Option<HeaderValue>> {
    match credentials {
        None => Ok(None),
        Some(Credentials::Password { user, password }) => http.basic(user, password).map(Some),
        Some(Credentials::IdentityToken(token)) => http.basic("<token>", token).map(Some),
    }
}

async fn fetch_token(
    realm: Url,
    query: &[(&str, &str)],
    credentials: Option<&Credentials>,
    http: &Http,
) -> Attempt<(HeaderValue, Instant)> {
    #[derive(Deserialize)]
    struct Reply {
        token: Option<String>,
        access_token: Option<String>,
        expires_in: Option<u64>,
    }

    let (client, asked_at) = (http.client(&realm)?, Instant::now());
    let mut response = None;
    if let Some(Credentials::IdentityToken(token)) = credentials {
        http.keep_secret(token);
        let scopes: Vec<&str> = query.iter().filter(|(key, _)| *key == "scope").map(|(_, scope)| *scope).collect();
        let scopes = scopes.join(" ");
        let mut form = vec![
            ("grant_type", "refresh_token"),
            ("client_id", "topo"),
            ("refresh_token", token.expose_secret()),
            ("scope", &scopes),
        ];
        form.extend(query.iter().filter(|(key, _)| *key == "service"));
        let posted =
            client.post(realm.clone()).form(&form).timeout(REQUEST_TIMEOUT).send().await.map_err(Failure::transport)?;
        response = Some(posted)
            .filter(|posted| !matches!(posted.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED));
    }
    let response = match response {
        Some(response) => response,
        None => {
            let headers = basic(credentials, http)?.into_iter().map(|value| (AUTHORIZATION, value)).collect();
            client
                .get(realm)
                .query(query)
                .headers(headers)
                .timeout(REQUEST_TIMEOUT)
                .send()
                .await
                .map_err(Failure::transport)?
        }
    };
    if !response.status().is_success() {
        let failure = refusal(response, http).await;
        return Err(Failure { error: failure.error.within("no token"), ..failure });
    }

    let body = http::read_body(response, MAX_TOKEN_REPLY_BYTES).await.map_err(Failure::passing)?;
    let no_token = || Error::environment("the token server's reply holds no token");
    let reply: Reply = serde_json::from_slice(&body).map_err(|_| no_token())?;
    let token: SecretString =
        reply.token.filter(|token| !token.is_empty()).or(reply.access_token).ok_or_else(no_token)?.into();
    // Renewing early spares a layer that would be sent only to be refused.
    let lifetime = Duration::from_secs(reply.expires_in.unwrap_or(DEFAULT_LIFETIME_SECONDS).min(86_400));
    Ok((http.bearer(&token)?, asked_at + lifetime.mul_f64(0.8)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_keeps_its_commas() {
        let challenge = Challenge::parse(r#"bearer scope="repository:a:pull,push", Realm="https://t/x?a=b",service=r"#);
        let (realm, scope) = ("https://t/x?a=b".to_owned(), Some("repository:a:pull,push".to_owned()));
        assert_eq!(challenge, Some(Challenge::Bearer { realm, service: Some("r".into()), scope }));
        assert_eq!(Challenge::parse("Bearer error=\"x\""), None);
        assert_eq!(Challenge::parse("Negotiate"), None);
    }
}
