//! Makes a schedule from a seed.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;

use super::{
    Drive, EVERYTHING, Ending, Environment, Family, Fault, Kind, Run, Schedule, Shape, Step, Target, VERSION, Wait,
};
use crate::duration::Period;
use crate::rehearsal::composer::{self, Prefix, TestCommand};

/// In milliseconds. A lasting fault outlasts the usual election timeouts of up to ten seconds.
const LASTING: RangeInclusive<u64> = 14_000..=20_000;
/// A leader that is cut off loses its writes only once its successor has also given up catching up with it.
const ISOLATION: RangeInclusive<u64> = 25_000..=30_000;
const BRIEF: RangeInclusive<u64> = 3000..=10_000;
const CALM: RangeInclusive<u64> = 2000..=5000;

#[derive(Clone, Default)]
pub struct Wishes {
    pub seed: u64,
    /// For all timelines together.
    pub duration: Duration,
    pub kinds: Vec<Kind>,
    /// Aims every fault here.
    pub target: Option<Target>,
    pub parallel: usize,
    pub environment: Environment,
    pub trace: bool,
    /// For disk faults to choose from, each with the kinds of fault, or `helix`, that it is spared.
    pub zones: Vec<(String, Vec<String>)>,
    /// Damage every member of a group, each in other chunks.
    pub helix: bool,
}

impl Wishes {
    pub fn zones_for(&self, kind: Kind) -> Vec<String> {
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
}

impl Schedule {
    /// `leader` is the role that is most worth hitting, if roles are known.
    pub fn generate(
        topology: &str,
        wishes: &Wishes,
        commands: &[TestCommand],
        nodes: &[Node],
        leader: Option<&str>,
    ) -> Self {
        let casts = composer::casts(commands);
        let share = wishes.duration.as_millis() as u64 / casts.len().max(1) as u64;
        let mut dealer = Dealer {
            wishes,
            nodes,
            leader,
            random: Rng::with_seed(wishes.seed),
            deck: Vec::new(),
            rounds: 0,
            dealt: 0,
        };
        let run = |command: &TestCommand| {
            Step::Run(Run {
                command: Some(command.to_string()),
                service: Some(command.service.clone()),
                ..Run::default()
            })
        };

        let mut steps = Vec::new();
        for cast in &casts {
            steps.push(Step::Reset(cast.template.clone()));
            steps.extend(cast.first.iter().map(run));
            let mut commands: Vec<String> = cast.driven.iter().map(ToString::to_string).collect();
            commands.dedup();
            steps.push(Step::Drive(Drive { commands, parallel: wishes.parallel, seed: dealer.random.u32(..).into() }));
            dealer.fill(&mut steps, share);
            let kills = cast.last.as_ref().is_some_and(|last| last.prefix == Prefix::Eventually);
            steps.push(Step::Finish(if kills { Ending::Kill } else { Ending::Wait }));
            steps.extend(cast.last.iter().map(run));
        }
        if casts.is_empty() {
            dealer.fill(&mut steps, share);
        }
        Self {
            version: VERSION,
            topology: Some(topology.to_owned()),
            seed: wishes.seed,
            environment: wishes.environment.clone(),
            trace: wishes.trace,
            steps,
        }
    }
}

/// Deals faults from a shuffled deck, so that a short run meets every kind before it repeats one.
struct Dealer<'a> {
    wishes: &'a Wishes,
    nodes: &'a [Node],
    leader: Option<&'a str>,
    random: Rng,
    /// Each kind, and whether it is aimed at the leader.
    deck: Vec<(Kind, bool)>,
    rounds: usize,
    dealt: usize,
}

impl Dealer<'_> {
    /// Adds waits of `milliseconds` in all, with faults between them, and heals everything.
    fn fill(&mut self, steps: &mut Vec<Step>, mut milliseconds: u64) {
        let mut wait = |steps: &mut Vec<Step>, wanted: u64| {
            let taken = wanted.min(milliseconds);
            steps.extend(
                (taken > 0)
                    .then(|| Step::Wait(Wait { time: Some(Period(Duration::from_millis(taken))), ..Wait::default() })),
            );
            milliseconds -= taken;
            milliseconds
        };
        let calm = if self.wishes.kinds.is_empty() { u64::MAX } else { 2000 };
        let mut lingering = None;
        let mut left = wait(steps, calm);
        while left > 0 {
            let (faults, length) = self.deal();
            let (is_mild, mut ids) =
                (matches!(faults[0].fault, Kind::Loss | Kind::Delay | Kind::Throttle | Kind::Clock), Vec::new());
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
    fn deal(&mut self) -> (Vec<Fault>, u64) {
        if self.deck.is_empty() {
            self.shuffle();
        }
        let (kind, at_leader) = self.deck.pop().unwrap_or_default();
        let group = &self.nodes[self.random.usize(..self.nodes.len())].group;
        let mut members: Vec<String> =
            self.nodes.iter().filter(|node| node.group == *group).map(|node| node.name.clone()).collect();
        // Damage may never heal, so it always goes to the same minority.
        if kind.family() != Family::Disk {
            self.random.shuffle(&mut members);
        }

        let mut fault = self.settings(kind, members.len(), at_leader);
        let (minority, all) = (((members.len() - 1) / 2).max(1), members.len());
        let size = match (kind.family(), fault.shape) {
            (_, Some(Shape::Bridge | Shape::Ring)) => all,
            _ if fault.helix.is_some() => all,
            (Family::Disk, _) | (_, Some(_)) => self.random.usize(1..=minority),
            _ => [1, 1, minority, all / 2 + 1, all][self.random.usize(..5)],
        };
        members.truncate(size);
        (fault.target, fault.among) = match (&self.wishes.target, self.leader) {
            (Some(target), _) => (target.clone(), None),
            (None, Some(role)) if at_leader && all > 1 => (Target::One(role.to_owned()), Some(group.clone())),
            _ => (Target::Several(members), None),
        };

        let length = self.tenths(match kind {
            Kind::Partition if at_leader => ISOLATION,
            Kind::Pause | Kind::Stop if at_leader => LASTING,
            _ => BRIEF,
        });
        if kind == Kind::Restore {
            let snapshot = Fault { id: Some(self.next_id()), fault: Kind::Snapshot, live: Some(true), ..fault.clone() };
            fault = Fault {
                id: Some(self.next_id()),
                target: Target::One(snapshot.id.clone().unwrap_or_default()),
                among: None,
                ..fault
            };
            return (vec![snapshot, fault], length);
        }
        (vec![Fault { id: Some(self.next_id()), ..fault }], length)
    }

    /// In every other round, what can depose a leader is aimed at it. Partitions, having the most
    /// shapes, come twice, and the one at the leader comes early.
    fn shuffle(&mut self) {
        let aims = self.rounds.is_multiple_of(2);
        let kinds = self.wishes.kinds.iter().map(|kind| if *kind == Kind::Snapshot { Kind::Restore } else { *kind });
        self.deck = kinds.map(|kind| (kind, aims && matches!(kind, Kind::Kill | Kind::Pause | Kind::Stop))).collect();
        self.deck.dedup();
        self.random.shuffle(&mut self.deck);
        if self.wishes.kinds.contains(&Kind::Partition) {
            let place = self.deck.len().saturating_sub(self.random.usize(..3));
            self.deck.insert(place, (Kind::Partition, aims));
        }
        self.rounds += 1;
    }

    fn settings(&mut self, kind: Kind, group_size: usize, at_leader: bool) -> Fault {
        let mut fault = Fault { fault: kind, ..Fault::default() };
        let milliseconds = |count| Some(Period(Duration::from_millis(count)));
        let is_free = group_size >= 3 && self.wishes.target.is_none();
        let random = &mut self.random;
        match kind {
            Kind::Partition if at_leader => fault.shape = Some(Shape::Split),
            Kind::Partition => {
                fault.shape = random.choice(
                    [Shape::Split, Shape::OneWay, Shape::Bridge, Shape::Ring].into_iter().take(if is_free {
                        4
                    } else {
                        2
                    }),
                )
            }
            Kind::Loss => fault.percent = Some(random.u32(1..=5) * 10),
            Kind::Throttle => fault.percent = Some(random.u32(2..=10)),
            Kind::Congestion => fault.kilobytes_per_second = Some(16 << random.u32(..4)),
            Kind::Delay => {
                (fault.by, fault.jitter) = (milliseconds(random.u64(1..=10) * 50), milliseconds(random.u64(..=5) * 10))
            }
            Kind::Clock => (fault.by, fault.backwards) = (milliseconds(1000 << random.u32(..9)), Some(random.bool())),
            Kind::BitFlip | Kind::CopyChunk => {
                (fault.chunk, fault.every, fault.seed) = (Some(4096), Some(16), Some(random.u32(..).into()))
            }
            Kind::Truncate => fault.seed = Some(random.u32(..).into()),
            _ => {}
        }
        if kind.takes_range() {
            self.place(&mut fault);
        }
        fault
    }

    fn place(&mut self, fault: &mut Fault) {
        // A third of a zone, as in a helix of three.
        const EVERY: u64 = 3;
        fault.zone = self.random.choice(self.wishes.zones_for(fault.fault));
        if fault.zone.is_some() {
            (fault.chunk, fault.every, fault.index) = (None, Some(EVERY), Some(self.random.u64(..EVERY)));
        }
        if self.wishes.helix {
            (fault.helix, fault.every, fault.index) = (Some(true), None, None);
            fault.chunk = fault.zone.is_none().then_some(4096);
        }
    }

    fn tenths(&mut self, milliseconds: RangeInclusive<u64>) -> u64 {
        self.random.u64(milliseconds) / 100 * 100
    }

    fn next_id(&mut self) -> String {
        self.dealt += 1;
        format!("f{}", self.dealt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_disk_faults_leave_a_majority_undamaged() {
        let nodes = ["a", "b", "c", "d", "e"].map(|name| Node { name: name.into(), group: "g".into() });
        let (duration, kinds) = (Duration::from_secs(600), vec![Kind::Wipe, Kind::BitFlip]);
        let wishes = Wishes { seed: 1, duration, kinds, ..Wishes::default() };
        let schedule = Schedule::generate("t", &wishes, &[], &nodes, None);
        let hit: std::collections::HashSet<_> = schedule.faults().flat_map(|fault| fault.target.names()).collect();
        assert_eq!(hit.len(), 2);
    }
}
