//! Compose's variables, resolved as on Antithesis: from `.env` and inline defaults, never the shell.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::error::{Error, Result};

const MAX_NESTING: usize = 32;
/// In total, since each variable may hold several copies of the one before.
const MAX_SUBSTITUTED_BYTES: usize = 32 << 20;

/// An assignment in an env file.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub line: usize,
    /// The value as it is written, with its quotes and without any comment.
    pub written: String,
    /// The variables that the value is made from.
    pub needs: BTreeSet<String>,
}

/// A place that refers to a variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub name: String,
    /// The service, if the place is in its `build`.
    pub build_of: Option<String>,
}

/// A place that needs a variable that nothing sets.
#[derive(Clone, Debug)]
pub struct Unresolved {
    pub name: String,
    pub path: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Variables {
    values: HashMap<String, String>,
    pub assignments: Vec<Assignment>,
    pub uses: BTreeSet<Use>,
    pub unresolved: Vec<Unresolved>,
    substituted_bytes: usize,
}

impl Variables {
    /// No error repeats a value, since env files hold secrets.
    pub fn from_env_file(file: &str, text: &str) -> Result<Self> {
        let mut variables = Self::default();
        let mut lines = text.split(['\n', '\r']).zip(1..);
        while let Some((text, line)) = lines.next() {
            let text = text.trim_start();
            let text = text.strip_prefix("export ").unwrap_or(text).trim_start();
            let locate = |error: Error| error.within(format_args!("{file}:{line}"));
            let (name, rest) =
                text.split_once(['=', ':']).map_or((text, None), |(name, rest)| (name, Some(rest.trim_start())));
            let name = name.trim_end();
            if text.is_empty() || text.starts_with('#') {
                continue;
            } else if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-[]".contains(c)) {
                return Err(locate(Error::input("expected NAME=VALUE")));
            }
            // A name alone asks for the shell's value, and there is no shell.
            let Some(rest) = rest else { continue };
            let written = written_value(rest, lines.by_ref().map(|(text, _)| text)).map_err(locate)?;
            let value = variables.env_value(&written).map_err(locate)?;
            variables.values.insert(name.to_owned(), value);
            let needs = std::mem::take(&mut variables.uses).into_iter().map(|used| used.name).collect();
            variables.assignments.push(Assignment { name: name.to_owned(), line, written, needs });
        }
        Ok(variables)
    }

    fn env_value(&mut self, written: &str) -> Result<String> {
        let Some(quote) = opening_quote(written) else { return self.expand(written, &[], 0) };
        let mut characters = written[1..written.len() - 1].chars();
        let mut value = String::new();
        while let Some(character) = characters.next() {
            if character != '\\' {
                value.push(character);
                continue;
            }
            match characters.next().unwrap_or_default() {
                escaped if escaped == quote => value.push(quote),
                'n' if quote == '"' => value.push('\n'),
                't' if quote == '"' => value.push('\t'),
                '\\' if quote == '"' => value.push('\\'),
                '$' if quote == '"' => value.push_str("$$"),
                other => value.extend(['\\', other]),
            }
        }
        if quote == '"' { self.expand(&value, &[], 0) } else { Ok(value) }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.values.insert(name.to_owned(), value.to_owned());
    }

    /// `None` if `text` is malformed, or needs a variable that is not set.
    pub fn resolve(&mut self, text: &str) -> Option<String> {
        let unresolved = self.unresolved.len();
        self.expand(text, &[], 0).ok().filter(|_| self.unresolved.len() == unresolved)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// Substitutes in every string of `value`. The result is still in Compose's syntax, with `$$`
    /// for a dollar sign. After an error, `path` is where it happened.
    pub fn substitute(&mut self, value: &mut Value, path: &mut Vec<String>) -> Result<()> {
        let children: Vec<(String, &mut Value)> = match value {
            Value::String(text) if text.contains('$') => {
                *text = self.expand(text, path, 0)?.replace('$', "$$");
                return Ok(());
            }
            Value::Array(items) => {
                items.iter_mut().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            Value::Object(entries) => entries.iter_mut().map(|(key, item)| (key.clone(), item)).collect(),
            _ => return Ok(()),
        };
        for (key, child) in children {
            path.push(key);
            self.substitute(child, path)?;
            path.pop();
        }
        Ok(())
    }

    fn expand(&mut self, mut text: &str, path: &[String], depth: usize) -> Result<String> {
        if depth > MAX_NESTING {
            return Err(Error::input(format!("variables are nested deeper than the limit of {MAX_NESTING}")));
        }
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once('$') {
            expanded.push_str(before);
            let (expression, rest) = match after.strip_prefix('{') {
                Some(inside) => split_at_closing_brace(inside)?,
                None => after.split_at(name_length(after)),
            };
            if expression.is_empty() && !after.starts_with('{') {
                expanded.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
            } else {
                expanded += &self.evaluate(expression, path, depth)?;
                text = rest;
            }
        }
        Ok(expanded + text)
    }

    /// `NAME`, or `NAME` followed by `-`, `?` or `+`, with or without a colon, and an argument.
    fn evaluate(&mut self, expression: &str, path: &[String], depth: usize) -> Result<String> {
        let (name, modifier) = expression.split_at(name_length(expression));
        let operation = modifier.strip_prefix(':').unwrap_or(modifier);
        if name.is_empty() || !(modifier.is_empty() || operation.starts_with(['-', '?', '+'])) {
            return Err(malformed());
        }
        let build_of = match path {
            [top, service, key, ..] if top == "services" && key == "build" => Some(service.clone()),
            _ => None,
        };
        self.uses.insert(Use { name: name.to_owned(), build_of });
        let value = self.values.get(name).filter(|value| !(modifier.starts_with(':') && value.is_empty()));
        self.substituted_bytes += value.map_or(0, String::len);
        if self.substituted_bytes > MAX_SUBSTITUTED_BYTES {
            return Err(Error::input(format!(
                "variables expand past the limit of {} MiB",
                MAX_SUBSTITUTED_BYTES >> 20
            )));
        }
        match (operation.chars().next(), value) {
            (Some('+'), Some(_)) | (Some('-'), None) => self.expand(&operation[1..], path, depth + 1),
            (Some('+'), None) => Ok(String::new()),
            (_, Some(value)) => Ok(value.clone()),
            (_, None) => {
                self.unresolved.push(Unresolved { name: name.to_owned(), path: path.to_vec() });
                Ok(String::new())
            }
        }
    }
}

fn opening_quote(text: &str) -> Option<char> {
    text.chars().next().filter(|first| ['"', '\''].contains(first))
}

/// A value ends at a comment or, if it is quoted, at the closing quote, which may be on a later line.
fn written_value<'a>(first_line: &'a str, more_lines: impl Iterator<Item = &'a str>) -> Result<String> {
    let Some(quote) = opening_quote(first_line) else {
        return Ok(first_line.split(" #").next().unwrap_or_default().trim_end().to_owned());
    };
    let lines = [&first_line[1..]].into_iter().chain(more_lines);
    let mut characters = lines.flat_map(|line| line.chars().chain(['\n']));
    let mut written = String::from(quote);
    while let Some(character) = characters.next() {
        written.push(character);
        if character == quote {
            return Ok(written);
        } else if character == '\\' {
            written.extend(characters.next());
        }
    }
    Err(Error::input("a quote is never closed"))
}

fn name_length(text: &str) -> usize {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

fn split_at_closing_brace(text: &str) -> Result<(&str, &str)> {
    let mut open = 1;
    for (index, brace) in text.match_indices(['{', '}']) {
        open += if brace == "{" { 1 } else { -1 };
        if open == 0 {
            return Ok((&text[..index], &text[index + 1..]));
        }
    }
    Err(malformed())
}

fn malformed() -> Error {
    Error::input("Compose cannot read this `${…}`").help("write `$$` for a dollar sign that is meant for the container")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_variables_are_refused() {
        let bomb: String = (1..60).map(|level| format!("V{level}=$V{0}$V{0}\n", level - 1)).collect();
        let refusal = |text: &str| Variables::from_env_file(".env", text).unwrap_err().message;
        assert!(refusal(&format!("V0=x\n{bomb}")).contains("expand past"));
        assert!(refusal(&format!("A={}{}", "${B:-".repeat(10_000), "}".repeat(10_000))).contains("nested deeper"));
        assert_eq!(refusal("A=1\nB='secret\n"), ".env:2: a quote is never closed");
        assert_eq!(refusal("\njust some words\n"), ".env:2: expected NAME=VALUE");
    }
}
