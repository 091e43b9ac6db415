//! Cuts a history that has no legal order down to the few calls that prove it.
//!
//! Leaving a write out could make a legal history look illegal. So a call that is not in the witness
//! becomes optional, and the witness holds whatever the others did.

use super::search::{Call, Ending, search};
use super::{Problem, narrow};
use crate::check::history::access::accesses;
use crate::check::history::{Datum, History, NEVER, Operation};
use crate::check::models::{Budget, Checker, Witness};

const MOST_TRIALS: usize = 300;
/// For all the trials together, in calls looked at and steps of the search: a second or two.
const MOST_WORK: usize = 20_000_000;
const MOST_SHOWN: usize = 20;

/// `culprit` is the call that the search could not get past.
pub fn explain(problem: &mut Problem, culprit: usize, history: &History, budget: &Budget) -> Witness {
    let mut needed = minimise(problem, culprit, budget);
    let hidden = needed.drain(..needed.len().saturating_sub(MOST_SHOWN)).count();
    let (calls, stuck) = (&problem.calls, problem.calls[culprit]);
    let operation = |call: &Call| &history.operations[call.operation];
    let name = format!("#{}", operation(&stuck).index);
    let mut explanation = match needed.len() {
        0 => format!("{name} could not have had its result at any moment while it ran"),
        _ => format!("no order of {name} and {} agrees with both their results and real time", {
            let names = needed.iter().map(|call| format!("#{}", operation(&calls[*call]).index));
            names.chain((hidden > 0).then(|| format!("and {hidden} earlier ones"))).collect::<Vec<_>>().join(", ")
        }),
    } + ", whatever the other operations did.";

    let wanted = stuck.effect.tested().filter(|value| problem.register.step(*value, stuck.effect).is_some());
    let is_source =
        |call: &&Call| call.invoked < stuck.completed && wanted.is_some() && call.effect.written() == wanted;
    let source = calls.iter().rfind(is_source).filter(|source| source.operation != stuck.operation);
    if let Some(value) = wanted.and_then(|value| problem.register.datum(value)) {
        match source {
            Some(source) => {
                explanation += &format!(" The last to write {} was #{}.", value.brief(), operation(source).index)
            }
            None if wanted == Some(problem.start) => {
                explanation += &format!(" {} was the initial value.", value.brief())
            }
            None => {}
        }
    }
    let shown = needed.iter().map(|call| &calls[*call]).chain([&stuck]).chain(source);
    Witness::new(on_key(problem) + &explanation, shown.map(operation))
}

/// For a call that needs a value that nothing could have written by then.
pub fn explain_sourceless(problem: &Problem, call: usize, checker: &Checker) -> Witness {
    let (Call { operation, effect, invoked, .. }, operations) = (problem.calls[call], &checker.history.operations);
    let value = effect.tested().and_then(|value| problem.register.datum(value));
    let writes_it = |other: &&Operation| {
        other.key == *problem.key && accesses(other).iter().any(|access| access.is_write && Some(access.id) == value)
    };
    let value = value.map(Datum::brief).unwrap_or_default();
    let mut witness = Witness::unexpected(&operations[operation], &value, operations.iter().find(writes_it));
    witness.explanation.insert_str(0, &on_key(problem));
    if checker.options.init.is_none() && problem.calls.iter().all(|earlier| earlier.completed > invoked) {
        witness.explanation += &format!(" If it starts as that, give --init {value}.");
    }
    witness
}

fn on_key(problem: &Problem) -> String {
    if problem.key.is_nil() { String::new() } else { format!("on key {}, ", problem.key.brief()) }
}

/// The calls that must stay for `culprit` to be stuck. A trial that takes too long leaves its calls in.
fn minimise(problem: &mut Problem, culprit: usize, budget: &Budget) -> Vec<usize> {
    let Problem { calls, register, start, .. } = problem;
    let (end, mut trials, mut work_left) = (calls[culprit].completed, 0..MOST_TRIALS, MOST_WORK + 20 * calls.len());
    let mut is_stuck_with = |kept: &[usize]| {
        if work_left == 0 || trials.next().is_none() || budget.exhausted(0).is_some() {
            return false;
        }
        let weaken = |(number, call): (usize, &Call)| {
            let is_needed = number == culprit || kept.binary_search(&number).is_ok();
            let is_optional = !is_needed || call.completed == NEVER;
            (is_needed || !call.effect.only_observes()).then_some(Call { is_optional, ..*call })
        };
        let mut weakened: Vec<Call> =
            calls.iter().take_while(|call| call.invoked < end).enumerate().filter_map(weaken).collect();
        narrow::drop_unobserved(&mut weakened, register.count());
        register.expect(weakened.iter().map(|call| call.effect));
        let allowed = work_left / 16;
        let mut steps_left = allowed;
        let ending = search(&narrow::with_deadlines(&weakened, *start), register, *start, &mut steps_left, budget);
        work_left = work_left.saturating_sub(calls.len() + 4 * (allowed - steps_left));
        matches!(ending, Ending::Stuck { .. })
    };

    // The cause is nearly always recent.
    let earlier: Vec<usize> = (0..calls.len()).filter(|call| calls[*call].completed < end).collect();
    let lengths = [0].into_iter().chain((0..).map(|power| 1 << power)).take_while(|length| *length < earlier.len());
    let mut kept = lengths
        .map(|length| &earlier[earlier.len() - length..])
        .find(|recent| is_stuck_with(recent))
        .unwrap_or(&earlier)
        .to_vec();
    let mut size = kept.len() / 2;
    while size > 0 && kept.len() / size <= MOST_TRIALS {
        for first in (0..kept.len()).step_by(size).rev() {
            let without = [&kept[..first], &kept[kept.len().min(first + size)..]].concat();
            if is_stuck_with(&without) {
                kept = without;
            }
        }
        size /= 2;
    }
    kept
}
