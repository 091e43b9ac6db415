//! Turns what workloads recorded into the run's history files, and has each checked.

use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};

use super::injector::Injection;
use crate::base::error::Result;
use crate::check::history::activity::Activity;
use crate::check::history::event::Event;
use crate::check::history::recording::{self, Damage};
use crate::check::history::{Datum, History, Keep, NEMESIS, Outcome};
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
        let history = History::open(path, budget.bytes, Keep::WhatChecksNeed)?;
        Ok((Checker::new(&history, Options::default(), budget)?.check()?, Activity::of(&history)))
    };
    let (finding, activity) = check()
        .unwrap_or_else(|error| (Finding { doubts: vec![error.message], ..Finding::default() }, Activity::default()));
    let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    CheckedHistory { name, file, timeline, finding, activity }
}

/// Numbers the events, counts time from `epoch`, and puts the faults among them. `note_error` gets each
/// operation's error, with its time in seconds.
pub fn tidy(
    recorded: impl BufRead,
    mut output: impl Write,
    epoch: i64,
    faults: &[Injection],
    note_error: impl Fn(f64, &str),
) -> io::Result<Damage> {
    let mut index = 0..;
    let mut write = |event: Event| {
        serde_json::to_writer(&mut output, &Event { index: index.next(), ..event })?;
        output.write_all(b"\n")
    };
    let mut faults = nemesis_events(faults).into_iter().peekable();
    let damage = recording::tidy(recorded, |mut event, _| {
        event.time = event.time.map(|time| time - epoch);
        let error =
            event.extra.iter().find(|(name, _)| name.text() == Some("error")).and_then(|(_, error)| error.text());
        if let Some((time, error)) = event.time.zip(error) {
            note_error(time as f64 / 1e9, error);
        }
        while let Some(fault) = faults.next_if(|fault| fault.time <= event.time) {
            write(fault)?;
        }
        write(event)
    })?;
    faults.try_for_each(write)?;
    output.flush().map(|()| damage)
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
