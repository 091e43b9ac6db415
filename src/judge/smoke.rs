//! A smoke test's results, in the shorter form that it keeps.

use super::BuiltIn;
use crate::plan::TestCommand;
use crate::record::{CommandEnd, CommandResult, Counterexample, Results, Smoke};

pub fn command_result(end: &CommandEnd, seconds: f64) -> Option<CommandResult> {
    let (command, stdout, stderr) = (TestCommand::at(&end.name, &end.service)?, end.stdout.clone(), end.stderr.clone());
    Some(CommandResult { command, exit_code: end.exit_code, seconds: seconds - end.start, stdout, stderr })
}

pub fn summarise(
    results: &Results,
    violations: Vec<(BuiltIn, Counterexample)>,
    setup_seconds: Option<f64>,
    mut commands: Vec<CommandResult>,
) -> Smoke {
    commands.sort_by(|a, b| a.command.cmp(&b.command));
    let logs_of = |property: BuiltIn| {
        let first = results.failures().find(|failed| failed.name == property.name())?.counterexample.as_ref()?;
        Some(first).filter(|first| !first.logs.is_empty())
    };
    let mut problems = Vec::new();
    let mut details = std::collections::HashSet::new();
    for (property, violation) in
        violations.into_iter().filter(|(_, it)| details.insert((it.service.clone(), it.detail.clone())))
    {
        problems.push(match (property, logs_of(property)) {
            (BuiltIn::NoFatalLine, _) => format!("{} logged a fatal line: {}", violation.service, violation.detail),
            (BuiltIn::Starts | BuiltIn::NoExit, Some(first)) if first.service == violation.service => {
                format!("{}\n{}", violation.detail, first.logs.trim_end())
            }
            _ => violation.detail,
        });
    }
    for property in results.failures().filter(|property| property.kind != BuiltIn::KIND) {
        let place = property.counterexample.as_ref().map(|first| format!(" in {}\n{}", first.service, first.detail));
        problems.push(format!("\"{}\" failed{}", property.name, place.unwrap_or_default()));
    }
    problems.extend(results.doubts.iter().cloned());
    Smoke {
        verdict: results.verdict,
        problems,
        warnings: results.warnings.clone(),
        topology: results.topology.clone(),
        images: results.images.clone(),
        setup_seconds,
        commands,
        properties: results.properties.clone(),
        record: results.record.clone(),
    }
}
