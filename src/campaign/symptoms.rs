//! Tells failures apart by what they have in common with others of their cause.

use std::collections::BTreeSet;

use crate::judge::BuiltIn;
use crate::record::logs::{self, OUTPUT_LOG};
use crate::record::{Counterexample, Property, Results};

const MOST_WORDS: usize = 24;

/// The earliest first, since later ones are often its consequences.
pub fn failures(results: &Results) -> Vec<&Property> {
    let time = |property: &Property| property.counterexample.as_ref().map_or(f64::MAX, |first| first.seconds);
    let mut failures = Vec::from_iter(results.failures());
    failures.sort_by(|a, b| time(a).total_cmp(&time(b)));
    failures
}

pub fn failure_of<'a>(results: &'a Results, property: &str) -> Option<&'a Counterexample> {
    failures(results).into_iter().find(|failed| failed.name == property)?.counterexample.as_ref()
}

/// In the order of `failures`.
pub fn symptoms(results: &Results) -> Vec<String> {
    failures(results).into_iter().flat_map(|property| symptoms_of(property, results)).collect()
}

fn symptoms_of(property: &Property, results: &Results) -> Vec<String> {
    let named = |what: &str| format!("{}: {what}", property.name);
    match (&*property.kind, &property.counterexample) {
        ("history", _) => {
            let histories = results.histories.iter().filter(|history| property.name.contains(&history.name));
            histories.flat_map(|history| &history.finding.anomalies).map(|anomaly| named(&anomaly.kind)).collect()
        }
        (BuiltIn::KIND, Some(first)) => {
            let said = [first.detail.lines().next(), last_words(property, first, results)];
            vec![named(&Vec::from_iter(said.into_iter().flatten().map(|text| fixed_words(text, results))).join(": "))]
        }
        _ => vec![property.name.clone()],
    }
}

/// A failure that a replay should show again.
#[derive(Clone)]
pub struct Sought {
    pub property: String,
    /// Any crash fails the same built-in property, so only this tells one from another.
    pub symptom: Option<String>,
}

impl Sought {
    /// The failure of `property` in `results`.
    pub fn as_in(results: &Results, property: &str) -> Self {
        let failed = results.failures().find(|failed| failed.name == property);
        Self { property: property.into(), symptom: failed.and_then(|failed| symptoms_of(failed, results).pop()) }
    }

    pub fn any_of(property: &str) -> Self {
        Self { property: property.into(), symptom: None }
    }

    pub fn is_in(&self, results: &Results) -> bool {
        let has_symptom = |failed: &Property| {
            let symptom = self.symptom.as_ref().filter(|_| failed.kind == BuiltIn::KIND);
            symptom.is_none_or(|own| symptoms_of(failed, results).iter().any(|other| end_alike(own, other)))
        };
        results.failures().filter(|failed| failed.name == self.property).any(has_symptom)
    }
}

/// A message may have words that vary, such as a key's name.
fn end_alike(one: &str, other: &str) -> bool {
    let [one, other] =
        [one, other].map(|it| BTreeSet::from_iter(it.rsplit(": ").take(1).flat_map(str::split_whitespace)));
    2 * one.intersection(&other).count() >= one.len().max(other.len())
}

/// Of a program that chose to exit. Before a signal, its last line could be any.
fn last_words<'a>(property: &Property, first: &'a Counterexample, results: &Results) -> Option<&'a str> {
    let code: u8 = first.detail.lines().next()?.split("exited with code ").nth(1)?.split(' ').next()?.parse().ok()?;
    if code >= 128 {
        return None;
    } else if property.name == BuiltIn::CommandsPass.name() {
        return first.detail.lines().skip(1).last();
    }
    let output = first.logs.split(&format!("--- {OUTPUT_LOG}\n")).nth(1)?.lines();
    output.take_while(|line| logs::time_of(line).is_some_and(|time| time <= results.moment(first.seconds))).last()
}

fn fixed_words(text: &str, results: &Results) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric() && !['_', '-', '/'].contains(&c));
    let is_fixed = |word: &&str| {
        word.contains(char::is_alphabetic)
            && !word.contains(char::is_numeric)
            && results.services.iter().all(|name| name != word)
    };
    Vec::from_iter(words.filter(is_fixed).take(MOST_WORDS)).join(" ")
}
