//! Reads, follows and cancels runs.

use std::time::{Duration, SystemTime};

use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep};

use super::Api;
use super::parameters::{HIDDEN, SECRET_KEYS, is_secret};
use crate::base::error::{Cause, Error, ErrorKind, Result};
use crate::base::verdict::Verdict;
use crate::report::junit;

/// The most that every release accepts.
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 10_000;
const MAX_STALE_CURSORS: usize = 3;
/// A wait of hours should outlast a few minutes of outage.
const MAX_FAILED_POLLS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[clap(rename_all = "snake_case")]
pub enum Status {
    Starting,
    InProgress,
    Completed,
    Cancelled,
    Incomplete,
    #[serde(other)]
    Unknown,
}

impl Status {
    /// Nothing says that a run of unknown status will ever go on.
    fn is_worth_waiting_for(self) -> bool {
        matches!(self, Self::Starting | Self::InProgress)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub run_id: String,
    pub status: Status,
    #[serde(default, deserialize_with = "without_secrets")]
    pub parameters: Option<Map<String, Value>>,
    /// The rest, as Antithesis gave it.
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Run {
    pub fn field(&self, name: &str) -> Option<&str> {
        self.other.get(name)?.as_str()
    }

    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.as_ref()?.get(key)?.as_str()
    }

    pub fn report_link(&self) -> Option<&str> {
        self.other.get("links")?["triage_report"].as_str()
    }
}

fn without_secrets<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Map<String, Value>>, D::Error> {
    let mut parameters = Option::<Map<String, Value>>::deserialize(from)?;
    let named = parameters.as_ref().and_then(|all| all.get(SECRET_KEYS)?.as_str()).unwrap_or_default().to_owned();
    let secrets =
        parameters.iter_mut().flatten().filter(|(key, _)| is_secret(key) || named.split(';').any(|name| name == *key));
    secrets.for_each(|(_, value)| *value = HIDDEN.into());
    Ok(parameters)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Property {
    pub name: String,
    status: String,
    pub description: Option<String>,
    pub counterexample_count: Option<u64>,
}

impl Property {
    pub fn verdict(&self) -> Verdict {
        match self.status.to_lowercase().as_str() {
            "passing" => Verdict::Valid,
            "failing" => Verdict::Invalid,
            _ => Verdict::Unknown,
        }
    }
}

/// A run, judged. `completed` alone does not mean that it passed.
#[derive(Serialize)]
pub struct Findings {
    pub verdict: Verdict,
    /// Why the run as a whole cannot be called valid, apart from its properties.
    pub doubt: Option<String>,
    #[serde(flatten)]
    pub run: Run,
    pub properties: Vec<Property>,
}

impl Findings {
    fn new(run: Run, properties: Vec<Property>) -> Self {
        let doubt = match (run.status, run.field("failure_reason")) {
            (Status::Completed, _) => properties.is_empty().then(|| "the run has no properties".to_owned()),
            (status, Some(reason)) => Some(format!("the run is {status}: {reason}")),
            (status, None) => Some(format!("the run is {status}")),
        };
        let verdicts = properties.iter().map(Property::verdict).chain(doubt.iter().map(|_| Verdict::Unknown));
        Self { verdict: verdicts.max().unwrap_or(Verdict::Unknown), doubt, run, properties }
    }

    pub fn junit(&self) -> junit::Suite {
        let link = self.run.report_link().map(|link| format!("\n{link}")).unwrap_or_default();
        let case = |property: &Property| junit::Case {
            name: property.name.clone(),
            verdict: property.verdict(),
            detail: format!("{}\n{}{link}", property.status, property.description.as_deref().unwrap_or_default()),
        };
        let whole = self.doubt.iter().map(|doubt| junit::Case {
            name: "The run completes".into(),
            verdict: Verdict::Unknown,
            detail: doubt.clone(),
        });
        junit::Suite {
            name: format!("antithesis.{}", self.run.run_id),
            cases: whole.chain(self.properties.iter().map(case)).collect(),
        }
    }
}

#[derive(Default)]
pub struct RunFilter {
    pub status: Option<Status>,
    pub launcher: Option<String>,
    pub created_after: Option<SystemTime>,
}

impl Api {
    /// Newest first.
    pub async fn runs(&self, filter: &RunFilter, most: usize) -> Result<Vec<Run>> {
        let conditions = [
            ("status", filter.status.map(|status| status.to_string())),
            ("launcher", filter.launcher.clone()),
            ("created_after", filter.created_after.map(|time| humantime::format_rfc3339_seconds(time).to_string())),
        ];
        let mut url = self.endpoint.url(&["v0", "runs"]);
        url.query_pairs_mut().extend_pairs(conditions.into_iter().filter_map(|(key, value)| Some((key, value?))));
        self.pages("list the runs", url, most).await
    }

    /// `None` if the tenant has no such run, or none yet.
    pub async fn find_run(&self, run_id: &str) -> Result<Option<Run>> {
        let url = self.endpoint.url(&["v0", "runs", run_id]);
        Ok(self.call(&format!("read run {run_id}"), Method::GET, url, &[StatusCode::NOT_FOUND]).await?.ok())
    }

    pub async fn run(&self, run_id: &str) -> Result<Run> {
        self.find_run(run_id).await?.ok_or_else(|| no_such_run(run_id))
    }

    pub async fn findings(&self, run: Run) -> Result<Findings> {
        let url = self.endpoint.url(&["v0", "runs", &run.run_id, "properties"]);
        match self.pages("read the properties", url, usize::MAX).await {
            Ok(properties) => Ok(Findings::new(run, properties)),
            // A run that never got going has none to read.
            Err(error) if run.status != Status::Completed && error.cause == Some(Cause::Status(404)) => {
                Ok(Findings::new(run, Vec::new()))
            }
            Err(error) => Err(error),
        }
    }

    /// Polls until the run ends or `timeout` passes. For `grace`, a run that is not there is only not there yet.
    pub async fn wait(&self, run_id: &str, interval: Duration, timeout: Duration, grace: Duration) -> Result<Findings> {
        let step = self.progress.begin(&format!("Waiting for run {run_id}"), None);
        let started = Instant::now();
        let (mut failures, mut last_status) = (0, None);
        loop {
            let is_late = started.elapsed() >= timeout;
            let failure = match self.find_run(run_id).await {
                Ok(Some(run)) if !run.status.is_worth_waiting_for() || is_late => match self.findings(run).await {
                    Ok(findings) => return Ok(findings),
                    Err(error) => Some(error),
                },
                Ok(Some(run)) => {
                    if last_status.replace(run.status) != Some(run.status) {
                        self.progress.note(&format!("Run {run_id} is {}", run.status));
                        step.set_status(&run.status.to_string());
                    }
                    failures = 0;
                    None
                }
                Ok(None) if started.elapsed() < grace && !is_late => None,
                Ok(None) => return Err(no_such_run(run_id)),
                Err(error) => Some(error),
            };
            if let Some(error) = failure {
                failures += 1;
                // Waiting will not change a refusal.
                let is_refusal = error.kind == ErrorKind::Input
                    || matches!(
                        error.cause,
                        Some(Cause::Status(400..=404) | Cause::UntrustedCertificate | Cause::LongWait)
                    );
                if is_refusal || failures > MAX_FAILED_POLLS || is_late {
                    return Err(error);
                }
                self.progress.warn(&error.message);
            }
            sleep(interval.min(timeout.saturating_sub(started.elapsed()))).await;
        }
    }

    /// Returns false if the run had already ended.
    pub async fn cancel(&self, run_id: &str) -> Result<bool> {
        let url = self.endpoint.url(&["v0", "runs", run_id, "cancel"]);
        let expected = [StatusCode::CONFLICT, StatusCode::NOT_FOUND];
        match self.call::<Value>(&format!("cancel run {run_id}"), Method::POST, url, &expected).await? {
            Err(StatusCode::NOT_FOUND) => Err(no_such_run(run_id)),
            answer => Ok(answer.is_ok()),
        }
    }

    async fn pages<T: DeserializeOwned>(&self, what: &str, first: Url, most: usize) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct Page<T> {
            data: Vec<T>,
            next_cursor: Option<String>,
        }

        let (mut items, mut cursor, mut restarts) = (Vec::new(), None::<String>, 0);
        for _ in 0..MAX_PAGES {
            let mut url = first.clone();
            url.query_pairs_mut()
                .append_pair("limit", &most.min(PAGE_SIZE).to_string())
                .extend_pairs(cursor.iter().map(|cursor| ("after", cursor)));
            // A cursor goes stale when the list changes under it.
            let stale: &[_] =
                if cursor.is_some() && restarts < MAX_STALE_CURSORS { &[StatusCode::BAD_REQUEST] } else { &[] };
            let Ok(page) = self.call::<Page<T>>(what, Method::GET, url, stale).await? else {
                (items, cursor, restarts) = (Vec::new(), None, restarts + 1);
                continue;
            };
            items.extend(page.data);
            let next = page.next_cursor.filter(|next| !next.is_empty());
            if next.is_none() || items.len() >= most {
                items.truncate(most);
                return Ok(items);
            }
            if next == cursor {
                break;
            }
            cursor = next;
        }
        Err(Error::environment(format!("cannot {what}: the pages never end")))
    }
}

fn no_such_run(run_id: &str) -> Error {
    Error::input(format!("this tenant has no run `{run_id}`"))
        .help("`topo runs list` shows its runs; a new one can take a minute to appear")
}
