//! What a fault may wait for.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Names;
use crate::base::duration::Period;

/// As a target, the service where a fault's trigger fired.
pub const TRIGGER: &str = "trigger";
/// As a target, every service that gets faults except that one.
pub const OTHERS: &str = "others";
/// As a target, those of the others that the trigger's line names.
pub const MENTIONED: &str = "mentioned";

/// Where `line` has `name` as a word of its own.
pub fn mention(line: &str, name: &str) -> Option<Range<usize>> {
    let is_in_a_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let mut places = line.match_indices(name).map(|(start, _)| start..start + name.len());
    places.find(|place| !line[..place.start].ends_with(is_in_a_name) && !line[place.end..].starts_with(is_in_a_name))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "WrittenTrigger", into = "WrittenTrigger")]
pub struct Trigger {
    pub cue: Cue,
    /// It fires on this occurrence, from 1.
    pub count: usize,
    pub service: Option<Names>,
    pub except: Option<Names>,
    /// From the cue to the fault.
    pub after: Option<Period>,
    pub timeout: Option<Period>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cue {
    Log(String),
    Role(String),
    Assertion(String),
}

impl Trigger {
    pub fn new(cue: Cue) -> Self {
        Self { cue, count: 1, service: None, except: None, after: None, timeout: None }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.service.iter().chain(&self.except).flat_map(Names::as_slice).map(String::as_str)
    }
}

impl Cue {
    pub fn log_text(&self) -> Option<&str> {
        if let Self::Log(text) = self { Some(text) } else { None }
    }
}

impl std::fmt::Display for Cue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Log(text) => write!(f, "logged `{text}`"),
            Self::Role(role) => write!(f, "became {role}"),
            Self::Assertion(name) => write!(f, "reached the assertion `{name}`"),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Trigger")]
pub struct WrittenTrigger {
    /// A service logs a line that holds this text.
    log: Option<String>,
    /// A service takes this role.
    role: Option<String>,
    /// A service reaches the assertion with this message. A Sometimes must also be true.
    assertion: Option<String>,
    /// The default is the first time.
    count: Option<usize>,
    /// Which services to watch. The default is all of them.
    service: Option<Names>,
    except: Option<Names>,
    /// The fault comes this long afterwards. The default is at once.
    after: Option<Period>,
    /// The fault is skipped after this long. The default is 2m.
    timeout: Option<Period>,
}

impl TryFrom<WrittenTrigger> for Trigger {
    type Error = &'static str;

    fn try_from(written: WrittenTrigger) -> Result<Self, Self::Error> {
        let WrittenTrigger { log, role, assertion, count, service, except, after, timeout } = written;
        let cue = match (log, role, assertion) {
            (Some(text), ..) if text.is_empty() || text.contains('\n') => return Err("`log` is part of one line"),
            (Some(text), None, None) => Cue::Log(text),
            (None, Some(role), None) => Cue::Role(role),
            (None, None, Some(name)) => Cue::Assertion(name),
            _ => return Err("set one of `log`, `role` and `assertion`"),
        };
        match count {
            Some(0) => Err("`count` is at least 1"),
            _ => Ok(Self { cue, count: count.unwrap_or(1), service, except, after, timeout }),
        }
    }
}

impl From<Trigger> for WrittenTrigger {
    fn from(Trigger { cue, count, service, except, after, timeout }: Trigger) -> Self {
        let scope = Self { count: (count > 1).then_some(count), service, except, after, timeout, ..Self::default() };
        match cue {
            Cue::Log(text) => Self { log: Some(text), ..scope },
            Cue::Role(role) => Self { role: Some(role), ..scope },
            Cue::Assertion(name) => Self { assertion: Some(name), ..scope },
        }
    }
}
