//! Makes the steps of an episode from moves.

use super::Terrain;
use super::moves::{Aim, Attempt, Length, Move, Moves, Tries, Twist, hits_several};
use super::routes::Route;
use crate::base::duration::Period;
use crate::schedule::{
    Cue, Effect, Family, Fault, FaultKind, MENTIONED, Names, NetworkFault, OTHERS, Shape, Step, TRIGGER, Targets,
    Trigger, Turn, edit,
};

/// In seconds: beyond the usual timeouts for finding a peer dead.
const LONG_FAULT: f64 = 12.0;
/// A window must be this long for its start and its middle to be worth a fault each.
const WIDE_WINDOW: f64 = 0.15;

impl Moves<'_> {
    /// Without a probe, the first node of the largest group. `None` if there is no other to notice.
    pub fn silence_leader(&mut self) -> Option<Step> {
        let Terrain { plan, nodes, options } = self.terrain;
        let kind = [FaultKind::Pause, FaultKind::Partition, FaultKind::Kill]
            .into_iter()
            .find(|it| options.kinds.contains(it))?;
        let candidates = nodes.iter().rev().filter(|node| node.can_take(&kind) && nodes.len() > 1);
        let member = candidates.max_by_key(|node| self.members(&node.group).count())?;
        let among = member.is_in_replica_set.then(|| member.group.clone());
        let aim =
            plan.probes.leader().map_or(Aim::Named(member.name.clone()), |role| Aim::Role { role: role.into(), among });
        Some(Step::Inject(self.fault(&kind, &aim, &Route::default(), false).into()))
    }

    /// An episode of one fault: the most promising of those that have been tried least.
    /// With `wants_new_kind`, it is of a kind that has not come yet, if there is any.
    pub fn first_fault(&mut self, tries: &mut Tries, wants_new_kind: bool) -> Vec<Step> {
        let mut moves = self.moves(&self.aims_anywhere(), &[(Twist::Plain, 1.0)], &Route::default());
        let tried = moves.iter().filter(|(candidate, _)| tries.count(candidate.attempt().sort) > 0.0);
        let tried = Vec::from_iter(tried.map(|(candidate, _)| candidate.kind.clone()));
        let is_new = |(candidate, _): &(Move, f64)| !tried.contains(&candidate.kind);
        if wants_new_kind && moves.iter().any(is_new) {
            moves.retain(is_new);
        }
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

    /// The route, and one more fault at its `cue`, or soon after its last step.
    pub fn extend(
        &mut self,
        route: &Route,
        cue: Option<Cue>,
        window: Option<f64>,
        wear: impl Fn(Attempt) -> f64,
    ) -> Option<(Vec<Step>, Attempt)> {
        let in_force = edit::in_force(&route.steps);
        let mut twists = vec![(Twist::Plain, 1.0)];
        twists.extend((!in_force.is_empty()).then_some((Twist::Stacked, 0.5)));
        twists.extend(window.filter(|window| *window > WIDE_WINDOW && cue.is_some()).map(|_| (Twist::Late, 0.3)));
        let mut moves = self.moves(&self.aims_after(route, cue.is_some()), &twists, route);
        moves.retain(|(candidate, _)| candidate.kind.family() != Family::Disk);
        let chosen = self.best(moves, wear)?;

        let is_retry = route.tries.count(chosen.attempt().exact) > 0.0;
        let mut fault = self.fault(&chosen.kind, &chosen.aim, route, is_retry);
        let mut steps = route.steps.clone();
        match cue {
            Some(cue) => {
                fault.when = Some(self.trigger(cue, route, window.filter(|_| chosen.twist == Twist::Late), is_retry));
                if chosen.aim == Aim::There {
                    fault.target = Targets::of([TRIGGER]);
                }
            }
            None => steps.push(Step::wait(self.between(0.3, 1.0) * route.delay.max(0.3 * self.pace))),
        }
        let stops_there = chosen.aim == Aim::There && fault.effect.keeps_down();
        steps.push(Step::Inject(fault.into()));
        if chosen.twist != Twist::Stacked {
            let is_moot = |earlier: &Fault| stops_there && earlier.id == route.hit_by && !hits_several(earlier);
            steps
                .extend(in_force.iter().filter(|it| !is_moot(it)).filter_map(|fault| fault.id.clone()).map(Step::Heal));
        }
        steps.extend([self.wait(chosen.length), Step::heal_all()]);
        // Without a probe, the node that had a role may not be the one that has it now.
        if route.missed > route.fired && self.random.bool() {
            steps = edit::rotate(&steps, &self.terrain.nodes, self.random.usize(1..=2));
        }
        Some((steps, chosen.attempt()))
    }

    /// With a `window`, it fires somewhere in the middle of that.
    fn trigger(&mut self, cue: Cue, route: &Route, window: Option<f64>, is_retry: bool) -> Trigger {
        let ids = edit::ids(&route.steps);
        let service = route.hit_by.clone().or(self.node(&route.service).is_none().then(|| route.service.clone()));
        let except = (service.is_none() && !ids.is_empty()).then(|| Names::from_iter(ids));
        let [service, except] = [service.map(Names::One), except].map(|names| names.filter(|_| !route.is_only_there));
        let count = if is_retry { self.random.usize(1..=route.repeats.clamp(1, 8) as usize) } else { 1 };
        let after = window.map(|window| Period::about(window * self.between(0.3, 0.8)));
        let timeout = Period::about((1.5 * route.delay + 1.5).max(0.3 * self.pace) * (count as f64).sqrt());
        Trigger { cue, count, service, except, after, timeout: Some(timeout) }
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
            Aim::Mentioned => (vec![MENTIONED.into()], None),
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
}
