//! How each fault is done to a container: by the engine, or by a helper.

use serde_json::json;

use super::disks::Request;
use super::engine::{Container, Labels, Sharing};
use super::isolation::{CLOCK_FOLDER, RUN_LABEL, SHARED_FOLDER};
use super::sandbox::Sandbox;
use crate::backend::{Action, Status};
use crate::base::error::Result;
use crate::base::tree::{Entry, Tree};
use crate::schedule::{DiskFault, Effect, WrittenFault};

const STOP_GRACE_SECONDS: i32 = 15;
const PAUSE_ATTEMPTS: usize = 5;

impl Sandbox<'_> {
    pub(super) async fn act_on(&self, container: &Container, action: Action) -> Result<()> {
        let (engine, node) = (self.engine(), &container.service);
        match action {
            Action::Start => {
                self.remove_link_agent(node).await?;
                engine.start(container).await
            }
            Action::Stop => engine.stop(std::slice::from_ref(container), STOP_GRACE_SECONDS).await,
            Action::Kill => engine.kill(container).await,
            Action::CutPower => self.cut_power(container).await,
            Action::StallDisk(is_stalled) => self.stall_disk(node, is_stalled).await,
            Action::Pause => {
                // On a busy machine, the runtime gives up before every thread has been frozen.
                for _ in 1..PAUSE_ATTEMPTS {
                    if engine.set_paused(container, true).await.is_ok()
                        || engine.status(container).await? != Status::Running
                    {
                        return Ok(());
                    }
                }
                engine.set_paused(container, true).await
            }
            Action::Resume => engine.set_paused(container, false).await,
            Action::LimitCpu(percent) => {
                let current = engine.cpu_limit(container).await?;
                let own = *self.node(node)?.own_cpu_limit.get_or_init(|| current);
                engine.set_cpu_limit(container, percent.map_or(own, |percent| own.at_most(percent))).await
            }
            Action::MoveClock { milliseconds } => {
                let offset = Tree::from_iter([(node, Entry::text(format!("{milliseconds}\n")))]);
                engine.upload(&self.collector()?.id, CLOCK_FOLDER, &offset).await
            }
        }
    }

    /// The agent sees only the volumes that this run created, so no path can lead it to anyone's real files.
    pub(super) async fn damage_volumes(&self, container: &Container, fault: &DiskFault) -> Result<Option<String>> {
        let own = self.engine().volumes(&Labels::default().with(RUN_LABEL, &self.project.name)).await?;
        let mut volumes = self.engine().mounted_volumes(container).await?;
        volumes.retain(|(volume, folder)| own.contains(volume) && folder != SHARED_FOLDER);
        let mut job = json!(WrittenFault::of_effect(Effect::Disk(fault.clone())));
        job["do"] = "disk".into();
        job["service"] = container.service.as_str().into();
        job["folders"] = volumes.iter().map(|(_, folder)| folder.as_str()).collect();
        let changed = self.helper.run(&job, Sharing::Volumes(&volumes)).await?;
        // Otherwise a power loss would undo it.
        self.ask_disks(Request::Sync, Some(&container.service)).await?;
        Ok(Some(changed).filter(|changed| !changed.is_empty()))
    }
}
