//! Hears from a sandbox's containers: through the engine, and through a helper that reads their shared volume.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;
use tokio::sync::mpsc::Sender;

use super::engine::{Change, Container, ContainerEvent, Sharing};
use super::isolation::{
    LIBRARY_FOLDER, LIBRARY_PATH, LogMount, POINTS_FOLDER, SHARED_FOLDER, STOP_FOLDER, TOOLS_FOLDER,
};
use super::reports::{Report, Reports};
use super::sandbox::{Node, Sandbox};
use crate::backend::{Answer, Cluster, FileKind, Found, Observation};
use crate::base::error::{Error, Result};
use crate::base::tree::{self, Entry, Tree};

/// In the collector. It has a folder for each node, and in that one for each of its log volumes.
pub const LOGS_FOLDER: &str = "/logs";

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
                volumes.push((format!("{}_{volume}", self.project.name), format!("{LOGS_FOLDER}/{service}/{number}")));
            }
        }
        let job = json!({
            "do": "collect",
            "owners": owners,
            "seed": self.seed,
            "logs": LOGS_FOLDER,
            "fatal_lines": self.docker.plan.probes.fatal_lines(),
            "awaited_lines": self.listening.lines,
            "is_alert": self.listening.is_alert,
            "coverage": self.listening.coverage,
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
        let mut reports = Reports::default();
        while let Some(chunk) = chunks.try_next().await? {
            for observation in reports.read(&chunk).into_iter().filter_map(Report::observation) {
                let _ = observer.send(observation).await;
            }
            if reports.are_complete {
                return Ok(());
            }
        }
        Err(reports.early_end())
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
                Change::Signalled => {
                    self.signalled.borrow_mut().insert(node);
                    continue;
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
        let mut pieces = std::pin::pin!(self.engine().stamped_output(container, None, Some(from)));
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
