//! One process's way through the logs: its sends go forward, and its polls pass over nothing.

use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::FxHashSet;

use super::Partitions;
use super::partition::Sighting;
use super::steps::{self, Key, Offset, Step};
use crate::base::error::Result;
use crate::check::history::{History, Operation, Outcome};
use crate::check::models::{Finding, Table, Witness};

/// Where a seek to the beginning leaves a consumer.
const BEGINNING: Offset = Offset::MIN;

/// For each key, the last offset and the operation that had it.
type Positions<'a> = Table<Key<'a>, (Offset, &'a Operation)>;

#[derive(Default)]
pub struct Client<'a> {
    sent: Positions<'a>,
    polled: Positions<'a>,
    /// Its group may move it at any time between operations.
    is_subscribed: bool,
    began_at_beginning: bool,
}

impl<'a> Client<'a> {
    pub fn follow(
        &mut self,
        history: &History,
        operation: &'a Operation,
        partitions: &Partitions<'a>,
        finding: &mut Finding,
    ) -> Result<()> {
        self.move_for(operation);
        let was_moved = operation.extra.get("rebalance-log").list() != Some(&[]);
        steps::each(history, operation, |key, step| {
            let partition = &partitions[&key];
            let (offset, positions) = match step {
                Step::Send { offset, value } if operation.is_possible() => {
                    (offset.or_else(|| partition.offset_of(value)), &mut self.sent)
                }
                Step::Poll { offset, .. } if !was_moved => (Some(offset), &mut self.polled),
                _ => return Ok(()),
            };
            let (Some(offset), last) = (offset, positions.get(&key).copied()) else { return Ok(()) };
            // A send that timed out may land after later ones.
            positions.extend(operation.is_ok().then(|| (key.clone(), (offset, operation))));
            let Some((last, earlier)) = last else { return Ok(()) };
            let is_poll = matches!(step, Step::Poll { .. });
            let moved = || {
                let (key, process, verb) =
                    (key.brief(), operation.process.brief(), if is_poll { "polled" } else { "sent" });
                let from = if last == BEGINNING { "the beginning".into() } else { format!("offset {last}") };
                let (first, second) = (earlier.index, operation.index);
                format!(
                    "on key {key}, process {process} was at {from} after #{first}, and next {verb} {offset} in #{second}"
                )
            };
            if offset <= last {
                finding.report("reordered", || Witness::new(format!("{}.", moved()), [earlier, operation]));
            } else if is_poll
                && offset - 1 > last
                && let Some((at, Sighting { value, by: source, .. })) = partition.offsets.range(last + 1..offset).next()
            {
                let explanation = || format!("{}, though #{} has {} at {at}.", moved(), source.index, value.brief());
                finding.report("skipped", || Witness::new(explanation(), [earlier, operation, *source]));
            }
            Ok(())
        })?;
        if was_moved {
            self.polled.clear();
        }
        Ok(())
    }

    /// Forgets the positions that `operation` may change.
    fn move_for(&mut self, operation: &'a Operation) {
        let keys = || operation.input.list().unwrap_or_default().iter().map(steps::key);
        let seeks = operation.is_marked("seek-to-beginning") || operation.is_marked("seek_to_beginning");
        match (operation.f.as_str(), operation.outcome) {
            ("assign" | "subscribe", Outcome::Fail) => {}
            ("assign", Outcome::Ok) if seeks => {
                self.polled = keys().map(|key| (key, (BEGINNING, operation))).collect();
                (self.is_subscribed, self.began_at_beginning) = (false, true);
            }
            ("assign", Outcome::Ok) if !self.is_subscribed => {
                let kept: FxHashSet<_> = keys().collect();
                self.polled.retain(|key, _| kept.contains(key));
            }
            (f @ ("assign" | "subscribe"), _) => {
                (self.is_subscribed, self.polled) = (f == "subscribe", Positions::default())
            }
            ("crash", _) => self.polled.clear(),
            // What it polled may or may not come again.
            (_, outcome) if self.is_subscribed || (outcome != Outcome::Ok && steps::polls(operation)) => {
                self.polled.clear()
            }
            _ => {}
        }
    }

    /// A final read from the beginning must find again whatever was there before.
    pub fn check_has_all(&self, final_poll: &Operation, partitions: &Partitions<'a>, finding: &mut Finding) {
        for (key, (reached, _)) in self.polled.iter().filter(|_| self.began_at_beginning) {
            let Some(partition) = partitions.get(key) else { continue };
            let mut later = partition.offsets.range((Excluded(*reached), Unbounded));
            let Some((at, Sighting { value, by: source, .. })) = later.find(|(_, seen)| seen.by.precedes(final_poll))
            else {
                continue;
            };
            finding.report("lost", || {
                let (key, value, had, last) = (key.brief(), value.brief(), source.index, final_poll.index);
                let explanation = format!(
                    "on key {key}, #{had} had {value} at offset {at}, and the final polls up to #{last} lack it."
                );
                Witness::new(explanation, [*source, final_poll])
            });
        }
    }
}
