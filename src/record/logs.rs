//! A service's logs are what its container printed, and the files in its `logs/` folder.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// What its container printed.
pub const OUTPUT_LOG: &str = "output.log";
/// What the test commands of a service printed.
pub const COMMANDS_LOG: &str = "commands.log";
pub const LINES_IN_AN_ERROR: usize = 12;
const LINES_BEFORE: usize = 10;
const LINES_AFTER: usize = 5;
pub const LONGEST_LINE: usize = 400;
/// mongod's first lines run to several kilobytes.
const LONGEST_LINE_IN_AN_ERROR: usize = 600;

/// The `.log` files in a service's log folder.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "log")).collect();
    paths.sort();
    paths
}

/// Where the last `lines` lines of `file` start.
pub fn start_of_tail(file: &mut File, lines: usize) -> io::Result<u64> {
    let length = file.seek(SeekFrom::End(0))?;
    if lines == 0 {
        return Ok(length);
    }
    // The last byte is the end of a line, not the start of another.
    let (mut end, mut remaining) = (length.saturating_sub(1), lines);
    let mut block = vec![0; 64 << 10];
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(block)?;
        for (offset, _) in block.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
            remaining -= 1;
            if remaining == 0 {
                return Ok(start + offset as u64 + 1);
            }
        }
        end = start;
    }
    Ok(0)
}

/// The last lines of each log file in `folder`, under headings, for an error message.
pub fn last_lines_of_files(service: &str, folder: &Path) -> String {
    let read = |path: &Path| -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        let start = start_of_tail(&mut file, LINES_IN_AN_ERROR)?;
        file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| bytes)
    };
    let section = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        excerpt(&format!("{service}'s {name}"), &String::from_utf8_lossy(&read(path).unwrap_or_default()))
    };
    files_in(folder).iter().map(section).collect()
}

/// Appends the lines of `tail` that follow the file's last, if that is among them beyond doubt. Each starts with its time.
pub fn join_tail(path: &Path, tail: &[u8]) -> io::Result<bool> {
    let (mut file, mut last) = (File::options().read(true).append(true).open(path)?, Vec::new());
    let start = start_of_tail(&mut file, 1)?;
    file.seek(SeekFrom::Start(start))?;
    file.read_to_end(&mut last)?;
    // An engine may give many lines one time, and the tail may begin among those.
    let time = last.split_inclusive(|byte| *byte == b' ').next().unwrap_or_default();
    let mut places = memchr::memmem::find_iter(tail, &last);
    match (places.next(), places.next()) {
        (Some(place), None) if last.ends_with(b"\n") && tail[..place].ends_with(b"\n") && !tail.starts_with(time) => {
            file.write_all(&tail[place + last.len()..]).map(|()| true)
        }
        _ => Ok(false),
    }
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
    files_in(folder).iter().filter_map(excerpt).collect()
}

/// Puts a line that says `what` among those that `around` gave, at `moment`.
pub fn marked(excerpts: &str, moment: SystemTime, what: &str) -> String {
    let lines = Vec::from_iter(excerpts.split_inclusive('\n'));
    let mark = |file: &[&str]| {
        let (before, after) =
            file.split_at(file.iter().position(|line| time_of(line) > Some(moment)).unwrap_or(file.len()));
        format!("{}>>> {what}\n{}", before.concat(), after.concat())
    };
    lines.chunk_by(|_, next| !next.starts_with("--- ")).map(mark).collect()
}

fn lines(path: &Path) -> impl Iterator<Item = String> + use<> {
    let lines = File::open(path).into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    lines.map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned())
}

pub fn shorten(line: &str) -> String {
    line.chars().take(LONGEST_LINE).collect()
}

/// An RFC 3339 time near the start of the line. Containers run in UTC.
pub fn time_of(line: &str) -> Option<SystemTime> {
    let start = line
        .as_bytes()
        .windows(11)
        .take(40)
        .position(|date| matches!(date, [b'2', _, _, _, b'-', _, _, b'-', _, _, b'T']))?;
    let whole_seconds = humantime::parse_rfc3339_weak(line.get(start..start + 19)?).ok()?;
    let milliseconds = line.get(start + 19..start + 23).and_then(|fraction| fraction.strip_prefix('.')?.parse().ok());
    Some(whole_seconds + Duration::from_millis(milliseconds.unwrap_or(0)))
}

/// The end of `text`, indented under a heading, or nothing if there is no text.
pub fn excerpt(what: &str, text: &str) -> String {
    let lines: Vec<&str> = text.trim_end().lines().collect();
    if lines.is_empty() {
        return String::new();
    }
    let shown = lines[lines.len().saturating_sub(LINES_IN_AN_ERROR)..].iter().map(|line| {
        let line: String =
            line.chars().filter(|c| !c.is_control() || *c == '\t').take(LONGEST_LINE_IN_AN_ERROR).collect();
        format!("\n  {line}")
    });
    format!("\n{what} ends:{}", shown.collect::<String>())
}

/// The end of what a command printed.
pub fn last_words(stdout: &str, stderr: &str) -> String {
    excerpt("its stdout", stdout) + &excerpt("its stderr", stderr)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_is_joined_only_where_it_surely_overlaps() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (kept, tail, whole) in [
            ("1 a\n2 b\n", "1 a\n2 b\n3 c", Some("1 a\n2 b\n3 c")),
            ("1 a\n2 b\n", "3 c\n4 d\n", None),
            ("1 a\n2 b\n", "1 a\n2 b\n2 b\n", None),
            ("1 a\n2 b\n", "2 c\n2 b\n", None),
            ("1 a\n2 b", "1 a\n2 bc\n", None),
            ("a\nb\n", "1 a\n2 b\n", None),
        ] {
            std::fs::write(&file, kept).unwrap();
            assert_eq!(join_tail(file.path(), tail.as_bytes()).unwrap(), whole.is_some(), "{tail}");
            assert_eq!(std::fs::read_to_string(&file).unwrap(), whole.unwrap_or(kept));
        }
    }

    #[test]
    fn finds_the_tail_across_blocks_with_or_without_a_last_newline() {
        let long = "x".repeat(100_000);
        for end in ["\n", ""] {
            let mut file = tempfile::tempfile().unwrap();
            write!(file, "a\n{long}\nb{end}").unwrap();
            let starts = [1, 2, 3, 4].map(|lines| start_of_tail(&mut file, lines).unwrap());
            assert_eq!(starts, [100_003, 2, 0, 0]);
        }
    }
}
