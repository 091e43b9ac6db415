//! Finds and names cycles of dependencies. Whether there is a forbidden one is decided in linear
//! time, by components. Only the search for a short one to show is cut off.

use super::dependencies::{Dependencies, DependencyKind, Edge};
use super::graph::{Arc, Graph, Node};
use crate::check::models::Consistency;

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
    fn forbidden_by(level: Consistency) -> &'static [Self] {
        let all = &[Self::Writes, Self::Flow, Self::OneAntiDependency, Self::NonAdjacent, Self::Any];
        match level {
            Consistency::ReadCommitted => &all[..2],
            Consistency::SnapshotIsolation => &all[..4],
            _ => all,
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
    fn mark(self, in_real_time: bool) -> DependencyKind {
        match self {
            Self::Writes if in_real_time => DependencyKind::RealTime,
            Self::Writes => DependencyKind::WriteWrite,
            Self::Flow => DependencyKind::WriteRead,
            _ => DependencyKind::ReadWrite,
        }
    }
}

/// The shortest cycle found of each kind that `level` forbids.
pub fn find(dependencies: &Dependencies, level: Consistency) -> Vec<(String, Cycle)> {
    let Dependencies { edges, nodes } = dependencies;
    let arcs = edges.iter().map(|edge| Arc { from: edge.from, to: edge.to, label: 0, is_free: false });
    let components = Graph::new(*nodes, arcs).components();
    let tangled: Vec<Edge> =
        edges.iter().filter(|edge| components[edge.from as usize] == components[edge.to as usize]).copied().collect();

    let mut found: Vec<(String, Cycle)> = Vec::new();
    let has_real_time = tangled.iter().any(|edge| edge.kind == DependencyKind::RealTime);
    for in_real_time in [false, true].into_iter().filter(|wanted| !tangled.is_empty() && (has_real_time || !wanted)) {
        for shape in Shape::forbidden_by(level) {
            keep_shortest(&mut found, search(&tangled, *nodes, *shape, in_real_time, |_| true));
        }
        // A search that was cut off may have missed a plainer cycle that lies within one that was found.
        let readers: rustc_hash::FxHashSet<Node> =
            found.iter().flat_map(|(_, cycle)| cycle).map(|edge| edge.from).collect();
        if level != Consistency::ReadCommitted && !readers.is_empty() {
            let is_start = |edge: &Edge| readers.contains(&edge.from);
            keep_shortest(&mut found, search(&tangled, *nodes, Shape::OneAntiDependency, in_real_time, is_start));
        }
    }
    found.sort_by_key(|(_, cycle)| cycle.len());
    found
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
    in_real_time: bool,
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
            kind if !shape.allows(kind) || (kind == DependencyKind::RealTime && !in_real_time) => [None, None],
            _ if !has_twins => [arc(0, 0), None],
            DependencyKind::ReadWrite => [arc(0, 1), None],
            DependencyKind::Onward => [arc(0, 0), arc(1, 1)],
            _ => [arc(0, 0), arc(1, 0)],
        }
    };
    let graph = Graph::new(2 * nodes, edges.iter().zip(0..).flat_map(arcs).flatten());
    let components = graph.components();
    let is_in_cycle = |arc: &Arc| components[arc.from as usize] == components[arc.to as usize];
    let kind = |arc: &Arc| edges[arc.label as usize].kind;
    let may_follow =
        |arc: &Arc| is_in_cycle(arc) && (shape != Shape::OneAntiDependency || kind(arc) != DependencyKind::ReadWrite);

    let (mut cycles, mut work) = (Vec::new(), 0);
    for first in graph
        .arcs
        .iter()
        .filter(|arc| is_in_cycle(arc) && kind(arc) == shape.mark(in_real_time) && is_start(&edges[arc.label as usize]))
    {
        if work > 4 * graph.arcs.len() + 1_000_000 {
            break;
        }
        let rest = graph.shortest_path(first.to, first.from, may_follow, &mut work);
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
    format!("{name}{}", if count(DependencyKind::RealTime) > 0 { "-realtime" } else { "" })
}
