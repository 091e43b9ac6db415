//! Turns what workloads recorded into the run's history files, and has each checked.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::isolation::HISTORY_FOLDER;
use super::journal::{CheckedHistory, FaultSpan, Journal};
use super::sandbox::Sandbox;
use crate::check::history::{Budget, Checker, Finding, Options};
use crate::engine::Found;
use crate::error::{Error, Result};
use crate::history::event::Event;
use crate::history::{DECLARE, Datum, History, NEMESIS, Outcome};
use crate::report::activity::Activity;

/// For the timeline that has just ended. `record` is the run's folder.
pub async fn collect(sandbox: &Sandbox, record: &Path, journal: &std::cell::RefCell<Journal>) -> Result<()> {
    let Some(any) = sandbox.project.containers().await?.pop() else { return Ok(()) };
    let take = |found: Found| {
        let Some(name) = found.path.strip_suffix(".jsonl") else { return Ok(()) };
        let journal = &mut *journal.borrow_mut();
        let file = match journal.histories.len() {
            0 => "history.jsonl".to_owned(),
            earlier => format!("history-{}.jsonl", earlier + 1),
        };
        let epoch = journal.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
        let output = BufWriter::new(File::create(record.join(&file))?);
        tidy(BufReader::new(found.content), output, epoch, &journal.timeline().faults)?;
        let (finding, activity) = check(&record.join(&file)).unwrap_or_else(|error: Error| {
            (Finding { doubts: vec![error.message], ..Finding::default() }, Activity::default())
        });
        let timeline = journal.timelines.len() - 1;
        journal.histories.push(CheckedHistory { name: name.into(), file, timeline, finding, activity });
        Ok(())
    };
    sandbox.project.engine.visit(&any.id, HISTORY_FOLDER, take).await
}

fn check(path: &Path) -> Result<(Finding, Activity)> {
    let budget = Budget::default();
    let history = History::open(path, budget.bytes)?;
    Ok((Checker::new(&history, Options::default(), budget)?.check()?, Activity::of(&history)))
}

/// Numbers the events, counts time from `epoch`, puts the faults among them, and completes what was cut off.
fn tidy(recorded: impl BufRead, mut output: impl Write, epoch: i64, faults: &[FaultSpan]) -> io::Result<()> {
    let mut index = 0..;
    let mut write = |event: Event| {
        serde_json::to_writer(&mut output, &Event { index: index.next(), ..event })?;
        output.write_all(b"\n")
    };
    let mut faults = nemesis_events(faults).into_iter().peekable();
    let (mut pending, mut declaration, mut last_time) = (BTreeMap::new(), None, None);
    for line in recorded.split(b'\n') {
        // What does not parse was cut short by a kill, so its operation had not begun or has no completion.
        let Ok(mut event) = Event::from_line(&line?) else { continue };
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
    output.flush()
}

fn nemesis_events(faults: &[FaultSpan]) -> Vec<Event> {
    let mut events = Vec::new();
    for fault in faults.iter().filter(|fault| !fault.services.is_empty()) {
        let kind = fault.description.split([' ', ':']).next().unwrap_or_default();
        let value = Datum::map(vec![
            ("fault".into(), fault.description.as_str().into()),
            ("services".into(), fault.services.iter().map(|service| service.as_str().into()).collect()),
        ]);
        for (verb, seconds) in [("start", Some(fault.start)), ("stop", fault.end)] {
            events.extend(seconds.map(|seconds| Event {
                time: Some((seconds * 1e9) as i64),
                process: NEMESIS.into(),
                outcome: Some(Outcome::Info),
                f: format!("{verb}-{kind}").into(),
                value: value.clone(),
                ..Event::default()
            }));
        }
    }
    events.sort_by_key(|event| event.time);
    events
}
