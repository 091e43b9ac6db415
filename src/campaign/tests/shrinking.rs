use std::cell::RefCell;

use super::*;
use crate::base::error::Result;
use crate::base::yaml::Document;
use crate::campaign::{Replays, Shrinking, replay_shrunk};
use crate::record::hunt::Effort;
use crate::schedule::{Schedule, Step, edit};

const NOISE: &str =
    "inject: {fault: loss, target: n3}, wait: 3s, inject: {fault: throttle, target: n2}, wait: 3s, heal: all, wait: 3s";

impl System {
    fn shrink(&self, steps: &str) -> Result<(Vec<Step>, Replays)> {
        let text = format!(
            "version: 1\nsteps: [drive: {{commands: [t/parallel_driver_a, t/parallel_driver_b]}}, wait: 1s, {steps}]"
        );
        let (schedule, document) = Schedule::from_document(Document::parse("s.yml".to_owned(), text)?)?;
        let path = self.folder.path().join("shrunk.yml");
        let shrinking = Shrinking { path: path.clone(), effort: Effort { most_runs: 60, replays: 10 }, jobs: Some(1) };
        let replays = in_paused_time(replay_shrunk(&self.runner(), (&schedule, &document), None, shrinking))?;
        Ok((Schedule::read(&path)?.0.steps, replays))
    }
}

#[test]
fn faults_targets_times_and_commands_all_shrink() {
    let system = System::new(|cluster, node, action| match (node, action) {
        ("n2", Action::Pause) => cluster.print_after(2200, "n1", "n2 is dead"),
        ("n2", Action::Resume) if cluster.has_printed("n1", "n2 is dead", 100_000) => {
            assert_in(cluster, "always", "it stays dead", false)
        }
        _ => {}
    });
    let (steps, replays) = system
        .shrink(&format!("{NOISE}, inject: {{fault: pause, target: all}}, wait: 40s, heal: all, wait: 1s, {NOISE}"))
        .unwrap();
    let expected = "drive: {commands: [t/parallel_driver_b]}, wait: 1s, inject: {id: f1, fault: pause, target: n2}, wait: 5s, heal: all, wait: 1250ms";
    assert_eq!((steps, replays.failed, replays.runs), (edit::parse(expected), 10, 10));
}

#[test]
fn a_lucky_time_becomes_a_trigger() {
    let kill = "inject: {fault: kill, target: n1}";
    let (steps, _) =
        System::new(torn_by_a_second_kill).shrink(&format!("{NOISE}, {kill}, heal: all, wait: 740ms, {kill}")).unwrap();
    let second = "inject: {id: f2, fault: kill, target: trigger, when: {log: replaying, service: f1, timeout: 30s}}";
    assert_eq!(steps[2..], edit::parse(&format!("inject: {{id: f1, fault: kill, target: n1}}, heal: all, {second}")));
}

#[test]
fn a_failure_that_shows_only_sometimes_is_shrunk_too_and_has_its_rate() {
    thread_local!(static COIN: RefCell<fastrand::Rng> = fastrand::Rng::with_seed(0).into());
    let system = System::new(|cluster, _, action| {
        if action == Action::Pause && COIN.with_borrow_mut(fastrand::Rng::bool) {
            assert_in(cluster, "always", "heads", false);
        }
    });
    let shrunk = |seed| {
        COIN.set(fastrand::Rng::with_seed(seed));
        system.shrink(&format!("{NOISE}, {NOISE}, inject: {{fault: pause, target: n1}}, {NOISE}, {NOISE}")).ok()
    };
    let all = Vec::from_iter((1..=8).filter_map(shrunk));
    let smallest =
        all.iter().filter(|(steps, replays)| edit::count_faults(steps) == 1 && (1..10).contains(&replays.failed));
    assert!(smallest.count() >= 5, "{:?}", Vec::from_iter(all.iter().map(|(steps, _)| edit::count_faults(steps))));
}

#[test]
fn a_schedule_that_passes_is_not_shrunk() {
    let error = System::new(sound).shrink(NOISE).err().unwrap();
    assert_eq!(error.message, "this schedule does not fail, so there is nothing to shrink");
}

#[test]
fn a_trigger_gains_the_name_that_mattered() {
    let mut system = System::new(|cluster, node, action| {
        if action == Action::Kill && cluster.has_printed(node, "n3 has voted 5 times in all", 50) {
            assert_in(cluster, "always", "both agree", false);
        }
    });
    system.on_start = |cluster| {
        set_up(cluster);
        cluster.print_after(500, "n1", "n2 has voted 5 times in all");
        cluster.print_after(1500, "n1", "n3 has voted 5 times in all");
    };
    let (steps, _) = system.shrink("inject: {fault: kill, target: trigger, when: {log: times in all}}").unwrap();
    assert_eq!(steps[2..], edit::parse("inject: {id: f1, fault: kill, target: trigger, when: {log: n3 has voted}}"));
}
