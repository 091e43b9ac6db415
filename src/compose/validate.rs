//! Holds a model to the schema.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::ports::ShortPort;
use super::schema::Form;
use super::text::{Unresolved, printed, unset_variables};
use super::volume::ShortVolume;
use crate::base::error::{Error, Result};
use crate::base::yaml::{Dialect, Node, Shape};

#[derive(Default)]
pub struct Validation {
    /// A value that is wrong for want of a variable comes here, since that is the thing to mend.
    pub demanded: Vec<Unresolved>,
    /// Compose reads sizes, durations and commands only once no later file can replace them.
    pub is_final: bool,
}

pub fn check(node: &Node, form: &Form, path: &[&str], validation: &mut Validation) -> Result<()> {
    let refuse = |error: Error| Err(node.origin.locate(path, error));
    match form {
        Form::Anything => Ok(()),
        Form::Either(forms) if let Some(form) = forms.iter().find(|form| form.takes_kind_of(node)) => {
            check(node, form, path, validation)
        }
        _ if !form.takes_kind_of(node) => refuse(mismatch(node, form)),
        Form::Size | Form::Duration | Form::Command if !validation.is_final => Ok(()),
        Form::List(item) | Form::Set(item) => {
            let mut seen = HashSet::new();
            for (index, value) in node.items().iter().enumerate() {
                check(value, item, &[path, &[&index.to_string()]].concat(), validation)?;
                if matches!(form, Form::Set(_)) && !seen.insert((printed(value), value.as_text().is_some())) {
                    return Err(value
                        .origin
                        .locate(path, Error::input("Compose refuses an item that is listed twice")));
                }
            }
            Ok(())
        }
        Form::Each(form) => {
            node.entries().try_for_each(|(key, value)| check(value, form, &[path, &[key]].concat(), validation))
        }
        Form::Keys(groups) => check_keys(node, groups, path, validation),
        _ => match (form.problem_with(&printed(node)), unset_variables(node)) {
            (Some(error), []) => refuse(error),
            (Some(_), unset) => {
                let path: Vec<String> = path.iter().map(ToString::to_string).collect();
                let place =
                    |name: &String| Unresolved { name: name.clone(), origin: node.origin.clone(), path: path.clone() };
                validation.demanded.extend(unset.iter().map(place));
                Ok(())
            }
            (None, _) => Ok(()),
        },
    }
}

fn check_keys(node: &Node, groups: &[(&str, Form)], path: &[&str], validation: &mut Validation) -> Result<()> {
    let written = || groups.iter().flat_map(|(names, form)| names.split(' ').map(move |name| (name, form)));
    let known = || written().map(|(name, form)| (name.trim_end_matches('!'), form));
    for (key, value) in node.entries().filter(|(key, _)| !key.starts_with("x-")) {
        let path = [path, &[key]].concat();
        let Some((_, form)) = known().find(|(name, _)| *name == key) else {
            let error = Error::input(format!("Compose knows no key `{key}` here"));
            return Err(value.origin.locate(&path, error.suggest(key, known().map(|(name, _)| name))));
        };
        check(value, form, &path, validation)?;
    }
    match written().filter_map(|(name, _)| name.strip_suffix('!')).find(|name| node.get(name).is_none()) {
        Some(name) => Err(node.origin.locate(path, Error::input(format!("missing key `{name}`")))),
        None => Ok(()),
    }
}

fn mismatch(node: &Node, form: &Form) -> Error {
    let found = match &node.shape {
        _ if node.is_null() => "nothing".to_owned(),
        Shape::Bare(text) => format!("`{text}`"),
        Shape::List(_) => "a list".to_owned(),
        Shape::Map(_) => "a mapping".to_owned(),
        Shape::Text(_) | Shape::Expanded(_) => "text".to_owned(),
    };
    let error = Error::input(format!("expected {}, found {found}", form.describe()));
    let needs_quotes = found.starts_with('`') && form.takes_kind_of(&node.with(Shape::text("")));
    if needs_quotes { error.help("put quotes around it") } else { error }
}

impl Form {
    fn takes_kind_of(&self, node: &Node) -> bool {
        let bare = if let Shape::Bare(text) = &node.shape { Dialect::Compose.resolve(text) } else { "".into() };
        let is_text = node.as_text().is_some();
        match self {
            Self::Null => bare.is_null(),
            Self::Text | Self::Duration | Self::Command | Self::Host | Self::Volume | Self::Word(_) => is_text,
            Self::Bool => bare.is_boolean(),
            Self::Flag => is_text || bare.is_boolean(),
            Self::Whole | Self::Number | Self::Size | Self::Port => is_text || bare.is_number(),
            Self::Integer => bare.is_i64(),
            Self::BareNumber => bare.is_number(),
            Self::List(_) | Self::Set(_) => node.is_list(),
            Self::Each(_) | Self::Keys(_) => node.is_map(),
            Self::Either(forms) => forms.iter().any(|form| form.takes_kind_of(node)),
            Self::Anything => true,
        }
    }

    fn problem_with(&self, text: &str) -> Option<Error> {
        static SIZE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?i)^(-1|[\d.]+ ?(b|[kmgtp](i?b)?)?)$").expect("the pattern is valid"));
        static DURATION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^[-+]?(0|([\d.]+(ns|us|µs|ms|[smhdw]))+)$").expect("the pattern is valid"));
        let is_valid = match self {
            Self::Flag => ["true", "yes", "y", "on", "false", "no", "n", "off"].contains(&text.to_lowercase().as_str()),
            Self::Whole => text.parse::<i64>().is_ok(),
            Self::Number => text.parse::<f64>().is_ok(),
            Self::Size => SIZE.is_match(text),
            Self::Duration => DURATION.is_match(text),
            Self::Command => has_closed_quotes(text),
            Self::Host => text.contains([':', '=']),
            Self::Port => ShortPort::parse(text).is_some(),
            Self::Volume => return ShortVolume::parse(text).err().map(Error::input),
            Self::Word(words) if !words.split(' ').any(|word| word == text) => {
                return Some(Error::input("Compose does not know this value").suggest(text, words.split(' ')));
            }
            _ => true,
        };
        // The value is not repeated, since a variable may have put a secret there.
        (!is_valid).then(|| Error::input(format!("expected {}", self.describe())))
    }

    fn describe(&self) -> String {
        let words = match self {
            Self::Null => "nothing",
            Self::Text | Self::Word(_) | Self::Anything => "text",
            Self::Bool | Self::Flag => "true or false",
            Self::Whole | Self::Integer => "a whole number",
            Self::Number | Self::BareNumber => "a number",
            Self::Size => "a size such as 512m",
            Self::Duration => "a duration such as 1m30s",
            Self::Command => "a command whose quotes are closed",
            Self::Host => "NAME=ADDRESS",
            Self::Port => "[[ADDRESS:]PUBLISHED:]TARGET[/PROTOCOL]",
            Self::Volume => "[SOURCE:]TARGET[:OPTIONS]",
            Self::List(_) | Self::Set(_) => "a list",
            Self::Each(_) | Self::Keys(_) => "a mapping",
            Self::Either(forms) => {
                let others = forms.iter().filter(|form| !matches!(form, Self::Null));
                return others.map(Self::describe).collect::<Vec<_>>().join(" or ");
            }
        };
        words.to_owned()
    }
}

/// Compose reads a command only up to the first shell operator outside quotes.
fn has_closed_quotes(command: &str) -> bool {
    let (mut quote, mut characters) = (None, command.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') if characters.next().is_none() => return false,
            (None, ';' | '&' | '|' | '<' | '>') => break,
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
    }
    quote.is_none()
}
