//! Server options and set-parameters, and the command line that they become.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::base::error::{Error, Result};
use crate::base::yaml::{Document, or_default};

/// These follow from the topology, or would hide the server from its container.
const RESERVED: [&str; 13] = [
    "bind_ip",
    "bind_ip_all",
    "configdb",
    "configsvr",
    "dbpath",
    "fork",
    "logappend",
    "logpath",
    "port",
    "replSet",
    "setParameter",
    "shardsvr",
    "syslog",
];

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Flags {
    /// Command-line options without the dashes. `true` is a bare flag and `false` leaves it out.
    #[serde(deserialize_with = "or_default")]
    pub options: Map<String, Value>,
    /// Values for --setParameter. A mapping is passed as a document.
    #[serde(deserialize_with = "or_default")]
    pub set_parameters: Map<String, Value>,
}

impl Flags {
    pub fn option(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.options.insert(name.to_owned(), value.into());
        self
    }

    pub fn parameter(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.set_parameters.insert(name.to_owned(), value.into());
        self
    }

    /// `self` with each of `other`'s keys replacing its own.
    pub fn overlaid(mut self, other: &Self) -> Self {
        self.options.extend(other.options.clone());
        self.set_parameters.extend(other.set_parameters.clone());
        self
    }

    /// Checks the flags written under `mongodb.ROLE`.
    pub fn validate(&self, role: &str, document: &Document) -> Result<()> {
        for (key, flags) in [("options", &self.options), ("set_parameters", &self.set_parameters)] {
            for (name, value) in flags {
                let locate = |error| document.locate(&["mongodb", role, key, name], error);
                check_flag(name, value).map_err(locate)?;
                if key == "options" && RESERVED.contains(&name.as_str()) {
                    return Err(locate(Error::input("topo decides this option")));
                }
            }
        }
        Ok(())
    }

    pub fn arguments(&self) -> Vec<String> {
        let options = self.options.iter().filter_map(|(name, value)| match value {
            Value::Bool(false) => None,
            Value::Bool(true) => Some(format!("--{name}")),
            _ if value == "" => Some(format!("--{name}")),
            _ => Some(format!("--{name}={}", text(value))),
        });
        let parameters =
            self.set_parameters.iter().map(|(name, value)| format!("--setParameter={name}={}", text(value)));
        options.chain(parameters).collect()
    }
}

pub fn check_flag(name: &str, value: &Value) -> Result<()> {
    let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if !is_name {
        Err(Error::input("expected a name of letters, digits, `_`, `.` and `-`, without leading dashes"))
    } else if value.is_null() {
        Err(Error::input("this needs a value").help("write `true` for an option that takes none"))
    } else if text(value).contains('\0') {
        Err(Error::input("a value cannot hold a NUL character"))
    } else {
        Ok(())
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
