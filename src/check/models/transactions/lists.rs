//! The versions of a list. Its longest read gives the order of its elements, and every other must be a prefix of that.

use rustc_hash::FxHashSet;

use super::graph::Node;
use super::keys::Key;
use super::versions::{Read, Versions};
use crate::base::error::Result;
use crate::check::history::steps::{Symbol, Verb};
use crate::check::history::{Datum, Outcome};
use crate::check::models::Finding;

struct ListRead<'a> {
    by: Node,
    seen: &'a [Symbol],
    /// Without the reader's own appends.
    length: usize,
}

pub fn add_versions(key: &Key, versions: &mut Versions, finding: &mut Finding) -> Result<()> {
    let reads = gather_reads(key, finding)?;
    let initial = versions.start_key(key.number);
    let longest = reads.iter().rev().max_by_key(|read| read.seen.len());
    let mut placed = FxHashSet::with_capacity_and_hasher(key.writes.len(), Default::default());
    let sound_length = longest.map_or(0, |longest| add_order(key, longest, &mut placed, versions, finding));

    // What committed and was never read comes after all that was.
    let mut latecomers = Vec::new();
    for (by, steps) in key.visits().filter(|(by, _)| key.fate(*by) == Outcome::Ok) {
        let appended = steps.filter(|step| step.verb == Verb::Append).filter_map(|step| key.steps.whole(step));
        for (number, element) in appended.filter(|element| !placed.contains(element)).enumerate() {
            latecomers.extend((number == 0).then_some(by));
            versions.push(key.number, Some((by, element)), number == 0);
        }
    }

    let (mut updater, mut is_contradicted) = (None, false);
    for ListRead { by, seen, length } in reads.iter() {
        if let Some(longest) = longest.filter(|longest| !longest.seen.starts_with(seen)) {
            if !std::mem::replace(&mut is_contradicted, true) {
                let show = |list: &[Symbol]| Datum::from_iter(list.iter().map(|it| key.steps.datum(*it))).brief();
                key.report(finding, "incompatible-order", &[longest.by, *by], || {
                    let (one, other) = (show(longest.seen), show(seen));
                    format!("read {one} and {} read {other}, and neither begins with the other", key.name(*by))
                });
            }
        } else if *length <= sound_length {
            seen[..*length].last().into_iter().for_each(|last| key.check_is_final(*by, *last, finding));
            let version = initial + *length as u32;
            let is_before_own_run = versions.next(version as usize).is_none() && latecomers.binary_search(by).is_ok();
            if is_before_own_run && key.is_isolated() && *updater.get_or_insert(*by) != *by {
                key.report_lost_update([updater.unwrap_or(*by), *by], finding);
            }
            versions.reads.push(Read { by: *by, version, is_before_own_run });
        }
    }
    Ok(())
}

/// Leaves out, and reports, those that contradict their own transactions.
fn gather_reads<'a>(key: &'a Key, finding: &mut Finding) -> Result<Vec<ListRead<'a>>> {
    let (mut reads, mut own) = (Vec::<ListRead>::new(), Vec::new());
    for (by, steps) in key.visits() {
        let first = reads.len();
        own.clear();
        for step in steps {
            if step.verb == Verb::Append {
                own.extend(key.steps.whole(step));
                continue;
            }
            let seen = key.steps.list(step).ok_or_else(|| key.malformed(by))?;
            let shown = || key.steps.value(step).brief();
            let Some(others) = seen.strip_suffix(&own[..]) else {
                key.report(finding, "internal", &[by], || {
                    format!("read {}, which does not end with its own appends", shown())
                });
                continue;
            };
            if key.is_isolated() && reads.get(first).is_some_and(|first| first.seen[..first.length] != *others) {
                key.report(finding, "internal", &[by], || format!("read {}, after it had read another state", shown()));
            }
            reads.push(ListRead { by, seen, length: others.len() });
        }
        let is_own = |element: &&Symbol| key.writes.get(element).is_some_and(|write| write.by == by);
        let mut earlier_states = reads[first..].iter().filter(|_| !own.is_empty()).flat_map(|it| &it.seen[..it.length]);
        if let Some(element) = earlier_states.find(is_own) {
            key.report_future_read(by, *element, finding);
            reads.truncate(first);
        }
    }
    Ok(reads)
}

/// Adds the first run. Returns how many of the read's first elements are as the appends could have made them.
fn add_order(
    key: &Key,
    longest: &ListRead,
    placed: &mut FxHashSet<Symbol>,
    versions: &mut Versions,
    finding: &mut Finding,
) -> usize {
    let (reader, mut sound_length, mut aborted, mut last) = (longest.by, longest.seen.len(), None, None);
    for (at, element) in longest.seen.iter().copied().enumerate() {
        let Some(write) = key.source(reader, element, finding) else {
            aborted = key.writes.get(&element).map(|write| (write.by, element)).or(aborted);
            sound_length = sound_length.min(at);
            continue;
        };
        if !placed.insert(element) {
            key.report(finding, "duplicate-elements", &[reader, write.by], || {
                format!("read {} twice", key.show(element))
            });
            sound_length = sound_length.min(at);
            continue;
        }
        if let Some(earlier) = write.previous.filter(|earlier| !placed.contains(earlier)) {
            key.report(finding, "incompatible-order", &[reader, write.by], || {
                let (element, earlier) = (key.show(element), key.show(earlier));
                format!("read {element} without {earlier} before it, as {} appended them", key.name(write.by))
            });
        }
        if let Some((failed, under)) = aborted.take() {
            key.report(finding, "dirty-update", &[write.by, failed, reader], || {
                let (element, under) = (key.show(element), key.show(under));
                format!("appended {element} after {under}, which the failed {} appended", key.name(failed))
            });
        }
        versions.push(key.number, Some((write.by, element)), false);
        last = Some(write);
    }
    // The rest of the last writer's appends come straight after.
    while let Some((by, next)) = last.and_then(|write| Some((write.by, write.next?))).filter(|it| placed.insert(it.1)) {
        versions.push(key.number, Some((by, next)), false);
        last = key.writes.get(&next);
    }
    sound_length
}
