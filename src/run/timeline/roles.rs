//! Follows the topology's roles probe, which prints lines of `SERVICE ROLE`.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{POLL_INTERVAL, Timeline, could_not_run, last_line};
use crate::backend::{Cluster, Output, Program, Stream, whole_lines};
use crate::base::error::{Error, Result};
use crate::record::Event;

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Long enough for an election.
pub const ROLE_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Roles {
    /// Each service's role now, and when it took it.
    current: HashMap<String, (String, f64)>,
    /// Waiting for it is pointless.
    cannot_run: bool,
}

impl<C: Cluster> Timeline<'_, C> {
    /// The probe may keep running, and is run again whenever it ends. This ends only if there is none.
    pub(super) async fn watch_roles(&self) -> Result<()> {
        let probes = &self.run.plan.probes;
        let Some(words) = probes.roles() else { return Ok(()) };
        let service = self.node_for(probes.service())?;
        let (program, mut last_said) = (Program { words, ..Program::default() }, None);
        loop {
            let (mut pending, mut output) = (Vec::new(), Output::default());
            let read = |stream, chunk: &[u8]| {
                output.append(stream, chunk);
                if stream == Stream::Stdout {
                    whole_lines(&mut pending, chunk).iter().for_each(|line| self.take_role(line));
                }
            };
            // Its container may be down for now.
            if let Ok(exit_code) = self.cluster.exec(service, &program, read).await {
                self.take_role(&String::from_utf8_lossy(&pending));
                let (said, mut roles) = (last_line(&output.both()), self.roles.borrow_mut());
                roles.cannot_run = roles.current.is_empty() && could_not_run(exit_code);
                if roles.current.is_empty()
                    && !said.is_empty()
                    && last_said.replace(said.clone()).is_none_or(|last| last != said)
                {
                    self.emit(Event::RoleProbeFailed { said: format!("; it said: {said}") });
                }
            }
            sleep(PROBE_INTERVAL).await;
        }
    }

    fn take_role(&self, line: &str) {
        let Some((service, role)) = line.trim().split_once(' ') else { return };
        let roles = &mut self.roles.borrow_mut().current;
        if self.run.plan.service(service).is_none() || roles.get(service).is_some_and(|(known, _)| known == role) {
            return;
        }
        // The first that is seen is no change.
        if roles.insert(service.into(), (role.into(), self.run.recorder.now())).is_some() {
            self.notice_role(service, role);
        }
        self.emit(Event::RoleChanged { service: service.into(), role: role.into() });
        if self.run.plan.probes.leader() == Some(role) {
            self.say(format_args!("{service} is {role}"));
        }
    }

    /// A short timeline may end before its probe has had the time to say anything.
    pub(super) async fn await_any_role(&self) {
        let deadline = Instant::now() + ROLE_PATIENCE;
        let is_silent = || matches!(&*self.roles.borrow(), Roles { current, cannot_run: false } if current.is_empty());
        while self.run.plan.probes.roles.is_some() && is_silent() && Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
        }
    }

    pub(super) fn check_role(&self, role: &str) -> Result<()> {
        let roles = &self.run.plan.probes.role_names;
        if roles.iter().any(|known| known == role) {
            return Ok(());
        }
        let unknown = format!("`{role}` is not a service, a fault's id, or one of the topology's `probes.role_names`");
        Err(Error::input(unknown).suggest(role, roles.iter().chain(&self.inventory().running)))
    }

    /// Of two that claim a role, the later claim is the one to believe.
    pub(super) async fn await_role(&self, role: &str, among: &[String], patience: Duration) -> Option<String> {
        let deadline = Instant::now() + patience;
        let holder = || {
            let (roles, nodes) = (self.roles.borrow(), self.nodes.borrow());
            let claims =
                among.iter().filter(|name| nodes.is_up(name)).filter_map(|name| Some((name, roles.current.get(name)?)));
            let latest = claims.filter(|(_, (held, _))| held == role).max_by(|(_, (_, a)), (_, (_, b))| a.total_cmp(b));
            latest.map(|(name, _)| name.clone())
        };
        while holder().is_none() && !self.roles.borrow().cannot_run && Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
        }
        holder()
    }
}
