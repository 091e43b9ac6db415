//! The faults that can come next, and how promising each is for any system.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::routes::Route;
use super::{Terrain, hash};
use crate::plan::faults::CustomFault;
use crate::schedule::{Family, Fault, FaultKind, Node, OTHERS, RandomFaults, Step, edit};

/// How often each move has been made, and each of its sort.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tries(BTreeMap<u64, u32>);

#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub exact: u64,
    /// Its kind of fault, with the group of a node that it names.
    pub sort: u64,
}

impl Tries {
    pub fn total(&self) -> u32 {
        self.0.values().sum::<u32>() / 2
    }

    pub fn add(&mut self, Attempt { exact, sort }: Attempt) {
        [exact, sort].into_iter().for_each(|key| *self.0.entry(key).or_default() += 1);
    }

    pub fn take_back(&mut self, Attempt { exact, sort }: Attempt) {
        [exact, sort]
            .into_iter()
            .for_each(|key| _ = self.0.entry(key).and_modify(|count| *count = count.saturating_sub(1)));
    }

    /// By how much they lessen the worth of another.
    pub fn wear(&self, Attempt { exact, sort }: Attempt) -> f64 {
        1.5 * self.count(exact) + 0.06 * self.count(sort)
    }

    pub fn count(&self, key: u64) -> f64 {
        self.0.get(&key).copied().unwrap_or(0).into()
    }
}

#[derive(Clone, Hash, PartialEq)]
pub(super) enum Aim {
    /// Where the sign shows.
    There,
    Others,
    /// At the node that its line names.
    Mentioned,
    /// At the targets of the route's last fault.
    Earlier,
    Role {
        role: String,
        among: Option<String>,
    },
    Named(String),
    Group(String),
    Everyone,
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub(super) enum Length {
    Brief,
    /// Long enough for the others to replace it.
    Lasting,
    Long,
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub(super) enum Twist {
    /// The route's faults are healed as soon as this one is in place.
    Plain,
    /// They last as long as this one.
    Stacked,
    /// It comes in the middle of the window, and not at its start.
    Late,
}

#[derive(Clone, Hash)]
pub(super) struct Move {
    pub kind: FaultKind,
    pub aim: Aim,
    group: Option<String>,
    pub length: Length,
    pub twist: Twist,
}

impl Move {
    pub fn attempt(&self) -> Attempt {
        Attempt { exact: hash(self), sort: hash((&self.kind, &self.group)) }
    }
}

/// Those that take a node's memory or its peers away provoke the most.
pub(super) fn weight_of(kind: &FaultKind) -> f64 {
    match kind {
        FaultKind::Kill => 1.0,
        FaultKind::Partition => 0.75,
        FaultKind::PowerLoss | FaultKind::Pause | FaultKind::Custom(_) => 0.55,
        FaultKind::Loss | FaultKind::Congestion | FaultKind::Throttle => 0.12,
        _ => 0.35,
    }
}

pub(super) fn does_damage(steps: &[Step]) -> bool {
    steps.iter().filter_map(Step::fault).any(|fault| fault.kind().family() == Family::Disk)
}

pub(super) struct Moves<'a> {
    pub terrain: &'a Terrain<'a>,
    /// The recovery time, in seconds.
    pub pace: f64,
    pub random: Rng,
    pub settings: RandomFaults<'a>,
}

impl<'a> Moves<'a> {
    pub fn new(terrain: &'a Terrain<'a>, pace: f64, mut random: Rng) -> Self {
        let settings = RandomFaults::new(terrain.plan, &terrain.options, &terrain.nodes, random.fork());
        Self { terrain, pace, random, settings }
    }

    pub fn aims_anywhere(&self) -> Vec<(Aim, f64)> {
        let Terrain { plan, nodes, .. } = self.terrain;
        let roles = plan.probes.leader().map_or(&[][..], |_| &plan.probes.role_names);
        let mut aims = Vec::new();
        for (node, members) in nodes.iter().map(|node| (node, Vec::from_iter(self.members(&node.group)))) {
            aims.push((Aim::Named(node.name.clone()), if roles.is_empty() || members.len() == 1 { 0.8 } else { 0.3 }));
            if members.len() == 1 || members[0].name != node.name {
                continue;
            }
            let among = node.is_in_replica_set.then(|| node.group.clone());
            let role = |role: &String| Aim::Role { role: role.clone(), among: among.clone() };
            aims.extend(roles.iter().map(role).zip([1.0, 0.7]));
            aims.push((Aim::Group(node.group.clone()), 0.45));
        }
        aims.extend(nodes.iter().any(|node| node.group != nodes[0].group).then_some((Aim::Everyone, 0.4)));
        aims
    }

    pub fn aims_after(&self, route: &Route, has_cue: bool) -> Vec<(Aim, f64)> {
        let mentioned = route.mentioned.as_ref().filter(|name| has_cue && !route.down.contains(name));
        let mut aims = self.aims_anywhere();
        let is_covered = |name: &String| *name == route.service || route.down.contains(name) || Some(name) == mentioned;
        aims.retain(|(aim, _)| !matches!(aim, Aim::Named(name) if is_covered(name)));
        if self.node(&route.service).is_none() {
            aims.extend(mentioned.map(|_| (Aim::Mentioned, 1.2)));
            return aims;
        }
        aims.iter_mut().for_each(|(_, weight)| *weight *= 0.55);
        aims.extend((!route.down.contains(&route.service)).then_some((Aim::There, 1.0)));
        aims.extend(mentioned.map(|_| (Aim::Mentioned, 0.85)));
        let has_others = self.terrain.nodes.len() > route.down.len() + 1 + usize::from(mentioned.is_some());
        aims.extend((has_cue && has_others).then_some((Aim::Others, if mentioned.is_some() { 0.3 } else { 0.45 })));
        let last = route.steps.iter().filter_map(Step::fault).next_back();
        aims.extend(last.filter(|last| last.id != route.hit_by && route.down.is_empty()).map(|_| (Aim::Earlier, 0.5)));
        aims
    }

    pub fn moves(&self, aims: &[(Aim, f64)], twists: &[(Twist, f64)], route: &Route) -> Vec<(Move, f64)> {
        let on_service =
            edit::in_force(&route.steps).into_iter().find(|fault| route.hit_by.is_some() && fault.id == route.hit_by);
        let mut moves = Vec::new();
        for kind in &self.terrain.options.kinds {
            let is_instant = *kind == FaultKind::Restart || self.custom(kind).is_some_and(CustomFault::is_instant);
            let (brief, lasting) = match kind {
                _ if is_instant => (1.0, 0.0),
                FaultKind::Kill | FaultKind::PowerLoss | FaultKind::Stop if route.steps.is_empty() => (1.0, 0.9),
                FaultKind::Kill | FaultKind::PowerLoss | FaultKind::Stop => (1.0, 0.45),
                _ => (0.3, 1.0),
            };
            for (aim, aim_weight) in aims.iter().filter(|(aim, _)| self.can_hit(kind, aim, route)) {
                let group =
                    if let Aim::Named(name) = aim { self.node(name).map(|node| node.group.clone()) } else { None };
                let kind_weight = match on_service.map(Fault::kind).filter(|_| *aim == Aim::There) {
                    Some(earlier) if earlier == *kind => continue,
                    // Every other fault lets the waiting writes through.
                    Some(FaultKind::DiskStall) if *kind == FaultKind::PowerLoss => 1.5,
                    _ => weight_of(kind),
                };
                for (length, length_weight) in
                    [(Length::Brief, brief), (Length::Lasting, lasting), (Length::Long, 0.12 * lasting)]
                {
                    for (twist, twist_weight) in twists {
                        let candidate =
                            Move { kind: kind.clone(), aim: aim.clone(), group: group.clone(), length, twist: *twist };
                        moves.push((candidate, kind_weight * aim_weight * length_weight * twist_weight));
                    }
                }
            }
        }
        moves
    }

    fn can_hit(&self, kind: &FaultKind, aim: &Aim, route: &Route) -> bool {
        let can_take = |name: &str| self.node(name).is_some_and(|node| node.can_take(kind));
        match aim {
            Aim::There => can_take(&route.service),
            Aim::Mentioned => route.mentioned.as_deref().is_some_and(can_take),
            Aim::Named(name) => can_take(name),
            // These would cut no link, or the same as a partition of one node.
            Aim::Others | Aim::Everyone if *kind == FaultKind::Partition => false,
            Aim::Group(group) if *kind == FaultKind::Partition && self.members(group).count() < 3 => false,
            Aim::Group(group) | Aim::Role { among: Some(group), .. } => {
                self.members(group).all(|node| node.can_take(kind))
            }
            Aim::Earlier
                if *kind == FaultKind::Partition && route.steps.iter().filter_map(Step::fault).any(hits_several) =>
            {
                false
            }
            _ => self.terrain.nodes.iter().all(|node| node.can_take(kind)),
        }
    }

    pub fn best(&mut self, moves: Vec<(Move, f64)>, wear: impl Fn(Attempt) -> f64) -> Option<Move> {
        let worth = |(candidate, weight): (Move, f64)| {
            (weight * self.between(0.85, 1.15) / (1.0 + wear(candidate.attempt())), candidate)
        };
        moves.into_iter().map(worth).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, best)| best)
    }

    /// Each is as likely as it is promising.
    pub fn any_move(&mut self, may_damage: bool) -> Option<Move> {
        let mut moves = self.moves(&self.aims_anywhere(), &[(Twist::Plain, 1.0)], &Route::default());
        moves.retain(|(candidate, _)| may_damage || candidate.kind.family() != Family::Disk);
        let mut left = self.random.f64() * moves.iter().map(|(_, weight)| weight).sum::<f64>();
        let is_drawn = |(_, weight): &(Move, f64)| {
            left -= weight;
            left <= 0.0
        };
        moves.into_iter().find(is_drawn).map(|(drawn, _)| drawn)
    }

    pub fn between(&mut self, least: f64, most: f64) -> f64 {
        least + self.random.f64() * (most - least)
    }

    pub fn custom(&self, kind: &FaultKind) -> Option<&'a CustomFault> {
        self.terrain.plan.faults.custom.get(&kind.to_string())
    }

    pub fn node(&self, name: &str) -> Option<&'a Node> {
        self.terrain.nodes.iter().find(|node| node.name == name)
    }

    pub fn members<'g>(&self, group: &'g str) -> impl Iterator<Item = &'a Node> + use<'a, 'g> {
        self.terrain.nodes.iter().filter(move |node| node.group == group)
    }
}

pub(super) fn hits_several(fault: &Fault) -> bool {
    !matches!(fault.target.as_slice(), [only] if only.word() != OTHERS && only.share_of(3).is_none_or(|count| count == 1))
}
