//! Finds the fatal lines in a service's logs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::SystemTime;

use aho_corasick::AhoCorasick;
use flate2::read::MultiGzDecoder;

use crate::plan::Plan;
use crate::record::{FatalLine, logs};

/// Of a line, so that a file without newlines cannot fill memory.
const LONGEST_PIECE: u64 = 16 << 20;

#[derive(Clone)]
pub struct LogScan {
    fatal: AhoCorasick,
    /// `None` if a damaged service may log anything.
    tolerated: Option<Vec<String>>,
    run_started: SystemTime,
}

impl LogScan {
    pub fn new(plan: &Plan, run_started: SystemTime) -> Self {
        let fatal = AhoCorasick::new(plan.probes.fatal_lines()).expect("a topology file is too small to overflow this");
        Self { fatal, tolerated: plan.faults.tolerated_lines.clone(), run_started }
    }

    /// `is_output` if the engine put the time at its start.
    pub fn check(&self, service: &str, line: &[u8], is_output: bool) -> Option<FatalLine> {
        let found = self.fatal.find(line)?;
        let text = String::from_utf8_lossy(line);
        let logged_at = logs::time_of(&text).and_then(|time| time.duration_since(self.run_started).ok());
        // In a long line, the part to show is the one that matched.
        let shown = String::from_utf8_lossy(&line[found.start().saturating_sub(200)..]);
        Some(FatalLine {
            service: service.into(),
            line: logs::shorten(shown.trim_end()),
            logged_at: logged_at.map(|since| since.as_millis() as f64 / 1000.0),
            is_time_exact: is_output,
            is_tolerated: self
                .tolerated
                .as_ref()
                .is_none_or(|texts| texts.iter().any(|tolerated| text.contains(tolerated))),
        })
    }

    pub fn check_lines(&self, service: &str, lines: &[u8], is_output: bool) -> impl Iterator<Item = FatalLine> {
        let suspects = if self.fatal.is_match(lines) { lines } else { &[] };
        suspects.split_inclusive(|byte| *byte == b'\n').filter_map(move |line| self.check(service, line, is_output))
    }

    /// The first and the last of those that are tolerated, and of the others. Whatever explains both explains the rest.
    pub fn check_file(&self, service: &str, path: &Path, is_output: bool) -> io::Result<Vec<FatalLine>> {
        let file: Box<dyn Read> = match File::open(path)? {
            file if path.extension().is_some_and(|end| end == "gz") => Box::new(MultiGzDecoder::new(file)),
            file => Box::new(file),
        };
        let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, file), Vec::new());
        let mut kept: [Vec<FatalLine>; 2] = Default::default();
        loop {
            line.clear();
            match reader.by_ref().take(LONGEST_PIECE).read_until(b'\n', &mut line) {
                Ok(0) => break,
                // It was still being compressed, and the file that it is made from is read too.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                read => _ = read?,
            }
            if let Some(fatal) = self.check(service, &line, is_output) {
                let alike = &mut kept[usize::from(fatal.is_tolerated)];
                alike.truncate(1);
                alike.push(fatal);
            }
        }
        Ok(kept.concat())
    }
}
