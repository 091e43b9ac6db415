//! The three answers that any check can give.

use serde::{Deserialize, Serialize};

/// A check that could not finish, or that checked nothing, is `Unknown`. Of several, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Valid,
    Unknown,
    Invalid,
}

impl Verdict {
    /// What was found stands, whatever was left in doubt.
    pub fn of(has_failure: bool, has_doubt: bool) -> Self {
        match (has_failure, has_doubt) {
            (true, _) => Self::Invalid,
            (false, true) => Self::Unknown,
            (false, false) => Self::Valid,
        }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Valid => "valid",
            Self::Unknown => "unknown",
            Self::Invalid => "invalid",
        })
    }
}
