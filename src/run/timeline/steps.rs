//! What each step of a schedule does, and how every timeline ends.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::Timeline;
use super::points::Mode;
use crate::backend::Cluster;
use crate::base::error::{Error, Result};
use crate::record::trail::Seen;
use crate::record::{self, Event, SkipReason};
use crate::run::Script;
use crate::run::injector::Injector;
use crate::schedule::{EVERYTHING, Ending, Fault, FaultKind, Step};

const WORKER_PATIENCE: Duration = Duration::from_secs(30);
const LEAST_UPTIME: Duration = Duration::from_secs(5);
/// For each command that is left once the system has failed to recover.
const HOPELESS_PATIENCE: Duration = Duration::from_secs(15);

/// Each with its place in the schedule.
pub type Steps<'a> = [(usize, &'a Step)];

impl<C: Cluster> Timeline<'_, C> {
    /// `earlier` is how many steps the schedule has before these. Returns whether the run can go on.
    pub async fn perform(&self, steps: &[Step], earlier: usize) -> Result<bool> {
        let _task = self.run.progress.begin("Testing", None);
        let numbered: Vec<(usize, &Step)> = (earlier..).zip(steps).collect();
        self.check_clocks(&numbered).await?;
        self.cluster.sync_disks().await?;
        self.prepare_triggers(steps).await?;
        let take_all = async {
            match self.run.script {
                Script::Guided(guided) => self.follow(guided).await,
                _ => self.take_all(&numbered).await,
            }
        };
        let deadline = self.run.trial.and_then(|trial| trial.terms.deadline);
        tokio::select! {
            biased;
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                Err(Error::inconclusive(format!("time ran out while it waited for {}", self.what_is_awaited())))
            }
            ended = async { tokio::try_join!(self.watch_roles(), self.run_background_commands()) } => ended.map(|_| false),
            () = self.run.recorder.await_failure(), if self.run.trial.is_some() => Err(Error::inconclusive("the run was ended at its first failure")),
            ended = take_all => ended,
        }
    }

    pub(super) async fn prepare_triggers(&self, steps: &[Step]) -> Result<()> {
        for fault in steps.iter().filter_map(Step::triggered) {
            self.injector.lock().await.prepare(fault).await?;
        }
        Ok(())
    }

    /// Takes the first of `rest`, and beside it the faults whose triggers it may set off, each after the other.
    /// Returns whether the run can go on.
    pub(super) async fn take_next(&self, rest: &mut &Steps<'_>) -> Result<bool> {
        let is_set_off = |(_, step): &&(usize, &Step)| may_set_off_trigger(rest[0].1) && step.triggered().is_some();
        let row;
        (row, *rest) = rest.split_at(1 + rest[1..].iter().take_while(is_set_off).count());
        let aimed = Vec::from_iter(row.iter().map(|_| CancellationToken::new()));
        let take = async |at: usize| {
            if at > 0 && row[at - 1].1.triggered().is_some() {
                aimed[at - 1].cancelled().await;
            }
            let _at_the_latest = aimed[at].drop_guard_ref();
            let (position, step) = row[at];
            let can_go_on = self.act(position, step, &aimed[at]).await;
            can_go_on.map_err(|error| self.run.script.locate(position, error)).inspect(|_| self.emit(Event::StepTaken))
        };
        // A trigger must be listening before the step that may set it off begins.
        Ok(!try_join_all((0..row.len()).rev().map(take)).await?.contains(&false))
    }

    pub(super) async fn take_all(&self, steps: &Steps<'_>) -> Result<bool> {
        let last_upset = steps.iter().rposition(|(_, step)| may_delay_recovery(step)).map_or(0, |last| last + 1);
        let mut rest = steps;
        while !rest.is_empty() {
            let is_calm = self.injector.lock().await.is_calm() && self.holds.borrow().is_empty();
            if is_calm && steps.len() - rest.len() >= last_upset {
                break;
            }
            if !self.take_next(&mut rest).await? {
                return Ok(false);
            }
        }
        if rest.is_empty() {
            self.release_everything().await?;
            self.heal(|_| true).await?;
        }

        // Faults have stopped, so the recovery clock runs beside whatever is left.
        let is_rest_taken = CancellationToken::new();
        let take_rest = async {
            while !rest.is_empty() {
                self.take_next(&mut rest).await?;
            }
            self.finish(Ending::Wait).await?;
            self.linger().await;
            is_rest_taken.cancel();
            Ok(())
        };
        // The last commands must also leave it well.
        if let (true, ()) = tokio::try_join!(self.recover_until(&is_rest_taken), take_rest)? {
            self.emit(self.await_recovery().await?);
        }
        self.await_any_role().await;
        Ok(true)
    }

    /// Returns whether the system has got over its faults. If it never does, commands might wait for it for long.
    async fn recover_until(&self, is_rest_taken: &CancellationToken) -> Result<bool> {
        if self.injector.lock().await.injections.is_empty() {
            return Ok(true);
        }
        let outcome = self.time_recovery().await?;
        let is_hopeless = match &outcome {
            Event::RecoveryChecked { trouble: None } => return Ok(true),
            other => matches!(other, Event::RecoveryChecked { .. }),
        };
        self.emit(outcome);
        while is_hopeless && timeout(HOPELESS_PATIENCE, is_rest_taken.cancelled()).await.is_err() {
            self.kill(|_| true).await?;
        }
        Ok(false)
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

    /// Returns false if the later steps rest on a state that the system is not in. A fault cancels `aimed` as it begins.
    async fn act(&self, position: usize, step: &Step, aimed: &CancellationToken) -> Result<bool> {
        if matches!(step, Step::Heal(_) | Step::Start(_) | Step::Drive(_)) {
            self.leave_mark(|| Seen::Step { position, services: Vec::new() });
        }
        let done = match step {
            Step::Inject(fault) => {
                let on_aim = |services: &[String]| {
                    self.leave_mark(|| Seen::Step { position, services: services.into() });
                    aimed.cancel();
                };
                let injected = self.inject(fault, on_aim).await;
                injected.map_err(|error| error.within(format_args!("cannot inject {}", fault.kind())))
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
    async fn check_clocks(&self, steps: &Steps<'_>) -> Result<()> {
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

    /// Just before it, `on_aim` gets the services that it will hit, which are none if it is skipped.
    pub(super) async fn inject(&self, fault: &Fault, on_aim: impl FnOnce(&[String])) -> Result<()> {
        if self.work_ended.is_cancelled() && self.run.script.mode() == record::Mode::Test {
            return Ok(());
        }
        let mut aimed = match self.await_trigger(fault).await? {
            _ if self.work_ended.is_cancelled() => Err(SkipReason::WorkEnded),
            Ok(()) => self.aim(fault).await?,
            Err(reason) => Err(reason),
        };
        let injector = self.injector.lock().await;
        if Instant::now() < self.quiet_until.get() && fault.kind() != FaultKind::Clock {
            aimed = Err(SkipReason::Quiet);
        }
        if aimed.as_ref().is_ok_and(|services| injector.is_in_force(fault, services)) {
            aimed = Err(SkipReason::AlreadyInForce);
        }
        if let Some(id) = &fault.id {
            self.hit.borrow_mut().insert(id.clone(), aimed.clone().unwrap_or_default());
        }
        on_aim(aimed.as_deref().unwrap_or_default());
        match aimed {
            Ok(services) => {
                let hit = Injector::inject(injector, fault, &services, &self.nodes).await?;
                if fault.effect.keeps_down() && !fault.effect.is_instant() {
                    self.forget_threads(&hit).await;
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

fn may_set_off_trigger(step: &Step) -> bool {
    matches!(step, Step::Inject(_) | Step::Heal(_) | Step::Start(_) | Step::Run(_))
}

/// An `expect` is among them because the recovery probe might change the state that it looks at.
fn may_delay_recovery(step: &Step) -> bool {
    match step {
        Step::Start(name) => !name.contains('/'),
        Step::Inject(_) | Step::Hold(_) | Step::Fail(_) | Step::Crash(_) | Step::Expect(_) => true,
        _ => false,
    }
}
