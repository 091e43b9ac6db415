//! What a run is asked to do, and how that becomes a schedule.

use std::collections::BTreeSet;

use super::timeline::Inventory;
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::base::yaml::Document;
use crate::composer;
use crate::plan::{Plan, TestCommand};
use crate::record::Mode;
use crate::schedule::{Cue, Environment, FaultKind, GeneratorOptions, Node, Pace, Schedule, Step};

pub enum Script<'a> {
    /// Every command of these templates, or of all, once and without faults.
    Smoke {
        templates: &'a [String],
    },
    Random {
        options: &'a GeneratorOptions,
        /// Only these, or all if there are none.
        templates: &'a [String],
        /// Whether the kinds of fault are someone's choice, and not the default.
        are_kinds_chosen: bool,
        allows_unreached: bool,
    },
    /// With the file that it came from, if it did.
    Given(&'a Schedule, Option<&'a Document>),
    Guided(Guided<'a>),
}

/// One timeline, in whose middle a guide puts steps as it goes.
pub struct Guided<'a> {
    pub outline: &'a Schedule,
    /// How many of the outline's steps come before the guide's.
    pub middle: usize,
    /// Those that the guide may inject.
    pub kinds: &'a [FaultKind],
    /// Those that the hunt runs, or none for all.
    pub templates: &'a [String],
    pub guide: &'a dyn Guide,
}

pub trait Guide {
    /// The steps that follow those `taken`, or none if it is done. `now` is in seconds since the run began.
    fn next_steps(&self, taken: &[Step], now: f64) -> Vec<Step>;
}

pub struct Survey {
    pub commands: Vec<TestCommand>,
    pub nodes: Vec<Node>,
    pub kinds: Vec<FaultKind>,
}

impl Script<'_> {
    pub(super) fn mode(&self) -> Mode {
        match self {
            Self::Smoke { .. } => Mode::Smoke,
            Self::Random { .. } => Mode::Test,
            Self::Given(..) => Mode::Replay,
            Self::Guided(_) => Mode::Hunt,
        }
    }

    /// Unless it has yet to be made.
    pub(super) fn schedule(&self) -> Option<&Schedule> {
        match self {
            Self::Smoke { .. } | Self::Random { .. } => None,
            Self::Given(schedule, _) | Self::Guided(Guided { outline: schedule, .. }) => Some(schedule),
        }
    }

    pub(super) fn kinds(&self) -> Vec<FaultKind> {
        match self {
            Self::Smoke { .. } => Vec::new(),
            Self::Random { options, .. } => options.kinds.clone(),
            Self::Given(schedule, _) => schedule.faults().map(|fault| fault.kind()).collect(),
            Self::Guided(guided) => guided.kinds.into(),
        }
    }

    pub(super) fn seed(&self) -> u64 {
        match self {
            Self::Random { options, .. } => options.seed,
            _ => self.schedule().map_or(0, |schedule| schedule.seed),
        }
    }

    pub(super) fn pace(&self) -> Option<Pace> {
        if let Self::Random { options, .. } = self { Some(options.pace) } else { None }
    }

    pub(super) fn cues(&self) -> impl Iterator<Item = &Cue> {
        self.schedule().into_iter().flat_map(Schedule::cues)
    }

    /// The schedule that a run would have, if its containers held `commands`.
    pub fn foresee(&self, plan: &Plan, commands: Vec<TestCommand>, progress: &dyn Progress) -> Result<Schedule> {
        self.generate(plan, &Inventory::foreseen(plan, commands), progress)
    }

    pub(super) fn environment(&self) -> Option<&Environment> {
        match self {
            Self::Random { options, .. } => Some(&options.environment),
            _ => self.schedule().map(|schedule| &schedule.environment),
        }
    }

    pub(super) fn wants_trace(&self) -> bool {
        match self {
            Self::Random { options, .. } => options.trace,
            _ => self.schedule().is_some_and(|schedule| schedule.trace),
        }
    }

    pub(super) fn allows_unreached(&self) -> bool {
        !matches!(self, Self::Random { allows_unreached: false, .. })
    }

    pub(super) fn leaves_out(&self, command: &TestCommand) -> bool {
        !self.templates().is_empty() && !self.templates().contains(&command.template)
    }

    fn templates(&self) -> &[String] {
        match self {
            Self::Smoke { templates } | Self::Random { templates, .. } | Self::Guided(Guided { templates, .. }) => {
                templates
            }
            Self::Given(..) => &[],
        }
    }

    /// Names the line of the step at `position` in the schedule, if there is a file.
    pub(super) fn locate(&self, position: usize, error: Error) -> Error {
        match self {
            Self::Given(_, Some(document)) => document.locate(&["steps", &position.to_string()], error),
            _ => error,
        }
    }

    /// The commands that it may run, the nodes that it may hit and the kinds that suit them, if its containers hold `commands`.
    pub fn survey(&self, plan: &Plan, commands: Vec<TestCommand>, progress: &dyn Progress) -> Result<Survey> {
        self.survey_of(&Inventory::foreseen(plan, commands), progress)
    }

    fn survey_of(&self, inventory: &Inventory, progress: &dyn Progress) -> Result<Survey> {
        let mut commands = inventory.runnable.clone();
        commands.retain(|command| !self.leaves_out(command));
        let known = BTreeSet::from_iter(inventory.commands.iter().map(|command| &command.template));
        if let Some(absent) = self.templates().iter().find(|name| !known.contains(name)) {
            return Err(Error::input(format!("no container holds a template `{absent}`")).suggest(absent, known));
        }
        let (nodes, mut kinds) = (inventory.nodes.clone(), self.kinds());
        if nodes.is_empty() && !kinds.is_empty() {
            return Err(Error::input("every service is fault-free").help("add --faults none to run the tests anyway"));
        }
        let are_kinds_chosen = matches!(self, Self::Random { are_kinds_chosen: true, .. });
        let is_barred = |kind: &mut FaultKind| !are_kinds_chosen && !kind.has_targets_among(&nodes);
        let barred: Vec<String> = kinds.extract_if(.., is_barred).map(|kind| kind.to_string()).collect();
        if !barred.is_empty() && nodes.len() == 1 && nodes[0].can_stop {
            progress.note("Only one service gets faults, so there is no link for a network fault");
        } else if !barred.is_empty() {
            progress
                .warn(&format!("services share namespaces in a way that leaves no target for {}", barred.join(", ")));
        }
        Ok(Survey { commands, nodes, kinds })
    }

    /// For a script that was not given one.
    pub(super) fn generate(&self, plan: &Plan, inventory: &Inventory, progress: &dyn Progress) -> Result<Schedule> {
        let Survey { commands, nodes, kinds } = self.survey_of(inventory, progress)?;
        let Self::Random { options, .. } = self else { return Ok(Schedule::each_once(&plan.name, &commands)) };
        let mut options = GeneratorOptions { kinds, ..(*options).clone() };
        let has_no_zone =
            |kind: &&FaultKind| kind.takes_range() && !options.zones.is_empty() && options.zones_for(kind).is_empty();
        if let Some(kind) = options.kinds.iter().find(has_no_zone) {
            return Err(Error::input(format!("every zone is spared this {kind}")).help("name one with --zones"));
        }

        let timelines = composer::timelines(&commands);
        let schedule = Schedule::generate(plan, &options, &timelines, &nodes);
        options.kinds.retain(|kind| schedule.faults().all(|fault| fault.kind() != *kind));
        if !options.kinds.is_empty() {
            let unused: Vec<String> = options.kinds.iter().map(FaultKind::to_string).collect();
            progress.warn(&format!("this run is too short to reach {}", unused.join(", ")));
        }
        Ok(schedule)
    }
}
