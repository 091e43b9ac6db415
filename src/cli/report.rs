use std::path::PathBuf;

use serde_json::{Value, json};

use super::Outcome;
use super::terminal::{Terminal, printable, table};
use crate::base::error::{Error, Result};
use crate::base::files::{Stored, shown};
use crate::base::progress::{Progress, plural};
use crate::record::folder::{EVENTS_FILE, HUNT_FILE, LATEST_HUNT, REPORT_FILE, RESULTS_FILE};
use crate::record::hunt::Hunt;
use crate::record::{Property, Results, Smoke, Status};
use crate::{campaign, report, run};

#[derive(clap::Args)]
pub struct Args {
    /// A run's or a hunt's folder, or a topology's name for its latest run
    run: PathBuf,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let (named, of_topology) = (catalog.named_path(&args.run), catalog.root().join("runs").join(&args.run));
    let candidates = [named.clone(), named.join("latest"), of_topology.join("latest"), of_topology.join(LATEST_HUNT)];
    let unknown = || Error::input(format!("there is no run record at {}", shown(&args.run)));
    let is_record =
        |folder: &PathBuf| [RESULTS_FILE, EVENTS_FILE, HUNT_FILE].iter().any(|file| folder.join(file).exists());
    let folder = candidates.into_iter().find(is_record).ok_or_else(unknown)?;
    if let Some(mut hunt) = Hunt::load(&folder.join(HUNT_FILE))? {
        hunt.relocate(&folder.canonicalize().unwrap_or(folder.clone()));
        campaign::write_report(&hunt, &folder, &catalog)?;
        super::hunt::show(&hunt, terminal);
        return Ok(None);
    }
    let mut results = match saved_results(&folder)? {
        Some(results) => results,
        None if folder.join(EVENTS_FILE).exists() => run::judge_again(&folder)?.results,
        None => {
            return Err(Error::input(format!(
                "{} is a smoke test that kept no events, so it has no report",
                shown(&folder)
            )));
        }
    };
    results.record = shown(&folder).into();
    report::run::render(&results, &catalog)?.write(&folder)?;
    warn(&results, terminal);
    terminal.result(&summary(&results), || describe(&results));
    Ok(None)
}

/// `None` for a run that did not end, and for a smoke test, which keeps another form.
pub fn saved_results(folder: &std::path::Path) -> Result<Option<Results>> {
    let path = folder.join(RESULTS_FILE);
    if Smoke::load(&path).is_ok() { Ok(None) } else { Results::load(&path) }
}

pub fn warn(results: &Results, terminal: &Terminal) {
    results.warnings.iter().for_each(|warning| terminal.warn(warning));
}

/// The results without the timelines and plots, which are long and are in the record.
pub fn summary(results: &Results) -> Value {
    let mut summary = json!(results);
    summary.as_object_mut().map(|keys| keys.shift_remove("timelines"));
    for (list, plot) in [("histories", "activity"), ("traces", "lanes")] {
        let checked = summary.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        checked.filter_map(Value::as_object_mut).for_each(|keys| drop(keys.shift_remove(plot)));
    }
    summary
}

/// A row for each, and then each failure's first counterexample.
pub fn describe_properties(properties: &[Property]) -> String {
    let mut text = table(properties.iter().rev().map(|property| {
        let status = match property.status {
            Status::Passed => "ok",
            Status::Unmet => "unmet",
            Status::Failed => "FAILED",
        };
        [status.into(), printable(&property.name), property.summary.clone()]
    }));
    let failures = properties.iter().filter(|property| property.status == Status::Failed);
    for (property, first) in failures.filter_map(|property| Some((property, property.counterexample.as_ref()?))) {
        let detail: String = printable(&first.detail).chars().take(4000).collect();
        let detail = detail.lines().filter(|line| !["null", "{}"].contains(line));
        text += &format!(
            "\n{}: first at {:.1} s, in {}\n{}",
            printable(&property.name),
            first.seconds,
            first.service,
            detail.map(|line| format!("  {line}\n")).collect::<String>()
        );
    }
    text
}

pub fn describe(results: &Results) -> String {
    let mut text = describe_properties(&results.properties);
    for note in &results.notes {
        text += &format!("note: {}\n", printable(note));
    }
    let commands = results.timelines.iter().map(|timeline| timeline.commands.len()).sum();
    let doubts: String = results.doubts.iter().map(|doubt| format!("; {}", printable(doubt))).collect();
    let (verdict, seed, report) = (results.verdict, results.seed, results.record.join(REPORT_FILE));
    text + &format!(
        "\n{verdict}: seed {seed}, {}, {}{doubts}\nReport: {}\n",
        plural(results.faults_injected(), "fault"),
        plural(commands, "command"),
        report.display()
    )
}
