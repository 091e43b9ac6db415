//! Sorts log lines into kinds, by leaving out the words that vary.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::hash;
use crate::record::logs::LONGEST_LINE;
use crate::schedule::Node;

const MOST_WORDS: usize = 24;
/// After the same words, in lines of the same length. A place that has had more holds a name or a key.
const MOST_ALTERNATIVES: usize = 24;
const MOST_PLACES: usize = 500_000;
const LONGEST_CUE: usize = 160;
const DATE_WORDS: [&str; 19] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec", "Mon", "Tue", "Wed", "Thu",
    "Fri", "Sat", "Sun",
];

#[derive(Default, Serialize, Deserialize)]
pub(super) struct LineKinds {
    /// The places whose word varies, each by a hash of what comes before it.
    varying: BTreeSet<u64>,
    #[serde(skip)]
    alternatives: FxHashMap<u64, Vec<u64>>,
    #[serde(skip)]
    node_names: FxHashSet<String>,
}

impl LineKinds {
    /// A lone node's name may be a word like any other, such as `primary`.
    pub fn pass_over(&mut self, nodes: &[Node]) {
        let has_peers = |node: &&Node| nodes.iter().any(|other| other.group == node.group && other.name != node.name);
        self.node_names = nodes.iter().filter(has_peers).map(|node| node.name.clone()).collect();
    }

    /// It grows whenever lines that were of several kinds turn out to be of one.
    pub(super) fn merges(&self) -> usize {
        self.varying.len()
    }

    pub fn kind_of(&mut self, line: &str) -> u64 {
        let Self { varying, alternatives, node_names } = self;
        let is_fixed = |place: u64, word: &str| {
            if varying.contains(&place) {
                return false;
            }
            if alternatives.len() < MOST_PLACES {
                let (known, word) = (alternatives.entry(place).or_default(), hash(word));
                known.extend((!known.contains(&word)).then_some(word));
                return known.len() <= MOST_ALTERNATIVES || !varying.insert(place);
            }
            true
        };
        read(line, node_names, is_fixed).0
    }

    /// The word at `place`, which varies, with the fixed text on both sides of it.
    pub fn cue_around(&self, line: &str, place: Range<usize>) -> String {
        let (_, runs) = read(line, &self.node_names, |place, _| !self.varying.contains(&place));
        let start = runs.iter().find(|run| run.end == place.start).map_or(place.start, |run| run.start);
        let end = runs.iter().find(|run| run.start == place.end).map_or(place.end, |run| run.end);
        line[start..end].trim().into()
    }

    /// The text that every line of this one's kind holds, and as few of `others` as can be.
    pub fn cue_for<'o>(&self, line: &str, others: impl Iterator<Item = &'o str> + Clone) -> Option<String> {
        let (_, runs) = read(line, &self.node_names, |place, _| !self.varying.contains(&place));
        let runs = runs.into_iter().map(|run| &line[run]).map(|run| &run[..run.floor_char_boundary(LONGEST_CUE)]);
        let texts = runs.flat_map(|run| [run.trim_matches(|c: char| !c.is_alphanumeric()), run]);
        let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).count();
        let rank = |text: &&str| {
            (others.clone().filter(|other| other.contains(*text)).count(), std::cmp::Reverse(letters(text)))
        };
        texts.filter(|text| letters(text) > 1).min_by_key(rank).map(str::to_owned)
    }
}

/// The line's kind, and the stretches of it that do not vary.
fn read(
    line: &str,
    node_names: &FxHashSet<String>,
    mut is_fixed: impl FnMut(u64, &str) -> bool,
) -> (u64, Vec<Range<usize>>) {
    let may_be_fixed = |word: &str| {
        !word.contains(|c: char| c.is_ascii_digit())
            && !DATE_WORDS.contains(&word)
            && !node_names.contains(word.trim_end_matches('.'))
    };
    let mut words = Vec::from_iter(words(line).map(|range| (may_be_fixed(&line[range.clone()]), range)));
    // Where a line was cut depends on the lengths of what varies in it.
    let is_cut = line.chars().count() >= LONGEST_LINE;
    let end = if is_cut { words.pop().map_or(0, |(_, last)| last.start) } else { line.len() };
    let length = if is_cut { 0 } else { words.iter().filter(|(may_be_fixed, _)| *may_be_fixed).count() };

    let (mut kind, mut runs, mut run_start, mut taken) = (hash(length), Vec::new(), 0, 0);
    for (may_be_fixed, range) in words {
        if taken == MOST_WORDS {
            runs.push(run_start..range.start);
            return (kind, runs);
        }
        let word = Some(&line[range.clone()]).filter(|word| may_be_fixed && is_fixed(kind, word));
        if may_be_fixed {
            (kind, taken) = (hash((kind, word)), taken + 1);
        }
        if word.is_none() {
            runs.push(std::mem::replace(&mut run_start, range.end)..range.start);
        }
    }
    runs.push(run_start..end);
    (kind, runs)
}

/// An address, a version or a UUID is one word.
fn words(line: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    line.split_inclusive(is_separator).filter_map(move |piece| {
        let word = start..start + piece.trim_end_matches(is_separator).len();
        start += piece.len();
        line[word.clone()].contains(char::is_alphanumeric).then_some(word)
    })
}

fn is_separator(character: char) -> bool {
    !character.is_alphanumeric() && !['_', '-', '.'].contains(&character)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds() -> LineKinds {
        let mut kinds = LineKinds::default();
        kinds.pass_over(&[Node::new("red", "g"), Node::new("blue", "g"), Node::new("primary", "h")]);
        kinds
    }

    #[test]
    fn numbers_ids_dates_and_peers_vary_and_other_words_do_not() {
        let mut kinds = kinds();
        for (one, other, are_alike) in [
            ("02 Jan 10:00:01.5 term 7 from 10.0.0.2:80", "28 Feb 23:10:00.25 term 1200 from 10.0.0.13:81", true),
            ("session 550e8400-abcd-41d4 closed", "session 0a1b2c3d-1234-ffff closed", true),
            ("red is down", "blue is down", true),
            ("voters 1, 2", "voters 1, 2, 3", true),
            ("became primary", "became backup", false),
            (r#"{"msg":"transition","new":"PRIMARY"}"#, r#"{"msg":"transition","new":"SECONDARY"}"#, false),
            ("écrit 3 entrées", "lu 3 entrées", false),
        ] {
            assert_eq!(kinds.kind_of(one) == kinds.kind_of(other), are_alike, "{one}");
        }
    }

    #[test]
    fn words_that_never_repeat_come_to_vary() {
        let (mut kinds, mut random) = (kinds(), fastrand::Rng::with_seed(1));
        let mut word = || String::from_iter((0..8).map(|_| random.lowercase()));
        let lines = Vec::from_iter((0..1000).map(|_| format!("user {} wrote the key {}", word(), word())));
        let all: Vec<u64> = lines.iter().map(|line| kinds.kind_of(line)).collect();
        assert_eq!(BTreeSet::from_iter(&all[100..]).len(), 1);
        assert_eq!(kinds.cue_for(&lines[0], [].into_iter()).unwrap(), "wrote the key");
    }

    #[test]
    fn a_cue_is_the_fixed_text_that_tells_a_line_from_the_others() {
        let cue = |line, others: &[&'static str]| kinds().cue_for(line, others.iter().copied());
        assert_eq!(
            cue("10:01 replication thread: peer red up", &["10:02 replication thread: peer red backup"]).unwrap(),
            " up"
        );
        assert_eq!(cue("[3] installing snapshot 17 from blue", &[]).unwrap(), "installing snapshot");
        assert_eq!(cue("12 34", &[]), None);
    }
}
