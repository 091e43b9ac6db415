//! Acts on single containers.

use bollard::errors::Error::{DockerContainerWaitError, DockerResponseServerError};
use bollard::query_parameters::EventsOptions;
use futures_util::{Stream, StreamExt};

use super::{Container, Engine, Labels};
use crate::backend::Status;
use crate::base::error::{Context, Result};

pub struct ContainerEvent {
    pub id: String,
    /// Since 1970, by the engine's clock.
    pub seconds: i64,
    pub change: Change,
}

pub struct Presence {
    pub addresses: Vec<String>,
    /// Changes when the container is started again, and so gets a new network namespace.
    pub since: String,
}

pub enum Change {
    Started,
    /// The engine has sent it a signal.
    Signalled,
    Exited {
        code: i64,
    },
    OutOfMemory,
}

impl Engine {
    pub async fn start(&self, container: &Container) -> Result<()> {
        self.docker
            .start_container(&container.id, None)
            .await
            .map(drop)
            .or_environment(format_args!("cannot start {}", container.service))
    }

    /// Returns once it has stopped.
    pub async fn kill(&self, container: &Container) -> Result<()> {
        match self.docker.kill_container(&container.id, None).await {
            Err(DockerResponseServerError { status_code: 409, .. }) => {}
            killed => killed.or_environment(format_args!("cannot kill {}", container.service))?,
        }
        self.wait(container).await.map(drop)
    }

    pub async fn kill_unless_stopped(&self, container: &Container) -> Result<()> {
        if self.status(container).await? == Status::Stopped { Ok(()) } else { self.kill(container).await }
    }

    pub async fn wait(&self, container: &Container) -> Result<i64> {
        match self.docker.wait_container(&container.id, None).next().await.transpose() {
            Err(DockerContainerWaitError { code, .. }) => Ok(code),
            ended => ended
                .map(|reply| reply.map_or(0, |reply| reply.status_code))
                .or_environment(format_args!("cannot wait for {}", container.service)),
        }
    }

    pub async fn set_paused(&self, container: &Container, is_paused: bool) -> Result<()> {
        let id = &container.id;
        let changed =
            if is_paused { self.docker.pause_container(id).await } else { self.docker.unpause_container(id).await };
        changed.or_environment(format_args!("cannot pause or resume {}", container.service))
    }

    /// `None` while it has no network.
    pub async fn presence(&self, container: &Container) -> Result<Option<Presence>> {
        let found = self.inspect(container).await?;
        let networks = found.network_settings.and_then(|settings| settings.networks).unwrap_or_default();
        let mut addresses: Vec<String> = networks
            .into_values()
            .filter_map(|network| network.ip_address)
            .filter(|address| !address.is_empty())
            .collect();
        addresses.sort();
        let since = found.state.and_then(|state| state.started_at).unwrap_or_default();
        Ok((!addresses.is_empty()).then_some(Presence { addresses, since }))
    }

    /// Each writable volume, and where it is mounted.
    pub async fn mounted_volumes(&self, container: &Container) -> Result<Vec<(String, String)>> {
        let found = self.inspect(container).await?;
        let writable = found.mounts.into_iter().flatten().filter(|mount| mount.rw == Some(true));
        Ok(writable.filter_map(|mount| mount.name.zip(mount.destination)).collect())
    }

    /// From the containers' creation on. Unlike polling, this sees a container that its restart policy brings back.
    pub fn events(&self, labels: &Labels) -> impl Stream<Item = Result<ContainerEvent>> + use<> {
        let mut filters = labels.filter();
        filters.insert("event".into(), ["start", "kill", "die", "oom"].map(String::from).into());
        let options = EventsOptions { since: Some("1".into()), filters: Some(filters), ..Default::default() };
        self.docker.events(Some(options)).map(|event| {
            let event = event.or_environment("cannot follow the engine's events")?;
            let actor = event.actor.unwrap_or_default();
            let code = actor.attributes.and_then(|attributes| attributes.get("exitCode")?.parse().ok());
            let change = match event.action.as_deref() {
                Some("start") => Change::Started,
                Some("kill") => Change::Signalled,
                Some("oom") => Change::OutOfMemory,
                _ => Change::Exited { code: code.unwrap_or(-1) },
            };
            Ok(ContainerEvent { id: actor.id.unwrap_or_default(), seconds: event.time.unwrap_or_default(), change })
        })
    }
}
