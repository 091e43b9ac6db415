//! What a program in a node prints.

/// Of each stream, only the end is kept.
const KEPT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Output {
    pub fn append(&mut self, stream: Stream, chunk: &[u8]) {
        let kept = if stream == Stream::Stderr { &mut self.stderr } else { &mut self.stdout };
        kept.extend_from_slice(chunk);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    pub fn both(&self) -> String {
        self.stdout() + &self.stderr()
    }
}

/// Adds `chunk` to `pending`, and takes out the lines that are now whole.
pub fn whole_lines(pending: &mut Vec<u8>, chunk: &[u8]) -> Vec<String> {
    let end = memchr::memrchr(b'\n', chunk).map_or(0, |last| pending.len() + last + 1);
    pending.extend_from_slice(chunk);
    let lines = String::from_utf8_lossy(&pending[..end]).lines().map(str::to_owned).collect();
    pending.drain(..end);
    lines
}
