//! A queue, in any order: what is `enqueue`d comes out by `dequeue` or `drain`, and nothing else does.

use super::{Checker, Finding, State, Table, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::{Datum, Operation, Outcome};

/// The same value may be enqueued several times.
#[derive(Default)]
struct Element<'a> {
    /// Those that did not fail, in order of invocation.
    enqueues: Vec<&'a Operation>,
    failure: Option<&'a Operation>,
    deliveries: Vec<&'a Operation>,
}

/// What a queue's history shows that may or may not be a fault.
#[derive(Default)]
struct Suspicions<'a> {
    /// Each enqueue with the last operation that took from its queue, and why it may not be lost.
    perhaps_lost: Vec<([&'a Operation; 2], &'static str)>,
    redelivered: Vec<(&'a Datum, [&'a Operation; 2])>,
}

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let history = checker.history;
    history.expect_functions(&["enqueue", "dequeue", "drain"])?;
    let has_read = history.operations.iter().any(|take| take.f != "enqueue" && (take.is_ok() || found_it_empty(take)));
    finding.doubt_unless_exercised(has_read, checker.may_have_done(|f| f == "enqueue"));
    let is_finished = checker.are_final_reads_finished() && !checker.is_in_mid_run;
    let (has_read_to_the_end, mut suspicions) = (checker.has_read_to_the_end(), Suspicions::default());
    for operations in history.by_key().values() {
        check_one(checker, operations, is_finished, has_read_to_the_end, &mut suspicions, finding)?;
    }

    // Neither makes a history invalid, and both help to explain one that is.
    let is_invalid = !finding.anomalies.is_empty();
    for (pair, excuse) in suspicions.perhaps_lost {
        match is_invalid {
            true => finding.report("lost", || explain_loss(pair, &format!(", though {excuse}"))),
            false => finding.doubt(format!("an element never came out, but {excuse}")),
        }
    }
    finding.count("delivered_again", suspicions.redelivered.len());
    for (value, [first, again]) in
        suspicions.redelivered.into_iter().filter(|_| is_invalid || checker.options.exactly_once)
    {
        let explanation = || format!("#{} got {} again, more often than it was enqueued.", again.index, value.brief());
        finding.report("duplicated", || Witness::new(explanation(), [first, again]));
    }
    Ok(())
}

fn check_one<'a>(
    checker: &Checker,
    operations: &[&'a Operation],
    is_finished: bool,
    has_read_to_the_end: bool,
    suspicions: &mut Suspicions<'a>,
    finding: &mut Finding,
) -> Result<()> {
    let takes = || operations.iter().copied().filter(|take| take.f != "enqueue");
    let last_take = takes().rfind(|take| take.is_ok() || found_it_empty(take)).filter(|_| is_finished);
    let was_emptied = has_read_to_the_end || last_take.is_some_and(found_it_empty);
    let (mut missing, mut is_undrained) = (Vec::new(), false);
    for (value, Element { enqueues, failure, mut deliveries }) in elements(checker, operations)? {
        deliveries.sort_by_key(|delivery| delivery.completed);
        // Each delivery takes the earliest enqueue that is left.
        let mut left = &enqueues[..];
        for delivery in deliveries.iter().copied() {
            match left {
                [next, rest @ ..] if !delivery.precedes(next) => left = rest,
                _ if left.len() < enqueues.len() => suspicions.redelivered.push((value, [deliveries[0], delivery])),
                _ => finding.report("unexpected", || Witness::unexpected(delivery, &value.brief(), failure)),
            }
        }
        let acknowledged = || enqueues.iter().copied().filter(|enqueue| enqueue.is_ok());
        let due = acknowledged().filter(|enqueue| last_take.is_some_and(|last| enqueue.precedes(last)));
        let taken = enqueues.len() - left.len();
        is_undrained |= acknowledged().count() > due.clone().count().max(taken);
        missing.extend(due.skip(taken).zip(std::iter::repeat(last_take).flatten()).map(<[_; 2]>::from));
    }
    if is_undrained {
        finding.doubt("the queue was not drained after the last enqueue");
    }

    let room = |take: &Operation| if take.f == "drain" { missing.len() } else { 1 };
    let excused: usize = takes().filter(|take| take.outcome == Outcome::Info).map(room).sum();
    if !was_emptied || missing.len() <= excused {
        let excuse = if was_emptied {
            "a dequeue or drain that timed out may have taken it"
        } else {
            "the queue was not drained"
        };
        suspicions.perhaps_lost.extend(missing.into_iter().map(|pair| (pair, excuse)));
    } else {
        missing.into_iter().for_each(|pair| finding.report("lost", || explain_loss(pair, "")));
    }
    Ok(())
}

/// Jepsen's clients call an empty dequeue a failure.
fn found_it_empty(take: &Operation) -> bool {
    let says_so = |word: &Datum| matches!(word.text(), Some("empty" | "exhausted"));
    match take.outcome {
        Outcome::Ok => take.f == "drain" || take.output.is_nil(),
        Outcome::Fail => says_so(&take.output) || says_so(take.extra.get("error")),
        Outcome::Info => false,
    }
}

fn explain_loss([enqueue, last]: [&Operation; 2], unless: &str) -> Witness {
    let (value, (first, last_index)) = (enqueue.input.brief(), (enqueue.index, last.index));
    let explanation =
        format!("#{first} enqueued {value}, which never came out{unless}. The last to look was #{last_index}.");
    Witness::new(explanation, [enqueue, last])
}

fn elements<'a>(checker: &Checker, operations: &[&'a Operation]) -> Result<Table<&'a Datum, Element<'a>>> {
    let mut elements: Table<_, Element> = Table::default();
    for operation in operations.iter().copied() {
        if operation.f == "enqueue" {
            let Element { enqueues, failure, .. } = elements.entry(&operation.input).or_default();
            if operation.is_possible() {
                enqueues.push(operation)
            } else {
                *failure = failure.or(Some(operation))
            }
            continue;
        }
        let delivered = match (operation.f.as_str(), operation.outcome) {
            ("drain", Outcome::Ok) => {
                operation.output.list().ok_or_else(|| checker.history.error(operation, "a drain returns a list"))?
            }
            // It may say what it had got by then.
            ("drain", Outcome::Info) => operation.output.list().unwrap_or_default(),
            (_, Outcome::Ok) if !operation.output.is_nil() => std::slice::from_ref(&operation.output),
            _ => &[],
        };
        delivered.iter().for_each(|value| elements.entry(value).or_default().deliveries.push(operation));
    }
    Ok(elements)
}

pub fn state_after(checker: &Checker, last: &Operation) -> Result<State> {
    let (mut certain, mut possible, now) = (Vec::new(), Vec::new(), moment_of(last));
    for (value, Element { enqueues, deliveries, .. }) in elements(checker, &checker.history.by_key()[&last.key])? {
        let taken = deliveries.iter().filter(|delivery| delivery.completed <= now).count();
        for enqueue in enqueues.iter().filter(|enqueue| enqueue.invoked <= now).skip(taken) {
            if enqueue.completed <= now { &mut certain } else { &mut possible }.push(value.clone());
        }
    }
    Ok(vec![("queued".into(), certain.into_iter().collect()), ("in doubt".into(), possible.into_iter().collect())])
}
