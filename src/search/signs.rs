//! All that a system has been seen to do, and how to make it do each thing again.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::episode::{Episode, Sighting};
use super::moves::does_damage;
use super::routes::Route;
use super::{LineKinds, Purpose, Terrain, hash};
use crate::record::trail::Seen;
use crate::schedule::{Cue, FaultKind, Step, edit};

const MOST_SIGNS: usize = 5_000;
/// Beyond this many in all, only signs that have few get more.
const AMPLE_ROUTES: usize = 4_000;
const MOST_SITUATIONS: usize = 100_000;
/// In seconds. A trigger cannot tell apart the lines that one service logs within this time.
const ONE_MOMENT: f64 = 0.025;
/// A service that shows another sign within this time was in the middle of something.
const LONGEST_WINDOW: f64 = 3.0;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Signs {
    pub line_kinds: LineKinds,
    pub all: IndexMap<u64, Sign>,
    pub episodes: u32,
    /// Hashes of a sign with the step before it, and of two signs in their order on two services.
    situations: BTreeSet<u64>,
    edges: BTreeSet<u32>,
}

/// Something that the services of one group do.
#[derive(Serialize, Deserialize)]
pub(super) struct Sign {
    pub what: What,
    group: String,
    /// How many episodes have shown it.
    pub episodes: u32,
    /// The fewest faults that it has followed.
    pub fewest_faults: Option<usize>,
    /// Whether it has come without any fault, and whether it keeps doing so.
    pub comes_by_itself: bool,
    pub is_routine: bool,
    pub window: Window,
    pub routes: Vec<Route>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum What {
    /// With an example.
    Line(String),
    Role(String),
    Assertion(String),
    ClientError,
    NewEdges,
    /// One fault may open a window for another, and nothing be logged.
    Step {
        kind: FaultKind,
        is_healed: bool,
    },
}

/// The time from a sign to its service's next. An operation takes about as long each time, and a complaint is followed by anything.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Window {
    /// The latest, in seconds.
    pub length: Option<f64>,
    steady: u32,
    unsteady: u32,
}

impl Window {
    fn measure(&mut self, length: f64) {
        match self.length.replace(length) {
            Some(earlier) if (length / earlier).max(earlier / length) < 1.6 => self.steady += 1,
            Some(_) => self.unsteady += 1,
            None => {}
        }
    }

    /// From 0 to 1: how likely it is that the service is in the middle of something.
    pub fn promise(self) -> f64 {
        let steadiness = f64::from(2 + 3 * self.steady) / f64::from(3 + 3 * self.steady + 2 * self.unsteady);
        self.length.map_or(0.0, |length| steadiness.powi(2) * (1.2 - length).clamp(0.1, 1.0))
    }
}

pub(super) struct Noted {
    pub sign: u64,
    pub is_new: bool,
    pub is_routine: bool,
}

impl Sign {
    fn new(what: What, group: &str) -> Self {
        Self {
            what,
            group: group.into(),
            episodes: 0,
            fewest_faults: None,
            comes_by_itself: false,
            is_routine: false,
            window: Window::default(),
            routes: Vec::new(),
        }
    }

    pub fn is_a_step(&self) -> bool {
        matches!(self.what, What::Step { .. })
    }
}

impl Signs {
    pub fn count_states(&self) -> usize {
        self.all.values().filter(|sign| !sign.is_a_step()).count() + self.situations.len()
    }

    /// `None` if it is no sign.
    pub fn note(&mut self, seen: &Seen, terrain: &Terrain) -> Option<Noted> {
        let service = seen.service().unwrap_or_default();
        let group = terrain.nodes.iter().find(|node| node.name == service).map_or(service, |node| &node.group);
        let merges = self.line_kinds.merges();
        let (identity, what) = match seen {
            Seen::Step { .. } => return None,
            Seen::Line { text, .. } | Seen::ClientError { text } if text.trim().is_empty() => return None,
            Seen::Line { text, .. } => (self.line_kinds.kind_of(text), What::Line(text.clone())),
            Seen::ClientError { text } => (self.line_kinds.kind_of(text), What::ClientError),
            Seen::Role { role, .. } => (hash(("role", role)), What::Role(role.clone())),
            Seen::Assertion { name, .. } => (hash(("assertion", name)), What::Assertion(name.clone())),
            Seen::Edges { edges, .. } => {
                let first_new = edges.iter().copied().find(|edge| !self.edges.contains(edge))?;
                self.edges.extend(edges);
                (hash(("edge", first_new)), What::NewEdges)
            }
        };
        if self.line_kinds.merges() > merges {
            self.forget_merged_lines();
        }
        let sign = hash((group, identity));
        let is_new = !self.all.contains_key(&sign) && self.all.len() < MOST_SIGNS;
        if is_new {
            self.all.insert(sign, Sign::new(what, group));
        }
        self.all.get(&sign).map(|known| Noted { sign, is_new, is_routine: known.is_routine })
    }

    /// They were told apart by a word that varies, and so will never come again.
    fn forget_merged_lines(&mut self) {
        self.all.retain(|key, sign| match &sign.what {
            What::Line(text) => hash((sign.group.as_str(), self.line_kinds.kind_of(text))) == *key,
            _ => true,
        });
    }

    /// How long after an episode's first fault another service first showed something that needs a fault.
    pub fn first_reaction(&self, episode: &Episode) -> Option<f64> {
        let fault = episode.actions.first()?;
        let is_reaction = |it: &&Sighting| {
            let is_other = !it.service.is_empty() && !fault.services.contains(&it.service);
            is_other
                && self
                    .all
                    .get(&it.sign)
                    .is_some_and(|sign| !sign.comes_by_itself && !matches!(sign.what, What::NewEdges))
        };
        episode.sightings.iter().find(is_reaction).map(|first| first.seconds - fault.seconds)
    }

    /// What a trigger can wait for.
    pub fn cue_of(&self, sign: &Sign) -> Option<Cue> {
        match &sign.what {
            What::Line(example) => {
                let lines = self
                    .all
                    .values()
                    .filter_map(|other| if let What::Line(text) = &other.what { Some(&**text) } else { None });
                self.line_kinds.cue_for(example, lines).map(Cue::Log)
            }
            What::Role(role) => Some(Cue::Role(role.clone())),
            What::Assertion(name) => Some(Cue::Assertion(name.clone())),
            What::ClientError | What::NewEdges | What::Step { .. } => None,
        }
    }

    /// `steps` are the timeline's.
    pub fn learn(&mut self, episode: &Episode, steps: &[Step]) {
        let sightings = Vec::from_iter(episode.sightings.iter().filter(|it| self.all.contains_key(&it.sign)));
        self.episodes += 1;
        for sign in BTreeSet::from_iter(sightings.iter().map(|it| it.sign)) {
            self.all[&sign].episodes += 1;
        }
        let is_watch = matches!(episode.purpose, Purpose::Watch { .. });
        for sighting in sightings.iter().filter(|_| is_watch) {
            let sign = &mut self.all[&sighting.sign];
            sign.comes_by_itself = true;
            sign.is_routine |= sighting.last_seconds - sighting.seconds > 0.2;
        }
        for sighting in sightings.iter().filter(|it| it.actions > 0) {
            let faults =
                episode.actions[..sighting.actions].iter().filter(|action| !action.services.is_empty()).count();
            let fewest = &mut self.all[&sighting.sign].fewest_faults;
            *fewest = Some(fewest.unwrap_or(faults).min(faults));
        }
        self.note_situations(episode, &sightings, steps);
        // Damage must never meet a second loss, so nothing is built on it.
        if does_damage(&steps[episode.start..]) {
            return;
        }
        let is_crowded = self.all.values().map(|sign| sign.routes.len()).sum::<usize>() > AMPLE_ROUTES;
        let moments = self.moments(&sightings);
        for &(sighting, window) in &moments {
            let rarest = self.rarest_beside(sighting, &moments);
            let sign = &mut self.all[&sighting.sign];
            window.into_iter().for_each(|length| sign.window.measure(length));
            // What comes just once may be the last of the system's start.
            let may_come_again =
                sighting.actions > 0 || sign.is_routine || matches!(episode.purpose, Purpose::Watch { is_long: true });
            if let Some(route) =
                Route::to_sighting(sighting, sign.is_routine, episode, steps).filter(|_| may_come_again)
            {
                sign.offer(Route { rarest, ..route }, is_crowded);
            }
        }
        for actions in 1..=episode.actions.len() {
            let Some((kind, is_healed, route)) = Route::to_action(actions, episode, steps) else { continue };
            let sign =
                self.all.entry(hash((&kind, is_healed))).or_insert(Sign::new(What::Step { kind, is_healed }, ""));
            sign.offer(route, is_crowded);
        }
    }

    /// Of the signs that followed the same step as `sighting`, with whether it was that service's next.
    fn rarest_beside(&self, sighting: &Sighting, moments: &[(&Sighting, Option<f64>)]) -> Option<(u64, bool)> {
        let beside = || moments.iter().map(|(other, _)| *other).filter(|other| other.actions == sighting.actions);
        let is_later_there = |other: &&Sighting| other.service == sighting.service && other.seconds > sighting.seconds;
        let next = beside().find(is_later_there).map(|next| next.sign);
        let rarest =
            beside().map(|other| other.sign).min_by_key(|sign| (self.all[sign].episodes, Some(*sign) != next))?;
        Some((rarest, Some(rarest) == next))
    }

    fn note_situations(&mut self, episode: &Episode, sightings: &[&Sighting], steps: &[Step]) {
        let is_telling = |it: &&Sighting| !it.is_chatter() && !self.all[&it.sign].is_routine;
        let telling = Vec::from_iter(sightings.iter().copied().filter(is_telling));
        let after_step = telling.iter().filter_map(|sighting| {
            let action = &episode.actions[sighting.actions.checked_sub(1)?];
            let kinds =
                Vec::from_iter(edit::in_force(&steps[episode.start..=action.position]).iter().map(|it| it.kind()));
            Some(hash((sighting.sign, kinds.last(), kinds.len(), action.services.contains(&sighting.service))))
        });
        let of_services = Vec::from_iter(telling.iter().filter(|it| !it.service.is_empty() && it.actions > 0));
        let across = of_services.windows(2).filter(|pair| pair[0].service != pair[1].service);
        let situations = after_step.chain(across.map(|pair| hash((pair[0].sign, pair[1].sign))));
        let room = MOST_SITUATIONS.saturating_sub(self.situations.len());
        self.situations.extend(situations.take(room));
    }

    /// The rarest sighting of each moment on each service, with the time until that service's next.
    fn moments<'s>(&self, sightings: &[&'s Sighting]) -> Vec<(&'s Sighting, Option<f64>)> {
        let mut rows: IndexMap<_, Vec<&Sighting>> = IndexMap::new();
        for sighting in sightings.iter().filter(|it| !it.service.is_empty()) {
            // Chatter says nothing of what comes next, and a role is heard of late.
            let is_apart = sighting.is_chatter() || matches!(self.all[&sighting.sign].what, What::Role(_));
            rows.entry((sighting.actions, &sighting.service, is_apart.then_some(sighting.sign)))
                .or_default()
                .push(sighting);
        }
        let rank = |it: &&&Sighting| {
            let sign = &self.all[&it.sign];
            (matches!(sign.what, What::NewEdges), sign.episodes.ilog2(), sign.routes.is_empty())
        };
        let mut moments = Vec::new();
        for row in rows.values() {
            let mut rest = &row[..];
            while let Some(first) = rest.first() {
                let together;
                (together, rest) =
                    rest.split_at(rest.iter().take_while(|it| first.seconds_until(it) < ONE_MOMENT).count());
                // What comes next in a routine may have been seen before.
                let repeated =
                    row.iter().filter(|it| it.sign != first.sign).filter_map(|it| Some(it.again? - first.seconds));
                let gaps = rest.first().map(|next| first.seconds_until(next)).into_iter().chain(repeated);
                let window = gaps.filter(|gap| (ONE_MOMENT..LONGEST_WINDOW).contains(gap)).reduce(f64::min);
                moments.extend(together.iter().min_by_key(rank).map(|rarest| (*rarest, window)));
            }
        }
        moments
    }
}
