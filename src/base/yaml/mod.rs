//! YAML in and out: bounded, with anchors and merge keys resolved, and errors that name the line.

mod dialect;
mod emit;
mod node;
mod parse;
mod scalar;
mod typed;

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use dialect::Dialect;
pub use emit::{emit, emit_node};
pub use node::{Expanded, Node, Origin, Shape};
pub use parse::parse;
pub use scalar::{Scalar, scalar_text};

use super::error::{Error, Result};
use super::files;

/// A parsed file that still knows where each value stood.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub file: String,
    pub text: String,
    pub value: Value,
    pub root: Node,
    dialect: Dialect,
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
        let mut documents = parse(&file, &text, dialect)?.into_iter();
        let origin = Origin { file: file.as_str().into(), line: 1 };
        let root = Node { origin, ..documents.next().unwrap_or_default() };
        if let Some(second) = documents.next() {
            let error = Error::input("a second YAML document starts here; only one is read");
            return Err(second.origin.locate(&[] as &[&str], error));
        }
        Ok(Self { value: root.value(dialect), file, text, root, dialect })
    }

    /// For values that were put together from several places.
    pub fn of_node(file: String, text: String, root: Node) -> Self {
        Self { value: root.value(Dialect::Usual), file, text, root, dialect: Dialect::Usual }
    }

    /// Reads the whole document as `T`. An empty one is an empty mapping.
    pub fn typed<T: DeserializeOwned>(&self) -> Result<T> {
        self.typed_at(&[])
    }

    pub fn typed_at<T: DeserializeOwned>(&self, keys: &[&str]) -> Result<T> {
        let found = keys.iter().try_fold(&self.root, |node, key| node.get(key)).filter(|node| !node.is_null());
        let mut node = found.cloned().unwrap_or_else(|| self.root.with(Shape::Map(Default::default())));
        // As in a compose file, `x-` keys are places to keep anchors.
        node.as_map_mut().into_iter().for_each(|entries| entries.retain(|key, _| !key.starts_with("x-")));
        typed::read(&node, self.dialect).map_err(|(inner, error)| {
            let path: Vec<String> = keys.iter().map(ToString::to_string).chain(inner).collect();
            self.locate(&path, error)
        })
    }

    pub fn error(&self, path: &[impl AsRef<str>], message: impl Display) -> Error {
        self.locate(path, Error::input(message.to_string()))
    }

    /// Puts the file, line and key path before an error's message.
    pub fn locate(&self, path: &[impl AsRef<str>], error: Error) -> Error {
        self.root.origin_of(path).locate(path, error)
    }
}

pub fn dotted(path: &[impl AsRef<str>]) -> String {
    path.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(".")
}

/// For `#[serde(deserialize_with)]`: a key with nothing after it means the default.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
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
        assert_eq!(["x", "y", "z", "absent"].map(|key| document.root.origin_of(&["c", key]).line), [2, 5, 9, 7]);
    }

    #[test]
    fn the_type_decides_between_a_number_and_its_text() {
        let read = |text: &str| Document::parse("f.yml", text).unwrap().typed::<(u16, f64, Vec<Scalar>)>();
        let (port, share, words) = read("[0x1F90, 0.50, [0xFF, 1.10, 1234e56, True, 01777, +1]]").unwrap();
        assert_eq!((port, share), (8080, 0.5));
        assert_eq!(words, ["0xFF", "1.10", "1234e56", "True", "01777", "+1"].map(Scalar::from));
        assert!(read("[010, 1, []]").unwrap_err().message.contains("expected a whole number"));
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
