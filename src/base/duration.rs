//! A length of time as people write it, such as `90s` or `1h 30m`, in flags and in files.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::yaml::Scalar;

const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "Scalar", into = "String")]
pub struct Period(pub Duration);

impl Period {
    /// To the nearest hundredth of a second, so that it reads well.
    pub fn about(seconds: f64) -> Self {
        Self(Duration::from_millis((seconds * 100.0).round() as u64 * 10))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text) {
            Ok(duration) if duration <= LONGEST => Ok(Self(duration)),
            _ => Err(format!("`{text}` is not a time of up to a year with its unit, such as 90s, 30m or 2h")),
        }
    }
}

impl TryFrom<Scalar> for Period {
    type Error = String;

    fn try_from(scalar: Scalar) -> Result<Self, String> {
        scalar.0.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "examples": ["30m", "2h"]})
    }
}
