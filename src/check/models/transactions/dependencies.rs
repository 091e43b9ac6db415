//! Which transaction must come before which, and why. The edges are worked out whenever they are needed, since
//! there are several for each step.

use rustc_hash::FxHashMap;

use super::graph::Node;
use super::versions::{Read, Versions};
use crate::check::history::{History, Operation};
use crate::check::models::options::{Isolation, Precedence};
use crate::check::models::{Model, moment_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DependencyKind {
    WriteWrite,
    WriteRead,
    ReadWrite,
    Process,
    RealTime,
    /// Out of a junction. Junctions let many transactions precede many others without an edge for each pair.
    Onward,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
    pub kind: DependencyKind,
    /// The one that `from` wrote or read.
    pub version: u32,
}

/// A run of versions whose place among its key's others is not known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub first_writer: Node,
    /// The junction after its last version's writer and readers.
    pub end: Node,
    pub is_read: bool,
}

pub struct Dependencies<'a> {
    pub operations: &'a [Operation],
    versions: &'a Versions,
    pub isolation: Isolation,
    precedence: Precedence,
    /// For a version that ends a run: the junction after it, if its key has other runs.
    ends: Vec<Option<Node>>,
    /// Each key's runs but the first.
    pub unordered: Vec<Vec<Run>>,
    /// The acknowledged transactions by when they completed. In real time, each has a junction.
    commits: Vec<(usize, Node)>,
    supposed: Vec<Edge>,
    /// The transactions, and then the junctions.
    pub nodes: usize,
}

impl<'a> Dependencies<'a> {
    pub fn new(
        operations: &'a [Operation],
        versions: &'a Versions,
        isolation: Isolation,
        precedence: Precedence,
    ) -> Self {
        let acknowledged =
            operations.iter().zip(0..).filter(|(it, _)| it.is_ok() && precedence == Precedence::RealTime);
        let mut commits: Vec<_> = acknowledged.map(|(operation, node)| (operation.completed, node)).collect();
        commits.sort();

        let (mut ends, mut is_read) = (vec![None; versions.all.len()], vec![false; versions.all.len()]);
        versions.reads.iter().for_each(|read| is_read[read.version as usize] = true);
        let (mut unordered, mut nodes) = (Vec::new(), operations.len() + commits.len());
        for key in versions.keys() {
            let mut runs = Vec::new();
            for run in versions.runs(key).filter(|run| *run != versions.of_key(key)) {
                let (end, is_read) = (nodes as Node, is_read[run.clone()].contains(&true));
                (ends[run.end - 1], nodes) = (Some(end), nodes + 1);
                runs.extend(versions.writer(run.start).map(|first_writer| Run { first_writer, end, is_read }));
            }
            unordered.push(runs);
        }
        Self { operations, versions, isolation, precedence, ends, unordered, commits, supposed: Vec::new(), nodes }
    }

    /// The same at each stronger precedence, the strongest first.
    pub fn strengthened(&self) -> impl Iterator<Item = Self> {
        let stronger = [Precedence::RealTime, Precedence::Session].into_iter().take_while(|it| *it != self.precedence);
        stronger.map(|precedence| Self::new(self.operations, self.versions, self.isolation, precedence))
    }

    /// Puts each pair of runs in the order that their first writers ended.
    pub fn suppose(&mut self, pairs: &[[Run; 2]]) {
        for mut pair in pairs.iter().copied() {
            pair.sort_by_key(|run| moment_of(&self.operations[run.first_writer as usize]));
            self.supposed.push(pair[0].before(pair[1]));
        }
    }

    pub fn each(&self, mut take: impl FnMut(Edge)) {
        self.supposed.iter().copied().for_each(&mut take);
        let mut add = |from, to, kind, version: usize| {
            if from != to && (kind != DependencyKind::ReadWrite || self.isolation != Isolation::ReadCommitted) {
                take(Edge { from, to, kind, version: version as u32 });
            }
        };
        self.each_of_writes(&mut add);
        self.each_of_reads(&mut add);
        match self.precedence {
            Precedence::None => {}
            Precedence::Session => self.each_of_sessions(&mut add),
            Precedence::RealTime => self.each_of_real_time(&mut add),
        }
    }

    /// The next version's writer, or else the junction.
    fn after(&self, version: usize) -> Option<Node> {
        self.versions.next(version).map_or(self.ends[version], |next| self.versions.writer(next))
    }

    fn each_of_writes(&self, add: &mut impl FnMut(Node, Node, DependencyKind, usize)) {
        for version in 0..self.versions.all.len() {
            if let Some((writer, next)) = self.versions.writer(version).zip(self.after(version)) {
                add(writer, next, DependencyKind::WriteWrite, version);
            }
        }
        for (key, runs) in self.versions.keys().zip(&self.unordered).filter(|(_, runs)| !runs.is_empty()) {
            let first_end = self.versions.of_key(key).find_map(|version| self.ends[version]).unwrap_or_default();
            runs.iter().for_each(|run| add(first_end, run.first_writer, DependencyKind::Onward, 0));
        }
    }

    fn each_of_reads(&self, add: &mut impl FnMut(Node, Node, DependencyKind, usize)) {
        let mut updaters = FxHashMap::default();
        for Read { by, version, is_before_own_run } in &self.versions.reads {
            let (by, version) = (*by, *version as usize);
            self.versions
                .writer(version)
                .into_iter()
                .for_each(|writer| add(writer, by, DependencyKind::WriteRead, version));
            let mut precedes = |later| add(by, later, DependencyKind::ReadWrite, version);
            // Through the junction it would precede itself.
            match is_before_own_run.then(|| updaters.insert(version, by)) {
                None => self.after(version).into_iter().for_each(precedes),
                Some(Some(rival)) => precedes(rival),
                Some(None) => {
                    let runs = &self.unordered[self.versions.all[version].key as usize];
                    runs.iter().for_each(|run| precedes(run.first_writer));
                }
            }
        }
    }

    fn each_of_sessions(&self, add: &mut impl FnMut(Node, Node, DependencyKind, usize)) {
        let mut latest = FxHashMap::default();
        for (operation, node) in self.operations.iter().zip(0..) {
            latest
                .get(&operation.process)
                .into_iter()
                .for_each(|earlier| add(*earlier, node, DependencyKind::Process, 0));
            latest.extend(operation.is_ok().then_some((&operation.process, node)));
        }
    }

    /// A chain of junctions, one for each commit, leads to all that began later.
    fn each_of_real_time(&self, add: &mut impl FnMut(Node, Node, DependencyKind, usize)) {
        let (mut commits, mut latest) = (self.commits.iter().zip(self.operations.len() as Node..).peekable(), None);
        for (operation, node) in self.operations.iter().zip(0..) {
            while let Some(((_, committed), junction)) = commits.next_if(|((at, _), _)| *at < operation.invoked) {
                add(*committed, junction, DependencyKind::RealTime, 0);
                latest
                    .replace(junction)
                    .into_iter()
                    .for_each(|earlier| add(earlier, junction, DependencyKind::Onward, 0));
            }
            latest.into_iter().for_each(|junction| add(junction, node, DependencyKind::Onward, 0));
        }
    }

    /// The usual abbreviation of an edge between transactions, and the evidence for it.
    pub fn explain(&self, edge: &Edge, history: &History, model: Model) -> (&'static str, String) {
        let [from, to] = [edge.from, edge.to].map(|node| self.operations[node as usize].index);
        match edge.kind {
            DependencyKind::RealTime => return ("real time", format!("#{from} completed before #{to} began")),
            DependencyKind::Process => return ("process", format!("one process ran #{from}, and then #{to}")),
            _ => {}
        }
        let (versions, version) = (self.versions, edge.version as usize);
        let key = versions.all[version].key;
        let starts_its_run =
            |other: &usize| versions.all[*other].starts_a_run && versions.writer(*other) == Some(edge.to);
        let next = versions.next(version).or_else(|| versions.of_key(key).find(starts_its_run));
        let [last, next] = [Some(version), next].map(|version| {
            let write = version.and_then(|version| versions.all[version].write);
            write.map_or("its initial value".into(), |(_, value)| history.steps.datum(value).brief())
        });
        let key = history.steps.keys[key as usize].brief();
        let wrote = if model == Model::ListAppend { "appended" } else { "wrote" };
        match edge.kind {
            DependencyKind::WriteWrite => {
                ("ww", format!("#{from} {wrote} {last} to key {key}, and #{to} {wrote} {next} after it"))
            }
            DependencyKind::WriteRead => ("wr", format!("#{from} {wrote} {last} to key {key}, and #{to} read it")),
            _ if model == Model::ListAppend => {
                ("rw", format!("#{from} read key {key} without {next}, which #{to} appended"))
            }
            _ => ("rw", format!("#{from} read key {key} as {last}, and #{to} wrote {next} after that")),
        }
    }
}

impl Run {
    pub fn before(self, later: Self) -> Edge {
        Edge { from: self.end, to: later.first_writer, kind: DependencyKind::Onward, version: 0 }
    }
}
