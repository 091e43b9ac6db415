//! Records in order of creation, indexed so that a query need not scan them all.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::records::{Account, Filter, FilterFlag, Id, Transfer};

/// A searchable field, and its value.
type Label = (&'static str, u128);

pub trait Record: Clone {
    fn id(&self) -> Id;
    fn timestamp(&self) -> u64;
    fn is_linked(&self) -> bool;
    fn labels(&self) -> Vec<Label>;
}

macro_rules! labels {
    ($it:expr $(, $account:expr)*) => {
        vec![
            ("128", $it.user_data_128), ("64", $it.user_data_64), ("32", $it.user_data_32), ("ledger", $it.ledger), ("code", $it.code),
            $(("account", $account)),*
        ]
    };
}

impl Record for Account {
    fn id(&self) -> Id {
        self.id
    }

    fn timestamp(&self) -> u64 {
        self.timestamp
    }

    fn is_linked(&self) -> bool {
        self.flags.contains(&super::records::AccountFlag::Linked)
    }

    fn labels(&self) -> Vec<Label> {
        labels!(self)
    }
}

impl Record for Transfer {
    fn id(&self) -> Id {
        self.id
    }

    fn timestamp(&self) -> u64 {
        self.timestamp
    }

    fn is_linked(&self) -> bool {
        self.is(super::records::TransferFlag::Linked)
    }

    fn labels(&self) -> Vec<Label> {
        labels!(self, self.debit_account_id, self.credit_account_id)
    }
}

#[derive(Default)]
pub struct Table<T> {
    pub rows: IndexMap<Id, T, FxBuildHasher>,
    /// The rows that have each label, and under `None` all of them.
    index: FxHashMap<Option<Label>, Vec<usize>>,
}

impl<T: Record> Table<T> {
    pub fn push(&mut self, record: T) {
        for label in record.labels().into_iter().map(Some).chain([None]) {
            self.index.entry(label).or_default().push(self.rows.len());
        }
        self.rows.insert(record.id(), record);
    }

    pub fn pop(&mut self) -> Option<T> {
        let (_, record) = self.rows.pop()?;
        for label in record.labels().into_iter().map(Some).chain([None]) {
            self.index.entry(label).or_default().pop();
        }
        Some(record)
    }

    pub fn look_up(&self, ids: &[Id]) -> Vec<T> {
        ids.iter().filter_map(|id| self.rows.get(id).cloned()).collect()
    }

    pub fn query(&self, filter: &Filter, also: impl Fn(&T) -> bool) -> Vec<T> {
        let mut wanted: Vec<Label> = labels!(filter, filter.account_id);
        wanted.retain(|(_, value)| *value != 0);
        let rows_with = |label| self.index.get(&label).map_or(&[][..], Vec::as_slice);
        let fewest =
            wanted.iter().map(|label| rows_with(Some(*label))).min_by_key(|rows| rows.len()).unwrap_or(rows_with(None));
        let latest = if filter.timestamp_max == 0 { u64::MAX } else { filter.timestamp_max };
        let early_enough = &fewest[..fewest.partition_point(|row| self.rows[*row].timestamp() <= latest)];
        let in_range =
            &early_enough[early_enough.partition_point(|row| self.rows[*row].timestamp() < filter.timestamp_min)..];

        let (mut rows, is_reversed) = (in_range.iter(), filter.flags.contains(&FilterFlag::Reversed));
        let records =
            std::iter::from_fn(|| if is_reversed { rows.next_back() } else { rows.next() }).map(|row| &self.rows[*row]);
        let is_match = |record: &&T| also(record) && wanted.iter().all(|label| record.labels().contains(label));
        records.filter(is_match).take(filter.limit).cloned().collect()
    }
}
