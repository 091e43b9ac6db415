//! Makes a schedule from a seed, or one that runs each command once.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;

use super::{
    Chunks, Damage, DiskFault, Drive, EVERYTHING, Effect, Ending, Environment, Family, Fault, FaultKind, NetworkFault,
    Run, Schedule, Shape, Step, Target, Targets, VERSION, Wait,
};
use crate::plan::{Prefix, TestCommand, TimelinePlan};

/// In milliseconds. A lasting fault outlasts the usual election timeouts of up to ten seconds.
const LASTING: RangeInclusive<u64> = 14_000..=20_000;
/// A leader that is cut off loses its writes only once its successor has also given up catching up with it.
const ISOLATION: RangeInclusive<u64> = 25_000..=30_000;
const BRIEF: RangeInclusive<u64> = 3000..=10_000;
const CALM: RangeInclusive<u64> = 2000..=5000;
const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Default)]
pub struct GeneratorOptions {
    pub seed: u64,
    /// For all timelines together.
    pub duration: Duration,
    pub kinds: Vec<FaultKind>,
    /// Aims every fault here.
    pub target: Option<Targets>,
    pub parallel: usize,
    pub environment: Environment,
    pub trace: bool,
    /// For disk faults to choose from, each with the kinds of fault, or `helix`, that it is spared.
    pub zones: Vec<(String, Vec<String>)>,
    /// Damage every member of a group, each in other chunks.
    pub helix: bool,
}

impl GeneratorOptions {
    pub fn zones_for(&self, kind: FaultKind) -> Vec<String> {
        let is_spared =
            |spared: &[String]| spared.iter().any(|word| *word == kind.to_string() || (self.helix && word == "helix"));
        self.zones.iter().filter(|(_, spared)| !is_spared(spared)).map(|(name, _)| name.clone()).collect()
    }
}

/// A service that gets faults. A group is a replica set, or else the services that are alike.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub group: String,
    /// False if it has another's address, or shares its own with a fault-free service.
    pub has_own_address: bool,
    /// False if a fault-free service would have to stop with it.
    pub can_stop: bool,
}

impl Node {
    pub fn new(name: &str, group: &str) -> Self {
        Self { name: name.into(), group: group.into(), has_own_address: true, can_stop: true }
    }

    pub fn can_take(&self, kind: FaultKind) -> bool {
        match (kind.family(), kind) {
            (Family::Network, _) => self.has_own_address,
            (Family::Disk, _) | (_, FaultKind::Kill | FaultKind::Stop | FaultKind::Restart) => self.can_stop,
            _ => true,
        }
    }
}

impl Schedule {
    /// `leader` is the role that is most worth hitting, if roles are known.
    pub fn generate(
        topology: &str,
        options: &GeneratorOptions,
        timelines: &[TimelinePlan],
        nodes: &[Node],
        leader: Option<&str>,
    ) -> Self {
        let share = options.duration.as_millis() as u64 / timelines.len().max(1) as u64;
        let random = Rng::with_seed(options.seed);
        let mut generator = FaultGenerator { options, nodes, leader, random, round: Vec::new(), rounds: 0, faults: 0 };
        let mut steps = Vec::new();
        for timeline in timelines {
            steps.push(Step::Reset(timeline.template.clone()));
            steps.extend(timeline.first.iter().map(run_step));
            let mut commands: Vec<String> = timeline.driven.iter().map(ToString::to_string).collect();
            commands.dedup();
            steps.push(Step::Drive(Drive {
                commands,
                parallel: options.parallel,
                seed: generator.random.u32(..).into(),
            }));
            generator.fill(&mut steps, share);
            let kills = timeline.last.as_ref().is_some_and(|last| last.prefix == Prefix::Eventually);
            steps.push(Step::Finish(if kills { Ending::Kill } else { Ending::Wait }));
            steps.extend(timeline.last.iter().map(run_step));
        }
        if timelines.is_empty() {
            generator.fill(&mut steps, share);
        }
        let (seed, environment, trace) = (options.seed, options.environment.clone(), options.trace);
        Self { version: VERSION, topology: Some(topology.to_owned()), seed, environment, trace, steps }
    }

    /// One timeline without faults. A template's parallel drivers run beside each other, and the rest in turn.
    pub fn each_once(topology: &str, commands: &[TestCommand]) -> Self {
        let are_parallel = |a: &TestCommand, b: &TestCommand| {
            a.template == b.template && a.prefix == Prefix::ParallelDriver && b.prefix == a.prefix
        };
        let steps_for = |together: &[TestCommand]| match together {
            [only] => vec![run_step(only)],
            _ => {
                let commands = together.iter().map(ToString::to_string).collect();
                vec![
                    Step::Drive(Drive { commands, parallel: Drive::default_parallel(), seed: 0 }),
                    Step::Finish(Ending::Wait),
                ]
            }
        };
        let steps = commands.chunk_by(are_parallel).flat_map(steps_for).collect();
        Self { version: VERSION, topology: Some(topology.to_owned()), steps, ..Self::default() }
    }
}

fn run_step(command: &TestCommand) -> Step {
    Step::Run(Run { command: Some(command.to_string()), service: Some(command.service.clone()), ..Run::default() })
}

/// Takes faults in shuffled rounds, so that a short run meets every kind before it repeats one.
struct FaultGenerator<'a> {
    options: &'a GeneratorOptions,
    nodes: &'a [Node],
    leader: Option<&'a str>,
    random: Rng,
    /// The kinds that are still to come in this round, each with whether it is aimed at the leader.
    round: Vec<(FaultKind, bool)>,
    rounds: usize,
    faults: usize,
}

impl FaultGenerator<'_> {
    /// Adds waits of `milliseconds` in all, with faults between them, and heals everything.
    fn fill(&mut self, steps: &mut Vec<Step>, mut milliseconds: u64) {
        let mut wait = |steps: &mut Vec<Step>, wanted: u64| {
            let taken = wanted.min(milliseconds);
            if taken > 0 {
                steps.push(Step::Wait(Wait::Time(Duration::from_millis(taken))));
            }
            milliseconds -= taken;
            milliseconds
        };
        let calm = if self.options.kinds.is_empty() { u64::MAX } else { 2000 };
        let mut lingering = None;
        let mut left = wait(steps, calm);
        while left > 0 {
            let (faults, length) = self.next_faults();
            let is_mild =
                matches!(faults[0].kind(), FaultKind::Loss | FaultKind::Delay | FaultKind::Throttle | FaultKind::Clock);
            let mut ids = Vec::new();
            for fault in faults {
                ids.extend(fault.id.clone());
                steps.push(Step::Inject(Box::new(fault)));
                wait(steps, length);
            }
            // Trouble comes together: a mild fault sometimes lasts through the next one.
            steps.extend(lingering.take().map(Step::Heal));
            lingering = ids.pop_if(|_| is_mild && self.random.bool());
            steps.extend(ids.into_iter().map(Step::Heal));
            left = wait(steps, self.tenths(CALM));
        }
        steps.push(Step::Heal(EVERYTHING.into()));
    }

    /// One fault, or a snapshot and its restore, and how long each lasts.
    fn next_faults(&mut self) -> (Vec<Fault>, u64) {
        if self.round.is_empty() {
            self.begin_round();
        }
        let (kind, at_leader) = self.round.pop().unwrap_or_default();
        let mut nodes: Vec<&Node> = self.nodes.iter().filter(|node| node.can_take(kind)).collect();
        if nodes.is_empty() {
            // It was asked for by name, and the injector will say why it cannot be done.
            nodes.extend(self.nodes);
        }
        let group = &nodes[self.random.usize(..nodes.len())].group;
        let mut members: Vec<Target> =
            nodes.iter().filter(|node| node.group == *group).map(|node| Target::Named(node.name.clone())).collect();
        // Damage may never heal, so it always goes to the same minority.
        if kind.family() != Family::Disk {
            self.random.shuffle(&mut members);
        }

        let effect = self.effect(kind, members.len(), at_leader);
        let (minority, all) = (((members.len() - 1) / 2).max(1), members.len());
        members.truncate(match &effect {
            Effect::Network(NetworkFault::Partition(Shape::Bridge | Shape::Ring)) => all,
            _ if self.options.helix && kind.takes_range() => all,
            Effect::Disk(_) | Effect::Network(NetworkFault::Partition(_)) => self.random.usize(1..=minority),
            _ => [1, 1, minority, all / 2 + 1, all][self.random.usize(..5)],
        });
        let (target, among) = match (&self.options.target, self.leader) {
            (Some(target), _) => (target.clone(), None),
            (None, Some(role)) if at_leader && all > 1 => {
                (Targets::One(Target::Named(role.into())), Some(group.clone()))
            }
            _ => (Targets::Several(members), None),
        };
        let length = self.tenths(match kind {
            FaultKind::Partition if at_leader => ISOLATION,
            FaultKind::Pause | FaultKind::Stop if at_leader => LASTING,
            _ => BRIEF,
        });

        let id = self.next_id();
        let Effect::Disk(DiskFault { damage: Damage::Restore(chunks), .. }) = &effect else {
            return (vec![Fault { id: Some(id), target, among, effect }], length);
        };
        let snapshot = Effect::Disk(DiskFault { damage: Damage::Snapshot(chunks.clone()), path: None, is_live: true });
        let snapshot = Fault { id: Some(id.clone()), target, among, effect: snapshot };
        let restore = Fault { id: Some(self.next_id()), target: Targets::One(Target::Named(id)), among: None, effect };
        (vec![snapshot, restore], length)
    }

    /// In every other round, what can depose a leader is aimed at it. Partitions, having the most
    /// shapes, come twice, and the one at the leader comes early.
    fn begin_round(&mut self) {
        let aims = self.rounds.is_multiple_of(2);
        let kinds =
            self.options.kinds.iter().map(|kind| if *kind == FaultKind::Snapshot { FaultKind::Restore } else { *kind });
        self.round = kinds
            .map(|kind| (kind, aims && matches!(kind, FaultKind::Kill | FaultKind::Pause | FaultKind::Stop)))
            .collect();
        self.round.dedup();
        self.random.shuffle(&mut self.round);
        if self.options.kinds.contains(&FaultKind::Partition) {
            let place = self.round.len().saturating_sub(self.random.usize(..3));
            self.round.insert(place, (FaultKind::Partition, aims));
        }
        self.rounds += 1;
    }

    fn effect(&mut self, kind: FaultKind, group_size: usize, at_leader: bool) -> Effect {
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
        }
    }

    fn scattered_chunks(&mut self, kind: FaultKind) -> Chunks {
        let seed = Some(self.random.u32(..).into());
        self.placed(kind, Chunks { chunk: Some(PAGE_BYTES), every: Some(16), seed, ..Chunks::default() })
    }

    /// In one of the topology's zones, if it has any, and as a helix if that was asked for.
    fn placed(&mut self, kind: FaultKind, mut chunks: Chunks) -> Chunks {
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

    fn tenths(&mut self, milliseconds: RangeInclusive<u64>) -> u64 {
        self.random.u64(milliseconds) / 100 * 100
    }

    fn next_id(&mut self) -> String {
        self.faults += 1;
        format!("f{}", self.faults)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_disk_faults_leave_a_majority_undamaged() {
        let nodes = ["a", "b", "c", "d", "e"].map(|name| Node::new(name, "g"));
        let (duration, kinds) = (Duration::from_secs(600), vec![FaultKind::Wipe, FaultKind::BitFlip]);
        let options = GeneratorOptions { seed: 1, duration, kinds, ..GeneratorOptions::default() };
        let schedule = Schedule::generate("t", &options, &[], &nodes, None);
        let hit: std::collections::HashSet<_> =
            schedule.faults().flat_map(|fault| fault.target.as_slice()).map(Target::word).collect();
        assert_eq!(hit.len(), 2);
    }
}
