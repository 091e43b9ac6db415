//! Disks that can be stalled and lose power. One helper, the keeper, makes them and acts on them.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Docker;
use super::engine::{Container, DISKS_LABEL, Engine, Labels, Sharing};
use super::helper::Helper;
use super::isolation::{self, DataVolume, Isolated, RUN_LABEL};
use super::resident::Resident;
use super::sandbox::Sandbox;
use crate::backend::Status;
use crate::base::error::Result;

const STOP_GRACE_SECONDS: i32 = 10;
/// How long the engine may take to say that it has sent a signal, and that signal to reach every process.
const SIGNAL_PATIENCE: Duration = Duration::from_secs(5);
const SIGNAL_SPREAD: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Sync,
    Stall,
    Thaw,
    Cut,
    Restore,
    IsUsed,
}

pub struct Disks {
    keeper: Resident,
    /// On the engine's host. It has a device for each disk, named by its number.
    device_folder: String,
    /// The node of each.
    owners: Vec<String>,
}

impl Disks {
    pub async fn make(helper: &Helper, owners: Vec<String>) -> Result<Self> {
        let (devices, files) = (format!("{}_topo-devices", helper.run), format!("{}_topo-disks", helper.run));
        let label = (RUN_LABEL, helper.run.as_str());
        let in_memory = [("type", "tmpfs"), ("device", "tmpfs"), ("o", "dev")];
        let device_folder = helper.engine.create_volume(&devices, label, &in_memory).await?;
        helper.engine.create_volume(&files, label, &[]).await?;
        let job = json!({"do": "keep_disks", "run": helper.run, "disks": owners.len()});
        let volumes = [(devices, "/devices".into()), (files, "/files".into())];
        let disks =
            Self { keeper: helper.start_resident(&job, Sharing::Disks(&volumes)).await?, device_folder, owners };
        disks.ask(Request::Sync, None).await.map(|_| disks)
    }

    /// For the engine's local driver.
    pub fn volume_options(&self, disk: usize) -> [(&'static str, String); 2] {
        [("type", "ext4".into()), ("device", format!("{}/{disk}", self.device_folder))]
    }

    /// Of a node's disks, or of all. Returns whether any says yes.
    pub async fn ask(&self, request: Request, node: Option<&str>) -> Result<bool> {
        let is_meant = |disk: &usize| node.is_none_or(|node| self.owners[*disk] == node);
        let disks = Vec::from_iter((0..self.owners.len()).filter(is_meant));
        Ok(self.keeper.ask(json!({"do": request, "disks": disks})).await? == true)
    }
}

/// Ends a run's keeper, with every disk thawed. Until then, a node that waits for its disk cannot even be killed.
pub async fn release(run: &str, engine: &Engine) -> Result<()> {
    for keeper in engine.containers(&Labels::default().with(RUN_LABEL, run).with(DISKS_LABEL.0, DISKS_LABEL.1)).await? {
        engine.stop(std::slice::from_ref(&keeper), STOP_GRACE_SECONDS).await?;
        // One that was killed thaws what it left when it is started again.
        if engine.wait(&keeper).await? != 0 && engine.start(&keeper).await.is_ok() {
            engine.wait(&keeper).await?;
        }
    }
    Ok(())
}

impl Docker<'_> {
    /// Names them in `compose`, if they have no name.
    pub(super) async fn data_volumes(&self, isolated: &Isolated, compose: &mut Value) -> Result<Vec<DataVolume>> {
        let mut of_images = HashMap::new();
        for service in self.plan.services.iter().filter(|service| service.faults) {
            let image = compose["services"][&service.name]["image"].as_str().unwrap_or_default();
            of_images.insert(service.name.as_str(), self.engine.volumes_of_image(image).await?);
        }
        Ok(isolation::data_volumes(compose, &of_images, &isolated.log_mounts))
    }
}

impl Sandbox<'_> {
    /// Makes a disk for each data volume of `compose`, and puts the volume on it.
    pub(super) async fn make_disks(&self, compose: &mut Value) -> Result<()> {
        let volumes = self.docker.data_volumes(&self.isolated, compose).await?;
        let made = Disks::make(&self.helper, volumes.iter().map(|volume| volume.node.clone()).collect()).await;
        let disks = made.map_err(|error| error.within("cannot give the nodes disks"))?;
        for (number, DataVolume { name, .. }) in volumes.iter().enumerate() {
            let options = disks.volume_options(number).map(|(key, value)| (key.to_owned(), value.into()));
            compose["volumes"][name]["driver_opts"] = Value::Object(options.into_iter().collect());
            crate::base::json::set_entry(
                &mut compose["volumes"][name],
                "labels",
                RUN_LABEL,
                self.project.name.as_str(),
            );
        }
        self.disks.get_or_init(|| disks);
        Ok(())
    }

    pub(super) async fn ask_disks(&self, request: Request, node: Option<&str>) -> Result<bool> {
        match self.disks.get() {
            Some(disks) => disks.ask(request, node).await,
            None => Ok(false),
        }
    }

    pub(super) async fn stall_disk(&self, node: &str, is_stalled: bool) -> Result<()> {
        self.ask_disks(if is_stalled { Request::Stall } else { Request::Thaw }, Some(node)).await?;
        let mut stalled = self.stalled.borrow_mut();
        _ = if is_stalled { stalled.insert(node.into()) } else { stalled.remove(node) };
        Ok(())
    }

    /// The disk goes only once no process can see that, since a real power loss gives no errors.
    pub(super) async fn cut_power(&self, container: &Container) -> Result<()> {
        let (node, engine) = (container.service.as_str(), self.engine());
        let cut = async || self.ask_disks(Request::Cut, Some(node)).await;
        let is_stalled = self.stalled.borrow_mut().remove(node);
        if is_stalled && engine.status(container).await? != Status::Stopped {
            // The kill cannot end before the writes that are waiting have been let go.
            self.signalled.borrow_mut().remove(node);
            let cut_once_signalled = async {
                let deadline = Instant::now() + SIGNAL_PATIENCE;
                while !self.signalled.borrow().contains(node) && Instant::now() < deadline {
                    sleep(Duration::from_millis(5)).await;
                }
                sleep(SIGNAL_SPREAD).await;
                cut().await
            };
            tokio::try_join!(engine.kill(container), cut_once_signalled)?;
        } else {
            engine.kill_unless_stopped(container).await?;
            cut().await?;
        }
        self.ask_disks(Request::Restore, Some(node)).await.map(drop)
    }
}
