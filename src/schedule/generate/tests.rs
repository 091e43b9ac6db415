use std::collections::HashSet;

use proptest::prelude::*;

use super::super::{Target, edit};
use super::*;
use crate::base::duration::Period;
use crate::base::yaml::Document;

fn plan_with_leader() -> Plan {
    let mut plan = Plan::new("t".into(), Vec::new(), Document::parse("t.yml".to_owned(), String::new()).unwrap());
    (plan.probes.roles, plan.probes.role_names) = (Some(Vec::new()), vec!["leader".into()]);
    plan
}

pub fn generate(seed: u32, seconds: u64, recovery_seconds: u64, kinds: &[FaultKind]) -> Schedule {
    let duration = Duration::from_secs(seconds);
    let pace = Pace::new(None, None, Duration::from_secs(recovery_seconds), duration);
    let options = GeneratorOptions { seed: seed.into(), duration, pace, kinds: kinds.into(), ..Default::default() };
    Schedule::generate(&plan_with_leader(), &options, &[], &["a", "b", "c", "d", "e"].map(|name| Node::new(name, "g")))
}

/// Each stretch of time, with the faults that are in force.
fn stretches(schedule: &Schedule) -> Vec<(Duration, Vec<&Fault>)> {
    let (mut active, mut stretches) = (Vec::<&Fault>::new(), Vec::new());
    for step in &schedule.steps {
        edit::track(&mut active, step);
        stretches.extend(step.length().map(|time| (time, active.clone())));
    }
    stretches
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_minute_has_eight_faults_that_overlap_and_lasts_a_minute(seed: u32, recovery in 2u64..=20) {
        let schedule = generate(seed, 60, recovery, &FaultKind::DEFAULT);
        let stretches = stretches(&schedule);
        prop_assert!(schedule.faults().count() >= 8);
        prop_assert!(stretches.iter().any(|(_, active)| active.len() > 1));
        prop_assert_eq!(stretches.iter().map(|(time, _)| *time).sum::<Duration>(), Duration::from_secs(60));
        let reread = Schedule::from_document(Document::parse("s.yml".to_owned(), schedule.to_yaml()).unwrap());
        prop_assert_eq!(reread.unwrap().0, generate(seed, 60, recovery, &FaultKind::DEFAULT));
    }

    #[test]
    fn the_shortest_run_has_a_fault_of_any_kind(seed: u32, seconds in 1u64..=5, kind in 0usize..18) {
        let kinds = Vec::from_iter(FaultKind::all(&Default::default()).nth(kind));
        let schedule = generate(seed, seconds, 10, &kinds);
        prop_assert!(schedule.faults().any(|fault| fault.kind() != FaultKind::Snapshot));
    }

    #[test]
    fn damage_keeps_to_a_minority_and_meets_only_mild_faults(seed: u32) {
        let schedule = generate(seed, 600, 5, &[FaultKind::Wipe, FaultKind::BitFlip, FaultKind::Kill, FaultKind::Loss]);
        let is_damage = |fault: &&Fault| fault.kind().family() == Family::Disk;
        let hit: HashSet<_> = schedule.faults().filter(is_damage).flat_map(|it| it.target.as_slice()).map(Target::word).collect();
        prop_assert_eq!(hit.len(), 2);
        for (_, active) in stretches(&schedule).into_iter().filter(|(_, active)| active.iter().any(is_damage)) {
            prop_assert_eq!(active.iter().filter(|fault| !fault.kind().is_mild()).count(), 1);
        }
    }
}

#[test]
fn a_given_interval_decides_the_pace_whatever_was_measured() {
    let seconds = Duration::from_secs;
    let pace = |measured| Pace::new(Some(Period(seconds(3))), None, seconds(measured), seconds(60));
    assert_eq!(
        [pace(2), pace(20)],
        [Pace { fault_interval: Period(seconds(3)), recovery_time: Period(seconds(6)) }; 2]
    );
    let [quick, slow] = [2, 10].map(|recovery| generate(1, 600, recovery, &FaultKind::DEFAULT).faults().count());
    assert!((570..=630).contains(&quick) && (114..=126).contains(&slow), "{quick} {slow}");
}
