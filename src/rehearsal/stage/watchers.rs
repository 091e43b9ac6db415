//! What is watched all through a timeline: exits, roles, and what containers tell the SDK.

use std::time::Duration;

use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::Stage;
use super::commands::{SLOTS, slot_name};
use crate::engine::{Container, Mishap, Sharing};
use crate::error::Result;
use crate::rehearsal::faults::Helper;
use crate::rehearsal::isolation::STOP_FOLDER;
use crate::rehearsal::journal::{BuiltIn, RoleChange};
use crate::rehearsal::schedule::Kind;
use crate::topology::Plan;
use crate::tree::{Entry, Tree};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// A line that the collector found.
#[derive(Deserialize)]
struct Collected {
    /// A service, a command's slot, or one of the collector's own files, whose names start with a slash.
    origin: String,
    line: String,
}

/// It must be running before any service is.
pub async fn start_collector(helper: &Helper, plan: &Plan, moves_clocks: bool) -> Result<Container> {
    let origins: Vec<String> =
        plan.services.iter().map(|service| service.name.clone()).chain((0..SLOTS).map(slot_name)).collect();
    helper
        .start(&json!({"do": "collect", "origins": origins, "clocks": moves_clocks}), Sharing::Nothing)
        .await
        .map_err(|error| error.within("cannot collect SDK output"))
}

/// Adds `chunk` to `pending`, and takes out the lines that are now whole.
fn whole_lines(pending: &mut Vec<u8>, chunk: &[u8]) -> Vec<String> {
    let end = chunk.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| pending.len() + last + 1);
    pending.extend_from_slice(chunk);
    let lines = String::from_utf8_lossy(&pending[..end]).lines().map(str::to_owned).collect();
    pending.drain(..end);
    lines
}

impl Stage<'_> {
    pub(super) async fn watch_exits(&self) -> Result<()> {
        let mut mishaps = std::pin::pin!(self.engine().mishaps(&self.sandbox.project.labels()));
        while let Some(mishap) = mishaps.try_next().await? {
            let (service, what) = match mishap {
                Mishap::OutOfMemory { service } => (service, "ran out of memory".to_owned()),
                Mishap::Exited { service, code } => {
                    let mut disturbances = self.disturbances.borrow_mut();
                    let is_done = code == "0"
                        && self
                            .setting
                            .plan
                            .service(&service)
                            .is_some_and(|service| service.may_exit && !service.faults);
                    if disturbances.being_stopped.remove(&service) {
                        continue;
                    }
                    disturbances.unavailable.insert(service.clone());
                    if is_done || disturbances.damaged.contains(&service) {
                        continue;
                    }
                    (service, format!("exited with code {code}"))
                }
            };
            self.judge(BuiltIn::NoExit, &service, Some(format!("{service} {what}")));
        }
        Err(crate::error::Error::environment("the engine stopped sending events"))
    }

    /// The probe prints lines of `SERVICE ROLE`. It may keep running, and is run again whenever it ends.
    pub(super) async fn watch_roles(&self) -> Result<()> {
        let probes = &self.setting.plan.probes;
        let Some(probe) = probes.roles() else { return Ok(()) };
        let container = self.container(probes.service())?;
        loop {
            let mut pending = Vec::new();
            let read = |is_stderr: bool, chunk: &[u8]| {
                let lines = if is_stderr { Vec::new() } else { whole_lines(&mut pending, chunk) };
                lines
                    .iter()
                    .filter_map(|line| line.trim().split_once(' '))
                    .for_each(|(service, role)| self.note_role(service, role));
            };
            // Its container may be down for now.
            let _ = self.engine().exec_streaming(container, &probe, &[], read).await;
            sleep(PROBE_INTERVAL).await;
        }
    }

    fn note_role(&self, service: &str, role: &str) {
        if !self.inventory.containers.contains_key(service)
            || self.roles.borrow().get(service).is_some_and(|(known, _)| known == role)
        {
            return;
        }
        let seconds = self.now();
        self.roles.borrow_mut().insert(service.into(), (role.into(), seconds));
        self.setting.journal.borrow_mut().timeline().roles.push(RoleChange {
            service: service.into(),
            role: role.into(),
            seconds,
        });
        if self.setting.plan.probes.leader() == Some(role) {
            self.say(format_args!("{service} is {role}"));
        }
    }

    /// Ends when the collector does, with everything read.
    pub(super) async fn listen_to_collector(&self) -> Result<()> {
        let mut chunks = std::pin::pin!(self.engine().output(self.collector, None, true));
        let mut pending = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            for collected in
                whole_lines(&mut pending, &chunk).iter().filter_map(|line| serde_json::from_str::<Collected>(line).ok())
            {
                match collected.origin.as_str() {
                    "/stop" => self.stop_faults(&collected.line).await?,
                    "/points" => self.note_arrival(&collected.line).await?,
                    origin => self.note_message(origin, &collected.line),
                }
            }
        }
        Ok(())
    }

    fn note_message(&self, origin: &str, line: &str) {
        let of_slot = origin
            .strip_prefix('+')
            .and_then(|slot| self.commands.borrow().slot_services.get(&slot.parse().ok()?).cloned());
        let service = of_slot.as_deref().unwrap_or(origin);
        let mut journal = self.setting.journal.borrow_mut();
        let Ok(message) = serde_json::from_str(line) else {
            let doubt = format!("{service} wrote SDK output that is not JSON, so an assertion may have been missed");
            if !line.trim().is_empty() && !journal.doubts.contains(&doubt) {
                journal.doubts.push(doubt);
            }
            return;
        };
        let moment = journal.moment(service, String::new());
        let violated = journal.assertions.record(&message, || moment);
        drop(journal);
        violated.into_iter().for_each(|name| self.say(format_args!("FAILED: {}", name.replace(char::is_control, " "))));
    }

    /// `request` is a token to answer with, and a number of seconds. Overlapping requests merge.
    async fn stop_faults(&self, request: &str) -> Result<()> {
        let (token, seconds) = request.trim().split_once(' ').unwrap_or((request.trim(), ""));
        let length = seconds
            .parse()
            .ok()
            .and_then(|seconds: f64| Duration::try_from_secs_f64(seconds.min(86_400.0)).ok())
            .unwrap_or_default();
        let extend = || self.quiet_until.set(self.quiet_until.get().max(Instant::now() + length));
        self.say(format_args!("a command stops faults for {} s", length.as_secs_f64()));
        extend();
        self.heal(|_, fault| fault.fault != Kind::Clock).await?;
        extend();
        let token: String = token.chars().filter(|c| c.is_ascii_hexdigit() || *c == '-').collect();
        self.engine().upload(&self.collector.id, STOP_FOLDER, &Tree::from_iter([(token, Entry::text(""))])).await
    }
}
