//! Which transaction must come before which, and why.

use super::graph::Node;
use super::lists::{List, Lists};
use crate::check::history::{Datum, Operation};
use crate::check::models::{Finding, Witness};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DependencyKind {
    WriteWrite,
    WriteRead,
    ReadWrite,
    RealTime,
    /// Out of a junction. Junctions let many transactions precede many others without an edge for each pair.
    Onward,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
    pub kind: DependencyKind,
    /// The list's place, and how many of its elements `from` saw or left.
    pub list: u32,
    pub length: u32,
}

pub struct Dependencies {
    pub edges: Vec<Edge>,
    /// The transactions, and then the junctions.
    pub nodes: usize,
}

impl Dependencies {
    pub fn infer(operations: &[Operation], lists: &Lists, forbids_lost_updates: bool, finding: &mut Finding) -> Self {
        // One that timed out has committed if anyone saw what it appended.
        let mut has_committed: Vec<bool> = operations.iter().map(Operation::is_ok).collect();
        for list in lists.values() {
            list.order.iter().for_each(|element| has_committed[list.appends[element].by as usize] = true);
        }
        let timed_out = operations.iter().zip(&has_committed).filter(|(operation, has)| **has && !operation.is_ok());
        finding.count("timed_out_and_took_effect", timed_out.count());

        let mut graph = Self { edges: Vec::new(), nodes: operations.len() };
        for (number, (key, list)) in lists.iter().enumerate() {
            if let Some(pair) = graph.add_list(number as u32, list, &has_committed).filter(|_| forbids_lost_updates) {
                let [a, b] = pair.map(|node| &operations[node as usize]);
                let both = || {
                    format!(
                        "#{} and #{} read the same state of key {}, and both appended to it.",
                        a.index,
                        b.index,
                        key.brief()
                    )
                };
                finding.report("lost-update", || Witness::new(both(), [a, b]));
            }
        }
        graph
    }

    /// Returns two transactions that both built on the last state that was read, if there are two.
    fn add_list(&mut self, number: u32, list: &List, has_committed: &[bool]) -> Option<[Node; 2]> {
        let writers: Vec<Node> = list.order.iter().map(|element| list.appends[element].by).collect();
        let mut is_read = vec![false; list.appends.len()];
        list.order.iter().filter_map(|element| list.appends.get_index_of(element)).for_each(|at| is_read[at] = true);
        // What committed and was never read comes after all that was.
        let unread = list
            .appends
            .values()
            .zip(is_read)
            .filter(|(append, is_read)| !is_read && has_committed[append.by as usize]);
        let mut latecomers: Vec<Node> = unread.map(|(append, _)| append.by).collect();
        latecomers.sort_unstable();
        latecomers.dedup();

        let junction = self.nodes as Node;
        self.nodes += usize::from(!latecomers.is_empty());
        let mut add = |from, to, kind, length: usize| {
            self.edges.extend((from != to).then_some(Edge { from, to, kind, list: number, length: length as u32 }))
        };
        writers.windows(2).enumerate().for_each(|(at, pair)| add(pair[0], pair[1], DependencyKind::WriteWrite, at + 1));
        for latecomer in &latecomers {
            writers
                .last()
                .into_iter()
                .for_each(|last| add(*last, *latecomer, DependencyKind::WriteWrite, writers.len()));
            add(junction, *latecomer, DependencyKind::Onward, 0);
        }
        let (mut updater, mut rivals) = (None, None);
        for read in &list.reads {
            let length = read.elements.len();
            writers[..length]
                .last()
                .into_iter()
                .for_each(|writer| add(*writer, read.by, DependencyKind::WriteRead, length));
            match writers.get(length) {
                Some(next) => add(read.by, *next, DependencyKind::ReadWrite, length),
                None if latecomers.is_empty() || updater == Some(read.by) => {}
                None if latecomers.binary_search(&read.by).is_err() => {
                    add(read.by, junction, DependencyKind::ReadWrite, length)
                }
                // Through the junction it would precede itself.
                None => match updater {
                    Some(first) => rivals = Some([first, read.by]),
                    None => {
                        updater = Some(read.by);
                        latecomers.iter().for_each(|other| add(read.by, *other, DependencyKind::ReadWrite, length));
                    }
                },
            }
        }
        rivals
    }

    /// A chain of junctions, one for each commit, leads to all that began later.
    pub fn add_real_time(&mut self, operations: &[Operation]) {
        let mut commits: Vec<(usize, Node)> = operations
            .iter()
            .zip(0..)
            .filter(|(operation, _)| operation.is_ok())
            .map(|(operation, node)| (operation.completed, node))
            .collect();
        commits.sort_unstable();
        let (mut commits, mut latest) = (commits.into_iter().peekable(), None);
        let edge = |from, to, kind| Edge { from, to, kind, list: 0, length: 0 };
        for (operation, node) in operations.iter().zip(0..) {
            while let Some((_, committed)) = commits.next_if(|(completed, _)| *completed < operation.invoked) {
                let junction = self.nodes as Node;
                self.nodes += 1;
                self.edges.push(edge(committed, junction, DependencyKind::RealTime));
                self.edges
                    .extend(latest.replace(junction).map(|earlier| edge(earlier, junction, DependencyKind::Onward)));
            }
            self.edges.extend(latest.map(|junction| edge(junction, node, DependencyKind::Onward)));
        }
    }
}

impl Edge {
    /// Its usual abbreviation, and the evidence for it.
    pub fn explain(&self, operations: &[Operation], lists: &Lists) -> (&'static str, String) {
        let [from, to] = [self.from, self.to].map(|node| operations[node as usize].index);
        let Some((key, list)) = lists.get_index(self.list as usize).filter(|_| self.kind != DependencyKind::RealTime)
        else {
            return ("real time", format!("#{from} completed before #{to} began"));
        };
        let (key, (earlier, later)) = (key.brief(), list.order.split_at(self.length as usize));
        let unread = || list.appends.iter().rfind(|(_, append)| append.by == self.to).map(|(element, _)| *element);
        let [last, next] = [earlier.last(), later.first().or_else(unread)]
            .map(|element| element.map(Datum::brief).unwrap_or_default());
        match self.kind {
            DependencyKind::WriteWrite => {
                ("ww", format!("#{from} appended {last} to key {key}, and #{to} appended {next} after it"))
            }
            DependencyKind::WriteRead => ("wr", format!("#{from} appended {last} to key {key}, and #{to} read it")),
            _ => ("rw", format!("#{from} read key {key} without {next}, which #{to} appended")),
        }
    }
}
