//! Launches at most once. A launch costs money and the API has no idempotency key, so only a
//! refusal that plainly started nothing, 429, is ever followed by a second request.

use std::time::{Duration, SystemTime};

use reqwest::{Method, StatusCode};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::parameters::LAUNCH_ID;
use super::{Api, LaunchRequest, Run, RunFilter};
use crate::base::error::{Error, Result};
use crate::base::http;

const MAX_RATE_LIMITED: u32 = 10;
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(300);
/// Our clock and the server's may differ.
const CLOCK_SLACK: Duration = Duration::from_secs(3600);
const MOST_RUNS_SEARCHED: usize = 1000;
const LONGEST_SEARCH_PAUSE: Duration = Duration::from_secs(15);

pub struct Patience {
    /// For the reply, and then again for the run to appear in the list.
    pub launch: Duration,
    pub poll_interval: Duration,
}

enum Sent {
    Accepted { run_id: Option<String> },
    InDoubt(String),
}

impl Api {
    /// Returns the run's id, if Antithesis tells it. An error of the kind `Inconclusive` means
    /// that a run may have started, and any other that none did.
    pub async fn launch(&self, request: &LaunchRequest, patience: &Patience) -> Result<Option<String>> {
        request.secrets.values().for_each(|secret| self.http.keep_secret(secret));
        let since = SystemTime::now() - CLOCK_SLACK;
        let doubt = match self.send(request, patience).await.map_err(|error| error.within("nothing was launched"))? {
            Sent::Accepted { run_id: Some(run_id) } => return Ok(Some(run_id)),
            Sent::Accepted { run_id: None } => return Ok(self.find(request, since, patience).await.ok()),
            Sent::InDoubt(doubt) => doubt,
        };
        self.progress.warn(&format!("the launch may have started, so it is not sent again: {doubt}"));
        self.find(request, since, patience).await.map(Some).map_err(|error| {
            Error::inconclusive(format!("the run may have started: {doubt}; {}", error.message))
                .help(format!("before launching again, look for a run whose {LAUNCH_ID} is {}", request.launch_id()))
        })
    }

    async fn send(&self, request: &LaunchRequest, patience: &Patience) -> Result<Sent> {
        let give_up_at = Instant::now() + LONGEST_RATE_LIMIT;
        let mut refusals = 0;
        loop {
            let post = self.request(Method::POST, self.endpoint.url(&request.path()), patience.launch)?;
            let response = match post.json(&request.body()).send().await {
                Ok(response) => response,
                Err(error) if error.is_connect() => return Err(Error::environment(http::describe_failure(error))),
                Err(error) => return Ok(Sent::InDoubt(http::describe_failure(error))),
            };
            let status = response.status();
            if status.is_success() {
                // The live service has answered 200 and 202, with either spelling.
                let reply: Value = self.parse(response).await.unwrap_or_default();
                let run_id =
                    ["runId", "run_id"].into_iter().find_map(|key| reply[key].as_str().filter(|id| !id.is_empty()));
                return Ok(Sent::Accepted { run_id: run_id.map(str::to_owned) });
            }
            if !status.is_client_error() || status == StatusCode::REQUEST_TIMEOUT {
                return Ok(Sent::InDoubt(format!("Antithesis answered {status}")));
            }
            refusals += 1;
            let asked = http::retry_after(&response).unwrap_or_default().min(2 * LONGEST_RATE_LIMIT);
            let wait = asked.max(http::backoff(Duration::from_secs(1), refusals));
            if status != StatusCode::TOO_MANY_REQUESTS
                || refusals > MAX_RATE_LIMITED
                || Instant::now() + wait > give_up_at
            {
                let not_found =
                    format!("this tenant has no launcher `{}`; check --launcher and the tenant", request.launcher);
                return Err(self.refusal(response, &not_found).await);
            }
            self.progress
                .note(&format!("Antithesis is limiting requests; trying again in {:.0} s", wait.as_secs_f64()));
            sleep(wait).await;
        }
    }

    /// A new run can take a minute to be listed.
    async fn find(&self, request: &LaunchRequest, since: SystemTime, patience: &Patience) -> Result<String> {
        self.require_key()?;
        let _step = self.progress.begin("Looking for the run", None);
        let deadline = Instant::now() + patience.launch;
        let filter = RunFilter { created_after: Some(since), ..RunFilter::default() };
        loop {
            let runs = self.runs(&filter, MOST_RUNS_SEARCHED).await;
            let is_ours = |run: &&Run| run.parameter(LAUNCH_ID) == Some(request.launch_id());
            if let Some(run) = runs.iter().flatten().find(is_ours) {
                return Ok(run.run_id.clone());
            }
            if Instant::now() >= deadline {
                return Err(runs.err().unwrap_or(Error::inconclusive("it is not among the tenant's runs yet")));
            }
            sleep(patience.poll_interval.min(LONGEST_SEARCH_PAUSE)).await;
        }
    }
}

impl LaunchRequest {
    /// The parameters that were sent and that `run` does not have. Some tenants silently drop those they predate.
    pub fn dropped_by(&self, run: &Run) -> Vec<&str> {
        let Some(kept) = &run.parameters else { return Vec::new() };
        self.params
            .keys()
            .map(String::as_str)
            .filter(|key| !key.starts_with("attrs.topo_") && !kept.contains_key(*key))
            .collect()
    }
}
