//! What a replica set's logs come to.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::infer::Inference;
use super::log::Entry;
use super::observed::{Event, Milliseconds};
use super::spec::{Action, Id, Server};
use crate::base::verdict::Verdict;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Finding {
    pub replica_set: String,
    pub members: Vec<String>,
    pub steps: usize,
    /// How often each was taken.
    pub actions: BTreeMap<String, usize>,
    pub rollbacks: usize,
    /// The first of each invariant, and the guard that ended the check, in the order of their steps.
    pub violations: Vec<Violation>,
    pub doubts: Vec<String>,
}

pub struct Transition {
    pub server: Id,
    pub action: Action,
    /// The line that it explains.
    pub file: Arc<str>,
    pub line: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Violation {
    /// From 1.
    pub step: usize,
    pub server: String,
    pub action: String,
    /// `guard` or `invariant`.
    pub kind: String,
    pub failed: String,
    /// The member for which it failed.
    pub offender: String,
    pub file: String,
    pub line: usize,
    pub time: Milliseconds,
    /// Each member's state.
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl Action {
    pub fn name(&self) -> String {
        format!("{self:?}").split(' ').next().unwrap_or_default().to_owned()
    }
}

impl Violation {
    /// For the step that `inference` has just taken.
    pub fn new(
        inference: &Inference,
        (kind, failed, offender): (&str, &str, Id),
        event: &Event,
        before: &[Server],
    ) -> Self {
        let Inference { set, terms, steps, state, .. } = inference;
        let host = |id: &Id| set.members[*id].host.clone();
        let hosts = |ids: &[Id]| ids.iter().map(host).collect::<Vec<_>>().join(", ");
        let entry =
            |entry: Entry| terms.op_time(entry).map_or("nothing".into(), |at| format!("entry {} ({at})", entry.index));
        let server = |server: &Server| {
            let (role, term) =
                (if server.is_leader { "leader" } else { "follower" }, terms.0[server.current_term].number);
            format!(
                "{role} in term {term}, log up to {}, committed up to {}",
                entry(server.log.last()),
                entry(server.commit_point)
            )
        };
        let step = &steps[steps.len() - 1];
        let details = match &step.action {
            Action::BecomePrimaryByMagic { voters, term } => {
                format!(" in term {}, by the votes of {}", terms.0[*term].number, hosts(voters))
            }
            Action::AdvanceCommitPoint { acknowledgers, point } => {
                format!(" to {}, held by {}", entry(*point), hosts(acknowledgers))
            }
            Action::LearnOlderCommitPoint { point } => format!(" of {}", entry(*point)),
            _ => String::new(),
        };
        Self {
            step: steps.len(),
            server: host(&step.server),
            action: step.action.name() + &details,
            kind: kind.into(),
            failed: failed.into(),
            offender: host(&offender),
            file: event.file.to_string(),
            line: event.line,
            time: event.time,
            before: before.iter().map(server).collect(),
            after: state.servers.iter().map(server).collect(),
        }
    }
}

impl Finding {
    pub fn verdict(&self) -> Verdict {
        Verdict::of(!self.violations.is_empty(), !self.doubts.is_empty())
    }

    pub fn summary(&self) -> String {
        let elections = self.actions.get("BecomePrimaryByMagic").copied().unwrap_or(0);
        format!(
            "members {}, steps {}, elections {elections}, rollbacks {}",
            self.members.len(),
            self.steps,
            self.rollbacks
        )
    }

    /// Every violation, in words.
    pub fn explain(&self) -> String {
        let explain =
            |Violation { step, server, action, kind, failed, offender, file, line, before, after, .. }: &Violation| {
                let states = self.members.iter().zip(before.iter().zip(after)).map(|(host, (before, after))| {
                    format!(
                        "  {host}\n    before: {before}\n    after:  {}\n",
                        if before == after { "the same" } else { after }
                    )
                });
                let what = if kind == "guard" {
                    format!("Its guard is false: {failed}")
                } else {
                    format!("{failed} is false, for {offender}")
                };
                format!(
                    "Transition {step}, at {file}:{line}: {server} took {action}\n{what}\n{}",
                    states.collect::<String>()
                )
            };
        self.violations.iter().map(explain).collect()
    }
}
