//! Hears from a sandbox's containers: through the engine, and through a helper that reads their shared volume.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc::Sender;

use super::engine::{Change, Container, ContainerEvent, Sharing};
use super::isolation::{
    LIBRARY_FOLDER, LIBRARY_PATH, LogMount, POINTS_FOLDER, SHARED_FOLDER, STOP_FOLDER, TOOLS_FOLDER,
};
use super::sandbox::{Node, Sandbox};
use crate::backend::{Answer, Cluster, FileKind, Found, Observation, whole_lines};
use crate::base::error::{Error, Result};
use crate::base::tree::{self, Entry, Tree};

const LONGEST_QUIET_SECONDS: f64 = 86_400.0;

/// A line that the collector prints.
#[derive(Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
enum Report {
    Sdk {
        node: String,
        line: String,
        is_unfinished: bool,
    },
    Lost {
        node: String,
        why: String,
    },
    Log {
        node: String,
        line: String,
    },
    /// A token to answer with, and a number of seconds.
    Quiet {
        line: String,
    },
    /// A token, a node and a point.
    Arrival {
        line: String,
    },
    /// With the number of reports before it.
    End {
        reports: u64,
    },
}

impl Sandbox<'_> {
    /// It must be running before any node is.
    pub(super) async fn start_collector(&self, nodes: &BTreeMap<String, Node>) -> Result<Container> {
        let mut owners = BTreeMap::new();
        for (name, node) in nodes {
            owners.insert(name, self.user_id(node).await?);
        }
        let mut volumes = Vec::new();
        for (number, LogMount { service, volume, .. }) in self.isolated.log_mounts.iter().enumerate() {
            if let Some(volume) = volume {
                volumes.push((format!("{}_{volume}", self.project.name), format!("/logs/{service}/{number}")));
            }
        }
        let job = json!({
            "do": "collect",
            "owners": owners,
            "seed": self.seed,
            "fatal_lines": self.docker.plan.probes.fatal_lines(),
            "libraries": self.instruments.has_libraries,
        });
        let started = self.helper.start(&job, Sharing::Collector(&volumes)).await;
        let collector = started.map_err(|error| error.within("cannot collect SDK output"))?;

        let fill = |found: Found| {
            if found.kind == FileKind::File {
                io::copy(
                    found.content,
                    &mut std::fs::File::create(self.folder.join(LIBRARY_FOLDER).join(found.path))?,
                )?;
            }
            Ok(())
        };
        self.engine().visit(&collector.id, &format!("{TOOLS_FOLDER}/voidstar"), fill).await?;
        Ok(collector)
    }

    async fn user_id(&self, node: &Node) -> Result<u32> {
        let user = node.user.split(':').next().unwrap_or_default();
        let mut id = user.parse().ok();
        if id.is_none() && !user.is_empty() {
            let look_up = |passwords: Found| {
                let mut lines = BufReader::new(passwords.content).lines().map_while(Result::ok);
                id = lines.find_map(|line| line.strip_prefix(&format!("{user}:"))?.split(':').nth(1)?.parse().ok());
                Ok(())
            };
            self.engine().visit(&node.container.id, "/etc/passwd", look_up).await?;
        }
        Ok(id.unwrap_or(0))
    }

    /// Without a library of ours to mount over it, an image's own would swallow every message.
    pub(super) async fn report_foreign_libraries(&self, observer: &Sender<Observation>) -> Result<()> {
        for service in self.docker.plan.services.iter().filter(|_| !self.instruments.has_libraries) {
            let mut is_there = false;
            let note = |_: Found| {
                is_there = true;
                Ok(())
            };
            self.visit_files(&service.name, LIBRARY_PATH, note).await?;
            if is_there {
                let why = format!("its image has {LIBRARY_PATH}, which topo can replace only on an amd64 engine");
                let _ = observer.send(Observation::SdkOutputLost { node: service.name.clone(), why }).await;
            }
        }
        Ok(())
    }

    /// Ends when the collector does, and fails unless all that it said has arrived.
    pub(super) async fn listen_to_collector(&self, observer: &Sender<Observation>) -> Result<()> {
        let mut chunks = std::pin::pin!(self.engine().output(self.collector()?, None, true));
        let (mut pending, mut count, mut last_words) = (Vec::new(), 0, String::new());
        while let Some(chunk) = chunks.try_next().await? {
            for line in whole_lines(&mut pending, &chunk) {
                match serde_json::from_str(&line) {
                    Ok(Report::End { reports }) if reports == count => return Ok(()),
                    Ok(report) => {
                        count += 1;
                        if let Some(observation) = observation_of(report) {
                            let _ = observer.send(observation).await;
                        }
                    }
                    Err(_) => last_words = line,
                }
            }
        }
        Err(Error::environment(format!("the collector of SDK output ended early: {last_words}")))
    }

    /// Ends only with an error.
    pub(super) async fn watch_containers(&self, observer: &Sender<Observation>) -> Result<()> {
        let mut events = std::pin::pin!(self.engine().events(&self.project.labels()));
        let mut followers = FuturesUnordered::new();
        loop {
            let event = tokio::select! {
                event = events.try_next() => event?,
                Some(()) = followers.next() => continue,
            };
            let ContainerEvent { id, seconds, change } =
                event.ok_or_else(|| Error::environment("the engine stopped sending events"))?;
            let Some(container) = self.all_containers().find(|container| container.id == id) else { continue };
            let node = container.service.clone();
            let observation = match change {
                Change::Started => {
                    followers.push(self.follow(container, seconds, observer));
                    Observation::Started { node }
                }
                Change::Exited { code } => Observation::Exited { node, code },
                Change::OutOfMemory => Observation::OutOfMemory { node },
            };
            // A follower may be ahead of us in the channel's queue, so it must be polled meanwhile.
            let mut sent = std::pin::pin!(observer.send(observation));
            loop {
                tokio::select! {
                    _ = &mut sent => break,
                    Some(()) = followers.next() => {}
                }
            }
        }
    }

    /// A failure here loses nothing, since the whole output is read again at the end.
    async fn follow(&self, container: &Container, from: i64, observer: &Sender<Observation>) {
        let mut pieces = std::pin::pin!(self.engine().stamped_output(container, Some(from)));
        while let Some(Ok(piece)) = pieces.next().await {
            let _ = observer.send(Observation::Output { node: container.service.clone(), piece }).await;
        }
    }

    /// A waiting program looks for a file that has its token as its name.
    pub(super) async fn publish(&self, answers: &[Answer]) -> Result<()> {
        let plain = |token: &str| token.replace(|c: char| !c.is_ascii_hexdigit(), "-");
        let mut files = Tree::default();
        for answer in answers {
            let (folder, name, text) = match answer {
                Answer::FaultsStopped { token } => (STOP_FOLDER, plain(token), ""),
                // The hook's exit code.
                Answer::GoOn { token, fails } => (POINTS_FOLDER, plain(token), if *fails { "1\n" } else { "0\n" }),
                Answer::Wanted { node, point, is_wanted } => (
                    POINTS_FOLDER,
                    format!("{node}/{}", point.replace('/', "+")),
                    if *is_wanted { "wanted" } else { "" },
                ),
            };
            files.insert(tree::join(tree::split(folder).1, &name), Entry::text(text));
        }
        if files.is_empty() { Ok(()) } else { self.engine().upload(&self.collector()?.id, SHARED_FOLDER, &files).await }
    }
}

fn observation_of(report: Report) -> Option<Observation> {
    Some(match report {
        Report::Sdk { node, line, is_unfinished } => Observation::SdkLine { node, line, is_unfinished },
        Report::Lost { node, why } => Observation::SdkOutputLost { node, why },
        Report::Log { node, line } => Observation::SuspectLine { node, line },
        Report::Quiet { line } => {
            let mut words = line.split_whitespace();
            let token = words.next()?.to_owned();
            let seconds = words.next().and_then(|seconds| seconds.parse().ok()).unwrap_or(0.0_f64);
            let length = Duration::try_from_secs_f64(seconds.min(LONGEST_QUIET_SECONDS)).unwrap_or_default();
            Observation::QuietRequest { token, length }
        }
        Report::Arrival { line } => {
            let mut words = line.split_whitespace().map(str::to_owned);
            Observation::Arrival { token: words.next()?, node: words.next()?, point: words.next()? }
        }
        Report::End { .. } => return None,
    })
}
