//! The versions of a register. A transaction that reads one and then writes makes the next, and no other order is known.

use rustc_hash::FxHashMap;

use super::graph::Node;
use super::keys::Key;
use super::versions::{Read, Versions};
use crate::base::error::Result;
use crate::check::history::Outcome;
use crate::check::history::steps::{Step, Symbol, Verb};
use crate::check::models::Finding;

/// A version is known by its writer, and the initial one by having none.
type Writer = Option<Node>;

pub fn add_versions(key: &Key, initial: Option<Symbol>, versions: &mut Versions, finding: &mut Finding) -> Result<()> {
    if let Some((value, write)) = initial.and_then(|value| Some((value, key.writes.get(&value)?)))
        && key.fate(write.by) != Outcome::Fail
    {
        return Err(key.writes_initial_value(write.by, value));
    }
    let (mut reads, mut successors) = (Vec::new(), FxHashMap::<Writer, (Node, Symbol)>::default());
    let (mut blind_writes, mut updates) = (Vec::new(), Vec::new());
    for (by, steps) in key.visits().filter(|(by, _)| key.fate(*by) == Outcome::Ok) {
        let first = reads.len();
        let Some(value) = follow(key, by, steps, initial, &mut reads, finding) else { continue };
        match reads
            .get(first)
            .filter(|_| key.is_isolated())
            .map(|(_, read)| successors.entry(*read).or_insert((by, value)))
        {
            None => blind_writes.push((by, value)),
            Some((successor, _)) if *successor == by => updates.push((by, value)),
            Some((rival, _)) => {
                key.report_lost_update([*rival, by], finding);
                blind_writes.push((by, value));
            }
        }
    }

    let mut places = FxHashMap::from_iter([(None, versions.start_key(key.number))]);
    // An update is left over only if it is in a circle of updates, which its reads will show.
    let first_writes = blind_writes.into_iter().chain(updates).map(|write| (write, true));
    for (first, mut starts_a_run) in successors.get(&None).map(|write| (*write, false)).into_iter().chain(first_writes)
    {
        let mut next = Some(first);
        while let Some(write @ (by, _)) = next.filter(|(by, _)| !places.contains_key(&Some(*by))) {
            places.insert(Some(by), versions.push(key.number, Some(write), std::mem::take(&mut starts_a_run)));
            next = successors.get(&Some(by)).copied();
        }
    }
    versions.reads.extend(reads.into_iter().map(|(by, read)| Read {
        by,
        version: places[&read],
        is_before_own_run: false,
    }));
    Ok(())
}

/// Adds the transaction's reads of what others wrote, and returns its last write.
fn follow<'a>(
    key: &Key,
    by: Node,
    steps: impl Iterator<Item = &'a Step>,
    initial: Option<Symbol>,
    reads: &mut Vec<(Node, Writer)>,
    finding: &mut Finding,
) -> Option<Symbol> {
    let (mut written, mut first_read) = (None, None);
    for step in steps {
        let Some(value) = key.steps.whole(step) else {
            key.report_garbage(by, &key.steps.value(step), finding);
            continue;
        };
        if step.verb == Verb::Write {
            written = Some(value);
            continue;
        }
        let known =
            written.map(|own| (own, "written")).or(first_read.filter(|_| key.is_isolated()).map(|it| (it, "read")));
        match known {
            Some((known, _)) if known == value => continue,
            Some((known, how)) => {
                key.report(finding, "internal", &[by], || {
                    format!("read {}, after it had {how} {}", key.show(value), key.show(known))
                });
                continue;
            }
            None => first_read = Some(value),
        }
        if Some(value) == initial {
            reads.push((by, None));
            continue;
        }
        match key.source(by, value, finding) {
            Some(write) if write.by == by => key.report_future_read(by, value, finding),
            Some(write) if write.next.is_some() => key.check_is_final(by, value, finding),
            write => reads.extend(write.map(|write| (by, Some(write.by)))),
        }
    }
    written
}
