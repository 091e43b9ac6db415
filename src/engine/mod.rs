//! Docker, through bollard. Containers are started through Compose, as Antithesis starts them.
//!
//! Requests use only fields of API 1.41, since bollard does not translate newer ones.

mod builder;
mod compose;
mod containers;
mod control;
mod copy;
mod images;
mod resources;

use std::time::Duration;

use bollard::Docker;
pub use compose::Compose;
pub use containers::{Container, Output, State};
pub use control::{HelperSpec, Mishap, Sharing};
pub use copy::Found;
pub use resources::{Labels, PROJECT_LABEL};

use crate::error::{Context, Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The engine answers a load only when it has read all of it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Engine {
    docker: Docker,
}

impl Engine {
    pub async fn connect() -> Result<Self> {
        let connect =
            async { Docker::connect_with_defaults()?.with_timeout(CONNECT_TIMEOUT).negotiate_version().await };
        let docker = connect.await.or_environment("no Docker engine answers");
        let docker = docker.map_err(|error| error.help("start Docker, or point DOCKER_HOST at it"))?;
        Ok(Self { docker: docker.with_timeout(REQUEST_TIMEOUT) })
    }

    pub async fn version(&self) -> Result<String> {
        let version = self.docker.version().await.or_environment("cannot ask the engine's version")?;
        let parts = [version.version, version.os, version.arch].map(Option::unwrap_or_default);
        Ok(format!("{} on {}/{}", parts[0], parts[1], parts[2]))
    }
}

/// `None` when the engine says that there is no such thing.
fn if_found<T>(answer: Result<T, bollard::errors::Error>, attempt: impl std::fmt::Display) -> Result<Option<T>, Error> {
    match answer {
        Err(bollard::errors::Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        other => other.map(Some).or_environment(attempt),
    }
}
