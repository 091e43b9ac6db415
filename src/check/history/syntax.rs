//! Reads EDN, as Clojure prints it. JSON is EDN with a colon after each key, so one parser takes both,
//! and unlike a JSON library it keeps 128-bit ids exact.

use std::borrow::Cow;
use std::str::FromStr;

use super::Datum;

pub const MAX_DEPTH: usize = 64;
const MAX_WORD_BYTES: usize = 64 << 20;

type Result<T> = std::result::Result<T, String>;

pub struct Parser<'a> {
    text: &'a str,
    /// How much of the text has been read. After an error that more text might cure, that is all of it.
    pub at: usize,
    /// Roughly what the values so far take in memory. Reading stops once it is past `most_bytes`.
    pub bytes: usize,
    pub most_bytes: usize,
    /// The items of every collection that is still open.
    open: Vec<Datum>,
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b',' | b'\t' | b'\r' | b'\n')
}

fn ends_a_word(byte: u8) -> bool {
    is_space(byte) || matches!(byte, b'[' | b']' | b'(' | b')' | b'{' | b'}' | b'"' | b';')
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, bytes: 0, most_bytes: usize::MAX, open: Vec::new() }
    }

    pub fn is_at_end(&self) -> bool {
        self.at >= self.text.len()
    }

    /// The first byte of whatever comes next, which is not consumed.
    #[inline(always)]
    pub fn peek(&mut self, depth: usize) -> Result<Option<u8>> {
        self.at += self.rest().iter().take_while(|byte| is_space(**byte)).count();
        match self.byte() {
            Some(b';' | b'#' | b'^') => self.skip_asides(depth).map(|()| self.byte()),
            first => Ok(first),
        }
    }

    /// Passes over comments, discarded values and metadata.
    #[cold]
    fn skip_asides(&mut self, depth: usize) -> Result<()> {
        loop {
            match self.rest() {
                [space, ..] if is_space(*space) => self.at += 1,
                [b';', ..] => _ = self.take_until(|byte| matches!(byte, b'\n' | b'\r'))?,
                [b'#', b'_', ..] | [b'^', ..] => {
                    self.at += if self.byte() == Some(b'#') { 2 } else { 1 };
                    self.value(depth + 1)?;
                }
                _ => return Ok(()),
            }
        }
    }

    /// Calls `entry` for each key and value of the map that comes next, tagged or not.
    pub fn each_entry(&mut self, mut entry: impl FnMut(&str, Datum)) -> Result<()> {
        if self.peek(0)? == Some(b'#') {
            self.take_until(ends_a_word)?;
        }
        if self.peek(0)? != Some(b'{') {
            return Err(format!("expected an event, which is a map, and found {}", self.value(0)?.brief()));
        }
        self.at += 1;
        while !self.closes(b'}', 0)? {
            let name = match self.byte() {
                Some(b':') => Cow::Borrowed(&self.take_until(ends_a_word)?[1..]),
                Some(b'"') => self.quoted_key(0)?,
                _ => self.value(1)?.to_string().into(),
            };
            self.bytes += size_of::<Datum>();
            entry(&name, self.value(1)?);
        }
        Ok(())
    }

    fn map(&mut self, depth: usize) -> Result<Datum> {
        let mut entries = Vec::new();
        self.at += 1;
        while !self.closes(b'}', depth)? {
            let key = if self.byte() == Some(b'"') {
                self.quoted_key(depth)?.as_ref().into()
            } else {
                self.value(depth + 1)?
            };
            self.bytes += size_of::<Datum>();
            entries.push((key, self.value(depth + 1)?));
        }
        Ok(Datum::map(entries))
    }

    /// In `"key" :word` the colon begins a keyword, which reads the same without it.
    #[inline(always)]
    fn quoted_key(&mut self, depth: usize) -> Result<Cow<'a, str>> {
        let key = self.string()?;
        let has_colon = self.peek(depth)? == Some(b':');
        self.at += usize::from(has_colon);
        Ok(key)
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<Datum> {
        self.bytes += size_of::<Datum>();
        if depth > MAX_DEPTH {
            return Err(format!("values nest deeper than the limit of {MAX_DEPTH}"));
        }
        match self.peek(depth)? {
            Some(b'0'..=b'9') if let Some(int) = self.plain_int() => Ok(Datum::Int(int)),
            Some(b'"') => Ok(self.string()?.as_ref().into()),
            first => self.other_value(first, depth),
        }
    }

    fn other_value(&mut self, first: Option<u8>, depth: usize) -> Result<Datum> {
        match first {
            None => Err("the file ends in the middle of a value".into()),
            Some(b'[') => self.items(b']', depth).map(Datum::List),
            Some(b'(') => self.items(b')', depth).map(Datum::List),
            Some(b'{') => self.map(depth),
            Some(b'#') => self.tagged(depth),
            Some(b'\\') => self.character(),
            Some(stray @ (b']' | b')' | b'}')) => Err(format!("expected a value, and found `{}`", char::from(stray))),
            Some(_) => self.atom(),
        }
    }

    fn items(&mut self, end: u8, depth: usize) -> Result<Box<[Datum]>> {
        self.at += 1;
        let start = self.open.len();
        while !self.closes(end, depth)? {
            // A number is much faster to write in place than to move there.
            if let Some(int) = self.plain_int() {
                self.open.extend(std::iter::once(int).map(Datum::Int));
                self.bytes += size_of::<Datum>();
                continue;
            }
            let item = self.value(depth + 1)?;
            self.open.push(item);
        }
        Ok(self.open.drain(start..).collect())
    }

    #[inline(always)]
    fn closes(&mut self, end: u8, depth: usize) -> Result<bool> {
        if self.bytes > self.most_bytes {
            return Err("the history is too large".into());
        }
        let closes = self.peek(depth)? == Some(end);
        self.at += usize::from(closes);
        Ok(closes)
    }

    /// A set, a regex, a var, a special number, an unreadable object, or a value whose tag does not matter here.
    fn tagged(&mut self, depth: usize) -> Result<Datum> {
        self.at += 1;
        match self.byte() {
            Some(b'{') => self.items(b'}', depth).map(|mut items| (items.sort(), Datum::List(items)).1),
            Some(b'"') => Ok(self.quoted()?.0.into()),
            Some(b'\'') => Ok(self.take_until(ends_a_word)?[1..].into()),
            Some(b'#') => Ok(Datum::Number(format!("#{}", self.take_until(ends_a_word)?).into())),
            Some(b'<') => {
                let mut open = 0;
                let object = self.take_until(|byte| {
                    open += i32::from(byte == b'<') - i32::from(byte == b'>');
                    open == 0
                })?;
                self.byte().ok_or("this `#<` never ends")?;
                self.at += 1;
                Ok(object[1..].into())
            }
            _ => self.take_until(ends_a_word).and_then(|_| self.value(depth + 1)),
        }
    }

    /// Such as `\a`, `\"` or `\newline`, which reads as the text after the backslash.
    fn character(&mut self) -> Result<Datum> {
        let start = self.at + 1;
        self.at = start + self.text[start..].chars().next().map_or(0, char::len_utf8);
        self.take_until(ends_a_word)?;
        Ok(self.text[start..self.at].into())
    }

    /// Most of a history is these, and 18 digits cannot overflow.
    #[inline(always)]
    fn plain_int(&mut self) -> Option<i64> {
        let mut int = 0_i64;
        for (length, byte) in self.rest().iter().enumerate().take(19) {
            if !byte.is_ascii_digit() {
                return (length > 0 && ends_a_word(*byte)).then(|| (self.at += length, int).1);
            }
            int = int.wrapping_mul(10).wrapping_add(i64::from(byte - b'0'));
        }
        None
    }

    fn atom(&mut self) -> Result<Datum> {
        let word = self.take_until(ends_a_word)?;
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

    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'a, str>> {
        match self.quoted()? {
            (text, false) => Ok(text.into()),
            (text, true) => unescape(text).map(Cow::Owned),
        }
    }

    /// What stands between the quotes, and whether it has a backslash.
    #[inline(always)]
    fn quoted(&mut self) -> Result<(&'a str, bool)> {
        self.at += 1;
        let (start, mut has_escapes) = (self.at, false);
        loop {
            self.at += self.rest().iter().take_while(|byte| !matches!(byte, b'"' | b'\\')).count();
            self.check_length(start)?;
            match self.byte() {
                Some(b'"') => break,
                Some(_) => (self.at, has_escapes) = (self.text.len().min(self.at + 2), true),
                None => return Err("this string never ends".into()),
            }
        }
        self.bytes += (self.at - start).saturating_sub(size_of::<Datum>());
        self.at += 1;
        Ok((&self.text[start..self.at - 1], has_escapes))
    }

    /// `ends` may be true only of ASCII.
    #[inline(always)]
    fn take_until(&mut self, mut ends: impl FnMut(u8) -> bool) -> Result<&'a str> {
        let start = self.at;
        self.at += self.rest().iter().take_while(|byte| !ends(**byte)).count();
        self.check_length(start)?;
        Ok(&self.text[start..self.at])
    }

    #[inline(always)]
    fn check_length(&mut self, start: usize) -> Result<()> {
        if self.at - start <= MAX_WORD_BYTES {
            return Ok(());
        }
        self.at = start;
        Err(format!("a word or string is longer than the limit of {} MiB", MAX_WORD_BYTES >> 20))
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }
}

/// EDN's escapes are JSON's, but a control character may stand for itself.
fn unescape(text: &str) -> Result<String> {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            ..' ' => quoted += &format!("\\u{:04x}", u32::from(character)),
            _ => quoted.push(character),
        }
    }
    quoted.push('"');
    serde_json::from_str(&quoted).map_err(|_| "this string has a bad escape".into())
}

impl FromStr for Datum {
    type Err = String;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser::new(text);
        if parser.peek(0)?.is_none() {
            return Ok(text.into());
        }
        let value = parser.value(0)?;
        parser.peek(0)?.map_or(Ok(value), |_| Err("expected one value; put text in double quotes".into()))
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
    fn what_clojure_prints_is_read() {
        for (printed, plain) in [
            (r#"[#"node \d+\"" 1]"#, r#"["node \\d+\\\"" 1]"#),
            (r#"[\" \] \\ \, \; \é \newline]"#, r#"["\"" "]" "\\" "," ";" "é" newline]"#),
            ("[#'app.core/run #:app{:a 1}]", "[app.core/run {a 1}]"),
            ("[1 #_2 #_ #_ [3] 4 ^:private 5 ^{:line 1} (6) #_7]", "[1 5 [6]]"),
            (
                r#"[#object[Thread 0x1f "t"] #inst "2020" #<Atom@1: #<Fn>> 1/2]"#,
                r#"[[Thread 0x1f t] "2020" "Atom@1: #<Fn>" 1/2]"#,
            ),
            ("\"\u{1b}[0m\\n\"", r#""\u001b[0m\n""#),
        ] {
            assert_eq!(printed.parse::<Datum>().unwrap(), plain.parse().unwrap(), "{printed}");
        }
    }

    #[test]
    fn broken_values_are_refused() {
        for text in
            ["[1", "{:a}", "\"open", "[1}", "1 2", r#""\q""#, "#<a", &"[".repeat(100_000), &"#_".repeat(100_000)]
        {
            assert!(text.parse::<Datum>().is_err(), "{text}");
        }
    }
}
