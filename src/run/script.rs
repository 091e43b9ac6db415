//! What a run is asked to do, and how that becomes a schedule.

use std::collections::BTreeSet;

use super::timeline::Inventory;
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::base::yaml::Document;
use crate::composer;
use crate::plan::{Plan, TestCommand};
use crate::record::Mode;
use crate::schedule::{Cue, Environment, Family, FaultKind, GeneratorOptions, Pace, Schedule};

pub enum Script<'a> {
    /// Every command of these templates, or of all, once and without faults.
    Smoke { templates: &'a [String] },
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
}

impl Script<'_> {
    pub(super) fn mode(&self) -> Mode {
        match self {
            Self::Smoke { .. } => Mode::Smoke,
            Self::Random { .. } => Mode::Test,
            Self::Given(..) => Mode::Replay,
        }
    }

    pub(super) fn kinds(&self) -> Vec<FaultKind> {
        match self {
            Self::Smoke { .. } => Vec::new(),
            Self::Random { options, .. } => options.kinds.clone(),
            Self::Given(schedule, _) => schedule.faults().map(|fault| fault.kind()).collect(),
        }
    }

    pub(super) fn seed(&self) -> u64 {
        match self {
            Self::Smoke { .. } => 0,
            Self::Random { options, .. } => options.seed,
            Self::Given(schedule, _) => schedule.seed,
        }
    }

    pub(super) fn pace(&self) -> Option<Pace> {
        if let Self::Random { options, .. } = self { Some(options.pace) } else { None }
    }

    pub(super) fn cues(&self) -> Vec<Cue> {
        if let Self::Given(schedule, _) = self { schedule.cues().cloned().collect() } else { Vec::new() }
    }

    /// The schedule that a run would have, if its containers held `commands`.
    pub fn foresee(&self, plan: &Plan, commands: Vec<TestCommand>, progress: &dyn Progress) -> Result<Schedule> {
        self.generate(plan, &Inventory::foreseen(plan, commands), progress)
    }

    pub(super) fn environment(&self) -> Option<&Environment> {
        match self {
            Self::Smoke { .. } => None,
            Self::Random { options, .. } => Some(&options.environment),
            Self::Given(schedule, _) => Some(&schedule.environment),
        }
    }

    pub(super) fn wants_trace(&self) -> bool {
        matches!(
            self,
            Self::Random { options: GeneratorOptions { trace: true, .. }, .. }
                | Self::Given(Schedule { trace: true, .. }, _)
        )
    }

    pub(super) fn allows_unreached(&self) -> bool {
        !matches!(self, Self::Random { allows_unreached: false, .. })
    }

    pub(super) fn leaves_out(&self, command: &TestCommand) -> bool {
        !self.templates().is_empty() && !self.templates().contains(&command.template)
    }

    fn templates(&self) -> &[String] {
        match self {
            Self::Smoke { templates } | Self::Random { templates, .. } => templates,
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

    /// For a script that was not given one.
    pub(super) fn generate(&self, plan: &Plan, inventory: &Inventory, progress: &dyn Progress) -> Result<Schedule> {
        let mut commands = inventory.runnable.clone();
        commands.retain(|command| !self.leaves_out(command));
        let known = BTreeSet::from_iter(inventory.commands.iter().map(|command| &command.template));
        if let Some(absent) = self.templates().iter().find(|name| !known.contains(name)) {
            return Err(Error::input(format!("no container holds a template `{absent}`")).suggest(absent, known));
        }
        let &Self::Random { options, are_kinds_chosen, .. } = self else {
            return Ok(Schedule::each_once(&plan.name, &commands));
        };
        let mut options = options.clone();
        if inventory.nodes.is_empty() && !options.kinds.is_empty() {
            return Err(Error::input("every service is fault-free").help("add --faults none to run the tests anyway"));
        }
        let is_barred = |kind: &mut FaultKind| {
            let fewest = if kind.family() == Family::Network { 2 } else { 1 };
            !are_kinds_chosen && inventory.nodes.iter().filter(|node| node.can_take(kind)).count() < fewest
        };
        let barred: Vec<String> = options.kinds.extract_if(.., is_barred).map(|kind| kind.to_string()).collect();
        if !barred.is_empty() && inventory.nodes.len() == 1 && inventory.nodes[0].can_stop {
            progress.note("Only one service gets faults, so there is no link for a network fault");
        } else if !barred.is_empty() {
            progress
                .warn(&format!("services share namespaces in a way that leaves no target for {}", barred.join(", ")));
        }
        let has_no_zone =
            |kind: &&FaultKind| kind.takes_range() && !options.zones.is_empty() && options.zones_for(kind).is_empty();
        if let Some(kind) = options.kinds.iter().find(has_no_zone) {
            return Err(Error::input(format!("every zone is spared this {kind}")).help("name one with --zones"));
        }

        let timelines = composer::timelines(&commands);
        let schedule = Schedule::generate(plan, &options, &timelines, &inventory.nodes);
        options.kinds.retain(|kind| schedule.faults().all(|fault| fault.kind() != *kind));
        if !options.kinds.is_empty() {
            let unused: Vec<String> = options.kinds.iter().map(FaultKind::to_string).collect();
            progress.warn(&format!("this run is too short to reach {}", unused.join(", ")));
        }
        Ok(schedule)
    }
}
