//! Accounts that `transfer` money among themselves, so that every `read` finds the same total.

use super::{Checker, Finding, State, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::{Datum, Operation, Outcome};

fn is_good_read(operation: &&Operation) -> bool {
    operation.f == "read" && operation.is_ok()
}

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let Checker { history, options, .. } = checker;
    history.expect_functions(&["transfer", "read"])?;
    let Some(first) = history.operations.iter().find(is_good_read) else {
        finding.doubt("the accounts were never read");
        return Ok(());
    };
    if history.operations.iter().filter(is_good_read).all(|read| read.output.entries().is_empty()) {
        finding.doubt("no read found an account");
    }
    finding.doubt_unless_exercised(true, checker.may_have_read_a_write(|f| f == "transfer"));
    let sum =
        |read: &Operation| read.output.entries().iter().filter_map(|(_, balance)| balance.int()).map(i128::from).sum();
    let total: i128 = options.total.map_or_else(|| sum(first), i128::from);

    for read in history.operations.iter().filter(is_good_read) {
        let Datum::Map(balances) = &read.output else {
            return Err(history.error(read, "a read returns a map from accounts to balances"));
        };
        let said = |what: String| format!("#{} {what}.", read.index);
        finding.count("reads", 1);
        for (account, balance) in balances {
            let holds = || said(format!("found {} in account {}", balance.brief(), account.brief()));
            match balance {
                Datum::Nil => finding.report("nil-balance", || Witness::new(holds(), [read])),
                Datum::Int(..0) if !options.allow_negative => {
                    finding.report("negative-value", || Witness::new(holds(), [read]))
                }
                Datum::Int(_) => {}
                _ => {
                    return Err(
                        history.error(read, format_args!("{} is not a whole number of 64 bits", balance.brief()))
                    );
                }
            }
        }
        if sum(read) != total {
            let explanation = || said(format!("found {} in all, where there should be {total}", sum(read)));
            finding.report("wrong-total", || {
                Witness::new(explanation(), options.total.is_none().then_some(first).into_iter().chain([read]))
            });
        }
    }
    Ok(())
}

/// Transfers that time out make the balances a guess, so this gives the last that were seen, and what came since.
pub fn state_after(checker: &Checker, operation: &Operation) -> State {
    let (operations, now) = (&checker.history.operations, moment_of(operation));
    let last_read =
        operations.iter().filter(is_good_read).filter(|read| read.completed <= now).max_by_key(|read| read.completed);
    let since = |outcome| {
        let is_recent =
            |transfer: &&Operation| transfer.invoked <= now && last_read.is_none_or(|read| !transfer.precedes(read));
        let transfers = operations.iter().filter(|transfer| transfer.f == "transfer" && transfer.outcome == outcome);
        transfers.filter(is_recent).map(|transfer| transfer.input.clone()).collect()
    };
    vec![
        ("last read".into(), last_read.map(|read| read.output.clone()).unwrap_or_default()),
        ("transfers since".into(), since(Outcome::Ok)),
        ("in doubt".into(), since(Outcome::Info)),
    ]
}
