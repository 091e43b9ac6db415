//! Reads the messages of the Antithesis SDK's protocol.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::check::history::recording::is_cut_short;
use crate::record::{Assertion, AssertionKind, Event, logs};

/// Python writes these where JSON has no word.
const BARE_NUMBERS: [&str; 3] = ["-Infinity", "Infinity", "NaN"];

/// Guidance, custom events and the SDK's version mean nothing to a rehearsal.
#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    antithesis_assert: Option<WrittenAssertion<'a>>,
    antithesis_setup: Option<Setup>,
}

#[derive(Deserialize)]
struct Setup {
    status: Value,
}

#[derive(Deserialize)]
struct WrittenAssertion<'a> {
    assert_type: String,
    must_hit: Option<bool>,
    message: Option<String>,
    id: Option<String>,
    hit: bool,
    condition: Option<bool>,
    #[serde(default)]
    location: Value,
    /// Not parsed, so that nothing in it can hide the assertion.
    #[serde(borrow)]
    details: Option<&'a RawValue>,
}

/// A line may hold several, if their writers each added the newline apart.
pub fn events(service: &str, line: &str, is_unfinished: bool) -> Vec<Event> {
    let line = quote_bare_numbers(line);
    let mut events = Vec::new();
    for message in serde_json::Deserializer::from_str(&line).into_iter::<Message>() {
        let event = match message {
            Ok(Message { antithesis_assert: Some(written), .. }) => written.typed(service).map(Event::Asserted),
            Ok(Message { antithesis_setup: Some(Setup { status }), .. }) if status == "complete" => {
                Some(Event::SetupCompleted { service: service.into() })
            }
            Ok(_) => continue,
            Err(_) => None,
        };
        events.push(event.unwrap_or_else(|| Event::MessageUnreadable {
            service: service.into(),
            text: logs::shorten(&line),
            is_cut_short: is_cut_short(line.as_bytes()),
            is_unfinished,
        }));
    }
    events
}

/// A line of a catalog that was made from the files at `source`.
pub fn declaration(service: &str, line: &str, source: &str) -> Option<Assertion> {
    let written = serde_json::from_str::<Message>(line).ok()?.antithesis_assert?;
    let file = format!("{source}/{}", written.location["file"].as_str().unwrap_or_default());
    Some(Assertion { catalogued_in: Some(file), ..written.typed(service)? })
}

impl WrittenAssertion<'_> {
    fn typed(self, service: &str) -> Option<Assertion> {
        let kind = match (self.assert_type.as_str(), self.must_hit.unwrap_or(true)) {
            ("always", true) => AssertionKind::Always,
            ("always", false) => AssertionKind::AlwaysOrUnreachable,
            ("sometimes", _) => AssertionKind::Sometimes,
            ("reachability", true) => AssertionKind::Reachable,
            ("reachability", false) => AssertionKind::Unreachable,
            _ => return None,
        };
        let condition = match kind {
            _ if !self.hit => None,
            AssertionKind::Reachable => Some(true),
            AssertionKind::Unreachable => Some(false),
            _ => Some(self.condition?),
        };
        let mut detail = String::new();
        if condition == Some(false) {
            detail += self.details.map_or("null", RawValue::get);
            if let Some(file) = self.location["file"].as_str().filter(|file| !file.is_empty()) {
                detail += &format!("\nat {file}:{}", self.location["begin_line"]);
            }
        }
        Some(Assertion {
            service: service.into(),
            kind,
            name: self.message.or(self.id)?,
            condition,
            detail,
            catalogued_in: None,
        })
    }
}

fn quote_bare_numbers(line: &str) -> Cow<'_, str> {
    if !BARE_NUMBERS.iter().any(|word| line.contains(word)) {
        return line.into();
    }
    let (mut quoted, mut rest, mut is_in_string) = (String::new(), line, false);
    while let Some(next) = rest.chars().next() {
        let bare = BARE_NUMBERS.iter().find(|word| !is_in_string && rest.starts_with(**word));
        let length = match (bare, next) {
            (Some(word), _) => word.len(),
            (None, '\\') => rest.chars().take(2).map(char::len_utf8).sum(),
            (None, _) => next.len_utf8(),
        };
        is_in_string ^= next == '"';
        let quote = if bare.is_some() { "\"" } else { "" };
        quoted.extend([quote, &rest[..length], quote]);
        rest = &rest[length..];
    }
    quoted.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn false_always(details: &str) -> String {
        let rest = r#""assert_type":"always","hit":true,"condition":false,"message":"is \"NaN\"""#;
        format!(r#"{{"antithesis_assert":{{"details":{details},{rest}}}}}"#)
    }

    #[test]
    fn no_details_hide_an_assertion() {
        let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
        for details in ["[NaN, -Infinity]", r#""\ud800""#, "1e999", r#"{"a\\": NaN}"#, &deep] {
            let events = events("s", &false_always(details).repeat(2), false);
            let is_false = |event: &Event| matches!(event, Event::Asserted(it) if it.condition == Some(false) && it.name == r#"is "NaN""#);
            assert!(events.len() == 2 && events.iter().all(is_false), "{details}");
        }
    }

    #[test]
    fn only_the_start_of_a_message_counts_as_cut_short() {
        let whole = false_always("1");
        for (line, expected) in [
            (&whole[..50], true),
            (&whole[5..], false),
            (&whole.replace("false", "0"), false),
            (&whole.replace("always", "often"), false),
        ] {
            let events = events("s", line, false);
            assert!(
                matches!(events[..], [Event::MessageUnreadable { is_cut_short, .. }] if is_cut_short == expected),
                "{line}"
            );
        }
    }
}
