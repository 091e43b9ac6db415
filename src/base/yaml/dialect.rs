//! What a value without quotes means. That depends on whose file it is.

use serde_json::{Number, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    /// topo's own files. A number that would be written back differently, such as `8.10` or `0xFF`, is text.
    #[default]
    Usual,
    /// YAML 1.1, as Python reads it: `off` is false, and `1e3` is text.
    Python,
    /// As Go reads it: `off` is text, and `1e3` is a number.
    Compose,
}

impl Dialect {
    pub fn resolve(self, text: &str) -> Value {
        match (self, text) {
            _ if is_null(text) => Value::Null,
            (_, "true" | "True" | "TRUE") | (Self::Python, "yes" | "Yes" | "YES" | "on" | "On" | "ON") => true.into(),
            (_, "false" | "False" | "FALSE") | (Self::Python, "no" | "No" | "NO" | "off" | "Off" | "OFF") => {
                false.into()
            }
            _ => {
                let is_meant = |number: &Number| match self {
                    Self::Usual => number.to_string() == text,
                    Self::Python => !number.is_f64() || text.contains('.'),
                    Self::Compose => true,
                };
                number(text).filter(is_meant).map_or_else(|| text.into(), Value::Number)
            }
        }
    }
}

pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

/// In any base, with any underscores. A leading zero means octal.
pub(super) fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let plain = text.replace('_', "").to_ascii_lowercase();
    let unsigned = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    let bases = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, base) = bases.into_iter().find_map(|(prefix, base)| Some((unsigned.strip_prefix(prefix)?, base)))?;
    let size = if unsigned == "0" { Ok(0) } else { i128::from_str_radix(digits, base) };
    let sign = if plain.starts_with('-') { -1 } else { 1 };
    let whole = size.ok().filter(|_| !digits.starts_with(['+', '-'])).and_then(|size| Number::from_i128(sign * size));
    whole.or_else(|| Number::from_f64(plain.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_dialect_reads_numbers_its_own_way() {
        let read = |dialect: Dialect| {
            let texts = ["0", "-7", "8.0", "8.10", "0xFF", "01777", "1_000", "12e3", "off", "1.2.3", "-inf", "0x-1"];
            Value::from_iter(texts.map(|text| dialect.resolve(text)))
        };
        let usual = json!([0, -7, 8.0, "8.10", "0xFF", "01777", "1_000", "12e3", "off", "1.2.3", "-inf", "0x-1"]);
        assert_eq!(read(Dialect::Usual), usual);
        let python = json!([0, -7, 8.0, 8.1, 255, 1023, 1000, "12e3", false, "1.2.3", "-inf", "0x-1"]);
        assert_eq!(read(Dialect::Python), python);
        let compose = json!([0, -7, 8.0, 8.1, 255, 1023, 1000, 12000.0, "off", "1.2.3", "-inf", "0x-1"]);
        assert_eq!(read(Dialect::Compose), compose);
    }
}
