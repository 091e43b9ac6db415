//! Pairs a file's events into operations.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use rustc_hash::FxHashMap;

use super::event::Event;
use super::recording::{self, Damage};
use super::steps;
use super::stream::{Problem, each_event};
use super::{
    DECLARE, Datum, FINAL_READS_ABANDONED, FINAL_READS_DONE, History, NARRATOR, NEMESIS, NEVER, Operation, Outcome,
};
use crate::base::error::{Context, Error, Result};
use crate::base::files;

const VERSION: u64 = 1;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Keep {
    #[default]
    Everything,
    /// A transaction's values give way to its steps.
    WhatChecksNeed,
}

impl History {
    /// One that needs more than `most_bytes` of memory is an inconclusive error.
    pub fn open(path: &Path, most_bytes: usize, keep: Keep) -> Result<Self> {
        let name = files::shown(path);
        let file = File::open(path).or_input(format_args!("cannot read {name}"))?;
        Self::read(name, file, most_bytes, keep)
    }

    /// The events may stand by themselves, or in one vector or list.
    pub fn read(file: String, input: impl Read, most_bytes: usize, keep: Keep) -> Result<Self> {
        let mut pairing = Pairing { keep, ..Pairing::default() };
        match each_event(input, most_bytes, |event, line, bytes| pairing.take(event, line, bytes)) {
            Ok(()) => Self::of(file, pairing),
            Err(Problem::OverBudget) => Err(too_large()),
            Err(Problem::OnLine(line, why)) => Err(Error::input(format!("{file}:{line}: {why}"))),
        }
    }

    /// For a file that commands appended to, and may still be appending to.
    pub fn open_recording(path: &Path, most_bytes: usize, keep: Keep) -> Result<(Self, Damage)> {
        /// About what a byte of text becomes.
        const GROWTH: u64 = 4;
        let name = files::shown(path);
        let unreadable = format!("cannot read {name}");
        let file = File::open(path).or_input(&unreadable)?;
        let size = file.metadata().or_input(&unreadable)?.len();
        if size * GROWTH > most_bytes as u64 {
            return Err(too_large());
        }
        let mut pairing = Pairing { keep, ..Pairing::default() };
        let damage = recording::tidy(BufReader::new(file.take(size)), |event, line| {
            pairing.take(event, line, 0).map(drop).map_err(|why| std::io::Error::other(format!("line {line}: {why}")))
        });
        let damage = damage.or_input(&name)?;
        Ok((Self::of(name, pairing)?, damage))
    }

    fn of(file: String, pairing: Pairing) -> Result<Self> {
        let mut history = Self { file, ..pairing.finish() };
        if let Some(version) = history.declaration.get("version").int() {
            files::check_version(&history.file, version.try_into().ok(), VERSION)?;
        }
        history.split_off_keys()?;
        Ok(history)
    }

    /// Jepsen's independent keys make each value `[key value]`. Only a read or a `cas` can tell that
    /// from a register that holds pairs.
    fn split_off_keys(&mut self) -> Result<()> {
        let fits = |operation: &Operation| match (operation.f.as_str(), operation.input.pair()) {
            _ if !operation.key.is_nil() => false,
            ("read" | "get", Some(_)) => !operation.is_ok() || operation.output.pair().is_some(),
            ("cas", Some((key, values))) => values.pair().is_some() && key.pair().is_none(),
            (f, pair) => pair.is_some() && ["write", "put", "append", "add", "acquire", "release"].contains(&f),
        };
        if !self.operations.iter().all(fits) {
            return Ok(());
        }
        let changes_key = |it: &&Operation| {
            it.is_ok() && it.output.pair().is_some_and(|(key, _)| Some(key) != it.input.pair().map(|pair| pair.0))
        };
        if let Some(operation) = self.operations.iter().find(changes_key) {
            return Err(self.error(operation, "its completion has another key"));
        }
        for Operation { key, input, output, .. } in &mut self.operations {
            (*key, *input) = input.pair().map(|(key, value)| (key.clone(), value.clone())).unwrap_or_default();
            *output = output.pair().map_or(&*output, |(_, value)| value).clone();
        }
        Ok(())
    }
}

fn too_large() -> Error {
    Error::inconclusive("the history does not fit in the memory budget")
}

#[derive(Default)]
struct Pairing {
    history: History,
    keep: Keep,
    /// Each process's operation that has not completed, and the bytes of its invocation.
    pending: FxHashMap<Datum, (usize, usize)>,
    /// Of the event being read.
    line: usize,
    position: usize,
}

impl Pairing {
    /// Returns by how many bytes the history has grown, given those of the event.
    fn take(&mut self, event: Event, line: usize, bytes: usize) -> Result<isize, String> {
        let (packed_before, mut freed) = (self.history.steps.bytes(), 0);
        self.line = line;
        match (event.process.text(), event.outcome) {
            (Some(NEMESIS), _) => self.history.faults.push(event),
            (Some(NARRATOR), _) => self.note(event)?,
            (_, None) if self.history.lacks_invocations => {
                let first = &self.history.operations[0];
                return Err(format!("this is an invocation, and the completion on line {} had none", first.line));
            }
            (_, None) => self.invoke(event, bytes)?,
            (_, Some(outcome)) => {
                self.make_up_invocation(&event)?;
                let (number, invocation_bytes) = self.complete(event, outcome)?;
                if self.pack(number) {
                    freed = (invocation_bytes + bytes).saturating_sub(size_of::<Operation>());
                }
            }
        }
        self.position += 1;
        Ok((bytes + self.history.steps.bytes() - packed_before) as isize - freed as isize)
    }

    fn finish(mut self) -> History {
        let mut unanswered: Vec<usize> = self.pending.values().map(|(number, _)| *number).collect();
        unanswered.sort_unstable();
        unanswered.into_iter().for_each(|number| _ = self.pack(number));
        self.history
    }

    /// Returns whether the operation's values were dropped.
    fn pack(&mut self, number: usize) -> bool {
        let operation = &mut self.history.operations[number];
        let value = if operation.is_ok() { &operation.output } else { &operation.input };
        if operation.input.is_nil() || steps::answers(value, &operation.input) {
            operation.steps = self.history.steps.pack(value);
        }
        // Under any other name, another model may want the values.
        let is_only_steps =
            operation.steps.as_ref().is_some_and(|steps| !steps.is_empty()) && is_transaction(&operation.f);
        let drops = is_only_steps && self.keep == Keep::WhatChecksNeed;
        if drops {
            (operation.input, operation.output) = Default::default();
        }
        drops
    }

    fn make_up_invocation(&mut self, completion: &Event) -> Result<(), String> {
        let history = &mut self.history;
        history.lacks_invocations |= history.operations.is_empty()
            && is_transaction(&completion.f)
            && history.steps.pack(&completion.value).is_some();
        if history.lacks_invocations { self.invoke(completion.clone(), 0) } else { Ok(()) }
    }

    fn note(&mut self, event: Event) -> Result<(), String> {
        let history = &mut self.history;
        history.has_final_reads |= event.f == FINAL_READS_DONE;
        if event.f == FINAL_READS_ABANDONED {
            history.why_abandoned = event.value.text().map(str::to_owned);
        }
        if event.f == DECLARE {
            if !history.declaration.is_nil() && history.declaration != event.value {
                return Err(format!("this declares {}, after {}", event.value, history.declaration));
            }
            history.declaration = event.value;
        }
        Ok(())
    }

    fn invoke(&mut self, event: Event, bytes: usize) -> Result<(), String> {
        let operations = &mut self.history.operations;
        if let Some((earlier, _)) = self.pending.insert(event.process.clone(), (operations.len(), bytes)) {
            let (process, line) = (event.process.brief(), operations[earlier].line);
            return Err(format!("process {process} invokes again, and its operation of line {line} has not completed"));
        }
        operations.push(Operation {
            index: event.index.unwrap_or(self.position as i64),
            line: self.line,
            process: event.process,
            f: event.f,
            key: event.key,
            input: event.value,
            outcome: Outcome::Info,
            output: Datum::Nil,
            steps: None,
            extra: if event.extra.is_empty() { Datum::Nil } else { Datum::map(event.extra) },
            invoked: self.position,
            completed: NEVER,
            start: event.time,
            end: None,
        });
        Ok(())
    }

    /// Returns what `pending` had for it.
    fn complete(&mut self, mut event: Event, outcome: Outcome) -> Result<(usize, usize), String> {
        let unasked = || format!("process {} completes an operation that it did not invoke", event.process.brief());
        let (number, bytes) = self.pending.remove(&event.process).ok_or_else(unasked)?;
        let operation = &mut self.history.operations[number];
        if event.f != operation.f {
            return Err(format!("this completes {:?}, but line {} invoked {:?}", event.f, operation.line, operation.f));
        }
        if !event.key.is_nil() && event.key != operation.key {
            return Err(format!("this has another key than its invocation on line {}", operation.line));
        }
        // A client may choose what to write only as it runs.
        let is_write = || ["write", "put", "add", "enqueue"].contains(&event.f.as_str());
        if operation.input.is_nil() && outcome == Outcome::Ok && is_write() {
            operation.input = event.value.clone();
        }
        (operation.outcome, operation.output, operation.end) = (outcome, event.value, event.time);
        operation.completed = if outcome == Outcome::Info { NEVER } else { self.position };
        if !event.extra.is_empty() {
            event.extra.extend_from_slice(operation.extra.entries());
            event.extra.sort_by(|a, b| a.0.cmp(&b.0));
            event.extra.dedup_by(|a, b| a.0 == b.0);
            operation.extra = Datum::map(event.extra);
        }
        Ok((number, bytes))
    }
}

/// Elle's transactions may have no function.
fn is_transaction(f: &str) -> bool {
    ["txn", ""].contains(&f)
}
