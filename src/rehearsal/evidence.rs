//! Reads a run's saved logs: for fatal lines, and for what surrounded a failure.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::logs;

const LINES_BEFORE: usize = 10;
const LINES_AFTER: usize = 5;
const LONGEST_LINE: usize = 400;

/// Where a timeline's logs are kept in the run record. The first needs no folder of its own.
pub fn log_folder(record: &Path, timeline: usize) -> PathBuf {
    if timeline == 0 { record.join("logs") } else { record.join(format!("logs/timeline-{}", timeline + 1)) }
}

/// The first line in a service's log folder that holds one of `patterns` and none of `tolerated`, and its time if it has one.
pub fn first_fatal_line(
    folder: &Path,
    patterns: &[&str],
    tolerated: &[String],
) -> Option<(String, Option<SystemTime>)> {
    let is_fatal = |line: &String| {
        patterns.iter().any(|pattern| line.contains(pattern)) && !tolerated.iter().any(|text| line.contains(text))
    };
    let in_file = |path: &PathBuf| lines(path).find(is_fatal);
    let files = logs::files_in(folder);
    files
        .iter()
        .filter(|path| !path.ends_with(logs::COMMANDS_LOG))
        .find_map(in_file)
        .map(|line| (shorten(&line), time_of(&line)))
}

/// The lines of each of a service's logs that are nearest to `moment`.
pub fn around(folder: &Path, moment: SystemTime) -> String {
    let excerpt = |path: &PathBuf| {
        let (mut kept, mut later) = (VecDeque::new(), 0);
        for line in lines(path) {
            later += usize::from(later > 0 || time_of(&line).is_some_and(|time| time > moment));
            kept.push_back(line);
            kept.drain(..kept.len().saturating_sub(LINES_BEFORE + later));
            if later == LINES_AFTER {
                break;
            }
        }
        let text: String = kept.iter().map(|line| shorten(line) + "\n").collect();
        (!text.is_empty()).then(|| format!("--- {}\n{text}", path.file_name().unwrap_or_default().display()))
    };
    logs::files_in(folder).iter().filter_map(excerpt).collect()
}

fn lines(path: &Path) -> impl Iterator<Item = String> + use<> {
    let lines = File::open(path).into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    lines.map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned())
}

fn shorten(line: &str) -> String {
    line.chars().take(LONGEST_LINE).collect()
}

/// An RFC 3339 time near the start of the line. Containers run in UTC.
fn time_of(line: &str) -> Option<SystemTime> {
    let start = line
        .as_bytes()
        .windows(11)
        .take(40)
        .position(|date| matches!(date, [b'2', _, _, _, b'-', _, _, b'-', _, _, b'T']))?;
    let whole_seconds = humantime::parse_rfc3339_weak(line.get(start..start + 19)?).ok()?;
    let milliseconds = line.get(start + 19..start + 23).and_then(|fraction| fraction.strip_prefix('.')?.parse().ok());
    Some(whole_seconds + Duration::from_millis(milliseconds.unwrap_or(0)))
}
