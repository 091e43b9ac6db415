//! The search alone. Whole hunts are in `campaign/tests/`.

use proptest::prelude::{ProptestConfig, prop_assert, prop_assert_eq, proptest};

use super::*;
use crate::base::yaml::Document;
use crate::record::trail::{Mark, Seen};
use crate::schedule::{Effect, NetworkFault, Schedule, Shape};

const NODES: [&str; 3] = ["n1", "n2", "n3"];

/// Each healing makes a node log one of a few things, and one trigger in four misses.
fn timelines(seed: u64, strategy: Strategy, kinds: &[FaultKind], reloads: bool) -> Vec<Vec<Step>> {
    let plan = &Plan::new("t".into(), Vec::new(), Document::parse("t.yml".to_owned(), String::new()).unwrap());
    let options = GeneratorOptions { kinds: kinds.into(), ..GeneratorOptions::default() };
    let search_with = |memory| {
        Search::new(
            Terrain { plan, nodes: NODES.map(|it| Node::new(it, "g")).into(), options: options.clone() },
            strategy,
            memory,
        )
    };
    let (mut search, mut system) = (search_with(Memory::new(seed, None, [].into_iter())), Rng::with_seed(0));
    let mut timeline = |_| {
        if reloads {
            search = search_with(serde_json::from_value(serde_json::json!(search.memory)).unwrap());
        }
        let (mut walk, mut taken, mut marks, mut now) = (Walk::default(), Vec::new(), Vec::new(), 1.0);
        loop {
            let steps = walk.next_steps(&mut search, &taken, std::mem::take(&mut marks), now, false);
            if steps.is_empty() {
                return taken;
            }
            for (position, step) in (taken.len()..).zip(&steps) {
                now += step.length().map_or(0.1, |length| length.as_secs_f64());
                let (node, misses) = (NODES[system.usize(..3)], step.triggered().is_some() && system.usize(..4) == 0);
                let services = Vec::from_iter(step.fault().filter(|_| !misses).map(|_| node.to_owned()));
                marks.extend(
                    step.length().is_none().then_some(Mark { seconds: now, seen: Seen::Step { position, services } }),
                );
                let text = ["replaying", "sending to n2", "ready"][system.usize(..3)].into();
                marks.extend(matches!(step, Step::Heal(_)).then_some(Mark {
                    seconds: now + 0.05,
                    seen: Seen::Line { service: node.into(), text, stamp: None },
                }));
            }
            taken.extend(steps);
        }
    };
    (0..10).map(&mut timeline).collect()
}

#[test]
fn a_seed_fixes_the_steps_even_across_a_reload() {
    let steps = |seed, reloads| timelines(seed, Strategy::Guided, &FaultKind::DEFAULT, reloads);
    assert!(steps(1, false) == steps(1, true) && steps(1, false) != steps(2, false));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..crate::seeded() })]
    #[test]
    fn every_timeline_is_a_sound_schedule_of_the_kinds_asked_for(seed: u64, is_guided: bool) {
        let kinds = [FaultKind::Partition, FaultKind::Kill, FaultKind::DiskStall, FaultKind::Wipe];
        let all = timelines(seed, if is_guided { Strategy::Guided } else { Strategy::Random }, &kinds, false);
        prop_assert_eq!(all.concat().iter().any(|step| step.triggered().is_some()), is_guided);
        for steps in all {
            let schedule = Schedule { version: 1, steps, ..Schedule::default() };
            prop_assert_eq!(&Schedule::from_document(Document::parse("s".to_owned(), schedule.to_yaml()).unwrap()).unwrap().0, &schedule);
            prop_assert!(edit::in_force(&schedule.steps).is_empty());
            for (position, fault) in schedule.steps.iter().enumerate().filter_map(|(at, step)| Some((at, step.fault()?))) {
                let is_split = matches!(fault.effect, Effect::Network(NetworkFault::Partition(Shape::Split | Shape::OneWay)));
                let earlier = edit::in_force(&schedule.steps[..position]);
                let meets_damage = earlier.iter().any(|other| [other, &fault].iter().any(|it| it.kind() == FaultKind::Wipe));
                prop_assert!(kinds.contains(&fault.kind()) && !meets_damage && !(is_split && fault.target.as_slice().len() == 3));
            }
        }
    }
}
