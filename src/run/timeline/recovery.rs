//! Waits for the system to recover: for every node to be healthy, and for the topology's probe to pass.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::{Timeline, could_not_run, last_line};
use crate::backend::{Cluster, Health, Status};
use crate::base::error::Result;
use crate::record::{Event, Trouble, logs};

const RECOVERY_POLL: Duration = Duration::from_millis(500);
/// The least that the last try of the probe gets, unless the limit itself is less.
const LAST_PROBE_PATIENCE: Duration = Duration::from_secs(10);

enum Look {
    Recovered,
    NotYet(Trouble),
    Never(Trouble),
    /// The probe cannot say.
    Unknowable(Event),
}

impl<C: Cluster> Timeline<'_, C> {
    /// For when the last fault has just been healed.
    pub(super) async fn time_recovery(&self) -> Result<Event> {
        let healed = Instant::now();
        let outcome = self.await_recovery().await?;
        if matches!(outcome, Event::RecoveryChecked { trouble: None }) {
            self.emit(Event::Recovered { after_seconds: healed.elapsed().as_millis() as f64 / 1000.0 });
        }
        Ok(outcome)
    }

    /// The limit counts from now. Returns the event that says how it went.
    pub(super) async fn await_recovery(&self) -> Result<Event> {
        let deadline = Instant::now() + self.run.limits.recovery;
        loop {
            match self.look(deadline).await? {
                Look::Recovered => return Ok(Event::RecoveryChecked { trouble: None }),
                Look::NotYet(_) if Instant::now() < deadline => sleep(RECOVERY_POLL).await,
                Look::NotYet(trouble) | Look::Never(trouble) => {
                    return Ok(Event::RecoveryChecked { trouble: Some(trouble) });
                }
                Look::Unknowable(event) => return Ok(event),
            }
        }
    }

    async fn look(&self, deadline: Instant) -> Result<Look> {
        let (plan, mut is_whole) = (self.run.plan, true);
        let healths = try_join_all(plan.services.iter().map(|service| self.cluster.health(&service.name))).await?;
        for (service, health) in plan.services.iter().zip(healths) {
            let node = &service.name;
            let trouble = Trouble { service: node.clone(), detail: health.complaint(node) };
            match health {
                Health::Ready => {}
                Health::Exited { code: 0, .. } if service.may_exit || self.worker.borrow().as_ref() == Some(node) => {}
                // Refusing to run on damaged data is right.
                Health::Exited { .. } if self.nodes.borrow().damaged.contains(node) => is_whole = false,
                Health::Starting(_) | Health::Unhealthy(_) => return Ok(Look::NotYet(trouble)),
                Health::NotStarted | Health::Exited { .. } | Health::Removed => return Ok(Look::Never(trouble)),
            }
        }
        let Some(words) = plan.probes.recovered().filter(|_| is_whole) else { return Ok(Look::Recovered) };
        let service = self.node_for(plan.probes.service())?;
        let broken = |said| Look::Unknowable(Event::ProbeBroken { probe: "recovered".into(), said });
        let least = LAST_PROBE_PATIENCE.min(self.run.limits.recovery);
        Ok(match self.probe(service, words, deadline.saturating_duration_since(Instant::now()).max(least)).await {
            Ok((Some(0), _)) => Look::Recovered,
            Ok((exit_code, output)) if could_not_run(exit_code) => broken(last_line(&output.both())),
            Ok((_, output)) => {
                let detail = format!("the recovery probe still fails{}", logs::excerpt("its output", &output.both()));
                Look::NotYet(Trouble { service: service.into(), detail })
            }
            Err(_) if self.cluster.status(service).await? == Status::Stopped => broken(format!("{service} has exited")),
            Err(error) => return Err(error),
        })
    }
}
