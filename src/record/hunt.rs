//! `hunt.json`: what a hunt was asked, how far it has got, and what it has found.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Counterexample;
use crate::base::duration::Period;
use crate::base::files::{Stored, shown};
use crate::base::verdict::Verdict;
use crate::build::ImageSummary;
use crate::schedule::{Environment, FaultKind, Schedule};

/// All times are seconds of hunting, which leaves out the time for which it was stopped.
#[derive(Serialize, Deserialize)]
pub struct Hunt {
    pub verdict: Verdict,
    /// Why it proves less than it was meant to.
    pub doubts: Vec<String>,
    /// How many were run in search of failures, and how many of those were valid.
    pub timelines: usize,
    pub valid_timelines: usize,
    /// How many it takes to run every command.
    pub least_timelines: usize,
    /// Why timelines were `unknown`, each with how many.
    pub unknown_timelines: IndexMap<String, usize>,
    pub faults: BTreeMap<FaultKind, Tally>,
    pub findings: Vec<Finding>,
    pub seconds: f64,
    pub budget: Period,
    pub topology: String,
    pub images: Vec<ImageSummary>,
    pub started_at: String,
    pub settings: Settings,
    /// At each time, how many had been seen.
    pub states: Vec<(f64, usize)>,
    pub assertions: BTreeMap<String, Reach>,
    /// Its folder.
    pub record: PathBuf,
}

impl Stored for Hunt {
    const VERSION: u64 = 1;
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub took_effect: usize,
    /// Those that were skipped, or had no effect.
    pub missed: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// In some timeline.
    Met,
    Unmet,
    /// An `Always` that was never evaluated.
    Unchecked,
}

/// What stays the same when it is resumed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub strategy: Strategy,
    pub seed: u64,
    pub faults: Vec<FaultKind>,
    /// Whether those were named, and are not the default.
    pub are_faults_chosen: bool,
    /// None means all.
    pub templates: Vec<String>,
    pub parallel: usize,
    pub environment: Environment,
    pub trace: bool,
    pub allows_unreached: bool,
    pub timeouts: Timeouts,
    /// The search ends once so many are confirmed.
    pub most_findings: Option<usize>,
    pub effort: Effort,
    /// The schedule that it started from.
    pub from: Option<Schedule>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timeouts {
    pub setup: Period,
    pub command: Period,
    pub recovery: Period,
}

/// For shrinking one failure.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Effort {
    /// Without the replays.
    pub most_runs: usize,
    pub replays: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Aim faults at the states that earlier faults brought about
    Guided,
    /// The same faults at the same pace, at random times
    Random,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Finding {
    pub property: String,
    /// When it first failed.
    pub seconds: f64,
    /// A file in the record of a run that failed.
    pub schedule: PathBuf,
    /// Of that schedule, and how many of them failed.
    pub replays: usize,
    pub reproduced: usize,
    pub status: Standing,
    /// From 1. It names the finding's folders.
    pub number: usize,
    /// How many of the search's timelines failed in this way, and how many of those were followed up.
    pub timelines: usize,
    pub looks: usize,
    /// Each way in which that run failed, without what varies. The first came first.
    pub symptoms: Vec<String>,
    /// The other properties that failed in it.
    pub also_failed: Vec<String>,
    pub faults: usize,
    /// The schedule's faults, in words.
    pub steps: Vec<String>,
    /// In that run, whose own times these are.
    pub failure: Option<Counterexample>,
    pub moments: Vec<Moment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It has not come back in a replay.
    #[default]
    Unconfirmed,
    Confirmed,
    Shrunk,
}

/// A fault, and what its target logged around it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Moment {
    pub seconds: f64,
    pub fault: String,
    pub services: Vec<String>,
    pub logs: String,
}

impl Hunt {
    /// Its paths are as seen from where topo runs, and the folder may have been moved.
    pub fn relocate(&mut self, folder: &Path) {
        let old = std::mem::replace(&mut self.record, shown(folder).into());
        for Finding { schedule, .. } in &mut self.findings {
            *schedule = self.record.join(schedule.strip_prefix(&old).unwrap_or(schedule));
        }
    }

    pub fn unreached(&self) -> Vec<&String> {
        self.assertions.iter().filter(|(_, reach)| **reach != Reach::Met).map(|(name, _)| name).collect()
    }

    pub fn faults_injected(&self) -> usize {
        self.faults.values().map(|tally| tally.took_effect).sum()
    }

    /// The kinds of fault that it was to use, and of which none has taken effect.
    pub fn kinds_without_effect(&self) -> impl Iterator<Item = (&FaultKind, Tally)> {
        let tallies =
            self.settings.faults.iter().map(|kind| (kind, self.faults.get(kind).copied().unwrap_or_default()));
        // A snapshot comes only as part of a restore.
        tallies.filter(|(kind, tally)| tally.took_effect == 0 && **kind != FaultKind::Snapshot)
    }

    pub fn state_count(&self) -> usize {
        self.states.last().map_or(0, |(_, count)| *count)
    }

    pub fn count_confirmed(&self) -> usize {
        self.findings.iter().filter(|finding| finding.status > Standing::Unconfirmed).count()
    }
}
