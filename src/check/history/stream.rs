//! A file's events, one after another, with no more of its text in memory than the largest needs.

use std::io::Read;

use super::event::Event;
use super::syntax::Parser;

const FIRST_CHUNK: usize = 1 << 16;

pub enum Problem {
    OverBudget,
    OnLine(usize, String),
}

struct Stream {
    /// The line that the unread text starts on.
    line: usize,
    has_begun: bool,
    /// Of the vector or list that holds the events.
    closer: Option<u8>,
    free_bytes: usize,
}

/// `take` gets each event, its line and about how many bytes it holds. It returns how many it kept.
pub fn each_event(
    mut input: impl Read,
    most_bytes: usize,
    mut take: impl FnMut(Event, usize, usize) -> Result<isize, String>,
) -> Result<(), Problem> {
    let mut stream = Stream { line: 1, has_begun: false, closer: None, free_bytes: most_bytes };
    let mut unread = Vec::new();
    loop {
        // Doubling keeps the time linear when an event has to be read again from its start.
        let wanted = FIRST_CHUNK.max(unread.len());
        let got = (&mut input).take(wanted as u64).read_to_end(&mut unread);
        let is_last = got.map_err(|error| Problem::OnLine(stream.line, error.to_string()))? < wanted;
        let (text, is_garbled) = match std::str::from_utf8(&unread) {
            Ok(text) => (text, false),
            Err(error) => {
                let text = std::str::from_utf8(&unread[..error.valid_up_to()]).unwrap_or_default();
                (text, is_last || error.error_len().is_some())
            }
        };
        let used = stream.take_events(text, is_last && !is_garbled, &mut take)?;
        if is_garbled {
            return Err(Problem::OnLine(stream.line + newlines(&text[used..]), "this is not UTF-8 text".into()));
        }
        if is_last {
            let unclosed = |closer| format!("the file ends before its closing `{}`", char::from(closer));
            return stream.closer.map_or(Ok(()), |closer| Err(Problem::OnLine(stream.line, unclosed(closer))));
        }
        unread.drain(..used);
        if unread.len() > stream.free_bytes {
            return Err(Problem::OverBudget);
        }
    }
}

fn newlines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

impl Stream {
    /// Returns how much of `text` is done with.
    fn take_events(
        &mut self,
        text: &str,
        is_last: bool,
        take: &mut impl FnMut(Event, usize, usize) -> Result<isize, String>,
    ) -> Result<usize, Problem> {
        let mut parser = Parser::new(text);
        parser.at = text.len() - text.trim_start_matches('\u{feff}').len();
        loop {
            let used = parser.at;
            (parser.bytes, parser.most_bytes) = (0, self.free_bytes);
            let next = parser.peek(0);
            let start = if next.is_ok() { parser.at } else { used };
            let line = self.line + text[used..start].bytes().filter(|byte| *byte == b'\n').count();
            let event = match next {
                Ok(None) => return Ok(used),
                Ok(Some(bracket)) if self.opens_or_closes(bracket) => (parser.at += 1, Ok(None)).1,
                next => next.and_then(|_| Event::read(&mut parser).map(Some)),
            };
            match event {
                _ if parser.bytes > self.free_bytes => return Err(Problem::OverBudget),
                Err(_) if parser.is_at_end() && !is_last => return Ok(used),
                Err(why) => return Err(Problem::OnLine(line, why)),
                Ok(None) => {}
                Ok(Some(event)) => {
                    let kept = take(event, line, parser.bytes).map_err(|why| Problem::OnLine(line, why))?;
                    self.free_bytes = self.free_bytes.saturating_add_signed(-kept);
                }
            }
            (self.line, self.has_begun) = (line + newlines(&text[start..parser.at]), true);
        }
    }

    fn opens_or_closes(&mut self, bracket: u8) -> bool {
        self.closer = match bracket {
            b'[' if !self.has_begun => Some(b']'),
            b'(' if !self.has_begun => Some(b')'),
            _ if self.closer == Some(bracket) => None,
            _ => return false,
        };
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_reads_the_same_wherever_a_chunk_ends() {
        let event = r#"; é
            #_ 1 #my.Op{:type :ok, "f" : "é\"" :value [12345 \é #"a" #{-1.5} ^:a nil #<b>]}"#;
        let read = |padding: usize| {
            let (text, mut events) = (format!("[{}{event}\n{event}]", " ".repeat(padding)), Vec::new());
            let take = |event: Event, line, _| Ok((events.push((line, event.f, event.value)), 0).1);
            assert!(each_event(text.as_bytes(), usize::MAX, take).is_ok(), "{padding}");
            events
        };
        assert_eq!(read(0).iter().map(|event| event.0).collect::<Vec<_>>(), [2, 4]);
        for padding in FIRST_CHUNK - 2 * event.len() - 4..=FIRST_CHUNK {
            assert_eq!(read(padding), read(0));
        }
    }
}
