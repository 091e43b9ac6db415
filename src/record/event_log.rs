//! `events.jsonl`, which is written as the run goes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use super::Entry;
use super::folder::EVENTS_FILE;
use crate::base::error::{Context, Result};
use crate::base::files::{self, shown};

pub struct EventLog(File);

impl EventLog {
    pub const VERSION: u64 = 1;

    pub fn create(record: &Path) -> Result<Self> {
        let path = record.join(EVENTS_FILE);
        File::create(&path).map(Self).or_environment(format_args!("cannot write {}", shown(&path)))
    }

    /// In one write, so that a kill leaves whole lines.
    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.0.write_all(&line)
    }
}

/// A line that cannot be read is left out, and shows as a gap in the positions.
pub fn read_events(record: &Path) -> Result<impl Iterator<Item = Entry> + use<>> {
    let path = record.join(EVENTS_FILE);
    let file = File::open(&path).or_input(format_args!("cannot read {}", shown(&path)))?;
    let mut lines = BufReader::new(file).split(b'\n').map_while(Result::ok).peekable();
    let header: Option<serde_json::Value> = lines.peek().and_then(|line| serde_json::from_slice(line).ok());
    if let Some(version) = header.and_then(|header| header["version"].as_u64()) {
        files::check_version(&shown(&path), Some(version), EventLog::VERSION)?;
    }
    Ok(lines.filter_map(|line| serde_json::from_slice(&line).ok()))
}
