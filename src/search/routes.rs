//! The steps that led to a sign, and what came of following them again.

use serde::{Deserialize, Serialize};

use super::episode::{Episode, Sighting};
use super::hash;
use super::moves::{self, Moves, Tries};
use super::signs::{Sign, Signs};
use crate::schedule::{Effect, Fault, FaultKind, Step, edit};

const MOST_ROUTES_TO_A_SIGN: usize = 16;
const FEW_ROUTES: usize = 2;
/// In a route to a sign that has another, and in the only one.
const USUAL_FAULTS: usize = 3;
const MOST_FAULTS: usize = 6;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Route {
    /// The last of them set the sign off. There are none if it comes by itself.
    pub steps: Vec<Step>,
    /// A hash of what they do, without their times and the names of nodes.
    pub shape: u64,
    /// A coarser one. Routes that share it leave the system in much the same state.
    pub likeness: u64,
    /// Where the sign showed, and the id of the last fault that had hit that service.
    pub service: String,
    pub hit_by: Option<String>,
    /// Whether no other service showed it then, so that a trigger may take it from any.
    pub is_only_there: bool,
    /// The services that were stopped then.
    pub down: Vec<String>,
    /// In seconds, from the last step to the sign.
    pub delay: f64,
    pub repeats: u32,
    /// The rarest sign that came with this one, and whether right after it. A common sign may hide a rare state.
    pub rarest: Option<(u64, bool)>,
    pub mentioned: Option<String>,
    pub fired: u32,
    pub missed: u32,
    pub tries: Tries,
}

/// Which route an episode follows, and what it does at the end of it.
pub(super) struct Aimed {
    sign: u64,
    shape: u64,
    attempt: moves::Attempt,
}

/// A sign's and a route's places.
#[derive(Clone, Copy)]
pub(super) struct Place(pub usize, pub usize);

impl Route {
    /// `None` if the service could no longer act, so that the sign is from before the last step.
    pub fn to_sighting(sighting: &Sighting, is_routine: bool, episode: &Episode, steps: &[Step]) -> Option<Self> {
        let (route, silenced) = Self::after(sighting.actions, &sighting.service, episode, steps);
        let delay = match (sighting.actions.checked_sub(1), sighting.repeats) {
            (Some(last), _) => sighting.seconds - episode.actions[last].seconds,
            // It comes by itself, so this is its period.
            (None, 1) => sighting.seconds,
            (None, repeats) => (sighting.last_seconds - sighting.seconds) / f64::from(repeats - 1),
        };
        let is_alike = |other: &&Sighting| (other.sign, other.actions) == (sighting.sign, sighting.actions);
        let is_only_there = episode.sightings.iter().filter(is_alike).count() == 1 && !is_routine;
        let shape = hash((route.shape, route.hit_by.as_ref().filter(|_| !is_only_there)));
        let route = Self {
            shape,
            is_only_there,
            delay,
            repeats: sighting.repeats,
            mentioned: sighting.mentioned.clone(),
            ..route
        };
        // The routine may only have been finishing what it had begun.
        let is_last_gasp = is_routine
            && sighting.repeats == 1
            && delay < 1.0
            && route.steps.last().is_some_and(|it| it.fault().is_some());
        (!silenced.contains(&sighting.service) && !is_last_gasp).then_some(route)
    }

    /// With the kind of fault that the last of so many actions injected or healed, and whether it healed it.
    pub fn to_action(actions: usize, episode: &Episode, steps: &[Step]) -> Option<(FaultKind, bool, Self)> {
        let last = &episode.actions[actions - 1];
        let is_meant = |fault: &&Fault| match &steps[last.position] {
            step @ Step::Heal(id) => *step == Step::heal_all() || fault.id.as_ref() == Some(id),
            _ => true,
        };
        let mut injected = episode.actions[..actions].iter().rev();
        let (fault, hit) =
            injected.find_map(|it| Some((steps[it.position].fault().filter(is_meant)?, it.services.first()?)))?;
        Some((fault.kind(), last.services.is_empty(), Self::after(actions, hit, episode, steps).0))
    }

    /// Also returns the services that were stopped or paused.
    fn after(actions: usize, service: &String, episode: &Episode, steps: &[Step]) -> (Self, Vec<String>) {
        let actions = &episode.actions[..actions];
        let taken = &steps[episode.start..actions.last().map_or(episode.start, |last| last.position + 1)];
        let in_force = edit::in_force(taken);
        let held = |holds: fn(&Effect) -> bool| {
            let is_holding =
                |fault: &Fault| holds(&fault.effect) && !fault.effect.is_instant() && in_force.contains(&fault);
            let holding = actions.iter().filter(|action| steps[action.position].fault().is_some_and(is_holding));
            Vec::from_iter(holding.flat_map(|action| action.services.clone()))
        };
        let last_hit = actions.iter().rfind(|action| action.services.contains(service));
        let hit_by = last_hit.map(|action| format!("f{}", edit::count_faults(&steps[episode.start..=action.position])));
        let renumbered = edit::renumber(&edit::merge_waits(taken), 0);
        let shape = hash(Vec::from_iter(renumbered.iter().filter_map(shape_of)));
        let likeness =
            hash((Vec::from_iter(renumbered.iter().filter_map(Step::fault).map(likeness_of)), in_force.len()));
        let (service, down) = (service.clone(), held(Effect::keeps_down));
        let silenced = held(|effect| effect.keeps_down() || *effect == Effect::Pause);
        (Self { steps: renumbered, shape, likeness, service, hit_by, down, ..Self::default() }, silenced)
    }

    pub fn is_aimed(&self) -> bool {
        self.steps.iter().any(|step| step.triggered().is_some())
    }

    pub fn faults(&self) -> usize {
        edit::count_faults(&self.steps)
    }

    pub fn seconds(&self) -> f64 {
        edit::least_length(&self.steps).as_secs_f64()
            + if self.steps.is_empty() { self.delay / 2.0 } else { self.delay }
    }

    pub fn reliability(&self) -> f64 {
        // Many states come only sometimes, but one that keeps failing to come may never have had to do with the route.
        let hopeless = (self.missed / (1 + self.fired)).saturating_sub(1);
        f64::from(1 + self.fired) / f64::from(1 + self.fired + self.missed * (1 + hopeless))
    }
}

fn shape_of(step: &Step) -> Option<u64> {
    match step {
        Step::Inject(fault) => {
            let aim = fault.when.as_ref().map(|when| (when.cue.to_string(), fault.target.as_slice()[0].word()));
            Some(hash((fault.kind(), aim, fault.target.as_slice().len())))
        }
        Step::Heal(id) => Some(hash(id)),
        _ => None,
    }
}

fn likeness_of(fault: &Fault) -> u64 {
    let kind = Some(fault.kind()).filter(|_| !fault.effect.keeps_down());
    hash((kind, fault.when.as_ref().map(|when| when.cue.to_string())))
}

impl Sign {
    /// With `is_crowded`, it takes the place of another if the sign has a few.
    pub fn offer(&mut self, route: Route, is_crowded: bool) {
        // With fewer faults it was one of several signs of a moment, and another stands for that.
        let is_covered = self.routes.is_empty() && self.fewest_faults.is_some_and(|fewest| fewest < route.faults());
        if is_covered || route.faults() > if self.routes.is_empty() { MOST_FAULTS } else { USUAL_FAULTS } {
            return;
        }
        if let Some(known) = self.routes.iter_mut().find(|known| known.shape == route.shape) {
            if known.missed > known.fired || route.seconds() < 0.6 * known.seconds() {
                let tries = std::mem::take(&mut known.tries);
                *known = Route { tries, fired: known.fired + 1, missed: known.missed, ..route };
            }
            return;
        }
        self.routes.push(route);
        if self.routes.len() > if is_crowded { FEW_ROUTES } else { MOST_ROUTES_TO_A_SIGN } {
            self.routes.remove(self.least_route());
        }
    }
}

impl Signs {
    /// An episode that follows the route, and ends it with the most promising fault that has been tried least.
    pub fn aim(&mut self, Place(number, position): Place, moves: &mut Moves) -> Option<(Vec<Step>, Aimed)> {
        let cue = self.cue_of(&self.all[number]);
        let (key, sign) = self.all.get_index_mut(number)?;
        let route = &sign.routes[position];
        let extended = moves
            .extend(route, cue, sign.window.length, |attempt| 1.5 * sign.tried(route, |tries| tries.wear(attempt)));
        let route = &mut sign.routes[position];
        let Some((steps, attempt)) = extended else {
            route.missed += 1;
            return None;
        };
        // It counts at once, so that a timeline beside this one tries something else.
        route.tries.add(attempt);
        Some((steps, Aimed { sign: *key, shape: route.shape, attempt }))
    }

    /// `missed` are the episode's steps up to a fault that was skipped, if one was.
    pub fn settle(&mut self, Aimed { sign, shape, attempt }: &Aimed, missed: Option<&[Step]>) {
        let shapes = |steps: &[Step]| Vec::from_iter(edit::renumber(steps, 0).iter().filter_map(shape_of));
        let missed = missed.map(shapes);
        // Every route that begins so is as likely to miss.
        let is_blocked = |route: &Route| {
            missed
                .as_ref()
                .is_some_and(|missed| route.steps.len() >= missed.len() && shapes(&route.steps).starts_with(missed))
        };
        // If one sign that came once by itself was the last of the system's start, so may the others be.
        let is_hopeful = |route: &Route| route.steps.is_empty() && route.repeats == 1 && route.fired == 0;
        let own = self.all.get(sign).and_then(|sign| sign.routes.iter().find(|route| route.shape == *shape));
        let is_hope_dashed = missed.is_some() && own.is_some_and(is_hopeful);
        for (key, Sign { routes, .. }) in &mut self.all {
            for route in routes {
                let is_own = key == sign && route.shape == *shape;
                route.missed += u32::from(
                    is_blocked(route) || (is_hope_dashed && is_hopeful(route)) || (is_own && missed.is_some()),
                );
                route.fired += u32::from(is_own && missed.is_none());
                if is_own && missed.is_some() {
                    route.tries.take_back(*attempt);
                }
            }
        }
    }
}
