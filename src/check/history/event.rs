//! One line of a history.

use compact_str::CompactString;
use serde::ser::{Serialize, Serializer};

use super::syntax::Parser;
use super::{Datum, Outcome};

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub index: Option<i64>,
    pub time: Option<i64>,
    pub process: Datum,
    /// `None` for an invocation.
    pub outcome: Option<Outcome>,
    pub f: CompactString,
    pub key: Datum,
    pub value: Datum,
    pub extra: Vec<(Datum, Datum)>,
}

impl Event {
    pub(super) fn read(parser: &mut Parser) -> Result<Self, String> {
        let (mut event, mut kind) = (Self::default(), Datum::Nil);
        parser.each_entry(|name, value| match name {
            "index" => event.index = value.int(),
            "time" => event.time = value.int(),
            "process" => event.process = value,
            "type" => kind = value,
            "f" => event.f = if let Datum::Text(f) = value { f } else { value.to_string().into() },
            "key" => event.key = value,
            "value" => event.value = value,
            _ => event.extra.push((name.into(), value)),
        })?;
        event.outcome = match kind.text() {
            Some("invoke") => None,
            Some("ok") => Some(Outcome::Ok),
            Some("fail") => Some(Outcome::Fail),
            Some("info") => Some(Outcome::Info),
            _ => return Err(format!("`type` is {}, and must be invoke, ok, fail or info", kind.brief())),
        };
        Ok(event)
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = self.outcome.map_or("invoke".into(), |outcome| outcome.to_string());
        let (kind, f) = (Datum::from(kind.as_str()), Datum::Text(self.f.clone()));
        let [index, time] = [self.index, self.time].map(|number| number.map_or(Datum::Nil, Datum::Int));
        let usual = [
            ("index", &index),
            ("time", &time),
            ("process", &self.process),
            ("type", &kind),
            ("f", &f),
            ("key", &self.key),
            ("value", &self.value),
        ];
        let extra = self.extra.iter().filter_map(|(name, value)| Some((name.text()?, value)));
        serializer
            .collect_map(usual.into_iter().filter(|(name, value)| *name == "value" || !value.is_nil()).chain(extra))
    }
}
