//! The states that each key went through, as far as their order is known, and who read which.

use std::ops::Range;

use super::graph::Node;
use crate::check::history::steps::Symbol;

#[derive(Default)]
pub struct Versions {
    /// Each key's in turn, in runs. A run's versions came one straight after another. A key's first run starts with
    /// its initial state, and its other runs came later, in an order that the history does not show.
    pub all: Vec<Version>,
    /// Where each key's begin.
    starts: Vec<u32>,
    pub reads: Vec<Read>,
}

pub struct Version {
    pub key: u32,
    /// The writer and its value. The initial state has none.
    pub write: Option<(Node, Symbol)>,
    pub starts_a_run: bool,
}

pub struct Read {
    pub by: Node,
    pub version: u32,
    /// The reader went on to start a run of this key.
    pub is_before_own_run: bool,
}

impl Versions {
    /// Keys come in the order of their numbers. Returns the initial state's place.
    pub fn start_key(&mut self, key: u32) -> u32 {
        self.starts.push(self.all.len() as u32);
        self.push(key, None, true)
    }

    pub fn push(&mut self, key: u32, write: Option<(Node, Symbol)>, starts_a_run: bool) -> u32 {
        self.all.push(Version { key, write, starts_a_run });
        self.all.len() as u32 - 1
    }

    pub fn keys(&self) -> Range<u32> {
        0..self.starts.len() as u32
    }

    pub fn of_key(&self, key: u32) -> Range<usize> {
        self.starts[key as usize] as usize
            ..self.starts.get(key as usize + 1).map_or(self.all.len(), |end| *end as usize)
    }

    pub fn runs(&self, key: u32) -> impl Iterator<Item = Range<usize>> {
        let all = self.of_key(key);
        self.all[all.clone()].chunk_by(|_, next| !next.starts_a_run).scan(all.start, |start, run| {
            *start += run.len();
            Some(*start - run.len()..*start)
        })
    }

    pub fn writer(&self, version: usize) -> Option<Node> {
        self.all[version].write.map(|(writer, _)| writer)
    }

    /// The version that came straight after, if that is known.
    pub fn next(&self, version: usize) -> Option<usize> {
        self.all.get(version + 1).filter(|next| !next.starts_a_run).map(|_| version + 1)
    }
}
