//! Whether a timeline's faults took effect.

use std::collections::BTreeMap;

use super::findings::Findings;
use crate::record::{Event, FaultSpan, Header, Mode, RoleChange, SkipReason};
use crate::schedule::{Family, FaultKind};

pub const NONE_TOOK_EFFECT: &str = "faults were requested, and none took effect";

/// How the faults of one kind have fared in a run.
#[derive(Default)]
pub struct Tally {
    took_effect: bool,
    /// Those that missed with no other fault in their way.
    missed: Vec<String>,
}

/// One of these may miss by chance. If all do, its command is wrong, or the data is not where topo can reach it.
pub fn require_each_kind(findings: &mut Findings) {
    for (kind, Tally { took_effect, missed }) in std::mem::take(&mut findings.fault_tallies) {
        if took_effect || !matches!(kind.family(), Family::Storage | Family::Custom) {
            continue;
        }
        match &missed[..] {
            [first, _, ..] => findings.doubt(format!("no {kind} took effect in {} tries: {first}", missed.len())),
            _ => findings.warn(format!("no {kind} took effect")),
        }
    }
}

#[derive(Default)]
pub struct Faults {
    pub spans: Vec<FaultSpan>,
    begun: BTreeMap<usize, Begun>,
    /// Each with its place in `spans`, and whether it is optional.
    skipped: Vec<(usize, SkipReason, bool)>,
}

struct Begun {
    span: usize,
    kind: FaultKind,
    is_confirmed: bool,
    is_optional: bool,
    was_alone: bool,
    why_missed: Option<String>,
}

impl Faults {
    pub fn take(&mut self, seconds: f64, event: &Event, findings: &mut Findings) {
        let span = |id: &Option<String>, kind: &FaultKind, description: String, services: &[String]| FaultSpan {
            id: id.clone(),
            kind: Some(kind.clone()),
            family: kind.family(),
            description,
            services: services.to_vec(),
            start: seconds,
            end: services.is_empty().then_some(seconds),
        };
        match event {
            Event::FaultBegan { fault, id, kind, description, services, is_optional } => {
                let (place, is_optional) = (self.spans.len(), *is_optional);
                let was_alone = self.spans.iter().rev().all(|other| other.end.is_some());
                let begun = Begun {
                    span: place,
                    kind: kind.clone(),
                    is_confirmed: false,
                    is_optional,
                    was_alone,
                    why_missed: None,
                };
                self.begun.insert(*fault, begun);
                self.spans.push(span(id, kind, description.clone(), services));
            }
            Event::FaultSkipped { id, kind, description, reason, is_optional } => {
                self.skipped.push((self.spans.len(), reason.clone(), *is_optional));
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
            Event::FaultMissed { fault, why } => {
                if let Some(begun) = self.begun.get_mut(fault) {
                    begun.why_missed = Some(why.clone());
                }
            }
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
        let missed = |description: &str, is_optional: bool, findings: &mut Findings| match header.mode {
            Mode::Replay if !is_optional => findings.doubt(description),
            _ => findings.note(description.to_owned()),
        };
        for Begun { span, kind, is_confirmed, is_optional, was_alone, why_missed } in self.begun.into_values() {
            let span = &mut self.spans[span];
            findings.faults_in_effect += usize::from(is_confirmed && kind != FaultKind::Snapshot);
            let tally = findings.fault_tallies.entry(kind).or_default();
            tally.took_effect |= is_confirmed;
            if !is_confirmed {
                let (services, why) = (std::mem::take(&mut span.services), why_missed.map(|why| format!(": {why}")));
                span.description += &format!(" on {} had no effect{}", services.join(", "), why.unwrap_or_default());
                tally.missed.extend(was_alone.then(|| span.description.clone()));
                missed(&span.description, is_optional, findings);
            }
        }
        for (span, reason, is_optional) in self.skipped {
            let description = &self.spans[span].description;
            match reason {
                SkipReason::Quiet => findings.note(description.clone()),
                SkipReason::NobodyHas { role } if roles.iter().all(|change| change.role != role) => {
                    findings.doubt(format!("{description}, and the roles probe never showed one"));
                }
                _ => missed(description, is_optional, findings),
            }
        }
        self.spans
    }
}
