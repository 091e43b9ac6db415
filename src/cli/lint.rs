use serde_json::json;

use super::Outcome;
use super::terminal::Terminal;
use super::topology_args::SourceArgs;
use crate::base::error::{ErrorKind, Result};
use crate::base::progress::plural;
use crate::build::settings::Settings;
use crate::lint::{self, Goal, Severity};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let (source, options) = args.source.resolve(&catalog)?;
    let plan = crate::build::plan(&source, &options.plan, &catalog, &Settings::load(&catalog)?)?;
    let findings = lint::lint(&plan, Goal::Check, None)?;
    // A template that does not render would stop the build just as surely.
    crate::bundle::Bundle::render(&plan, &Default::default())?;

    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    terminal.result(&json!({"findings": findings}), || {
        let listed: String = findings.iter().map(|finding| format!("{finding}\n\n")).collect();
        format!("{listed}{}: {}, {}", plan.name, plural(errors, "error"), plural(findings.len() - errors, "warning"))
    });
    if errors > 0 {
        terminal.advise(&[(
            format!("topo lint {source}"),
            "again, after the fixes above; --lint-ignore RULE accepts a finding",
        )]);
    }
    Ok((errors > 0).then_some(ErrorKind::Failed))
}
