//! Turns what workloads recorded into the run's history files, and has each checked.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};

use super::injector::Injection;
use super::sdk::is_cut_short;
use crate::base::error::Result;
use crate::check::history::activity::Activity;
use crate::check::history::event::Event;
use crate::check::history::{DECLARE, Datum, History, NEMESIS, Outcome};
use crate::check::models::{Budget, Checker, Finding, Options};
use crate::record::CheckedHistory;

/// The first that the record does not have yet.
pub fn next_file(record: &Path) -> PathBuf {
    let later = (2..).map(|number| format!("history-{number}.jsonl"));
    let mut paths = ["history.jsonl".to_owned()].into_iter().chain(later).map(|name| record.join(name));
    paths.find(|path| !path.exists()).expect("the names never run out")
}

pub fn check(name: String, path: &Path, timeline: usize) -> CheckedHistory {
    let check = || -> Result<(Finding, Activity)> {
        let budget = Budget::default();
        let history = History::open(path, budget.bytes)?;
        Ok((Checker::new(&history, Options::default(), budget)?.check()?, Activity::of(&history)))
    };
    let (finding, activity) = check()
        .unwrap_or_else(|error| (Finding { doubts: vec![error.message], ..Finding::default() }, Activity::default()));
    let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    CheckedHistory { name, file, timeline, finding, activity }
}

/// Numbers the events, counts time from `epoch`, puts the faults among them, and completes what was cut off.
///
/// Returns the first unreadable line that was cut short, and the first that was not, keyed by which it is.
pub fn tidy(
    recorded: impl BufRead,
    mut output: impl Write,
    epoch: i64,
    faults: &[Injection],
) -> io::Result<BTreeMap<bool, usize>> {
    let mut index = 0..;
    let mut write = |event: Event| {
        serde_json::to_writer(&mut output, &Event { index: index.next(), ..event })?;
        output.write_all(b"\n")
    };
    let mut faults = nemesis_events(faults).into_iter().peekable();
    let (mut pending, mut declaration, mut last_time, mut unreadable) = (BTreeMap::new(), None, None, BTreeMap::new());
    for (line, number) in recorded.split(b'\n').zip(1..) {
        let line = line?;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let Ok(mut event) = Event::from_line(&line) else {
            unreadable.entry(is_cut_short(&line)).or_insert(number);
            continue;
        };
        event.time = event.time.map(|time| time - epoch);
        last_time = last_time.max(event.time);
        while let Some(fault) = faults.next_if(|fault| fault.time <= event.time) {
            write(fault)?;
        }
        match event.outcome {
            _ if event.f == DECLARE && declaration.replace(event.value.clone()).as_ref() == Some(&event.value) => {
                continue;
            }
            None => pending.insert(event.process.clone(), event.clone()),
            Some(_) => pending.remove(&event.process),
        };
        write(event)?;
    }
    for mut invocation in pending.into_values() {
        invocation.extra.push(("error".into(), "killed".into()));
        write(Event { outcome: Some(Outcome::Info), time: last_time, ..invocation })?;
    }
    faults.try_for_each(write)?;
    output.flush().map(|()| unreadable)
}

fn nemesis_events(injections: &[Injection]) -> Vec<Event> {
    let mut events = Vec::new();
    for Injection { fault, services, start, end, .. } in injections.iter().filter(|injection| injection.is_confirmed) {
        let value = Datum::map(vec![
            ("fault".into(), fault.describe().as_str().into()),
            ("services".into(), services.iter().map(|service| service.as_str().into()).collect()),
        ]);
        for (verb, seconds) in [("start", Some(*start)), ("stop", *end)] {
            events.extend(seconds.map(|seconds| Event {
                time: Some((seconds * 1e9) as i64),
                process: NEMESIS.into(),
                outcome: Some(Outcome::Info),
                f: format!("{verb}-{}", fault.kind()).into(),
                value: value.clone(),
                ..Event::default()
            }));
        }
    }
    events.sort_by_key(|event| event.time);
    events
}
