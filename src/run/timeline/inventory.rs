//! What a cluster turns out to hold: test commands, nodes to hit, and catalogs of assertions.

use std::collections::BTreeSet;

use super::{Timeline, last_line};
use crate::backend::{Cluster, FileKind, Found, Program, Status, Stream, whole_lines};
use crate::base::error::Result;
use crate::plan::{CATALOG_FOLDER, Plan, Service, TEST_FOLDER, TestCommand};
use crate::record::Event;
use crate::run::sdk;
use crate::run::sharing::Sharing;
use crate::schedule::Node;

pub struct Inventory {
    /// By template, and then by prefix.
    pub commands: Vec<TestCommand>,
    /// Those whose container is running.
    pub runnable: Vec<TestCommand>,
    pub running: Vec<String>,
    /// The running services that get faults.
    pub nodes: Vec<Node>,
}

impl Inventory {
    fn new(plan: &Plan, commands: Vec<TestCommand>, running: Vec<&Service>) -> Self {
        let sharing = Sharing::of(plan);
        let all_get_faults = |mut hit: Vec<String>| {
            hit.retain(|node| running.iter().any(|service| service.name == *node));
            sharing.first_spared(&hit).is_none()
        };
        let node = |service: &&Service| {
            let alike = if plan.is_hand_written() { &service.image } else { service.group() };
            let group = service.replica_set.clone().or(service.role.clone()).unwrap_or(alike.to_owned());
            let own = [service.name.clone()];
            let has_own_address =
                service.joins("network_mode").is_none() && all_get_faults(sharing.at_addresses_of(&own));
            Node {
                has_own_address,
                is_in_replica_set: service.replica_set.is_some(),
                can_stop: all_get_faults(sharing.stopping_with(&own)),
                ..Node::new(&own[0], &group)
            }
        };
        let nodes = running.iter().filter(|service| service.faults).map(node).collect();
        let running: Vec<String> = running.into_iter().map(|service| service.name.clone()).collect();
        let runnable: Vec<TestCommand> =
            commands.iter().filter(|command| running.contains(&command.service)).cloned().collect();

        Self { commands, runnable, running, nodes }
    }

    /// As it will be if every service is running but the jobs that are known to end.
    pub fn foreseen(plan: &Plan, commands: Vec<TestCommand>) -> Self {
        let is_awaited = |job: &Service| {
            let awaits = |other: &Service| {
                other.definition["depends_on"][&job.name]["condition"] == "service_completed_successfully"
            };
            plan.services.iter().any(awaits)
        };
        let has_ended = |service: &Service| service.may_exit && (!plan.is_hand_written() || is_awaited(service));
        Self::new(plan, commands, plan.services.iter().filter(|service| !has_ended(service)).collect())
    }
}

pub async fn find_commands(cluster: &impl Cluster, plan: &Plan) -> Result<Vec<TestCommand>> {
    let mut commands = BTreeSet::new();
    for service in &plan.services {
        let note = |found: Found| {
            commands.extend(TestCommand::at(&found.path, &service.name).filter(|_| found.kind != FileKind::Folder));
            Ok(())
        };
        cluster.visit_files(&service.name, &format!("/{TEST_FOLDER}/"), note).await?;
    }
    Ok(commands.into_iter().collect())
}

impl<C: Cluster> Timeline<'_, C> {
    pub async fn take_inventory(&self) -> Result<&Inventory> {
        let (plan, script) = (self.run.plan, self.run.script);
        let commands = find_commands(self.cluster, plan).await?;
        let mut running = Vec::new();
        for service in &plan.services {
            if self.cluster.status(&service.name).await? != Status::Stopped {
                running.push(service);
            }
        }
        let inventory = Inventory::new(plan, commands, running);
        let Inventory { commands, runnable, running, .. } = &inventory;
        if self.index == 0 {
            let (left_out, wanted): (Vec<_>, Vec<_>) =
                commands.iter().cloned().partition(|command| script.leaves_out(command));
            // A generated schedule cannot name these, and they are meant to run all the same.
            let mut stranded: Vec<String> = wanted.iter().map(ToString::to_string).collect();
            stranded.retain(|name| runnable.iter().all(|command| command.to_string() != *name));
            self.emit(Event::CommandsFound { commands: wanted, left_out });
            if !stranded.is_empty() && script.schedule().is_none() {
                self.emit(Event::CommandsWanted { names: stranded, must_end: true });
            }
            let mut images = BTreeSet::new();
            for service in plan.services.iter().filter(|service| running.contains(&service.name)) {
                let is_new_image = images.insert(&service.image);
                if is_new_image || commands.iter().any(|command| command.service == service.name) {
                    self.read_catalog(&service.name).await?;
                }
            }
        }
        Ok(self.inventory.get_or_init(|| inventory))
    }

    /// Antithesis scans this folder for the assertions that programs could make. The Python SDK has the same scanner.
    async fn read_catalog(&self, service: &str) -> Result<()> {
        let (folder, mut sources) = (format!("/{CATALOG_FOLDER}"), BTreeSet::new());
        let note = |found: Found| {
            match found.kind {
                FileKind::Link(target) if target.starts_with('/') => {
                    sources.insert(target.trim_end_matches('/').to_owned())
                }
                FileKind::Link(_) => sources.insert(format!("{folder}/{}", found.path)),
                FileKind::File => sources.insert(folder.clone()),
                FileKind::Folder | FileKind::Other => false,
            };
            Ok(())
        };
        self.cluster.visit_files(service, &format!("{folder}/"), note).await?;

        for source in sources {
            let words = ["python3", "-m", "antithesis.catalog", &source].map(String::from).into();
            let (mut pending, mut said) = (Vec::new(), String::new());
            let read = |stream, chunk: &[u8]| {
                if stream == Stream::Stderr {
                    said = last_line(&String::from_utf8_lossy(chunk));
                    return;
                }
                for line in whole_lines(&mut pending, chunk) {
                    match sdk::declaration(service, &line, &source) {
                        Some(assertion) => self.take_message(Event::Asserted(assertion)),
                        None => said = last_line(&line),
                    }
                }
            };
            let program = Program { words, ..Program::default() };
            let scanned =
                tokio::time::timeout(self.run.limits.command, self.cluster.exec(service, &program, read)).await;
            if !matches!(scanned, Ok(Ok(Some(0)))) {
                self.emit(Event::CatalogUnreadable { service: service.into(), why: said });
            }
        }
        Ok(())
    }
}
