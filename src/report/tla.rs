//! A trace as a TLA+ module and its TLC configuration.

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::json::entries;
use crate::base::template::Renderer;
use crate::base::tree::{Entry, Tree};
use crate::check::trace::{Trace, Transition};

pub const MODULE: &str = "RaftMongoTrace";
pub const TEMPLATE: &str = "RaftMongoTrace.tla.tera";
const CONFIGURATION: &str = "INIT Init\nNEXT Next\nINVARIANTS\n  NoTwoPrimariesInSameTerm\n  NeverRollbackCommitted\n  \
                             NeverRollbackBeforeCommitPoint\n  NewLeaderHoldsCommitted\n";

pub fn render(trace: &Trace, template: &str) -> Result<Tree> {
    let line = |(number, Transition { server, action, file, line }): (usize, &Transition)| {
        let mut parts: Vec<String> = entries(&json!(action)).map(|(_, part)| expression(part)).collect();
        parts.insert(1, server.to_string());
        let comma = if number + 1 < trace.steps.len() { "," } else { "" };
        format!("    <<{}>>{comma} \\* {}: {}:{line}\n", parts.join(", "), number + 1, comment(file))
    };
    let module = Renderer::default()
        .set("members", &Vec::from_iter(trace.finding.members.iter().map(|host| comment(host))))
        .set("steps", &trace.steps.iter().enumerate().map(line).collect::<String>())
        .render(TEMPLATE, template)?;
    Ok(Tree::from_iter([
        (format!("{MODULE}.tla"), Entry::text(module)),
        (format!("{MODULE}.cfg"), Entry::text(CONFIGURATION)),
    ]))
}

/// A list is a set of servers, and a map is an entry.
fn expression(value: &Value) -> String {
    match value {
        Value::Array(servers) => format!("{{{}}}", servers.iter().map(expression).collect::<Vec<_>>().join(", ")),
        Value::Object(entry) => format!("<<{}, {}>>", entry["term"], entry["index"]),
        other => other.to_string(),
    }
}

fn comment(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !" ./:_-".contains(c), "?")
}
