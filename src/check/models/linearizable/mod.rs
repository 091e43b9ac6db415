//! Linearizability of registers, locks and key-value stores, one key at a time.

mod narrow;
mod register;
mod search;
#[cfg(test)]
mod tests;
mod witness;

use register::{Effect, Register, Value};
use search::{Call, Ending, search};

use super::{Checker, FailedCas, Finding, Model, NilRead, State, Table, moment_of};
use crate::base::error::{Error, Result};
use crate::check::history::{Datum, NEVER, Operation, Outcome};

/// One key's calls.
struct Problem<'a> {
    key: &'a Datum,
    register: Register,
    start: Value,
    calls: Vec<Call>,
    /// When the first operation began that can have changed the value, even one that was left out of the calls.
    first_change: Option<usize>,
}

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let mut open = problems(checker)?;
    finding.count("keys", open.len());
    let last_read = |problem: &Problem| {
        let reads = problem.calls.iter().filter(|call| !call.is_optional && call.effect.tested().is_some());
        reads.map(|read| read.completed).max()
    };
    finding.doubt_unless_exercised(
        open.iter().any(|problem| last_read(problem).is_some()),
        open.iter().any(|problem| problem.first_change.is_some() && problem.first_change < last_read(problem)),
    );
    open.retain(|problem| {
        let call = first_without_a_source(problem);
        call.inspect(|call| finding.report("nonlinearizable", || witness::explain_sourceless(problem, *call, checker)))
            .is_none()
    });
    // In rounds of growing effort, so that one hard key cannot hide another's violation.
    let mut effort = 1_usize << 16;
    while !open.is_empty() && finding.anomalies.is_empty() {
        open.retain_mut(|problem| {
            let calls = narrow::with_deadlines(&problem.calls, problem.start);
            let mut steps = effort.saturating_add(32 * calls.len());
            match search(&calls, &mut problem.register, problem.start, &mut steps, &checker.budget) {
                Ending::Ordered(_) => {}
                Ending::Stuck { call } => finding.report("nonlinearizable", || {
                    // It may be a write that got its deadline from the true culprit.
                    let culprit = problem.calls.iter().position(|other| other.completed == calls[call].completed);
                    witness::explain(problem, culprit.unwrap_or(call), checker.history, &checker.budget)
                }),
                Ending::OutOf(resource) => finding.doubt(format!("the {resource} budget ran out")),
                Ending::OutOfSteps => return true,
            }
            false
        });
        effort = effort.saturating_mul(16);
    }
    Ok(())
}

/// The value that the operation left, in one legal order of what had begun by its end.
pub fn state_after(checker: &Checker, operation: &Operation) -> Result<State> {
    let operations = &checker.history.operations;
    let (key, now) = (&operation.key, moment_of(operation));
    let Some(Problem { mut register, start, mut calls, .. }) =
        problems(checker)?.into_iter().find(|problem| problem.key == key)
    else {
        return Ok(State::new());
    };
    calls.retain(|call| call.invoked <= now && (call.completed <= now || !call.effect.only_observes()));
    calls.iter_mut().for_each(|call| call.is_optional = call.completed > now);
    let order = match search(&calls, &mut register, start, &mut { usize::MAX }, &checker.budget) {
        Ending::Ordered(order) => order,
        Ending::Stuck { call } => {
            let stuck = operations[calls[call].operation].index;
            return Err(Error::failed(format!("there is no such state: no legal order gets past #{stuck}")));
        }
        Ending::OutOf(_) | Ending::OutOfSteps => return Err(Error::inconclusive("the budget ran out")),
    };
    let own = order.iter().position(|(call, _)| operations[calls[*call].operation].invoked == operation.invoked);
    let order = &order[..own.map_or(order.len(), |own| own + 1)];
    // The search does not spell out strings that nobody read.
    let datum = |value| register.datum(value).cloned().unwrap_or_default();
    let value = order.iter().fold(datum(start), |now, (call, after)| match calls[*call].effect {
        Effect::Append(suffix) => {
            [now.text(), datum(suffix).text()].map(Option::unwrap_or_default).concat().as_str().into()
        }
        effect if effect.only_observes() => now,
        _ => datum(*after),
    });
    let recent =
        order[order.len().saturating_sub(10)..].iter().map(|(call, _)| operations[calls[*call].operation].index.into());
    let parts = [("key", key.clone()), ("value", value), ("after", recent.collect())];
    Ok(parts
        .into_iter()
        .filter(|(name, part)| *name != "key" || !part.is_nil())
        .map(|(name, part)| (name.into(), part))
        .collect())
}

fn problems<'a>(checker: &Checker<'a>) -> Result<Vec<Problem<'a>>> {
    let history = checker.history;
    history.expect_functions(match checker.model {
        Model::Mutex => &["acquire", "release"],
        Model::Kv => &["get", "put", "append", "cas", "read", "write"],
        _ => &["read", "write", "cas"],
    })?;
    let initial = initial_value(checker)?;
    // Copying each key's values together is faster than going back through a long history for them.
    let mut by_key: Table<&Datum, Vec<Call<Datum>>> = Table::default();
    for (number, operation) in history.operations.iter().enumerate() {
        let Operation { invoked, completed, .. } = *operation;
        let call = |effect| Call { operation: number, effect, invoked, completed, is_optional: completed == NEVER };
        by_key.entry(&operation.key).or_default().extend(effect_of(checker, operation)?.map(call));
    }
    Ok(by_key.into_iter().map(|(key, calls)| problem(key, calls, &initial)).collect())
}

fn problem<'a>(key: &'a Datum, calls: Vec<Call<Datum>>, initial: &Datum) -> Problem<'a> {
    let mut register = Register::default();
    let start = register.number(initial.clone());
    let numbered = |Call { operation, effect, invoked, completed, is_optional }: Call<Datum>| Call {
        operation,
        effect: register.numbered(effect),
        invoked,
        completed,
        is_optional,
    };
    let mut calls: Vec<Call> = calls.into_iter().map(numbered).collect();
    let may_change = |call: &&Call| match call.effect {
        Effect::Swap(from, _) => from == start,
        effect => !effect.only_observes(),
    };
    let first_change = calls.iter().find(may_change).map(|call| call.invoked);
    narrow::drop_unobserved(&mut calls, register.count());
    calls.shrink_to_fit();
    register.expect(calls.iter().map(|call| call.effect));
    Problem { key, register, start, calls, first_change }
}

fn initial_value(checker: &Checker) -> Result<Datum> {
    let operations = || checker.history.operations.iter().filter(|operation| operation.is_ok());
    let is_read = |value: Datum| operations().any(|it| matches!(it.f.as_str(), "get" | "read") && it.output == value);
    let is_written =
        |value: Datum| operations().any(|it| matches!(it.f.as_str(), "put" | "write") && it.input == value);
    match (checker.model, &checker.options.init) {
        (Model::Mutex, None | Some(Datum::Nil)) => Ok("free".into()),
        (Model::Mutex, Some(state)) if !matches!(state.text(), Some("free" | "held")) => {
            Err(Error::input("a mutex's --init is free or held"))
        }
        (_, Some(value)) => Ok(value.clone()),
        // Stores differ on how a missing key reads.
        (Model::Kv, None) if is_read("".into()) && !(is_written("".into()) && is_read(Datum::Nil)) => Ok("".into()),
        (_, None) => Ok(Datum::Nil),
    }
}

/// `None` for an operation that neither did nor shows anything.
fn effect_of(checker: &Checker, operation: &Operation) -> Result<Option<Effect<Datum>>> {
    let (options, Operation { input, output, .. }) = (&checker.options, operation);
    let pair = || input.pair().ok_or_else(|| checker.history.error(operation, "a cas's value is [from to]"));
    Ok(Some(match (operation.f.as_str(), operation.outcome) {
        ("cas", Outcome::Fail) if options.failed_cas == Some(FailedCas::Mismatch) => Effect::Differs(pair()?.0.clone()),
        (_, Outcome::Fail) | ("read" | "get", Outcome::Info) => return Ok(None),
        ("read" | "get", _) if output.is_nil() && options.nil_read == Some(NilRead::Any) => return Ok(None),
        ("read" | "get", _) => Effect::Read(output.clone()),
        ("cas", _) => pair().map(|(from, to)| Effect::Swap(from.clone(), to.clone()))?,
        ("acquire", _) => Effect::Swap("free".into(), "held".into()),
        ("release", _) => Effect::Swap("held".into(), "free".into()),
        ("append", _) if input.text().is_none() => {
            return Err(checker.history.error(operation, "an append's value is a string"));
        }
        ("append", _) => Effect::Append(input.clone()),
        _ => Effect::Write(input.clone()),
    }))
}

/// A call that needs a value that nothing had begun to write. A search would have to try every order to show that.
fn first_without_a_source(problem: &Problem) -> Option<usize> {
    let mut first_written = vec![NEVER; problem.register.count()];
    for call in problem.calls.iter().rev() {
        match call.effect {
            Effect::Append(_) => return None,
            effect => effect.written().map(|value| first_written[value as usize] = call.invoked),
        };
    }
    first_written[problem.start as usize] = 0;
    let lacks_source = |call: &Call, value: Value| first_written[value as usize] > call.completed;
    problem
        .calls
        .iter()
        .position(|call| !call.is_optional && narrow::needed(call).is_some_and(|it| lacks_source(call, it)))
}
