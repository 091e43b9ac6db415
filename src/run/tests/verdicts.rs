//! Each way in which a run can go wrong, and its harmless neighbour.

use super::*;
use crate::backend::Observation;
use crate::base::verdict::Verdict::{Invalid, Unknown, Valid};
use crate::record::Outcome;

const KILL: &[FaultKind] = &[FaultKind::Kill];

/// The healthy system, but for what its driver does.
macro_rules! driver {
    ($cluster:ident => $body:expr) => {
        System {
            on_exec: |$cluster, program| {
                if program == "parallel_driver_a" {
                    $body;
                }
                healthy($cluster, program)
            },
            ..System::driven()
        }
    };
}

#[test]
fn smoke_and_test_agree_on_assertions() {
    for (system, verdict, reason) in [
        (System::driven(), Valid, ""),
        (driver!(cluster => cluster.write_message("a", &always(false))), Invalid, "Always"),
        (driver!(cluster => cluster.write_message("a", "{\"antithesis_assert\": 1}")), Unknown, "cannot be read"),
        (
            driver!(cluster => cluster.report(Observation::SdkOutputLost { node: "a".into(), why: "full".into() })),
            Unknown,
            "may be lost",
        ),
    ] {
        assert_verdict(&system.run(&SMOKE), verdict, reason);
        assert_verdict(&system.test(1, KILL), verdict, reason);
    }
}

#[test]
fn a_torn_line_is_normal_only_after_a_kill() {
    let system = driver!(cluster => cluster.write_message("a", &always(true)[..40]));
    assert_verdict(&system.replay("run: {command: t/parallel_driver_a}"), Unknown, "cannot be read");
    let steps = "run: {command: t/parallel_driver_a}, inject: {fault: kill, target: a}";
    assert_verdict(&system.replay(steps), Valid, "killed while it wrote");

    let with_history =
        |ending: &str| System::driven().with_file("client", "/histories/h.jsonl", format!("{HISTORY}{ending}").leak());
    assert_verdict(&with_history("{\"process\":1,").test(1, KILL), Valid, "killed while it wrote");
    assert_verdict(&with_history("{\"process\":1,").test(1, &[]), Unknown, "cut short");
    assert_verdict(&with_history("{\"value\":}\n").test(1, KILL), Unknown, "line 6 of the history h");
    assert_verdict(&System::driven().with_file("client", "/histories/h.edn", "").test(1, KILL), Unknown, "h.edn");
}

#[test]
fn faults_must_be_seen_in_place() {
    let ignoring = System { ignores_faults: true, ..System::driven() };
    for kind in [
        FaultKind::Kill,
        FaultKind::Pause,
        FaultKind::Partition,
        FaultKind::Wipe,
        FaultKind::PowerLoss,
        FaultKind::DiskStall,
    ] {
        let kind = [kind];
        assert_verdict(&System::driven().test(1, &kind), Valid, "");
        assert_verdict(&ignoring.test(1, &kind), Unknown, "none took effect");
    }
    let steps = "drive: {commands: [t]}, inject: {fault: throttle, target: a}, inject: {fault: pause, target: b}";
    assert_verdict(&ignoring.replay(steps), Unknown, "pause on b had no effect");
    assert_verdict(&ignoring.test(1, &[FaultKind::Throttle, FaultKind::Pause]), Valid, "had no effect");
}

#[test]
fn a_written_fault_may_be_skipped_only_for_a_pause_that_the_workload_asked_for() {
    let steps =
        "drive: {commands: [t]}, inject: {fault: kill, target: a}, wait: 2s, inject: {fault: pause, target: leader}";
    assert_verdict(&System::driven().replay(steps), Unknown, "pause was skipped: no service is leader");
    let system = driver!(cluster => cluster.report(Observation::QuietRequest { token: "1".into(), length: Duration::from_secs(99) }));
    let steps =
        "inject: {fault: kill, target: a}, run: {command: t/parallel_driver_a}, inject: {fault: pause, target: b}";
    assert_verdict(&system.replay(steps), Valid, "has asked for no faults");
}

#[test]
fn a_broken_probe_proves_nothing() {
    let cases: [(Behaviour, _, _); 4] = [
        (
            |cluster, name| if name == "roles" { Reply(0, "no such file", 127) } else { healthy(cluster, name) },
            Unknown,
            "no such file",
        ),
        (
            |cluster, name| if name == "roles" { Reply(0, "a follower\n", 0) } else { healthy(cluster, name) },
            Unknown,
            "never showed one",
        ),
        (
            |cluster, name| if name == "recovered" { Reply(0, "", 126) } else { healthy(cluster, name) },
            Unknown,
            "cannot run",
        ),
        (
            |cluster, name| if name == "recovered" { Reply(0, "", 1) } else { healthy(cluster, name) },
            Invalid,
            "still fails",
        ),
    ];
    for (on_exec, verdict, reason) in cases {
        assert_verdict(&System { on_exec, ..System::driven() }.test(1, KILL), verdict, reason);
    }
}

#[test]
fn an_exit_is_a_crash_unless_it_ends_a_job_or_precedes_a_good_start() {
    let restarts = driver!(cluster => { cluster.exit("a", 0); cluster.start_node("a") });
    assert_verdict(&restarts.run(&SMOKE), Invalid, "a exited with code 0");
    assert_verdict(&driver!(cluster => cluster.exit("job", 0)).run(&SMOKE), Valid, "job finished");
    assert_verdict(&driver!(cluster => cluster.exit("job", 1)).run(&SMOKE), Invalid, "job exited with code 1");

    let stumbles: fn(&FakeCluster) = |cluster| {
        cluster.exit("a", 1);
        cluster.start_node("a");
        cluster.write_message("client", SETUP_COMPLETE);
    };
    assert_verdict(&System { on_start: stumbles, ..System::driven() }.test(1, KILL), Valid, "restarted and stayed up");
    assert_verdict(&System { on_start: stumbles, ..restarts }.run(&SMOKE), Invalid, "before setup_complete");
    let dies = System { on_start: |cluster| cluster.exit("a", 7), ..System::driven() };
    assert_verdict(&dies.run(&SMOKE), Invalid, "a exited with code 7");
}

#[test]
fn a_fatal_line_counts_in_any_log_file_unless_the_node_was_damaged() {
    let system = System::driven().with_file("a", "/logs/old/server.1", "fine\npanic: oh\n");
    assert_verdict(&system.test(1, KILL), Invalid, "panic: oh");
    assert_verdict(&system.replay("drive: {commands: [t]}, inject: {fault: wipe, target: a}"), Valid, "");
    assert_verdict(&system.replay("drive: {commands: [t]}, inject: {fault: wipe, target: b}"), Invalid, "panic: oh");
}

#[test]
fn a_command_that_can_never_run_is_a_doubt() {
    let on_start = |cluster: &FakeCluster| {
        cluster.exit("job", 0);
        cluster.write_message("client", SETUP_COMPLETE);
    };
    let holding =
        |path: &str| System { on_start, ..System::driven() }.with_file("job", &format!("/{TEST_FOLDER}/{path}"), "");
    assert_verdict(&holding("u/anytime_b").run(&SMOKE), Unknown, "u/anytime_b never ran");
    assert_verdict(&holding("u/anytime_b").test(1, KILL), Unknown, "u/anytime_b never ran");
    assert_verdict(&holding("t/parallel_driver_a").test(1, KILL), Valid, "");
    assert_verdict(&System::new(&[]).test(1, KILL), Unknown, "no container holds");
}

#[test]
fn the_recovery_clock_runs_beside_a_slow_closing_command() {
    let on_exec: Behaviour =
        |cluster, name| if name == "eventually_b" { Reply(300, "", 0) } else { healthy(cluster, name) };
    let recovering_in = |seconds| System {
        on_exec,
        recovery: Duration::from_secs(seconds),
        ..System::new(&["t/parallel_driver_a", "t/eventually_b"])
    };
    assert_verdict(&recovering_in(50).test(1, KILL), Valid, "");
    assert_verdict(&recovering_in(90).test(1, KILL), Invalid, "is not ready");
}

#[test]
fn finally_runs_after_a_fault_killed_a_command() {
    let on_exec: Behaviour =
        |cluster, name| if name == "singleton_driver_a" { Reply(500, "", 0) } else { healthy(cluster, name) };
    let system = System { on_exec, ..System::new(&["t/finally_b"]) }.with_file(
        "a",
        &format!("/{TEST_FOLDER}/t/singleton_driver_a"),
        "",
    );
    let results = system.test(1, KILL);
    assert_verdict(&results, Valid, "");
    assert_eq!(
        Vec::from_iter(results.timelines[0].commands.iter().map(|run| run.outcome)),
        [Outcome::Killed, Outcome::Passed]
    );
}

#[test]
fn a_process_that_does_the_work_ends_the_timeline_by_exiting_0() {
    let ending: Behaviour = |cluster, name| match name {
        "first_a" => Reply(0, "", 0),
        "end" => {
            cluster.exit("a", 0);
            Reply(0, "", 0)
        }
        _ => healthy(cluster, name),
    };
    let system =
        System { on_exec: ending, ..System::new(&[]) }.with_file("a", &format!("/{TEST_FOLDER}/t/first_a"), "");
    let results = system.replay("run: {command: t/first_a}, run: {exec: [end], service: client}, wait: 1h");
    assert_verdict(&results, Valid, "a finished");
    assert!(results.timelines[0].end < 60.0);
}

#[test]
fn a_pause_does_not_explain_a_command_that_dies_of_a_signal() {
    let on_exec: Behaviour =
        |cluster, name| if name == "anytime_a" { Reply(5, "", 139) } else { healthy(cluster, name) };
    let system = System { on_exec, ..System::new(&[]) }.with_file("a", &format!("/{TEST_FOLDER}/t/anytime_a"), "");
    let hit_by = |fault| {
        system.replay(&format!("start: t/anytime_a, wait: 1s, inject: {{fault: {fault}, target: a}}, wait: 1s"))
    };
    assert_verdict(&hit_by("pause"), Invalid, "exited with code 139");
    assert_verdict(&hit_by("kill"), Valid, "");
}

#[test]
fn work_that_does_not_end_gets_a_warning() {
    assert_verdict(&System::new(&["t/first_a"]).run(&SMOKE), Valid, "client was still at work");
}

#[test]
fn a_trigger_may_delay_its_fault_aim_it_at_the_others_and_follow_another() {
    let mut system = System::driven();
    system.on_start = |cluster| {
        cluster.write_message("client", SETUP_COMPLETE);
        cluster.print_after(1000, "a", "first");
        cluster.print_after(1500, "b", "second");
        cluster.print_after(3000, "b", "second");
    };
    let results = system.replay(
        "drive: {commands: [t]}, inject: {fault: throttle, target: others, when: {log: first, after: 1s}},
        inject: {fault: kill, target: trigger, when: {log: second}}",
    );
    let faults = Vec::from_iter(results.timelines[0].faults.iter().map(|it| (it.services.join(" "), it.start.round())));
    assert_eq!(faults, [("b".into(), 2.0), ("b".into(), 3.0)]);
}

#[test]
fn a_trigger_waits_for_a_kill_only_on_the_same_node() {
    let mut system = System { clearing_up: Duration::from_secs(3), ..System::driven() };
    system.on_start = |cluster| {
        cluster.write_message("client", SETUP_COMPLETE);
        cluster.print_after(1000, "b", "sending");
        cluster.print_after(2000, "b", "reset by peer");
    };
    for first in
        ["wait: 1s, inject: {fault: kill, target: a}", "inject: {fault: kill, target: a, when: {log: sending}}"]
    {
        for (second, start) in [("kill, target: b", 2.0), ("pause, target: b", 2.0), ("power_loss, target: a", 4.0)] {
            let results = system.replay(&format!(
                "drive: {{commands: [t]}}, {first}, inject: {{fault: {second}, when: {{log: reset}}}}"
            ));
            let starts = Vec::from_iter(results.timelines[0].faults.iter().map(|fault| fault.start.round()));
            assert_eq!((results.verdict, starts), (Valid, vec![1.0, start]), "{first}, {second}");
        }
    }
}

#[test]
fn a_fault_may_be_aimed_at_the_service_that_a_line_names() {
    let mut system = System::driven();
    system.on_start = |cluster| {
        cluster.write_message("client", SETUP_COMPLETE);
        for (milliseconds, line) in
            [(1000, "sending to nobody"), (2000, "sending to b-2 and a"), (3000, "sending to b:7000")]
        {
            cluster.print_after(milliseconds, "a", line);
        }
    };
    let results =
        system.replay("drive: {commands: [t]}, inject: {fault: kill, target: mentioned, when: {log: sending}}");
    let fault = &results.timelines[0].faults[0];
    assert_eq!((&fault.services[..], fault.start.round()), (&["b".to_owned()][..], 3.0));
}

#[test]
fn commands_do_not_wait_long_for_a_system_that_will_never_recover() {
    let mut system = System::new(&["t/eventually_reads"]);
    system.on_exec = |cluster, program| match program {
        "eventually_reads" => {
            cluster.exit("b", 1);
            Reply(500, "", 0)
        }
        "recovered" => Reply(1, "", 1),
        _ => healthy(cluster, program),
    };
    let results = system.replay("inject: {fault: pause, target: a}, heal: all, run: {command: t/eventually_reads}");
    assert_verdict(&results, Verdict::Invalid, "b exited with code 1");
    assert!(results.timelines[0].end < 30.0);
}
