//! The patterns of a `.dockerignore`.

use globset::{GlobBuilder, GlobMatcher};

use crate::base::error::{Context, Result};
use crate::base::tree;

/// The pattern that matches `path` and nothing else.
pub fn literal_pattern(path: &str) -> String {
    path.chars().flat_map(|c| "\\*?[".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

#[derive(Default)]
pub struct IgnoreRules(Vec<Rule>);

struct Rule {
    pattern: GlobMatcher,
    is_exception: bool,
}

impl IgnoreRules {
    pub(super) fn parse(file: &str, text: &str) -> Result<Self> {
        let mut rules = Vec::new();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.starts_with('#')) {
            let (is_exception, pattern) = line.trim().strip_prefix('!').map_or((false, line), |rest| (true, rest));
            let Some(pattern) = tree::normalise(pattern.trim()).filter(|pattern| !pattern.is_empty()) else { continue };
            // Docker has no `{a,b}`, and its `**` crosses folders even in `**.log`.
            let pattern = pattern.replace('{', "\\{").replace('}', "\\}").replace("**.", "**/*.");
            let glob = GlobBuilder::new(&pattern).literal_separator(true).backslash_escape(true).build();
            rules.push(Rule {
                pattern: glob.or_input(format_args!("{file}:{number}"))?.compile_matcher(),
                is_exception,
            });
        }
        Ok(Self(rules))
    }

    /// The last rule that matches the path, or a folder above it, decides.
    pub fn excludes(&self, path: &str) -> bool {
        let matches =
            |rule: &&Rule| [path].into_iter().chain(tree::parents(path)).any(|path| rule.pattern.is_match(path));
        self.0.iter().rev().find(matches).is_some_and(|rule| !rule.is_exception)
    }

    /// Whether an exception names this very path.
    pub(super) fn admits_by_name(&self, path: &str) -> bool {
        self.0.iter().any(|rule| rule.is_exception && rule.pattern.glob().glob() == path)
    }

    pub(super) fn may_admit_below(&self, folder: &str) -> bool {
        let folder = format!("{folder}/");
        self.0.iter().filter(|rule| rule.is_exception).any(|rule| {
            let fixed_start = rule.pattern.glob().glob().split(['*', '?', '[', '\\']).next().unwrap_or_default();
            fixed_start.starts_with(&folder) || folder.starts_with(fixed_start)
        })
    }
}
