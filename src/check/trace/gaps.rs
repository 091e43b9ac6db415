//! Tells a step that is illegal from one whose causes may be in lines that we were not given.

use super::infer::Inference;
use super::observed::{Event, Milliseconds};
use super::spec::{Action, Id};

/// How long after a break in a log its effects may show.
const REACH_OF_A_SEAM: Milliseconds = 2000;

/// What the logs lack, if that could be why `server` may not take `action`.
pub fn explain(inference: &Inference, server: Id, action: &Action, event: &Event) -> Option<String> {
    let Inference { set, terms, state, .. } = inference;
    let has_ended = |id: &Id| *id != server && set.members[*id].end < event.time;
    let ended: Vec<Id> = (0..set.members.len()).filter(has_ended).collect();
    let completes_majority = |known: &[Id]| {
        let possible: Vec<Id> = (0..set.members.len()).filter(|id| known.contains(id) || ended.contains(id)).collect();
        !state.is_majority(known) && state.is_majority(&possible)
    };
    let is_cut_short = match action {
        // No line that is missing could excuse a second winner.
        Action::BecomePrimaryByMagic { term, .. } if terms.0[*term].wins.len() > 1 => return None,
        Action::BecomePrimaryByMagic { voters, .. } => completes_majority(voters),
        Action::AdvanceCommitPoint { acknowledgers, .. } => completes_majority(acknowledgers),
        Action::LearnOlderCommitPoint { point } => !state.is_committed(*point) && !ended.is_empty(),
        _ => false,
    };
    if is_cut_short {
        let hosts: Vec<&str> = ended.iter().map(|id| set.members[*id].host.as_str()).collect();
        return Some(format!("the debug log of {} ends too early", hosts.join(" and ")));
    }
    let is_near = |(end, start): &(Milliseconds, Milliseconds)| {
        (end.min(start) - REACH_OF_A_SEAM..=end.max(start) + REACH_OF_A_SEAM).contains(&event.time)
    };
    let split = set.members.iter().find(|member| member.seams.iter().any(is_near))?;
    Some(format!("lines may be missing or repeated where the log of {} is split", split.host))
}
