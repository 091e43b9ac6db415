//! Results in the forms that other tools and people read. Nothing here does I/O.

pub mod history;
pub mod html;
pub mod hunt;
pub mod junit;
pub mod run;
pub mod tla;
pub mod trace;

/// Text for XML or HTML, in an element or a quoted attribute. XML 1.0 has no way to write most
/// control characters, so they become U+FFFD.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' | '\n' | '\r' | '\t' => escaped += &format!("&#{};", u32::from(character)),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}
