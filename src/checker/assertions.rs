//! Verdicts as assertions, in the form that Antithesis reads from `sdk.jsonl`.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use crate::base::verdict::Verdict;
use crate::check::places::CONCLUSIVE;

/// One history, or one replica set's trace.
pub struct Checked {
    pub name: String,
    pub verdict: Verdict,
    pub summary: String,
    pub witness: String,
    pub doubts: Vec<String>,
}

impl Checked {
    pub fn unknown(name: &str, why: impl ToString) -> Self {
        let (summary, witness) = Default::default();
        Self { name: name.into(), verdict: Verdict::Unknown, summary, witness, doubts: vec![why.to_string()] }
    }
}

pub struct Subject(&'static str);

impl Subject {
    pub const HISTORY: Self = Self("history");
    pub const TRACE: Self = Self("trace");

    fn is_valid(&self) -> String {
        format!("the {} is valid", self.0)
    }

    fn was_conclusive(&self) -> String {
        format!("the {}{CONCLUSIVE}", self.0)
    }

    pub fn declare(&self) -> io::Result<()> {
        emit("Always", &self.is_valid(), None)?;
        emit("Sometimes", &self.was_conclusive(), None)
    }

    /// A check in mid-run is expected to be inconclusive, so only the closing one says that.
    pub fn assert(&self, all: &[Checked], is_closing: bool) -> io::Result<()> {
        if all.is_empty() && is_closing {
            println!("unknown: there is no {}", self.0);
            emit("Sometimes", &self.was_conclusive(), Some((false, &json!({"doubts": ["nothing was recorded"]}))))?;
        }
        for Checked { name, verdict, summary, witness, doubts } in all {
            let remarks: Vec<&str> =
                [summary].into_iter().chain(doubts).map(String::as_str).filter(|it| !it.is_empty()).collect();
            println!("{witness}{verdict}: {name}; {}", remarks.join("; "));
            let details =
                json!({self.0: name, "verdict": verdict, "summary": summary, "witness": witness, "doubts": doubts});
            emit("Always", &self.is_valid(), Some((*verdict != Verdict::Invalid, &details)))?;
            // With its name too, or one that is conclusive would hide another that never is.
            let is_conclusive = *verdict != Verdict::Unknown;
            for message in [self.was_conclusive(), format!("{}: {name}", self.was_conclusive())] {
                emit("Sometimes", &message, (is_conclusive || is_closing).then_some((is_conclusive, &details)))?;
            }
        }
        Ok(())
    }
}

/// Without a condition and its details, this only declares the assertion.
fn emit(kind: &str, message: &str, outcome: Option<(bool, &Value)>) -> io::Result<()> {
    let Some(folder) = std::env::var_os("ANTITHESIS_OUTPUT_DIR") else { return Ok(()) };
    let assertion = json!({"antithesis_assert": {
        "assert_type": kind.to_lowercase(),
        "display_type": kind,
        "must_hit": true,
        "message": message,
        "id": message,
        "location": {"class": "", "function": "", "file": "", "begin_line": 0, "begin_column": 0},
        "hit": outcome.is_some(),
        "condition": outcome.is_some_and(|(condition, _)| condition),
        "details": outcome.map(|(_, details)| details),
    }});
    let mut file = std::fs::File::options().append(true).create(true).open(Path::new(&folder).join("sdk.jsonl"))?;
    file.write_all(format!("{assertion}\n").as_bytes())
}
