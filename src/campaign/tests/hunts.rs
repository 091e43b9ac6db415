use std::cell::{Cell, RefCell};

use super::*;
use crate::backend::Observation;
use crate::base::duration::Period;
use crate::base::files::Stored;
use crate::base::verdict::Verdict;
use crate::campaign::{HuntOptions, Start, Test, TestOptions, hunt};
use crate::record::folder::{HUNT_FILE, REPORT_FILE};
use crate::record::hunt::{Effort, Finding, Hunt, Standing, Strategy};
use crate::schedule::{GeneratorOptions, Schedule, edit};

fn options(seconds: u64, most_findings: usize) -> HuntOptions {
    HuntOptions {
        budget: Some(Period(Duration::from_secs(seconds))),
        jobs: Some(1),
        most_findings: Some(most_findings),
    }
}

impl System {
    async fn begin(&self, strategy: Strategy, seed: u64, from: Option<Schedule>, options: HuntOptions) -> Hunt {
        let generator = GeneratorOptions { seed, parallel: 1, ..GeneratorOptions::default() };
        let (effort, faults) =
            (Effort { most_runs: 40, replays: 3 }, self.faults.iter().map(|it| it.to_string()).collect());
        let (zones, templates, fault_interval, recovery_time) = Default::default();
        let asked =
            TestOptions { generator, faults, zones, templates, fault_interval, recovery_time, allows_unreached: false };
        let test = &Test::new(asked, &self.plan).unwrap();
        hunt(&self.runner(), Start::New { test, strategy, from, effort }, options).await.unwrap()
    }

    fn hunt(&self, seed: u64, options: HuntOptions) -> Hunt {
        in_paused_time(self.begin(Strategy::Guided, seed, None, options))
    }
}

fn faults_of(finding: &Finding) -> Vec<String> {
    let schedule = Schedule::read(&finding.schedule).unwrap().0;
    let cue = |fault: &crate::schedule::Fault| {
        fault.when.as_ref().map(|when| format!(" when it {}", when.cue)).unwrap_or_default()
    };
    schedule.faults().map(|fault| format!("{}{}", fault.kind(), cue(fault))).collect()
}

fn entries_of(hunt: &Hunt) -> Vec<String> {
    let names = std::fs::read_dir(&hunt.record).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    Vec::from_iter(std::collections::BTreeSet::from_iter(names))
}

#[test]
fn a_bug_behind_three_faults_is_found_and_shrunk_to_them_and_chance_misses_it() {
    let system = System::new(|cluster, node, action| {
        sound(cluster, node, action);
        if is_killed_in_replay(cluster, node, action) {
            cluster.hidden_state.borrow_mut().insert(node.into());
        } else if action == Action::Start && cluster.hidden_state.borrow_mut().remove(node) {
            cluster.print_after(900, node, "repairing the index");
            cluster.print_after(1000, node, "it is repaired");
        } else if action == Action::Pause && cluster.has_printed(node, "repairing the index", 100) {
            assert_in(cluster, "always", "the index is whole", false);
        }
    });
    for seed in 1..=3 {
        let hunt = system.hunt(seed, options(300, 1));
        let [finding] = &hunt.findings[..] else { panic!("seed {seed} has {} findings", hunt.findings.len()) };
        assert_eq!((hunt.verdict, &*finding.property), (Verdict::Invalid, "the index is whole"));
        assert_eq!((finding.status, finding.replays, finding.reproduced), (Standing::Shrunk, 3, 3));
        let [_, second, third] = &faults_of(finding)[..] else { panic!("{:?}", finding.steps) };
        assert_eq!([second, third], ["kill when it logged `replaying`", "pause when it logged `repairing the index`"]);
        assert_eq!(entries_of(&hunt), ["finding-1", "finding-1-as-found", "hunt.json", "report.html", "search.json"]);
    }
    let by_chance = in_paused_time(system.begin(Strategy::Random, 1, None, options(1200, 1)));
    assert!(by_chance.verdict == Verdict::Valid && by_chance.faults_injected() > 200);
}

#[test]
fn failures_are_grouped_by_their_cause() {
    let system = System::new(|cluster, node, action| {
        torn_by_a_second_kill(cluster, node, action);
        if action == Action::Resume {
            cluster.exit(node, 134);
        }
    });
    let hunt = system.hunt(1, options(600, 9));
    let mut found = Vec::from_iter(hunt.findings.iter().map(|it| (&*it.property, it.faults)));
    found.sort();
    assert_eq!(found, [("No container exits or runs out of memory unprovoked", 1), ("nothing is torn", 2)]);
    assert!(hunt.findings.iter().any(|finding| finding.timelines > 1));
}

#[test]
fn a_failure_that_does_not_come_back_is_listed_and_is_no_bug() {
    thread_local!(static HAS_FAILED: Cell<bool> = const { Cell::new(false) });
    let system = System::new(|cluster, _, _| assert_in(cluster, "always", "<b>in time</b>", HAS_FAILED.replace(true)));
    let hunt = system.hunt(1, options(120, 1));
    let [finding] = &hunt.findings[..] else { panic!() };
    assert_eq!(
        (hunt.verdict, finding.status, finding.replays, finding.reproduced),
        (Verdict::Unknown, Standing::Unconfirmed, 3, 0)
    );
    let page = std::fs::read_to_string(hunt.record.join(REPORT_FILE)).unwrap();
    assert!(page.contains("&lt;b&gt;in time") && page.contains("<li>a lease runs out</li>") && !page.contains("<b>"));
}

#[test]
fn another_crash_does_not_confirm_a_finding_but_other_words_in_it_may_vary() {
    thread_local!(static LINES: RefCell<Vec<&'static str>> = RefCell::default());
    let system = System::new(|cluster, node, action| {
        if action == Action::Start {
            let line = LINES.with_borrow_mut(|lines| if lines.len() > 1 { lines.remove(0) } else { lines[0] });
            cluster.print_after(0, node, line);
        }
    });
    let hunt = |lines: &[&'static str]| {
        LINES.set(lines.into());
        let findings = system.hunt(1, options(120, 1)).findings.into_iter();
        Vec::from_iter(findings.map(|it| (it.failure.unwrap().detail.replace("time ", ""), it.status)))
    };
    let (rare, common) = ("panic: the ledger is corrupt", "panic: out of file handles");
    assert_eq!(hunt(&[rare, common]), [(rare.into(), Standing::Unconfirmed), (common.into(), Standing::Shrunk)]);
    assert_eq!(hunt(&["panic: the index is corrupt", rare]), [(rare.into(), Standing::Shrunk)]);
}

#[test]
fn valid_needs_faults_that_took_effect() {
    let system = System::new(sound);
    let hunt = system.hunt(1, options(120, 1));
    assert_eq!((hunt.verdict, hunt.unreached()), (Verdict::Valid, vec![&"a lease runs out".to_owned()]));
    assert_eq!(entries_of(&hunt), ["hunt.json", "report.html", "search.json"]);

    let hunt = System { ignores_faults: true, ..System::new(sound) }.hunt(1, options(30, 1));
    assert!(hunt.verdict == Verdict::Unknown && hunt.doubts[0].contains("none took effect"), "{:?}", hunt.doubts);
}

#[test]
fn new_coverage_is_a_new_state() {
    let system =
        System::new(|cluster, _, _| cluster.report(Observation::Covered { node: "n1".into(), edges: vec![7, 8] }));
    let [silent, covered] =
        [&System::new(|_, _, _| ()), &system].map(|system| system.hunt(1, options(60, 1)).state_count());
    assert!(covered > silent, "{covered} {silent}");
}

#[test]
fn an_interrupted_hunt_goes_on_from_where_it_was() {
    thread_local!(static INTERRUPTION: Interruption = Interruption::default());
    thread_local!(static ACTIONS: Cell<usize> = const { Cell::new(0) });
    let mut system = System::new(|cluster, node, action| {
        sound(cluster, node, action);
        if ACTIONS.replace(ACTIONS.get() + 1) == 50 {
            INTERRUPTION.with(Interruption::interrupt);
        }
    });
    system.interruption = INTERRUPTION.with(Interruption::clone);
    let stopped = system.hunt(1, options(200, 1));
    assert_eq!((stopped.verdict, &stopped.doubts[..]), (Verdict::Unknown, &["interrupted".to_owned()][..]));

    system.interruption = Interruption::default();
    let (record, folder) =
        (Hunt::load(&stopped.record.join(HUNT_FILE)).unwrap().unwrap().into(), stopped.record.clone());
    let whole = in_paused_time(hunt(
        &system.runner(),
        Start::Resumed { record, folder },
        HuntOptions { budget: None, ..options(0, 1) },
    ))
    .unwrap();
    assert!(
        whole.verdict == Verdict::Valid
            && (200.0..230.0).contains(&whole.seconds)
            && whole.timelines > stopped.timelines
    );
    assert!(whole.states.starts_with(&stopped.states) && whole.states.is_sorted_by_key(|(_, count)| *count));
}

#[test]
fn a_given_schedule_comes_first_and_is_built_on() {
    let system = System::new(|cluster, node, action| {
        if action == (Action::MoveClock { milliseconds: 77_000 }) {
            cluster.print_after(200, node, "the lease is stale");
            cluster.print_after(300, node, "it is renewed");
        } else if action == Action::Kill && cluster.has_printed(node, "the lease is stale", 100) {
            assert_in(cluster, "always", "one holder", false);
        }
    });
    let steps =
        edit::parse("drive: {commands: [t/parallel_driver_b]}, inject: {fault: clock, by: 77s, target: n2}, wait: 1s");
    let from = Schedule { version: 1, steps, ..Schedule::default() };
    let hunt = in_paused_time(system.begin(Strategy::Guided, 1, Some(from), options(120, 1)));
    assert_eq!(faults_of(&hunt.findings[0]), ["clock", "kill when it logged `the lease is stale`"]);
    assert!(!std::fs::read_to_string(&hunt.findings[0].schedule).unwrap().contains("parallel_driver_a"));
}

#[test]
fn a_slow_timeout_is_timed_without_a_probe() {
    let system = System::new(|cluster, node, action| match (node, action) {
        ("n1", Action::Pause) => {
            cluster.print_after(6000, "n2", "taking over");
            cluster.print_after(6100, "n2", "in charge");
        }
        ("n1", Action::Resume) => cluster.forget_lines_of("n2"),
        ("n2", Action::Pause) if cluster.has_printed(node, "taking over", 100) => {
            cluster.print_after(7000, "n3", "both are gone")
        }
        ("n2", Action::Resume) if cluster.has_printed("n3", "both are gone", 60_000) => {
            assert_in(cluster, "always", "one is in charge", false)
        }
        ("n2", Action::Resume) => cluster.forget_lines_of("n3"),
        _ => {}
    });
    assert_eq!(
        faults_of(&system.hunt(1, options(300, 1)).findings[0]),
        ["pause", "pause when it logged `taking over`"]
    );
}

#[test]
fn a_first_fault_is_aimed_at_what_comes_by_itself() {
    fn compact_now_and_then(cluster: &FakeCluster) {
        for second in (7..200).step_by(7) {
            cluster.print_after(1000 * second, "n3", "a compaction begins");
            cluster.print_after(1000 * second + 100, "n3", "it is done");
        }
    }
    let mut system = System::new(|cluster, node, action| {
        sound(cluster, node, action);
        if action == Action::Kill && cluster.has_printed(node, "a compaction begins", 80) {
            cluster.hidden_state.borrow_mut().insert(node.into());
        } else if is_killed_in_replay(cluster, node, action) && cluster.hidden_state.borrow().contains(node) {
            assert_in(cluster, "always", "nothing is torn", false);
        } else if (node, action) == ("n3", Action::Start) {
            compact_now_and_then(cluster);
        }
    });
    system.on_start = |cluster| {
        set_up(cluster);
        compact_now_and_then(cluster);
    };
    let found = faults_of(&system.hunt(2, options(900, 1)).findings[0]);
    assert_eq!(found, ["kill when it logged `a compaction begins`", "kill when it logged `replaying`"]);
}

#[test]
fn valid_needs_each_always_assertion_and_each_chosen_kind() {
    let mut system = System { faults: &["kill", "pause", "clock", "stop", "loss", "throttle"], ..System::new(sound) };
    system.on_start = |cluster| {
        set_up(cluster);
        cluster.write_message("client", r#"{"antithesis_assert": {"assert_type": "always", "message": "deaf", "hit": false, "condition": false, "must_hit": true}}"#);
    };
    let Hunt { verdict, doubts, .. } = system.hunt(1, options(5, 1));
    assert_eq!(verdict, Verdict::Unknown);
    assert!(
        doubts.contains(&"no loss took effect, in 0 tries".into())
            && doubts.contains(&"the Always assertion `deaf` was never reached".into()),
        "{doubts:?}"
    );
}

#[test]
fn a_command_that_hangs_does_not_outlast_the_budget_for_long() {
    let hunt = System { on_exec: |_, _| Reply(3000, "", 0), ..System::new(sound) }.hunt(1, options(20, 1));
    assert!(
        hunt.seconds < 120.0 && hunt.doubts[0].contains("while it waited for t/parallel_driver_"),
        "{:?}",
        hunt.doubts
    );
}

#[test]
fn an_interruption_keeps_the_smallest_schedule_so_far() {
    thread_local!(static INTERRUPTION: Interruption = Interruption::default());
    thread_local!(static FAILURES: Cell<usize> = const { Cell::new(0) });
    let mut system = System::new(|cluster, node, action| {
        torn_by_a_second_kill(cluster, node, action);
        if is_killed_in_replay(cluster, node, action) && FAILURES.replace(FAILURES.get() + 1) == 3 {
            INTERRUPTION.with(Interruption::interrupt);
        }
    });
    system.interruption = INTERRUPTION.with(Interruption::clone);
    let kill = "inject: {fault: kill, target: n1}";
    let steps = format!(
        "drive: {{commands: [t]}}, inject: {{fault: loss, target: n2}}, {kill}, heal: all, wait: 740ms, {kill}"
    );
    let from = Schedule { version: 1, steps: edit::parse(&steps), ..Schedule::default() };
    let hunt = in_paused_time(system.begin(Strategy::Guided, 1, Some(from), options(1, 1)));
    assert_eq!(
        (hunt.verdict, hunt.findings[0].status, faults_of(&hunt.findings[0]).len()),
        (Verdict::Invalid, Standing::Confirmed, 2)
    );
}
