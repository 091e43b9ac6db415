use std::path::PathBuf;

use serde_json::{Value, json};

use super::Outcome;
use super::terminal::{Terminal, plural, printable, table};
use crate::check::Status;
use crate::error::{Error, Result};
use crate::files::{Stored, shown};
use crate::rehearsal::journal::Results;
use crate::rehearsal::{REPORT_FILE, RESULTS_FILE, record};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or a topology's name for its latest run
    run: PathBuf,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let candidates = [args.run.clone(), args.run.join("latest"), PathBuf::from("runs").join(&args.run).join("latest")];
    let unknown = || Error::input(format!("there is no run record at {}", shown(&args.run)));
    let folder = candidates.into_iter().find(|folder| folder.join(RESULTS_FILE).exists()).ok_or_else(unknown)?;
    let only_tests = |error: Error| {
        if error.help.is_some() { error } else { error.help("only `topo test` and `topo replay` leave a report") }
    };
    let mut results = Results::load(&folder.join(RESULTS_FILE)).map_err(only_tests)?.ok_or_else(unknown)?;
    results.record = shown(&folder).into();
    record::write_reports(&results, &folder, &catalog)?;
    terminal.result(&summary(&results), || describe(&results));
    Ok(None)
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

pub fn describe(results: &Results) -> String {
    let mut text = table(results.properties.iter().rev().map(|property| {
        let status = match property.status {
            Status::Passed => "ok",
            Status::Unmet => "unmet",
            Status::Failed => "FAILED",
        };
        [status.into(), printable(&property.name), property.summary.clone()]
    }));
    for (property, first) in
        results.failures().filter_map(|property| Some((property, property.counterexample.as_ref()?)))
    {
        let detail: String = printable(&first.detail).chars().take(4000).collect();
        text += &format!(
            "\n{}: first at {:.1} s, in {}\n  {}\n",
            printable(&property.name),
            first.seconds,
            first.service,
            detail.replace('\n', "\n  ")
        );
    }
    let commands = results.timelines.iter().map(|timeline| timeline.commands.len()).sum();
    let doubts: String = results.doubts.iter().map(|doubt| format!("; {doubt}")).collect();
    let (verdict, seed, report) = (results.verdict, results.seed, results.record.join(REPORT_FILE));
    text + &format!(
        "\n{verdict}: seed {seed}, {}, {}{doubts}\nReport: {}\n",
        plural(results.faults_injected(), "fault"),
        plural(commands, "command"),
        report.display()
    )
}
