//! Chooses random faults: their kinds, their settings and their targets.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::{
    Chunks, Damage, DiskFault, Effect, Family, Fault, FaultKind, GeneratorOptions, NetworkFault, Node, Shape, Target,
    Targets,
};
use crate::plan::Plan;

const PAGE_BYTES: u64 = 4096;

pub struct Turn {
    pub kind: FaultKind,
    pub is_at_leader: bool,
}

/// Takes kinds in shuffled rounds, so that a short run meets every kind before it repeats one.
pub struct RandomFaults<'a> {
    plan: &'a Plan,
    options: &'a GeneratorOptions,
    nodes: &'a [Node],
    random: Rng,
    /// What is still to come in this round, last first.
    round: Vec<Turn>,
    rounds: usize,
    made: usize,
    seen: BTreeSet<FaultKind>,
}

impl<'a> RandomFaults<'a> {
    pub fn new(plan: &'a Plan, options: &'a GeneratorOptions, nodes: &'a [Node], random: Rng) -> Self {
        Self { plan, options, nodes, random, round: Vec::new(), rounds: 0, made: 0, seen: BTreeSet::new() }
    }

    /// `None` if there are no kinds.
    pub fn next_turn(&mut self) -> Option<Turn> {
        if self.round.is_empty() {
            self.begin_round();
        }
        self.round.pop()
    }

    /// One that is not aimed at the leader: of a kind that has not come yet, or from this round, or else by chance.
    pub fn turn_among(&mut self, fits: impl Fn(&FaultKind) -> bool) -> Option<Turn> {
        let is_new = |turn: &&Turn| fits(&turn.kind) && !self.seen.contains(&turn.kind);
        // The leader keeps its turn, which a short run may never get to.
        if let Some(turn) = self.round.iter().filter(is_new).find(|turn| turn.is_at_leader) {
            return Some(Turn { kind: turn.kind.clone(), is_at_leader: false });
        }
        if let Some(place) = self.round.iter().rposition(|turn| !turn.is_at_leader && fits(&turn.kind)) {
            return Some(self.round.remove(place));
        }
        let kind = self.random.choice(Vec::from_iter(self.options.kinds.iter().filter(|kind| fits(kind))))?;
        Some(Turn { kind: kind.clone(), is_at_leader: false })
    }

    /// In every other round, what can depose a leader is aimed at it. Partitions, having the most
    /// shapes, come twice, and the one at the leader comes early.
    fn begin_round(&mut self) {
        let has_leader = self.plan.probes.leader().is_some() && self.nodes.len() > 1;
        let aims = has_leader && self.rounds.is_multiple_of(2);
        let mut kinds = self.options.kinds.clone();
        kinds.iter_mut().filter(|kind| **kind == FaultKind::Snapshot).for_each(|kind| *kind = FaultKind::Restore);
        kinds.dedup();
        let deposes = |kind: &FaultKind| matches!(kind, FaultKind::Kill | FaultKind::Pause | FaultKind::Stop);
        self.round = kinds.into_iter().map(|kind| Turn { is_at_leader: aims && deposes(&kind), kind }).collect();
        self.random.shuffle(&mut self.round);
        if self.options.kinds.contains(&FaultKind::Partition) {
            let place = self.round.len().saturating_sub(self.random.usize(..2));
            self.round.insert(place, Turn { kind: FaultKind::Partition, is_at_leader: aims });
        }
        self.rounds += 1;
    }

    /// One fault, or a snapshot and its restore.
    pub fn make(&mut self, turn: &Turn) -> Vec<Fault> {
        self.seen.insert(turn.kind.clone());
        let nodes = self.candidates(turn);
        let chosen = nodes[self.random.usize(..nodes.len())];
        let mut members: Vec<&Node> = nodes.iter().copied().filter(|node| node.group == chosen.group).collect();
        // Damage may never heal, so it always goes to the same minority.
        if turn.kind.family() != Family::Disk {
            self.random.shuffle(&mut members);
        }
        let (effect, size) = (self.effect(&turn.kind, members.len(), turn.is_at_leader), members.len());
        members.truncate(self.how_many(&effect, size));
        // The power goes for a whole room.
        if effect == Effect::PowerLoss && members.len() == size && (size > 1 || self.random.bool()) {
            members = nodes;
        }

        let named = |name: &str| Target::from(name.to_owned());
        let own_target =
            self.plan.faults.custom.get(&turn.kind.to_string()).and_then(|custom| custom.target.as_deref());
        let role = self.plan.probes.leader().filter(|_| turn.is_at_leader && size > 1);
        // Only a replica set is known to have a leader of its own.
        let within_set = chosen.is_in_replica_set.then(|| chosen.group.clone());
        let (target, among) = match (&self.options.target, own_target.or(role)) {
            (Some(target), _) => (target.clone(), None),
            (None, Some(word)) => (Targets::One(named(word)), within_set),
            (None, None) => {
                (Targets::Several(members.iter().map(|node| Target::Named(node.name.clone())).collect()), None)
            }
        };
        // A node may keep no data, and a system may turn a command down.
        let is_optional = matches!(turn.kind.family(), Family::Storage | Family::Custom);
        let fault = Fault { id: Some(self.next_id()), among, is_optional, ..Fault::new(effect, target) };

        let Effect::Disk(DiskFault { damage: Damage::Restore(chunks), .. }) = &fault.effect else { return vec![fault] };
        let snapshot = Effect::Disk(DiskFault { damage: Damage::Snapshot(chunks.clone()), path: None, is_live: true });
        let same_nodes = Targets::One(Target::Named(fault.id.clone().unwrap_or_default()));
        let restore = Fault { id: Some(self.next_id()), ..Fault::new(fault.effect.clone(), same_nodes) };
        vec![Fault { effect: snapshot, ..fault }, restore]
    }

    fn candidates(&self, turn: &Turn) -> Vec<&'a Node> {
        let mut nodes: Vec<&Node> = self.nodes.iter().filter(|node| node.can_take(&turn.kind)).collect();
        if nodes.is_empty() {
            // It was asked for by name, and the injector will say why it cannot be done.
            nodes.extend(self.nodes);
        }
        let wants_set = turn.is_at_leader || turn.kind.family() == Family::Custom;
        if wants_set && nodes.iter().any(|node| node.is_in_replica_set) {
            nodes.retain(|node| node.is_in_replica_set);
        }
        nodes
    }

    fn how_many(&mut self, effect: &Effect, all: usize) -> usize {
        let (minority, majority) = (((all - 1) / 2).max(1), all / 2 + 1);
        match effect {
            Effect::Network(NetworkFault::Partition(Shape::Bridge | Shape::Ring)) => all,
            _ if self.options.helix && effect.kind().takes_range() => all,
            Effect::Disk(_) | Effect::Network(NetworkFault::Partition(_)) => self.random.usize(1..=minority),
            Effect::Custom(_) => 1,
            Effect::PowerLoss => [1, majority, all, all][self.random.usize(..4)],
            _ => [1, 1, 1, minority, majority, all][self.random.usize(..6)],
        }
    }

    /// With random settings.
    pub fn effect(&mut self, kind: &FaultKind, group_size: usize, at_leader: bool) -> Effect {
        const SHAPES: [Shape; 4] = [Shape::Split, Shape::OneWay, Shape::Bridge, Shape::Ring];
        let disk = |damage| Effect::Disk(DiskFault { damage, path: None, is_live: false });
        let (random, milliseconds) = (&mut self.random, Duration::from_millis);
        match kind {
            FaultKind::Partition if at_leader => Effect::Network(NetworkFault::Partition(Shape::Split)),
            FaultKind::Partition => {
                // A bridge and a ring each take a whole group of three or more.
                let usable = if group_size >= 3 && self.options.target.is_none() { 4 } else { 2 };
                Effect::Network(NetworkFault::Partition(SHAPES[random.usize(..usable)]))
            }
            FaultKind::Loss => Effect::Network(NetworkFault::Loss { percent: random.u32(1..=5) * 10 }),
            FaultKind::Congestion => {
                Effect::Network(NetworkFault::Congestion { kilobytes_per_second: 16 << random.u32(..4) })
            }
            FaultKind::Delay => Effect::Network(NetworkFault::Delay {
                by: milliseconds(random.u64(1..=10) * 50),
                jitter: milliseconds(random.u64(..=5) * 10),
            }),
            FaultKind::Kill => Effect::Kill,
            FaultKind::Stop => Effect::Stop,
            FaultKind::Restart => Effect::Restart,
            FaultKind::Pause => Effect::Pause,
            FaultKind::Throttle => Effect::Throttle { percent: random.u32(2..=10) },
            FaultKind::Clock => Effect::Clock { by: milliseconds(1000 << random.u32(..9)), backwards: random.bool() },
            FaultKind::BitFlip => disk(Damage::BitFlip(self.scattered_chunks(kind))),
            FaultKind::CopyChunk => disk(Damage::CopyChunk(self.scattered_chunks(kind))),
            FaultKind::Snapshot | FaultKind::Restore => disk(Damage::Restore(self.placed(kind, Chunks::default()))),
            FaultKind::Truncate => disk(Damage::Truncate { bytes: None, seed: Some(random.u32(..).into()) }),
            FaultKind::Wipe => disk(Damage::Wipe),
            FaultKind::PowerLoss => Effect::PowerLoss,
            FaultKind::DiskStall => Effect::DiskStall,
            FaultKind::Custom(name) => Effect::Custom(name.clone()),
        }
    }

    fn scattered_chunks(&mut self, kind: &FaultKind) -> Chunks {
        let seed = Some(self.random.u32(..).into());
        self.placed(kind, Chunks { chunk: Some(PAGE_BYTES), every: Some(16), seed, ..Chunks::default() })
    }

    /// In one of the topology's zones, if it has any, and as a helix if that was asked for.
    fn placed(&mut self, kind: &FaultKind, mut chunks: Chunks) -> Chunks {
        // A third of a zone, as in a helix of three.
        const EVERY: u64 = 3;
        if let zone @ Some(_) = self.random.choice(self.options.zones_for(kind)) {
            chunks = Chunks { zone, chunk: None, every: Some(EVERY), index: Some(self.random.u64(..EVERY)), ..chunks };
        }
        if self.options.helix {
            let chunk = chunks.zone.is_none().then_some(PAGE_BYTES);
            chunks = Chunks { is_helix: true, chunk, every: None, index: None, ..chunks };
        }
        chunks
    }

    fn next_id(&mut self) -> String {
        self.made += 1;
        format!("f{}", self.made)
    }
}
