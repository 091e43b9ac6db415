//! A value in a history. It is a third the size of `serde_json::Value`, and keeps every number exact.

use std::fmt::{self, Display};

use compact_str::CompactString;
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Datum {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    /// Any other number, as it was written.
    Number(Box<str>),
    /// A string, a keyword or a symbol.
    Text(CompactString),
    /// A vector, a list or a set.
    List(Box<[Datum]>),
    /// Sorted, so that equal maps compare equal.
    Map(Box<[(Datum, Datum)]>),
}

impl Datum {
    pub fn map(mut entries: Vec<(Self, Self)>) -> Self {
        entries.sort();
        Self::Map(entries.into())
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn int(&self) -> Option<i64> {
        if let Self::Int(int) = self { Some(*int) } else { None }
    }

    pub fn unsigned(&self) -> Option<u128> {
        match self {
            Self::Int(int) => u128::try_from(*int).ok(),
            Self::Number(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    /// Nil is the empty list, as in Clojure.
    pub fn list(&self) -> Option<&[Self]> {
        match self {
            Self::List(items) => Some(items),
            Self::Nil => Some(&[]),
            _ => None,
        }
    }

    pub fn pair(&self) -> Option<(&Self, &Self)> {
        if let [first, second] = self.list()? { Some((first, second)) } else { None }
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// Nil unless this is a map with that key.
    pub fn get(&self, key: &str) -> &Self {
        self.entries().iter().find(|(name, _)| name.text() == Some(key)).map_or(&Self::Nil, |(_, value)| value)
    }

    /// Short enough for a sentence. A list keeps its end, where the news is.
    pub fn brief(&self) -> String {
        const KEPT: usize = 70;
        let text: Vec<char> = self.to_string().chars().collect();
        if text.len() <= 2 * KEPT {
            return text.into_iter().collect();
        }
        text[..KEPT].iter().chain(&[' ', '…', ' ']).chain(&text[text.len() - KEPT..]).collect()
    }
}

impl From<&str> for Datum {
    #[inline]
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Datum {
    fn from(int: i64) -> Self {
        Self::Int(int)
    }
}

impl FromIterator<Datum> for Datum {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}

/// EDN without the colons.
impl Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |text: &str| {
            text.starts_with(char::is_alphabetic)
                && text.chars().all(|c| c.is_alphanumeric() || "-_?/.".contains(c))
                && !["nil", "null", "true", "false"].contains(&text)
        };
        match self {
            Self::Nil => f.write_str("nil"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Number(digits) => f.write_str(digits),
            Self::Text(text) if is_word(text) => f.write_str(text),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(" ")),
            Self::Map(entries) => {
                let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key} {value}")).collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nil => serializer.serialize_none(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Int(value) => value.serialize(serializer),
            Self::Number(digits) => match serde_json::from_str::<&serde_json::value::RawValue>(digits) {
                Ok(exact) => exact.serialize(serializer),
                // JSON has no ratios.
                Err(_) => digits.serialize(serializer),
            },
            Self::Text(text) => text.as_str().serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(entries) => serializer.collect_map(
                entries.iter().map(|(key, value)| (key.text().map_or_else(|| key.to_string(), Into::into), value)),
            ),
        }
    }
}
