//! Logs like Kafka's, one for each key. A `send` gives a record an offset, and each consumer `poll`s on from where
//! it was. Offsets may have gaps.

mod partition;
mod steps;

use partition::Partition;
use rustc_hash::FxHashMap;
use steps::{Key, Offset, Step};

use super::{Checker, Finding, State, Table, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::{Datum, History, Operation, Outcome};

type Partitions<'a> = Table<Key<'a>, Partition<'a>>;
/// For each key, the last offset and the operation that had it.
type Positions<'a> = FxHashMap<Key<'a>, (Offset, &'a Operation)>;

#[derive(Default)]
struct Client<'a> {
    sent: Positions<'a>,
    polled: Positions<'a>,
    /// Its group may move it at any time between operations.
    is_subscribed: bool,
}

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
    let last_poll = history.operations.iter().rfind(|poll| poll.is_ok() && polls(poll));
    let final_poll = last_poll.filter(|_| checker.has_read_to_the_end());
    finding.count("keys", partitions.len());
    partitions
        .iter()
        .for_each(|(key, partition)| partition.check_records(key, final_poll, checker.is_in_mid_run, finding));
    let has_read = finding.counts.get("records").is_some_and(|records| *records > 0);
    finding.doubt_unless_exercised(has_written, has_read);

    let mut clients: FxHashMap<&Datum, Client> = FxHashMap::default();
    history
        .operations
        .iter()
        .try_for_each(|it| clients.entry(&it.process).or_default().follow(history, it, &partitions, finding))
}

fn polls(operation: &Operation) -> bool {
    let is_poll = |step: &Datum| step.list().and_then(|step| step.first()?.text()) == Some("poll");
    operation.f == "poll" || operation.input.list().unwrap_or_default().iter().any(is_poll)
}

impl<'a> Client<'a> {
    fn follow(
        &mut self,
        history: &History,
        operation: &'a Operation,
        partitions: &Partitions<'a>,
        finding: &mut Finding,
    ) -> Result<()> {
        match (operation.f.as_str(), operation.outcome) {
            ("assign" | "subscribe", Outcome::Fail) => {}
            ("assign", Outcome::Ok) if !self.is_subscribed && !seeks(operation) => {
                let kept: rustc_hash::FxHashSet<_> =
                    operation.input.list().unwrap_or_default().iter().map(steps::key).collect();
                self.polled.retain(|key, _| kept.contains(key));
            }
            (f @ ("assign" | "subscribe"), _) => {
                (self.is_subscribed, self.polled) = (f == "subscribe", Positions::default())
            }
            ("crash", _) => self.polled.clear(),
            // What it polled may or may not come again.
            (_, outcome) if self.is_subscribed || (outcome != Outcome::Ok && polls(operation)) => self.polled.clear(),
            _ => {}
        }
        let was_moved = operation.extra.get("rebalance-log").list() != Some(&[]);
        steps::each(history, operation, |key, step| {
            let (verb, offset, positions) = match step {
                Step::Send { offset: Some(offset), .. } => ("sent", offset, &mut self.sent),
                Step::Poll { offset, .. } if !was_moved => ("polled", offset, &mut self.polled),
                _ => return Ok(()),
            };
            let Some((last, earlier)) = positions.insert(key.clone(), (offset, operation)) else { return Ok(()) };
            let moved = || {
                let (key, process, first, second) =
                    (key.brief(), operation.process.brief(), earlier.index, operation.index);
                format!(
                    "on key {key}, process {process} {verb} offset {last} in #{first}, and next {offset} in #{second}"
                )
            };
            if offset <= last {
                finding.report("reordered", || Witness::new(format!("{}.", moved()), [earlier, operation]));
            } else if verb == "polled"
                && offset - 1 > last
                && let Some((at, (value, source))) = partitions[&key].offsets.range(last + 1..offset).next()
            {
                let explanation = || format!("{}, though #{} has {} at {at}.", moved(), source.index, value.brief());
                finding.report("skipped", || Witness::new(explanation(), [earlier, operation, *source]));
            }
            Ok(())
        })
    }
}

fn seeks(assign: &Operation) -> bool {
    assign.is_marked("seek-to-beginning") || assign.is_marked("seek_to_beginning")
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
