//! Cuts a history that has no legal order down to the few calls that prove it.
//!
//! Leaving a write out could make a legal history look illegal. So a call that is not in the witness
//! becomes optional, and the witness holds whatever the others did.

use super::Problem;
use super::search::{Call, Ending, search};
use crate::check::history::access::accesses;
use crate::check::history::{Datum, History, NEVER, Operation, Outcome};
use crate::check::models::{Budget, Witness};

const MOST_TRIALS: usize = 300;

/// `culprit` is the call that a search of `steps` could not get past.
pub fn explain(problem: &mut Problem, culprit: usize, steps: usize, history: &History, budget: &Budget) -> Witness {
    let needed = minimise(problem, culprit, steps, budget);
    let (calls, stuck) = (&problem.calls, problem.calls[culprit]);
    let operation = |call: &Call| &history.operations[call.operation];
    let name = format!("#{}", operation(&stuck).index);
    let mut explanation = match needed.len() {
        0 => format!("{name} could not have had its result at any moment while it ran"),
        _ => format!("no order of {name} and {} agrees with both their results and real time", {
            needed.iter().map(|call| format!("#{}", operation(&calls[*call]).index)).collect::<Vec<_>>().join(", ")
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
pub fn explain_sourceless(problem: &Problem, call: usize, history: &History) -> Witness {
    let Call { operation, effect, .. } = problem.calls[call];
    let (operation, value) =
        (&history.operations[operation], effect.tested().and_then(|value| problem.register.datum(value)));
    let writes_it = |other: &&Operation| {
        other.key == *problem.key && accesses(other).iter().any(|access| access.is_write && Some(access.id) == value)
    };
    let attempt = history.operations.iter().find(writes_it);
    let why = attempt.map_or("nothing wrote".into(), |attempt| match attempt.outcome {
        Outcome::Fail => format!("#{} failed to write", attempt.index),
        _ => format!("#{} began to write only later", attempt.index),
    });
    let explanation = format!(
        "{}#{} found {}, which {why}.",
        on_key(problem),
        operation.index,
        value.map(Datum::brief).unwrap_or_default()
    );
    Witness::new(explanation, attempt.into_iter().chain([operation]))
}

fn on_key(problem: &Problem) -> String {
    if problem.key.is_nil() { String::new() } else { format!("on key {}, ", problem.key.brief()) }
}

/// The calls that must stay for `culprit` to be stuck. A trial that takes too long leaves its calls in.
fn minimise(problem: &mut Problem, culprit: usize, steps: usize, budget: &Budget) -> Vec<usize> {
    let Problem { calls, register, start, .. } = problem;
    let (end, mut trials) = (calls[culprit].completed, 0..MOST_TRIALS);
    let mut is_stuck_with = |kept: &[usize]| {
        let weaken = |(number, call): (usize, &Call)| {
            let is_needed = number == culprit || kept.binary_search(&number).is_ok();
            let is_optional = !is_needed || call.completed == NEVER;
            (is_needed || !call.effect.only_observes()).then_some(Call { is_optional, ..*call })
        };
        let weakened: Vec<Call> =
            calls.iter().take_while(|call| call.invoked < end).enumerate().filter_map(weaken).collect();
        register.expect(weakened.iter().map(|call| call.effect));
        trials.next().is_some()
            && budget.exhausted(0).is_none()
            && matches!(search(&weakened, register, *start, 10 * steps + 100_000, budget), Ending::Stuck { .. })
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
