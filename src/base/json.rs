//! Reads JSON and YAML values whose shape is not known.

use serde_json::{Map, Value};

/// Reads `environment`, `labels`, `depends_on` or `networks` as a mapping, whichever form it has.
/// In the list form, an entry is `KEY=VALUE` or a bare key.
pub fn as_mapping(value: &Value) -> Map<String, Value> {
    let entry = |item: &Value| {
        let item = item.as_str()?;
        Some(item.split_once('=').map_or((item.to_owned(), Value::Null), |(key, value)| (key.to_owned(), value.into())))
    };
    match value {
        Value::Object(map) => map.clone(),
        Value::Array(items) => items.iter().filter_map(entry).collect(),
        _ => Map::new(),
    }
}

/// Sets one entry of `owner[key]`, which becomes a mapping if it was a list.
pub fn set_entry(owner: &mut Value, key: &str, name: &str, value: impl Into<Value>) {
    let mut entries = as_mapping(&owner[key]);
    entries.insert(name.to_owned(), value.into());
    owner[key] = Value::Object(entries);
}

/// The entries of a mapping, or none if `value` is anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn entries_mut(value: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    value.as_object_mut().into_iter().flatten()
}

/// The items of a list. A single value counts as a list of one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}
