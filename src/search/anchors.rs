//! Finds the log lines that faults happened to follow, so that a lucky time can become a trigger, and a vague
//! trigger a sharp one.

use super::LineKinds;
use crate::base::duration::Period;
use crate::record::trail::{Mark, Seen};
use crate::schedule::shrink::Anchor;
use crate::schedule::{Cue, Names, Node, Step, Trigger, mention};

/// In seconds from the line to the fault. A shorter gap is a trigger's own delay.
const GAPS: std::ops::Range<f64> = 0.05..1.0;
/// A line that came more often than this since the step before says nothing of the moment.
const MOST_REPEATS: usize = 3;

struct Line<'a> {
    kind: u64,
    seconds: f64,
    service: &'a String,
    text: &'a str,
}

/// `marks` are those of a run of `steps`.
pub fn anchors(steps: &[Step], marks: &[Mark], nodes: &[Node]) -> Vec<Anchor> {
    let mut kinds = LineKinds::default();
    kinds.pass_over(nodes);
    let (mut anchors, mut lines, mut hits) = (Vec::new(), Vec::<Line>::new(), Vec::new());
    let (mut step_began, mut lines_before_step) = (0.0, 0);
    for Mark { seconds, seen } in marks {
        let (position, services) = match seen {
            Seen::Step { position, services } => (*position, services),
            Seen::Line { service, text, .. } => {
                lines.push(Line { kind: kinds.kind_of(text), seconds: *seconds, service, text });
                continue;
            }
            _ => continue,
        };
        let recent = &lines[std::mem::replace(&mut lines_before_step, lines.len())..];
        let waited = seconds - std::mem::replace(&mut step_began, *seconds);
        let Some((fault, id)) = steps[position].fault().and_then(|fault| Some((fault, fault.id.as_ref()?))) else {
            continue;
        };
        if let Some((line, count)) = last_telling(recent, *seconds, services).filter(|_| fault.when.is_none())
            && let Some(text) =
                kinds.cue_for(line.text, lines.iter().filter(|it| it.kind != line.kind).map(|it| it.text))
        {
            let earlier = hits.iter().rfind(|(_, hit): &&(&String, &Vec<String>)| hit.contains(line.service));
            let service = Some(Names::One(earlier.map_or(line.service, |(id, _)| id).clone()));
            let at_once = Trigger {
                count,
                service,
                timeout: Some(Period::about(2.0 * waited + 2.0)),
                ..Trigger::new(Cue::Log(text))
            };
            let gap = Some(seconds - line.seconds).filter(|gap| GAPS.contains(gap));
            let delayed = gap.map(|gap| Trigger { after: Some(Period::about(gap)), ..at_once.clone() });
            let is_at_target = matches!(&services[..], [only] if only == line.service);
            anchors.extend([at_once].into_iter().chain(delayed).map(|trigger| Anchor {
                fault: id.clone(),
                trigger,
                is_at_target,
            }));
        }
        if let Some(trigger) = fault.when.as_ref().and_then(|trigger| sharpened(trigger, recent, &lines, &kinds, nodes))
        {
            anchors.push(Anchor { fault: id.clone(), trigger, is_at_target: false });
        }
        hits.push((id, services));
    }
    anchors
}

/// With the name of the peer that its line had, if the service logs the same of others too.
fn sharpened(trigger: &Trigger, recent: &[Line], all: &[Line], kinds: &LineKinds, nodes: &[Node]) -> Option<Trigger> {
    let fired = recent
        .iter()
        .rfind(|line| trigger.count == 1 && trigger.cue.log_text().is_some_and(|text| line.text.contains(text)))?;
    let mut peers = nodes.iter().filter(|node| node.name != *fired.service);
    let (name, place) = peers.find_map(|node| Some((&node.name, mention(fired.text, &node.name)?)))?;
    let is_of_another =
        |line: &Line| (line.kind, line.service) == (fired.kind, fired.service) && mention(line.text, name).is_none();
    all.iter()
        .any(is_of_another)
        .then(|| Trigger { cue: Cue::Log(kinds.cue_around(fired.text, place)), ..trigger.clone() })
}

/// One of a target's, if there is any, with how many of its kind that service had logged by then.
fn last_telling<'a>(recent: &'a [Line<'a>], now: f64, targets: &[String]) -> Option<(&'a Line<'a>, usize)> {
    let mut counts = std::collections::HashMap::new();
    recent.iter().for_each(|line| *counts.entry((line.kind, line.service)).or_insert(0) += 1);
    let counted = recent
        .iter()
        .filter(|line| now - line.seconds < GAPS.end)
        .map(|line| (line, counts[&(line.kind, line.service)]));
    counted.filter(|(_, count)| *count <= MOST_REPEATS).max_by_key(|(line, _)| targets.contains(line.service))
}
