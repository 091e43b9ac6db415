//! What `topo history` can ask of a TigerBeetle history.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::ledger::{Ledger, OK};
use super::order::{Order, Turn};
use super::records::Id;
use super::request::{Request, RequestKind, untyped};
use super::take;
use crate::base::error::{Error, Result};
use crate::check::history::{Datum, History, Operation, Outcome};
use crate::check::models::{Exhibit, Finding, State};

#[derive(Serialize)]
pub struct ModelStep {
    /// From 1, in the server's order.
    pub step: usize,
    pub timestamp: u64,
    pub operation: Exhibit,
    pub expected: Datum,
    /// `None` for a write that timed out.
    pub agrees: Option<bool>,
    /// Those that it wrote to, as they are afterwards.
    pub accounts: Datum,
}

pub fn steps(history: &History, wanted: std::ops::Range<usize>) -> Result<Vec<ModelStep>> {
    let (order, mut ledger) = (Order::of(history, &mut Finding::default())?, Ledger::default());
    let mut shown = Vec::new();
    for (step, number) in order.steps.iter().zip(1..wanted.end) {
        let expected = take(step, &order, &mut ledger);
        shown.extend(wanted.contains(&number).then(|| ModelStep {
            step: number,
            timestamp: step.timestamp,
            operation: step.operation.into(),
            expected: untyped(&expected),
            agrees: step.reply.as_ref().map(|reply| *reply == expected),
            accounts: untyped(&ledger.accounts.look_up(&written_accounts(step, &ledger))),
        }));
    }
    Ok(shown)
}

fn written_accounts(step: &Turn, ledger: &Ledger) -> Vec<Id> {
    let ids = step.request.creates().unwrap_or_default();
    if step.request.kind() == RequestKind::Account {
        return ids;
    }
    let ends = ledger.transfers.look_up(&ids).into_iter().flat_map(|it| [it.debit_account_id, it.credit_account_id]);
    ends.collect::<IndexSet<_>>().into_iter().collect()
}

pub fn state_after(history: &History, operation: &Operation) -> Result<State> {
    let (order, mut ledger) = (Order::of(history, &mut Finding::default())?, Ledger::default());
    let unplaced = || {
        Error::input(format!("#{} is not known to have happened, so the model has no state after it", operation.index))
    };
    let last = order.steps.iter().position(|step| step.operation.invoked == operation.invoked).ok_or_else(unplaced)?;
    order.steps[..=last].iter().for_each(|step| drop(take(step, &order, &mut ledger)));
    let counts = [("step", last + 1), ("transfers", ledger.transfers.rows.len())]
        .map(|(name, count)| (name.into(), Datum::Int(count as i64)));
    let accounts = ledger.accounts.rows.values().map(|account| (format!("account {}", account.id), untyped(account)));
    Ok(counts.into_iter().chain(accounts).collect())
}

/// Every attempt to debit `account`, with that transfer's own outcome, and the transfer with its result.
pub fn debits(history: &History, account: Id) -> Vec<(Outcome, &Operation, Datum)> {
    let (mut found, mut debited) = (Vec::new(), FxHashMap::default());
    for operation in &history.operations {
        let Ok((Request::CreateTransfers(batch), reply)) = Request::read(operation) else { continue };
        for (position, transfer) in batch.iter().enumerate() {
            // A post or a void may leave the account to its pending transfer.
            let own =
                Some(transfer.debit_account_id).filter(|id| *id != 0).or(debited.get(&transfer.pending_id).copied());
            debited.extend(own.map(|id| (transfer.id, id)));
            if own == Some(account) {
                let result = reply.as_ref().and_then(|reply| reply.results().get(position));
                let outcome = if result.is_some_and(|result| result != OK) { Outcome::Fail } else { operation.outcome };
                let mut fields = untyped(transfer).entries().to_vec();
                fields.extend(result.map(|result| ("result".into(), result.as_str().into())));
                found.push((outcome, operation, Datum::map(fields)));
            }
        }
    }
    found
}
