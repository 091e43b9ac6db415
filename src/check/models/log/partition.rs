//! One key's log: the record at each offset, as sends and polls tell it.

use std::collections::BTreeMap;

use super::steps::{Offset, Step};
use crate::base::error::Result;
use crate::check::history::{Datum, History, Operation};
use crate::check::models::{Finding, Table, Witness};

#[derive(Default)]
pub struct Partition<'a> {
    pub offsets: BTreeMap<Offset, Sighting<'a>>,
    records: Table<&'a Datum, Record<'a>>,
    furthest_poll: Option<(Offset, &'a Operation)>,
}

/// The first value that was said to be at an offset.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub value: &'a Datum,
    pub by: &'a Operation,
    /// Its place in `Partition::records`, which is quicker to find this way.
    record: usize,
}

#[derive(Default)]
struct Record<'a> {
    send: Option<&'a Operation>,
    place: Option<(Offset, &'a Operation)>,
    first_poll: Option<&'a Operation>,
}

impl<'a> Partition<'a> {
    pub fn offset_of(&self, value: &Datum) -> Option<Offset> {
        Some(self.records.get(value)?.place?.0)
    }

    pub fn take(
        &mut self,
        history: &History,
        key: &Datum,
        by: &'a Operation,
        step: Step<'a>,
        finding: &mut Finding,
    ) -> Result<()> {
        let (Step::Send { value, .. } | Step::Poll { value, .. }) = step;
        let seen = if let Step::Poll { offset, .. } = step { self.offsets.get(&offset) } else { None };
        let number = seen.filter(|seen| seen.value == value).map(|seen| seen.record).unwrap_or_else(|| {
            let entry = self.records.entry(value);
            (entry.index(), entry.or_default()).0
        });
        let record = &mut self.records[number];
        let offset = match step {
            Step::Send { offset, .. } => {
                if let Some(rival) = record.send.filter(|rival| rival.is_possible() && by.is_possible()) {
                    let again = format!("line {} also sends {} to key {}", rival.line, value.brief(), key.brief());
                    return Err(history.error(by, again).help("each value must be unique within its key"));
                }
                record.send = record.send.filter(|_| !by.is_possible()).or(Some(by));
                let Some(offset) = offset else { return Ok(()) };
                offset
            }
            Step::Poll { offset, .. } => {
                record.first_poll = record.first_poll.filter(|first| first.completed < by.completed).or(Some(by));
                self.furthest_poll =
                    self.furthest_poll.filter(|(furthest, _)| *furthest >= offset).or(Some((offset, by)));
                offset
            }
        };
        let (known_offset, first) = *record.place.get_or_insert((offset, by));
        if known_offset != offset {
            finding.report("duplicated", || {
                let (key, value, one, other) = (key.brief(), value.brief(), first.index, by.index);
                let both =
                    format!("on key {key}, #{one} has {value} at offset {known_offset}, and #{other} at {offset}.");
                Witness::new(both, [first, by])
            });
        }
        let Sighting { value: known_value, by: first, .. } =
            *self.offsets.entry(offset).or_insert(Sighting { value, by, record: number });
        if known_value != value {
            finding.report("inconsistent-offsets", || {
                let (key, known, value, one, other) =
                    (key.brief(), known_value.brief(), value.brief(), first.index, by.index);
                Witness::new(
                    format!("on key {key}, #{one} has {known} at offset {offset}, and #{other} has {value}."),
                    [first, by],
                )
            });
        }
        Ok(())
    }

    /// `final_poll` went on until it had all that there was.
    pub fn check_records(
        &self,
        key: &Datum,
        final_poll: Option<&Operation>,
        is_in_mid_run: bool,
        finding: &mut Finding,
    ) {
        finding.count("records", self.records.values().filter(|record| record.first_poll.is_some()).count());
        for (value, Record { send, place, first_poll }) in &self.records {
            let what = || format!("{} in key {}", value.brief(), key.brief());
            if let Some(poll) = first_poll {
                if !send.is_some_and(|send| send.is_possible() && !poll.precedes(send)) {
                    finding.report("unexpected", || Witness::unexpected(poll, &what(), *send));
                }
                continue;
            }
            let Some(send) = send.filter(|send| send.is_ok()) else { continue };
            let passed =
                self.furthest_poll.filter(|(furthest, _)| place.is_some_and(|(offset, _)| offset <= *furthest));
            let (poll, how) = match (passed.filter(|_| !is_in_mid_run), final_poll.filter(|poll| send.precedes(poll))) {
                (Some((furthest, poll)), _) => (poll, format!("got as far as offset {furthest}")),
                (None, Some(poll)) => (poll, "was the last of the final polls".into()),
                (None, None) => {
                    finding.doubt("the polls stopped short of an acknowledged record");
                    continue;
                }
            };
            let explanation =
                || format!("#{} put {}, and no poll has it, though #{} {how}.", send.index, what(), poll.index);
            finding.report("lost", || Witness::new(explanation(), [send, poll]));
        }
    }
}
