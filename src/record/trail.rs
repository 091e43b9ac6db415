//! What a trial leaves for a search to learn from. Each mark is dated when a trigger would have heard of it.

use std::cell::RefCell;
use std::time::SystemTime;

/// Later sightings are dropped until these have been taken.
const MOST_MARKS: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Mark {
    /// Since the run began.
    pub seconds: f64,
    pub seen: Seen,
}

#[derive(Clone, Debug)]
pub enum Seen {
    /// A step that changes something begins to do so. A fault hits `services`, which are none if it is skipped.
    Step {
        position: usize,
        services: Vec<String>,
    },
    /// `stamp` is the engine's, which is exact even where lines arrive in a bunch.
    Line {
        service: String,
        text: String,
        stamp: Option<SystemTime>,
    },
    Role {
        service: String,
        role: String,
    },
    /// A `Sometimes` that is true, or a `Reachable`.
    Assertion {
        service: String,
        name: String,
    },
    Edges {
        service: String,
        edges: Vec<u32>,
    },
    /// What a command printed on stderr, or an operation's error in a history.
    ClientError {
        text: String,
    },
}

impl Seen {
    pub fn service(&self) -> Option<&str> {
        match self {
            Self::Step { .. } | Self::ClientError { .. } => None,
            Self::Line { service, .. }
            | Self::Role { service, .. }
            | Self::Assertion { service, .. }
            | Self::Edges { service, .. } => Some(service),
        }
    }
}

#[derive(Default)]
pub struct Trail(RefCell<Vec<Mark>>);

impl Trail {
    pub fn add(&self, seconds: f64, seen: Seen) {
        let mut marks = self.0.borrow_mut();
        if marks.len() < MOST_MARKS || matches!(seen, Seen::Step { .. }) {
            marks.push(Mark { seconds, seen });
        }
    }

    /// Those that have been added since they were last taken.
    pub fn take(&self) -> Vec<Mark> {
        self.0.take()
    }
}
