//! Each guard and invariant rejects a step. Real logs are in `tests/it/traces.rs`.

use super::log::Entry;
use super::spec::Action::{self, *};
use super::spec::State;

/// Server 0 led term 1 and committed two entries with server 1. Its third is its own alone.
fn after(more: &[(usize, Action)]) -> Vec<&'static str> {
    let start = [
        (0, BecomePrimaryByMagic { voters: vec![0, 1, 2], term: 1 }),
        (0, ClientWrite { entries: 3 }),
        (1, AppendOplog { source: 0, length: 2 }),
        (0, AdvanceCommitPoint { acknowledgers: vec![0, 1], point: Entry { term: 1, index: 2 } }),
        (1, LearnCommitPointWithTermCheck { source: 0 }),
    ];
    let (mut state, mut failures) = (State::new(3), Vec::new());
    for (server, action) in start.iter().chain(more) {
        failures.extend(state.failed_guard(*server, action));
        state.apply(*server, action);
        failures.extend(state.failed_invariants(*server, action).map(|(name, _)| name));
    }
    failures
}

#[test]
fn an_uncommitted_entry_may_be_rolled_back() {
    let steps = [
        (1, BecomePrimaryByMagic { voters: vec![1, 2], term: 2 }),
        (1, ClientWrite { entries: 1 }),
        (0, UpdateTermThroughHeartbeat { source: 1 }),
        (0, RollbackOplog { source: 1 }),
        (0, AppendOplog { source: 1, length: 3 }),
        (1, AdvanceCommitPoint { acknowledgers: vec![0, 1], point: Entry { term: 2, index: 3 } }),
        (2, AppendOplog { source: 0, length: 1 }),
        (2, LearnCommitPointFromSyncSourceNeverBeyondLastApplied { source: 1 }),
    ];
    assert_eq!(after(&steps), [""; 0]);
}

#[test]
fn each_illegal_step_is_named() {
    let point = |index| Entry { term: 1, index };
    let wiped = [(1, Restart { length: 0 }), (2, BecomePrimaryByMagic { voters: vec![1, 2], term: 2 })];
    let overwritten = [&wiped[..], &[(2, ClientWrite { entries: 1 }), (0, RollbackOplog { source: 2 })]].concat();
    for (steps, failure) in [
        (&[(1, ClientWrite { entries: 1 })][..], "it is a leader"),
        (&[(1, AppendOplog { source: 2, length: 3 })], "CanSyncFrom"),
        (&[(2, AppendOplog { source: 1, length: 3 })], "the source has"),
        (&[(0, RollbackOplog { source: 1 })], "CanRollbackOplog"),
        (&[(1, BecomePrimaryByMagic { voters: vec![1], term: 2 })], "IsMajority"),
        (&[(2, BecomePrimaryByMagic { voters: vec![1, 2], term: 2 })], "NotBehind"),
        (&[(1, BecomePrimaryByMagic { voters: vec![1, 2], term: 1 })], "NoTwoPrimariesInSameTerm"),
        (&[(1, UpdateTermThroughHeartbeat { source: 0 })], "the source is in a later term"),
        (&[(0, AdvanceCommitPoint { acknowledgers: vec![0, 1], point: point(3) })], "IsMajority"),
        (&[(0, AdvanceCommitPoint { acknowledgers: vec![0, 1], point: point(1) })], "the commit point moves forward"),
        (&[(2, LearnCommitPointWithTermCheck { source: 0 })], "its log ends"),
        (&[(1, LearnOlderCommitPoint { point: point(3) })], "a leader has committed"),
        (&[(1, Restart { length: 3 })], "its log does not grow"),
        (&wiped, "NewLeaderHoldsCommitted"),
        (&overwritten, "NeverRollbackCommitted"),
        (&overwritten, "NeverRollbackBeforeCommitPoint"),
    ] {
        assert!(after(steps).iter().any(|found| found.starts_with(failure)), "{steps:?}: {:?}", after(steps));
    }
}
