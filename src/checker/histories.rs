//! Checks each history in a folder, as far as it has been recorded.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::assertions::Checked;
use crate::base::error::Result;
use crate::check::history::{Datum, History, Keep};
use crate::check::models::{Budget, Checker, Options};

/// For each history. Antithesis's time is paid for, and its memory is shared with the system under test.
const CLOSING_TIME: Duration = Duration::from_secs(60);
const TIME_IN_MID_RUN: Duration = Duration::from_secs(10);
const MEGABYTES: u32 = 1024;

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let found = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten().map(|entry| entry.into_path());
    let is_history =
        |path: &PathBuf| path.extension().is_some_and(|end| ["jsonl", "json", "edn"].iter().any(|it| end == *it));
    found.filter(is_history).collect()
}

pub fn check(files: &[PathBuf], is_closing: bool) -> Vec<Checked> {
    let check = |path: &PathBuf| {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        if path.extension().is_none_or(|end| end != "jsonl") {
            return Checked::unknown(&name, "a recorded history's name ends in .jsonl");
        }
        check_one(&name, path, is_closing).unwrap_or_else(|error| Checked::unknown(&name, error.message))
    };
    files.iter().map(check).collect()
}

fn check_one(name: &str, path: &Path, is_closing: bool) -> Result<Checked> {
    let budget = Budget::new(if is_closing { CLOSING_TIME } else { TIME_IN_MID_RUN }, MEGABYTES);
    let (history, damage) = History::open_recording(path, budget.bytes, Keep::WhatChecksNeed)?;
    let awaits_final_reads = *history.declaration.get("final_reads") == Datum::Bool(true) && !history.has_final_reads;
    let mut checker = Checker::new(&history, Options::default(), budget)?;
    checker.is_in_mid_run = !is_closing || awaits_final_reads;
    let mut finding = checker.check()?;
    finding.doubts.extend(damage.garbled_line.map(|line| format!("line {line} cannot be read")));
    let (verdict, witness, summary) = (finding.verdict(), finding.explain(), finding.summary());
    Ok(Checked {
        name: name.into(),
        verdict,
        summary: format!("{}: {summary}", finding.model),
        witness,
        doubts: finding.doubts,
    })
}
