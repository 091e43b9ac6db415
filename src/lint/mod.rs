//! Finds what would break or waste an Antithesis run. It needs no engine and no network.

mod commands;
mod conventions;
mod dependencies;
mod networks;
pub mod rules;
mod secrets;
mod services;
mod shipped;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

pub use conventions::Conventions;
use rules::Rule;
pub use rules::Severity;
pub use secrets::secrets_in_image;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::image::Store;
use crate::topology::{Plan, Service};
use crate::yaml::{Document, dotted};

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub file: String,
    pub line: Option<usize>,
    /// The keys that lead to the value, or a test command's path below the templates' folder.
    pub path: String,
    pub service: Option<String>,
    pub message: String,
    pub consequence: &'static str,
    pub fix: String,
}

impl Finding {
    fn new(
        rule: &'static Rule,
        (file, line): (String, Option<usize>),
        path: String,
        message: impl fmt::Display,
    ) -> Self {
        let Rule { id: rule, severity, consequence, fix } = *rule;
        Self {
            rule,
            severity,
            file,
            line,
            path,
            service: None,
            message: message.to_string(),
            consequence,
            fix: fix.into(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, file, path, message, consequence, fix, .. } = self;
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        let place = self.line.map_or(file.clone(), |line| format!("{file}:{line}: {path}"));
        write!(f, "{severity}[{rule}] {place}\n  {message}: {consequence}\n  fix: {fix}")
    }
}

/// Findings that someone has accepted.
#[derive(Clone, Debug, Default)]
pub struct Ignored {
    /// Each everywhere, or for one service.
    rules: HashSet<(&'static str, Option<String>)>,
    /// The files whose credentials may be shipped.
    secrets: HashSet<PathBuf>,
}

impl Ignored {
    /// Each entry is `RULE`, `RULE:SERVICE` or `shipped-secret:FILE`, with the file's path from the working folder.
    pub fn add(&mut self, entries: &[String]) -> Result<()> {
        self.add_from(Path::new(""), entries)
    }

    /// A file's path may also be from the document's own folder.
    pub fn read(entries: &[String], document: &Document, place: &[&str]) -> Result<Self> {
        let mut ignored = Self::default();
        let folder = Path::new(&document.file).parent().unwrap_or(Path::new(""));
        ignored.add_from(folder, entries).map(|()| ignored).map_err(|error| document.locate(place, error))
    }

    fn add_from(&mut self, folder: &Path, entries: &[String]) -> Result<()> {
        for entry in entries {
            let (id, subject) =
                entry.split_once(':').map_or((entry.as_str(), None), |(id, rest)| (id, Some(rest.trim())));
            let unknown = || {
                Error::input(format!("there is no lint rule `{id}`")).suggest(id, rules::ALL.iter().map(|rule| rule.id))
            };
            let rule = *rules::ALL.iter().find(|rule| rule.id == id).ok_or_else(unknown)?;
            match subject {
                Some(file) if rule == rules::SHIPPED_SECRET => {
                    self.secrets.extend(folder.join(file).canonicalize().or_else(|_| Path::new(file).canonicalize()));
                }
                service => _ = self.rules.insert((rule.id, service.map(str::to_owned))),
            }
        }
        Ok(())
    }

    fn accepts_secrets_of(&self, real_path: &Path) -> bool {
        self.secrets.contains(real_path)
    }

    fn covers(&self, rule: &Rule, service: Option<&Service>) -> bool {
        let names = service.into_iter().flat_map(|service| [service.name.as_str(), service.group()]);
        names.map(|name| Some(name.to_owned())).chain([None]).any(|name| self.rules.contains(&(rule.id, name)))
    }
}

/// Errors come first. A store spares it reading files that it has read before.
pub fn lint(plan: &Plan, store: Option<&Store>) -> Result<Vec<Finding>> {
    let by_name = plan.services.iter().map(|service| (service.name.as_str(), service)).collect();
    let mut linter = Linter { plan, by_name, findings: Vec::new() };
    linter.check_variables();
    linter.check_host_paths();
    linter.check_secrets(store)?;
    linter.check_networks();
    linter.check_dependencies();
    linter.check_services();
    linter.check_test_commands()?;
    linter.check_conventions();
    linter.findings.sort_by_key(|finding| (finding.severity, finding.line));
    Ok(linter.findings)
}

struct Linter<'a> {
    plan: &'a Plan,
    by_name: std::collections::HashMap<&'a str, &'a Service>,
    findings: Vec<Finding>,
}

impl Linter<'_> {
    /// A finding at `keys` below a service.
    fn at_service(&mut self, rule: &'static Rule, service: &Service, keys: &[&str], message: impl fmt::Display) {
        self.at_keys(rule, &[&["services", &service.name], keys].concat(), message);
    }

    /// A finding in the compose file, which for a topology is reported at the key that it came from.
    fn at_keys(&mut self, rule: &'static Rule, keys: &[impl AsRef<str>], message: impl fmt::Display) {
        let mut keys: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
        let service = keys.get(1).filter(|_| keys[0] == "services").and_then(|name| self.by_name.get(name).copied());
        let source = &self.plan.source;
        if let Some(service) = service.filter(|service| service.init.is_some()) {
            keys[1] = service.group();
            if keys.get(2).is_some_and(|key| source.value["services"][keys[1]]["compose"].get(key).is_some()) {
                keys.insert(2, "compose");
                keys.truncate(4);
            }
        }
        self.in_file(rule, service, (source.file.clone(), Some(source.line(&keys))), dotted(&keys), message);
    }

    fn in_file(
        &mut self,
        rule: &'static Rule,
        service: Option<&Service>,
        place: (String, Option<usize>),
        path: String,
        message: impl fmt::Display,
    ) {
        if !self.plan.lint_ignore.covers(rule, service) {
            let service = service.map(|service| service.name.clone());
            self.findings.push(Finding { service, ..Finding::new(rule, place, path, message) });
        }
    }
}
