//! Pairs a file's events into operations.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use rustc_hash::FxHashMap;

use super::event::Event;
use super::syntax::Reader;
use super::{DECLARE, Datum, FINAL_READS_DONE, History, NARRATOR, NEMESIS, NEVER, Operation, Outcome};
use crate::base::error::{Context, Error, Result};
use crate::base::files;

const VERSION: u64 = 1;

impl History {
    /// One that needs more than `most_bytes` of memory is an inconclusive error.
    pub fn open(path: &Path, most_bytes: usize) -> Result<Self> {
        let name = files::shown(path);
        let file = File::open(path).or_input(format_args!("cannot read {name}"))?;
        Self::read(name, BufReader::with_capacity(1 << 16, file), most_bytes)
    }

    /// The events may stand by themselves, or in one vector or list.
    pub fn read(file: String, input: impl BufRead, most_bytes: usize) -> Result<Self> {
        let mut reader = Reader::new(input, most_bytes);
        let mut pairing = Pairing { history: Self { file, ..Self::default() }, ..Pairing::default() };
        let read = pairing.take_all(&mut reader);
        let Pairing { mut history, line, .. } = pairing;
        if reader.is_over_budget() {
            return Err(Error::inconclusive("the history does not fit in the memory budget"));
        }
        read.map_err(|why| Error::input(format!("{}:{line}: {why}", history.file)))?;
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

#[derive(Default)]
struct Pairing {
    history: History,
    /// Each process's operation that has not completed.
    pending: FxHashMap<Datum, usize>,
    /// Of the event being read.
    line: usize,
    position: usize,
}

impl Pairing {
    fn take_all(&mut self, reader: &mut Reader<impl BufRead>) -> Result<(), String> {
        self.line = 1;
        let mut closer = match reader.peek()? {
            Some(b'[') => Some(b']'),
            Some(b'(') => Some(b')'),
            _ => None,
        };
        closer.inspect(|_| reader.skip());
        while let Some(next) = reader.peek()? {
            self.line = reader.line;
            if closer.take_if(|closer| *closer == next).is_some() {
                reader.skip();
                continue;
            }
            self.take(Event::read(reader)?)?;
            self.position += 1;
        }
        closer.map_or(Ok(()), |closer| Err(format!("the file ends before its closing `{}`", char::from(closer))))
    }

    fn take(&mut self, event: Event) -> Result<(), String> {
        match (event.process.text(), event.outcome) {
            (Some(NEMESIS), _) => self.history.faults.push(event),
            (Some(NARRATOR), _) => self.note(event)?,
            (_, None) => self.invoke(event)?,
            (_, Some(outcome)) => self.complete(event, outcome)?,
        }
        Ok(())
    }

    fn note(&mut self, event: Event) -> Result<(), String> {
        let history = &mut self.history;
        history.has_final_reads |= event.f == FINAL_READS_DONE;
        if event.f == DECLARE {
            if !history.declaration.is_nil() && history.declaration != event.value {
                return Err(format!("this declares {}, after {}", event.value, history.declaration));
            }
            history.declaration = event.value;
        }
        Ok(())
    }

    fn invoke(&mut self, event: Event) -> Result<(), String> {
        let operations = &mut self.history.operations;
        if let Some(earlier) = self.pending.insert(event.process.clone(), operations.len()) {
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
            extra: if event.extra.is_empty() { Datum::Nil } else { Datum::map(event.extra) },
            invoked: self.position,
            completed: NEVER,
            start: event.time,
            end: None,
        });
        Ok(())
    }

    fn complete(&mut self, mut event: Event, outcome: Outcome) -> Result<(), String> {
        let unasked = || format!("process {} completes an operation that it did not invoke", event.process.brief());
        let operation = &mut self.history.operations[self.pending.remove(&event.process).ok_or_else(unasked)?];
        if event.f != operation.f {
            return Err(format!("this completes {:?}, but line {} invoked {:?}", event.f, operation.line, operation.f));
        }
        if !event.key.is_nil() && event.key != operation.key {
            return Err(format!("this has another key than its invocation on line {}", operation.line));
        }
        // A client may choose what to write only as it runs.
        if operation.input.is_nil() && outcome == Outcome::Ok && ["write", "put", "add"].contains(&event.f.as_str()) {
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
        Ok(())
    }
}
