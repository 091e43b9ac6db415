//! Explains a registry's reply that was not the one hoped for.

use reqwest::{Response, StatusCode};
use serde_json::Value;

use crate::base::error::{Cause, Error};
use crate::base::http::{self, Failure, Http};
use crate::base::json::items;

const MAX_ERROR_BYTES: usize = 64 << 10;

pub async fn refusal(response: Response, http: &Http) -> Failure {
    let (status, asked_wait) = (response.status(), http::retry_after(&response));
    let body = http::read_body(response, MAX_ERROR_BYTES).await.unwrap_or_default();
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    let coded = items(&json["errors"])
        .iter()
        .map(|error| ["code", "message"].map(|key| error[key].as_str().unwrap_or_default()).join(": "));
    let coded = coded.collect::<Vec<_>>().join("; ");
    let words = http.quote(&if coded.is_empty() { String::from_utf8_lossy(&body) } else { coded.into() });

    let mut error = Error::environment(format!("the registry answered {status} {words}").trim_end())
        .because(Cause::Status(status.as_u16()));
    if words.contains("NAME_UNKNOWN") {
        error = error.help("some registries, such as ECR, need each repository to be created first");
    } else if status == StatusCode::UNAUTHORIZED {
        error = error.help("log in with `docker login`, or give Antithesis's key with --key-file");
    } else if status == StatusCode::FORBIDDEN {
        error = error.help("these credentials have no right to this repository; check the registry's path");
    }
    let is_passing = http::may_pass(status) || words.contains("BLOB_UPLOAD_");
    Failure { error, retry_after: is_passing.then(|| asked_wait.unwrap_or_default()) }
}
