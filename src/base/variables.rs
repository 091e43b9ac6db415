//! `${NAME}` and its other forms, as Compose reads them.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};

use super::error::{Error, Result};

const MAX_NESTING: usize = 32;
/// In total, since each variable may hold several copies of the one before.
const MAX_SUBSTITUTED_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default)]
pub struct Variables {
    values: HashMap<String, String>,
    substituted_bytes: Cell<usize>,
}

#[derive(Debug, Default)]
pub struct Expansion {
    pub text: String,
    /// The variables that decided it.
    pub read: BTreeSet<String>,
    /// Those of them that had no value and no default.
    pub unset: Vec<String>,
    /// Those that had no value and were asked for with `?`, for which Compose stops.
    pub demanded: Vec<String>,
}

impl Variables {
    pub fn set(&mut self, name: &str, value: &str) {
        self.values.insert(name.to_owned(), value.to_owned());
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// `None` if `text` is malformed, or needs a variable that is not set.
    pub fn resolve(&self, text: &str) -> Option<String> {
        let expansion = self.expand(text).ok()?;
        (expansion.unset.is_empty() && expansion.demanded.is_empty()).then_some(expansion.text)
    }

    pub fn expand(&self, text: &str) -> Result<Expansion> {
        self.expand_at(text, 0)
    }

    fn expand_at(&self, mut text: &str, depth: usize) -> Result<Expansion> {
        if depth > MAX_NESTING {
            return Err(Error::input(format!("variables are nested deeper than the limit of {MAX_NESTING}")));
        }
        let mut expansion = Expansion::default();
        while let Some((before, after)) = text.split_once('$') {
            expansion.text.push_str(before);
            let (expression, rest) = match after.strip_prefix('{') {
                Some(inside) => split_at_closing_brace(inside)?,
                None => after.split_at(name_length(after)),
            };
            if expression.is_empty() && !after.starts_with('{') {
                expansion.text.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
            } else {
                self.evaluate(expression, depth, &mut expansion)?;
                text = rest;
            }
        }
        expansion.text.push_str(text);
        Ok(expansion)
    }

    /// `NAME`, or `NAME` followed by `-`, `?` or `+`, with or without a colon, and an argument.
    fn evaluate(&self, expression: &str, depth: usize, into: &mut Expansion) -> Result<()> {
        let (name, modifier) = expression.split_at(name_length(expression));
        let operation = modifier.strip_prefix(':').unwrap_or(modifier);
        if name.is_empty() || !(modifier.is_empty() || operation.starts_with(['-', '?', '+'])) {
            return Err(malformed());
        }
        let value = self.get(name).filter(|value| !(modifier.starts_with(':') && value.is_empty()));
        self.charge(value.map_or(0, str::len))?;
        // Compose expands the argument even when it has no use for it.
        let argument = self.expand_at(operation.get(1..).unwrap_or_default(), depth + 1)?;
        into.read.extend(argument.read.into_iter().chain([name.to_owned()]));
        into.demanded.extend(argument.demanded);
        match (operation.chars().next(), value) {
            (Some('+'), Some(_)) | (Some('-'), None) => {
                into.text += &argument.text;
                into.unset.extend(argument.unset);
            }
            (Some('+'), None) => {}
            (_, Some(value)) => into.text += value,
            (Some(_), None) => into.demanded.push(name.to_owned()),
            (None, None) => into.unset.push(name.to_owned()),
        }
        Ok(())
    }

    fn charge(&self, bytes: usize) -> Result<()> {
        self.substituted_bytes.set(self.substituted_bytes.get() + bytes);
        if self.substituted_bytes.get() > MAX_SUBSTITUTED_BYTES {
            let limit = MAX_SUBSTITUTED_BYTES >> 20;
            return Err(Error::input(format!("variables expand past the limit of {limit} MiB")));
        }
        Ok(())
    }
}

/// Text that no variable can be found in.
pub fn escape(text: &str) -> String {
    text.replace('$', "$$")
}

fn name_length(text: &str) -> usize {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// The brace that balances the one before `text`, or else the last on the line. Compose does not count
/// whatever comes straight after an opening brace.
fn split_at_closing_brace(text: &str) -> Result<(&str, &str)> {
    let (mut open, mut last, mut characters) = (1, None, text.char_indices());
    while let Some((index, character)) = characters.next().filter(|(_, character)| open > 0 && *character != '\n') {
        if character == '}' {
            (open, last) = (open - 1, Some(index));
        } else if character == '{' {
            open += 1;
            last = characters.next().filter(|(_, next)| *next == '}').map(|(index, _)| index).or(last);
        }
    }
    last.map(|index| (&text[..index], &text[index + 1..])).ok_or_else(malformed)
}

fn malformed() -> Error {
    Error::input("Compose cannot read this `${…}`").help("write `$$` for a dollar sign that is meant for the container")
}
