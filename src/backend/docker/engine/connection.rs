//! Finds the engine, and learns which one it is.

use std::fmt;
use std::time::Duration;

use bollard::Docker;
use serde::Serialize;
use tokio::process::Command;

use super::Engine;
use crate::base::environment::variable;
use crate::base::error::{Context, Result};

const DOCKER_SOCKET: &str = "unix:///var/run/docker.sock";
const NO_ANSWER: &str = "no Docker engine answers";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The engine answers a load only when it has read all of it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Product {
    Docker,
    Podman,
}

#[derive(Clone, Debug, Serialize)]
pub struct Identity {
    pub product: Product,
    pub version: String,
    /// Such as `linux/arm64`.
    pub platform: String,
    pub kernel: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ImageStore {
    Classic,
    Containerd,
    Podman,
}

impl Engine {
    /// The one that `DOCKER_HOST` or Docker's context names, or else the first of the usual sockets that answers.
    pub async fn connect() -> Result<Self> {
        let named = bollard::context::resolve_host("").or_environment(NO_ANSWER)?;
        if !named.is_empty() {
            return Self::connect_to(&named).await.map_err(|error| error.help(format!("start the engine at {named}")));
        }
        let error = match Self::connect_to(DOCKER_SOCKET).await {
            Ok(engine) => return Ok(engine),
            Err(error) => error,
        };
        for socket in other_sockets() {
            if let Ok(engine) = Self::connect_to(&socket).await {
                return Ok(Self { is_unusual: true, ..engine });
            }
        }
        Err(error
            .help("start Docker, or Podman's socket with `systemctl --user start podman.socket`, or set DOCKER_HOST"))
    }

    async fn connect_to(host: &str) -> Result<Self> {
        let docker = Docker::connect_with_host(host).or_environment(NO_ANSWER)?.with_timeout(CONNECT_TIMEOUT);
        let docker = docker.negotiate_version().await.or_environment(NO_ANSWER)?;
        let about = docker.version().await.or_environment(NO_ANSWER)?;
        let is_podman = about.components.iter().flatten().any(|component| component.name.starts_with("Podman"));
        let identity = Identity {
            product: if is_podman { Product::Podman } else { Product::Docker },
            version: about.version.unwrap_or_default(),
            platform: format!("{}/{}", about.os.unwrap_or_default(), about.arch.unwrap_or_default()),
            kernel: about.kernel_version.unwrap_or_default(),
        };
        Ok(Self { docker: docker.with_timeout(REQUEST_TIMEOUT), identity, address: host.to_owned(), is_unusual: false })
    }

    pub async fn image_store(&self) -> Result<ImageStore> {
        if self.identity.product == Product::Podman {
            return Ok(ImageStore::Podman);
        }
        let info = self.docker.info().await.or_environment("cannot ask about the engine")?;
        let mut facts = info.driver_status.into_iter().flatten().flatten();
        let has_snapshotter = facts.any(|fact| fact.starts_with("io.containerd.snapshotter"));
        Ok(if has_snapshotter { ImageStore::Containerd } else { ImageStore::Classic })
    }

    /// Those of the engine's machine. The memory is in bytes.
    pub async fn memory_and_cores(&self) -> Result<(u64, usize)> {
        let info = self.docker.info().await.or_environment("cannot ask about the engine")?;
        Ok((info.mem_total.unwrap_or_default().unsigned_abs(), info.ncpu.unwrap_or_default().max(1) as usize))
    }

    /// Makes one of Docker's own commands use this engine.
    pub(super) fn direct(&self, command: &mut Command) {
        if self.is_unusual {
            command.env("DOCKER_HOST", &self.address);
        }
    }
}

/// Rootless Docker's, and Podman's: rootless, as root, and in its virtual machine on macOS.
fn other_sockets() -> impl Iterator<Item = String> {
    let below = |folder: &str, path: &str| variable(folder).map(|folder| format!("unix://{folder}/{path}"));
    let sockets = [
        variable("CONTAINER_HOST").filter(|host| host.starts_with("unix://")),
        below("XDG_RUNTIME_DIR", "docker.sock"),
        below("XDG_RUNTIME_DIR", "podman/podman.sock"),
        Some("unix:///run/podman/podman.sock".to_owned()),
        below("TMPDIR", "podman/podman-machine-default-api.sock"),
    ];
    sockets.into_iter().flatten()
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} on {}", self.product, self.version, self.platform)
    }
}

impl fmt::Display for ImageStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Classic => "the classic image store",
            Self::Containerd => "the containerd image store",
            Self::Podman => "Podman's image store",
        })
    }
}
