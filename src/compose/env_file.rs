//! Env files. No error repeats a value, since they hold secrets.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::variables::{Expansion, Variables};
use crate::base::yaml::Origin;

#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub origin: Origin,
    /// The value as it is written, with its quotes and without any comment.
    pub written: String,
    /// The variables that the value is made from.
    pub needs: BTreeSet<String>,
    /// Those of them that nothing sets, and those that Compose insists on.
    pub unset: Vec<String>,
    pub demanded: Vec<String>,
}

/// Reads one scope's env files. What was set before them wins, and among them the last does.
pub struct EnvFiles {
    pub variables: Variables,
    pub assignments: Vec<Assignment>,
    /// The names that stand alone on a line, and so ask for a value from outside.
    pub passed_on: Vec<String>,
    assigned: HashSet<String>,
}

impl EnvFiles {
    pub fn below(variables: Variables) -> Self {
        Self { variables, assignments: Vec::new(), passed_on: Vec::new(), assigned: HashSet::new() }
    }

    pub fn read(&mut self, file: &str, text: &str) -> Result<()> {
        let file: Arc<str> = file.into();
        let mut lines = text.split(['\n', '\r']).zip(1..);
        while let Some((text, line)) = lines.next() {
            let text = text.trim_start();
            let exported = text.strip_prefix("export").filter(|rest| rest.starts_with(char::is_whitespace));
            let text = exported.unwrap_or(text).trim_start();
            let locate = |error: Error| error.within(format_args!("{file}:{line}"));
            let (name, rest) =
                text.split_once(['=', ':']).map_or((text, None), |(name, rest)| (name, Some(rest.trim_start())));
            let name = name.trim_end();
            if text.is_empty() || text.starts_with('#') {
                continue;
            } else if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-[]".contains(c)) {
                return Err(locate(Error::input("expected NAME=VALUE")));
            }
            let Some(rest) = rest else {
                self.passed_on.push(name.to_owned());
                continue;
            };
            let written = written_value(rest, lines.by_ref().map(|(text, _)| text)).map_err(locate)?;
            let Expansion { text: value, read: needs, unset, demanded } = self.value(&written).map_err(locate)?;
            if self.variables.get(name).is_none() || self.assigned.contains(name) {
                self.variables.set(name, &value);
                self.assigned.insert(name.to_owned());
            }
            let origin = Origin { file: file.clone(), line };
            self.assignments.push(Assignment { name: name.to_owned(), origin, written, needs, unset, demanded });
        }
        Ok(())
    }

    fn value(&self, written: &str) -> Result<Expansion> {
        let Some(quote) = opening_quote(written) else { return self.variables.expand(written) };
        let text = unescape(&written[1..written.len() - 1], quote);
        if quote == '"' { self.variables.expand(&text) } else { Ok(Expansion { text, ..Expansion::default() }) }
    }
}

fn unescape(text: &str, quote: char) -> String {
    const ESCAPES: [(char, &str); 9] = [
        ('a', "\x07"),
        ('b', "\x08"),
        ('f', "\x0c"),
        ('n', "\n"),
        ('r', "\r"),
        ('t', "\t"),
        ('v', "\x0b"),
        ('\\', "\\"),
        ('$', "$$"),
    ];
    let (mut plain, mut characters) = (String::new(), text.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => plain.push(character),
            Some(escaped) if escaped == quote => plain.push(quote),
            Some(escaped) => match ESCAPES.iter().find(|(letter, _)| *letter == escaped && quote == '"') {
                Some((_, meaning)) => plain.push_str(meaning),
                None => plain.extend(['\\', escaped]),
            },
        }
    }
    plain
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_variables_are_refused() {
        let bomb: String = (1..60).map(|level| format!("V{level}=$V{0}$V{0}\n", level - 1)).collect();
        let refusal = |text: &str| EnvFiles::below(Variables::default()).read(".env", text).unwrap_err().message;
        assert!(refusal(&format!("V0=x\n{bomb}")).contains("expand past"));
        assert!(refusal(&format!("A={}{}", "${B:-".repeat(10_000), "}".repeat(10_000))).contains("nested deeper"));
        assert_eq!(refusal("A=1\nB='secret\n"), ".env:2: a quote is never closed");
        assert_eq!(refusal("\njust some words\n"), ".env:2: expected NAME=VALUE");
    }
}
