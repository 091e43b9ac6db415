use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::base::error::{Context, Error, Result};
use crate::base::files::shown;
use crate::base::progress::Progress;
use crate::base::verdict::Verdict;
use crate::check::trace::{self, Trace};
use crate::cli::terminal::{Terminal, printable};
use crate::cli::{Outcome, catalog, outcome_of};
use crate::report::{self, tla};

#[derive(clap::Args)]
pub struct Args {
    /// Every member's log files, plain or .gz, or folders that hold them
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// Write the trace as a TLA+ module for TLC or the Toolbox; several replica sets get a folder each
    #[arg(long, value_name = "DIR")]
    emit_tla: Option<PathBuf>,
    /// Have this tla2tools.jar check the trace too; the verdict is unknown unless it agrees
    #[arg(long, value_name = "JAR")]
    tlc: Option<PathBuf>,
    /// Also draw terms, leaders, commit points and rollbacks as one HTML page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let traces: Vec<Trace> = crate::mongodb::logs::read(&args.logs)?.iter().map(trace::check).collect();
    let (catalog, mut text, mut results, mut verdicts) = (catalog()?, String::new(), Vec::new(), Vec::new());
    for (number, trace) in traces.iter().enumerate() {
        let (finding, mut result) = (&trace.finding, json!(trace.finding));
        let (mut verdict, mut remarks) = (finding.verdict(), finding.doubts.clone());
        if !trace.steps.is_empty() && (args.emit_tla.is_some() || args.tlc.is_some()) {
            let module = tla::render(trace, &catalog.template(tla::TEMPLATE)?)?;
            if let Some(folder) = &args.emit_tla {
                let own = format!("{}-{}", number + 1, crate::load::image_name(&finding.replica_set));
                let folder = if traces.len() == 1 { folder.clone() } else { folder.join(own) };
                module.write(&folder)?;
                terminal.note(&format!("Wrote {}.tla", shown(&folder.join(tla::MODULE))));
            }
            if let Some(jar) = &args.tlc {
                let complaint = run_tlc(jar, &module)?;
                let agrees = complaint.is_some() != finding.violations.is_empty();
                remarks.push(format!(
                    "TLC {}: {}",
                    if agrees { "agrees" } else { "disagrees" },
                    complaint.as_deref().unwrap_or("no error")
                ));
                result["tlc"] = json!({"agrees": agrees, "error": complaint});
                verdict = if agrees { verdict } else { Verdict::Unknown };
            }
        }
        result["verdict"] = json!(verdict);
        let remarks: String = remarks.iter().map(|remark| format!("; {remark}")).collect();
        text += &format!("{}{verdict}: {}; {}{remarks}\n", finding.explain(), finding.replica_set, finding.summary());
        results.push(result);
        verdicts.push(verdict);
    }
    if let Some(path) = &args.report {
        let template = catalog.template(report::trace::TEMPLATE)?;
        let sections = traces.iter().map(|trace| report::trace::render(&trace.finding, &trace.lanes, None, &template));
        super::write_page(path, "RaftMongo", &sections.collect::<Result<String>>()?)?;
    }
    let doubt = traces.is_empty().then_some("these logs show no replica set");
    let verdict = verdicts.into_iter().max().unwrap_or(Verdict::Unknown);
    terminal.result(&json!({"verdict": verdict, "doubts": Vec::from_iter(doubt), "replica_sets": results}), || {
        doubt.map_or(printable(&text), |doubt| format!("unknown: {doubt}"))
    });
    if verdict == Verdict::Invalid {
        let logs: Vec<_> = args.logs.iter().map(|log| crate::base::shell::quote(&shown(log))).collect();
        let command = format!("topo check trace {} --report trace.html", logs.join(" "));
        terminal.advise(&[(command, "draw the terms, leaders and rollbacks")]);
    }
    Ok(outcome_of(verdict))
}

/// What TLC holds against the trace, if anything.
fn run_tlc(jar: &Path, module: &crate::base::tree::Tree) -> Result<Option<String>> {
    let jar = jar.canonicalize().or_input(format_args!("cannot read {}", shown(jar)))?;
    let folder = tempfile::tempdir().or_environment("cannot make a folder for TLC")?;
    module.write(folder.path())?;
    let mut java = Command::new("java");
    java.current_dir(&folder).args(["-XX:+UseParallelGC", "-Djava.io.tmpdir=.", "-cp"]).arg(jar).args([
        "tlc2.TLC",
        "-difftrace",
        tla::MODULE,
    ]);
    let ran = java.output().or_environment("cannot run java")?;
    let said = String::from_utf8_lossy(&ran.stdout);
    let is_complaint = |line: &&str| line.starts_with("Error: Invariant") || line.starts_with("Error: Deadlock");
    match said.lines().find(is_complaint) {
        Some(line) => Ok(Some(line["Error: ".len()..].to_owned())),
        None if said.contains("No error has been found") => Ok(None),
        None => Err(Error::environment(format!(
            "TLC failed{}",
            crate::record::logs::last_words(&said, &String::from_utf8_lossy(&ran.stderr))
        ))),
    }
}
