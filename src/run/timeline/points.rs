//! Holds programs at named points. A program that reaches a point which is marked as wanted tells us
//! so, and waits for our answer.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Timeline;
use crate::backend::{Answer, Cluster};
use crate::base::error::{Error, Result};
use crate::plan::points::{JvmPoint, is_point_word};
use crate::schedule::{AtPoint, EVERYTHING, Effect, Fault, Names, Targets};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// By when all that a killed program had said has reached us.
const NEWS_DELAY: Duration = Duration::from_millis(300);

/// A service and a point.
type Place = (String, String);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Hold,
    Fail,
}

#[derive(Default)]
pub struct Holds {
    modes: BTreeMap<Place, Mode>,
    /// The threads that wait for an answer, oldest first, each by its token.
    waiting: Vec<(Place, String)>,
}

impl Holds {
    pub fn is_empty(&self) -> bool {
        self.modes.is_empty()
    }
}

impl<C: Cluster> Timeline<'_, C> {
    /// Without a mode, threads go on and later ones are not stopped.
    pub(super) async fn set_mode(&self, at: &AtPoint, mode: Option<Mode>) -> Result<()> {
        let places = self.places(at)?;
        let is_infallible = |point: &&String| self.jvm_point(point).is_some_and(|point| !point.can_fail());
        if let Some(point) = at.point.as_slice().iter().find(is_infallible).filter(|_| mode == Some(Mode::Fail)) {
            return Err(Error::input(format!("the point `{point}` declares no `failure`")));
        }
        self.set_modes(places, mode).await
    }

    pub(super) async fn release_everything(&self) -> Result<()> {
        let places = self.holds.borrow().modes.keys().cloned().collect();
        self.set_modes(places, None).await
    }

    /// Lets one thread through each place, once it is there.
    pub(super) async fn pass(&self, at: &AtPoint) -> Result<()> {
        self.await_arrival(at).await?;
        let mut answers = Vec::new();
        for place in self.places(at)? {
            let waiting = &mut self.holds.borrow_mut().waiting;
            let first = waiting.extract_if(.., |(other, _)| *other == place).next();
            answers.extend(first.map(|(_, token)| answer(token, None)));
            self.say(format_args!("{} passes {}", place.0, place.1));
        }
        self.cluster.answer(&answers).await
    }

    /// Its next start is not held there.
    pub(super) async fn crash(&self, at: &AtPoint) -> Result<()> {
        self.set_mode(at, Some(Mode::Hold)).await?;
        self.await_arrival(at).await?;
        let target = Targets::of(at.service.as_slice());
        self.inject(&Fault::new(Effect::Kill, target), |_| ()).await?;
        self.set_mode(at, None).await
    }

    pub(super) async fn await_arrival(&self, at: &AtPoint) -> Result<()> {
        let deadline = Instant::now() + at.timeout.map_or(DEFAULT_TIMEOUT, |period| period.0);
        for place @ (service, point) in &self.places(at)? {
            if self.holds.borrow().modes.get(place) != Some(&Mode::Hold) {
                return Err(Error::input(format!("no earlier step holds {service} at {point}")));
            }
            while !self.holds.borrow().waiting.iter().any(|(other, _)| other == place) {
                if Instant::now() >= deadline {
                    return Err(Error::inconclusive(format!("{service} never reached {point}")));
                }
                sleep(LOOK_INTERVAL).await;
            }
        }
        Ok(())
    }

    pub(super) async fn note_arrival(&self, token: String, place: Place) -> Result<()> {
        let mode = self.holds.borrow().modes.get(&place).copied();
        if mode == Some(Mode::Hold) {
            self.holds.borrow_mut().waiting.push((place, token));
            return Ok(());
        }
        self.cluster.answer(&[answer(token, mode)]).await
    }

    /// For services that have just been stopped.
    pub(super) async fn forget_threads(&self, services: &[String]) {
        if !self.holds.borrow().modes.is_empty() {
            sleep(NEWS_DELAY).await;
            self.holds.borrow_mut().waiting.retain(|((service, _), _)| !services.contains(service));
        }
    }

    async fn set_modes(&self, places: Vec<Place>, mode: Option<Mode>) -> Result<()> {
        let mut answers = Vec::new();
        for place in places {
            let Holds { modes, waiting } = &mut *self.holds.borrow_mut();
            answers.push(Answer::Wanted { node: place.0.clone(), point: place.1.clone(), is_wanted: mode.is_some() });
            for (_, token) in waiting.extract_if(.., |(other, _)| *other == place && mode != Some(Mode::Hold)) {
                answers.push(answer(token, mode));
            }
            match mode {
                Some(mode) => modes.insert(place, mode),
                None => modes.remove(&place),
            };
        }
        self.cluster.answer(&answers).await
    }

    fn jvm_point(&self, point: &str) -> Option<&JvmPoint> {
        self.run.plan.points.get(point.split('/').next()?)?.as_ref()
    }

    fn places(&self, at: &AtPoint) -> Result<Vec<Place>> {
        let declared = &self.run.plan.points;
        for point in at.point.as_slice() {
            let (name, key) = point.split_once('/').unwrap_or((point, point));
            if !declared.contains_key(name) || !is_point_word(key) {
                return Err(Error::input(format!("the topology has no point `{point}`")).suggest(name, declared.keys()));
            }
            if self.jvm_point(point).is_some_and(|jvm| jvm.has_keys() != point.contains('/')) {
                return Err(Error::input(format!("`{point}` needs a /KEY if, and only if, {name} declares a `key`")));
            }
        }
        let services = match &at.service {
            Names::One(name) if name == EVERYTHING => {
                self.inventory().nodes.iter().map(|node| node.name.clone()).collect()
            }
            named => self.watched(Some(named), None)?,
        };
        Ok(services
            .iter()
            .flat_map(|service| at.point.as_slice().iter().map(|point| (service.clone(), point.clone())))
            .collect())
    }
}

fn answer(token: String, mode: Option<Mode>) -> Answer {
    Answer::GoOn { token, fails: mode == Some(Mode::Fail) }
}
