//! Finds and names cycles of dependencies. Whether there is a forbidden one is decided in linear
//! time, by components. Only the search for a short one to show is cut off.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::dependencies::{Dependencies, DependencyKind, Edge};
use super::graph::{Arc, Node, components, shortest_path};
use super::groups::Groups;
use crate::check::models::options::Isolation;

/// Transactions only, each edge leading to the next.
pub type Cycle = Vec<Edge>;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// Of write-write edges alone.
    Writes,
    /// With no read-write edge.
    Flow,
    OneAntiDependency,
    /// With no two read-write edges in a row, which is all that snapshot isolation forbids.
    NonAdjacent,
    Any,
}

impl Shape {
    fn forbidden_by(level: Isolation) -> &'static [Self] {
        let all = &[Self::Writes, Self::Flow, Self::OneAntiDependency, Self::NonAdjacent, Self::Any];
        match level {
            Isolation::ReadCommitted => &all[..2],
            Isolation::Snapshot => &all[..4],
            Isolation::Serializable => all,
        }
    }

    fn allows(self, kind: DependencyKind) -> bool {
        match kind {
            DependencyKind::WriteRead => self != Self::Writes,
            DependencyKind::ReadWrite => self != Self::Writes && self != Self::Flow,
            _ => true,
        }
    }

    /// The kind of edge that sets it apart from the shapes before it.
    fn mark(self, precedence: Option<DependencyKind>) -> DependencyKind {
        match self {
            Self::Writes => precedence.unwrap_or(DependencyKind::WriteWrite),
            Self::Flow => DependencyKind::WriteRead,
            _ => DependencyKind::ReadWrite,
        }
    }
}

/// The shortest cycle found of each kind that is forbidden.
pub fn find(dependencies: &Dependencies) -> Vec<(String, Cycle)> {
    let (tangled, nodes) = tangle(dependencies);
    let mut found: Vec<(String, Cycle)> = Vec::new();
    let precedence = tangled.iter().map(|edge| edge.kind).find(|kind| is_precedence(*kind));
    for precedence in [None].into_iter().chain(precedence.map(Some)) {
        for shape in Shape::forbidden_by(dependencies.isolation) {
            keep_shortest(&mut found, search(&tangled, nodes.len(), *shape, precedence, |_| true));
        }
        // A search that was cut off may have missed a plainer cycle that lies within one that was found.
        let readers: rustc_hash::FxHashSet<Node> =
            found.iter().flat_map(|(_, cycle)| cycle).map(|edge| edge.from).collect();
        if dependencies.isolation != Isolation::ReadCommitted && !readers.is_empty() {
            let is_start = |edge: &Edge| readers.contains(&edge.from);
            keep_shortest(&mut found, search(&tangled, nodes.len(), Shape::OneAntiDependency, precedence, is_start));
        }
    }
    for edge in found.iter_mut().flat_map(|(_, cycle)| cycle) {
        (edge.from, edge.to) = (nodes[edge.from as usize], nodes[edge.to as usize]);
    }
    found.sort_by_key(|(_, cycle)| cycle.len());
    found
}

/// The edges that lie on any cycle. Their nodes are numbered anew, by their places in the set.
fn tangle(dependencies: &Dependencies) -> (Vec<Edge>, IndexSet<Node, FxBuildHasher>) {
    let graph = Groups::new(dependencies.nodes, |add| dependencies.each(|edge| add(edge.from, edge.to)));
    let components = components(&graph, |to| *to);
    drop(graph);
    let (mut edges, mut nodes) = (Vec::new(), IndexSet::default());
    dependencies.each(|edge| {
        if components[edge.from as usize] == components[edge.to as usize] {
            let [from, to] = [edge.from, edge.to].map(|node| nodes.insert_full(node).0 as Node);
            edges.push(Edge { from, to, ..edge });
        }
    });
    (edges, nodes)
}

fn is_precedence(kind: DependencyKind) -> bool {
    matches!(kind, DependencyKind::Process | DependencyKind::RealTime)
}

fn keep_shortest(found: &mut Vec<(String, Cycle)>, more: Vec<Cycle>) {
    for cycle in more {
        let name = name(&cycle);
        match found.iter_mut().find(|(known, _)| *known == name) {
            Some((_, best)) if best.len() > cycle.len() => *best = cycle,
            Some(_) => {}
            None => found.push((name, cycle)),
        }
    }
}

fn search(
    edges: &[Edge],
    nodes: usize,
    shape: Shape,
    precedence: Option<DependencyKind>,
    is_start: impl Fn(&Edge) -> bool,
) -> Vec<Cycle> {
    // Each node has a twin, which is entered by a read-write edge and cannot be left by one.
    let has_twins = matches!(shape, Shape::OneAntiDependency | Shape::NonAdjacent);
    let arcs = |(edge, label): (&Edge, u32)| {
        let arc = |from_twin: u32, to_twin: u32| {
            Some(Arc {
                from: 2 * edge.from + from_twin,
                to: 2 * edge.to + to_twin,
                label,
                is_free: edge.kind == DependencyKind::Onward,
            })
        };
        match edge.kind {
            kind if !shape.allows(kind) || (is_precedence(kind) && precedence.is_none()) => [None, None],
            _ if !has_twins => [arc(0, 0), None],
            DependencyKind::ReadWrite => [arc(0, 1), None],
            DependencyKind::Onward => [arc(0, 0), arc(1, 1)],
            _ => [arc(0, 0), arc(1, 0)],
        }
    };
    let graph =
        Groups::new(2 * nodes, |add| edges.iter().zip(0..).flat_map(arcs).flatten().for_each(|arc| add(arc.from, arc)));
    let components = components(&graph, |arc| arc.to);
    let is_in_cycle = |arc: &Arc| components[arc.from as usize] == components[arc.to as usize];
    let kind = |arc: &Arc| edges[arc.label as usize].kind;
    let may_follow =
        |arc: &Arc| is_in_cycle(arc) && (shape != Shape::OneAntiDependency || kind(arc) != DependencyKind::ReadWrite);

    let (mut cycles, mut work) = (Vec::new(), 0);
    for first in graph
        .items
        .iter()
        .filter(|arc| is_in_cycle(arc) && kind(arc) == shape.mark(precedence) && is_start(&edges[arc.label as usize]))
    {
        if work > 4 * graph.items.len() + 1_000_000 {
            break;
        }
        let rest = shortest_path(&graph, (first.to, first.from), may_follow, &mut work);
        cycles.extend(rest.map(|rest| simplify(&[&[*first], &rest[..]].concat(), edges)));
    }
    cycles
}

/// Leaves out the junctions, and the detour of a walk that passes both a transaction and its twin.
fn simplify(walk: &[Arc], edges: &[Edge]) -> Cycle {
    let mut cycle = Cycle::new();
    for edge in walk.iter().map(|arc| edges[arc.label as usize]) {
        match cycle.last_mut() {
            Some(last) if edge.kind == DependencyKind::Onward => last.to = edge.to,
            _ => cycle.push(edge),
        }
    }
    loop {
        let mut arrivals = rustc_hash::FxHashMap::default();
        let repeat = cycle.iter().enumerate().find_map(|(at, edge)| Some((arrivals.insert(edge.to, at)?, at)));
        let Some((first, second)) = repeat else { return cycle };
        // The loop that starts from the twin neither leaves it nor comes back by a read-write edge.
        let inner: Cycle = cycle.drain(first + 1..=second).collect();
        if cycle[first].kind == DependencyKind::ReadWrite {
            cycle = inner;
        }
    }
}

fn name(cycle: &Cycle) -> String {
    let count = |kind| cycle.iter().filter(|edge| edge.kind == kind).count();
    let successors = cycle.iter().cycle().skip(1);
    let has_adjacent = cycle
        .iter()
        .zip(successors)
        .any(|(a, b)| a.kind == DependencyKind::ReadWrite && b.kind == DependencyKind::ReadWrite);
    let name = match (count(DependencyKind::ReadWrite), count(DependencyKind::WriteRead)) {
        (0, 0) => "G0",
        (0, _) => "G1c",
        (1, _) => "G-single",
        _ if has_adjacent => "G2",
        _ => "G-nonadjacent",
    };
    match (count(DependencyKind::RealTime), count(DependencyKind::Process)) {
        (0, 0) => name.into(),
        (0, _) => format!("{name}-process"),
        _ => format!("{name}-realtime"),
    }
}
