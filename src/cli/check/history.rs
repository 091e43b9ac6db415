use std::path::PathBuf;

use serde::Serialize;

use crate::base::duration::Period;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::verdict::Verdict;
use crate::check::history::activity::Activity;
use crate::check::history::recording::Damage;
use crate::check::history::{History, Keep};
use crate::check::models::budget::{DEFAULT_MEGABYTES, DEFAULT_TIME};
use crate::check::models::{Budget, Checker, Finding, Options};
use crate::cli::terminal::Terminal;
use crate::cli::{Outcome, catalog, outcome_of};
use crate::report::history::{TEMPLATE, render};

#[derive(clap::Args)]
pub struct Args {
    /// Also write the witnesses and plots as one HTML page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    source: HistoryArgs,
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// JSON Lines, a JSON array or EDN; or a run's folder
    file: PathBuf,
    /// The file is as commands recorded it: pass over what a kill cut short
    #[arg(long)]
    recording: bool,
    /// Give up, with an unknown verdict, after this long
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_TIME)]
    time_limit: Period,
    /// Give up if the history, or the search, needs more than about this
    #[arg(long, value_name = "MEGABYTES", default_value_t = DEFAULT_MEGABYTES)]
    memory_limit: u32,
    #[command(flatten)]
    pub options: Options,
}

impl HistoryArgs {
    pub fn open(&self, keep: Keep) -> Result<(History, Budget)> {
        let budget = Budget::new(self.time_limit.0, self.memory_limit);
        let path = if self.file.is_dir() { self.file.join("history.jsonl") } else { self.file.clone() };
        if self.recording {
            return match History::open_recording(&path, budget.bytes, keep)? {
                (history, Damage { garbled_line: Some(line), .. }) => {
                    Err(Error::input(format!("{}:{line}: this is no event", history.file)))
                }
                (history, _) => Ok((history, budget)),
            };
        }
        Ok((History::open(&path, budget.bytes, keep)?, budget))
    }
}

#[derive(Serialize)]
struct Judged<'a> {
    verdict: Verdict,
    #[serde(flatten)]
    finding: &'a Finding,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let (history, finding) = match args.source.open(Keep::WhatChecksNeed) {
        Err(error) if error.kind == ErrorKind::Inconclusive => {
            (History::default(), Finding { doubts: vec![error.message], ..Finding::default() })
        }
        opened => {
            let (history, budget) = opened?;
            let finding = Checker::new(&history, args.source.options, budget)?.check()?;
            (history, finding)
        }
    };
    if let Some(path) = &args.report {
        let section = render(&history.file, &finding, &Activity::of(&history), &catalog()?.template(TEMPLATE)?)?;
        super::write_page(path, &history.file, &section)?;
    }
    let verdict = finding.verdict();
    terminal.result(&Judged { verdict, finding: &finding }, || {
        let parts = [finding.model.clone(), finding.summary()].into_iter().chain(finding.doubts.clone());
        let parts: Vec<String> = parts.filter(|part| !part.is_empty()).collect();
        format!("{}{verdict}: {}", finding.explain(), parts.join("; "))
    });
    if verdict == Verdict::Invalid {
        let file = crate::base::shell::quote(&history.file);
        terminal.advise(&[
            (format!("topo history {file} key KEY"), "see all that was done to a key"),
            (format!("topo check history {file} --report history.html"), "draw it; give the same options"),
        ]);
    }
    // The process is about to end, and freeing a large history piece by piece would take seconds.
    std::mem::forget(history);
    Ok(outcome_of(verdict))
}
