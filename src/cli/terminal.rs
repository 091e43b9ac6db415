//! Results go to stdout, and everything else to stderr. A log file gets plain lines.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::backend::Stream;
use crate::base::environment::variable;
use crate::base::error::Error;
use crate::base::files;
use crate::base::progress::{Progress, Silent, Task};

pub struct Terminal {
    pub json: bool,
    quiet: bool,
    /// `None` when stderr is not a terminal.
    bars: Option<MultiProgress>,
    /// Why a result did not reach stdout.
    write_failure: OnceLock<io::Error>,
}

impl Terminal {
    pub fn new(json: bool, quiet: bool) -> Self {
        let bars = Some(MultiProgress::new()).filter(|bars| io::stderr().is_terminal() && !bars.is_hidden());
        Self { json, quiet, bars, write_failure: OnceLock::new() }
    }

    /// Prints `value` with `--json`, and otherwise what `text` makes.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) {
        let text = if self.json { files::pretty_json(value) } else { text().trim_end().to_owned() + "\n" };
        self.write(text.as_bytes());
    }

    /// Part of a result that takes long to complete. With `--json` it is progress.
    pub fn partial_result(&self, text: &str) {
        if self.json {
            self.note(text.trim_end());
        } else {
            self.write(text.as_bytes());
        }
    }

    /// The whole of such a result.
    pub fn json_result(&self, value: &impl Serialize) {
        if self.json {
            self.result(value, String::new);
        }
    }

    pub fn write(&self, bytes: &[u8]) {
        if let Err(error) = write_stdout(bytes) {
            self.note_write_failure(error);
        }
    }

    /// For output that a reader such as `head` may leave unfinished. Returns whether to go on.
    pub fn stream(&self, bytes: &[u8]) -> bool {
        let Err(error) = write_stdout(bytes) else { return true };
        if error.kind() != io::ErrorKind::BrokenPipe {
            self.note_write_failure(error);
        }
        false
    }

    pub fn note_write_failure(&self, error: io::Error) {
        self.write_failure.get_or_init(|| error);
    }

    pub fn write_failure(&self) -> Option<&io::Error> {
        self.write_failure.get()
    }

    pub fn error(&self, error: &Error) {
        self.aside(&format!("{} {error}", self.paint("error:", 31)));
    }

    /// What to run next, each with what it is for.
    pub fn advise(&self, commands: &[(String, &str)]) {
        let rows = table(commands.iter().map(|(command, purpose)| [format!("  {command}"), format!("# {purpose}")]));
        self.aside(&format!("Next:\n{}", printable(rows.trim_end())));
    }

    /// What a program in a container prints. With `--json`, stdout is kept for the result.
    pub fn pass_on(&self, stream: Stream, bytes: &[u8]) -> bool {
        if stream == Stream::Stdout && !self.json { self.stream(bytes) } else { io::stderr().write_all(bytes).is_ok() }
    }

    fn aside(&self, line: &str) {
        let print = || drop(writeln!(io::stderr(), "{line}"));
        self.bars.as_ref().map_or_else(print, |bars| bars.suspend(print));
    }

    fn paint(&self, text: &str, colour: u8) -> String {
        let is_coloured = self.bars.is_some() && variable("NO_COLOR").is_none();
        if is_coloured { format!("\x1b[1;{colour}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

fn write_stdout(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes)?;
    io::stdout().flush()
}

impl Progress for Terminal {
    fn begin(&self, what: &str, total_bytes: Option<u64>) -> Arc<dyn Task> {
        let Some(bars) = self.bars.as_ref().filter(|_| !self.quiet) else {
            self.note(&total_bytes.map_or(what.to_owned(), |bytes| format!("{what} ({})", HumanBytes(bytes))));
            return Arc::new(Silent);
        };
        let template = match total_bytes {
            Some(_) => "{spinner} {prefix} [{bar:20}] {bytes} of {total_bytes}",
            None => "{spinner} {prefix} ({elapsed}) {wide_msg}",
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(total_bytes.unwrap_or(0)).with_style(style).with_prefix(what.to_owned());
        let bar = bars.add(bar.with_finish(ProgressFinish::AndClear));
        bar.enable_steady_tick(Duration::from_millis(120));
        Arc::new(bar)
    }

    fn note(&self, message: &str) {
        if !self.quiet {
            self.aside(message);
        }
    }

    fn warn(&self, message: &str) {
        self.aside(&format!("{} {message}", self.paint("warning:", 33)));
    }
}

impl Task for ProgressBar {
    fn set_position(&self, bytes: u64) {
        Self::set_position(self, bytes);
    }

    fn set_status(&self, status: &str) {
        self.set_message(status.to_owned());
    }
}

/// Rows as aligned columns.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Text from a container or a log must not steer the terminal. Line breaks stay.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}
