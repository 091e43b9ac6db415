//! Whom a step is aimed at.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const EVERYTHING: &str = "all";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name or a list of names")]
pub enum OneOrMore<T> {
    One(T),
    Several(Vec<T>),
}

impl<T> OneOrMore<T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::Several(items) => items,
        }
    }

    pub fn as_mut_slice(&mut self) -> &mut [T] {
        match self {
            Self::One(item) => std::slice::from_mut(item),
            Self::Several(items) => items,
        }
    }
}

impl<T> FromIterator<T> for OneOrMore<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        <[T; 1]>::try_from(Vec::from_iter(items)).map_or_else(Self::Several, |[only]| Self::One(only))
    }
}

pub type Names = OneOrMore<String>;
pub type Targets = OneOrMore<Target>;

impl Targets {
    pub fn of(words: impl IntoIterator<Item: Into<String>>) -> Self {
        words.into_iter().map(|word| Target::from(word.into())).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Target {
    One,
    Minority,
    Majority,
    All,
    /// A service, a role, or the id of an earlier fault.
    Named(String),
}

impl Target {
    pub fn word(&self) -> &str {
        match self {
            Self::One => "one",
            Self::Minority => "minority",
            Self::Majority => "majority",
            Self::All => EVERYTHING,
            Self::Named(name) => name,
        }
    }

    /// How many of `size` services it draws. A name draws none by chance.
    pub fn share_of(&self, size: usize) -> Option<usize> {
        match self {
            Self::One => Some(1),
            Self::Minority => Some((size.saturating_sub(1) / 2).max(1)),
            Self::Majority => Some(size / 2 + 1),
            Self::All => Some(size),
            Self::Named(_) => None,
        }
    }
}

impl From<String> for Target {
    fn from(word: String) -> Self {
        let shares = [Self::One, Self::Minority, Self::Majority, Self::All];
        shares.into_iter().find(|share| share.word() == word).unwrap_or(Self::Named(word))
    }
}

impl From<Target> for String {
    fn from(target: Target) -> Self {
        target.word().to_owned()
    }
}
