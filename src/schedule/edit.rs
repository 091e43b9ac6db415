//! Reads and rewrites the steps of one timeline.

use std::collections::HashMap;
use std::time::Duration;

use super::{EVERYTHING, Fault, Names, Node, Step, Target, Wait};

pub fn least_length(steps: &[Step]) -> Duration {
    steps.iter().filter_map(Step::length).sum()
}

pub fn count_faults(steps: &[Step]) -> usize {
    steps.iter().filter_map(Step::fault).count()
}

/// Of the faults that have one.
pub fn ids(steps: &[Step]) -> Vec<String> {
    steps.iter().filter_map(|step| step.fault()?.id.clone()).collect()
}

/// The faults that these steps leave unhealed.
pub fn in_force(steps: &[Step]) -> Vec<&Fault> {
    let mut faults = Vec::new();
    steps.iter().for_each(|step| track(&mut faults, step));
    faults
}

/// Brings a list of the faults in force past one more step.
pub(super) fn track<'a>(in_force: &mut Vec<&'a Fault>, step: &'a Step) {
    match step {
        Step::Inject(fault) => in_force.push(fault),
        Step::Heal(id) => in_force.retain(|fault| id != EVERYTHING && fault.id.as_ref() != Some(id)),
        _ => {}
    }
}

/// Joins the waits that follow each other.
pub fn merge_waits(steps: &[Step]) -> Vec<Step> {
    let merged = |alike: &[Step]| match alike {
        [only] => only.clone(),
        waits => Step::Wait(Wait::Time(least_length(waits))),
    };
    steps.chunk_by(|a, b| a.length().is_some() && b.length().is_some()).map(merged).collect()
}

/// Lengthens the wait before each `heal`, so that the last fault lasts for as many seconds as `real_length` gives for its id.
pub fn stretch(steps: &[Step], real_length: impl Fn(&str) -> Option<f64>) -> Vec<Step> {
    let mut steps = steps.to_vec();
    for position in 2..steps.len() {
        let [.., inject, wait, Step::Heal(_)] = &steps[..=position] else { continue };
        let lengths = inject.fault().and_then(|fault| real_length(fault.id.as_ref()?)).zip(wait.length());
        if let Some((real, planned)) = lengths {
            steps[position - 1] = Step::wait(real.max(planned.as_secs_f64()));
        }
    }
    steps
}

/// Gives the faults the ids `f1`, `f2` and so on, as if `earlier` had come before them.
pub fn renumber(steps: &[Step], earlier: usize) -> Vec<Step> {
    let (mut new_ids, mut count) = (HashMap::new(), earlier);
    let mut steps = steps.to_vec();
    for step in &mut steps {
        rename(step, |word| new_ids.get(word).cloned());
        if let Some(fault) = step.fault_mut() {
            count += 1;
            new_ids.extend(fault.id.replace(format!("f{count}")).zip(fault.id.clone()));
        }
    }
    steps
}

/// Aims at the node that is `by` places on in its group, wherever one is named.
pub fn rotate(steps: &[Step], nodes: &[Node], by: usize) -> Vec<Step> {
    let next = |word: &str| {
        let group = &nodes.iter().find(|node| node.name == word)?.group;
        let members = nodes.iter().filter(|node| node.group == *group).cycle();
        members.skip_while(|node| node.name != word).nth(by).map(|node| node.name.clone())
    };
    let mut steps = steps.to_vec();
    steps.iter_mut().for_each(|step| rename(step, next));
    steps
}

/// Replaces each word that may name a service or an earlier fault.
pub fn rename(step: &mut Step, new_name: impl Fn(&str) -> Option<String>) {
    fn listed(names: &mut Option<Names>) -> impl Iterator<Item = &mut String> {
        names.iter_mut().flat_map(Names::as_mut_slice)
    }
    let words: Vec<&mut String> = match step {
        Step::Inject(fault) => {
            let Fault { target, when, .. } = &mut **fault;
            let named = target
                .as_mut_slice()
                .iter_mut()
                .filter_map(|it| if let Target::Named(name) = it { Some(name) } else { None });
            named
                .chain(when.iter_mut().flat_map(|when| listed(&mut when.service).chain(listed(&mut when.except))))
                .collect()
        }
        Step::Heal(word) | Step::Start(word) => vec![word],
        Step::Wait(Wait::Until { service, except, .. }) => listed(service).chain(listed(except)).collect(),
        Step::Hold(at) | Step::Pass(at) | Step::Release(at) | Step::Fail(at) | Step::Crash(at) => {
            at.service.as_mut_slice().iter_mut().collect()
        }
        _ => Vec::new(),
    };
    for word in words {
        if let Some(name) = new_name(word) {
            *word = name;
        }
    }
}

/// Whether `rename` would find a word that `is_meant`.
pub fn mentions(step: &Step, is_meant: impl Fn(&str) -> bool) -> bool {
    let mut blanked = step.clone();
    rename(&mut blanked, |word| is_meant(word).then(String::new));
    blanked != *step
}

/// The ids of the faults, in groups that neither overlap nor name each other.
pub fn episodes(steps: &[Step]) -> Vec<Vec<String>> {
    let (mut episodes, mut in_force, mut has_rested) = (Vec::<Vec<String>>::new(), Vec::new(), true);
    for step in steps {
        has_rested |= in_force.is_empty() && matches!(step, Step::Wait(_));
        track(&mut in_force, step);
        let Some(id) = step.fault().and_then(|fault| fault.id.clone()) else { continue };
        let named = episodes.iter().position(|ids| mentions(step, |word| ids.iter().any(|id| id == word)));
        let first_joined = named.unwrap_or(if has_rested { episodes.len() } else { episodes.len() - 1 });
        let joined = episodes.split_off(first_joined).into_iter().flatten().chain([id]).collect();
        episodes.push(joined);
        has_rested = false;
    }
    episodes
}

/// What becomes of the time around faults that are left out.
#[derive(Clone, Copy, PartialEq)]
pub enum IdleTime {
    Kept,
    Dropped,
}

/// A fault goes with its `heal`, and with the steps that name it.
pub fn without(steps: &[Step], ids: &[String], idle_time: IdleTime) -> Vec<Step> {
    let (mut gone, mut in_force, mut follows_gone) = (ids.to_vec(), Vec::new(), false);
    let mut rest = Vec::new();
    for step in steps {
        let (id, is_idle) = (step.fault().and_then(|fault| fault.id.as_ref()), follows_gone && in_force.is_empty());
        follows_gone = match step {
            Step::Wait(Wait::Time(_)) => is_idle && idle_time == IdleTime::Dropped,
            Step::Heal(healed) if healed == EVERYTHING => in_force.is_empty(),
            _ => id.is_some_and(|id| gone.contains(id)) || mentions(step, |word| gone.iter().any(|id| id == word)),
        };
        if follows_gone {
            gone.extend(id.cloned());
        } else {
            track(&mut in_force, step);
            rest.push(step.clone());
        }
        // A `heal` that had nothing to do is no reason to drop the rest that follows it.
        follows_gone &= is_idle || *step != Step::heal_all();
    }
    merge_waits(&rest)
}

#[cfg(test)]
pub fn parse(steps: &str) -> Vec<Step> {
    let document =
        crate::base::yaml::Document::parse("s.yml".to_owned(), format!("version: 1\nsteps: [{steps}]")).unwrap();
    super::Schedule::from_document(document).unwrap().0.steps
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHAIN: &str = "inject: {id: a, fault: kill, target: n1}, wait: 1s, heal: a,
        inject: {id: b, fault: pause, target: trigger, when: {log: x, service: a}}, wait: 2s, heal: all, wait: 3s";
    const LONE: &str = "inject: {id: c, fault: loss, target: n2}, wait: 4s, heal: all, wait: 5s";

    #[test]
    fn an_episode_goes_with_its_idle_time_and_with_what_names_it() {
        let steps = parse(&format!("wait: 6s, {CHAIN}, {LONE}"));
        assert_eq!(episodes(&steps), [vec!["a", "b"], vec!["c"]]);
        assert_eq!(without(&steps, &["a".into()], IdleTime::Dropped), parse(&format!("wait: 6s, {LONE}")));
        assert_eq!(without(&steps, &["c".into()], IdleTime::Dropped), parse(&format!("wait: 6s, {CHAIN}")));
        assert_eq!(without(&steps, &["a".into()], IdleTime::Kept), parse(&format!("wait: 12s, {LONE}")));
    }

    #[test]
    fn an_id_that_is_used_twice_becomes_two() {
        let once = |a: &str, b: &str| {
            CHAIN
                .replace(": a,", &format!(": {a},"))
                .replace(": a}", &format!(": {a}}}"))
                .replace("id: b", &format!("id: {b}"))
        };
        assert_eq!(
            renumber(&parse(&format!("{CHAIN}, {CHAIN}")), 2),
            parse(&format!("{}, {}", once("f3", "f4"), once("f5", "f6")))
        );
    }

    #[test]
    fn a_fault_is_stretched_to_its_real_length_and_never_shortened() {
        let stretched = stretch(&parse(CHAIN), |id| Some(if id == "a" { 1.5 } else { 0.1 }));
        assert_eq!(stretched, parse(&CHAIN.replace("wait: 1s", "wait: 1500ms")));
    }

    #[test]
    fn rotation_stays_within_a_group() {
        let nodes = [Node::new("n1", "g"), Node::new("other", "h"), Node::new("n2", "g")];
        let steps =
            |first, second| parse(&format!("inject: {{fault: kill, target: [{first}, other]}}, start: {second}"));
        assert_eq!(rotate(&steps("n1", "n2"), &nodes, 1), steps("n2", "n1"));
    }
}
