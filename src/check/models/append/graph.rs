//! A directed graph, its strongly connected components, and shortest paths.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

pub type Node = u32;

#[derive(Clone, Copy)]
pub struct Arc {
    pub from: Node,
    pub to: Node,
    /// The caller's name for it.
    pub label: u32,
    /// Adds nothing to a path's length.
    pub is_free: bool,
}

pub struct Graph {
    /// Node `n`'s arcs are `arcs[starts[n]..starts[n + 1]]`.
    starts: Vec<u32>,
    pub arcs: Vec<Arc>,
}

impl Graph {
    pub fn new(nodes: usize, arcs: impl Iterator<Item = Arc> + Clone) -> Self {
        let mut starts = vec![0; nodes + 2];
        arcs.clone().for_each(|arc| starts[arc.from as usize + 2] += 1);
        (2..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
        let mut sorted = vec![Arc { from: 0, to: 0, label: 0, is_free: false }; starts[nodes + 1] as usize];
        for arc in arcs {
            let next = &mut starts[arc.from as usize + 1];
            sorted[*next as usize] = arc;
            *next += 1;
        }
        starts.pop();
        Self { starts, arcs: sorted }
    }

    fn arcs_from(&self, node: Node) -> &[Arc] {
        &self.arcs[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    /// A number for each node, equal for those that reach each other. Tarjan's algorithm, without recursion.
    pub fn components(&self) -> Vec<u32> {
        const NONE: u32 = u32::MAX;
        let count = self.starts.len() - 1;
        let (mut order, mut low, mut component) = (vec![NONE; count], vec![0; count], vec![NONE; count]);
        let (mut unassigned, mut path, mut seen) = (Vec::new(), Vec::new(), 0);
        for root in 0..count {
            path.extend((order[root] == NONE).then(|| (root, self.arcs_from(root as Node).iter())));
            while let Some((node, arcs)) = path.last_mut() {
                let node = *node;
                if order[node] == NONE {
                    (order[node], low[node]) = (seen, seen);
                    seen += 1;
                    unassigned.push(node);
                }
                match arcs.next().map(|arc| arc.to as usize) {
                    Some(next) if order[next] == NONE => path.push((next, self.arcs_from(next as Node).iter())),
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
        &self,
        from: Node,
        to: Node,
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
            *work += self.arcs_from(node).len();
            for arc in self.arcs_from(node).iter().filter(|arc| allowed(arc)) {
                if arc.is_free { queue.push_front((arc.to, Some(*arc))) } else { queue.push_back((arc.to, Some(*arc))) }
            }
        }
        None
    }
}
