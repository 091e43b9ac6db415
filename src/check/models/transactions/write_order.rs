//! Looks for an order of each key's runs that closes no forbidden cycle. That is NP-complete, but the order in which
//! transactions ended is nearly right. So the search starts there, and decides only between runs that overlap. When
//! both orders of a pair fail, it jumps back to the latest decision that had a part in that.
//!
//! Under snapshot isolation a transaction is two nodes, its start and its commit, and then every cycle is forbidden.

use std::collections::BTreeSet;

use super::dependencies::{Dependencies, DependencyKind, Edge, Run};
use super::graph::Node;
use super::groups::Groups;
use super::ranks::Ranks;
use crate::check::models::Budget;
use crate::check::models::options::Isolation;

pub enum Ending {
    Ordered,
    /// However each of these pairs is ordered, there is a cycle.
    Impossible(Vec<[Run; 2]>),
    OutOf(&'static str),
}

struct Decision {
    order: [Run; 2],
    /// Why the other order failed, once it has.
    other_order: Option<Blame>,
}

#[derive(Default)]
struct Blame {
    /// Places in `Search::decisions`.
    decisions: BTreeSet<usize>,
    /// Pairs that were tried both ways.
    pairs: BTreeSet<[Run; 2]>,
}

struct Search {
    halves: Halves,
    ranks: Ranks,
    decisions: Vec<Decision>,
}

/// How many nodes stand for a transaction or junction.
#[derive(Clone, Copy)]
struct Halves(Node);

impl Halves {
    fn start(self, node: Node) -> Node {
        self.0 * node
    }

    fn commit(self, node: Node) -> Node {
        self.0 * (node + 1) - 1
    }

    fn arcs(self, Edge { from, to, kind, .. }: Edge) -> impl Iterator<Item = (Node, Node)> {
        let (first, second) = match kind {
            DependencyKind::ReadWrite => ((self.start(from), self.commit(to)), None),
            DependencyKind::Onward => ((self.start(from), self.start(to)), Some((self.commit(from), self.commit(to)))),
            _ => ((self.commit(from), self.start(to)), None),
        };
        [first].into_iter().chain(second.filter(|second| *second != first))
    }
}

/// The known dependencies must have no forbidden cycle.
pub fn search(dependencies: &Dependencies, budget: &Budget) -> Ending {
    let matters = |runs: &&Vec<Run>| match dependencies.isolation {
        Isolation::ReadCommitted => false,
        Isolation::Snapshot => runs.len() > 1,
        // Writes that nobody read fit wherever their transactions come.
        Isolation::Serializable => runs.len() > 1 && runs.iter().any(|run| run.is_read),
    };
    let mut keys: Vec<Vec<Run>> = dependencies.unordered.iter().filter(matters).cloned().collect();
    if keys.is_empty() {
        return Ending::Ordered;
    }
    let mut search = Search::new(dependencies);
    loop {
        let overlaps = search.overlaps(&mut keys);
        if overlaps.is_empty() {
            return Ending::Ordered;
        }
        for pair in overlaps {
            if let Some(resource) = budget.exhausted(200 * search.decisions.len()) {
                return Ending::OutOf(resource);
            }
            if !search.is_in_order(pair)
                && !search.is_in_order([pair[1], pair[0]])
                && let Err(blame) = search.decide(pair)
            {
                return Ending::Impossible(blame.pairs.into_iter().collect());
            }
        }
    }
}

impl Search {
    fn new(dependencies: &Dependencies) -> Self {
        let halves = Halves(if dependencies.isolation == Isolation::Snapshot { 2 } else { 1 });
        let transactions = || dependencies.operations.iter().zip(0..);
        let predecessors = Groups::new(halves.0 as usize * dependencies.nodes, |add| {
            transactions().filter(|_| halves.0 == 2).for_each(|(_, node)| add(halves.commit(node), halves.start(node)));
            dependencies.each(|edge| halves.arcs(edge).for_each(|(from, to)| add(to, from)));
        });
        // One that timed out gets its rank just before whatever saw it.
        let mut by_end: Vec<_> = transactions().map(|(it, node)| (it.completed, halves.commit(node))).collect();
        by_end.sort();
        Self {
            halves,
            ranks: Ranks::new(predecessors, by_end.into_iter().map(|(_, node)| node)),
            decisions: Vec::new(),
        }
    }

    /// The neighbours among each key's runs that are not yet apart, earliest first.
    fn overlaps(&self, keys: &mut [Vec<Run>]) -> Vec<[Run; 2]> {
        let (rank, mut pairs) = (|run: &Run| self.ranks.of(self.halves.commit(run.first_writer)), Vec::new());
        for runs in keys {
            runs.sort_by_key(rank);
            pairs.extend(runs.windows(2).map(|pair| [pair[0], pair[1]]).filter(|pair| !self.is_in_order(*pair)));
        }
        pairs.sort_by_cached_key(|[first, _]| rank(first));
        pairs
    }

    fn is_in_order(&self, [first, second]: [Run; 2]) -> bool {
        self.halves.arcs(first.before(second)).all(|(from, to)| self.ranks.latest_before(from) < self.ranks.of(to))
    }

    /// Fails once no decision is left to take back.
    fn decide(&mut self, order: [Run; 2]) -> Result<(), Blame> {
        let mut decision = Decision { order, other_order: None };
        loop {
            let (place, [first, second]) = (self.decisions.len(), decision.order);
            self.decisions.push(decision);
            let added =
                self.halves.arcs(first.before(second)).try_for_each(|(from, to)| self.ranks.add(from, to, place));
            let Err(on_cycle) = added else { return Ok(()) };
            decision =
                self.jump_back(Blame { decisions: on_cycle.into_iter().chain([place]).collect(), ..Blame::default() })?;
        }
    }

    /// Undoes decisions as far as the latest one to blame whose other order is untried, and returns that order.
    fn jump_back(&mut self, mut blame: Blame) -> Result<Decision, Blame> {
        while let Some(Decision { order: [first, second], other_order }) = self.decisions.pop() {
            let place = self.decisions.len();
            self.halves.arcs(first.before(second)).for_each(|(_, to)| self.ranks.take_back(to, place));
            if !blame.decisions.remove(&place) {
                continue;
            }
            let Some(Blame { decisions, pairs }) = other_order else {
                return Ok(Decision { order: [second, first], other_order: Some(blame) });
            };
            blame.decisions.extend(decisions);
            blame.pairs.extend(pairs.into_iter().chain([[first.min(second), first.max(second)]]));
        }
        Err(blame)
    }
}
