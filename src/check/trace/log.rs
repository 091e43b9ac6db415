//! The specification's log, whose entries hold only a term, kept as one run for each term.

use serde::{Deserialize, Serialize};

/// Ordered by term and then by index, as logs and commit points are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub term: usize,
    /// From 1.
    pub index: usize,
}

impl Entry {
    pub const NONE: Self = Self { term: 0, index: 0 };
}

/// The last entry of each run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Log(Vec<Entry>);

impl Log {
    pub fn last(&self) -> Entry {
        self.0.last().copied().unwrap_or(Entry::NONE)
    }

    pub fn length(&self) -> usize {
        self.last().index
    }

    pub fn contains(&self, entry: Entry) -> bool {
        entry == Entry::NONE || self.0.get(self.run_of(entry.index)).is_some_and(|end| end.term == entry.term)
    }

    pub fn can_sync_from(&self, source: &Self) -> bool {
        self.length() < source.length() && source.contains(self.last())
    }

    pub fn can_roll_back_for(&self, source: &Self) -> bool {
        self.last().term < source.last().term && !source.contains(self.last())
    }

    /// The last entry of each term, among those after index `after` and up to index `through`.
    pub fn runs_between(&self, after: usize, through: usize) -> Vec<Entry> {
        let runs = self.0.iter().take(self.run_of(through) + 1).skip(self.run_of(after + 1));
        runs.map(|end| Entry { index: end.index.min(through), ..*end }).filter(|end| end.index > after).collect()
    }

    pub fn extend_to(&mut self, end: Entry) {
        self.0.pop_if(|last| last.term == end.term);
        self.0.push(end);
    }

    pub fn truncate(&mut self, length: usize) {
        self.0.truncate(if length == 0 { 0 } else { self.run_of(length) + 1 });
        self.0.last_mut().into_iter().for_each(|last| last.index = last.index.min(length));
    }

    fn run_of(&self, index: usize) -> usize {
        self.0.partition_point(|end| end.index < index)
    }
}
