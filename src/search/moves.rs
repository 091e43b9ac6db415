//! The faults that can come next, and how promising each is for any system.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::routes::Route;
use super::{Terrain, hash};
use crate::base::duration::Period;
use crate::plan::faults::CustomFault;
use crate::schedule::{
    Cue, Effect, Family, Fault, FaultKind, Names, NetworkFault, Node, OTHERS, RandomFaults, Shape, Step, TRIGGER,
    Targets, Trigger, Turn, edit,
};

/// In seconds: beyond the usual timeouts for finding a peer dead.
const LONG_FAULT: f64 = 12.0;
/// A window must be this long for its start and its middle to be worth a fault each.
const WIDE_WINDOW: f64 = 0.15;

/// How often each move has been made, and each of its sort.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tries(BTreeMap<u64, u32>);

#[derive(Clone, Copy)]
pub(super) struct Attempt {
    exact: u64,
    /// Its kind of fault.
    sort: u64,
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
    fn wear(&self, Attempt { exact, sort }: Attempt) -> f64 {
        1.5 * self.count(exact) + 0.06 * self.count(sort)
    }

    fn count(&self, key: u64) -> f64 {
        self.0.get(&key).copied().unwrap_or(0).into()
    }
}

#[derive(Clone, Hash, PartialEq)]
enum Aim {
    /// Where the sign shows.
    There,
    Others,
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
enum Length {
    Brief,
    /// Long enough for the others to replace it.
    Lasting,
    Long,
}

#[derive(Clone, Copy, Hash, PartialEq)]
enum Twist {
    /// The route's faults are healed as soon as this one is in place.
    Plain,
    /// They last as long as this one.
    Stacked,
    /// It comes in the middle of the window, and not at its start.
    Late,
}

#[derive(Clone, Hash)]
struct Move {
    kind: FaultKind,
    aim: Aim,
    length: Length,
    twist: Twist,
}

impl Move {
    fn attempt(&self) -> Attempt {
        Attempt { exact: hash(self), sort: hash(&self.kind) }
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
    settings: RandomFaults<'a>,
}

impl<'a> Moves<'a> {
    pub fn new(terrain: &'a Terrain<'a>, pace: f64, mut random: Rng) -> Self {
        let settings = RandomFaults::new(terrain.plan, &terrain.options, &terrain.nodes, random.fork());
        Self { terrain, pace, random, settings }
    }

    /// `None` unless another could take its place.
    pub fn silence_leader(&mut self) -> Option<Step> {
        let Terrain { plan, nodes, options } = self.terrain;
        let kind = [FaultKind::Pause, FaultKind::Partition, FaultKind::Kill]
            .into_iter()
            .find(|it| options.kinds.contains(it))?;
        let member = nodes.iter().rfind(|node| self.members(&node.group).count() > 1 && node.can_take(&kind))?;
        let aim = Aim::Role {
            role: plan.probes.leader()?.into(),
            among: member.is_in_replica_set.then(|| member.group.clone()),
        };
        Some(Step::Inject(self.fault(&kind, &aim, &Route::default(), false).into()))
    }

    /// An episode of one fault: the most promising of those that have been tried least.
    pub fn first_fault(&mut self, tries: &mut Tries) -> Vec<Step> {
        let moves = self.moves(&self.aims_anywhere(), &[(Twist::Plain, 1.0)], &Route::default());
        let Some(chosen) = self.best(moves, |attempt| tries.wear(attempt) + 0.4 * tries.count(attempt.sort)) else {
            return vec![Step::wait(self.pace)];
        };
        let is_retry = tries.count(chosen.attempt().exact) > 0.0;
        tries.add(chosen.attempt());
        if chosen.kind.family() == Family::Disk {
            return self.damage(chosen.kind, chosen.length);
        }
        let fault = self.fault(&chosen.kind, &chosen.aim, &Route::default(), is_retry);
        vec![Step::Inject(fault.into()), self.wait(chosen.length), Step::heal_all()]
    }

    /// It always goes to the same minority, and is an episode of its own.
    fn damage(&mut self, kind: FaultKind, length: Length) -> Vec<Step> {
        let faults = self.settings.make(&Turn { kind, is_at_leader: false });
        let steps = |fault| [Step::Inject(Fault { is_optional: true, ..fault }.into()), self.wait(length)];
        faults.into_iter().flat_map(steps).chain([Step::heal_all()]).collect()
    }

    /// One to three faults at random times, each during the one before or soon after it.
    pub fn random_episode(&mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        for later in (0..self.random.usize(1..=3)).rev() {
            let Some(Move { kind, aim, length, .. }) = self.any_move(steps.is_empty()) else { break };
            if kind.family() == Family::Disk {
                return self.damage(kind, length);
            }
            let is_retry = self.random.bool();
            steps.push(Step::Inject(self.fault(&kind, &aim, &Route::default(), is_retry).into()));
            if later == 0 || self.random.bool() {
                steps.extend([self.wait(length), Step::heal_all()]);
            }
            steps.extend((later > 0).then(|| Step::wait(self.random.f64() * self.pace)));
        }
        steps
    }

    /// Without a trigger.
    pub fn any_fault(&mut self) -> Option<Fault> {
        let Move { kind, aim, .. } = self.any_move(false)?;
        Some(self.fault(&kind, &aim, &Route::default(), true))
    }

    /// The route, and one more fault at its `cue`, or soon after its last step. `tries` are of all routes to the sign.
    pub fn extend(&mut self, route: &Route, cue: Option<Cue>, tries: &Tries) -> Option<(Vec<Step>, Attempt)> {
        let in_force = edit::in_force(&route.steps);
        let mut twists = vec![(Twist::Plain, 1.0)];
        twists.extend((!in_force.is_empty()).then_some((Twist::Stacked, 0.5)));
        twists.extend(route.window.filter(|window| *window > WIDE_WINDOW && cue.is_some()).map(|_| (Twist::Late, 0.3)));
        let mut moves = self.moves(&self.aims_after(route, cue.is_some()), &twists, route);
        moves.retain(|(candidate, _)| candidate.kind.family() != Family::Disk);
        let chosen = self.best(moves, |attempt| tries.wear(attempt) + route.tries.wear(attempt))?;

        let is_retry = route.tries.count(chosen.attempt().exact) > 0.0;
        let mut fault = self.fault(&chosen.kind, &chosen.aim, route, is_retry);
        let mut steps = route.steps.clone();
        match cue {
            Some(cue) => {
                fault.when = Some(self.trigger(cue, route, chosen.twist, is_retry));
                if chosen.aim == Aim::There {
                    fault.target = Targets::of([TRIGGER]);
                }
            }
            None => steps.push(Step::wait(self.between(0.3, 1.0) * route.delay.max(0.3 * self.pace))),
        }
        steps.push(Step::Inject(fault.into()));
        if chosen.twist != Twist::Stacked {
            steps.extend(in_force.iter().filter_map(|fault| fault.id.clone()).map(Step::Heal));
        }
        steps.extend([self.wait(chosen.length), Step::heal_all()]);
        // Without a probe, the node that had a role may not be the one that has it now.
        if route.missed > route.fired && self.random.bool() {
            steps = edit::rotate(&steps, &self.terrain.nodes, self.random.usize(1..=2));
        }
        Some((steps, chosen.attempt()))
    }

    fn trigger(&mut self, cue: Cue, route: &Route, twist: Twist, is_retry: bool) -> Trigger {
        let ids: Vec<String> = route.steps.iter().filter_map(|step| step.fault()?.id.clone()).collect();
        let service = route.hit_by.clone().or(self.node(&route.service).is_none().then(|| route.service.clone()));
        let except = (service.is_none() && !ids.is_empty()).then(|| Names::from_iter(ids));
        let [service, except] = [service.map(Names::One), except].map(|names| names.filter(|_| !route.is_only_there));
        let count = if is_retry { self.random.usize(1..=route.repeats.clamp(1, 8) as usize) } else { 1 };
        let after =
            route.window.filter(|_| twist == Twist::Late).map(|window| Period::about(window * self.between(0.3, 0.8)));
        let timeout = Period::about((1.5 * route.delay + 1.5).max(0.3 * self.pace) * (count as f64).sqrt());
        Trigger { cue, count, service, except, after, timeout: Some(timeout) }
    }

    fn aims_anywhere(&self) -> Vec<(Aim, f64)> {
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

    fn aims_after(&self, route: &Route, has_cue: bool) -> Vec<(Aim, f64)> {
        if self.node(&route.service).is_none() {
            return self.aims_anywhere();
        }
        let mut aims = self.aims_anywhere();
        aims.retain(|(aim, _)| !matches!(aim, Aim::Named(name) if *name == route.service || route.down.contains(name)));
        aims.iter_mut().for_each(|(_, weight)| *weight *= 0.4);
        aims.extend((!route.down.contains(&route.service)).then_some((Aim::There, 1.0)));
        let has_others = self.terrain.nodes.len() > route.down.len() + 1;
        aims.extend((has_cue && has_others).then_some((Aim::Others, 0.55)));
        let last = route.steps.iter().filter_map(Step::fault).next_back();
        aims.extend(last.filter(|last| last.id != route.hit_by && route.down.is_empty()).map(|_| (Aim::Earlier, 0.5)));
        aims
    }

    fn moves(&self, aims: &[(Aim, f64)], twists: &[(Twist, f64)], route: &Route) -> Vec<(Move, f64)> {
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
                        let candidate = Move { kind: kind.clone(), aim: aim.clone(), length, twist: *twist };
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

    fn best(&mut self, moves: Vec<(Move, f64)>, wear: impl Fn(Attempt) -> f64) -> Option<Move> {
        let worth = |(candidate, weight): (Move, f64)| {
            (weight * self.between(0.85, 1.15) / (1.0 + wear(candidate.attempt())), candidate)
        };
        moves.into_iter().map(worth).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, best)| best)
    }

    /// Each is as likely as it is promising.
    fn any_move(&mut self, may_damage: bool) -> Option<Move> {
        let mut moves = self.moves(&self.aims_anywhere(), &[(Twist::Plain, 1.0)], &Route::default());
        moves.retain(|(candidate, _)| may_damage || candidate.kind.family() != Family::Disk);
        let mut left = self.random.f64() * moves.iter().map(|(_, weight)| weight).sum::<f64>();
        let is_drawn = |(_, weight): &(Move, f64)| {
            left -= weight;
            left <= 0.0
        };
        moves.into_iter().find(is_drawn).map(|(drawn, _)| drawn)
    }

    /// The first time, a partition is a clean split.
    fn fault(&mut self, kind: &FaultKind, aim: &Aim, route: &Route, is_retry: bool) -> Fault {
        let (mut effect, faults) = (self.settings.effect(kind, 1, !is_retry), edit::count_faults(&route.steps));
        let own_target = self.custom(kind).and_then(|custom| custom.target.as_ref());
        let (mut words, among) = match aim {
            Aim::There => (vec![route.hit_by.clone().unwrap_or(route.service.clone())], None),
            Aim::Others => (
                vec![OTHERS.into()],
                self.node(&route.service).filter(|it| it.is_in_replica_set).map(|it| it.group.clone()),
            ),
            Aim::Earlier => (vec![format!("f{faults}")], None),
            Aim::Role { role, among } => (vec![role.clone()], among.clone()),
            Aim::Named(name) => (vec![name.clone()], None),
            Aim::Group(group) => (self.members(group).map(|node| node.name.clone()).collect(), None),
            Aim::Everyone => (self.terrain.nodes.iter().map(|node| node.name.clone()).collect(), None),
        };
        if *kind == FaultKind::Partition && matches!(aim, Aim::Group(_)) {
            self.random.shuffle(&mut words);
            effect =
                Effect::Network(NetworkFault::Partition(if self.random.bool() { Shape::Bridge } else { Shape::Ring }));
        }
        let target = own_target.map_or(Targets::of(words), |word| Targets::of([word]));
        Fault { id: Some(format!("f{}", faults + 1)), among, is_optional: true, ..Fault::new(effect, target) }
    }

    fn wait(&mut self, length: Length) -> Step {
        Step::wait(match length {
            Length::Brief => self.between(0.1, 0.3) * self.pace,
            Length::Lasting => self.between(1.3, 1.9) * self.pace,
            Length::Long => (self.between(2.3, 3.0) * self.pace).max(LONG_FAULT),
        })
    }

    pub fn between(&mut self, least: f64, most: f64) -> f64 {
        least + self.random.f64() * (most - least)
    }

    fn custom(&self, kind: &FaultKind) -> Option<&'a CustomFault> {
        self.terrain.plan.faults.custom.get(&kind.to_string())
    }

    fn node(&self, name: &str) -> Option<&'a Node> {
        self.terrain.nodes.iter().find(|node| node.name == name)
    }

    fn members<'g>(&self, group: &'g str) -> impl Iterator<Item = &'a Node> + use<'a, 'g> {
        self.terrain.nodes.iter().filter(move |node| node.group == group)
    }
}

pub(super) fn hits_several(fault: &Fault) -> bool {
    !matches!(fault.target.as_slice(), [only] if only.word() != OTHERS && only.share_of(3).is_none_or(|count| count == 1))
}
