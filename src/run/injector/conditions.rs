//! The state that a node's faults call for, and the way there from any other.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::Injector;
use crate::backend::{Action, Cluster, Status};
use crate::base::error::Result;
use crate::record::Event;
use crate::run::availability::Availability;
use crate::run::recorder::Recorder;
use crate::schedule::Effect;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Condition {
    pub is_down: bool,
    pub is_paused: bool,
    pub is_stalled: bool,
    /// How many it has had, so that one more shows even while it is down.
    pub power_losses: usize,
    pub cpu_percent: Option<u32>,
    pub clock_milliseconds: i128,
}

/// One node's way from a condition to another. It can be made while the injector does something else.
pub struct Change<'a, C> {
    cluster: &'a C,
    recorder: &'a Recorder<'a>,
    node: String,
    from: Condition,
    to: Condition,
    /// Whether the node, if it must stop, is given the time to.
    is_gentle: bool,
}

impl<'a, C: Cluster> Injector<'a, C> {
    fn effects_on<'s>(&'s self, node: &'s String) -> impl Iterator<Item = &'s Effect> {
        self.injections
            .iter()
            .filter(move |injection| injection.targets.contains(node))
            .map(|injection| &injection.fault.effect)
    }

    fn wanted_condition(&self, node: &String) -> Condition {
        let mut wanted = Condition::default();
        for effect in self.effects_on(node) {
            wanted.is_down |= effect.keeps_down();
            match *effect {
                Effect::Pause => wanted.is_paused = true,
                Effect::DiskStall => wanted.is_stalled = true,
                Effect::Throttle { percent } => {
                    wanted.cpu_percent = Some(percent.min(wanted.cpu_percent.unwrap_or(percent)))
                }
                Effect::Clock { by, backwards: false } => wanted.clock_milliseconds += by.as_millis() as i128,
                Effect::Clock { by, backwards: true } => wanted.clock_milliseconds -= by.as_millis() as i128,
                _ => {}
            }
        }
        let cuts = self.injections.iter().filter(|it| it.fault.effect == Effect::PowerLoss && it.aimed.contains(node));
        Condition {
            is_paused: wanted.is_paused && !wanted.is_down,
            is_stalled: wanted.is_stalled && !wanted.is_down,
            power_losses: cuts.count(),
            // Its threads need the processor to be frozen, to die and to start.
            cpu_percent: wanted.cpu_percent.filter(|_| !wanted.is_down && !wanted.is_paused),
            ..wanted
        }
    }

    pub(super) fn change(&self, node: &String, to: Condition) -> Change<'a, C> {
        let mut stops = self.effects_on(node).filter(|effect| effect.keeps_down());
        let is_gentle = stops.all(|effect| matches!(effect, Effect::Stop | Effect::Restart));
        let Self { cluster, recorder, .. } = *self;
        Change { cluster, recorder, node: node.clone(), from: self.conditions[node], to, is_gentle }
    }

    /// Brings every node to the condition that its faults now call for.
    pub(super) fn change_all<'n>(
        &self,
        nodes: &'n RefCell<Availability>,
    ) -> impl Future<Output = Result<()>> + use<'a, 'n, C> {
        // Whoever joins a namespace stops before its owner, and starts after it.
        let mut waves: BTreeMap<isize, Vec<_>> = BTreeMap::new();
        for (node, wanted) in self.wanted_conditions() {
            let wave = self.sharing.depth(&node) as isize * if wanted.is_down { -1 } else { 1 };
            waves.entry(wave).or_default().push(self.change(&node, wanted));
        }
        async move {
            for wave in waves.into_values() {
                try_join_all(wave.iter().map(|change| change.make(nodes))).await?;
            }
            Ok(())
        }
    }

    pub(super) fn wanted_conditions(&self) -> BTreeMap<String, Condition> {
        self.conditions.keys().map(|node| (node.clone(), self.wanted_condition(node))).collect()
    }
}

impl<C: Cluster> Change<'_, C> {
    pub async fn make(&self, nodes: &RefCell<Availability>) -> Result<()> {
        let Self { ref node, from, to, is_gentle, .. } = *self;
        if to == from {
            return Ok(());
        }
        // It may have crashed, and then there is nothing to stop or to pause.
        let status = self.cluster.status(node).await?;
        if to.is_down || to.is_paused {
            let mut nodes = nodes.borrow_mut();
            nodes.held.insert(node.clone());
            let upsets = nodes.upsets.entry(node.clone()).or_default();
            upsets.stops += usize::from(to.is_down);
            upsets.pauses += usize::from(to.is_paused);
        }
        let act = async |action| self.cluster.act(node, action).await;
        if to.cpu_percent.is_none() && from.cpu_percent.is_some() {
            act(Action::LimitCpu(None)).await?;
        }
        if to.clock_milliseconds != from.clock_milliseconds {
            act(Action::MoveClock { milliseconds: to.clock_milliseconds }).await?;
        }
        let (loses_power, is_pausing) = (to.power_losses > from.power_losses, to.is_paused && status != Status::Paused);
        let is_thawed = from.is_stalled && !loses_power && (!to.is_stalled || is_pausing);
        if is_thawed {
            act(Action::StallDisk(false)).await?;
        }
        if status == Status::Paused && !to.is_paused {
            act(Action::Resume).await?;
        }
        let is_started = from.is_down && !to.is_down && status == Status::Stopped;
        if is_started {
            start_node(self.cluster, node, nodes).await?;
        }
        let is_stopping = to.is_down && status != Status::Stopped;
        if is_stopping {
            self.recorder.emit(Event::NodeStopping { service: node.clone() });
        }
        if loses_power {
            act(Action::CutPower).await?;
        } else if is_stopping {
            act(if is_gentle { Action::Stop } else { Action::Kill }).await?;
        }
        if to.is_paused && (status == Status::Running || is_started) {
            act(Action::Pause).await?;
        }
        if to.cpu_percent.is_some() && to.cpu_percent != from.cpu_percent {
            act(Action::LimitCpu(to.cpu_percent)).await?;
        }
        if to.is_stalled && (is_thawed || !from.is_stalled) {
            act(Action::StallDisk(true)).await?;
        }
        if !to.is_down && !to.is_paused {
            nodes.borrow_mut().held.remove(node);
        }
        Ok(())
    }
}

pub async fn start_node(cluster: &impl Cluster, node: &str, nodes: &RefCell<Availability>) -> Result<()> {
    cluster.act(node, Action::Start).await?;
    let mut nodes = nodes.borrow_mut();
    nodes.exited.remove(node);
    nodes.last_restart = Some(Instant::now());
    Ok(())
}
