//! Named places in a program's code, at which a schedule can hold it.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::yaml::Document;

/// A point with no settings is one at which the program itself runs `$TOPO_HOOK NAME`.
pub type Points = IndexMap<String, Option<JvmPoint>>;

/// Where Byteman puts the point. The expressions are Byteman's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JvmPoint {
    class: String,
    method: String,
    /// Such as EXIT or `INVOKE write`. The default is ENTRY.
    at: Option<String>,
    /// A condition.
    #[serde(rename = "if")]
    condition: Option<String>,
    /// Makes it many points, each named NAME/KEY.
    key: Option<String>,
    /// What a `fail` step does there, such as `throw new java.io.IOException()`.
    failure: Option<String>,
    /// What to do once a held thread goes on, for a point with no `failure`.
    after: Option<String>,
}

impl JvmPoint {
    pub fn has_keys(&self) -> bool {
        self.key.is_some()
    }

    pub fn can_fail(&self) -> bool {
        self.failure.is_some()
    }
}

/// Whether `text` can be a point's name, or its key.
pub fn is_point_word(text: &str) -> bool {
    (1..=100).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// `points` stand at `place` in `document`.
pub fn check(points: &Points, document: &Document, place: &[&str]) -> Result<()> {
    for (name, point) in points {
        let place = [place, &[name]].concat();
        if !is_point_word(name) {
            return Err(document.error(&place, "a point's name is up to 100 letters, digits, `_` and `-`"));
        }
        if point.as_ref().is_some_and(|point| point.failure.is_some() && point.after.is_some()) {
            return Err(document.error(&place, "set `failure` or `after`, not both"));
        }
    }
    Ok(())
}
