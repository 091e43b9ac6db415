//! Checks what a timeline left in the record: logs, histories and traces.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::log_scan::LogScan;
use super::{Run, histories};
use crate::base::error::{Context, Error, Result};
use crate::base::files::shown;
use crate::check::trace;
use crate::record::logs::OUTPUT_LOG;
use crate::record::{CheckedTrace, Event, Mode};

/// How long a check may go on after an interruption.
const GRACE: Duration = Duration::from_secs(1);

/// A timeline's logs, as they were copied.
#[derive(Clone)]
pub struct Logs {
    pub timeline: usize,
    /// It has a folder for each service.
    pub folder: PathBuf,
    /// By service: its log files, and how many fatal lines were seen while it ran.
    pub services: BTreeMap<String, (Vec<PathBuf>, usize)>,
    pub has_clock_fault: bool,
}

impl Logs {
    /// For fatal lines and, if the run wants that, as a trace.
    pub(super) async fn check(self, run: &Run<'_>) -> Result<Vec<Event>> {
        let Self { timeline, folder, services, has_clock_fault } = self;
        let (scan, keeps_times) = (LogScan::new(run.plan, run.recorder.started_at), run.script.mode() != Mode::Smoke);
        let folders: Vec<PathBuf> = services.keys().map(|service| folder.join(service)).collect();
        let mut events = on_a_thread(run, move || check_logs(&scan, &folder, services, keeps_times)).await?;
        if run.script.wants_trace() {
            // The fatal lines stand even if the trace cannot be read.
            let traces = on_a_thread(run, move || check_traces(&folders, timeline, has_clock_fault)).await;
            events.extend(traces.unwrap_or_else(|error| vec![Event::Abandoned { reason: error.message }]));
        }
        Ok(events)
    }

    pub fn discard(self) {
        for copy in self.services.values().flat_map(|(files, _)| files) {
            let _ = std::fs::remove_file(copy);
        }
    }
}

/// Each is given by its name, with its file in the record.
pub(super) async fn check_histories(all: Vec<(String, PathBuf)>, timeline: usize, run: &Run<'_>) -> Result<()> {
    for (name, path) in all {
        let checked = on_a_thread(run, move || Ok(histories::check(name, &path, timeline))).await?;
        run.recorder.emit(Event::HistoryChecked(checked.into()));
    }
    Ok(())
}

/// A check cannot be stopped, so an interruption leaves its thread behind. Tokio would wait for one of its own.
async fn on_a_thread<T: Send + 'static>(
    run: &Run<'_>,
    check: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || drop(sender.send(check())));
    let checked = async { receiver.await.unwrap_or_else(|_| Err(Error::inconclusive("a checker crashed"))) };
    run.interruption.unless_interrupted(GRACE, checked).await
}

fn check_logs(
    scan: &LogScan,
    logs: &Path,
    services: BTreeMap<String, (Vec<PathBuf>, usize)>,
    keeps_times: bool,
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for (service, (files, seen_earlier)) in services {
        let output = logs.join(&service).join(OUTPUT_LOG);
        let mut lines = Vec::new();
        for path in [&output].into_iter().chain(&files) {
            let found = scan.check_file(&service, path, *path == output);
            lines.extend(found.map_err(|error| Error::inconclusive(format!("cannot read {}: {error}", shown(path))))?);
        }
        if !keeps_times {
            remove_times(&output).or_environment(shown(&output))?;
        }
        let fatal_lines = seen_earlier + lines.len();
        events.extend(lines.into_iter().map(Event::FatalLine));
        events.push(Event::LogsRead { service, fatal_lines });
    }
    Ok(events)
}

/// Without faults there is nothing to line the output up with, so it is kept as it was printed.
fn remove_times(output: &Path) -> std::io::Result<()> {
    let mut stamped = BufReader::new(std::fs::File::open(output)?);
    std::fs::remove_file(output)?;
    let (mut plain, mut line) = (BufWriter::new(std::fs::File::create(output)?), Vec::new());
    while stamped.skip_until(b' ')? > 0 {
        line.clear();
        stamped.read_until(b'\n', &mut line)?;
        plain.write_all(&line)?;
    }
    plain.flush()
}

fn check_traces(folders: &[PathBuf], timeline: usize, has_clock_fault: bool) -> Result<Vec<Event>> {
    let sets = crate::mongodb::logs::read(folders)?;
    let mut events = vec![Event::TracesFound { count: sets.len() }];
    for mut set in sets {
        if has_clock_fault {
            set.doubts.push("clock faults are outside the model".into());
        }
        let trace::Trace { finding, lanes, .. } = trace::check(&set);
        events.push(Event::TraceChecked(CheckedTrace { timeline, finding, lanes }.into()));
    }
    Ok(events)
}
