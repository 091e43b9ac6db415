//! Docker, or Podman through its Docker socket. Containers are made by Compose, as they are on Antithesis.
//!
//! Requests use only fields of API 1.41, since bollard does not translate newer ones.

mod builder;
mod compose;
mod connection;
mod containers;
mod control;
mod copy;
mod cpu;
mod exec;
mod export;
mod helpers;
mod images;
mod logs;
mod podman;
mod resources;

use bollard::Docker;
pub use compose::Compose;
pub use connection::{Identity, ImageStore, Product};
pub use containers::{Container, Defaults, HealthCheck, ON_DEMAND, State};
pub use control::{Change, ContainerEvent, Presence};
pub use cpu::CpuLimit;
pub use exec::{Attached, Exec};
pub use helpers::{DISKS_LABEL, HelperSpec, NEVER_ROTATED, Sharing};
pub use resources::{Labels, PROJECT_LABEL, SERVICE_LABEL};

use crate::base::error::{Context, Error, Result};

#[derive(Clone)]
pub struct Engine {
    docker: Docker,
    pub identity: Identity,
    /// Such as `unix:///var/run/docker.sock`.
    pub address: String,
    /// Whether Docker's own commands would need to be told that.
    pub is_unusual: bool,
}

/// `None` when the engine says that there is no such thing.
fn if_found<T>(answer: Result<T, bollard::errors::Error>, attempt: impl std::fmt::Display) -> Result<Option<T>, Error> {
    match answer {
        Err(bollard::errors::Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        other => other.map(Some).or_environment(attempt),
    }
}
