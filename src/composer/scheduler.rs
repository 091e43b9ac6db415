//! Decides which driver or anytime command starts next. It does no I/O, and the same seed and the
//! same order of endings give the same choices.

use crate::plan::{Prefix, TestCommand};

pub struct Scheduler {
    commands: Vec<Tally>,
    most_parallel: usize,
    random: fastrand::Rng,
    /// The driver whose turn it is. A serial one keeps its turn until the others have ended.
    next_driver: Option<usize>,
    is_winding_down: bool,
}

struct Tally {
    command: TestCommand,
    running: usize,
    has_started: bool,
    has_ended_naturally: bool,
}

impl Scheduler {
    /// `commands` hold one singleton driver and no other driver, or else no singleton.
    pub fn new(commands: Vec<TestCommand>, most_parallel: usize, seed: u64) -> Self {
        let commands = commands.into_iter().map(|command| Tally {
            command,
            running: 0,
            has_started: false,
            has_ended_naturally: false,
        });
        Self {
            commands: commands.collect(),
            most_parallel,
            random: fastrand::Rng::with_seed(seed),
            next_driver: None,
            is_winding_down: false,
        }
    }

    /// A command that may start now, among those whose container `is_up`.
    pub fn start_one(&mut self, is_up: impl Fn(&TestCommand) -> bool) -> Option<TestCommand> {
        self.next_driver =
            self.next_driver.filter(|index| self.is_wanted(*index, &is_up)).or_else(|| self.pick(true, &is_up));
        let drivers = self.running(|prefix| prefix != Prefix::Anytime);
        let may_start = |index: &mut usize| match self.commands[*index].command.prefix {
            Prefix::ParallelDriver => {
                drivers == self.running(|prefix| prefix == Prefix::ParallelDriver) && drivers < self.most_parallel
            }
            _ => drivers == 0,
        };
        let mut turn = self.next_driver;
        let driver = turn.take_if(may_start);
        // Anytime commands go first, or a stream of short drivers would starve them.
        let is_anytime_due =
            self.running(|prefix| prefix == Prefix::Anytime) == 0 && (driver.is_none() || self.random.bool());
        let index = match is_anytime_due.then(|| self.pick(false, &is_up)).flatten() {
            Some(anytime) => anytime,
            None => driver.inspect(|_| self.next_driver = None)?,
        };
        let tally = &mut self.commands[index];
        (tally.running, tally.has_started) = (tally.running + 1, true);
        Some(tally.command.clone())
    }

    pub fn ended(&mut self, command: &TestCommand, is_natural: bool) {
        if let Some(tally) = self.commands.iter_mut().find(|tally| tally.command == *command) {
            tally.running -= 1;
            tally.has_ended_naturally |= is_natural;
        }
    }

    /// From now on, only commands that have never run to their end are started.
    pub fn wind_down(&mut self) {
        self.is_winding_down = true;
    }

    pub fn is_winding_down(&self) -> bool {
        self.is_winding_down
    }

    /// Whether every command has run to its end, or, being a singleton, has had its one chance.
    pub fn has_covered_all(&self) -> bool {
        let is_spent =
            |tally: &Tally| tally.command.prefix == Prefix::SingletonDriver && tally.has_started && tally.running == 0;
        self.commands.iter().all(|tally| tally.has_ended_naturally || is_spent(tally))
    }

    fn running(&self, counts: impl Fn(Prefix) -> bool) -> usize {
        self.commands.iter().filter(|tally| counts(tally.command.prefix)).map(|tally| tally.running).sum()
    }

    fn is_wanted(&self, index: usize, is_up: &impl Fn(&TestCommand) -> bool) -> bool {
        let tally = &self.commands[index];
        let is_done = (tally.command.prefix == Prefix::SingletonDriver && tally.has_started)
            || (self.is_winding_down && (tally.has_ended_naturally || tally.running > 0));
        !is_done && is_up(&tally.command)
    }

    /// At random, but one that has never started before any that has.
    fn pick(&mut self, wants_driver: bool, is_up: &impl Fn(&TestCommand) -> bool) -> Option<usize> {
        let fits = |index: &usize| {
            (self.commands[*index].command.prefix != Prefix::Anytime) == wants_driver && self.is_wanted(*index, is_up)
        };
        let (new, old): (Vec<usize>, Vec<usize>) =
            (0..self.commands.len()).filter(fits).partition(|index| !self.commands[*index].has_started);
        self.random.choice(if new.is_empty() { old } else { new })
    }
}
