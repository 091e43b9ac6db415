//! `/opt/topo/checker`: checks a container's histories and traces, and asserts the verdicts to Antithesis.

mod assertions;
mod histories;
mod traces;

// These are topo's own modules, of which this uses a part.
#[allow(dead_code)]
#[path = "../base"]
mod base {
    pub mod error;
    pub mod files;
    pub mod verdict;
}
#[allow(dead_code, unused_imports)]
#[path = "../check/mod.rs"]
mod check;
#[path = "../mongodb"]
mod mongodb {
    pub mod logs;
}

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use assertions::Subject;
use check::places::{HISTORY_FOLDER, HISTORY_VARIABLE, LOG_FOLDER, REHEARSAL_VARIABLE};

const USAGE: &str = "Checks the histories that this container records, and asserts their verdicts to Antithesis.

Usage: /opt/topo/checker [--so-far | --declare]

  --so-far   Clients may still be at work, so nothing counts as lost that may yet turn up
  --declare  Only tell Antithesis of the assertions";

/// It exits 0 whatever the verdict, so that one fault is not reported a second time as a failed command.
fn main() -> ExitCode {
    // As a test command's interpreter, it is also given that command's path.
    let flag = std::env::args().nth(1).filter(|word| word.starts_with('-'));
    if ![None, Some("--so-far"), Some("--declare")].contains(&flag.as_deref()) {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    }
    if std::env::var_os(REHEARSAL_VARIABLE).is_some() {
        return ExitCode::SUCCESS;
    }
    match assert_verdicts(flag.as_deref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => (eprintln!("cannot write the assertions: {error}"), ExitCode::from(4)).1,
    }
}

fn assert_verdicts(flag: Option<&str>) -> std::io::Result<()> {
    let folder = PathBuf::from(std::env::var_os(HISTORY_VARIABLE).unwrap_or(HISTORY_FOLDER.into()));
    let (has_logs, is_closing) = (Path::new(LOG_FOLDER).is_dir(), flag.is_none());
    let files = histories::files(&folder);
    // A template that is there for the trace may record nothing.
    if !(files.is_empty() && has_logs) {
        Subject::HISTORY.declare()?;
        if flag != Some("--declare") {
            Subject::HISTORY.assert(&histories::check(&files, is_closing), is_closing)?;
        }
    }
    if has_logs {
        Subject::TRACE.declare()?;
        if is_closing {
            Subject::TRACE.assert(&traces::check(Path::new(LOG_FOLDER)), true)?;
        }
    }
    Ok(())
}
