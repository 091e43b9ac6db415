//! Every change that a history shows, by an acknowledged write or by an event.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::base::error::Result;
use crate::check::history::{Datum, History, Operation};
use crate::check::models::{Finding, Table, Witness};

pub type Revision = i64;

#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub revision: Revision,
    pub key: &'a Datum,
    /// Nil for a delete.
    pub value: &'a Datum,
    /// The write that made it, or the watch that it came to.
    pub by: &'a Operation,
    /// The write that made it. Among several that timed out, one that began no later.
    writer: Option<&'a Operation>,
}

pub struct Changes<'a> {
    /// By revision and then key, each as its write has it, or else as the watch that ended first.
    pub all: Vec<Change<'a>>,
    pub by_key: FxHashMap<&'a Datum, Vec<Change<'a>>>,
}

impl<'a> Change<'a> {
    pub fn id(&self) -> (Revision, &'a Datum) {
        (self.revision, self.key)
    }

    pub fn is_acknowledged(&self) -> bool {
        self.by.f != "watch"
    }
}

impl std::fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = if self.value.is_nil() { "deleted".into() } else { format!("set to {}", self.value.brief()) };
        write!(f, "key {} {what} at revision {}", self.key.brief(), self.revision)
    }
}

/// A watch that broke off may still say what it had got.
pub fn events<'a>(history: &History, watch: &'a Operation) -> Result<Vec<Change<'a>>> {
    let event = |event: &'a Datum| match event.list()? {
        [Datum::Int(revision), key, value] => Some(Change { revision: *revision, key, value, by: watch, writer: None }),
        _ => None,
    };
    match watch.output.list().and_then(|events| events.iter().map(event).collect()) {
        Some(events) if watch.is_possible() => Ok(events),
        None if watch.is_ok() => Err(history.error(watch, "a watch returns a list of [revision key value]")),
        _ => Ok(Vec::new()),
    }
}

/// The key and value that a put or delete writes.
fn written(write: &Operation) -> (&Datum, &Datum) {
    (&write.key, if write.f == "delete" { &Datum::Nil } else { &write.input })
}

impl<'a> Changes<'a> {
    pub fn of(history: &'a History, finding: &mut Finding) -> Result<Self> {
        let (writes, mut watches): (Vec<_>, Vec<_>) = history.operations.iter().partition(|write| write.f != "watch");
        let mut known = BTreeMap::new();
        let mut learn = |change: Change<'a>| {
            let first: Change = *known.entry(change.id()).or_insert(change);
            if first.value != change.value || (change.is_acknowledged() && first.by.invoked != change.by.invoked) {
                let both = || format!("#{} has {first}, and #{} has {change}.", first.by.index, change.by.index);
                finding.report("inconsistent-revisions", || Witness::new(both(), [first.by, change.by]));
            } else if change.by.precedes(first.by) {
                finding.report("unexpected", || Witness::unexpected(change.by, &change.to_string(), None));
            }
        };
        for by in writes.iter().copied().filter(|write| write.is_ok()) {
            let revision = by.extra.get("revision").int();
            let revision =
                revision.ok_or_else(|| history.error(by, "its completion needs the `revision` that it made"))?;
            let (key, value) = written(by);
            learn(Change { revision, key, value, by, writer: Some(by) });
        }
        watches.sort_by_key(|watch| watch.completed);
        for watch in watches {
            events(history, watch)?.into_iter().for_each(&mut learn);
        }
        let mut changes = Self { all: known.into_values().collect(), by_key: FxHashMap::default() };
        changes.find_sources(&writes, finding);
        changes.check_real_time(finding);
        changes.all.iter().for_each(|change| changes.by_key.entry(change.key).or_default().push(*change));
        Ok(changes)
    }

    /// A change that no write was told of needs one that timed out, and each of those makes one at most.
    fn find_sources(&mut self, writes: &[&'a Operation], finding: &mut Finding) {
        let mut unexplained: Table<_, Vec<&mut Change>> = Table::default();
        for change in self.all.iter_mut().filter(|change| !change.is_acknowledged()) {
            unexplained.entry((change.key, change.value)).or_default().push(change);
        }
        let mut attempts: FxHashMap<_, Vec<&Operation>> = FxHashMap::default();
        for write in writes.iter().filter(|write| unexplained.contains_key(&written(write))) {
            attempts.entry(written(write)).or_default().push(write);
        }
        for (what, mut changes) in unexplained {
            let attempts = attempts.remove(&what).unwrap_or_default();
            let mut timed_out = attempts.iter().filter(|write| write.is_possible() && !write.is_ok()).peekable();
            // The nth of them to happen began no sooner than the nth of those writes.
            changes.iter_mut().zip(timed_out.clone()).for_each(|(change, write)| change.writer = Some(write));
            changes.sort_by_key(|change| change.by.completed);
            for change in
                changes.iter().filter(|change| timed_out.next_if(|write| !change.by.precedes(write)).is_none())
            {
                match attempts.iter().find(|write| write.is_possible() && !change.by.precedes(write)) {
                    None => finding.report("unexpected", || {
                        Witness::unexpected(change.by, &change.to_string(), attempts.first().copied())
                    }),
                    Some(write) => finding.report("inconsistent-revisions", || {
                        let (watch, other) = (change.by.index, write.index);
                        let explanation =
                            format!("#{watch} found {change}, and #{other} did that at another revision.");
                        Witness::new(explanation, [change.by, write])
                    }),
                }
            }
        }
    }

    /// A write comes after every change of its key that was known when it began.
    fn check_real_time(&self, finding: &mut Finding) {
        let mut latest_begun: FxHashMap<&Datum, (&Operation, &Change)> = FxHashMap::default();
        for change in &self.all {
            let latest = latest_begun.get(change.key).copied();
            if let Some((write, earlier)) = latest.filter(|(write, _)| change.by.precedes(write)) {
                let (first, second) = (change.by.index, write.index);
                let both = || format!("#{first} had {change} before #{second} began, and that has {earlier}.");
                finding.report("reordered", || Witness::new(both(), [change.by, write, earlier.by]));
            }
            let is_later = |write: &&Operation| latest.is_none_or(|(other, _)| other.invoked < write.invoked);
            latest_begun.extend(change.writer.filter(is_later).map(|write| (change.key, (write, change))));
        }
    }
}
