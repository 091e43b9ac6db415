//! Accounts, transfers and filters as a history holds them: zeros left out, and flags by name.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub type Id = u128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountFlag {
    Linked,
    DebitsMustNotExceedCredits,
    CreditsMustNotExceedDebits,
    History,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TransferFlag {
    Linked,
    Pending,
    PostPendingTransfer,
    VoidPendingTransfer,
    BalancingDebit,
    BalancingCredit,
    ClosingDebit,
    ClosingCredit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FilterFlag {
    Debits,
    Credits,
    Reversed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Account {
    pub id: Id,
    pub debits_pending: u128,
    pub debits_posted: u128,
    pub credits_pending: u128,
    pub credits_posted: u128,
    pub user_data_128: u128,
    pub user_data_64: u128,
    pub user_data_32: u128,
    pub ledger: u128,
    pub code: u128,
    pub flags: BTreeSet<AccountFlag>,
    pub timestamp: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transfer {
    pub id: Id,
    pub debit_account_id: Id,
    pub credit_account_id: Id,
    pub amount: u128,
    pub pending_id: Id,
    pub user_data_128: u128,
    pub user_data_64: u128,
    pub user_data_32: u128,
    /// Must be 0, since expiry is not modelled.
    pub timeout: u32,
    pub ledger: u128,
    pub code: u128,
    pub flags: BTreeSet<TransferFlag>,
    pub timestamp: u64,
}

/// Zero means any.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub account_id: Id,
    pub user_data_128: u128,
    pub user_data_64: u128,
    pub user_data_32: u128,
    pub ledger: u128,
    pub code: u128,
    pub timestamp_min: u64,
    pub timestamp_max: u64,
    pub limit: usize,
    pub flags: BTreeSet<FilterFlag>,
}

impl Transfer {
    pub fn is(&self, flag: TransferFlag) -> bool {
        self.flags.contains(&flag)
    }

    pub fn settles_another(&self) -> bool {
        self.is(TransferFlag::PostPendingTransfer) || self.is(TransferFlag::VoidPendingTransfer)
    }
}
