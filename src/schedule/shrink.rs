//! The ways to make a failing timeline smaller. Each pass only proposes; the caller runs what it proposes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::edit::{self, IdleTime, ids};
use super::{Drive, Effect, Fault, NetworkFault, Node, Run, Shape, Step, TRIGGER, Targets, Trigger};
use crate::plan::Prefix;

/// Shorter waits save little, and hold what little slack a schedule has.
const SHORTEST_HALVED: Duration = Duration::from_secs(2);
const MOST_TRIED_OF_A_KIND: usize = 3;
/// For a trigger that is known to fire, on a machine that may be much slower.
const AMPLE_TIMEOUT: Duration = Duration::from_secs(30);

/// What a failing run showed of its faults, by their ids.
#[derive(Clone, Default)]
pub struct Evidence {
    /// The services that each hit. Those that had no effect, or began after the failure, are missing.
    pub hit: BTreeMap<String, Vec<String>>,
    /// The one to suspect first, if not the last.
    pub suspect: Option<String>,
    pub anchors: Vec<Anchor>,
    pub nodes: Vec<Node>,
    /// Whether the failure is known to come only sometimes.
    pub is_flaky: bool,
}

/// What a service logged just before a fault.
#[derive(Clone)]
pub struct Anchor {
    pub fault: String,
    pub trigger: Trigger,
    /// Whether that service was the fault's only target.
    pub is_at_target: bool,
}

pub struct Candidate {
    /// It is the same for the same idea, whatever else has been cut meanwhile.
    pub idea: String,
    pub steps: Vec<Step>,
    /// What to keep if it fails, where that is less daring than what was tried.
    pub with_margin: Option<Vec<Step>>,
    /// How many times in a row it must fail. More than one guards a change that may make the failure rarer.
    pub proofs: usize,
}

impl Candidate {
    pub fn new(idea: String, steps: Vec<Step>) -> Self {
        Self { idea, steps, with_margin: None, proofs: 1 }
    }

    fn without(steps: &[Step], ids: &[String], idle_time: IdleTime) -> Self {
        Self::new(format!("without {}", ids.join(", ")), edit::without(steps, ids, idle_time))
    }
}

/// The likeliest come first. Every fault has an id of its own.
pub type Pass = fn(&[Step], &Evidence) -> Vec<Candidate>;

pub const FEWER_FAULTS: [Pass; 6] =
    [lone_episodes, no_idle_faults, fewer_episodes, on_other_nodes, fewer_faults, no_lead_up];
pub const POLISH: [Pass; 4] = [with_triggers, fewer_targets, shorter_waits, fewer_commands];

/// For a failure that has turned out to come only sometimes.
pub const STEADIER: [Pass; 2] = [with_triggers, no_heal_before_triggers];

/// As the passes need it.
pub fn prepared(steps: &[Step]) -> Vec<Step> {
    let are_all_named = BTreeSet::from_iter(ids(steps)).len() == edit::count_faults(steps);
    edit::merge_waits(&if are_all_named { steps.to_vec() } else { edit::renumber(steps, 0) })
}

/// For keeping: a replay in which one of the faults that mattered is missed proves nothing.
pub fn finished(steps: &[Step], evidence: &Evidence) -> Vec<Step> {
    let mut steps = steps.to_vec();
    for fault in steps.iter_mut().filter_map(Step::fault_mut) {
        if fault.id.as_ref().is_some_and(|id| evidence.hit.contains_key(id)) {
            fault.is_optional = false;
            let timeout = fault.when.iter_mut().filter_map(|trigger| trigger.timeout.as_mut());
            timeout.for_each(|timeout| timeout.0 = timeout.0.max(AMPLE_TIMEOUT));
        }
    }
    let is_numbered = |id: &String| id.strip_prefix('f').is_some_and(|number| number.parse::<usize>().is_ok());
    if ids(&steps).iter().all(is_numbered) { edit::renumber(&steps, 0) } else { steps }
}

fn alone(steps: &[Step], episode: &[String]) -> Vec<Step> {
    let mut others = ids(steps);
    others.retain(|id| !episode.contains(id));
    edit::without(steps, &others, IdleTime::Dropped)
}

/// The last before the failure is the likeliest cause.
pub fn lone_episodes(steps: &[Step], evidence: &Evidence) -> Vec<Candidate> {
    let mut episodes = edit::episodes(steps);
    if episodes.len() < 2 {
        return Vec::new();
    }
    episodes.retain(|episode| episode.iter().any(|id| evidence.hit.contains_key(id)));
    episodes.sort_by_key(|episode| evidence.suspect.as_ref().is_some_and(|id| episode.contains(id)));
    let candidate =
        |episode: &Vec<String>| Candidate::new(format!("only {}", episode.join(", ")), alone(steps, episode));
    episodes.iter().rev().take(3 * MOST_TRIED_OF_A_KIND).map(candidate).collect()
}

fn no_idle_faults(steps: &[Step], evidence: &Evidence) -> Vec<Candidate> {
    let mut idle = ids(steps);
    idle.retain(|id| !evidence.hit.contains_key(id));
    Vec::from_iter((!idle.is_empty()).then(|| Candidate::without(steps, &idle, IdleTime::Dropped)))
}

fn fewer_episodes(steps: &[Step], _: &Evidence) -> Vec<Candidate> {
    let episodes = edit::episodes(steps);
    // With two, each has been tried alone.
    let parts = if episodes.len() > 2 { parts(&episodes) } else { Vec::new() };
    parts.iter().map(|part| Candidate::without(steps, &part.concat(), IdleTime::Dropped)).collect()
}

/// An earlier episode may only have moved a role to the node that a later one names.
fn on_other_nodes(steps: &[Step], evidence: &Evidence) -> Vec<Candidate> {
    let episodes = edit::episodes(steps);
    let [_, .., last] = &episodes[..] else { return Vec::new() };
    let unmoved = alone(steps, last);
    let moved = (1..MOST_TRIED_OF_A_KIND).map(|by| (by, edit::rotate(&unmoved, &evidence.nodes, by)));
    let candidate = |(by, steps)| Candidate::new(format!("only {}, {by} nodes on", last.join(", ")), steps);
    moved.take_while(|(_, steps)| *steps != unmoved).map(candidate).collect()
}

/// What was aimed by a fault's id stays aimed at the same service.
fn fewer_faults(steps: &[Step], evidence: &Evidence) -> Vec<Candidate> {
    let candidate = |part: &[String]| {
        let service = |word: &str| match evidence.hit.get(word).map(Vec::as_slice) {
            Some([only]) if part.iter().any(|id| id == word) => Some(only.clone()),
            _ => None,
        };
        let mut steps = steps.to_vec();
        steps.iter_mut().filter(|step| step.fault().is_some()).for_each(|step| edit::rename(step, service));
        Candidate {
            idea: format!("without {} alone", part.join(", ")),
            ..Candidate::without(&steps, part, IdleTime::Kept)
        }
    };
    parts(&ids(steps)).into_iter().map(candidate).collect()
}

/// A fault may do its harm at any time, and those before it have only set off its trigger.
fn no_lead_up(steps: &[Step], evidence: &Evidence) -> Vec<Candidate> {
    let candidate = |position: usize| {
        let (fault, earlier) = (steps[position].triggered()?, ids(&steps[..position]));
        let (id, hit) = evidence.hit.get_key_value(fault.id.as_ref()?).filter(|_| !earlier.is_empty())?;
        let mut steps = steps.to_vec();
        steps[position] =
            Step::Inject(Fault { when: None, target: Targets::of(hit), among: None, ..fault.clone() }.into());
        let steps = edit::without(&steps, &earlier, IdleTime::Dropped);
        Some(Candidate { proofs: 2, ..Candidate::new(format!("from {id} on"), steps) })
    };
    (0..steps.len()).rev().filter_map(candidate).take(MOST_TRIED_OF_A_KIND).collect()
}

/// Halves, quarters and so on, down to each item.
fn parts<T>(items: &[T]) -> Vec<&[T]> {
    let sizes = std::iter::successors(Some((items.len() / 2).max(1)), |size| (*size > 1).then_some(size / 2));
    sizes.flat_map(|size| items.chunks(size)).collect()
}

/// A trigger replays better than a time. The first fault's time seldom matters.
fn with_triggers(steps: &[Step], evidence: &Evidence) -> Vec<Candidate> {
    let candidate = |Anchor { fault: id, trigger, is_at_target }: &Anchor| {
        let (before, rest) =
            steps.split_at(steps.iter().position(|step| step.fault().is_some_and(|it| it.id.as_ref() == Some(id)))?);
        let mut fault = rest[0].fault()?.clone();
        let (was_timed, is_first) = (fault.when.replace(trigger.clone()).is_none(), edit::count_faults(before) == 0);
        if *is_at_target {
            (fault.target, fault.among) = (Targets::of([TRIGGER]), None);
        }
        let is_kept = |step: &Step| is_first || !was_timed || step.length().is_none();
        let before = &before[..before.iter().rposition(is_kept).map_or(0, |last| last + 1)];
        let steps = [before, &[Step::Inject(fault.into())], &rest[1..]].concat();
        let idea = format!(
            "{id} {}",
            if !was_timed {
                "sharper"
            } else if trigger.after.is_some() {
                "after a line"
            } else {
                "at a line"
            }
        );
        (evidence.is_flaky || !is_first || !was_timed).then(|| Candidate { proofs: 2, ..Candidate::new(idea, steps) })
    };
    evidence.anchors.iter().filter_map(candidate).collect()
}

/// The others may react to a fault only just before it is healed, or just after.
fn no_heal_before_triggers(steps: &[Step], _: &Evidence) -> Vec<Candidate> {
    let candidate = |(position, three): (usize, &[Step])| {
        let id = three[2]
            .triggered()?
            .id
            .as_ref()
            .filter(|_| three[0].length().is_some() && matches!(three[1], Step::Heal(_)))?;
        let steps = [&steps[..position], &[three[2].clone()], &steps[position + 3..]].concat();
        Some(Candidate { proofs: 3, ..Candidate::new(format!("no heal before {id}"), steps) })
    };
    steps.windows(3).enumerate().filter_map(candidate).collect()
}

fn fewer_targets(steps: &[Step], evidence: &Evidence) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (position, fault) in steps.iter().enumerate().filter_map(|(position, step)| Some((position, step.fault()?))) {
        let Some((id, hit)) = fault.id.as_ref().and_then(|id| evidence.hit.get_key_value(id)) else { continue };
        let needs_all = matches!(
            fault.effect,
            Effect::Network(NetworkFault::Partition(Shape::Bridge | Shape::Ring | Shape::Between))
        );
        let words = fault.when.iter().map(|_| TRIGGER).chain(hit.iter().map(String::as_str));
        for word in words.take(MOST_TRIED_OF_A_KIND).filter(|_| hit.len() > 1 && !needs_all) {
            let mut steps = steps.to_vec();
            steps[position] = Step::Inject(Fault { target: Targets::of([word]), among: None, ..fault.clone() }.into());
            // A named node may have had the role that matters only by chance.
            candidates.push(Candidate { proofs: 3, ..Candidate::new(format!("{id} on {word}"), steps) });
        }
    }
    candidates
}

/// A wait is halved only if a quarter of it is enough, so that it never ends up on the edge of failing.
fn shorter_waits(steps: &[Step], _: &Evidence) -> Vec<Candidate> {
    let mut long: Vec<usize> = (0..steps.len()).filter(|at| steps[*at].length() >= Some(SHORTEST_HALVED)).collect();
    long.sort_by_key(|at| std::cmp::Reverse(steps[*at].length()));
    let candidate = |positions: &[usize]| {
        let divided = |by: f64| {
            let mut steps = steps.to_vec();
            for at in positions {
                steps[*at] = Step::wait(steps[*at].length().unwrap_or_default().as_secs_f64() / by);
            }
            steps
        };
        let lengths = Vec::from_iter(positions.iter().map(|at| (at, steps[*at].length())));
        Candidate { with_margin: Some(divided(2.0)), ..Candidate::new(format!("shorter {lengths:?}"), divided(4.0)) }
    };
    let together = Some(&long[..]).filter(|all| all.len() > 1);
    together.into_iter().chain(long.chunks(1).take(MOST_TRIED_OF_A_KIND)).map(candidate).collect()
}

/// Those that prepare, and those that check at the end, stay: a replay that passes without them would prove nothing.
fn fewer_commands(steps: &[Step], _: &Evidence) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (position, step) in steps.iter().enumerate() {
        let mut replace = |idea: String, new: Option<Step>| {
            let steps = edit::merge_waits(&[&steps[..position], new.as_slice(), &steps[position + 1..]].concat());
            candidates.push(Candidate { proofs: 2, ..Candidate::new(idea, steps) });
        };
        match step {
            Step::Drive(drive) if drive.commands.len() > 1 => {
                for part in parts(&drive.commands) {
                    let commands = drive.commands.iter().filter(|name| !part.contains(name)).cloned().collect();
                    replace(
                        format!("without {}", part.join(", ")),
                        Some(Step::Drive(Drive { commands, ..drive.clone() })),
                    );
                }
            }
            Step::Start(name) | Step::Run(Run { command: Some(name), prerequisite: None, .. }) if is_driver(name) => {
                replace(format!("without {name} at {position}"), None);
            }
            _ => {}
        }
    }
    candidates
}

fn is_driver(name: &str) -> bool {
    name.split_once('/').and_then(|(_, command)| Prefix::of(command)).is_some_and(Prefix::runs_under_faults)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::schedule::FaultKind;
    use crate::schedule::generate::tests::generate;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn exactly_the_faults_that_are_needed_are_left(seed: u32, needed in prop::collection::btree_set(1usize..9, 0..4)) {
            let needed = Vec::from_iter(needed.iter().map(|number| format!("f{number}")));
            let mut steps = prepared(&generate(seed, 120, 10, &FaultKind::DEFAULT).steps);
            let hit = ids(&steps).into_iter().map(|id| (id, vec!["a".to_owned()])).collect();
            let evidence = Evidence { hit, ..Evidence::default() };
            for pass in FEWER_FAULTS {
                let still_fails = |candidate: &Candidate| needed.iter().all(|id| ids(&candidate.steps).contains(id));
                while let Some(smaller) = pass(&steps, &evidence).into_iter().find(still_fails) {
                    let mut known = Default::default();
                    prop_assert!(smaller.steps.iter().all(|step| step.problem(&mut known).is_none()));
                    steps = smaller.steps;
                }
            }
            prop_assert_eq!(ids(&steps), needed);
        }
    }
}
