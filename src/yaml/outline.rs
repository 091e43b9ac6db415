//! A first pass over YAML text that records positions and enforces limits without expanding aliases.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use saphyr_parser::{Event, Parser, ScalarStyle, Span};

use crate::error::Error;

const MAX_DEPTH: usize = 64;
/// With aliases expanded, counting each value as its text plus `VALUE_WEIGHT`.
const MAX_WEIGHT: usize = 32 << 20;
const VALUE_WEIGHT: usize = 64;

/// An error and its line.
type Scanned<T> = Result<T, (usize, Error)>;

#[derive(Clone, Debug, Default)]
pub struct Outline {
    root: Arc<Node>,
    /// Decimals such as `8.10`, which are versions far more often than numbers.
    versions: Vec<Span>,
}

#[derive(Debug, Default)]
struct Node {
    /// By key or list index: the line, and the value.
    children: IndexMap<String, (usize, Arc<Node>)>,
    is_list: bool,
    weight: usize,
    height: usize,
}

impl Outline {
    pub fn scan(text: &str) -> Scanned<Self> {
        let mut scanner =
            Scanner { parser: Parser::new_from_str(text), anchors: HashMap::new(), versions: Vec::new(), weight: 0 };
        let mut root = None;
        loop {
            match scanner.next()? {
                (Event::StreamEnd, _) => break,
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (event, span) if root.is_none() => root = Some(scanner.node(event, span, 0)?),
                // A trailing `---` starts a document with nothing in it.
                (Event::Scalar(text, ..), _) if text.is_empty() || text == "~" => {}
                (_, span) => return refuse(span, "a second YAML document starts here; only one is read"),
            }
        }
        Ok(Self { root: root.unwrap_or_default(), versions: scanner.versions })
    }

    pub fn line(&self, path: &[impl AsRef<str>]) -> usize {
        let (mut line, mut node) = (1, &self.root);
        for key in path {
            let Some((child_line, child)) = node.find(key.as_ref()) else { break };
            (line, node) = (*child_line, child);
        }
        line
    }

    /// `text` with quotes around each decimal that would lose its last zero as a number.
    pub fn quote_versions(&self, text: &str) -> String {
        let mut edges = self.versions.iter().flat_map(|span| [span.start.index(), span.end.index()]).peekable();
        let mut quoted = String::with_capacity(text.len());
        for (index, character) in text.chars().enumerate() {
            quoted.extend(edges.next_if_eq(&index).map(|_| '"'));
            quoted.push(character);
        }
        quoted.extend(edges.map(|_| '"'));
        quoted
    }
}

impl Node {
    fn find(&self, key: &str) -> Option<&(usize, Arc<Node>)> {
        self.children.get(key).or_else(|| match &self.children.get("<<")?.1 {
            sources if sources.is_list => sources.children.values().find_map(|(_, source)| source.find(key)),
            source => source.find(key),
        })
    }
}

struct Scanner<'a> {
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Arc<Node>>,
    versions: Vec<Span>,
    weight: usize,
}

impl<'a> Scanner<'a> {
    fn next(&mut self) -> Scanned<(Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) if error.info().contains("recursion limit") => Err((error.marker().line(), too_deep())),
            Some(Err(error)) => Err((error.marker().line(), Error::input(format!("not valid YAML: {}", error.info())))),
            None => Ok((Event::StreamEnd, Span::default())),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Scanned<Arc<Node>> {
        let weight_before = self.weight;
        let (anchor, mut node) = match event {
            Event::Alias(anchor) => {
                let Some(node) = self.anchors.get(&anchor).cloned() else {
                    return refuse(span, "an alias refers to the value that contains it");
                };
                self.charge(node.weight, depth + node.height, span)?;
                return Ok(node);
            }
            Event::Scalar(text, style, anchor, _) => {
                self.charge(VALUE_WEIGHT + text.len(), depth, span)?;
                if style == ScalarStyle::Plain && loses_a_zero(&text) {
                    self.versions.push(span);
                }
                (anchor, Node::default())
            }
            Event::SequenceStart(anchor, _) => (anchor, self.collection(true, span, depth)?),
            Event::MappingStart(anchor, _) => (anchor, self.collection(false, span, depth)?),
            _ => return refuse(span, "not valid YAML: a value is missing"),
        };
        node.weight = self.weight - weight_before;
        let node = Arc::new(node);
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn collection(&mut self, is_list: bool, span: Span, depth: usize) -> Scanned<Node> {
        self.charge(VALUE_WEIGHT, depth, span)?;
        let mut node = Node { is_list, ..Node::default() };
        loop {
            let (event, span) = self.next()?;
            let key = match &event {
                Event::SequenceEnd | Event::MappingEnd => return Ok(node),
                Event::Scalar(key, ..) if !is_list => key.to_string(),
                _ if is_list => node.children.len().to_string(),
                Event::Alias(anchor) => format!("*{anchor}"),
                _ => return refuse(span, "a key must be text; put quotes around a value that starts with `{` or `[`"),
            };
            let mut child = self.node(event, span, depth + 1)?;
            if !is_list {
                let (event, span) = self.next()?;
                child = self.node(event, span, depth + 1)?;
            }
            node.height = node.height.max(child.height + 1);
            if let Some((first, _)) = node.children.insert(key.clone(), (span.start.line(), child)) {
                return refuse(span, &format!("`{key}` is already set on line {first}"));
            }
        }
    }

    fn charge(&mut self, weight: usize, depth: usize, span: Span) -> Scanned<()> {
        self.weight += weight;
        if depth > MAX_DEPTH {
            Err((span.start.line(), too_deep()))
        } else if self.weight > MAX_WEIGHT {
            refuse(span, &format!("the file's values and aliases expand past the limit of {} MiB", MAX_WEIGHT >> 20))
        } else {
            Ok(())
        }
    }
}

fn too_deep() -> Error {
    Error::input(format!("values are nested deeper than the limit of {MAX_DEPTH} levels"))
}

fn refuse<T>(span: Span, message: &str) -> Scanned<T> {
    Err((span.start.line(), Error::input(message)))
}

fn loses_a_zero(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once('.').is_some_and(|(whole, fraction)| {
        digits(whole) && digits(fraction) && fraction.len() > 1 && fraction.ends_with('0')
    })
}
