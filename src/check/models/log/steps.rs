//! The sends and polls of an operation, in the form of Jepsen's Kafka workload.

use std::borrow::Cow;

use crate::base::error::Result;
use crate::check::history::{Datum, History, Operation};

pub type Offset = i64;
pub type Key<'a> = Cow<'a, Datum>;

pub enum Step<'a> {
    Send {
        offset: Option<Offset>,
        value: &'a Datum,
    },
    /// One record of a poll.
    Poll {
        offset: Offset,
        value: &'a Datum,
    },
}

/// A JSON object's keys are always strings.
pub fn key(written: &Datum) -> Key<'_> {
    written.text().and_then(|text| text.parse().ok()).map_or(Cow::Borrowed(written), |int| Cow::Owned(Datum::Int(int)))
}

/// Only an acknowledged operation's polls and offsets count.
pub fn each<'a>(
    history: &History,
    operation: &'a Operation,
    mut take: impl FnMut(Key<'a>, Step<'a>) -> Result<()>,
) -> Result<()> {
    if !["send", "poll", "txn"].contains(&operation.f.as_str()) {
        return Ok(());
    }
    let malformed = || {
        let shape = "its value is a list of [send key value] and [poll], which complete as [send key [offset value]] \
                     and [poll {key [[offset value] …]}]";
        history.error(operation, shape)
    };
    let steps = if operation.is_ok() { &operation.output } else { &operation.input };
    for step in steps.list().ok_or_else(malformed)? {
        match step.list().and_then(|step| Some((step.first()?.text()?, &step[1..]))).ok_or_else(malformed)? {
            ("send", [written, value]) if !operation.is_ok() => take(key(written), Step::Send { offset: None, value })?,
            ("send", [written, record]) => {
                let (offset, value) =
                    record.pair().filter(|(at, _)| at.is_nil() || at.int().is_some()).ok_or_else(malformed)?;
                take(key(written), Step::Send { offset: offset.int(), value })?;
            }
            ("poll", [Datum::Map(polled)]) if operation.is_ok() => {
                for (written, records) in polled {
                    for record in records.list().ok_or_else(malformed)? {
                        let (offset, value) = record.pair().ok_or_else(malformed)?;
                        take(key(written), Step::Poll { offset: offset.int().ok_or_else(malformed)?, value })?;
                    }
                }
            }
            ("poll", [] | [Datum::Nil]) => {}
            ("poll", _) if !operation.is_ok() => {}
            _ => return Err(malformed()),
        }
    }
    Ok(())
}

pub fn polls(operation: &Operation) -> bool {
    let is_poll = |step: &Datum| step.list().and_then(|step| step.first()?.text()) == Some("poll");
    operation.f == "poll" || operation.input.list().unwrap_or_default().iter().any(is_poll)
}
