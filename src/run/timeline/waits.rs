//! The `wait` step. One that runs out of time leaves the run's verdict unknown.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Timeline;
use crate::backend::{Cluster, Found, whole_lines};
use crate::base::error::{Error, Result};
use crate::oci::Digest;
use crate::schedule::{AtPoint, Awaited, EVERYTHING, Names, Wait};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// Each look copies files out of containers.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

impl<C: Cluster> Timeline<'_, C> {
    pub(super) async fn wait(&self, wait: &Wait) -> Result<()> {
        let (awaited, service, except, limit) = match wait {
            Wait::Time(time) => {
                self.work_ended.run_until_cancelled(sleep(*time)).await;
                return Ok(());
            }
            Wait::Until { awaited, service, except, timeout } => (awaited, service, except, *timeout),
        };
        let services = || self.watched(service.as_ref(), except.as_ref());
        let patience = limit.map_or(DEFAULT_TIMEOUT, |period| period.0);
        let (what, has_come) = match awaited {
            Awaited::Point(point) => {
                let service = service.clone().unwrap_or(Names::One(EVERYTHING.into()));
                return self.await_arrival(&AtPoint { point: point.clone(), service, timeout: limit }).await;
            }
            Awaited::Role(role) => {
                self.check_role(role)?;
                (format!("a {role}"), self.await_role(role, &services()?, patience).await.is_some())
            }
            Awaited::Log { text, count } => {
                let seen = timeout(patience, self.await_log(text, count.unwrap_or(1), &services()?)).await;
                (format!("`{text}` in a log"), seen.ok().transpose()?.is_some())
            }
            Awaited::File(path) => {
                let seen = timeout(patience, self.await_change(path, &services()?)).await;
                (format!("a change to {path}"), seen.ok().transpose()?.is_some())
            }
        };
        if !has_come {
            return Err(Error::inconclusive(format!("time ran out waiting for {what}")));
        }
        self.say(format_args!("saw {what}"));
        Ok(())
    }

    async fn await_log(&self, text: &str, wanted: usize, services: &[String]) -> Result<()> {
        loop {
            let mut found = 0;
            for service in services {
                let mut pending = Vec::new();
                let in_output = |piece: &[u8]| {
                    let lines = whole_lines(&mut pending, piece);
                    found += lines
                        .iter()
                        .filter_map(|line| line.split_once(' '))
                        .filter(|(_, line)| line.contains(text))
                        .count();
                    Ok(())
                };
                self.cluster.read_output(service, None, in_output).await?;
            }
            let in_file = |service: &str, file: Found| {
                if services.iter().any(|wanted| wanted == service) {
                    let lines = BufReader::new(file.content).split(b'\n').map_while(Result::ok);
                    found += lines.filter(|line| String::from_utf8_lossy(line).contains(text)).count();
                }
                Ok(())
            };
            self.cluster.visit_log_files(in_file).await?;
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
                self.cluster.visit_files(service, path, note).await?;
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
