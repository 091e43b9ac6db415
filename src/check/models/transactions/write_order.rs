//! Looks for an order of each key's runs that closes no forbidden cycle. That is NP-complete, but the order in which
//! transactions ended is nearly right. So the search starts there, and decides only between runs that overlap.
//! A cycle reverses the latest guess that had a part in it, and undoes only what followed from that guess, as in
//! Ginsberg's dynamic backtracking. Other parts of the history keep their orders.
//!
//! Under snapshot isolation a transaction is two nodes, its start and its commit, and then every cycle is forbidden.

use std::collections::BTreeSet;

use super::cycles;
use super::dependencies::{Dependencies, DependencyKind, Edge, Run};
use super::graph::Node;
use super::groups::Groups;
use super::ranks::Ranks;
use crate::check::history::Operation;
use crate::check::models::options::Isolation;
use crate::check::models::{Budget, moment_of};

pub enum Ending {
    Ordered,
    /// However each of these pairs is ordered, there is a cycle.
    Impossible(Vec<[Run; 2]>),
    OutOf(&'static str),
    /// It made as many reversals as it was allowed.
    Tired,
}

/// A decision's place in `Search::decisions`, which only grows.
type Id = usize;

struct Decision {
    order: [Run; 2],
    /// The guesses that it rests on. A guess rests on itself.
    guesses: Vec<Id>,
    /// Those on the cycle that ruled out the other order.
    reasons: Vec<Id>,
    /// For a guess: the decisions that rest on it.
    consequences: Vec<Id>,
    is_undone: bool,
}

struct Search<'a> {
    operations: &'a [Operation],
    halves: Halves,
    ranks: Ranks,
    decisions: Vec<Decision>,
    reversals: usize,
    bytes: usize,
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

/// Sessions or real time leave fewer orders to try, and one that keeps to them does for a weaker level too.
/// The known dependencies must have no forbidden cycle.
pub fn search(dependencies: &Dependencies, budget: &Budget) -> Ending {
    let effort = dependencies.operations.len() / 50 + 1000;
    let is_ordered = |stronger: Dependencies| {
        cycles::find(&stronger).is_empty() && matches!(search_with(effort, &stronger, budget), Ending::Ordered)
    };
    match search_with(effort, dependencies, budget) {
        Ending::Tired if dependencies.strengthened().any(is_ordered) => Ending::Ordered,
        Ending::Tired => search_with(usize::MAX, dependencies, budget),
        ending => ending,
    }
}

fn search_with(most_reversals: usize, dependencies: &Dependencies, budget: &Budget) -> Ending {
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
        if search.reversals > most_reversals {
            return Ending::Tired;
        }
        for pair in overlaps {
            if !search.is_in_order(pair)
                && !search.is_in_order([pair[1], pair[0]])
                && let Err(ending) = search.settle(pair, budget)
            {
                return ending;
            }
        }
    }
}

impl<'a> Search<'a> {
    fn new(dependencies: &Dependencies<'a>) -> Self {
        let halves = Halves(if dependencies.isolation == Isolation::Snapshot { 2 } else { 1 });
        let transactions = || dependencies.operations.iter().zip(0..);
        let predecessors = Groups::new(halves.0 as usize * dependencies.nodes, |add| {
            transactions().filter(|_| halves.0 == 2).for_each(|(_, node)| add(halves.commit(node), halves.start(node)));
            dependencies.each(|edge| halves.arcs(edge).for_each(|(from, to)| add(to, from)));
        });
        let mut by_end: Vec<_> = transactions().map(|(it, node)| (moment_of(it), halves.commit(node))).collect();
        by_end.sort();
        let ranks = Ranks::new(predecessors, by_end.into_iter().map(|(_, node)| node));
        Self { operations: dependencies.operations, halves, ranks, decisions: Vec::new(), reversals: 0, bytes: 0 }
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
        let is_before =
            |(end, to)| self.ranks.predecessors.get(end).iter().all(|it| self.ranks.of(*it) < self.ranks.of(to));
        self.halves.arcs(first.before(second)).all(is_before)
    }

    /// How far this order goes against real time: for the writes, which few systems reorder, and then for the reads.
    fn implausibility(&self, [first, second]: [Run; 2]) -> (bool, usize, usize) {
        let [head, other] = [first, second].map(|run| &self.operations[run.first_writer as usize]);
        let users = self.halves.arcs(first.before(second)).flat_map(|(end, _)| self.ranks.predecessors.get(end));
        let last_use = users.map(|user| self.operations[(user / self.halves.0) as usize].invoked).max().unwrap_or(0);
        (other.precedes(head), last_use.saturating_sub(other.completed), moment_of(head))
    }

    /// Puts the pair in some order.
    fn settle(&mut self, pair @ [first, second]: [Run; 2], budget: &Budget) -> Result<(), Ending> {
        let order = std::cmp::min_by_key(pair, [second, first], |order| self.implausibility(*order));
        let mut waiting = vec![self.note(order, vec![self.decisions.len()], Vec::new())];
        while let Some(id) = waiting.pop() {
            if let Some(resource) = budget.exhausted(self.bytes) {
                return Err(Ending::OutOf(resource));
            }
            let Decision { order: [first, second], is_undone: false, .. } = self.decisions[id] else { continue };
            let added = self.halves.arcs(first.before(second)).try_for_each(|(from, to)| self.ranks.add(from, to, id));
            let Err(mut on_cycle) = added else { continue };
            self.take_back(id);
            on_cycle.push(id);
            let mut guesses: BTreeSet<Id> =
                on_cycle.iter().flat_map(|id| &self.decisions[*id].guesses).copied().collect();
            let Some(latest) = guesses.pop_last() else { return Err(Ending::Impossible(self.pairs_behind(on_cycle))) };
            for undone in std::mem::take(&mut self.decisions[latest].consequences) {
                self.decisions[undone].is_undone = true;
                self.take_back(undone);
            }
            let [first, second] = self.decisions[latest].order;
            self.reversals += 1;
            waiting.extend([id, self.note([second, first], guesses.into_iter().collect(), on_cycle)]);
        }
        Ok(())
    }

    fn note(&mut self, order: [Run; 2], guesses: Vec<Id>, reasons: Vec<Id>) -> Id {
        let id = self.decisions.len();
        self.bytes += 3 * size_of::<Decision>() + 16 * (guesses.len() + reasons.len());
        self.decisions.push(Decision {
            order,
            guesses: guesses.clone(),
            reasons,
            consequences: Vec::new(),
            is_undone: false,
        });
        guesses.into_iter().for_each(|guess| self.decisions[guess].consequences.push(id));
        id
    }

    fn take_back(&mut self, id: Id) {
        let [first, second] = self.decisions[id].order;
        self.halves.arcs(first.before(second)).for_each(|(_, to)| self.ranks.take_back(to, id));
    }

    /// The pairs of these decisions, and of all that led to them.
    fn pairs_behind(&self, mut open: Vec<Id>) -> Vec<[Run; 2]> {
        let (mut seen, mut pairs) = (BTreeSet::new(), BTreeSet::new());
        while let Some(id) = open.pop() {
            let Decision { order: [first, second], reasons, .. } = &self.decisions[id];
            pairs.insert([*first.min(second), *first.max(second)]);
            open.extend(reasons.iter().filter(|reason| seen.insert(**reason)));
        }
        pairs.into_iter().collect()
    }
}
