//! What a credential looks like: the Gitleaks rules, as `secrets_scanner` carries them, and some of topo's.
//!
//! Compiling them all takes longer than most builds, so a rule is compiled when its keyword is first seen.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use secrets_scanner::{RulesetConfig, ScanConfig, Scanner};

use crate::oci::Digest;

const OWN_RULES: &str = include_str!("rules.toml");
const RULE_HEADING: &str = "[[rules]]\n";
/// These guess from a variable's name, or find what is no secret. A test cluster is full of harmless passwords.
const LEFT_OUT: [&str; 8] = [
    "generic-",
    "curl-auth-",
    "hashicorp-tf-password",
    "kubernetes-secret",
    "my-internal-",
    "-client-id",
    "-pub-",
    "-public-",
];
/// What people make up for tests. Anything else opens an account with someone.
const TEST_KEY_RULES: [&str; 4] = ["private-key", "age-secret-key", "jwt", "vault-"];
/// No credential is shorter, so shorter runs of text in a binary file need no look.
const SHORTEST_TEXT: usize = 16;
/// How far from its keyword a credential may reach.
const BYTES_BEFORE: usize = 256;
const BYTES_AFTER: usize = 2 << 10;
pub const BYTES_AFTER_A_KEY: usize = 16 << 10;

static RULES: LazyLock<Rules> = LazyLock::new(Rules::load);

pub struct Match {
    pub rule: &'static str,
    pub place: Range<usize>,
}

struct Rules {
    rules: Vec<Rule>,
    keywords: AhoCorasick,
    /// The position in `rules` of each keyword's rule.
    owners: Vec<usize>,
}

struct Rule {
    id: String,
    source: String,
    scanner: OnceLock<Scanner>,
}

pub fn may_be_test_key(rule: &str) -> bool {
    TEST_KEY_RULES.iter().any(|part| rule.contains(part))
}

/// Changes with the rules, so that no scan by other rules is trusted.
pub fn edition() -> Digest {
    Digest::of_value(&(OWN_RULES, LEFT_OUT, secrets_scanner::rules::BUNDLED_RULES.len()))
}

/// The credentials in `bytes`, which are from a file called `name`.
pub fn search(name: &str, bytes: &[u8]) -> Vec<Match> {
    let mut matches = Vec::new();
    for (rule, windows) in RULES.windows(bytes) {
        let rule = &RULES.rules[rule];
        for window in windows {
            for found in rule.scanner().scan_bytes(name, &bytes[window.clone()]) {
                let place = window.start + found.secret_start_offset..window.start + found.secret_end_offset;
                matches.push(Match { rule: &rule.id, place });
            }
        }
    }
    matches.sort_by_key(|found| found.place.start);
    matches
}

impl Rules {
    fn load() -> Self {
        // The crate also carries Kingfisher's rules, which count on asking each provider whether a match is real.
        let borrowed = secrets_scanner::rules::BUNDLED_RULES.split(RULE_HEADING).skip(1);
        let borrowed = borrowed.filter(|source| !source.contains("id = \"kingfisher."));
        let (mut rules, mut keywords, mut owners) = (Vec::new(), Vec::new(), Vec::new());
        for source in OWN_RULES.split(RULE_HEADING).skip(1).chain(borrowed) {
            let source = format!("{RULE_HEADING}{source}");
            let rule = toml::from_str::<RulesetConfig>(&source).expect("the rules are valid").rules.remove(0);
            if LEFT_OUT.iter().any(|part| rule.id.contains(part)) {
                continue;
            }
            owners.extend(rule.keywords.iter().map(|_| rules.len()));
            keywords.extend(rule.keywords);
            rules.push(Rule { id: rule.id, source, scanner: OnceLock::new() });
        }
        let keywords =
            AhoCorasick::builder().ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).build(keywords);
        Self { rules, keywords: keywords.expect("there are few keywords"), owners }
    }

    /// For each rule whose keyword occurs, the parts of `bytes` around it.
    fn windows(&self, bytes: &[u8]) -> BTreeMap<usize, Vec<Range<usize>>> {
        let mut windows: BTreeMap<usize, Vec<Range<usize>>> = BTreeMap::new();
        for text in runs_of_text(bytes) {
            for keyword in self.keywords.find_overlapping_iter(&bytes[text.clone()]) {
                let (rule, at) = (self.owners[keyword.pattern()], text.start + keyword.start());
                let reach = if self.rules[rule].id.ends_with("private-key") { BYTES_AFTER_A_KEY } else { BYTES_AFTER };
                let window = at.saturating_sub(BYTES_BEFORE)..bytes.len().min(at + reach);
                let of_rule = windows.entry(rule).or_default();
                match of_rule.last_mut() {
                    Some(last) if last.end >= window.start => last.end = window.end,
                    _ => of_rule.push(window),
                }
            }
        }
        windows
    }
}

impl Rule {
    fn scanner(&self) -> &Scanner {
        self.scanner.get_or_init(|| {
            // Only `lint_ignore` accepts a credential, not a comment beside it.
            let config = ScanConfig { honor_allow_markers: false, capture_context: false, ..ScanConfig::default() };
            Scanner::from_toml(&self.source).expect("the rules are valid").with_config(config)
        })
    }
}

/// The runs of ASCII text that are long enough. Looking ahead passes over most of a binary file unread.
fn runs_of_text(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_binary = |byte: &u8| !byte.is_ascii_graphic() && !byte.is_ascii_whitespace();
    let mut start = 0;
    std::iter::from_fn(move || {
        while let Some(last) = bytes.get(start..start + SHORTEST_TEXT)?.iter().rposition(is_binary) {
            start += last + 1;
        }
        let end = bytes[start..].iter().position(is_binary).map_or(bytes.len(), |length| start + length);
        Some(std::mem::replace(&mut start, end)..end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_compiles() {
        assert!(RULES.rules.len() > 200);
        assert!(RULES.rules.iter().all(|rule| rule.scanner().engine().rule_count() == 1));
    }
}
