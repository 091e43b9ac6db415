//! The parts of Compose's syntax that have more than one form.

use serde_json::{Map, Value};

use crate::tree;

/// One entry of a service's `volumes`.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// A path on the host. Named and anonymous volumes have none.
    pub host_path: Option<String>,
    pub target: String,
    pub read_only: bool,
}

impl Mount {
    pub fn parse(entry: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let Some(short) = entry.as_str() else {
            let host_path = (entry["type"] == "bind").then(|| text(&entry["source"]));
            return Self { host_path, target: text(&entry["target"]), read_only: entry["read_only"] == true };
        };
        let mut parts = short.splitn(3, ':');
        let (first, target, options) =
            (parts.next().unwrap_or_default(), parts.next(), parts.next().unwrap_or_default());
        Self {
            host_path: (target.is_some() && first.starts_with(['.', '/', '~'])).then(|| first.to_owned()),
            target: target.unwrap_or(first).to_owned(),
            read_only: options.split(',').any(|option| option == "ro"),
        }
    }

    /// The source as a path in the bundle, if it is one.
    pub fn bundle_path(&self) -> Option<String> {
        bundle_path(self.host_path.as_ref()?)
    }
}

/// A path written in a compose file as a tree path, unless it leads out of the file's folder.
pub fn bundle_path(path: &str) -> Option<String> {
    if path.starts_with(['/', '~']) { None } else { tree::normalise(path) }
}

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
