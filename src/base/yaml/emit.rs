//! Writes YAML that means the same to YAML 1.1 readers (Compose 1.29) and 1.2 readers.
//!
//! serde_yaml leaves `no`, `on` and `22:22` bare, which 1.1 reads as booleans and a number.

use std::fmt::Write;

use serde_json::Value;

use super::node::{Node, Origin, Shape};

pub fn emit(value: &Value) -> String {
    emit_node(&Node::of_value(value, &Origin::default()))
}

/// A bare value keeps its spelling, and so its meaning to every reader.
pub fn emit_node(node: &Node) -> String {
    let mut text = String::new();
    write_node(&mut text, node, 0);
    text
}

/// Writes `node` from the current column, and its further lines at `indent`.
fn write_node(out: &mut String, node: &Node, indent: usize) {
    let start_line = |out: &mut String, index: usize| {
        out.extend(std::iter::repeat_n(' ', if index == 0 { 0 } else { indent }));
    };
    for (index, (key, value)) in node.entries().enumerate() {
        start_line(out, index);
        write_text(out, key);
        if is_block(value) {
            let _ = write!(out, ":\n{:1$}", "", indent + 2);
        } else {
            out.push_str(": ");
        }
        write_node(out, value, indent + 2);
    }
    for (index, item) in node.items().iter().enumerate() {
        start_line(out, index);
        out.push_str("- ");
        write_node(out, item, indent + 2);
    }
    match &node.shape {
        _ if is_block(node) => return,
        _ if node.is_null() => out.push_str("null"),
        Shape::Map(_) => out.push_str("{}"),
        Shape::List(_) => out.push_str("[]"),
        Shape::Bare(text) => out.push_str(text),
        Shape::Text(text) => write_text(out, text),
        Shape::Expanded(expanded) => write_text(out, &expanded.template),
    }
    out.push('\n');
}

fn is_block(node: &Node) -> bool {
    node.entries().next().is_some() || !node.items().is_empty()
}

fn write_text(out: &mut String, text: &str) {
    if is_safe_bare(text) {
        return out.push_str(text);
    }
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\n' => out.push_str("\\n"),
            ' '..='~' => out.push(character),
            _ => drop(write!(out, "\\U{:08x}", u32::from(character))),
        }
    }
    out.push('"');
}

fn is_safe_bare(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let starts_as_text =
        text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/') || text.starts_with("./");
    starts_as_text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " _-./:@=".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn quotes_what_yaml_1_1_would_not_read_as_text() {
        let text = emit(&json!({"a": ["no", "On", "22:22", "0440", "./x:/y", {"b": {}, "c": [1]}]}));
        assert_eq!(
            text,
            "a:\n  - \"no\"\n  - \"On\"\n  - \"22:22\"\n  - \"0440\"\n  - ./x:/y\n  - b: {}\n    c:\n      - 1\n"
        );
    }

    fn any_value() -> impl Strategy<Value = Value> {
        let text = || prop_oneof![any::<String>(), "[a-z/][a-z :#./=@\n-]{0,6}"];
        text().prop_map(Value::from).prop_recursive(3, 16, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(|pairs| pairs.into_iter().collect()),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_survives_a_round_trip(value in any_value()) {
            prop_assert_eq!(serde_yaml::from_str::<Value>(&emit(&value)).unwrap(), value);
        }
    }
}
