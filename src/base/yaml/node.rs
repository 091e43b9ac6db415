//! A YAML value that remembers where it stood and how it was spelt.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::dialect::Dialect;
use super::dotted;
use crate::base::error::Error;

/// What a value counts as, besides its text, towards a limit of size.
pub const NODE_WEIGHT: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub file: Arc<str>,
    /// For a mapping's value, the line of its key.
    pub line: usize,
}

impl Origin {
    /// Puts the file, line and key path before an error's message.
    pub fn locate(&self, path: &[impl AsRef<str>], error: Error) -> Error {
        let error = if path.is_empty() { error } else { error.within(dotted(path)) };
        error.within(format_args!("{}:{}", self.file, self.line))
    }
}

/// Copies share their children until one is changed, so an alias costs nothing.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub origin: Origin,
    /// A tag of the file's own, such as `reset` for `!reset`.
    pub tag: Option<Arc<str>>,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    /// Written without quotes, so that what it is depends on the dialect.
    Bare(Arc<str>),
    Text(Arc<str>),
    /// Text in which variables have been replaced.
    Expanded(Arc<Expanded>),
    List(Arc<Vec<Node>>),
    Map(Arc<IndexMap<String, Node>>),
}

#[derive(Clone, Debug)]
pub struct Expanded {
    pub text: String,
    /// What to write for another reader to get the same.
    pub template: String,
    /// The variables that had no value.
    pub unset: Vec<String>,
}

impl Default for Shape {
    fn default() -> Self {
        Self::Bare(Arc::default())
    }
}

impl Shape {
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::Text(text.as_ref().into())
    }

    pub fn list(items: impl IntoIterator<Item = Node>) -> Self {
        Self::List(Arc::new(items.into_iter().collect()))
    }

    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Node)>) -> Self {
        Self::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }
}

impl Node {
    /// Another value at the same place.
    pub fn with(&self, shape: Shape) -> Self {
        Self { origin: self.origin.clone(), tag: None, shape }
    }

    pub fn of_value(value: &Value, origin: &Origin) -> Self {
        let shape = match value {
            Value::String(text) => Shape::text(text),
            Value::Array(items) => Shape::list(items.iter().map(|item| Self::of_value(item, origin))),
            Value::Object(map) => Shape::map(map.iter().map(|(key, item)| (key, Self::of_value(item, origin)))),
            other => Shape::Bare(other.to_string().into()),
        };
        Self { origin: origin.clone(), tag: None, shape }
    }

    pub fn value(&self, dialect: Dialect) -> Value {
        match &self.shape {
            Shape::Bare(text) => dialect.resolve(text),
            Shape::Text(text) => text.as_ref().into(),
            Shape::Expanded(expanded) => expanded.text.as_str().into(),
            Shape::List(items) => items.iter().map(|item| item.value(dialect)).collect(),
            Shape::Map(entries) => entries.iter().map(|(key, item)| (key, item.value(dialect))).collect(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.shape, Shape::Bare(text) if super::dialect::is_null(text))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.shape, Shape::List(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.shape, Shape::Map(_))
    }

    /// `None` for a bare value too.
    pub fn as_text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Text(text) => Some(text),
            Shape::Expanded(expanded) => Some(&expanded.text),
            _ => None,
        }
    }

    /// By key, or by a list's index.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.shape {
            Shape::Map(entries) => entries.get(key),
            Shape::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.as_map_mut()?.get_mut(key)
    }

    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text()
    }

    pub fn as_map_mut(&mut self) -> Option<&mut IndexMap<String, Self>> {
        if let Shape::Map(entries) = &mut self.shape { Some(Arc::make_mut(entries)) } else { None }
    }

    pub fn as_list_mut(&mut self) -> Option<&mut Vec<Self>> {
        if let Shape::List(items) = &mut self.shape { Some(Arc::make_mut(items)) } else { None }
    }

    /// Does nothing unless this is a mapping.
    pub fn insert(&mut self, key: &str, value: Self) {
        self.as_map_mut().map(|entries| entries.insert(key.to_owned(), value));
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        self.as_map_mut()?.shift_remove(key)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let entries = if let Shape::Map(entries) = &self.shape { Some(entries.iter()) } else { None };
        entries.into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = (&str, &mut Self)> {
        self.as_map_mut().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    pub fn items(&self) -> &[Self] {
        if let Shape::List(items) = &self.shape { items } else { &[] }
    }

    pub fn items_mut(&mut self) -> impl Iterator<Item = &mut Self> {
        self.as_list_mut().into_iter().flatten()
    }

    /// The place of the deepest part of `path` that is there.
    pub fn origin_of(&self, path: &[impl AsRef<str>]) -> &Origin {
        let child = path.split_first().and_then(|(key, rest)| Some(self.get(key.as_ref())?.origin_of(rest)));
        child.unwrap_or(&self.origin)
    }

    pub fn weight(&self) -> usize {
        let own = match &self.shape {
            Shape::Map(entries) => entries.iter().map(|(key, value)| key.len() + value.weight()).sum(),
            Shape::List(items) => items.iter().map(Self::weight).sum(),
            _ => self.as_text().map_or(0, str::len),
        };
        NODE_WEIGHT + own
    }

    /// Shows `visit` every value that is no list or mapping, with the keys and indices that lead to it.
    pub fn visit_leaves(&self, path: &mut Vec<String>, visit: &mut impl FnMut(&[String], &Self)) {
        if !self.is_list() && !self.is_map() {
            return visit(path, self);
        }
        let items = self.items().iter().enumerate().map(|(index, item)| (index.to_string(), item));
        for (key, child) in items.chain(self.entries().map(|(key, value)| (key.to_owned(), value))) {
            path.push(key);
            child.visit_leaves(path, visit);
            path.pop();
        }
    }

    /// A copy in which `replace` has decided every value that is no list or mapping.
    pub fn map_leaves(&self, replace: &impl Fn(&Self) -> Shape) -> Self {
        self.with(match &self.shape {
            Shape::List(items) => Shape::list(items.iter().map(|item| item.map_leaves(replace))),
            Shape::Map(entries) => Shape::map(entries.iter().map(|(key, value)| (key, value.map_leaves(replace)))),
            _ => replace(self),
        })
    }
}
