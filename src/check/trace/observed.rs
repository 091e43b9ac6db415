//! What the members of one replica set said that they did.

use std::sync::Arc;

use super::spec::Id;

#[derive(Default)]
pub struct ReplicaSet {
    pub name: String,
    /// In the order of the configuration.
    pub members: Vec<Member>,
    /// Why these logs cannot be checked.
    pub doubts: Vec<String>,
}

#[derive(Default)]
pub struct Member {
    pub host: String,
    pub events: Vec<Event>,
    /// The time of its last debug line.
    pub end: Milliseconds,
    /// Where one of its files ends, and the next begins.
    pub seams: Vec<(Milliseconds, Milliseconds)>,
}

/// Since 1970.
pub type Milliseconds = i64;

#[derive(Clone, Debug)]
pub struct Event {
    pub time: Milliseconds,
    pub file: Arc<str>,
    pub line: usize,
    pub what: What,
}

/// The entry that initiates a set has no term, and stands for the empty log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpTime {
    pub term: u32,
    pub seconds: u32,
    pub increment: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum What {
    /// With this as the end of its log. Initial sync counts as a start with none.
    Started(Option<OpTime>),
    Term(u32),
    Voted {
        term: u32,
        candidate: Id,
        candidate_end: OpTime,
    },
    Won(u32),
    /// It has caught up, and what it writes follows what it has now.
    Writable,
    SteppedDown,
    Wrote(OpTime),
    /// The most that its log can hold.
    Fetched(OpTime),
    /// The least, unless it has since rolled that back.
    Reported(OpTime),
    Committed(OpTime),
    RolledBack(OpTime),
}

impl What {
    pub fn fetched(&self) -> Option<OpTime> {
        if let Self::Fetched(at) = *self { Some(at) } else { None }
    }

    pub fn op_time(&self) -> Option<OpTime> {
        match *self {
            Self::Started(top) => top,
            Self::Voted { candidate_end: at, .. }
            | Self::Wrote(at)
            | Self::Fetched(at)
            | Self::Reported(at)
            | Self::Committed(at)
            | Self::RolledBack(at) => Some(at),
            Self::Term(_) | Self::Won(_) | Self::Writable | Self::SteppedDown => None,
        }
    }
}

impl std::fmt::Display for OpTime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Timestamp({}, {}) in term {}", self.seconds, self.increment, self.term)
    }
}
