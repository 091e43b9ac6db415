//! An acyclic graph whose nodes have ranks that rise along every arc, as arcs are added and taken back.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::graph::Node;
use super::groups::Groups;

/// Leaves room for nodes to move in between others.
const SPACING: i64 = 1 << 10;

pub struct Ranks {
    /// By the arcs that it began with.
    pub predecessors: Groups<Node>,
    /// For each node, the added arcs that lead to it, each with the caller's tag.
    added: FxHashMap<Node, Vec<(Node, usize)>>,
    ranks: Vec<i64>,
}

/// How a node has to move, and its way to the new arc that uses the fewest added ones.
#[derive(Clone, Copy)]
struct Pull {
    rank: i64,
    added_arcs: usize,
    onward: Option<(Node, Option<usize>)>,
}

impl Ranks {
    /// Nodes are ranked in the `preferred` order, but each after what leads to it.
    pub fn new(predecessors: Groups<Node>, preferred: impl Iterator<Item = Node>) -> Self {
        let (mut ranks, mut next, mut path) = (vec![0; predecessors.count()], 0, Vec::new());
        for root in preferred.chain(0..predecessors.count() as Node) {
            path.extend((ranks[root as usize] == 0).then(|| (root, predecessors.get(root).iter())));
            while let Some((node, earlier)) = path.last_mut() {
                match earlier.find(|earlier| ranks[**earlier as usize] == 0) {
                    Some(earlier) => path.push((*earlier, predecessors.get(*earlier).iter())),
                    None => {
                        next += SPACING;
                        ranks[*node as usize] = next;
                        path.pop();
                    }
                }
            }
        }
        Self { predecessors, added: FxHashMap::default(), ranks }
    }

    pub fn of(&self, node: Node) -> i64 {
        self.ranks[node as usize]
    }

    /// Moves `from` and what leads to it down, as far as needed. If the arc would close a cycle, nothing changes,
    /// and the error has the tags of the added arcs on that cycle.
    pub fn add(&mut self, from: Node, to: Node, tag: usize) -> Result<(), Vec<usize>> {
        let first = Pull { rank: self.of(from).min(self.of(to) - 1), added_arcs: 0, onward: None };
        let (mut pulls, mut highest) =
            (FxHashMap::from_iter([(from, first)]), BinaryHeap::from([(self.of(from), from)]));
        while let Some((_, node)) = highest.pop() {
            let pull = pulls[&node];
            if node == to {
                let way = std::iter::successors(pull.onward, |(node, _)| pulls[node].onward);
                return Err(way.filter_map(|(_, tag)| tag).collect());
            }
            let added = self.added.get(&node).into_iter().flatten().map(|(earlier, tag)| (*earlier, Some(*tag)));
            let arcs = self.predecessors.get(node).iter().map(|earlier| (*earlier, None)).chain(added);
            for (earlier, tag) in arcs.filter(|(earlier, _)| self.of(*earlier) >= pull.rank) {
                let added_arcs = pull.added_arcs + usize::from(tag.is_some());
                let new = Pull { rank: pull.rank - 1, added_arcs, onward: Some((node, tag)) };
                let known = pulls.entry(earlier).or_insert_with(|| (highest.push((self.of(earlier), earlier)), new).1);
                *known =
                    Pull { rank: known.rank.min(new.rank), ..if added_arcs < known.added_arcs { new } else { *known } };
            }
        }
        pulls.into_iter().for_each(|(node, pull)| self.ranks[node as usize] = pull.rank);
        self.added.entry(to).or_default().push((from, tag));
        Ok(())
    }

    /// Takes back the arcs to `to` that have this tag. The ranks stay right.
    pub fn take_back(&mut self, to: Node, tag: usize) {
        self.added.get_mut(&to).into_iter().for_each(|arcs| arcs.retain(|(_, other)| *other != tag));
    }
}
