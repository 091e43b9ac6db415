//! What an operation wrote and read, going by Jepsen's usual names. `topo history` searches these.

use super::{Datum, Operation};

pub struct Access<'a> {
    pub is_write: bool,
    pub key: &'a Datum,
    /// A value, an element of a set or list, or a record's id.
    pub id: &'a Datum,
    /// The part of the operation that holds it.
    pub within: &'a Datum,
}

/// Whether its value is a list of steps such as `[f key value]`.
pub fn is_transaction(operation: &Operation) -> bool {
    let is_step = |step: &Datum| match step.list() {
        Some([Datum::Text(_), _, _]) => true,
        Some([Datum::Text(f), ..]) => ["r", "poll"].contains(&f.as_str()),
        _ => false,
    };
    operation.input.list().and_then(<[Datum]>::first).is_some_and(is_step)
}

pub fn accesses(operation: &Operation) -> Vec<Access<'_>> {
    if is_transaction(operation) {
        let steps = if operation.is_ok() { &operation.output } else { &operation.input };
        return steps.list().unwrap_or_default().iter().flat_map(of_step).collect();
    }
    let Operation { key, input, output, .. } = operation;
    let whole = |is_write, id| Access { is_write, key, id, within: id };
    match (operation.f.as_str(), input.pair()) {
        ("cas", Some((from, to))) if operation.is_ok() => vec![whole(false, from), whole(true, to)],
        ("cas", Some((_, to))) => vec![whole(true, to)],
        ("write" | "put" | "append" | "add" | "acquire" | "release" | "enqueue" | "delete", _) => {
            vec![whole(true, input)]
        }
        ("transfer", _) => ["from", "to"].map(|end| Access { key: input.get(end), ..whole(true, input) }).into(),
        ("generate", _) => vec![whole(true, output)],
        ("watch", _) => output.list().unwrap_or_default().iter().filter_map(of_change).collect(),
        (f, _) if f.starts_with("create") => parts(true, key, input),
        _ if operation.is_ok() => parts(false, key, output).into_iter().chain([whole(false, output)]).collect(),
        _ => vec![whole(false, &Datum::Nil)],
    }
}

fn of_change(change: &Datum) -> Option<Access<'_>> {
    let [_, key, id] = change.list()? else { return None };
    Some(Access { is_write: false, key, id, within: change })
}

fn of_step(step: &Datum) -> Vec<Access<'_>> {
    let of_record = |is_write, key, record| Access {
        is_write,
        key,
        id: Datum::pair(record).map_or(record, |(_, value)| value),
        within: step,
    };
    let (f, key, value) = match step.list() {
        Some([f, key, record]) if f.text() == Some("send") => return vec![of_record(true, key, record)],
        Some([f, key, value]) => (f, key, value),
        Some([_, polled]) => {
            let lists = polled.entries().iter().map(|(key, records)| (key, records.list().unwrap_or_default()));
            return lists
                .flat_map(|(key, records)| records.iter().map(move |record| of_record(false, key, record)))
                .collect();
        }
        _ => return Vec::new(),
    };
    let is_write = !matches!(f.text(), Some("r" | "read"));
    let ids = value.list().filter(|elements| !elements.is_empty()).unwrap_or(std::slice::from_ref(value));
    ids.iter().map(|id| Access { is_write, key, id, within: step }).collect()
}

/// Records by their ids, elements by themselves, and balances by their accounts.
fn parts<'a>(is_write: bool, key: &'a Datum, value: &'a Datum) -> Vec<Access<'a>> {
    let items = value.list().filter(|items| !items.is_empty()).unwrap_or(std::slice::from_ref(value));
    let of_item = |within: &'a Datum| match (within.get("id"), within.entries()) {
        (Datum::Nil, []) => vec![Access { is_write, key, id: within, within }],
        (Datum::Nil, entries) => entries.iter().map(|(key, _)| Access { is_write, key, id: key, within }).collect(),
        (id, fields) => {
            let accounts =
                fields.iter().filter(|(name, _)| name.text().is_some_and(|name| name.ends_with("account_id")));
            let keys = [if key.is_nil() { id } else { key }].into_iter().chain(accounts.map(|(_, account)| account));
            keys.map(|key| Access { is_write, key, id, within }).collect()
        }
    };
    items.iter().flat_map(of_item).collect()
}
