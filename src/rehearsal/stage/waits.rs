//! The `wait` step. One that runs out of time leaves the run's verdict unknown.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::{sleep, timeout};

use super::Stage;
use crate::engine::Found;
use crate::error::{Error, Result};
use crate::image::Digest;
use crate::rehearsal::schedule::{AtPoint, EVERYTHING, Target, Wait};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// Each look copies files out of containers.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

impl Stage<'_> {
    pub(super) async fn wait(&self, wait: &Wait) -> Result<()> {
        if let Some(point) = wait.point.clone() {
            let service = wait.service.clone().unwrap_or(Target::One(EVERYTHING.into()));
            return self.await_arrival(&AtPoint { point, service, timeout: wait.timeout }).await;
        }
        let services = self.watched(wait.service.as_ref(), wait.except.as_ref())?;
        let patience = wait.timeout.map_or(DEFAULT_TIMEOUT, |period| period.0);
        let (what, outcome) = match wait {
            Wait { role: Some(role), .. } => {
                self.check_role(role)?;
                (format!("a {role}"), self.await_role(role, &services, patience).await.map(|_| Ok(())))
            }
            Wait { log: Some(text), count, .. } => (
                format!("`{text}` in a log"),
                timeout(patience, self.await_log(text, count.unwrap_or(1), &services)).await.ok(),
            ),
            Wait { file: Some(path), .. } => {
                (format!("a change to {path}"), timeout(patience, self.await_change(path, &services)).await.ok())
            }
            Wait { time, .. } => {
                sleep(time.map_or(Duration::ZERO, |period| period.0)).await;
                return Ok(());
            }
        };
        outcome.ok_or_else(|| Error::inconclusive(format!("time ran out waiting for {what}")))??;
        self.say(format_args!("saw {what}"));
        Ok(())
    }

    async fn await_log(&self, text: &str, wanted: usize, services: &[String]) -> Result<()> {
        let count = |log: &mut dyn BufRead| {
            log.split(b'\n').map_while(Result::ok).filter(|line| String::from_utf8_lossy(line).contains(text)).count()
        };
        loop {
            let mut found = 0;
            for service in services {
                let container = self.container(service)?;
                found += count(
                    &mut &self.engine().output(container, None, false).try_collect::<Vec<_>>().await?.concat()[..],
                );
                for folder in self.sandbox.log_folders(service) {
                    let in_file = |file: Found| {
                        found += if file.path.ends_with(".log") { count(&mut BufReader::new(file.content)) } else { 0 };
                        Ok(())
                    };
                    self.engine().visit(&container.id, folder, in_file).await?;
                }
            }
            if found >= wanted {
                return Ok(());
            }
            sleep(LOOK_INTERVAL).await;
        }
    }

    async fn await_change(&self, path: &str, services: &[String]) -> Result<()> {
        let look = async || {
            let mut contents = Vec::new();
            for service in services {
                let note = |file: Found| {
                    Digest::of_reader(file.content).map(|digest| contents.push((service, file.path, digest)))
                };
                self.engine().visit(&self.container(service)?.id, path, note).await?;
            }
            Ok::<_, Error>(contents)
        };
        let before = look().await?;
        while look().await? == before {
            sleep(LOOK_INTERVAL).await;
        }
        Ok(())
    }
}
