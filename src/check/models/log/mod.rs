//! Logs like Kafka's, one for each key. A `send` gives a record an offset, and each consumer `poll`s on from where
//! it was. Offsets may have gaps.

mod client;
mod partition;
mod steps;

use client::Client;
use partition::Partition;
use rustc_hash::FxHashMap;
use steps::{Key, Offset, Step};

use super::{Checker, Finding, State, Table, moment_of};
use crate::base::error::Result;
use crate::check::history::{Datum, Operation};

type Partitions<'a> = Table<Key<'a>, Partition<'a>>;

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let history = checker.history;
    history.expect_functions(&["send", "poll", "txn", "assign", "subscribe", "crash", "debug-topic-partitions"])?;
    let (mut partitions, mut has_written) = (Partitions::default(), false);
    for operation in &history.operations {
        steps::each(history, operation, |key, step| {
            has_written |= operation.is_possible() && matches!(step, Step::Send { .. });
            partitions.entry(key.clone()).or_default().take(history, &key, operation, step, finding)
        })?;
    }
    let last_poll = history.operations.iter().rfind(|poll| poll.is_ok() && steps::polls(poll));
    let final_poll = last_poll.filter(|_| checker.has_read_to_the_end());
    finding.count("keys", partitions.len());
    partitions
        .iter()
        .for_each(|(key, partition)| partition.check_records(key, final_poll, checker.is_in_mid_run, finding));
    let has_read = finding.counts.get("records").is_some_and(|records| *records > 0);
    finding.doubt_unless_exercised(has_read, has_written);

    let mut clients: FxHashMap<&Datum, Client> = FxHashMap::default();
    for operation in &history.operations {
        clients.entry(&operation.process).or_default().follow(history, operation, &partitions, finding)?;
    }
    final_poll.into_iter().for_each(|poll| clients[&poll.process].check_has_all(poll, &partitions, finding));
    Ok(())
}

/// Each key's records that had been acknowledged or polled by then.
pub fn state_after(checker: &Checker, last: &Operation) -> Result<State> {
    let mut logs: Table<Key, std::collections::BTreeMap<Offset, &Datum>> = Table::default();
    for operation in checker.history.operations.iter().filter(|operation| operation.completed <= moment_of(last)) {
        steps::each(checker.history, operation, |key, step| {
            if let Step::Send { offset: Some(offset), value } | Step::Poll { offset, value } = step {
                logs.entry(key).or_default().insert(offset, value);
            }
            Ok(())
        })?;
    }
    let record = |(offset, value): (Offset, &Datum)| Datum::from_iter([offset.into(), value.clone()]);
    Ok(logs.into_iter().map(|(key, log)| (format!("key {key}"), log.into_iter().map(record).collect())).collect())
}
