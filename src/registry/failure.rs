//! Which failures are worth another try, and the bounded loop that makes it.

use std::time::Duration;

use reqwest::{Response, StatusCode};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::http::{self, Http};
use crate::progress::Progress;

const MAX_ATTEMPTS: u32 = 6;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const MAX_ERROR_BYTES: usize = 64 << 10;

pub type Attempt<T> = Result<T, Failure>;

pub struct Failure {
    pub error: Error,
    /// The least time to wait, if trying again may help.
    pub retry_after: Option<Duration>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}

impl Failure {
    pub fn passing(error: Error) -> Self {
        Self { error, retry_after: Some(Duration::ZERO) }
    }

    pub fn transport(error: reqwest::Error) -> Self {
        let error = Error::environment(http::describe_failure(error));
        if error.message.contains("certificate") {
            return error.help("for a private certificate authority, give --ca-file").into();
        }
        Self::passing(error)
    }

    /// Explains a reply that was not the one hoped for.
    pub async fn of_reply(response: Response, http: &Http) -> Self {
        let (status, asked_wait) = (response.status(), http::retry_after(&response));
        let body = http::read_body(response, MAX_ERROR_BYTES).await.unwrap_or_default();
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let coded = crate::compose::items(&json["errors"])
            .iter()
            .map(|error| ["code", "message"].map(|key| error[key].as_str().unwrap_or_default()).join(": "));
        let coded = coded.collect::<Vec<_>>().join("; ");
        let words = http.quote(&if coded.is_empty() { String::from_utf8_lossy(&body) } else { coded.into() });

        let mut error = Error::environment(format!("the registry answered {status} {words}").trim_end());
        if words.contains("NAME_UNKNOWN") {
            error = error.help("some registries, such as ECR, need each repository to be created first");
        } else if status == StatusCode::UNAUTHORIZED {
            error = error.help("log in with `docker login`, or give Antithesis's key with --key-file");
        } else if status == StatusCode::FORBIDDEN {
            error = error.help("these credentials have no right to this repository; check the registry's path");
        }
        let is_passing = matches!(status.as_u16(), 408 | 429 | 500 | 502..=504) || words.contains("BLOB_UPLOAD_");
        Self { error, retry_after: is_passing.then(|| asked_wait.unwrap_or_default()) }
    }
}

pub async fn with_retries<T, F: Future<Output = Attempt<T>>>(
    what: &str,
    progress: &dyn Progress,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        let Failure { error, retry_after } = match attempt().await {
            Ok(result) => return Ok(result),
            Err(failure) => failure,
        };
        let wait = match retry_after {
            None => return Err(error.within(format_args!("cannot {what}"))),
            Some(_) if attempts == MAX_ATTEMPTS => {
                return Err(error.within(format_args!("cannot {what} in {attempts} attempts")));
            }
            Some(wait) if wait > LONGEST_WAIT => {
                return Err(error
                    .within(format_args!("cannot {what}"))
                    .help(format!("it asks for a wait of {} s; try again then", wait.as_secs())));
            }
            Some(wait) => wait.max(http::backoff(FIRST_BACKOFF, attempts)),
        };
        progress.note(&format!("Trying again in {:.1} s to {what}: {}", wait.as_secs_f64(), error.message));
        tokio::time::sleep(wait).await;
    }
}
