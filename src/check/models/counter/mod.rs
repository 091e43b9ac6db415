//! A counter: each `read` is the sum of the `add`s that preceded it, and of some that may have.

mod sums;

use sums::Sums;

use super::{Checker, Finding, State, Witness, moment_of};
use crate::base::error::{Error, Result};
use crate::check::history::{Datum, Operation};

const MOST_ADDS_SHOWN: usize = 8;

type Add<'a> = (&'a Operation, i128);

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    checker.history.expect_functions(&["add", "read"])?;
    finding.doubt_unless_exercised(true, checker.may_have_read_a_write(|f| f == "add"));
    checker.history.by_key().values().try_for_each(|operations| check_one(checker, operations, finding))
}

fn check_one(checker: &Checker, operations: &[&Operation], finding: &mut Finding) -> Result<()> {
    let adds = adds(checker, operations)?;
    let bounds = Bounds::of(checker, &adds)?;
    let reads: Vec<&Operation> = operations.iter().copied().filter(|read| read.f == "read" && read.is_ok()).collect();
    if reads.is_empty() {
        finding.doubt("the counter was never read");
    }
    let mut timed_out = Sums::in_units_of(adds.iter().map(|(_, amount)| *amount));
    let (mut later, mut running, mut certain) = (&adds[..], Vec::<Add>::new(), bounds.start);
    for read in reads {
        for add in later.split_off(..later.partition_point(|(add, _)| add.invoked < read.invoked)).unwrap_or_default() {
            if add.0.is_ok() { running.push(*add) } else { timed_out.allow(add.1, &checker.budget) }
        }
        certain += running.extract_if(.., |(add, _)| add.precedes(read)).map(|(_, amount)| amount).sum::<i128>();
        let concurrent = running.iter().chain(later.iter().take_while(|(add, _)| add.invoked < read.completed));

        // A counter that was never added to may not exist yet.
        let value = if read.output.is_nil() { bounds.start } else { number(checker, read, &read.output)? };
        let (least, most) = bounds.between(read.invoked, read.completed);
        if !(least..=most).contains(&value) {
            let explanation = || format!("#{} read {value}, when the adds allow {least} to {most}.", read.index);
            finding.report(if value < least { "too-low" } else { "too-high" }, || Witness::new(explanation(), [read]));
        } else if value != least && value != most {
            match timed_out.can_make(value - certain, concurrent.map(|(_, amount)| *amount), &checker.budget) {
                Some(true) => {}
                Some(false) => finding.report("impossible-sum", || explain_sum(read, value, certain, &adds)),
                None => finding.doubt("the adds that were in doubt have too many sums to try"),
            }
        }
    }
    Ok(())
}

fn explain_sum(read: &Operation, value: i128, certain: i128, adds: &[Add]) -> Witness {
    let in_doubt = adds.iter().map(|(add, _)| *add).filter(|add| !add.precedes(read) && !read.precedes(add));
    let explanation = format!(
        "#{} read {value}. The adds before it make {certain}, and no choice among the {} in doubt makes the other {}.",
        read.index,
        in_doubt.clone().count(),
        value - certain
    );
    Witness::new(explanation, in_doubt.rev().take(MOST_ADDS_SHOWN).chain([read]))
}

fn adds<'a>(checker: &Checker, operations: &[&'a Operation]) -> Result<Vec<Add<'a>>> {
    let adds = operations.iter().filter(|add| add.f == "add" && add.is_possible());
    adds.map(|add| Ok((*add, number(checker, add, &add.input)?))).collect()
}

pub fn state_after(checker: &Checker, operation: &Operation) -> Result<State> {
    let now = moment_of(operation);
    let (least, most) =
        Bounds::of(checker, &adds(checker, &checker.history.by_key()[&operation.key])?)?.between(now, now);
    Ok([("at least", least), ("at most", most)]
        .map(|(name, sum)| (name.into(), Datum::Number(sum.to_string().into())))
        .into())
}

/// By place in the file: the sum of the increments so far, and of the decrements.
type Running = Vec<(usize, (i128, i128))>;

struct Bounds {
    start: i128,
    attempted: Running,
    acknowledged: Running,
}

impl Bounds {
    fn of(checker: &Checker, adds: &[Add]) -> Result<Self> {
        let attempted = adds.iter().map(|(add, amount)| (add.invoked, *amount)).collect();
        let acknowledged = adds.iter().filter(|(add, _)| add.is_ok());
        let mut acknowledged: Vec<_> = acknowledged.map(|(add, amount)| (add.completed, *amount)).collect();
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

    fn between(&self, invoked: usize, completed: usize) -> (i128, i128) {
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
