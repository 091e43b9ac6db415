use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use indicatif::HumanBytes;
use serde_json::{Value, json};
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::JoinSet;

use super::Outcome;
use super::build::{image_table, summary};
use super::schedule::{self, Schedule};
use super::terminal::Terminal;
use super::topology_args::stored_options;
use crate::base::error::{Error, Result};
use crate::base::http::Http;
use crate::base::progress::{Progress, plural};
use crate::build::{Publication, Wanted, Workspace, nothing_built};
use crate::load::Source;
use crate::oci::registry::{Pusher, Registry};
use crate::oci::{LayerSink, reference};
use crate::plan::PlanOptions;

/// More launches than this at once need confirming.
const UNCONFIRMED_LAUNCHES: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// Names, topology files or bundle folders; the default is the latest build here
    #[arg(value_name = "TOPOLOGY")]
    topologies: Vec<String>,
    /// A compose file; repeat it to lay each file over those before it
    #[arg(long, short, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// A resmoke suite; may be repeated
    #[arg(long, value_name = "FILE_OR_NAME")]
    suite: Vec<String>,
    /// Where to push; write http:// before it to allow plain HTTP beyond loopback
    #[arg(long, value_name = "HOST/PATH")]
    registry: Option<String>,
    /// Also move this tag; the default is the one that the build was given
    #[arg(long)]
    tag: Option<String>,
    /// Log in to the registry with Antithesis's TENANT.key.json
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Trust these PEM certificates besides the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Show what would be pushed and launched, and send nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten, next_help_heading = "Launching")]
    schedule: schedule::Args,
    #[command(flatten)]
    options: PlanOptions,
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let mut workspace = super::workspace(terminal)?;
    let (catalog, options) = (workspace.catalog.clone(), stored_options(args.options, &workspace.catalog));
    let settings = &mut workspace.settings;
    settings.choose_registry(args.registry, args.key_file);
    settings.ca_file = args.ca_file.or(settings.ca_file.take());

    // Everything that can be wrong with the settings is found before anything is built or sent.
    args.tag.as_deref().map(reference::check_tag).transpose().map_err(|error| error.within("--tag"))?;
    let destination = settings.destination()?;
    let credentials = settings.registry_credentials(&destination)?;
    let http = Arc::new(Http::new(settings.ca_file.as_deref())?);
    let is_confirmed = args.schedule.yes || args.dry_run;
    let mut schedule = Schedule::new(args.schedule, settings, &http, args.dry_run, terminal)?;
    let topologies = {
        let files = (!args.file.is_empty()).then_some(Wanted::Files(&args.file));
        let named = args.topologies.iter().map(|name| Wanted::Topology(name));
        let named = distinct(named.chain(files).chain(args.suite.iter().map(|name| Wanted::Suite(name))), &workspace)?;
        if named.is_empty() { vec![Wanted::unnamed(&catalog)] } else { named }
    };
    if schedule.is_some() && topologies.len() > UNCONFIRMED_LAUNCHES && !is_confirmed {
        confirm(topologies.len(), terminal)?;
    }

    let mut pusher = None;
    if !args.dry_run {
        let registry =
            Registry::connect(&destination.host, destination.scheme, credentials, http, terminal.clone()).await?;
        let connected = Arc::new(Pusher::new(registry, destination.clone(), workspace.store.clone()));
        workspace.new_layers = Some(upload_early(connected.clone()));
        pusher = Some(connected);
    }
    let mut builds = Vec::new();
    for topology in topologies {
        builds.push(workspace.build_to_push(topology, &options).await?);
    }
    let publication = Publication::new(&builds, args.tag.as_deref())?;
    schedule.iter_mut().try_for_each(|schedule| schedule.prepare(&builds))?;

    let prefix = format!("{destination}/");
    let chosen = |verb: &str| -> String {
        builds
            .iter()
            .map(|build| format!("{verb} {}\n{}", build.record.describe(), image_table(build, &prefix)))
            .collect()
    };
    let moved: String = publication.moving_tags().iter().map(|tag| format!("  and the tag {tag}\n")).collect();
    let mut results: Vec<Value> = builds.iter().map(summary).collect();
    let Some(pusher) = pusher else {
        let requests = schedule.map(|schedule| schedule.show(&mut results)).unwrap_or_default();
        terminal.result(&one_document(results), || chosen("Would push") + &moved + &requests);
        return Ok(None);
    };

    publication.push(&pusher, &**terminal).await?;
    let (blobs, bytes) = pusher.uploaded();
    terminal.note(&format!("Uploaded {} ({})", plural(blobs as usize, "blob"), HumanBytes(bytes)));
    terminal.partial_result(&(chosen("Pushed") + &moved));
    let mut outcome = Ok(None);
    if let Some(schedule) = schedule {
        publication.confirm(&pusher).await?;
        outcome = schedule.launch(&builds, &mut results, terminal).await;
    }
    // Printed after a failure too, since it holds the ids of the runs that did start.
    terminal.json_result(&one_document(results));
    outcome
}

/// Naming one build twice must not launch it twice.
fn distinct<'a>(named: impl Iterator<Item = Wanted<'a>>, workspace: &Workspace) -> Result<Vec<Wanted<'a>>> {
    let mut chosen: Vec<(Wanted, Source)> = Vec::new();
    for wanted in named {
        let source = match workspace.find_record(wanted)? {
            Some(record) => record.source,
            None => wanted.source(&workspace.catalog)?.ok_or_else(nothing_built)?,
        };
        if chosen.iter().all(|(_, other)| !other.is_same_as(&source, &workspace.catalog)) {
            chosen.push((wanted, source));
        }
    }
    Ok(chosen.into_iter().map(|(wanted, _)| wanted).collect())
}

fn confirm(count: usize, terminal: &Terminal) -> Result<()> {
    let refusal = Error::input(format!("launching {count} runs at once needs confirming")).help("add --yes");
    if !std::io::stdin().is_terminal() {
        return Err(refusal);
    }
    terminal.warn(&format!("this launches {count} runs, and each one costs Antithesis time. Go on? [y/N]"));
    let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") { Ok(()) } else { Err(refusal) }
}

/// Uploads each layer while the next is being packed. The push proper finds them in place, and
/// it is there that any failure is reported.
fn upload_early(pusher: Arc<Pusher>) -> LayerSink {
    let (sink, mut layers): (LayerSink, _) = unbounded_channel();
    tokio::spawn(async move {
        let mut uploads = JoinSet::new();
        while let Some((image, layer)) = layers.recv().await {
            let pusher = pusher.clone();
            uploads.spawn(async move { pusher.push_layer(&image, &layer).await });
        }
    });
    sink
}

fn one_document(mut results: Vec<Value>) -> Value {
    if results.len() == 1 { results.remove(0) } else { json!({"builds": results}) }
}
