//! Finds what would break or waste an Antithesis run. It needs no engine and no network.

mod accepted;
mod commands;
mod conventions;
mod dependencies;
mod git;
mod mounts;
mod networks;
pub mod rules;
mod scan;
mod scripts;
mod secrets;
mod services;
mod variables;

use std::fmt;

pub use accepted::{accept, read_accepted};
use rules::Rule;
pub use rules::Severity;
pub use secrets::secrets_in_image;
use serde::Serialize;

use crate::base::error::Result;
use crate::base::yaml::{Origin, dotted};
use crate::oci::Store;
use crate::plan::{Plan, Service};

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

/// What the lint comes before.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Check,
    AllImages,
    ConfigImage,
}

/// Errors come first. A store spares it reading files that it has read before.
pub fn lint(plan: &Plan, goal: Goal, store: Option<&Store>) -> Result<Vec<Finding>> {
    let by_name = plan.services.iter().map(|service| (service.name.as_str(), service)).collect();
    let mut linter = Linter { plan, goal, by_name, findings: Vec::new() };
    linter.check_variables();
    linter.check_host_paths();
    linter.check_secrets(store)?;
    linter.check_networks();
    linter.check_dependencies();
    linter.check_services();
    let test_files = linter.check_test_commands()?;
    linter.check_scripts(&test_files)?;
    linter.check_conventions();
    linter.findings.sort_by_key(|finding| (finding.severity, finding.line));
    Ok(linter.findings)
}

struct Linter<'a> {
    plan: &'a Plan,
    goal: Goal,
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
        self.at_origin(rule, service, source.root.origin_of(&keys), dotted(&keys), message);
    }

    fn at_origin(
        &mut self,
        rule: &'static Rule,
        service: Option<&Service>,
        origin: &Origin,
        path: String,
        message: impl fmt::Display,
    ) {
        self.in_file(rule, service, (origin.file.to_string(), Some(origin.line)), path, message);
    }

    fn in_file(
        &mut self,
        rule: &'static Rule,
        service: Option<&Service>,
        place: (String, Option<usize>),
        path: String,
        message: impl fmt::Display,
    ) {
        if !self.plan.lint_ignore.covers(rule.id, service) {
            let service = service.map(|service| service.name.clone());
            self.findings.push(Finding { service, ..Finding::new(rule, place, path, message) });
        }
    }
}
