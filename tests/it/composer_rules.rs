//! Plays generated schedules against the scheduler, and holds what happens to Test Composer's rules.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;

use topo::composer::{Scheduler, timelines};
use topo::plan::Prefix::{self, *};
use topo::plan::TestCommand;
use topo::schedule::{Ending, FaultKind, GeneratorOptions, Node, Schedule, Step};

#[derive(Clone, Debug, PartialEq)]
enum Happening {
    Start(TestCommand),
    End(TestCommand),
    Kill,
    Faults(bool),
}
use Happening::*;

/// The rules, written down apart from the scheduler. Returns the first that one timeline breaks.
fn broken_rule(timeline: &[Happening]) -> Option<&'static str> {
    let (mut running, mut started): (Vec<&TestCommand>, Vec<&TestCommand>) = Default::default();
    let (mut has_faults, mut was_killed) = (false, false);
    let is_quiet = |command: &&TestCommand| matches!(command.prefix, First | Finally | Eventually);
    let is_driver = |command: &&TestCommand| matches!(command.prefix, ParallelDriver | SerialDriver | SingletonDriver);
    for happening in timeline {
        match happening {
            End(command) => drop(running.remove(running.iter().position(|other| *other == command)?)),
            Kill => was_killed |= !std::mem::take(&mut running).is_empty(),
            Faults(true) if running.iter().any(is_quiet) => return Some("a fault during a quiet command"),
            Faults(are_on) => has_faults = *are_on,
            Start(command) => {
                let any_started = |prefixes: &[Prefix]| started.iter().any(|other| prefixes.contains(&other.prefix));
                let drivers: Vec<Prefix> =
                    running.iter().copied().filter(is_driver).map(|other| other.prefix).collect();
                let rules = [
                    (started.iter().any(|other| other.template != command.template), "two templates"),
                    (any_started(&[Finally, Eventually]), "testing resumed"),
                    (running.iter().any(is_quiet), "beside a quiet command"),
                    (is_quiet(&command) && (has_faults || !running.is_empty()), "a quiet command is not alone"),
                    (command.prefix == First && !started.is_empty(), "first is not first"),
                    (command.prefix == Finally && was_killed, "finally after a kill"),
                    (command.prefix == SerialDriver && !drivers.is_empty(), "serial beside a driver"),
                    (command.prefix == ParallelDriver && drivers.contains(&SerialDriver), "parallel beside serial"),
                    (command.prefix == SingletonDriver && started.iter().any(is_driver), "a singleton after a driver"),
                    (is_driver(&command) && any_started(&[SingletonDriver]), "a driver after a singleton"),
                ];
                if let Some((_, rule)) = rules.into_iter().find(|(is_broken, _)| *is_broken) {
                    return Some(rule);
                }
                running.push(command);
                started.push(command);
            }
        }
    }
    None
}

/// Commands end at random moments, and their container comes and goes.
fn play(steps: &[Step], commands: &[TestCommand], random: &mut fastrand::Rng) -> Vec<Happening> {
    let named = |name: &str| commands.iter().find(|command| command.to_string() == name).unwrap().clone();
    let (mut log, mut running, mut scheduler) = (Vec::new(), Vec::new(), Scheduler::new(Vec::new(), 1, 0));
    let mut tick = |log: &mut Vec<_>, running: &mut Vec<TestCommand>, scheduler: &mut Scheduler| {
        if !running.is_empty() && random.u8(..3) == 0 {
            let command = running.remove(random.usize(..running.len()));
            scheduler.ended(&command, true);
            log.push(End(command));
        }
        let is_up = random.u8(..5) != 0;
        if let Some(command) = scheduler.start_one(|_| is_up) {
            assert!(is_up);
            running.push(command.clone());
            log.push(Start(command));
        }
    };
    for step in steps {
        match step {
            Step::Inject(_) => log.push(Faults(true)),
            Step::Heal(what) => log.extend((what == "all").then_some(Faults(false))),
            Step::Run(run) => log.extend([Start, End].map(|mark| mark(named(run.command.as_ref().unwrap())))),
            Step::Drive(drive) => {
                scheduler =
                    Scheduler::new(drive.commands.iter().map(|name| named(name)).collect(), drive.parallel, drive.seed)
            }
            Step::Wait(_) => (0..8).for_each(|_| tick(&mut log, &mut running, &mut scheduler)),
            Step::Finish(ending) => {
                scheduler.wind_down();
                let mut ticks = 0;
                while !scheduler.has_covered_all() || (*ending == Ending::Wait && !running.is_empty()) {
                    tick(&mut log, &mut running, &mut scheduler);
                    ticks += 1;
                    assert!(ticks < 10_000, "the scheduler is stuck");
                }
                log.push(Kill);
            }
            _ => {}
        }
    }
    log
}

fn command(template: u8, prefix: Prefix, number: usize) -> TestCommand {
    TestCommand { template: format!("t{template}"), prefix, name: format!("{prefix:?}{number}"), service: "w".into() }
}

proptest! {
    #![proptest_config(crate::support::seeded())]
    #[test]
    fn no_rule_is_broken_and_every_command_runs(shape in prop::collection::vec((0u8..2, 0usize..7), 1..12), seed: u32, parallel in 1usize..6) {
        let mut commands: Vec<_> = shape.iter().enumerate().map(|(number, (template, prefix))| command(*template, Prefix::ALL[*prefix].0, number)).collect();
        commands.sort();
        let nodes = ["a", "b", "c"].map(|name| Node::new(name, "g"));
        let options = GeneratorOptions { seed: seed.into(), duration: Duration::from_secs(200), kinds: FaultKind::DEFAULT.into(),  parallel, ..GeneratorOptions::default() };
        let plan = topo::plan::Plan::new("t".into(), Vec::new(), topo::base::yaml::Document::parse("t".to_owned(), String::new()).unwrap());
        let schedule = Schedule::generate(&plan, &options, &timelines(&commands), &nodes);
        prop_assert_eq!(&schedule, &Schedule::generate(&plan, &options, &timelines(&commands), &nodes));

        let mut ran = BTreeSet::new();
        for steps in schedule.timelines() {
            let log = play(steps, &commands, &mut fastrand::Rng::with_seed(seed.into()));
            prop_assert_eq!(&log, &play(steps, &commands, &mut fastrand::Rng::with_seed(seed.into())));
            prop_assert_eq!(broken_rule(&log), None, "{:?}", log);
            let has_first = commands.iter().any(|first| first.prefix == First && matches!(&log[0], Start(one) if one.template == first.template));
            prop_assert!(!has_first || matches!(&log[0], Start(one) if one.prefix == First));
            ran.extend(log.into_iter().filter_map(|happening| if let End(command) = happening { Some(command) } else { None }));
        }
        prop_assert_eq!(Vec::from_iter(ran), commands);
    }
}

#[test]
fn the_rules_reject_each_kind_of_mistake() {
    let [start, end] = [Start, End].map(|mark| move |prefix| mark(command(0, prefix, 0)));
    let mistakes = [
        vec![start(Anytime), Start(command(1, Anytime, 0))],
        vec![start(Finally), end(Finally), start(Anytime)],
        vec![start(First), start(Anytime)],
        vec![Faults(true), start(Eventually)],
        vec![start(Anytime), end(Anytime), start(First)],
        vec![start(Anytime), Kill, start(Finally)],
        vec![start(ParallelDriver), start(SerialDriver)],
        vec![start(SerialDriver), start(ParallelDriver)],
        vec![start(SerialDriver), end(SerialDriver), start(SingletonDriver)],
        vec![start(SingletonDriver), end(SingletonDriver), start(ParallelDriver)],
        vec![start(First), Faults(true)],
    ];
    let rules: BTreeSet<_> = mistakes.iter().map(|timeline| broken_rule(timeline).unwrap()).collect();
    assert_eq!(rules.len(), mistakes.len());
}
