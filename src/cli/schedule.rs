//! The launching half of `topo push`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Outcome;
use super::runs::{self, WaitArgs};
use super::terminal::Terminal;
use crate::antithesis::{Api, Endpoint, LaunchRequest, Patience, Run};
use crate::base::duration::Period;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::http::Http;
use crate::base::progress::Progress;
use crate::build::settings::Settings;
use crate::build::{Build, LaunchSettings};

#[derive(clap::Args)]
#[group(id = "schedule")]
pub struct Args {
    /// Launch each pushed build on Antithesis
    #[arg(long)]
    schedule_tests: bool,
    /// Confirm launching more than two at once
    #[arg(long, short)]
    pub yes: bool,
    /// The NAME of NAME.antithesis.com
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    #[command(flatten)]
    launch: LaunchSettings,
    /// How long to wait for the launch's reply and, if it is lost, for the run to be listed
    #[arg(long, value_name = "DURATION", default_value = "3m")]
    launch_timeout: Period,
    /// Wait for the results, and exit 1 if a property fails
    #[arg(long, requires = "schedule_tests")]
    wait: bool,
    #[command(flatten)]
    waiting: WaitArgs,
}

pub struct Schedule {
    endpoint: Endpoint,
    /// A dry run may lack credentials.
    api: Option<Api>,
    common: LaunchRequest,
    /// One for each build.
    requests: Vec<LaunchRequest>,
    args: Args,
}

impl Schedule {
    /// `None` without `--schedule-tests`.
    pub fn new(
        args: Args,
        settings: &Settings,
        http: &Arc<Http>,
        is_dry_run: bool,
        terminal: &Arc<Terminal>,
    ) -> Result<Option<Self>> {
        if args.waiting.junit.is_some() && !args.wait {
            return Err(Error::input("--junit needs --wait"));
        }
        if !args.schedule_tests {
            return Ok(None);
        }
        let common = args.launch.clone().or(settings.launch.clone().unwrap_or_default()).request()?;
        let endpoint = Endpoint::new(args.tenant.as_deref().or(settings.tenant.as_deref()))?;
        let api = match Api::new(endpoint.clone(), http.clone(), terminal.clone()) {
            Err(error) if is_dry_run => {
                terminal.warn(&error.to_string());
                None
            }
            api => Some(api?),
        };
        api.iter().filter(|_| args.wait).try_for_each(Api::require_key)?;
        Ok(Some(Self { endpoint, api, common, requests: Vec::new(), args }))
    }

    pub fn prepare(&mut self, builds: &[Build]) -> Result<()> {
        self.requests = builds.iter().map(|build| self.common.clone().for_build(build)).collect::<Result<_>>()?;
        Ok(())
    }

    /// Adds each request to its build's result, and returns them as text.
    pub fn show(&self, results: &mut [Value]) -> String {
        let show = |(request, result): (&LaunchRequest, &mut Value)| {
            let url = self.endpoint.url(&request.path());
            result["request"] = json!({"method": "POST", "url": url.as_str(), "body": request.shown_body()});
            format!("Would POST {url}\n{}", files::pretty_json(&request.shown_body()))
        };
        self.requests.iter().zip(results).map(show).collect()
    }

    /// Once anything has been launched, no error may look as if a retry were safe.
    pub async fn launch(&self, builds: &[Build], results: &mut [Value], terminal: &Terminal) -> Result<Outcome> {
        let outcome = self.launch_and_wait(builds, results, terminal).await;
        let has_launched = results.iter().any(|result| result.get("run_id").is_some());
        outcome.map_err(|error| match error.kind {
            ErrorKind::Input | ErrorKind::Environment if has_launched => {
                Error { kind: ErrorKind::Inconclusive, ..error }
                    .within("a run was launched, so do not simply retry; then")
            }
            _ => error,
        })
    }

    async fn launch_and_wait(&self, builds: &[Build], results: &mut [Value], terminal: &Terminal) -> Result<Outcome> {
        let Some(api) = &self.api else { return Ok(None) };
        let patience =
            Patience { launch: self.args.launch_timeout.0, poll_interval: self.args.waiting.poll_interval.0 };
        let mut run_ids = Vec::new();
        for ((build, request), result) in builds.iter().zip(&self.requests).zip(results.iter_mut()) {
            let name = &build.plan.name;
            terminal.note(&format!("Launching {name} with {}, as launch {}", request.launcher, request.launch_id()));
            let run_id = api.launch(request, &patience).await.map_err(|error| error.within(name))?;
            result["run_id"] = json!(run_id);
            let which = run_id.as_ref().map_or("but Antithesis gave no run id".into(), |id| format!("as run {id}"));
            terminal.partial_result(&format!("Launched {name} {which}\n"));
            if let Some(run_id) = run_id.as_ref().filter(|_| api.require_key().is_ok()) {
                match api.find_run(run_id).await {
                    Ok(Some(run)) => warn_of_dropped(request, &run, terminal),
                    _ if self.args.wait => {}
                    _ => terminal.note(&format!(
                        "The run cannot be read yet; `topo runs show {run_id}` shows which parameters it kept"
                    )),
                }
            }
            run_ids.push(run_id);
        }
        if !self.args.wait {
            return Ok(None);
        }

        let mut all = Vec::new();
        for ((run_id, request), result) in run_ids.iter().zip(&self.requests).zip(results) {
            let run_id = run_id
                .as_ref()
                .ok_or_else(|| Error::inconclusive("the run started, but without its id topo cannot wait for it"))?;
            let findings = self.args.waiting.wait(api, run_id, patience.launch).await?;
            warn_of_dropped(request, &findings.run, terminal);
            terminal.partial_result(&runs::describe(&findings));
            result["verdict"] = json!(findings.verdict);
            result["run"] = json!(findings);
            all.push(findings);
        }
        Ok(self.args.waiting.conclude(&all, terminal))
    }
}

fn warn_of_dropped(request: &LaunchRequest, run: &Run, terminal: &Terminal) {
    let dropped = request.dropped_by(run);
    if !dropped.is_empty() {
        terminal.warn(&format!(
            "run {} lacks {}, so this tenant may have ignored that",
            run.run_id,
            dropped.join(", ")
        ));
    }
}
