//! A Dockerfile and its context, for an engine to build.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::build::LEDGER_FILE;
use crate::error::{Context, Result};
use crate::files;
use crate::tree::{self, Entry, Links, Tree};

/// The Dockerfile's name in the context that is sent, wherever it really is.
pub const SENT_DOCKERFILE: &str = ".topo.Dockerfile";
const IGNORE_FILE: &str = ".dockerignore";

#[derive(Clone, Debug, PartialEq)]
pub struct DockerBuild {
    pub context: PathBuf,
    pub dockerfile: Dockerfile,
    pub arguments: BTreeMap<String, String>,
    pub target: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dockerfile {
    /// `None` if it is written in the compose file.
    pub path: Option<PathBuf>,
    pub text: String,
}

impl Dockerfile {
    pub fn read(path: PathBuf) -> Result<Self> {
        Ok(Self { text: files::read_text(&path)?, path: Some(path) })
    }
}

/// Antithesis's key, and topo's own output, which would make each build differ from the last.
/// Neither goes into an image just because it lies in a folder that does.
pub fn is_never_shipped(path: &Path) -> bool {
    let holds_bundles = || {
        path.read_dir().is_ok_and(|mut all| all.all(|one| one.is_ok_and(|one| one.path().join(LEDGER_FILE).exists())))
    };
    let is_beside_records = || path.with_file_name(".topo").exists();
    path.to_string_lossy().ends_with(".key.json")
        || path.ends_with(".topo")
        || (path.ends_with("runs") && is_beside_records())
        || (path.ends_with("build") && is_beside_records() && holds_bundles())
        || path.join(LEDGER_FILE).exists()
}

impl DockerBuild {
    pub fn context_tree(&self) -> Result<Tree> {
        let rules = self.ignore_rules()?;
        let mut tree = Tree::read_filtered(&self.context, "", Links::Keep, |path| {
            let name = path.to_string_lossy();
            (!rules.excludes(&name) || rules.may_admit_below(&name)) && !is_never_shipped(&self.context.join(path))
        })?;
        // Folders that were entered only in case they held an exception come back if they did.
        tree = tree.into_iter().filter(|(path, _)| !rules.excludes(path)).collect();

        // The engine drops the files that a `.dockerignore` names only if they are these two.
        let own = match tree.get(IGNORE_FILE) {
            Some(Entry::File { content, .. }) => {
                String::from_utf8_lossy(&content.head(files::MAX_TEXT_BYTES)?).into_owned()
            }
            _ => IGNORE_FILE.to_owned(),
        };
        tree.insert(IGNORE_FILE, Entry::text(format!("{own}\n{SENT_DOCKERFILE}\n")));
        tree.insert(SENT_DOCKERFILE, Entry::text(self.dockerfile.text.clone()));
        Ok(tree)
    }

    pub fn ignore_rules(&self) -> Result<IgnoreRules> {
        let specific = self.dockerfile.path.iter().map(|path| path.with_added_extension("dockerignore"));
        match specific.chain([self.context.join(IGNORE_FILE)]).find(|path| path.is_file()) {
            Some(path) => IgnoreRules::parse(&files::shown(&path), &files::read_text(&path)?),
            None => Ok(IgnoreRules::default()),
        }
    }

    /// The source and the target of each `COPY` or `ADD` from the context that has no wildcard or variable.
    pub fn copies(&self) -> Vec<(String, String)> {
        let mut copies = Vec::new();
        for line in self.dockerfile.text.replace("\\\n", " ").lines() {
            let mut words = line.split([' ', '\t', '[', ']', ',', '"']).filter(|word| !word.is_empty());
            let is_copy = words.next().is_some_and(|word| ["COPY", "ADD"].contains(&word.to_uppercase().as_str()));
            let paths: Vec<&str> = words.filter(|word| !word.starts_with("--")).collect();
            if let (true, Some((target, sources))) =
                (is_copy && !line.contains("--from") && !line.contains(['$', '*', '?']), paths.split_last())
            {
                copies.extend(sources.iter().map(|source| (source.to_string(), target.to_string())));
            }
        }
        copies
    }
}

#[derive(Default)]
pub struct IgnoreRules(Vec<Rule>);

struct Rule {
    pattern: GlobMatcher,
    is_exception: bool,
}

impl IgnoreRules {
    fn parse(file: &str, text: &str) -> Result<Self> {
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

    fn may_admit_below(&self, folder: &str) -> bool {
        let folder = format!("{folder}/");
        self.0.iter().filter(|rule| rule.is_exception).any(|rule| {
            let fixed_start = rule.pattern.glob().glob().split(['*', '?', '[', '\\']).next().unwrap_or_default();
            fixed_start.starts_with(&folder) || folder.starts_with(fixed_start)
        })
    }
}
