//! A counter: each `read` lies between the least and the most that the `add`s so far allow.

use super::{Checker, Finding, State, Witness, moment_of};
use crate::base::error::{Error, Result};
use crate::check::history::{Datum, Operation, Outcome};

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    checker.history.expect_functions(&["add", "read"])?;
    for operations in checker.history.by_key().values() {
        let sums = Sums::of(checker, operations)?;
        let reads: Vec<&Operation> =
            operations.iter().copied().filter(|read| read.f == "read" && read.is_ok()).collect();
        if reads.is_empty() {
            finding.doubt("the counter was never read");
        }
        for read in reads {
            // A counter that was never added to may not exist yet.
            let value = if read.output.is_nil() { sums.start } else { number(checker, read, &read.output)? };
            let (least, most) = sums.bounds(read.invoked, read.completed);
            if !(least..=most).contains(&value) {
                let explanation =
                    || format!("#{} read {}, when the adds allow {least} to {most}.", read.index, read.output);
                finding
                    .report(if value < least { "too-low" } else { "too-high" }, || Witness::new(explanation(), [read]));
            }
        }
    }
    Ok(())
}

pub fn state_after(checker: &Checker, operation: &Operation) -> Result<State> {
    let now = moment_of(operation);
    let (least, most) = Sums::of(checker, &checker.history.by_key()[&operation.key])?.bounds(now, now);
    Ok([("at least", least), ("at most", most)]
        .map(|(name, sum)| (name.into(), Datum::Number(sum.to_string().into())))
        .into())
}

/// By place in the file: the sum of the increments so far, and of the decrements.
type Running = Vec<(usize, (i128, i128))>;

struct Sums {
    start: i128,
    attempted: Running,
    acknowledged: Running,
}

impl Sums {
    fn of(checker: &Checker, operations: &[&Operation]) -> Result<Self> {
        let (mut attempted, mut acknowledged) = (Vec::new(), Vec::new());
        for add in operations.iter().filter(|add| add.f == "add" && add.outcome != Outcome::Fail) {
            let amount = number(checker, add, &add.input)?;
            attempted.push((add.invoked, amount));
            acknowledged.extend(add.is_ok().then_some((add.completed, amount)));
        }
        acknowledged.sort_unstable();
        let running = |amounts: Vec<(usize, i128)>| {
            let add = |(up, down): &mut (i128, i128), (place, amount): (usize, i128)| {
                *(if amount > 0 { &mut *up } else { &mut *down }) += amount;
                Some((place, (*up, *down)))
            };
            amounts.into_iter().scan((0, 0), add).collect()
        };
        let start = checker.options.init.as_ref().map_or(Some(0), Datum::int);
        let start = start.ok_or_else(|| Error::input("a counter's --init is a whole number"))?.into();
        Ok(Self { start, attempted: running(attempted), acknowledged: running(acknowledged) })
    }

    fn bounds(&self, invoked: usize, completed: usize) -> (i128, i128) {
        let at = |sums: &Running, now| {
            sums[..sums.partition_point(|(place, _)| *place <= now)].last().map_or((0, 0), |sum| sum.1)
        };
        let ((surely_up, surely_down), (maybe_up, maybe_down)) =
            (at(&self.acknowledged, invoked), at(&self.attempted, completed));
        (self.start + surely_up + maybe_down, self.start + maybe_up + surely_down)
    }
}

fn number(checker: &Checker, operation: &Operation, value: &Datum) -> Result<i128> {
    let odd = || {
        checker
            .history
            .error(operation, format_args!("expected a whole number of 64 bits, and found {}", value.brief()))
    };
    value.int().map(i128::from).ok_or_else(odd)
}
