//! Finds what would break or waste an Antithesis run. It needs no engine and no network.

mod commands;
mod conventions;
mod dependencies;
mod networks;
pub mod rules;
mod services;
mod shipped;

use std::collections::HashSet;
use std::fmt;

pub use conventions::Conventions;
use rules::Rule;
pub use rules::Severity;
use serde::Serialize;

use crate::error::{Error, Result};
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
    pub fix: &'static str,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, file, path, message, consequence, fix, .. } = self;
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        let place = self.line.map_or(file.clone(), |line| format!("{file}:{line}: {path}"));
        write!(f, "{severity}[{rule}] {place}\n  {message}: {consequence}\n  fix: {fix}")
    }
}

/// Findings that someone has accepted: a rule everywhere, or a rule for one service.
#[derive(Clone, Debug, Default)]
pub struct Ignored(HashSet<(&'static str, Option<String>)>);

impl Ignored {
    /// Each entry is `RULE` or `RULE:SERVICE`.
    pub fn add(&mut self, entries: &[String]) -> Result<()> {
        for entry in entries {
            let (id, service) = entry
                .split_once(':')
                .map_or((entry.as_str(), None), |(id, service)| (id, Some(service.trim().to_owned())));
            let unknown = || {
                Error::input(format!("there is no lint rule `{id}`")).suggest(id, rules::ALL.iter().map(|rule| rule.id))
            };
            self.0.insert((rules::ALL.iter().find(|rule| rule.id == id).ok_or_else(unknown)?.id, service));
        }
        Ok(())
    }

    pub fn read(entries: &[String], document: &Document, place: &[&str]) -> Result<Self> {
        let mut ignored = Self::default();
        ignored.add(entries).map(|()| ignored).map_err(|error| document.locate(place, error))
    }

    fn covers(&self, rule: &Rule, service: Option<&Service>) -> bool {
        let names = service.into_iter().flat_map(|service| [service.name.as_str(), service.group()]);
        names.map(|name| Some(name.to_owned())).chain([None]).any(|name| self.0.contains(&(rule.id, name)))
    }
}

/// Errors come first.
pub fn lint(plan: &Plan) -> Result<Vec<Finding>> {
    let by_name = plan.services.iter().map(|service| (service.name.as_str(), service)).collect();
    let mut linter = Linter { plan, by_name, findings: Vec::new() };
    linter.check_variables();
    linter.check_host_paths();
    linter.check_secrets()?;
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
        (file, line): (String, Option<usize>),
        path: String,
        message: impl fmt::Display,
    ) {
        if !self.plan.lint_ignore.covers(rule, service) {
            let Rule { id: rule, severity, consequence, fix } = *rule;
            let (service, message) = (service.map(|service| service.name.clone()), message.to_string());
            self.findings.push(Finding { rule, severity, file, line, path, service, message, consequence, fix });
        }
    }
}
