//! RaftMongo: its variables, actions and invariants, and nothing of how a real server logs them.
//! `templates/report/RaftMongoTrace.tla.tera` says the same in TLA+.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::log::{Entry, Log};

pub type Id = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Server {
    pub current_term: usize,
    pub is_leader: bool,
    pub log: Log,
    pub commit_point: Entry,
}

#[derive(Clone, Debug)]
pub struct State {
    pub servers: Vec<Server>,
    /// For each term, the index of its last committed entry.
    committed: BTreeMap<usize, usize>,
}

/// Taken by one server.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "name")]
pub enum Action {
    ClientWrite {
        entries: usize,
    },
    AppendOplog {
        source: Id,
        length: usize,
    },
    RollbackOplog {
        source: Id,
    },
    BecomePrimaryByMagic {
        voters: Vec<Id>,
        term: usize,
    },
    Stepdown,
    UpdateTermThroughHeartbeat {
        source: Id,
    },
    AdvanceCommitPoint {
        acknowledgers: Vec<Id>,
        point: Entry,
    },
    LearnCommitPointWithTermCheck {
        source: Id,
    },
    LearnCommitPointFromSyncSourceNeverBeyondLastApplied {
        source: Id,
    },
    /// Added: by the time a commit point arrives, its sender may have a newer one.
    LearnOlderCommitPoint {
        point: Entry,
    },
    /// Added: a crash forgets the role, the commit point, and entries that were not on disk.
    Restart {
        length: usize,
    },
}

/// The first of these conditions that is false.
macro_rules! require {
    ($($name:literal => $condition:expr),+ $(,)?) => {
        None$(.or_else(|| (!$condition).then_some($name)))+
    };
}

impl State {
    pub fn new(servers: usize) -> Self {
        Self { servers: vec![Server::default(); servers], committed: BTreeMap::new() }
    }

    pub fn is_committed(&self, entry: Entry) -> bool {
        self.committed.get(&entry.term).is_some_and(|last| entry.index <= *last)
    }

    pub fn is_majority(&self, servers: &[Id]) -> bool {
        2 * servers.len() > self.servers.len()
    }

    /// The guard that keeps server `i` from taking `action`, if one does.
    pub fn failed_guard(&self, i: Id, action: &Action) -> Option<&'static str> {
        let (me, server) = (&self.servers[i], |j: &Id| &self.servers[*j]);
        match action {
            Action::ClientWrite { .. } | Action::Stepdown => require!("it is a leader" => me.is_leader),
            Action::AppendOplog { source, length } => require!(
                "it is a follower" => !me.is_leader,
                "CanSyncFrom: the source's log extends its own" => me.log.can_sync_from(&server(source).log),
                "the source has those entries" => (me.log.length() + 1..=server(source).log.length()).contains(length),
            ),
            Action::RollbackOplog { source } => require!(
                "CanRollbackOplog: a log that ends in a later term lacks its last entry" => me.log.can_roll_back_for(&server(source).log),
            ),
            Action::BecomePrimaryByMagic { voters, term } => require!(
                "IsMajority: a majority voted for it" => self.is_majority(voters),
                "NotBehind: no voter's log is ahead of its own" => voters.iter().all(|j| server(j).log.last() <= me.log.last()),
                "no voter is in a later term" => voters.iter().all(|j| server(j).current_term <= me.current_term),
                "it wins the term after its own" => *term == me.current_term + 1,
            ),
            Action::UpdateTermThroughHeartbeat { source } => {
                require!("the source is in a later term" => server(source).current_term > me.current_term)
            }
            Action::AdvanceCommitPoint { acknowledgers, point } => require!(
                "it is a leader" => me.is_leader,
                "the commit point moves forward" => point.index > me.commit_point.index,
                "the entry is its own, of this term" => me.log.contains(*point) && point.term == me.current_term,
                "IsMajority: a majority holds the entry" =>
                    self.is_majority(acknowledgers) && acknowledgers.iter().all(|j| server(j).log.contains(*point)),
                "no acknowledger is in a later term" => acknowledgers.iter().all(|j| server(j).current_term <= me.current_term),
            ),
            Action::LearnCommitPointWithTermCheck { source } => require!(
                "the commit point moves forward" => server(source).commit_point > me.commit_point,
                "its log ends in the commit point's term" => me.log.last().term == server(source).commit_point.term,
            ),
            Action::LearnCommitPointFromSyncSourceNeverBeyondLastApplied { source } => require!(
                "the commit point moves forward" => server(source).commit_point > me.commit_point,
                "its log is a prefix of the source's" => server(source).log.contains(me.log.last()),
            ),
            Action::LearnOlderCommitPoint { point } => require!(
                "the commit point moves forward" => *point > me.commit_point,
                "a leader has committed the entry" => self.is_committed(*point),
                "its log holds the entry, or ends in its term" => me.log.contains(*point) || me.log.last().term == point.term,
            ),
            Action::Restart { length } => require!("its log does not grow" => *length <= me.log.length()),
        }
    }

    /// Does what `action` does, whether or not it is allowed.
    pub fn apply(&mut self, i: Id, action: &Action) {
        match *action {
            Action::ClientWrite { entries } => {
                let Server { log, current_term, .. } = &mut self.servers[i];
                log.extend_to(Entry { term: *current_term, index: log.length() + entries });
            }
            Action::AppendOplog { source, length } => {
                for end in self.servers[source].log.runs_between(self.servers[i].log.length(), length) {
                    self.servers[i].log.extend_to(end);
                }
            }
            Action::RollbackOplog { .. } => {
                let log = &mut self.servers[i].log;
                log.truncate(log.length().saturating_sub(1));
            }
            Action::BecomePrimaryByMagic { ref voters, term } => {
                for j in voters {
                    (self.servers[*j].current_term, self.servers[*j].is_leader) = (term, *j == i);
                }
            }
            Action::Stepdown => self.servers[i].is_leader = false,
            Action::UpdateTermThroughHeartbeat { source } => {
                (self.servers[i].current_term, self.servers[i].is_leader) = (self.servers[source].current_term, false);
            }
            Action::AdvanceCommitPoint { point, .. } => {
                let me = &mut self.servers[i];
                for end in me.log.runs_between(me.commit_point.index, point.index) {
                    self.committed.entry(end.term).and_modify(|last| *last = end.index.max(*last)).or_insert(end.index);
                }
                me.commit_point = point;
            }
            Action::LearnCommitPointWithTermCheck { source } => {
                self.servers[i].commit_point = self.servers[source].commit_point
            }
            Action::LearnCommitPointFromSyncSourceNeverBeyondLastApplied { source } => {
                let (theirs, last) = (self.servers[source].commit_point, self.servers[i].log.last());
                self.servers[i].commit_point = if theirs.term <= last.term { theirs } else { last };
            }
            Action::LearnOlderCommitPoint { point } => self.servers[i].commit_point = point,
            Action::Restart { length } => {
                let me = &mut self.servers[i];
                me.log.truncate(length);
                (me.is_leader, me.commit_point) = (false, Entry::NONE);
            }
        }
    }

    /// Each invariant that is false now that `i` has taken `action`, with a server for which it is.
    pub fn failed_invariants(&self, i: Id, action: &Action) -> impl Iterator<Item = (&'static str, Id)> + use<> {
        let servers = || self.servers.iter();
        let can_roll_back = |me: &Server| servers().any(|other| me.log.can_roll_back_for(&other.log));
        let leaders_in = |term| servers().filter(|other| other.is_leader && other.current_term == term).count();
        let lacks_committed = matches!(action, Action::BecomePrimaryByMagic { .. })
            && self.committed.iter().any(|(&term, &index)| !self.servers[i].log.contains(Entry { term, index }));
        let offenders = [
            ("NoTwoPrimariesInSameTerm", servers().position(|me| me.is_leader && leaders_in(me.current_term) > 1)),
            ("NeverRollbackCommitted", servers().position(|me| can_roll_back(me) && self.is_committed(me.log.last()))),
            (
                "NeverRollbackBeforeCommitPoint",
                servers().position(|me| can_roll_back(me) && me.log.last() <= me.commit_point),
            ),
            // Added: NeverRollbackCommitted misses an entry that was erased everywhere.
            ("NewLeaderHoldsCommitted", lacks_committed.then_some(i)),
        ];
        offenders.into_iter().filter_map(|(name, offender)| Some((name, offender?)))
    }
}
