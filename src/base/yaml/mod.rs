//! YAML in and out: bounded, with anchors and merge keys resolved, and errors that name the line.

mod emit;
mod outline;
mod scalar;

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_yaml::Value as Yaml;

pub use emit::emit;
use outline::{Dialect, Outline};
pub use scalar::{Scalar, scalar_text};

use super::error::{Context, Error, Result};
use super::files;

/// A parsed file that still knows where each value stood.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub file: String,
    pub text: String,
    pub value: Value,
    outline: Outline,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(files::shown(path), files::read_text(path)?)
    }

    pub fn parse(file: impl Into<String>, text: impl Into<String>) -> Result<Self> {
        Self::parse_as(Dialect::Usual, file.into(), text.into())
    }

    /// For a file that is written for a Python program.
    pub fn read_as_python(path: &Path) -> Result<Self> {
        Self::parse_as(Dialect::Python, files::shown(path), files::read_text(path)?)
    }

    fn parse_as(dialect: Dialect, file: String, text: String) -> Result<Self> {
        // The outline enforces the limits, so it comes before anything is expanded.
        let outline = Outline::scan(&text, dialect).map_err(|(line, error)| {
            let error = error.within(format_args!("{file}:{line}"));
            // It cannot be seen, and the parser stumbles only on a later line.
            match text.lines().take(line).position(|text| text.contains('\u{a0}')) {
                Some(index) => {
                    error.help(format!("line {} has a no-break space, which is not a space to YAML", index + 1))
                }
                None => error,
            }
        })?;
        let yaml = match serde_yaml::Deserializer::from_str(&outline.respell(&text)).next() {
            Some(first) => Yaml::deserialize(first).or_input(&file)?,
            None => Yaml::Null,
        };
        let value = to_json(yaml).map_err(|error| error.within(&file))?;
        Ok(Self { file, text, value, outline })
    }

    /// Reads the whole document as `T`. An empty one is an empty mapping.
    pub fn typed<T: DeserializeOwned>(&self) -> Result<T> {
        self.typed_at(&[])
    }

    pub fn typed_at<T: DeserializeOwned>(&self, keys: &[&str]) -> Result<T> {
        let empty = Value::Object(Map::new());
        let mut value = keys.iter().fold(&self.value, |value, key| &value[key]).clone();
        // As in a compose file, `x-` keys are places to keep anchors.
        value.as_object_mut().into_iter().for_each(|entries| entries.retain(|key, _| !key.starts_with("x-")));
        serde_path_to_error::deserialize(if value.is_null() { empty } else { value }).map_err(|error| {
            let inner = error.path().iter().map(|segment| match segment {
                serde_path_to_error::Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            });
            let path: Vec<String> = keys.iter().map(ToString::to_string).chain(inner).collect();
            self.locate(&path, explain(&error.inner().to_string()))
        })
    }

    /// The line of the deepest part of `path` that the file spells out.
    pub fn line(&self, path: &[impl AsRef<str>]) -> usize {
        self.outline.line(path)
    }

    pub fn error(&self, path: &[impl AsRef<str>], message: impl Display) -> Error {
        self.locate(path, Error::input(message.to_string()))
    }

    /// Puts the file, line and key path before an error's message.
    pub fn locate(&self, path: &[impl AsRef<str>], error: Error) -> Error {
        let error = if path.is_empty() { error } else { error.within(dotted(path)) };
        error.within(format_args!("{}:{}", self.file, self.line(path)))
    }
}

pub fn dotted(path: &[impl AsRef<str>]) -> String {
    path.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(".")
}

/// For `#[serde(deserialize_with)]`: a key with nothing after it means the default.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Rewords serde's complaints for someone who is looking at YAML, not at Rust.
fn explain(complaint: &str) -> Error {
    for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((given, expected)) = complaint.strip_prefix(prefix).and_then(|rest| rest.rsplit_once("`, expected"))
        {
            let known = expected.split('`').skip(1).step_by(2);
            return Error::input(format!("unknown {noun} `{given}`")).suggest(given, known);
        }
    }
    let Some((found, expected)) = complaint.rsplit_once(", expected ") else {
        return Error::input(complaint.replace("missing field", "missing key"));
    };
    let expected = match expected {
        "u16" => "a whole number from 0 to 65535",
        "u32" | "u64" | "usize" => "a whole number",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list",
        "a map" => "a mapping",
        _ if expected.starts_with("struct ") => "a mapping",
        _ => expected,
    };
    let found = match found.split_once(": ").map_or(found, |(_, found)| found) {
        "sequence" => "a list",
        "map" => "a mapping",
        "null" => "nothing",
        other => other,
    };
    Error::input(format!("expected {expected}, found {found}"))
}

fn to_json(yaml: Yaml) -> Result<Value> {
    Ok(match yaml {
        Yaml::Sequence(items) => items.into_iter().map(to_json).collect::<Result<_>>()?,
        Yaml::Mapping(entries) => {
            let mut map = Map::new();
            for (key, value) in entries {
                let key = scalar_text(&to_json(key)?).ok_or_else(|| Error::input("a key must be text"))?;
                match to_json(value)? {
                    merged if key == "<<" => merge(&mut map, merged)?,
                    value => drop(map.insert(key, value)),
                }
            }
            Value::Object(map)
        }
        Yaml::Tagged(tagged) => to_json(tagged.value)?,
        scalar => serde_json::to_value(scalar).or_input("unreadable value")?,
    })
}

/// Unlike `Value::apply_merge`, this sees a source's own merge keys already resolved.
fn merge(into: &mut Map<String, Value>, source: Value) -> Result<()> {
    match source {
        Value::Array(sources) => sources.into_iter().try_for_each(|source| merge(into, source)),
        Value::Object(entries) => {
            for (key, value) in entries {
                into.entry(key).or_insert(value);
            }
            Ok(())
        }
        _ => Err(Error::input("`<<` takes a mapping or a list of mappings")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(text: &str) -> String {
        Document::parse("f.yml", text).unwrap_err().to_string()
    }

    #[test]
    fn merge_keys_chain_and_lines_follow_them() {
        let text = "a: &a\n  x: 1\n  y: 1\nb: &b\n  y: 2\n  <<: *a\nc:\n  <<: [*b]\n  z: 3\n";
        let document = Document::parse("f.yml", text).unwrap();
        assert_eq!(document.value["c"], json!({"x": 1, "y": 2, "z": 3}));
        assert_eq!(["x", "y", "z", "absent"].map(|key| document.line(&["c", key])), [2, 5, 9, 7]);
    }

    #[test]
    fn a_version_keeps_its_last_zero() {
        let document = Document::parse("f.yml", "é: [8.10, 8.0, 0.25]\n").unwrap();
        assert_eq!(document.value["é"], json!(["8.10", 8.0, 0.25]));
        let python = Document::parse_as(Dialect::Python, "f.yml".into(), "[0.50, off, 'off', 1_000]".into()).unwrap();
        assert_eq!(python.value, json!([0.5, false, "off", 1000]));
    }

    #[test]
    fn ambiguous_files_are_refused_with_the_line() {
        assert_eq!(refusal("a: 1\nb: 2\na: 3\n"), "f.yml:3: `a` is already set on line 1");
        assert!(refusal("a: 1\n---\nb: 2\n").starts_with("f.yml:3: a second YAML document"));
        assert!(refusal("a: &a [*a]\n").starts_with("f.yml:1: an alias refers to the value"));
        assert_eq!(Document::parse("f.yml", "---\na: 1\n---\n").unwrap().value, json!({"a": 1}));
    }

    #[test]
    fn bombs_are_refused() {
        let mut bomb = String::from("a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
        for level in 1..30 {
            bomb += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", "));
        }
        assert!(refusal(&bomb).contains("aliases expand"));
        let wide = format!("a: &a {}\nb: [{}]\n", "x".repeat(1 << 20), vec!["*a"; 100].join(", "));
        assert!(refusal(&wide).contains("aliases expand"));
        assert!(refusal(&"- ".repeat(10_000)).contains("nested deeper than"));
        assert!(refusal(&("[".repeat(10_000) + &"]".repeat(10_000))).contains("nested deeper than"));
    }
}
