//! Makes a schedule from a seed, or one that runs each command once.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;

use super::random_faults::{RandomFaults, Turn};
use super::{Drive, Ending, Environment, Family, Fault, FaultKind, Pace, Run, Schedule, Step, Targets, VERSION, Wait};
use crate::plan::{Plan, Prefix, TestCommand, TimelinePlan};

/// In percent of the recovery time.
const BRIEF: RangeInclusive<u64> = 30..=100;
const LASTING: RangeInclusive<u64> = 140..=200;
/// A leader that is cut off loses its writes only once its successor has also given up catching up with it.
const ISOLATION: RangeInclusive<u64> = 230..=280;
const FAILOVER: u64 = 125;
const REST: RangeInclusive<u64> = 50..=90;
/// In milliseconds. Commands need a moment to start.
const FIRST_FAULT_AT: u64 = 2000;
const SHORTEST_FAULT: u64 = 100;

#[derive(Clone, Default)]
pub struct GeneratorOptions {
    pub seed: u64,
    /// For all timelines together.
    pub duration: Duration,
    pub pace: Pace,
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
    pub fn zones_for(&self, kind: &FaultKind) -> Vec<String> {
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
    /// Whether its group has a leader of its own.
    pub is_in_replica_set: bool,
    /// False if it has another's address, or shares its own with a fault-free service.
    pub has_own_address: bool,
    /// False if a fault-free service would have to stop with it.
    pub can_stop: bool,
}

impl Node {
    pub fn new(name: &str, group: &str) -> Self {
        Self { name: name.into(), group: group.into(), is_in_replica_set: false, has_own_address: true, can_stop: true }
    }

    pub fn can_take(&self, kind: &FaultKind) -> bool {
        match (kind.family(), kind) {
            (Family::Network, _) => self.has_own_address,
            (Family::Disk, _) | (_, FaultKind::Kill | FaultKind::Stop | FaultKind::Restart | FaultKind::PowerLoss) => {
                self.can_stop
            }
            _ => true,
        }
    }
}

impl FaultKind {
    pub fn has_targets_among(&self, nodes: &[Node]) -> bool {
        let fewest = if self.family() == Family::Network { 2 } else { 1 };
        nodes.iter().filter(|node| node.can_take(self)).count() >= fewest
    }
}

/// A timeline's steps before its faults, and after them.
#[derive(Clone, Default)]
pub struct Frame {
    pub opening: Vec<Step>,
    pub closing: Vec<Step>,
}

impl Frame {
    pub fn of(timeline: &TimelinePlan, parallel: usize, seed: u64) -> Self {
        let mut commands: Vec<String> = timeline.driven.iter().map(ToString::to_string).collect();
        commands.dedup();
        let mut opening = vec![Step::Reset(timeline.template.clone())];
        opening.extend(timeline.first.iter().map(run_step));
        opening.push(Step::Drive(Drive { commands, parallel, seed }));
        let kills = timeline.last.as_ref().is_some_and(|last| last.prefix == Prefix::Eventually);
        let mut closing = vec![Step::Finish(if kills { Ending::Kill } else { Ending::Wait })];
        closing.extend(timeline.last.iter().map(run_step));
        Self { opening, closing }
    }

    /// The commands of a written timeline, without its faults and what it expects of them. `None` if it drives none.
    pub fn within(steps: &[Step]) -> Option<Self> {
        let drive = steps.iter().position(|step| matches!(step, Step::Drive(_)))?;
        let finish =
            steps[drive..].iter().position(|step| matches!(step, Step::Finish(_))).map_or(steps.len(), |at| drive + at);
        let commands = |steps: &[Step]| {
            let is_command =
                |step: &&Step| matches!(step, Step::Reset(_) | Step::Run(_) | Step::Drive(_) | Step::Finish(_));
            steps.iter().filter(is_command).cloned().collect()
        };
        Some(Self { opening: commands(&steps[..=drive]), closing: commands(&steps[finish..]) })
    }
}

impl Schedule {
    pub fn generate(plan: &Plan, options: &GeneratorOptions, timelines: &[TimelinePlan], nodes: &[Node]) -> Self {
        let share = options.duration.as_millis() as u64 / timelines.len().max(1) as u64;
        let mut random = Rng::with_seed(options.seed);
        let faults = RandomFaults::new(plan, options, nodes, random.fork());
        let mut generator = Generator { options, faults, random };
        let mut steps = Vec::new();
        for timeline in timelines {
            let Frame { opening, closing } = Frame::of(timeline, options.parallel, generator.random.u32(..).into());
            steps.extend(opening);
            generator.fill(&mut steps, share);
            steps.extend(closing);
        }
        if timelines.is_empty() {
            generator.fill(&mut steps, share);
        }
        Self::of_steps(plan, options, steps)
    }

    pub fn of_steps(plan: &Plan, options: &GeneratorOptions, steps: Vec<Step>) -> Self {
        let (seed, environment, trace) = (options.seed, options.environment.clone(), options.trace);
        Self { version: VERSION, topology: Some(plan.name.clone()), seed, environment, trace, steps }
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

/// Lays faults out in episodes: one fault, others on top of it, and then a rest. Times are in milliseconds.
struct Generator<'a> {
    options: &'a GeneratorOptions,
    faults: RandomFaults<'a>,
    random: Rng,
}

/// A timeline's faults so far.
#[derive(Default)]
struct Timetable {
    steps: Vec<(u64, Step)>,
    faults: u64,
}

impl Timetable {
    fn add(&mut self, fault: Fault, start: u64, end: u64) {
        let heal = fault.id.clone().map(|id| (end, Step::Heal(id)));
        self.steps.push((start, Step::Inject(Box::new(fault))));
        self.steps.extend(heal);
        self.faults += 1;
    }
}

impl Generator<'_> {
    /// Adds waits of `length` in all, with faults between them, and heals everything.
    fn fill(&mut self, steps: &mut Vec<Step>, length: u64) {
        let (first, interval) = (FIRST_FAULT_AT.min(length / 4), self.options.pace.interval_milliseconds());
        let (mut table, mut now) = (Timetable::default(), first);
        while now < length
            && let Some(turn) = self.faults.next_turn()
        {
            let (each, rest) = (self.length_of(&turn), self.draw(REST));
            let faults = self.faults.make(&turn);
            // A snapshot is followed by its restore.
            let each = if faults.len() > 1 { each.min((length - now) / 2) } else { each };
            let end = now + each * faults.len() as u64;
            for (position, fault) in (0..).zip(faults) {
                table.add(fault, now + position * each, end);
            }
            let due = ((end + rest).min(length) - first).div_ceil(interval);
            self.overlap(&turn, now..end.min(length), due.saturating_sub(table.faults), &mut table);
            now = (end + rest).max(first + table.faults * interval);
        }

        table.steps.retain(|(time, _)| *time < length);
        table.steps.sort_by_key(|(time, _)| *time);
        let mut waited = 0;
        for (time, step) in table.steps.into_iter().chain([(length, Step::heal_all())]) {
            steps.extend((time > waited).then(|| Step::Wait(Wait::Time(Duration::from_millis(time - waited)))));
            steps.push(step);
            waited = time;
        }
    }

    /// Spreads up to `wanted` short faults over the time of `main`.
    fn overlap(&mut self, main: &Turn, during: std::ops::Range<u64>, wanted: u64, table: &mut Timetable) {
        let (pace, whole) = (self.options.pace, during.end - during.start);
        // The others must first be left to replace a leader, and one that is cut off must be left to lose its writes.
        let after = |percent| (*pace.percent_of_recovery(percent..=percent).end()).min(whole * 4 / 5);
        let (untouched, only_mild) = match main.kind {
            FaultKind::Partition if main.is_at_leader => (after(FAILOVER), after(*LASTING.end())),
            _ if main.is_at_leader => (after(FAILOVER), 0),
            _ => (0, 0),
        };
        let interval = pace.interval_milliseconds();
        let count = wanted.min(3 * whole / interval + 1);
        for slot in 1..=count {
            let start = during.start + untouched + (whole - untouched) * slot / (count + 1);
            // Damage must never meet a second loss.
            let must_be_mild = start < during.start + only_mild || main.kind.family() == Family::Disk;
            let fits = |kind: &FaultKind| kind.is_mild() || (!must_be_mild && kind.family() != Family::Disk);
            let Some(turn) = self.faults.turn_among(fits) else { continue };
            let length = self.draw(BRIEF).min(self.random.u64(interval / 2..=2 * interval)).max(SHORTEST_FAULT);
            for fault in self.faults.make(&turn) {
                // It may find its targets down already.
                table.add(Fault { is_optional: true, ..fault }, start, (start + length).min(during.end + interval / 4));
            }
        }
    }

    fn length_of(&mut self, turn: &Turn) -> u64 {
        self.draw(match turn.kind {
            FaultKind::Partition if turn.is_at_leader => ISOLATION,
            _ if turn.is_at_leader => LASTING,
            _ => BRIEF,
        })
    }

    fn draw(&mut self, percent: RangeInclusive<u64>) -> u64 {
        (self.random.u64(self.options.pace.percent_of_recovery(percent)) / 100 * 100).max(SHORTEST_FAULT)
    }
}

#[cfg(test)]
pub(super) mod tests;
