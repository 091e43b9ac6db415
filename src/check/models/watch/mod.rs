//! A store like etcd, in which each `put` or `delete` makes a revision. A `watch` from a revision gets each change
//! since then once, in order and with none left out, so a client can resume where it stopped.

mod changes;

use std::collections::BTreeSet;

use changes::{Change, Changes, Revision, events};
use rustc_hash::FxHashMap;

use super::{Checker, Finding, State, Table, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::{Datum, Operation};

/// What one process has got of one key, or of all, since it last named a revision.
#[derive(Default)]
struct Stream<'a> {
    /// Without one, it starts at its first event.
    from: Option<Revision>,
    last: Option<Change<'a>>,
    got: BTreeSet<(Revision, &'a Datum)>,
    /// Every revision before this has been checked for missed changes.
    checked_up_to: Option<Revision>,
}

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let history = checker.history;
    history.expect_functions(&["put", "delete", "watch"])?;
    let changes = Changes::of(history, finding)?;
    let watches = || history.operations.iter().filter(|watch| watch.f == "watch");
    let (mut streams, mut delivered) = (FxHashMap::<_, Stream>::default(), BTreeSet::new());
    // For each key, and for nil: the latest watch of it that may be final, and the revision that this would get next.
    let (mut last_watches, has_marks) = (FxHashMap::default(), watches().any(|watch| watch.is_marked("final")));
    for watch in watches() {
        let stream = streams.entry((&watch.process, &watch.key)).or_default();
        if !watch.input.is_nil() {
            let from =
                watch.input.int().ok_or_else(|| history.error(watch, "a watch's value is its first revision"))?;
            *stream = Stream { from: Some(from), checked_up_to: Some(from), ..Stream::default() };
        }
        let events = events(history, watch)?;
        delivered.extend(events.iter().map(Change::id));
        let watched = if watch.key.is_nil() { Some(&changes.all) } else { changes.by_key.get(&watch.key) };
        stream.follow(watch, &events, watched.map_or(&[], Vec::as_slice), finding);
        last_watches.extend(
            stream
                .checked_up_to
                .filter(|_| watch.is_ok() && (!has_marks || watch.is_marked("final")))
                .map(|reached| (&watch.key, (watch, reached))),
        );
        if !watch.is_ok() {
            *stream = Stream::default();
        }
    }
    finding.count("changes", delivered.len());
    finding.doubt_unless_exercised(!delivered.is_empty(), checker.may_have_done(|f| f != "watch"));

    let is_finished = checker.has_read_to_the_end();
    // No watch can get what the store has said that it no longer has.
    let oldest = watches().filter_map(|watch| watch.extra.get("compacted").int()).max();
    for change in changes.all.iter().filter(|change| change.is_acknowledged() && Some(change.revision) >= oldest) {
        let covering = [change.key, &Datum::Nil].into_iter().filter_map(|key| last_watches.get(key));
        let last = covering.max_by_key(|(watch, _)| watch.invoked).filter(|_| is_finished);
        match last.filter(|(watch, reached)| *reached <= change.revision && change.by.precedes(watch)) {
            Some((watch, _)) => finding.report("lost", || {
                let explanation =
                    format!("#{} had {change}, and the final watch #{} lacks that.", change.by.index, watch.index);
                Witness::new(explanation, [change.by, watch])
            }),
            None if !delivered.contains(&change.id()) => finding.doubt("no watch got as far as an acknowledged change"),
            None => {}
        }
    }
    Ok(())
}

impl<'a> Stream<'a> {
    /// `watched` is every change that it is meant to get, at any revision.
    fn follow(&mut self, watch: &'a Operation, events: &[Change<'a>], watched: &[Change<'a>], finding: &mut Finding) {
        for event in events {
            let mut report = |kind, why: &dyn Fn() -> String, other: Option<&Operation>| {
                let explanation = || format!("#{} got {event}, {}.", watch.index, why());
                finding.report(kind, || Witness::new(explanation(), other.into_iter().chain([watch])));
            };
            if !watch.key.is_nil() && *event.key != watch.key {
                report("unexpected", &|| "and watched another key".into(), None);
            } else if let Some(from) = self.from.filter(|from| event.revision < *from) {
                report("too-early", &|| format!("and had asked to start at {from}"), None);
            } else if !self.got.insert(event.id()) {
                report("duplicated", &|| "for the second time".into(), self.last.map(|last| last.by));
            } else if let Some(last) = self.last.filter(|last| event.revision < last.revision) {
                report("reordered", &|| format!("after revision {}", last.revision), Some(last.by));
            } else {
                self.last = Some(*event);
            }
        }

        // A revision comes whole, unless the watch broke off.
        let Some(last) = self.last else { return };
        let (start, end) = (
            self.checked_up_to.unwrap_or_else(|| events[0].revision),
            last.revision.saturating_add(watch.is_ok().into()),
        );
        let due = watched[watched.partition_point(|change| change.revision < start)..].iter();
        if let Some(missed) =
            due.take_while(|change| change.revision < end).find(|change| !self.got.contains(&change.id()))
        {
            finding.report("missed", || {
                let (watcher, reached, source) = (watch.index, last.revision, missed.by.index);
                let explanation = format!(
                    "#{watcher} went from revision {start} to {reached} without {missed}, which #{source} has."
                );
                Witness::new(explanation, [watch, missed.by])
            });
        }
        self.checked_up_to = Some(end.max(start));
    }
}

/// Each key's value, as far as the last revision that was known by then.
pub fn state_after(checker: &Checker, last: &Operation) -> Result<State> {
    let changes = Changes::of(checker.history, &mut Finding::default())?.all;
    let known = changes.iter().rposition(|change| change.by.completed <= moment_of(last)).map_or(0, |at| at + 1);
    let values: Table<_, _> = changes[..known].iter().map(|change| (change.key, change.value)).collect();
    let values = values
        .into_iter()
        .filter(|(_, value)| !value.is_nil())
        .map(|(key, value)| (format!("key {key}"), value.clone()));
    let revision = changes[..known].last().map(|change| ("revision".into(), change.revision.into()));
    Ok(revision.into_iter().chain(values).collect())
}
