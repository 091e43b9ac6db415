//! What a history shows of each list: who appended what, who read what, and so the order of its elements.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::graph::Node;
use crate::base::error::Result;
use crate::check::history::{Datum, History, Operation, Outcome};
use crate::check::models::{Finding, Witness};

pub type Lists<'a> = IndexMap<&'a Datum, List<'a>, FxBuildHasher>;

#[derive(Default)]
pub struct List<'a> {
    pub appends: IndexMap<&'a Datum, Append<'a>, FxBuildHasher>,
    pub reads: Vec<Read<'a>>,
    /// The longest read. Every other must be a prefix of it.
    pub order: &'a [Datum],
    longest_reader: Node,
    contradiction: Option<[Read<'a>; 2]>,
}

#[derive(Clone, Copy)]
pub struct Append<'a> {
    /// A transaction is known by its place in the history's operations.
    pub by: Node,
    /// What the same transaction appended here just before.
    after: Option<&'a Datum>,
    is_last: bool,
}

pub struct Read<'a> {
    pub by: Node,
    /// Without the reader's own appends.
    pub elements: &'a [Datum],
}

pub fn gather<'a>(history: &'a History, finding: &mut Finding) -> Result<Lists<'a>> {
    let mut lists = Lists::default();
    for by in 0..history.operations.len() {
        gather_transaction(history, by as Node, &mut lists, finding)?;
    }
    for (key, list) in &mut lists {
        let inspection = Inspection { operations: &history.operations, key, list };
        let is_sound = inspection.check_order(finding);
        let reads = list.reads.iter().map(|read| inspection.check_read(read, finding) && is_sound).collect::<Vec<_>>();
        // What contradicts itself gives no order to draw dependencies from.
        let mut are_usable = reads.into_iter();
        list.reads.retain(|_| are_usable.next() == Some(true));
        if !is_sound {
            (list.order, list.appends) = Default::default();
        }
    }
    Ok(lists)
}

fn gather_transaction<'a>(history: &'a History, by: Node, lists: &mut Lists<'a>, finding: &mut Finding) -> Result<()> {
    let transaction = &history.operations[by as usize];
    let malformed =
        || history.error(transaction, "a transaction's value is a list of [append key element] and [r key list]");
    let steps = if transaction.is_ok() { &transaction.output } else { &transaction.input };
    if steps.list().map(<[Datum]>::len) != transaction.input.list().map(<[Datum]>::len) && !transaction.input.is_nil() {
        return Err(history.error(transaction, "its completion has other steps"));
    }
    let mut own: IndexMap<&Datum, Vec<&Datum>, FxBuildHasher> = IndexMap::default();
    for step in steps.list().filter(|_| !steps.is_nil()).ok_or_else(malformed)? {
        let Some([Datum::Text(f), key, value]) = step.list() else { return Err(malformed()) };
        let list = lists.entry(key).or_default();
        match f.as_str() {
            "append" => {
                let own = own.entry(key).or_default();
                let rival = list.appends.get(value).map(|append| &history.operations[append.by as usize]);
                match rival.filter(|rival| rival.outcome != Outcome::Fail) {
                    Some(_) if transaction.outcome == Outcome::Fail => continue,
                    Some(rival) => {
                        let again =
                            format!("line {} also appends {} to key {}", rival.line, value.brief(), key.brief());
                        return Err(history
                            .error(transaction, again)
                            .help("each element must be unique within its key"));
                    }
                    None => {}
                }
                own.last().into_iter().for_each(|earlier| list.appends[*earlier].is_last = false);
                list.appends.insert(value, Append { by, after: own.last().copied(), is_last: true });
                own.push(value);
            }
            "r" | "read" if transaction.is_ok() => {
                let (seen, own) = (value.list().ok_or_else(malformed)?, own.get(key).map_or(&[][..], Vec::as_slice));
                let (elements, tail) = seen.split_at(seen.len().saturating_sub(own.len()));
                if !tail.iter().eq(own.iter().copied()) {
                    let what = || {
                        format!(
                            "#{} read key {} as {}, which does not end with its own appends.",
                            transaction.index,
                            key.brief(),
                            value.brief()
                        )
                    };
                    finding.report("internal", || Witness::new(what(), [transaction]));
                    continue;
                }
                if !seen.iter().zip(list.order).all(|(a, b)| a == b) {
                    let both = [Read { by: list.longest_reader, elements: list.order }, Read { by, elements: seen }];
                    list.contradiction.get_or_insert(both);
                } else if seen.len() > list.order.len() {
                    (list.order, list.longest_reader) = (seen, by);
                }
                list.reads.push(Read { by, elements });
            }
            "r" | "read" => {}
            _ => return Err(malformed()),
        }
    }
    Ok(())
}

struct Inspection<'a> {
    operations: &'a [Operation],
    key: &'a Datum,
    list: &'a List<'a>,
}

impl Inspection<'_> {
    fn report(&self, finding: &mut Finding, kind: &str, involved: &[Node], what: impl FnOnce() -> String) {
        let operations = involved.iter().map(|node| &self.operations[*node as usize]);
        finding.report(kind, || {
            let reader = self.operations[involved[0] as usize].index;
            Witness::new(format!("on key {}, #{reader} read {}.", self.key.brief(), what()), operations)
        });
    }

    fn index(&self, node: Node) -> i64 {
        self.operations[node as usize].index
    }

    /// Whether the longest read is a list that the appends could have made.
    fn check_order(&self, finding: &mut Finding) -> bool {
        let (list, reader) = (self.list, self.list.longest_reader);
        if let Some([one, other]) = &list.contradiction {
            let [a, b] = [one, other].map(|read| Datum::from_iter(read.elements.iter().cloned()).brief());
            self.report(finding, "incompatible-order", &[one.by, other.by], || {
                format!("{a} and #{} read {b}, and neither begins with the other", self.index(other.by))
            });
        }
        let mut is_seen = vec![false; list.appends.len()];
        for element in list.order {
            let shown = || element.brief();
            let Some((number, _, append)) = list.appends.get_full(element) else {
                self.report(finding, "garbage-read", &[reader], || format!("{}, which nobody appended", shown()));
                return false;
            };
            if std::mem::replace(&mut is_seen[number], true) {
                self.report(finding, "duplicate-elements", &[reader, append.by], || format!("{} twice", shown()));
                return false;
            }
            if self.operations[append.by as usize].outcome == Outcome::Fail {
                self.report(finding, "G1a", &[reader, append.by], || {
                    format!("{}, which the failed #{} appended", shown(), self.index(append.by))
                });
                return false;
            }
            if let Some(earlier) =
                append.after.filter(|earlier| list.appends.get_index_of(*earlier).is_none_or(|at| !is_seen[at]))
            {
                self.report(finding, "incompatible-order", &[reader, append.by], || {
                    format!(
                        "{} without {} before it, as #{} appended them",
                        shown(),
                        earlier.brief(),
                        self.index(append.by)
                    )
                });
                return false;
            }
        }
        list.contradiction.is_none()
    }

    /// Whether the read saw a state that another transaction committed.
    fn check_read(&self, read: &Read, finding: &mut Finding) -> bool {
        let Some((last, append)) = read.elements.last().and_then(|last| self.list.appends.get_key_value(last)) else {
            return true;
        };
        if append.by == read.by {
            self.report(finding, "internal", &[read.by], || format!("{} before it appended that", last.brief()));
        } else if !append.is_last {
            self.report(finding, "G1b", &[read.by, append.by], || {
                format!("up to {}, which was not the last that #{} appended", last.brief(), self.index(append.by))
            });
        }
        append.by != read.by && append.is_last
    }
}
