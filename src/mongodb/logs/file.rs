//! Reads one log file as a stream, and keeps the few lines that matter.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use super::line::{Head, Said};
use crate::base::error::{Context, Result};
use crate::base::files::shown;
use crate::check::trace::observed::Milliseconds;

/// mongod cuts each attribute at 10 kB. A longer line than this is read in pieces, which are skipped.
const LONGEST_LINE: u64 = 16 << 20;
/// A thread may log a time that it took before a pause, so one early line proves nothing.
const EARLY_LINES_IN_A_JUMP: usize = 100;

pub struct Record {
    pub time: Milliseconds,
    pub line: usize,
    pub said: Said,
}

#[derive(Default)]
pub struct LogFile {
    pub name: Arc<str>,
    pub records: Vec<Record>,
    /// `None` if no line is mongod's.
    pub span: Option<(Milliseconds, Milliseconds)>,
    pub last_debug_line: Option<Milliseconds>,
    pub doubts: Vec<String>,
}

impl LogFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut log = Self { name: shown(path).into(), ..Self::default() };
        let attempt = format!("cannot read {}", log.name);
        let file = File::open(path).or_input(&attempt)?;
        let input: Box<dyn Read> = match path.extension() {
            Some(end) if end == "gz" => Box::new(flate2::read::MultiGzDecoder::new(file)),
            _ => Box::new(file),
        };
        let (mut input, mut bytes) = (BufReader::with_capacity(1 << 17, input), Vec::new());
        let mut scan = Scan { is_verbose: true, ..Scan::default() };
        for line in 1.. {
            bytes.clear();
            match input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes) {
                Ok(0) => break,
                // A gzip stream that was cut short is a log that was.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                read => read.or_input(&attempt)?,
            };
            if let Some(head) = Head::of(&bytes) {
                scan.take(&mut log, &head, line);
            }
        }
        Ok(log)
    }

    fn doubt(&mut self, line: usize, why: &str) {
        if !self.doubts.iter().any(|known| known.ends_with(why)) {
            self.doubts.push(format!("{}:{line}: {why}", self.name));
        }
    }
}

#[derive(Default)]
struct Scan {
    /// A line that could not be read, which is no loss if the process died writing it.
    cut_line: Option<usize>,
    early_lines: usize,
    /// Whether this process has logged at level 3.
    is_verbose: bool,
}

impl Scan {
    fn take(&mut self, log: &mut LogFile, head: &Head, line: usize) {
        let Some(time) = head.time() else { return };
        if let Some(cut) = self.cut_line.take().filter(|_| memchr::memmem::find(head.json, b"\"main\"").is_none()) {
            log.doubt(cut, "this line cannot be read");
        }
        let (_, latest) = log.span.get_or_insert((time, time));
        self.early_lines = if time < *latest - 1000 { self.early_lines + 1 } else { 0 };
        *latest = time.max(*latest);
        if self.early_lines == EARLY_LINES_IN_A_JUMP {
            log.doubt(line + 1 - EARLY_LINES_IN_A_JUMP, "the clock goes back, and clock faults are outside the model");
        }
        log.last_debug_line = log.last_debug_line.max(head.severity.starts_with('D').then_some(time));
        self.is_verbose |= head.severity == "D3";
        match head.said() {
            Some(Some(said)) => {
                self.is_verbose &= !matches!(said, Said::ProcessStarted);
                if !self.is_verbose && matches!(&said, Said::State(state) if state == "SECONDARY") {
                    log.doubt(line, &format!("mongod was not started with logComponentVerbosity={}", super::VERBOSITY));
                }
                log.records.push(Record { time, line, said });
            }
            Some(None) => self.cut_line = Some(line),
            None => {}
        }
    }
}
