//! What has happened in one episode.

use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::signs::Signs;
use super::{Purpose, Terrain};
use crate::record::trail::{Mark, Seen};
use crate::schedule::{Step, mention};

/// A sign that a service shows more often than this after one step, and faster, is its chatter.
const MOST_REPEATS: u32 = 8;
const MOST_REPEATS_A_SECOND: f64 = 5.0;

pub(super) struct Episode {
    pub purpose: Purpose,
    /// Its first step's place in the timeline.
    pub start: usize,
    /// Like all times here, in seconds since the run began.
    pub began: f64,
    pub actions: Vec<Action>,
    /// In the order of their times.
    pub sightings: Vec<Sighting>,
    /// Where each service's signs since the last action are in `sightings`.
    recent: FxHashMap<(String, u64), usize>,
    /// When the system last did something out of its routine.
    pub last_stir: f64,
    /// Whether a service showed a sign that was never seen before.
    pub has_news: bool,
    /// The place in the timeline of its first fault that was skipped.
    pub missed: Option<usize>,
    /// How long after its first fault another service took the leader's role.
    pub failover: Option<f64>,
}

/// A step that injected a fault, or healed some.
pub(super) struct Action {
    pub position: usize,
    pub seconds: f64,
    /// Those that a fault hit.
    pub services: Vec<String>,
}

/// The first time that a service showed a sign after an action.
pub(super) struct Sighting {
    pub sign: u64,
    pub service: String,
    pub seconds: f64,
    pub stamp: Option<SystemTime>,
    /// How many actions came before it.
    pub actions: usize,
    pub repeats: u32,
    /// When it came the second time, and the last.
    pub again: Option<f64>,
    pub last_seconds: f64,
    /// The one other node that its line names.
    pub mentioned: Option<String>,
}

impl Sighting {
    pub fn seconds_until(&self, later: &Self) -> f64 {
        let exact = later.stamp.zip(self.stamp).and_then(|(later, own)| later.duration_since(own).ok());
        exact.map_or(later.seconds - self.seconds, |gap| gap.as_secs_f64())
    }

    pub fn is_chatter(&self) -> bool {
        self.repeats > MOST_REPEATS
            && f64::from(self.repeats) > MOST_REPEATS_A_SECOND * (self.last_seconds - self.seconds)
    }
}

impl Episode {
    pub fn new(purpose: Purpose, start: usize, began: f64) -> Self {
        let (actions, sightings, recent, failover) = Default::default();
        Self {
            purpose,
            start,
            began,
            actions,
            sightings,
            recent,
            last_stir: began,
            has_news: false,
            missed: None,
            failover,
        }
    }

    /// `steps` are the timeline's.
    pub fn is_silent_since_stopped(&self, service: &String, steps: &[Step]) -> bool {
        let stops = |action: &Action| {
            action.services.contains(service) && steps[action.position].fault().is_some_and(|it| it.effect.keeps_down())
        };
        let Some(stop) = self.actions.iter().rposition(stops) else { return false };
        !self.sightings.iter().any(|sighting| sighting.service == *service && sighting.actions > stop + 1)
    }

    pub fn take(&mut self, Mark { seconds, seen }: Mark, steps: &[Step], signs: &mut Signs, terrain: &Terrain) {
        match &seen {
            Seen::Step { position, services } if services.is_empty() && steps[*position].fault().is_some() => {
                _ = self.missed.get_or_insert(*position)
            }
            Seen::Step { position, services } if *position >= self.start => {
                self.actions.push(Action { position: *position, seconds, services: services.clone() });
                self.recent.clear();
            }
            Seen::Role { service, role } if terrain.plan.probes.leader() == Some(role) => {
                let silenced = self.actions.first().filter(|first| !first.services.contains(service));
                self.failover = self.failover.or(silenced.map(|first| seconds - first.seconds));
            }
            _ => {}
        }
        let Some(noted) = signs.note(&seen, terrain) else { return };
        self.has_news |= noted.is_new && seen.service().is_some();
        let service = seen.service().unwrap_or_default().to_owned();
        let place = *self.recent.entry((service.clone(), noted.sign)).or_insert(self.sightings.len());
        if let Some(sighting) = self.sightings.get_mut(place) {
            (sighting.repeats, sighting.last_seconds) = (sighting.repeats + 1, seconds);
            sighting.again.get_or_insert(seconds);
            return;
        }
        if !noted.is_routine && !service.is_empty() {
            self.last_stir = seconds;
        }
        let (line, stamp) = if let Seen::Line { text, stamp, .. } = &seen { (&**text, *stamp) } else { ("", None) };
        let named = terrain
            .nodes
            .iter()
            .map(|node| &node.name)
            .filter(|name| **name != service && mention(line, name).is_some());
        let (actions, mentioned) =
            (self.actions.len(), <[_; 1]>::try_from(Vec::from_iter(named)).ok().map(|[only]| only.clone()));
        self.sightings.push(Sighting {
            sign: noted.sign,
            service,
            seconds,
            stamp,
            actions,
            repeats: 1,
            again: None,
            last_seconds: seconds,
            mentioned,
        });
    }
}
