//! Reads EDN as a stream. JSON is EDN with a colon after each key, so one reader takes both, and
//! unlike a JSON library it keeps 128-bit ids exact.

use std::io::BufRead;
use std::str::FromStr;

use super::Datum;

pub const MAX_DEPTH: usize = 64;

type Result<T> = std::result::Result<T, String>;

pub struct Reader<R> {
    input: R,
    pub line: usize,
    /// Roughly what the values so far take in memory. Reading stops once it is past `most_bytes`.
    pub bytes: usize,
    most_bytes: usize,
    token: Vec<u8>,
    /// The items of every collection that is still open.
    open: Vec<Datum>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(mut input: R, most_bytes: usize) -> Self {
        if input.fill_buf().is_ok_and(|start| start.starts_with("\u{feff}".as_bytes())) {
            input.consume(3);
        }
        Self { input, line: 1, bytes: 0, most_bytes, token: Vec::new(), open: Vec::new() }
    }

    pub fn is_over_budget(&self) -> bool {
        self.bytes > self.most_bytes
    }

    /// The first byte of whatever comes next, which is not consumed.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.byte()? {
                Some(b' ' | b',' | b'\t' | b'\r') => self.skip(),
                Some(b'\n') => (self.line += 1, self.skip()).1,
                Some(b';') => self.take_while(|byte| byte != b'\n' && byte != b'\r')?,
                other => return Ok(other),
            }
        }
    }

    pub fn skip(&mut self) {
        self.input.consume(1);
    }

    /// Calls `entry` for each key and value of the map that comes next, tagged or not.
    pub fn each_entry(&mut self, mut entry: impl FnMut(Datum, Datum)) -> Result<()> {
        if self.peek()? == Some(b'#') {
            self.take_token()?;
        }
        if self.peek()? != Some(b'{') {
            return Err(format!("expected an event, which is a map, and found {}", self.value(0)?.brief()));
        }
        self.skip();
        while let Some((key, value)) = self.entry(0)? {
            entry(key, value);
        }
        Ok(())
    }

    fn entry(&mut self, depth: usize) -> Result<Option<(Datum, Datum)>> {
        if self.closes(b'}')? {
            return Ok(None);
        }
        let is_quoted = self.byte()? == Some(b'"');
        let key = self.value(depth + 1)?;
        let touches = self.byte()? == Some(b':');
        if is_quoted && self.peek()? == Some(b':') {
            self.skip();
            // In `"key" :word` the colon begins a keyword, and in JSON no word follows it but these.
            if !touches && self.byte()?.is_some_and(|byte| byte.is_ascii_alphabetic()) {
                return Ok(Some((key, self.atom()?)));
            }
        }
        Ok(Some((key, self.value(depth + 1)?)))
    }

    fn value(&mut self, depth: usize) -> Result<Datum> {
        self.bytes += size_of::<Datum>();
        if depth > MAX_DEPTH {
            return Err(format!("values nest deeper than the limit of {MAX_DEPTH}"));
        }
        match self.peek()? {
            None => Err("the file ends in the middle of a value".into()),
            Some(b'"') => self.string(),
            Some(b'[') => self.items(b']', depth).map(Datum::List),
            Some(b'(') => self.items(b')', depth).map(Datum::List),
            Some(b'{') => {
                self.skip();
                std::iter::from_fn(|| self.entry(depth).transpose()).collect::<Result<_>>().map(Datum::map)
            }
            Some(b'#') => self.tagged(depth),
            Some(stray @ (b']' | b')' | b'}')) => Err(format!("expected a value, and found `{}`", char::from(stray))),
            Some(_) => self.atom(),
        }
    }

    fn items(&mut self, end: u8, depth: usize) -> Result<Box<[Datum]>> {
        self.skip();
        let start = self.open.len();
        while !self.closes(end)? {
            let item = self.value(depth + 1)?;
            self.open.push(item);
        }
        Ok(self.open.drain(start..).collect())
    }

    fn closes(&mut self, end: u8) -> Result<bool> {
        if self.is_over_budget() {
            return Err("the history is too large".into());
        }
        Ok((self.peek()? == Some(end)).then(|| self.skip()).is_some())
    }

    /// A set, a special number, or a value whose tag does not matter here.
    fn tagged(&mut self, depth: usize) -> Result<Datum> {
        self.take_token()?;
        match (&self.token[..], self.input.fill_buf().is_ok_and(|rest| rest.starts_with(b"{"))) {
            (b"#", true) => self.items(b'}', depth).map(|mut items| (items.sort(), Datum::List(items)).1),
            ([b'#', b'#', ..], _) => Ok(Datum::Number(self.token_text()?.into())),
            ([b'#', b'_', ..], _) => Err("`#_` is not supported; delete what it discards".into()),
            _ => self.value(depth + 1),
        }
    }

    fn atom(&mut self) -> Result<Datum> {
        self.take_token()?;
        let word = self.token_text()?;
        Ok(match word.as_bytes() {
            b"nil" | b"null" => Datum::Nil,
            b"true" | b"false" => Datum::Bool(word == "true"),
            [b'0'..=b'9', ..] | [b'-' | b'+', b'0'..=b'9', ..] => {
                let digits = word.strip_suffix(['N', 'M']).unwrap_or(word);
                // Tools that go through floating point write 1 as 1.0.
                let digits = digits.strip_suffix(".0").unwrap_or(digits);
                digits.parse().map_or_else(|_| Datum::Number(digits.into()), Datum::Int)
            }
            _ => word.strip_prefix(':').unwrap_or(word).into(),
        })
    }

    fn string(&mut self) -> Result<Datum> {
        self.skip();
        let (mut is_escaped, mut has_escapes) = (false, false);
        self.take_while(|byte| {
            let goes_on = is_escaped || byte != b'"';
            is_escaped = !is_escaped && byte == b'\\';
            has_escapes |= is_escaped;
            goes_on
        })?;
        self.byte()?.ok_or("this string never ends")?;
        self.skip();
        self.bytes += self.token.len().saturating_sub(size_of::<Datum>());
        self.line += self.token.iter().filter(|byte| **byte == b'\n').count();
        let text = self.token_text()?;
        if !has_escapes {
            return Ok(text.into());
        }
        let quoted = format!("\"{}\"", text.replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t"));
        let unescaped = serde_json::from_str::<String>(&quoted).map_err(|_| "this string has a bad escape")?;
        Ok(unescaped.as_str().into())
    }

    fn take_token(&mut self) -> Result<()> {
        self.take_while(|byte| {
            !matches!(byte, b' ' | b',' | b'\t' | b'\r' | b'\n' | b'[' | b']' | b'(' | b')' | b'{' | b'}' | b'"' | b';')
        })
    }

    fn take_while(&mut self, mut belongs: impl FnMut(u8) -> bool) -> Result<()> {
        self.token.clear();
        loop {
            let buffer = self.input.fill_buf().map_err(|error| error.to_string())?;
            let length = buffer.iter().position(|byte| !belongs(*byte));
            let taken = length.unwrap_or(buffer.len());
            self.token.extend_from_slice(&buffer[..taken]);
            self.input.consume(taken);
            if length.is_some() || taken == 0 {
                return Ok(());
            }
            if self.token.len() > self.most_bytes.min(1 << 26) {
                return Err("a word or string is longer than the limit of 64 MiB".into());
            }
        }
    }

    fn token_text(&self) -> Result<&str> {
        std::str::from_utf8(&self.token).map_err(|_| "this is not UTF-8 text".into())
    }

    fn byte(&mut self) -> Result<Option<u8>> {
        self.input.fill_buf().map(|buffer| buffer.first().copied()).map_err(|error| error.to_string())
    }
}

impl FromStr for Datum {
    type Err = String;

    fn from_str(text: &str) -> Result<Self> {
        let mut reader = Reader::new(text.as_bytes(), usize::MAX);
        if reader.peek()?.is_none() {
            return Ok(text.into());
        }
        let value = reader.value(0)?;
        reader.peek()?.map_or(Ok(value), |_| Err("expected one value; put text in double quotes".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edn_and_json_spell_the_same_values() {
        let big = u128::MAX;
        let edn = format!(r#"#my.Op{{:a [1 -2 {big}N nil] ; why{}"b" :word, :c #{{3 1}} :d ("é\n\"" 1.5)}}"#, '\n');
        let json = format!(r#"{{"d":["\u00e9\n\"",1.5],"b" : "word","a" :[1.0,-2,{big},null],"c":[1,3]}}"#);
        let value: Datum = edn.parse().unwrap();
        assert_eq!(json.parse(), Ok(value.clone()));
        assert_eq!(value.get("a").list().unwrap()[2].unsigned(), Some(big));
        assert_eq!(serde_json::to_string(&value).unwrap().parse(), Ok(value));
    }

    #[test]
    fn broken_values_are_refused() {
        for text in ["[1", "{:a}", "\"open", "[1}", "1 2", r#""\q""#, &"[".repeat(100_000)] {
            assert!(text.parse::<Datum>().is_err(), "{text}");
        }
    }
}
