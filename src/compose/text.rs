//! A compose file's strings. Each keeps its variables for the bundle, beside the value that they have now.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::env_file::Assignment;
use super::host;
use crate::base::error::Result;
use crate::base::variables::Variables;
use crate::base::yaml::{Dialect, Expanded, Node, Origin, Shape};

/// A place that needs a variable that nothing sets.
#[derive(Clone, Debug)]
pub struct Unresolved {
    pub name: String,
    pub origin: Origin,
    pub path: Vec<String>,
}

impl Unresolved {
    pub fn in_assignment(assignment: &Assignment, names: &[String]) -> Vec<Self> {
        let (origin, path) = (&assignment.origin, vec![assignment.name.clone()]);
        names.iter().map(|name| Self { name: name.clone(), origin: origin.clone(), path: path.clone() }).collect()
    }
}

pub struct Interpolation<'a> {
    pub variables: &'a Variables,
    /// What the bundle will have. An included file may have more.
    pub shipped: &'a Variables,
    pub read: &'a mut BTreeSet<String>,
    /// What Compose stops for, wherever it stands.
    pub demanded: &'a mut Vec<Unresolved>,
}

impl Interpolation<'_> {
    /// Afterwards a bare value is never a string.
    pub fn apply(&mut self, node: &mut Node, path: &mut Vec<String>) -> Result<()> {
        match &node.shape {
            Shape::Bare(text) if !is_string(text) => {}
            Shape::Bare(text) | Shape::Text(text) if !text.contains('$') => node.shape = Shape::Text(text.clone()),
            Shape::Bare(text) | Shape::Text(text) => node.shape = self.expand(text, &node.origin, path)?,
            _ => {
                for (index, item) in node.items_mut().enumerate() {
                    self.apply_below(index.to_string(), item, path)?;
                }
                for (key, value) in node.entries_mut() {
                    self.apply_below(key.to_owned(), value, path)?;
                }
            }
        }
        Ok(())
    }

    fn apply_below(&mut self, key: String, node: &mut Node, path: &mut Vec<String>) -> Result<()> {
        path.push(key);
        self.apply(node, path).map(|()| drop(path.pop()))
    }

    fn expand(&mut self, written: &str, origin: &Origin, path: &[String]) -> Result<Shape> {
        let expansion = self.variables.expand(written).map_err(|error| origin.locate(path, error))?;
        let is_the_same_there = expansion.read.iter().all(|name| self.shipped.get(name) == self.variables.get(name));
        let template = if is_the_same_there { written.to_owned() } else { host::template(&expansion.text) };
        let unresolved = |name: &String| Unresolved { name: name.clone(), origin: origin.clone(), path: path.to_vec() };
        self.demanded.extend(expansion.demanded.iter().map(unresolved));
        self.read.extend(expansion.read);
        let unset = [expansion.unset, expansion.demanded].concat();
        Ok(Shape::Expanded(Expanded { text: expansion.text, template, unset }.into()))
    }
}

/// Go's YAML also knows dates and infinities.
fn is_string(bare: &str) -> bool {
    static OTHER: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"\d{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12]\d|3[01])";
        let time = r"[Tt]\d\d?:\d\d?:\d\d?(\.\d+)?(Z|[-+]\d\d:\d\d)| \d\d?:\d\d?:\d\d?(\.\d+)?";
        Regex::new(&format!(r"^({date}({time})?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$")).expect("the pattern is valid")
    });
    let may_be_other = bare.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first));
    Dialect::Compose.resolve(bare).is_string() && !(may_be_other && OTHER.is_match(bare))
}

/// What to write in the bundle for a value that is no list or mapping.
pub fn template(node: &Node) -> String {
    match &node.shape {
        Shape::Expanded(expanded) => expanded.template.clone(),
        _ => host::template(&printed(node)),
    }
}

pub fn unset_variables(node: &Node) -> &[String] {
    if let Shape::Expanded(expanded) = &node.shape { &expanded.unset } else { &[] }
}

/// A value as Go prints it, which is how it reaches a container.
pub fn printed(node: &Node) -> String {
    let value = node.value(Dialect::Compose);
    let Some(number) = value.as_f64().filter(|_| value.is_f64()) else {
        return value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    };
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}

/// `value` with `prefix` before it.
pub fn prefixed(prefix: &str, value: &Node) -> Node {
    let (text, template) = (format!("{prefix}{}", printed(value)), host::template(prefix) + &template(value));
    value.with(Shape::Expanded(Expanded { text, template, unset: unset_variables(value).to_vec() }.into()))
}

/// The bundle gets `text` itself, without the variables that it was made from.
pub fn replace(node: &mut Node, text: String) {
    let (template, unset) = (host::template(&text), unset_variables(node).to_vec());
    node.shape = Shape::Expanded(Expanded { text, template, unset }.into());
}
