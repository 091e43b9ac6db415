//! What has happened in one episode.

use rustc_hash::FxHashMap;

use super::signs::Signs;
use super::{Purpose, Terrain};
use crate::record::trail::{Mark, Seen};

/// A sign that a service shows more often than this after one step is its chatter.
const MOST_REPEATS: u32 = 8;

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
    /// Whether it showed a sign that was never seen before.
    pub has_news: bool,
    /// Whether one of its faults was skipped.
    pub has_missed: bool,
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
    /// How many actions came before it.
    pub actions: usize,
    pub repeats: u32,
    pub last_seconds: f64,
}

impl Sighting {
    pub fn is_chatter(&self) -> bool {
        self.repeats > MOST_REPEATS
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
            has_missed: false,
            failover,
        }
    }

    /// `is_fault` tells of the step at a position.
    pub fn take(
        &mut self,
        Mark { seconds, seen }: Mark,
        is_fault: impl Fn(usize) -> bool,
        signs: &mut Signs,
        terrain: &Terrain,
    ) {
        match &seen {
            Seen::Step { position, services } if services.is_empty() && is_fault(*position) => self.has_missed = true,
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
        self.has_news |= noted.is_new;
        let service = seen.service().unwrap_or_default().to_owned();
        let place = *self.recent.entry((service.clone(), noted.sign)).or_insert(self.sightings.len());
        if let Some(sighting) = self.sightings.get_mut(place) {
            (sighting.repeats, sighting.last_seconds) = (sighting.repeats + 1, seconds);
            return;
        }
        if !noted.is_routine && !service.is_empty() {
            self.last_stir = seconds;
        }
        let actions = self.actions.len();
        self.sightings.push(Sighting {
            sign: noted.sign,
            service,
            seconds,
            actions,
            repeats: 1,
            last_seconds: seconds,
        });
    }
}
