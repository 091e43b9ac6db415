//! What each step of a schedule does, and how every timeline ends.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::Timeline;
use super::points::Mode;
use crate::backend::Cluster;
use crate::base::error::{Error, Result};
use crate::record::{self, Event, SkipReason};
use crate::schedule::{EVERYTHING, Ending, Fault, FaultKind, Step};

const WORKER_PATIENCE: Duration = Duration::from_secs(30);
const LEAST_UPTIME: Duration = Duration::from_secs(5);

impl<C: Cluster> Timeline<'_, C> {
    /// `earlier` is how many steps the schedule has before these. Returns whether the run can go on.
    pub async fn perform(&self, steps: &[Step], earlier: usize) -> Result<bool> {
        let _task = self.run.progress.begin("Testing", None);
        let numbered: Vec<(usize, &Step)> = (earlier..).zip(steps).collect();
        self.check_clocks(&numbered).await?;
        self.cluster.sync_disks().await?;
        for fault in steps.iter().filter_map(triggered) {
            self.injector.lock().await.prepare(fault).await?;
        }
        tokio::select! {
            biased;
            ended = async { tokio::try_join!(self.watch_roles(), self.run_background_commands()) } => ended.map(|_| false),
            ended = self.take_all(&numbered) => ended,
        }
    }

    async fn take_all(&self, steps: &[(usize, &Step)]) -> Result<bool> {
        let last_upset = steps.iter().rposition(|(_, step)| may_delay_recovery(step)).map_or(0, |last| last + 1);
        let mut rest = steps;
        while let [(position, step), later @ ..] = rest {
            let is_calm = self.injector.lock().await.is_calm() && self.holds.borrow().is_empty();
            if is_calm && steps.len() - rest.len() >= last_upset {
                break;
            }
            rest = later;
            if let [(next_position, next), after @ ..] = later
                && triggered(next).is_some()
                && may_set_off_trigger(step)
            {
                tokio::try_join!(biased; self.take(*next_position, next), self.take(*position, step))?;
                rest = after;
            } else if !self.take(*position, step).await? {
                return Ok(false);
            }
        }
        if rest.is_empty() {
            self.release_everything().await?;
            self.heal(|_| true).await?;
        }

        // Faults have stopped, so the recovery clock runs beside whatever is left.
        let had_faults = !self.injector.lock().await.injections.is_empty();
        let recover = async { if had_faults { self.time_recovery().await.map(Some) } else { Ok(None) } };
        let take_rest = async {
            for (position, step) in rest {
                self.take(*position, step).await?;
            }
            self.finish(Ending::Wait).await?;
            self.linger().await;
            Ok(())
        };
        let recovery = match tokio::try_join!(recover, take_rest)? {
            // The last commands must also leave it well.
            (None | Some(Event::RecoveryChecked { trouble: None }), ()) => self.await_recovery().await?,
            (Some(failure), ()) => failure,
        };
        self.emit(recovery);
        self.await_any_role().await;
        Ok(true)
    }

    /// Gives a worker the time to finish, and a node that has just been started again the time to fail.
    async fn linger(&self) {
        if self.worker.borrow().is_some() {
            let _ = timeout(WORKER_PATIENCE.min(self.run.limits.command), self.work_ended.cancelled()).await;
        }
        let last_restart = self.nodes.borrow().last_restart;
        if let Some(restarted) = last_restart {
            sleep_until(restarted + LEAST_UPTIME).await;
        }
    }

    /// Returns false if the later steps rest on a state that the system is not in.
    async fn take(&self, position: usize, step: &Step) -> Result<bool> {
        let can_go_on = self.act(step).await.map_err(|error| self.run.script.locate(position, error))?;
        self.emit(Event::StepTaken);
        Ok(can_go_on)
    }

    async fn act(&self, step: &Step) -> Result<bool> {
        let done = match step {
            Step::Inject(fault) => {
                self.inject(fault).await.map_err(|error| error.within(format_args!("cannot inject {}", fault.kind())))
            }
            Step::Heal(id) => self.heal(|fault| id == EVERYTHING || fault.id.as_ref() == Some(id)).await,
            Step::Start(name) if name.contains('/') => self.start_in_background(name),
            Step::Start(name) => {
                for service in self.named_services(name)? {
                    self.injector.lock().await.start(&service, &self.nodes).await?;
                }
                Ok(())
            }
            Step::Run(run) => self.run_step(run).await,
            Step::Wait(wait) => self.wait(wait).await,
            Step::Drive(drive) => self.drive(drive),
            Step::Finish(ending) => self.finish(*ending).await,
            Step::Reset(name) => {
                self.emit(Event::TimelineNamed { name: name.clone() });
                Ok(())
            }
            Step::Hold(at) => self.set_mode(at, Some(Mode::Hold)).await,
            Step::Fail(at) => self.set_mode(at, Some(Mode::Fail)).await,
            Step::Release(at) => self.set_mode(at, None).await,
            Step::Pass(at) => self.pass(at).await,
            Step::Crash(at) => self.crash(at).await,
            Step::Expect(expect) => return self.expect(expect).await,
            Step::Abandon(why) => Err(Error::inconclusive(why)),
        };
        done.map(|()| true)
    }

    /// Refuses a clock fault that could hit a program whose clock cannot be moved, before any step is spent.
    async fn check_clocks(&self, steps: &[(usize, &Step)]) -> Result<()> {
        let mut checked = BTreeSet::new();
        for (position, step) in steps {
            let mut services = match step {
                Step::Inject(fault) if fault.kind() == FaultKind::Clock => self.within_reach(fault),
                _ => continue,
            };
            services.retain(|service| checked.insert(service.clone()));
            let refusal = |error: Error| self.run.script.locate(*position, error.within("cannot inject clock"));
            self.injector.lock().await.check_clocks(&services).await.map_err(refusal)?;
        }
        Ok(())
    }

    pub(super) async fn inject(&self, fault: &Fault) -> Result<()> {
        if self.work_ended.is_cancelled() && self.run.script.mode() == record::Mode::Test {
            return Ok(());
        }
        let mut aimed = match self.await_trigger(fault).await? {
            _ if self.work_ended.is_cancelled() => Err(SkipReason::WorkEnded),
            Ok(()) => self.aim(fault).await?,
            Err(reason) => Err(reason),
        };
        let mut injector = self.injector.lock().await;
        if Instant::now() < self.quiet_until.get() && fault.kind() != FaultKind::Clock {
            aimed = Err(SkipReason::Quiet);
        }
        if aimed.as_ref().is_ok_and(|services| injector.is_in_force(fault, services)) {
            aimed = Err(SkipReason::AlreadyInForce);
        }
        if let Some(id) = &fault.id {
            self.hit.borrow_mut().insert(id.clone(), aimed.clone().unwrap_or_default());
        }
        match aimed {
            Ok(services) => {
                injector.inject(fault, &services, &self.nodes).await?;
                if fault.effect.keeps_down() && !fault.effect.is_instant() {
                    self.forget_threads(&injector.reach(fault, &services, &self.nodes)).await;
                }
            }
            Err(reason) => {
                let description = fault.describe();
                self.say(format_args!("{description} was skipped: {reason}"));
                let (id, kind, is_optional) = (fault.id.clone(), fault.kind(), fault.is_optional);
                self.emit(Event::FaultSkipped { id, kind, description, reason, is_optional });
            }
        }
        Ok(())
    }

    pub(super) async fn heal(&self, is_meant: impl Fn(&Fault) -> bool) -> Result<()> {
        self.injector.lock().await.heal(is_meant, &self.nodes).await
    }
}

fn triggered(step: &Step) -> Option<&Fault> {
    if let Step::Inject(fault) = step { fault.when.is_some().then_some(fault) } else { None }
}

/// The next step's trigger must then be listening before this one begins.
fn may_set_off_trigger(step: &Step) -> bool {
    matches!(step, Step::Inject(_) | Step::Heal(_) | Step::Start(_) | Step::Run(_)) && triggered(step).is_none()
}

/// An `expect` is among them because the recovery probe might change the state that it looks at.
fn may_delay_recovery(step: &Step) -> bool {
    match step {
        Step::Start(name) => !name.contains('/'),
        Step::Inject(_) | Step::Hold(_) | Step::Fail(_) | Step::Crash(_) | Step::Expect(_) => true,
        _ => false,
    }
}
