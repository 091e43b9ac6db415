//! What each step of a schedule does.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Stage;
use super::points::Mode;
use crate::engine::{Output, State};
use crate::error::{Error, Result};
use crate::rehearsal::journal::{BuiltIn, FaultSpan};
use crate::rehearsal::schedule::{EVERYTHING, Ending, Family, Fault, Kind, Step};
use crate::rehearsal::{logs, startup};

const RECOVERY_POLL: Duration = Duration::from_millis(500);

impl Stage<'_> {
    pub(super) async fn take(&self, step: &Step) -> Result<()> {
        match step {
            Step::Inject(fault) => {
                self.inject(fault).await.map_err(|error| error.within(format_args!("cannot inject {}", fault.fault)))
            }
            Step::Heal(id) => self.heal(|_, fault| id == EVERYTHING || fault.id.as_ref() == Some(id)).await,
            Step::Start(name) if name.contains('/') => self.start_in_background(name),
            Step::Start(name) => {
                for service in self.named_services(name)? {
                    let spent = self.injector.lock().await.start(&service).await?;
                    self.say(format_args!("started {service}"));
                    self.heal(|number, _| spent.contains(&number)).await?;
                }
                Ok(())
            }
            Step::Run(run) => self.run_step(run).await,
            Step::Wait(wait) => self.wait(wait).await,
            Step::Drive(drive) => self.drive(drive),
            Step::Finish(ending) => self.finish(*ending).await,
            Step::Reset(_) => Ok(()),
            Step::Hold(at) => self.set_mode(at, Some(Mode::Hold)).await,
            Step::Fail(at) => self.set_mode(at, Some(Mode::Fail)).await,
            Step::Release(at) => self.set_mode(at, None).await,
            Step::Pass(at) => self.pass(at).await,
            Step::Crash(at) => self.crash(at).await,
            Step::Expect(expect) => self.expect(expect).await,
            Step::Abandon(why) => Err(Error::inconclusive(why)),
        }
    }

    /// Refuses a clock fault that could hit a program whose clock cannot be moved, before any step is spent.
    pub(super) async fn check_clocks(&self, steps: &[Step]) -> Result<(), (Option<usize>, Error)> {
        let mut checked = BTreeSet::new();
        for (index, step) in steps.iter().enumerate() {
            let fault = match step {
                Step::Inject(fault) if fault.fault == Kind::Clock => fault,
                _ => continue,
            };
            let mut services = self.within_reach(fault);
            services.retain(|service| checked.insert(service.clone()));
            let refusal = |error: Error| (Some(index), error.within("cannot inject clock"));
            self.injector.lock().await.check_clocks(&services).await.map_err(refusal)?;
        }
        Ok(())
    }

    pub(super) async fn inject(&self, fault: &Fault) -> Result<()> {
        let targets = self.aim(fault).await?;
        let mut injector = self.injector.lock().await;
        let is_skipped = Instant::now() < self.quiet_until.get() && fault.fault != Kind::Clock;
        let reason = match &targets {
            _ if is_skipped => Some("a command has asked for no faults"),
            None => Some("no service has that role"),
            Some(_) => None,
        };
        let services = targets.filter(|_| reason.is_none()).unwrap_or_default();
        let (family, start) = (fault.fault.family(), self.now());
        let description =
            fault.describe() + &reason.map(|reason| format!(" was skipped: {reason}")).unwrap_or_default();
        self.say(if reason.is_some() {
            description.clone()
        } else {
            format!("{description} on {}", services.join(", "))
        });

        let span = FaultSpan {
            id: fault.id.clone(),
            family,
            description,
            services: services.clone(),
            start,
            end: reason.map(|_| start),
        };
        let number = self.with_spans(|spans| {
            spans.push(span);
            spans.len() - 1
        });
        if reason.is_none() {
            let detail = injector.inject(number, &fault.placed(&self.setting.plan.faults)?, &services).await?;
            if fault.keeps_down() && fault.fault != Kind::Restart {
                self.forget_threads(&services).await;
            }
            let is_over = fault.fault == Kind::Restart || (family == Family::Disk && fault.live == Some(true));
            let end = is_over.then(|| self.now());
            self.with_spans(|spans| {
                spans[number].end = end;
                spans[number].description.extend((!detail.is_empty()).then(|| format!(": {detail}")));
            });
        }
        Ok(())
    }

    pub(super) async fn heal(&self, is_meant: impl Fn(usize, &Fault) -> bool) -> Result<()> {
        let healed = self.injector.lock().await.heal(is_meant).await?;
        for number in healed {
            let now = self.now();
            let ended = self.with_spans(|spans| {
                let span = &mut spans[number];
                span.end.is_none().then(|| (span.end = Some(now), span.description.clone()).1)
            });
            ended.into_iter().for_each(|description| self.say(format_args!("healed {description}")));
        }
        Ok(())
    }

    pub(super) fn with_spans<T>(&self, change: impl FnOnce(&mut Vec<FaultSpan>) -> T) -> T {
        change(&mut self.setting.journal.borrow_mut().timeline().faults)
    }

    /// Every timeline ends like this, whatever its last step was.
    pub(super) async fn conclude(&self) -> Result<()> {
        self.release_everything().await?;
        self.heal(|_, _| true).await?;
        self.finish(Ending::Wait).await?;
        let deadline = Instant::now() + self.setting.limits.recovery;
        let trouble = loop {
            match self.trouble(deadline).await? {
                Some((_, _, true)) if Instant::now() < deadline => sleep(RECOVERY_POLL).await,
                trouble => break trouble,
            }
        };
        let (service, detail) = trouble.map(|(service, detail, _)| (service, detail)).unzip();
        self.judge(BuiltIn::Recovers, &service.unwrap_or_default(), detail);
        self.setting.journal.borrow_mut().held(BuiltIn::NoExit);
        Ok(())
    }

    /// The first service that has not recovered, what is wrong, and whether waiting may help.
    async fn trouble(&self, deadline: Instant) -> Result<Option<(String, String, bool)>> {
        let mut is_whole = true;
        for (name, container) in &self.inventory.containers {
            match self.sandbox.project.state(container).await? {
                Some(State::Ready) => {}
                // Refusing to run on damaged data is right.
                Some(State::Exited { .. }) if self.disturbances.borrow().damaged.contains(name) => is_whole = false,
                state => {
                    let may_pass = matches!(state, Some(State::Starting(_) | State::Unhealthy(_)));
                    return Ok(Some((name.clone(), startup::failure(container, state), may_pass)));
                }
            }
        }
        let probes = &self.setting.plan.probes;
        let Some(probe) = probes.recovered().filter(|_| is_whole) else { return Ok(None) };
        let (container, mut output) = (self.container(probes.service())?, Output::default());
        let patience = deadline.saturating_duration_since(Instant::now()).max(Duration::from_secs(30));
        timeout(patience, self.engine().exec(container, &probe, &[], &mut output)).await.unwrap_or(Ok(()))?;
        let said = logs::excerpt("its output", &(output.stdout() + &output.stderr()));
        Ok((output.exit_code != Some(0))
            .then(|| (container.service.clone(), format!("the recovery probe still fails{said}"), true)))
    }
}
