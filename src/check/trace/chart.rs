//! Terms, leaders, commit points and rollbacks over time, small enough to keep in a run's results.

use serde::{Deserialize, Serialize};

use super::observed::{Member, Milliseconds, What};
use super::terms::Terms;

const MOST_COMMIT_POINTS: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lane {
    /// From each time on: its term, and whether it leads.
    pub terms: Vec<(Milliseconds, u32, bool)>,
    /// From each time on: the index of its commit point.
    pub commits: Vec<(Milliseconds, usize)>,
    pub rollbacks: Vec<Milliseconds>,
    pub end: Milliseconds,
}

impl Lane {
    pub fn of(member: &Member, terms: &Terms) -> Self {
        let (mut lane, mut now) = (Self { end: member.end, ..Self::default() }, (0, false));
        for event in &member.events {
            let before = now;
            match event.what {
                What::Term(term) if term > now.0 => now = (term, false),
                What::Won(term) => now = (term, true),
                What::SteppedDown | What::Started(_) => now.1 = false,
                What::Committed(at) => lane.commits.push((event.time, terms.entry(at).index)),
                What::RolledBack(_) => lane.rollbacks.push(event.time),
                _ => {}
            }
            lane.terms.extend((now != before).then_some((event.time, now.0, now.1)));
        }
        let stride = lane.commits.len().div_ceil(MOST_COMMIT_POINTS).max(1);
        lane.commits = lane.commits.chunks(stride).filter_map(|chunk| chunk.last().copied()).collect();
        lane
    }
}
