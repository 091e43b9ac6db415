//! topo against porcupine-rs on Porcupine's etcd histories, with parsing left out for both.

#[path = "../../tests/it/support/porcupine.rs"]
mod porcupine;

use topo::check::history::{History, Keep, Operation, Outcome};
use topo::check::models::{Budget, Checker, FailedCas, Model, Options};

use crate::{Target, median_seconds};

#[derive(Clone, Debug)]
enum Step {
    Read(Option<i64>),
    Write(Option<i64>),
    Cas(Option<i64>, Option<i64>, Outcome),
}

#[derive(Clone)]
struct Etcd;

impl porcupine_rs::Model for Etcd {
    type State = Option<i64>;
    type Op = Step;
    type Metadata = ();

    fn init() -> Self::State {
        None
    }

    fn step(now: &Self::State, step: &Step) -> (bool, Self::State) {
        match *step {
            Step::Read(value) => (value == *now, *now),
            Step::Write(value) => (true, value),
            Step::Cas(from, to, outcome) if from == *now => (outcome != Outcome::Fail, to),
            Step::Cas(_, _, outcome) => (outcome != Outcome::Ok, *now),
        }
    }
}

fn for_porcupine(operation: &Operation) -> Option<porcupine_rs::Operation<Etcd>> {
    let op = match (operation.f.as_str(), operation.input.pair()) {
        ("read", _) => operation.is_ok().then(|| Step::Read(operation.output.int()))?,
        (_, Some((from, to))) => Step::Cas(from.int(), to.int(), operation.outcome),
        _ => Step::Write(operation.input.int()),
    };
    let (call_time, return_time) = (operation.invoked as i64, operation.completed.min(1 << 40) as i64);
    Some(porcupine_rs::Operation { client_id: None, call_time, return_time, op, metadata: None })
}

pub fn targets(rounds: usize) -> Vec<Target> {
    let target = "etcd histories: at least twice porcupine-rs's speed".to_owned();
    let Some(corpus) = std::env::var_os("TOPO_CORPUS") else {
        return vec![(target, "not run: TOPO_CORPUS is not set".into(), false)];
    };
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let text = porcupine::to_edn(&std::fs::read_to_string(entry.ok()?.path()).ok()?);
        History::read(String::new(), text.as_bytes(), usize::MAX, Keep::Everything).ok()
    };
    let folder =
        std::path::Path::new(&corpus).join("histories/porcupine/etcd").read_dir().expect("the corpus has them");
    let histories: Vec<History> = folder.map(|entry| read(entry).expect("it is a history")).collect();
    let theirs: Vec<Vec<_>> =
        histories.iter().map(|history| history.operations.iter().filter_map(for_porcupine).collect()).collect();

    let options =
        Options { model: Some(Model::CasRegister), failed_cas: Some(FailedCas::Mismatch), ..Options::default() };
    let is_valid = |history| {
        let finding = Checker::new(history, options.clone(), Budget::default()).and_then(|checker| checker.check());
        finding.expect("it fits the model").verdict() == topo::base::verdict::Verdict::Valid
    };
    let (mut our_verdicts, mut their_verdicts) = (Vec::new(), Vec::new());
    let our_time = median_seconds(rounds, || our_verdicts = histories.iter().map(is_valid).collect());
    let their_time = median_seconds(rounds, || {
        their_verdicts = theirs.iter().map(|history| porcupine_rs::check_operations(history)).collect()
    });
    assert_eq!(our_verdicts, their_verdicts);
    let (count, ratio) = (histories.len(), their_time / our_time);
    vec![(
        target,
        format!("{count} in {our_time:.3} s with witnesses, against {their_time:.3} s, {ratio:.1}x"),
        ratio >= 2.0,
    )]
}
