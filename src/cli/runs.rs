use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::terminal::{Terminal, table};
use super::{Outcome, outcome_of};
use crate::antithesis::{Api, Endpoint, Findings, Run, RunFilter, Status};
use crate::base::duration::Period;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::files;
use crate::base::http::Http;
use crate::base::progress::plural;
use crate::base::verdict::Verdict;
use crate::build::settings::Settings;
use crate::report::junit;

const SHORTEST_POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The NAME of NAME.antithesis.com
    #[arg(long, global = true, value_name = "NAME")]
    tenant: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the tenant's runs, newest first
    List {
        /// How many to list
        #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
        #[arg(long)]
        status: Option<Status>,
        #[arg(long, value_name = "NAME")]
        launcher: Option<String>,
    },
    /// Show a run's parameters and its properties so far
    Show { run_id: String },
    /// Wait for a run to end; exit 1 if a property fails, and 3 if the run proves nothing
    Wait {
        run_id: String,
        #[command(flatten)]
        waiting: WaitArgs,
    },
    /// Ask Antithesis to stop a run
    Cancel { run_id: String },
}

#[derive(clap::Args)]
pub struct WaitArgs {
    /// Write the properties to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// How often to ask
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    pub poll_interval: Period,
    /// Stop waiting after this long; the run goes on
    #[arg(long, value_name = "DURATION", default_value = "48h")]
    wait_timeout: Period,
}

impl WaitArgs {
    pub async fn wait(&self, api: &Api, run_id: &str, grace: Duration) -> Result<Findings> {
        api.wait(run_id, self.poll_interval.0.max(SHORTEST_POLL), self.wait_timeout.0, grace).await
    }

    /// Writes the JUnit file. Failing to do so does not hide a failing property.
    pub fn conclude(&self, all: &[Findings], terminal: &Terminal) -> Outcome {
        let unwritten =
            self.write_junit(all).inspect_err(|error| terminal.error(error)).err().map(|_| Verdict::Unknown);
        if let Some(failed) = all.iter().find(|findings| findings.verdict != Verdict::Valid) {
            let run = crate::base::shell::quote(&failed.run.run_id);
            terminal.advise(&[(format!("topo runs show {run}"), "see its parameters and properties again")]);
        }
        all.iter().map(|findings| findings.verdict).chain(unwritten).max().and_then(outcome_of)
    }

    fn write_junit(&self, all: &[Findings]) -> Result<()> {
        let Some(path) = &self.junit else { return Ok(()) };
        let xml = junit::render(&all.iter().map(Findings::junit).collect::<Vec<_>>());
        files::write_atomically(&std::path::absolute(path).or_input("--junit")?, xml.as_bytes(), 0o644)
    }
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let settings = Settings::load(&super::catalog()?)?;
    let endpoint = Endpoint::new(args.tenant.or(settings.tenant).as_deref())?;
    let api = Api::new(endpoint, Arc::new(Http::new(settings.ca_file.as_deref())?), terminal.clone())?;
    match args.action {
        Action::List { limit, status, launcher } => {
            let runs = api.runs(&RunFilter { status, launcher, created_after: None }, limit as usize).await?;
            terminal.result(&json!({"runs": runs}), || {
                let heading = ["RUN", "STATUS", "CREATED", "LAUNCHER", "DESCRIPTION"].map(String::from);
                table([heading].into_iter().chain(runs.iter().map(row)))
            });
        }
        Action::Show { run_id } => {
            let findings = api.findings(api.run(&run_id).await?).await?;
            terminal.result(&findings, || {
                let parameters = findings.run.parameters.iter().flatten();
                let rows =
                    parameters.map(|(key, value)| [format!("  {key}"), one_line(value.as_str().unwrap_or_default())]);
                format!("{}\n{}{}", row(&findings.run).join("  "), table(rows), describe(&findings))
            });
        }
        Action::Wait { run_id, waiting } => {
            // The run exists and costs money, so no failure here may invite the job to be retried.
            let never_retry = |error: Error| Error {
                kind: if error.kind == ErrorKind::Environment { ErrorKind::Inconclusive } else { error.kind },
                ..error
            };
            let findings = waiting.wait(&api, &run_id, Duration::ZERO).await.map_err(never_retry)?;
            terminal.result(&findings, || describe(&findings));
            return Ok(waiting.conclude(&[findings], terminal));
        }
        Action::Cancel { run_id } => {
            let requested = api.cancel(&run_id).await?;
            terminal.result(&json!({"run_id": run_id, "cancelling": requested}), || {
                if requested {
                    format!("Run {run_id} is being cancelled")
                } else {
                    format!("Run {run_id} had already ended")
                }
            });
        }
    }
    Ok(None)
}

fn row(run: &Run) -> [String; 5] {
    let field = |name| one_line(run.field(name).unwrap_or_default());
    [one_line(&run.run_id), run.status.to_string(), field("created_at"), field("launcher"), field("description")]
}

/// The properties that did not pass, the verdict and the report's link.
pub fn describe(findings: &Findings) -> String {
    let with = |verdict| findings.properties.iter().filter(move |property| property.verdict() == verdict);
    let mut text = String::new();
    for (verdict, label) in [(Verdict::Invalid, "FAILING"), (Verdict::Unknown, "undetermined")] {
        for property in with(verdict) {
            let count = property.counterexample_count.filter(|count| *count > 0);
            let count =
                count.map(|count| format!(" ({})", plural(count as usize, "counterexample"))).unwrap_or_default();
            text += &format!("{label}  {}{count}\n", one_line(&property.name));
        }
    }
    let [passing, failing, undetermined] =
        [Verdict::Valid, Verdict::Invalid, Verdict::Unknown].map(|verdict| with(verdict).count());
    let doubt = findings.doubt.as_ref().map(|doubt| format!("; {}", one_line(doubt))).unwrap_or_default();
    text +=
        &format!("{}: {passing} passing, {failing} failing, {undetermined} undetermined{doubt}\n", findings.verdict);
    text + &findings.run.report_link().map(|link| format!("Report: {}\n", one_line(link))).unwrap_or_default()
}

/// Other people wrote this text, so it does not get to drive the terminal.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
