//! Which route is most worth following next. The figures are relative: a plain route to a common sign is about 1.

use fastrand::Rng;

use super::moves::{self, Tries};
use super::routes::{Place, Route};
use super::signs::{Sign, Signs, What};
use crate::schedule::FaultKind;

const MOST_RARITY: f64 = 3.0;

impl Signs {
    /// With its worth. `pace` is the recovery time.
    pub fn best_route(&self, is_meant: impl Fn(&Sign) -> bool, pace: f64, random: &mut Rng) -> Option<(Place, f64)> {
        let mut best: Option<(Place, f64)> = None;
        for (number, sign) in self.all.values().enumerate().filter(|(_, sign)| is_meant(sign)) {
            for (position, route) in sign.routes.iter().enumerate() {
                let wear_of_a_try = if sign.is_detour(route) { 0.7 } else { 0.3 };
                let wear = 1.0 + wear_of_a_try * sign.tried(route, |tries| tries.total().into());
                // Few bugs need more than three faults.
                let depth = 1.0 + route.faults().saturating_sub(2) as f64;
                let cost = depth * (1.0 + route.seconds() / (3.0 * pace)).sqrt();
                let luck = 0.85 + 0.3 * random.f64();
                let worth = self.interest(sign, route) * sign.chance_by(route) * luck / (wear * cost);
                best = best.filter(|(_, highest)| *highest >= worth).or(Some((Place(number, position), worth)));
            }
        }
        best
    }

    /// Of the moment at the route's end, before any fault has been aimed at it.
    fn interest(&self, sign: &Sign, route: &Route) -> f64 {
        let (rarity, plainness) = (self.rarity_of_state(sign, route), sign.standing(route).min(1.0));
        match &sign.what {
            // A stall does little by itself. It is there to hold a window open.
            What::Step { kind: FaultKind::DiskStall, is_healed: false } => 0.9 * plainness,
            What::Step { kind, is_healed: false } => 0.35 * plainness * moves::weight_of(kind).sqrt(),
            What::Step { kind, is_healed: true } => 0.2 * plainness * moves::weight_of(kind).sqrt(),
            // A probe tells of a change late, and new edges give no trigger at all.
            What::Role(_) => 0.4 * rarity,
            What::NewEdges => 0.3 * rarity,
            // What a service says again and again under a fault is a complaint.
            _ if route.repeats > 1 && !sign.is_routine => 0.45 * rarity,
            _ => {
                // A bystander that reacts has changed its state, even if it never says when that is done.
                let least = if route.hit_by.is_none() && !sign.comes_by_itself { 0.8 } else { 0.5 };
                rarity * (least + (1.7 - least) * sign.window.promise())
            }
        }
    }

    /// The sign's own or, after a detour, that of a rare sign that came with it.
    fn rarity_of_state(&self, sign: &Sign, route: &Route) -> f64 {
        // What a plain fault brings about may be rare only because that fault has been.
        let most_if_plain = 1.2 + f64::from(self.episodes) / 200.0;
        let most = match (route.is_aimed(), route.faults()) {
            (false, _) => most_if_plain,
            (true, 1) => most_if_plain + 0.6,
            (true, _) => MOST_RARITY,
        };
        let own = sign.rarity(self.episodes);
        if !sign.is_detour(route) {
            return sign.standing(route) * own.min(most);
        }
        let is_its_doing =
            |other: &&Sign| 2 * other.episodes < sign.episodes && other.fewest_faults >= Some(route.faults());
        let borrowed = route.rarest.and_then(|(rarest, is_next)| {
            let rarity = self.all.get(&rarest).filter(is_its_doing)?.rarity(self.episodes).min(most);
            Some(if is_next { rarity } else { 0.3 * rarity })
        });
        (sign.standing(route) * own.min(most_if_plain)).max(borrowed.unwrap_or(0.0))
    }
}

impl Sign {
    /// How much has been tried after `route`, by `measure`. What was tried after other routes counts for less.
    pub fn tried(&self, route: &Route, measure: impl Fn(&Tries) -> f64) -> f64 {
        let relevance = |other: &Route| match other.likeness == route.likeness {
            true => 1.0,
            false if other.faults() == route.faults() => 0.25,
            false => 0.05,
        };
        self.routes.iter().map(|other| relevance(other) * measure(&other.tries)).sum()
    }

    /// The place of the one to forget, other than the newest. To forget a plain one would be to forget what was tried there.
    pub fn least_route(&self) -> usize {
        let worth = |at: &usize| {
            let route = &self.routes[*at];
            let is_worth_knowing = route.tries.total() > 0 && !self.is_detour(route);
            self.standing(route) * route.reliability() + if is_worth_knowing { 2.0 } else { 0.0 }
        };
        (0..self.routes.len() - 1).min_by(|a, b| worth(a).total_cmp(&worth(b))).unwrap_or_default()
    }

    /// There is a plainer way, so this one is worth taking only for the state that it leaves the system in.
    fn is_detour(&self, route: &Route) -> bool {
        let fewest = if self.is_routine { Some(0) } else { self.fewest_faults };
        fewest.is_some_and(|fewest| fewest < route.faults())
            || self.routes.iter().any(|other| other.faults() < route.faults() && other.reliability() > 0.3)
    }

    fn standing(&self, route: &Route) -> f64 {
        match (self.is_detour(route), route.is_aimed()) {
            // Chance would seldom get there.
            (false, true) if route.faults() > 1 => 1.3,
            (false, _) => 1.0,
            (true, true) if !self.is_routine => 0.5,
            (true, _) => 0.25,
        }
    }

    /// Of reaching it. A plain route that has yet to be followed is as good as the others have been.
    fn chance_by(&self, route: &Route) -> f64 {
        if route.fired + route.missed > 0 || route.is_aimed() || route.steps.is_empty() {
            return route.reliability();
        }
        let (fired, missed) = self.routes.iter().fold((1, 0), |sums, it| (sums.0 + it.fired, sums.1 + it.missed));
        f64::from(fired) / f64::from(fired + missed)
    }

    /// Among so many episodes. Those that came for it do not make it common.
    fn rarity(&self, episodes: u32) -> f64 {
        let sought: u32 = self.routes.iter().map(|route| route.tries.total()).sum();
        let unsought = self.episodes.saturating_sub(sought).max(1);
        (f64::from(episodes + 2) / f64::from(unsought + 1)).powf(0.3).min(MOST_RARITY)
    }
}
