//! Whether a timeline's faults took effect.

use std::collections::BTreeMap;

use super::findings::Findings;
use crate::record::{Event, FaultSpan, Header, Mode, RoleChange, SkipReason};
use crate::schedule::FaultKind;

#[derive(Default)]
pub struct Faults {
    pub spans: Vec<FaultSpan>,
    begun: BTreeMap<usize, Begun>,
    /// Each with its place in `spans`.
    skipped: Vec<(usize, SkipReason)>,
}

struct Begun {
    span: usize,
    kind: FaultKind,
    is_confirmed: bool,
}

impl Faults {
    pub fn take(&mut self, seconds: f64, event: &Event, findings: &mut Findings) {
        let span = |id: &Option<String>, kind: &FaultKind, description: String, services: &[String]| FaultSpan {
            id: id.clone(),
            family: kind.family(),
            description,
            services: services.to_vec(),
            start: seconds,
            end: services.is_empty().then_some(seconds),
        };
        match event {
            Event::FaultBegan { fault, id, kind, description, services } => {
                self.begun.insert(*fault, Begun { span: self.spans.len(), kind: *kind, is_confirmed: false });
                self.spans.push(span(id, kind, description.clone(), services));
            }
            Event::FaultSkipped { id, kind, description, reason } => {
                self.skipped.push((self.spans.len(), reason.clone()));
                self.spans.push(span(id, kind, format!("{description} was skipped: {reason}"), &[]));
            }
            Event::FaultConfirmed { fault, detail } => match self.begun.get_mut(fault) {
                Some(begun) => {
                    begun.is_confirmed = true;
                    if !detail.is_empty() {
                        self.spans[begun.span].description += &format!(": {detail}");
                    }
                }
                None => findings.doubt("a fault was confirmed that never began"),
            },
            Event::FaultHealed { fault } => {
                if let Some(begun) = self.begun.get(fault) {
                    self.spans[begun.span].end = Some(seconds);
                }
            }
            _ => {}
        }
    }

    pub fn close(mut self, header: &Header, roles: &[RoleChange], findings: &mut Findings) -> Vec<FaultSpan> {
        // Chance may miss, and a written fault may not.
        let missed = |description: &str, findings: &mut Findings| match header.mode {
            Mode::Replay => findings.doubt(description),
            Mode::Test | Mode::Smoke => findings.note(description.to_owned()),
        };
        for Begun { span, kind, is_confirmed } in self.begun.into_values() {
            let span = &mut self.spans[span];
            if !is_confirmed {
                span.description += &format!(" on {} had no effect", std::mem::take(&mut span.services).join(", "));
                missed(&span.description, findings);
            } else if kind != FaultKind::Snapshot {
                findings.faults_in_effect += 1;
            }
        }
        for (span, reason) in self.skipped {
            let description = &self.spans[span].description;
            match reason {
                SkipReason::Quiet => findings.note(description.clone()),
                SkipReason::NobodyHas { role } if roles.iter().all(|change| change.role != role) => {
                    findings.doubt(format!("{description}, and the roles probe never showed one"));
                }
                _ => missed(description, findings),
            }
        }
        self.spans
    }
}
