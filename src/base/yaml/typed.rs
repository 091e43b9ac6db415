//! Reads a node as a Rust type, which decides whether `0xFF` is a number or text.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::dialect::{self, Dialect};
use super::node::{Node, Shape};
use crate::base::error::Error;

/// An error comes with the keys that lead to its cause.
pub fn read<T: DeserializeOwned>(node: &Node, dialect: Dialect) -> Result<T, (Vec<String>, Error)> {
    serde_path_to_error::deserialize(Reader { node, dialect }).map_err(|error| {
        let path = error.path().iter().map(|segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        });
        (path.collect(), explain(&error.inner().to_string()))
    })
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    dialect: Dialect,
}

type Read<T> = Result<T, serde_json::Error>;

impl<'de> Reader<'de> {
    fn read_number<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        // Readers disagree on whether `010` is eight or ten.
        let is_ambiguous = |text: &str| text.strip_prefix('0').is_some_and(|rest| rest.starts_with(char::is_numeric));
        match &self.node.shape {
            Shape::Bare(text)
                if !is_ambiguous(text)
                    && let Some(number) = dialect::number(text) =>
            {
                Value::Number(number).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }
}

macro_rules! numbers {
    ($($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> { self.read_number(visitor) })*
    };
}

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let child = |node| Self { node, ..self };
        match &self.node.shape {
            Shape::List(items) => SeqDeserializer::new(items.iter().map(child)).deserialize_any(visitor),
            Shape::Map(_) => {
                MapDeserializer::new(self.node.entries().map(|(key, node)| (key, child(node)))).deserialize_any(visitor)
            }
            _ => self.node.value(self.dialect).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// [`Scalar`](super::Scalar) asks by name for the very text.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Read<V::Value> {
        match &self.node.shape {
            Shape::Bare(text) if name == "Scalar" && self.dialect == Dialect::Usual && !self.node.is_null() => {
                visitor.visit_newtype_struct(Value::from(text.as_ref()))
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        match &self.node.shape {
            Shape::Map(entries) if entries.len() == 1 => {
                let entry = self.node.entries().map(|(key, node)| (key, Self { node, ..self }));
                serde::de::value::MapAccessDeserializer::new(MapDeserializer::new(entry))
                    .deserialize_enum(name, variants, visitor)
            }
            _ => self.node.value(self.dialect).deserialize_enum(name, variants, visitor),
        }
    }

    numbers! { deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64 deserialize_f64 }

    serde::forward_to_deserialize_any! {
        bool i8 i16 f32 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for Reader<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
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
