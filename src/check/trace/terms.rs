//! The first pass: who won each term, and the tree of entries. A term has one writer, so its entries
//! form one branch, which leaves from the end of its winner's log.
//!
//! The specification has no failed elections, so only terms that were won are numbered. Likewise only
//! entries that some line names are numbered; the others merge into the next.

use std::collections::BTreeMap;

use super::log::Entry;
use super::observed::{Event, OpTime, ReplicaSet, What};
use super::spec::Id;

#[derive(Default)]
pub struct Term<'a> {
    /// As the servers count.
    pub number: u32,
    /// There should be one.
    pub wins: Vec<Win<'a>>,
    /// The entry that its first follows.
    pub base: Entry,
    entries: Vec<OpTime>,
}

pub struct Win<'a> {
    pub winner: Id,
    pub voters: Vec<Id>,
    pub event: &'a Event,
    log_end: OpTime,
}

/// Term 0 holds only the empty log.
pub struct Terms<'a>(pub Vec<Term<'a>>);

impl<'a> Terms<'a> {
    /// The error says what the logs lack.
    pub fn gather(set: &'a ReplicaSet) -> Result<Self, String> {
        let mut terms = BTreeMap::from([(0, Term::default())]);
        for (winner, member) in set.members.iter().enumerate() {
            for (number, event, log_end) in wins(&member.events) {
                let wins = &mut terms.entry(number).or_insert_with(|| Term { number, ..Term::default() }).wins;
                wins.push(Win { winner, voters: vec![winner], event, log_end });
            }
        }
        // That is a violation whatever else is amiss.
        let has_two_winners = terms.values().any(|term| term.wins.len() > 1);
        for (id, event) in
            set.members.iter().enumerate().flat_map(|(id, member)| member.events.iter().map(move |event| (id, event)))
        {
            if let What::Voted { term, candidate, candidate_end } = event.what
                && let Some(win) =
                    terms.get_mut(&term).and_then(|term| term.wins.iter_mut().find(|win| win.winner == candidate))
            {
                win.log_end = win.log_end.max(candidate_end);
                win.voters.extend(Some(id).filter(|id| !win.voters.contains(id)));
            }
            if let Some(at) =
                event.what.op_time().filter(|at| at.term > 0 && (!has_two_winners || terms.contains_key(&at.term)))
            {
                let unexplained = || {
                    format!(
                        "{}:{} names an entry of term {}, whose election is in no log",
                        event.file, event.line, at.term
                    )
                };
                terms.get_mut(&at.term).ok_or_else(unexplained)?.entries.push(at);
            }
        }

        let mut terms = Self(terms.into_values().collect());
        for term in 1..terms.0.len() {
            terms.0[term].entries.sort_unstable();
            terms.0[term].entries.dedup();
            terms.0[term].wins.sort_by_key(|win| (std::cmp::Reverse(win.voters.len()), win.event.time));
            let Win { log_end, event, .. } = terms.0[term].wins[0];
            if log_end.term >= terms.0[term].number && has_two_winners {
                terms.0[term].entries.clear();
                continue;
            } else if log_end.term >= terms.0[term].number {
                return Err(format!("{}:{} wins a term of which it already holds entries", event.file, event.line));
            }
            terms.0[term].base = terms.entry(log_end);
        }
        Ok(terms)
    }

    /// The latest won term that is not past the servers' term `number`.
    pub fn floor(&self, number: u32) -> usize {
        self.0.partition_point(|term| term.number <= number) - 1
    }

    pub fn entry(&self, at: OpTime) -> Entry {
        let term = self.floor(at.term);
        Entry { term, index: self.0[term].base.index + self.0[term].entries.partition_point(|other| *other <= at) }
    }

    pub fn op_time(&self, entry: Entry) -> Option<OpTime> {
        let term = self.0.get(entry.term)?;
        term.entries.get(entry.index.checked_sub(term.base.index + 1)?).copied()
    }

    /// The first and last entries of a term, if it has any.
    pub fn span(&self, term: usize) -> Option<(Entry, Entry)> {
        let Term { base, entries, .. } = &self.0[term];
        let nth = |count| Entry { term, index: base.index + count };
        (!entries.is_empty()).then(|| (nth(1), nth(entries.len())))
    }

    /// Whether a log that ends in `end` holds `entry`.
    pub fn leads_to(&self, entry: Entry, mut end: Entry) -> bool {
        while end.term > entry.term {
            end = self.0[end.term].base;
        }
        end.term == entry.term && entry.index <= end.index
    }
}

/// Each term that a member won, and where its log ended once it had caught up.
fn wins(events: &[Event]) -> Vec<(u32, &Event, OpTime)> {
    let (mut wins, mut end, mut is_catching_up) = (Vec::<(u32, &Event, OpTime)>::new(), OpTime::default(), false);
    for event in events {
        match event.what {
            What::Won(term) if term > 0 && !(is_catching_up && wins.last().is_some_and(|last| last.0 == term)) => {
                wins.push((term, event, end));
                is_catching_up = true;
            }
            What::Fetched(at) | What::Wrote(at) => {
                end = end.max(at);
                wins.last_mut()
                    .filter(|win| is_catching_up && end.term < win.0)
                    .into_iter()
                    .for_each(|win| win.2 = end);
            }
            What::Started(at) => (end, is_catching_up) = (at.unwrap_or(end), false),
            What::RolledBack(at) => end = at,
            What::Writable | What::SteppedDown => is_catching_up = false,
            _ => {}
        }
    }
    wins
}
