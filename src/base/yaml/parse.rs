//! From YAML text to nodes, within limits that count each alias as what it stands for.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use saphyr_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};

use super::dialect::Dialect;
use super::node::{NODE_WEIGHT, Node, Origin, Shape};
use crate::base::error::{Error, Result};

const MAX_DEPTH: usize = 64;
const MAX_WEIGHT: usize = 32 << 20;
const MERGE_KEY: &str = "<<";

/// Each document of `text` that is not empty.
pub fn parse(file: &str, text: &str, dialect: Dialect) -> Result<Vec<Node>> {
    let parser = Parser::new_from_str(text);
    let mut reader = Reader { file: file.into(), text, dialect, parser, anchors: HashMap::new(), weight: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => documents.extend(Some(reader.node(event, span, 0)?.0).filter(|node| !node.is_null())),
        }
    }
}

struct Reader<'a> {
    file: Arc<str>,
    text: &'a str,
    dialect: Dialect,
    parser: Parser<'a, StrInput<'a>>,
    /// Each with its height and its weight.
    anchors: HashMap<usize, (Node, usize, usize)>,
    weight: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) if error.info().contains("recursion limit") => Err(self.too_deep(error.marker().line())),
            Some(Err(error)) => Err(self.refusal(error.marker().line(), format!("not valid YAML: {}", error.info()))),
            None => Ok((Event::StreamEnd, Span::default())),
        }
    }

    /// Also returns how many levels it has below it.
    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<(Node, usize)> {
        let (line, weight_before) = (span.start.line(), self.weight);
        let origin = Origin { file: self.file.clone(), line };
        self.charge(NODE_WEIGHT, depth, line)?;
        let (anchor, tag, (shape, height)) = match event {
            Event::Alias(anchor) => {
                let Some((node, height, weight)) = self.anchors.get(&anchor).cloned() else {
                    return Err(self.refusal(line, "an alias refers to the value that contains it"));
                };
                self.charge(weight, depth + height, line)?;
                return Ok((Node { origin, ..node }, height));
            }
            Event::Scalar(text, style, anchor, tag) => {
                self.charge(text.len(), depth, line)?;
                let is_bare = tag.as_deref().map_or(style == ScalarStyle::Plain, names_no_text);
                let shape = if is_bare { Shape::Bare(text.into()) } else { Shape::text(text) };
                (anchor, tag, (shape, 0))
            }
            Event::SequenceStart(anchor, tag) => (anchor, tag, self.list(depth)?),
            Event::MappingStart(anchor, tag) => (anchor, tag, self.map(depth)?),
            _ => return Err(self.refusal(line, "not valid YAML: a value is missing")),
        };
        let tag = tag.filter(|tag| !tag.is_yaml_core_schema()).map(|tag| tag.suffix.as_str().into());
        let node = Node { origin, tag, shape };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), height, self.weight - weight_before));
        }
        Ok((node, height))
    }

    fn list(&mut self, depth: usize) -> Result<(Shape, usize)> {
        let (mut items, mut height) = (Vec::new(), 0);
        loop {
            let (event, span) = self.next()?;
            if event == Event::SequenceEnd {
                return Ok((Shape::list(items), height));
            }
            let (item, below) = self.node(event, span, depth + 1)?;
            height = height.max(below + 1);
            items.push(item);
        }
    }

    fn map(&mut self, depth: usize) -> Result<(Shape, usize)> {
        let (mut entries, mut lines, mut height, mut merged) = (IndexMap::new(), HashMap::new(), 0, Vec::new());
        loop {
            let (event, span) = self.next()?;
            if event == Event::MappingEnd {
                uncover_merged(&mut entries, &merged);
                return Ok((Shape::Map(entries.into()), height));
            }
            let (key, _) = self.node(event, span, depth + 1)?;
            let name = self.key_text(&key)?;
            if let Some(first) = lines.insert(name.clone(), key.origin.line) {
                return Err(self.refusal(key.origin.line, format!("`{name}` is already set on line {first}")));
            }
            let (event, span) = self.next()?;
            let (value, below) = self.node(event, span, depth + 1)?;
            height = height.max(below + 1);
            if &*name != MERGE_KEY || key.as_text().is_some() {
                entries.insert(name.to_string(), Node { origin: key.origin, ..value });
                continue;
            }
            let sources = if value.is_list() { value.items() } else { std::slice::from_ref(&value) };
            if !sources.iter().all(Node::is_map) {
                return Err(self.refusal(key.origin.line, "`<<` takes a mapping or a list of mappings"));
            }
            for (name, value) in sources.iter().flat_map(Node::entries) {
                entries.entry(name.to_owned()).or_insert_with(|| value.clone());
            }
            merged = sources.to_vec();
        }
    }

    fn key_text(&self, key: &Node) -> Result<Arc<str>> {
        let problem = match &key.shape {
            Shape::Bare(text) if self.dialect == Dialect::Compose && !self.dialect.resolve(text).is_string() => {
                format!("Compose wants every key to be text; put quotes around `{text}`")
            }
            Shape::Bare(text) | Shape::Text(text) => return Ok(text.clone()),
            _ => "a key must be text; put quotes around a value that starts with `{` or `[`".into(),
        };
        Err(self.refusal(key.origin.line, problem))
    }

    fn charge(&mut self, weight: usize, depth: usize, line: usize) -> Result<()> {
        self.weight += weight;
        if depth > MAX_DEPTH {
            return Err(self.too_deep(line));
        }
        if self.weight > MAX_WEIGHT {
            let limit = MAX_WEIGHT >> 20;
            return Err(
                self.refusal(line, format!("the file's values and aliases expand past the limit of {limit} MiB"))
            );
        }
        Ok(())
    }

    fn too_deep(&self, line: usize) -> Error {
        self.refusal(line, format!("values are nested deeper than the limit of {MAX_DEPTH} levels"))
    }

    fn refusal(&self, line: usize, problem: impl Into<String>) -> Error {
        let error = Error::input(problem).within(format_args!("{}:{line}", self.file));
        // It cannot be seen, and the parser stumbles only on a later line.
        match self.text.lines().take(line).position(|text| text.contains('\u{a0}')) {
            Some(index) => error.help(format!("line {} has a no-break space, which is not a space to YAML", index + 1)),
            None => error,
        }
    }
}

/// Under any other tag, Compose's own included, a scalar is text.
fn names_no_text(tag: &Tag) -> bool {
    tag.is_yaml_core_schema() && ["bool", "float", "int", "null"].contains(&tag.suffix.as_str())
}

/// Compose takes a `!reset` key out before it follows `<<`, so the merged value shows, in place of any base's.
fn uncover_merged(entries: &mut IndexMap<String, Node>, merged: &[Node]) {
    let is_reset = |node: &Node| node.tag.as_deref() == Some("reset");
    for (key, value) in entries.iter_mut().filter(|(_, value)| is_reset(value)) {
        if let Some(covered) = merged.iter().find_map(|source| source.get(key)).filter(|covered| !is_reset(covered)) {
            *value = Node { tag: Some("override".into()), ..covered.clone() };
        }
    }
}
