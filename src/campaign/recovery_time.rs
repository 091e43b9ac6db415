//! How long a system takes to get over a fault, as its runs have shown. It sets the pace of the next ones.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::files::Stored;
use crate::check::history::activity::Activity;
use crate::plan::Plan;
use crate::record::{FaultSpan, Results, Timeline};
use crate::schedule::{FaultKind, Pace};

const SHORTEST_SECONDS: f64 = 2.0;
const LONGEST_SECONDS: f64 = 20.0;
const RUNS_REMEMBERED: usize = 5;
/// The stored time stands until it is off by this factor, so that a seed keeps its schedule.
const TOLERANCE: f64 = 1.4;

#[derive(Default, Serialize, Deserialize)]
pub struct RecoveryTime {
    /// `None` until a run has shown one.
    seconds: Option<u64>,
    /// What each of the latest runs showed.
    measured: Vec<f64>,
}

impl Stored for RecoveryTime {
    const VERSION: u64 = 1;
}

impl RecoveryTime {
    fn path(working_folder: &Path, plan: &Plan) -> PathBuf {
        working_folder.join(format!(".topo/recovery/{}.json", plan.name))
    }

    pub fn of(plan: &Plan, working_folder: &Path) -> Result<Self> {
        let loaded = Self::load(&Self::path(working_folder, plan));
        Ok(loaded.map_err(|error| error.help("delete it, and the next run measures again"))?.unwrap_or_default())
    }

    pub fn get(&self) -> Option<Duration> {
        self.seconds.map(|seconds| Duration::from_secs(seconds.clamp(SHORTEST_SECONDS as u64, LONGEST_SECONDS as u64)))
    }

    pub fn learn(results: &Results, plan: &Plan, working_folder: &Path) -> Result<()> {
        let Some(seconds) = measure(results, plan) else { return Ok(()) };
        let mut stored = Self::of(plan, working_folder)?;
        stored.add(seconds);
        stored.save(&Self::path(working_folder, plan))
    }

    fn add(&mut self, seconds: f64) {
        self.measured.push((seconds * 10.0).round() / 10.0);
        self.measured.drain(..self.measured.len().saturating_sub(RUNS_REMEMBERED));
        let typical = percentile(self.measured.clone(), 50).unwrap_or(seconds).clamp(SHORTEST_SECONDS, LONGEST_SECONDS);
        let is_off = |stored: u64| (stored as f64 / typical).max(typical / stored as f64) > TOLERANCE;
        if self.seconds.is_none_or(is_off) {
            self.seconds = Some(typical.ceil() as u64);
        }
    }
}

/// The longest of three: to replace a leader, to serve clients again, and to pass the recovery check.
/// `None` if the run did nothing that would show it.
fn measure(results: &Results, plan: &Plan) -> Option<f64> {
    let (timelines, pace) = (&results.timelines, results.pace?);
    let leader = plan.probes.leader().filter(|_| plan.services.iter().filter(|service| service.faults).count() > 1);
    let failovers = leader.map(|role| timelines.iter().flat_map(|timeline| failovers(timeline, role, plan, pace)));
    let failover = match failovers {
        Some(failovers) => Some(percentile(failovers.collect(), 90)?),
        None if timelines.iter().flat_map(|timeline| &timeline.faults).any(silences) => None,
        None => return None,
    };
    let outages = results.histories.iter().flat_map(|history| outages(&timelines[history.timeline], &history.activity));
    let checks = timelines.iter().filter_map(|timeline| timeline.recovery_seconds);
    [failover, percentile(outages.collect(), 90), percentile(checks.collect(), 90)]
        .into_iter()
        .flatten()
        .reduce(f64::max)
}

fn silences(fault: &FaultSpan) -> bool {
    !fault.services.is_empty() && fault.kind.as_ref().is_some_and(FaultKind::silences)
}

/// For each fault that silenced a leader alone, how long another took to lead. If none did in spite of
/// ample time, the fault's length is the least that it takes.
fn failovers(timeline: &Timeline, role: &str, plan: &Plan, pace: Pace) -> Vec<f64> {
    let set_of = |name: &str| plan.service(name).and_then(|service| service.replica_set.as_ref());
    let failover = |fault: &FaultSpan| {
        let ([leader], end) = (&fault.services[..], fault.end?) else { return None };
        let before =
            timeline.roles.iter().rfind(|change| change.service == *leader && change.seconds <= fault.start)?;
        let successor = timeline.roles.iter().find(|change| {
            let is_peer = change.service != *leader && set_of(&change.service) == set_of(leader);
            is_peer && change.role == role && (fault.start..end).contains(&change.seconds)
        });
        let was_ample = end - fault.start > 1.3 * pace.recovery_time.0.as_secs_f64();
        let until = successor.map(|change| change.seconds).or(was_ample.then_some(end))?;
        (before.role == role).then_some(until - fault.start)
    };
    timeline.faults.iter().filter(|fault| silences(fault)).filter_map(failover).collect()
}

/// From each moment that the last such fault was healed until an operation succeeded.
fn outages(timeline: &Timeline, activity: &Activity) -> Vec<f64> {
    let faults = || timeline.faults.iter().filter(|fault| silences(fault));
    let is_calm = |time: &f64| faults().all(|fault| fault.start > *time || fault.end <= Some(*time));
    let width = (activity.end - activity.start) / activity.slices.len() as f64;
    let outage = |healed: f64| {
        let slices = (0..).map(|number| activity.start + f64::from(number) * width).zip(&activity.slices);
        let (resumed, _) = slices.skip_while(|(start, _)| start + width <= healed).find(|(_, slice)| slice.ok > 0)?;
        Some((resumed - healed).max(0.0))
    };
    faults().filter_map(|fault| fault.end).filter(is_calm).filter_map(outage).collect()
}

fn percentile(mut values: Vec<f64>, percent: usize) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() * percent / 100).copied()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::yaml::Document;

    fn timeline(faults: &[(&str, &str, f64, f64)], leaders: &[(&str, f64)]) -> Timeline {
        let fault = |(kind, node, start, end): &(&str, &str, f64, f64)| json!({"kind": kind, "family": "node", "description": "", "services": [node], "start": start, "end": end});
        let role = |(node, seconds): &(&str, f64)| json!({"service": node, "role": "leader", "seconds": seconds});
        let (faults, roles) = (Vec::from_iter(faults.iter().map(fault)), Vec::from_iter(leaders.iter().map(role)));
        serde_json::from_value(
            json!({"name": "", "start": 0, "end": 0, "faults": faults, "roles": roles, "commands": []}),
        )
        .unwrap()
    }

    #[test]
    fn only_a_fault_that_silenced_the_leader_for_long_enough_shows_a_failover() {
        let plan = Plan::new("t".into(), Vec::new(), Document::parse("t".to_owned(), String::new()).unwrap());
        let faults = [
            ("throttle", "a", 1.0, 30.0),
            ("kill", "c", 2.0, 30.0),
            ("pause", "a", 3.0, 4.0),
            ("kill", "a", 5.0, 30.0),
            ("partition", "b", 40.0, 65.0),
        ];
        let seen = timeline(&faults, &[("a", 0.0), ("b", 12.0)]);
        assert_eq!(failovers(&seen, "leader", &plan, Pace::default()), [7.0, 25.0]);
    }

    #[test]
    fn an_outage_counts_from_the_healing_of_the_last_fault() {
        let slices = [1, 0, 0, 0, 0, 0, 0, 1, 1, 1].map(|ok| json!({"ok": ok, "fail": 1, "info": 0}));
        let activity = serde_json::from_value(json!({"start": 0, "end": 10, "slices": slices, "faults": []})).unwrap();
        let seen = timeline(&[("kill", "a", 1.0, 3.0), ("pause", "b", 2.0, 4.5), ("kill", "a", 8.0, 8.5)], &[]);
        assert_eq!(outages(&seen, &activity), [2.5, 0.0]);
    }

    #[test]
    fn the_stored_time_follows_a_change_and_not_noise() {
        let mut stored = RecoveryTime::default();
        let mut after = |seconds| {
            stored.add(seconds);
            stored.get().unwrap().as_secs()
        };
        assert_eq!([10.4, 12.0, 9.0, 30.0, 0.5, 0.5, 0.5].map(&mut after), [11, 11, 11, 11, 11, 11, 2]);
    }
}
