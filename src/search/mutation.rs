//! New episodes from those that reached something new.

use std::collections::VecDeque;

use super::moves::{Moves, hits_several};
use crate::base::duration::Period;
use crate::schedule::{Fault, FaultKind, Step, edit};

/// Of two episodes that are joined.
const MOST_JOINED_FAULTS: usize = 4;

/// A written timeline's faults as an episode. `wait` is how many seconds stand in for each step that waits for something.
pub(super) fn faults_of(steps: &[Step], wait: f64) -> Option<Vec<Step>> {
    let plain = |step: &Step| match step {
        Step::Inject(fault) => Some(Step::Inject(Fault { is_optional: true, ..(**fault).clone() }.into())),
        Step::Start(name) if name.contains('/') => None,
        Step::Heal(_) | Step::Start(_) => Some(step.clone()),
        Step::Wait(_) => Some(Step::wait(step.length().map_or(wait, |length| length.as_secs_f64()))),
        _ => None,
    };
    let first = steps.iter().position(|step| step.fault().is_some())?;
    let steps: Vec<Step> = steps[first..].iter().filter_map(plain).chain([Step::heal_all()]).collect();
    Some(edit::renumber(&steps, 0))
}

/// The later ones are likelier, since the plain ones came first.
pub(super) fn mutate(kept: &VecDeque<Vec<Step>>, moves: &mut Moves) -> Vec<Step> {
    let mut pick = || without_rest(&kept[moves.random.usize(..kept.len()).max(moves.random.usize(..kept.len()))]);
    let (mut steps, other) = (pick().to_vec(), pick());
    let faults = edit::count_faults(&steps);
    if moves.random.usize(..3) == 0 && faults + edit::count_faults(other) <= MOST_JOINED_FAULTS {
        steps.push(Step::wait(moves.between(0.0, 0.5) * moves.pace));
        steps.extend(edit::renumber(other, faults));
        return steps;
    }
    for _ in 0..moves.random.usize(1..=2) {
        let can_change = |at: &usize| steps[*at].length().is_some() || steps[*at].fault().is_some();
        let Some(at) = moves.random.choice(Vec::from_iter((0..steps.len()).filter(can_change))) else { break };
        match (steps[at].length(), steps[at].fault_mut()) {
            (Some(length), _) => {
                let factor = 3.0_f64.powf(moves.between(-1.0, 1.0));
                steps[at] = Step::wait((length.as_secs_f64() * factor).min(8.0 * moves.pace));
            }
            (_, Some(fault)) => change(fault, moves),
            _ => {}
        }
    }
    steps
}

fn without_rest(steps: &[Step]) -> &[Step] {
    &steps[..steps.iter().rposition(|step| step.length().is_none()).map_or(0, |last| last + 1)]
}

fn change(fault: &mut Fault, moves: &mut Moves) {
    let Some(other) = moves.any_fault() else { return };
    // Not every kind suits every target.
    let is_ordinary = |fault: &Fault| !hits_several(fault) && !matches!(fault.kind(), FaultKind::Custom(_));
    let can_swap_kind = is_ordinary(fault)
        && is_ordinary(&other)
        && moves.terrain.nodes.iter().all(|node| node.can_take(&other.kind()));
    let is_widened = hits_several(&other) && !hits_several(fault);
    match (&mut fault.when, moves.random.usize(..3)) {
        (Some(trigger), 0) => trigger.after = Some(Period::about(moves.between(0.02, 0.4))),
        (_, 1) if can_swap_kind => (fault.effect, fault.clients) = (other.effect, other.clients),
        // A later fault may be a partition of the same services.
        _ if is_widened => {}
        _ => *fault = Fault { id: fault.id.take(), when: fault.when.take(), ..other },
    }
}
