//! A hunt's verdict, from those of its timelines and from what came of their failures.

use super::BuiltIn;
use super::faults::NONE_TOOK_EFFECT;
use crate::base::verdict::Verdict;
use crate::record::hunt::{Hunt, Reach, Standing, Tally};
use crate::record::{Results, Status};
use crate::schedule::Family;

/// In many runs on a busy machine, one may lose some evidence. More than this is no accident.
const MOST_UNKNOWN_PERCENT: usize = 10;
/// If a kind of fault has missed so often and never worked, its command is wrong, or the data is out of reach.
pub const FAIR_TRIES: usize = 3;
const MOST_REASONS: usize = 20;

/// Adds a timeline, or the reason why it could not be run.
pub fn count_timeline(hunt: &mut Hunt, outcome: Result<&Results, &str>) {
    hunt.timelines += 1;
    let reason = match outcome {
        Ok(results) => results.doubts.first().filter(|_| results.verdict == Verdict::Unknown).map(String::as_str),
        Err(reason) => Some(reason),
    };
    if let Some(reason) = reason {
        let has_room = hunt.unknown_timelines.len() < MOST_REASONS || hunt.unknown_timelines.contains_key(reason);
        *hunt.unknown_timelines.entry(if has_room { reason } else { "other reasons" }.into()).or_default() += 1;
    }
    let Ok(results) = outcome else { return };
    hunt.valid_timelines += usize::from(results.verdict == Verdict::Valid);
    for fault in results.timelines.iter().flat_map(|timeline| &timeline.faults) {
        let Some(kind) = fault.kind.clone() else { continue };
        let tally = hunt.faults.entry(kind).or_default();
        *if fault.services.is_empty() { &mut tally.missed } else { &mut tally.took_effect } += 1;
    }
    for property in results.properties.iter().filter(|it| ![BuiltIn::KIND, "history", "trace"].contains(&&*it.kind)) {
        let unmet = if property.kind == "Always" { Reach::Unchecked } else { Reach::Unmet };
        let reach = hunt.assertions.entry(property.name.clone()).or_insert(unmet);
        if property.status != Status::Unmet {
            *reach = Reach::Met;
        }
    }
}

/// `why_early` is why it ended before its time, or has yet to end.
pub fn judge(hunt: &mut Hunt, why_early: Option<&str>) {
    let mut doubts = Vec::from_iter(why_early.map(str::to_owned));
    let unconfirmed = hunt.findings.iter().filter(|finding| finding.status == Standing::Unconfirmed);
    doubts.extend(unconfirmed.map(|finding| format!("finding {} is unconfirmed", finding.number)));
    let unknown: usize = hunt.unknown_timelines.values().sum();
    if let Some((commonest, _)) = hunt.unknown_timelines.iter().rev().max_by_key(|(_, count)| **count)
        && 100 * unknown > MOST_UNKNOWN_PERCENT * hunt.timelines
    {
        doubts.push(format!("{unknown} of {} timelines were unknown, most often since {commonest}", hunt.timelines));
    }
    if hunt.timelines == 0 {
        doubts.push("no timeline was run to its end".into());
    } else if why_early.is_none() && hunt.count_confirmed() == 0 {
        doubts.extend(missing_evidence(hunt));
    }
    (hunt.verdict, hunt.doubts) = (Verdict::of(hunt.count_confirmed() > 0, !doubts.is_empty()), doubts);
}

fn missing_evidence(hunt: &Hunt) -> Vec<String> {
    let mut missing = Vec::new();
    if hunt.timelines < hunt.least_timelines {
        missing.push(format!("it takes {} timelines to run every command", hunt.least_timelines));
    }
    if !hunt.settings.faults.is_empty() && hunt.faults_injected() == 0 {
        missing.push(NONE_TOOK_EFFECT.into());
    }
    for (kind, Tally { missed, .. }) in hunt.kinds_without_effect() {
        let may_be_broken = matches!(kind.family(), Family::Storage | Family::Custom) && missed >= FAIR_TRIES;
        if hunt.settings.are_faults_chosen || may_be_broken {
            missing.push(format!("no {kind} took effect, in {missed} tries"));
        }
    }
    let unchecked =
        hunt.assertions.iter().filter(|(_, reach)| **reach == Reach::Unchecked && !hunt.settings.allows_unreached);
    missing.extend(unchecked.map(|(name, _)| format!("the Always assertion `{name}` was never reached")));
    missing
}
