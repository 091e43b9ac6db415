//! The folder that a run leaves: `runs/<name>/<time>/`, with a `latest` link beside it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::error::{Context, Result};
use crate::base::files::{self, shown};
use crate::base::tree::Entry;

pub const EVENTS_FILE: &str = "events.jsonl";
pub const RESULTS_FILE: &str = "results.json";
pub const REPORT_FILE: &str = "report.html";
pub const JUNIT_FILE: &str = "junit.xml";
pub const HUNT_FILE: &str = "hunt.json";
pub const SEARCH_FILE: &str = "search.json";
pub const LATEST_HUNT: &str = "latest-hunt";
/// In the folder of a cluster that was left running: a link to its timeline's logs.
pub const KEPT_LINK: &str = ".topo-kept";

/// The first timeline's logs need no folder of their own.
pub fn of_logs(record: &Path, timeline: usize) -> PathBuf {
    if timeline == 0 { record.join("logs") } else { record.join(format!("logs/timeline-{}", timeline + 1)) }
}

/// Holds a timeline's compose project, for as long as its cluster lasts.
pub fn of_cluster(record: &Path, timeline: usize) -> PathBuf {
    if timeline == 0 { record.join("sandbox") } else { record.join(format!("sandbox-{}", timeline + 1)) }
}

/// Those of every run of one topology are in here.
pub fn of_runs(working_folder: &Path, name: &str) -> PathBuf {
    working_folder.join("runs").join(name)
}

pub fn create(working_folder: &Path, name: &str) -> Result<PathBuf> {
    create_linked(of_runs(working_folder, name), "", "latest")
}

pub fn create_for_hunt(working_folder: &Path, name: &str) -> Result<PathBuf> {
    create_linked(of_runs(working_folder, name), "hunt-", LATEST_HUNT)
}

fn create_linked(parent: PathBuf, prefix: &str, link: &str) -> Result<PathBuf> {
    files::create_folder(&parent)?;
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace([':', '-'], "");
    let time = format!("{prefix}{time}");
    let mut id = time.clone();
    for attempt in 2.. {
        match fs::create_dir(parent.join(&id)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => id = format!("{time}-{attempt}"),
            created => {
                created.or_environment(format_args!("cannot write in {}", shown(&parent)))?;
                break;
            }
        }
    }
    // A run that starts in the same instant may win the link, which is as good.
    let _ = Entry::Link(id.clone()).write(&parent.join(link));
    Ok(parent.join(id))
}
