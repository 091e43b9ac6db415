//! An operation as a request to the ledger, and what the ledger answers.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ledger::Ledger;
use super::records::{Account, Filter, Id, Transfer};
use crate::check::history::{Datum, Operation};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RequestKind {
    Account,
    Transfer,
}

pub enum Request {
    CreateAccounts(Vec<Account>),
    CreateTransfers(Vec<Transfer>),
    LookUp(RequestKind, Vec<Id>),
    Query(RequestKind, Filter),
    AccountTransfers(Filter),
}

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
pub enum Reply {
    Results(Vec<String>),
    Accounts(Vec<Account>),
    Transfers(Vec<Transfer>),
}

pub enum Unreadable {
    NotCovered(String),
    Malformed(String),
}

impl Request {
    /// With the reply, if it got one.
    pub fn read(operation: &Operation) -> Result<(Self, Option<Reply>), Unreadable> {
        let input = &operation.input;
        let request = match operation.f.replace('_', "-").as_str() {
            "create-accounts" => Self::CreateAccounts(listed(input)?),
            "create-transfers" => Self::CreateTransfers(listed(input)?),
            "lookup-accounts" => Self::LookUp(RequestKind::Account, listed(input)?),
            "lookup-transfers" => Self::LookUp(RequestKind::Transfer, listed(input)?),
            "query-accounts" => Self::Query(RequestKind::Account, typed(input)?),
            "query-transfers" => Self::Query(RequestKind::Transfer, typed(input)?),
            "get-account-transfers" => Self::AccountTransfers(typed(input)?),
            other => return Err(Unreadable::NotCovered(format!("the operation {other:?}"))),
        };
        if matches!(&request, Self::CreateTransfers(batch) if batch.iter().any(|transfer| transfer.timeout != 0)) {
            return Err(Unreadable::NotCovered("a transfer's timeout".into()));
        }
        let reply = || match (request.creates(), request.kind()) {
            (Some(_), _) => listed(&operation.output).map(Reply::Results),
            (None, RequestKind::Account) => listed(&operation.output).map(Reply::Accounts),
            (None, RequestKind::Transfer) => listed(&operation.output).map(Reply::Transfers),
        };
        let reply = operation.is_ok().then(reply).transpose()?;
        Ok((request, reply))
    }

    pub fn kind(&self) -> RequestKind {
        match self {
            Self::CreateAccounts(_) => RequestKind::Account,
            Self::CreateTransfers(_) | Self::AccountTransfers(_) => RequestKind::Transfer,
            Self::LookUp(kind, _) | Self::Query(kind, _) => *kind,
        }
    }

    /// The ids, if it is a create.
    pub fn creates(&self) -> Option<Vec<Id>> {
        match self {
            Self::CreateAccounts(batch) => Some(batch.iter().map(|account| account.id).collect()),
            Self::CreateTransfers(batch) => Some(batch.iter().map(|transfer| transfer.id).collect()),
            _ => None,
        }
    }

    pub fn execute(&self, ledger: &mut Ledger, timestamp: u64) -> Reply {
        let results = |names: Vec<&str>| Reply::Results(names.into_iter().map(String::from).collect());
        match self {
            Self::CreateAccounts(batch) => results(ledger.create_accounts(batch, timestamp)),
            Self::CreateTransfers(batch) => results(ledger.create_transfers(batch, timestamp)),
            Self::LookUp(RequestKind::Account, ids) => Reply::Accounts(ledger.accounts.look_up(ids)),
            Self::LookUp(RequestKind::Transfer, ids) => Reply::Transfers(ledger.transfers.look_up(ids)),
            Self::Query(RequestKind::Account, filter) => Reply::Accounts(ledger.accounts.query(filter, |_| true)),
            Self::Query(RequestKind::Transfer, filter) => Reply::Transfers(ledger.transfers.query(filter, |_| true)),
            Self::AccountTransfers(filter) => Reply::Transfers(ledger.account_transfers(filter)),
        }
    }
}

impl Reply {
    /// The id and timestamp of each record in it.
    pub fn records(&self) -> Vec<(Id, u64)> {
        match self {
            Self::Results(_) => Vec::new(),
            Self::Accounts(found) => found.iter().map(|account| (account.id, account.timestamp)).collect(),
            Self::Transfers(found) => found.iter().map(|transfer| (transfer.id, transfer.timestamp)).collect(),
        }
    }

    pub fn results(&self) -> &[String] {
        if let Self::Results(results) = self { results } else { &[] }
    }
}

/// With no spare room, since a whole history's are held at once.
fn listed<T: DeserializeOwned>(value: &Datum) -> Result<Vec<T>, Unreadable> {
    typed::<Box<[T]>>(value).map(Vec::from)
}

/// Through JSON text, which unlike `serde_json::Value` holds 128 bits.
fn typed<T: DeserializeOwned>(value: &Datum) -> Result<T, Unreadable> {
    serde_json::from_str(&serde_json::to_string(value).unwrap_or_default()).map_err(|error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        match cause.strip_prefix("unknown ").and_then(|rest| rest.split(',').next()) {
            Some(name) => Unreadable::NotCovered(format!("the {}", name.replace("variant", "flag"))),
            None => Unreadable::Malformed(format!(
                "{} does not have TigerBeetle's shape, in which numbers are whole: {cause}",
                value.brief()
            )),
        }
    })
}

/// As a history would hold it.
pub fn untyped(value: &impl Serialize) -> Datum {
    fn without_zeros(value: &Datum) -> Datum {
        let says_something = |(_, field): &&(Datum, Datum)| *field != Datum::Int(0) && field.list() != Some(&[]);
        match value {
            Datum::List(items) => items.iter().map(without_zeros).collect(),
            Datum::Map(fields) => Datum::Map(fields.iter().filter(says_something).cloned().collect()),
            other => other.clone(),
        }
    }
    without_zeros(&serde_json::to_string(value).unwrap_or_default().parse().unwrap_or_default())
}
