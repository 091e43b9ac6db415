//! Strongly connected components and shortest paths of a directed graph, given as each node's arcs.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::groups::Groups;

pub type Node = u32;

#[derive(Clone, Copy, Default)]
pub struct Arc {
    pub from: Node,
    pub to: Node,
    /// The caller's name for it.
    pub label: u32,
    /// Adds nothing to a path's length.
    pub is_free: bool,
}

/// A number for each node, equal for those that reach each other. Tarjan's algorithm, without recursion.
pub fn components<T: Copy + Default>(graph: &Groups<T>, target: impl Fn(&T) -> Node) -> Vec<u32> {
    const NONE: u32 = u32::MAX;
    let count = graph.count();
    let (mut order, mut low, mut component) = (vec![NONE; count], vec![0; count], vec![NONE; count]);
    let (mut unassigned, mut path, mut seen) = (Vec::new(), Vec::new(), 0);
    // Most arcs lead to later nodes, so this keeps the path short.
    for root in (0..count).rev() {
        path.extend((order[root] == NONE).then(|| (root, graph.get(root as Node).iter())));
        while let Some((node, arcs)) = path.last_mut() {
            let node = *node;
            if order[node] == NONE {
                (order[node], low[node]) = (seen, seen);
                seen += 1;
                unassigned.push(node);
            }
            match arcs.next().map(|arc| target(arc) as usize) {
                Some(next) if order[next] == NONE => path.push((next, graph.get(next as Node).iter())),
                Some(next) if component[next] == NONE => low[node] = low[node].min(order[next]),
                Some(_) => {}
                None => {
                    path.pop();
                    path.last().into_iter().for_each(|(parent, _)| low[*parent] = low[*parent].min(low[node]));
                    while let Some(member) =
                        unassigned.pop_if(|member| low[node] == order[node] && order[*member] >= order[node])
                    {
                        component[member] = order[node];
                    }
                }
            }
        }
    }
    component
}

/// Over the arcs that are `allowed`. Adds the number of arcs that it looked at to `work`.
pub fn shortest_path(
    graph: &Groups<Arc>,
    (from, to): (Node, Node),
    allowed: impl Fn(&Arc) -> bool,
    work: &mut usize,
) -> Option<Vec<Arc>> {
    let mut reached_by: FxHashMap<Node, Option<Arc>> = FxHashMap::default();
    let mut queue = VecDeque::from([(from, None)]);
    while let Some((node, by)) = queue.pop_front() {
        if reached_by.contains_key(&node) {
            continue;
        }
        reached_by.insert(node, by);
        if node == to {
            let mut path: Vec<Arc> = std::iter::successors(by, |arc| reached_by[&arc.from]).collect();
            path.reverse();
            return Some(path);
        }
        *work += graph.get(node).len();
        for arc in graph.get(node).iter().filter(|arc| allowed(arc)) {
            if arc.is_free { queue.push_front((arc.to, Some(*arc))) } else { queue.push_back((arc.to, Some(*arc))) }
        }
    }
    None
}
