//! Splits the commands into timelines. As on Antithesis, a timeline has one template, at most one
//! `first_`, a singleton or the other drivers, and at most one ending. There are as many as it
//! takes to use every command.

use crate::plan::{Prefix, TestCommand, TimelinePlan};

/// `commands` are sorted.
pub fn timelines(commands: &[TestCommand]) -> Vec<TimelinePlan> {
    commands.chunk_by(|a, b| a.template == b.template).flat_map(of_template).collect()
}

fn of_template(commands: &[TestCommand]) -> Vec<TimelinePlan> {
    let with = |prefixes: &[Prefix]| {
        commands.iter().filter(|command| prefixes.contains(&command.prefix)).cloned().collect::<Vec<_>>()
    };
    let (firsts, anytime, lasts) =
        (with(&[Prefix::First]), with(&[Prefix::Anytime]), with(&[Prefix::Finally, Prefix::Eventually]));
    let singletons = with(&[Prefix::SingletonDriver]).into_iter().map(|singleton| vec![singleton]);
    let together = Some(with(&[Prefix::ParallelDriver, Prefix::SerialDriver])).filter(|drivers| !drivers.is_empty());
    let driver_sets: Vec<Vec<TestCommand>> = together.into_iter().chain(singletons).collect();

    fn in_turn<T: Clone>(choices: &[T], turn: usize) -> Option<T> {
        choices.iter().cycle().nth(turn).cloned()
    }
    let timeline = |turn| TimelinePlan {
        template: commands[0].template.clone(),
        first: in_turn(&firsts, turn),
        driven: [in_turn(&driver_sets, turn).unwrap_or_default(), anytime.clone()].concat(),
        last: in_turn(&lasts, turn),
    };
    (0..firsts.len().max(driver_sets.len()).max(lasts.len()).max(1)).map(timeline).collect()
}
