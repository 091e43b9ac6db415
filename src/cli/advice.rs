//! What to run after a run that was not valid.

use std::path::Path;

use serde_json::Value;

use super::terminal::Terminal;
use crate::backend::Backend;
use crate::base::error::Error;
use crate::base::files::shown;
use crate::base::shell::quote;
use crate::base::verdict::Verdict;
use crate::judge::BuiltIn;
use crate::record::{Property, Results, Smoke};
use crate::run::{Keeping, Runner};

/// The record of the run whose cluster is still there.
fn kept(runner: &Runner<'_, impl Backend>) -> Option<String> {
    if let Keeping::Done(record) = &*runner.keeping.borrow() { Some(shown(record)) } else { None }
}

/// Names it in a result, if there is one.
pub fn with_kept(mut result: Value, runner: &Runner<'_, impl Backend>) -> Value {
    if let Some(record) = kept(runner) {
        result["kept"] = record.into();
    }
    result
}

pub fn after_smoke(smoke: &Smoke, templates: &[String], runner: &Runner<'_, impl Backend>, terminal: &Terminal) {
    if smoke.verdict == Verdict::Valid || on_kept_cluster(&smoke.properties, runner, terminal) {
        return;
    }
    let flags: String = templates.iter().map(|name| format!(" --template {}", quote(name))).collect();
    let mut commands = vec![(format!("topo smoke {}{flags} --keep", smoke.topology), "again, and keep the cluster")];
    if let Some(failed) = smoke.commands.iter().find(|result| result.exit_code != Some(0)) {
        commands.push((format!("topo run {}", quote(&failed.command.to_string())), "then try each edit on it"));
    }
    terminal.advise(&commands);
}

pub fn after_test(results: &Results, runner: &Runner<'_, impl Backend>, terminal: &Terminal) {
    if !on_kept_cluster(&results.properties, runner, terminal) && results.verdict != Verdict::Valid {
        to_replay(&results.record, results.verdict == Verdict::Invalid && results.faults_injected() > 1, terminal);
    }
}

pub fn to_replay(record: &Path, can_shrink: bool, terminal: &Terminal) {
    let replay = format!("topo replay {}", quote(&record.to_string_lossy()));
    let mut commands = vec![(format!("{replay} --keep"), "again, and keep the cluster")];
    commands.extend(can_shrink.then(|| (format!("{replay} --shrink"), "find the faults that matter")));
    terminal.advise(&commands);
}

/// Returns whether there is one.
pub fn on_kept_cluster(properties: &[Property], runner: &Runner<'_, impl Backend>, terminal: &Terminal) -> bool {
    let Some(record) = kept(runner) else { return false };
    let culprits = |of_exits: bool| {
        let is_exit =
            |property: &&Property| [BuiltIn::NoExit, BuiltIn::Starts].iter().any(|it| it.name() == property.name);
        let failures = properties.iter().filter(move |property| is_exit(property) == of_exits);
        failures.filter_map(|property| runner.plan.service(&property.counterexample.as_ref()?.service))
    };
    let service =
        culprits(false).chain(&runner.plan.services).find(|it| culprits(true).all(|dead| dead.name != it.name));
    let (record, service) = (quote(&record), service.map_or("SERVICE", |service| &service.name));
    terminal.advise(&[
        (format!("topo ps {record}"), "the failed cluster is still running"),
        (format!("topo exec {service} --topology {record}"), "enter it"),
        (format!("topo down {record}"), "remove it"),
    ]);
    true
}

/// For an error that has no advice of its own.
pub fn completed(error: Error, command: &str) -> Error {
    use crate::base::error::ErrorKind::{Environment, Input, Unsupported};
    match error.kind {
        _ if error.help.is_some() => error,
        Environment | Unsupported => error.help("`topo doctor` checks this machine and the settings"),
        Input => error.help(format!("correct that, and run it again; `topo {command} --help` has an example")),
        _ => error,
    }
}
