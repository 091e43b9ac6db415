//! A first pass over YAML text that records positions and enforces limits without expanding aliases.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use saphyr_parser::{Event, Parser, ScalarStyle, Span};

use crate::base::error::Error;

const MAX_DEPTH: usize = 64;
/// With aliases expanded, counting each value as its text plus `VALUE_WEIGHT`.
const MAX_WEIGHT: usize = 32 << 20;
const VALUE_WEIGHT: usize = 64;

/// An error and its line.
type Scanned<T> = Result<T, (usize, Error)>;

/// How the file's author means a value that has no quotes.
#[derive(Clone, Copy)]
pub enum Dialect {
    /// YAML 1.2, except that `8.10` is a version far more often than it is a number.
    Usual,
    /// YAML 1.1, as Python reads it: `off` is false and `1_000` is a number.
    Python,
}

impl Dialect {
    fn respelling(self, text: &str) -> Option<String> {
        let is_grouped = || {
            text.starts_with(|first: char| first.is_ascii_digit())
                && text.contains('_')
                && text.chars().all(|c| c.is_ascii_digit() || c == '_')
        };
        match (self, text) {
            (Self::Usual, _) => loses_a_zero(text).then(|| format!("\"{text}\"")),
            (Self::Python, "yes" | "Yes" | "YES" | "on" | "On" | "ON") => Some("true".into()),
            (Self::Python, "no" | "No" | "NO" | "off" | "Off" | "OFF") => Some("false".into()),
            (Self::Python, _) => is_grouped().then(|| text.replace('_', "")),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outline {
    root: Arc<Node>,
    respellings: Vec<(Span, String)>,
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
    pub fn scan(text: &str, dialect: Dialect) -> Scanned<Self> {
        let mut scanner = Scanner {
            parser: Parser::new_from_str(text),
            anchors: HashMap::new(),
            dialect,
            respellings: Vec::new(),
            weight: 0,
        };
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
        Ok(Self { root: root.unwrap_or_default(), respellings: scanner.respellings })
    }

    pub fn line(&self, path: &[impl AsRef<str>]) -> usize {
        let (mut line, mut node) = (1, &self.root);
        for key in path {
            let Some((child_line, child)) = node.find(key.as_ref()) else { break };
            (line, node) = (*child_line, child);
        }
        line
    }

    /// `text` as serde_yaml must see it to read it as it was meant.
    pub fn respell(&self, text: &str) -> String {
        let mut respellings = self.respellings.iter().peekable();
        let (mut respelt, mut resume_at) = (String::with_capacity(text.len()), 0);
        for (index, character) in text.chars().enumerate() {
            if let Some((span, spelling)) = respellings.next_if(|(span, _)| span.start.index() == index) {
                respelt.push_str(spelling);
                resume_at = span.end.index();
            }
            respelt.extend((index >= resume_at).then_some(character));
        }
        respelt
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
    dialect: Dialect,
    respellings: Vec<(Span, String)>,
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
                if style == ScalarStyle::Plain {
                    self.respellings.extend(self.dialect.respelling(&text).map(|spelling| (span, spelling)));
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
