//! Makes the helper containers, which act inside the namespaces of others.

use bollard::models::{ContainerConfig, ContainerCreateBody, HostConfig, Mount, MountType, MountVolumeOptions};
use bollard::query_parameters::{AttachContainerOptions, CommitContainerOptions};

use super::{Attached, Container, Engine};
use crate::base::error::{Context, Result};

/// A log's `max-size`, in place of whatever limit the engine has.
pub const NEVER_ROTATED: &str = "1000g";
/// On the helper that keeps a run's disks.
pub const DISKS_LABEL: (&str, &str) = ("topo.disks", "true");

/// What a helper shares with a node. It has no network otherwise.
#[derive(Clone, Copy)]
pub enum Sharing<'a> {
    /// These volumes, whose files it may lease.
    Collector(&'a [(String, String)]),
    /// Nothing. It has a network of its own.
    Scratch,
    /// Such a helper reads its input.
    Network(&'a Container),
    /// These volumes, and it may make loop devices and mount them. It reads its input.
    Disks(&'a [(String, String)]),
    Processes(&'a Container),
    /// Its processes, and through them its files. Such a helper reads its input, and removes itself.
    Files(&'a Container),
    /// Each volume, and where to mount it.
    Volumes(&'a [(String, String)]),
}

pub struct HelperSpec<'a> {
    pub image: &'a str,
    pub command: Vec<String>,
    /// As `NAME=VALUE`.
    pub variable: String,
    pub label: (&'a str, &'a str),
    /// A volume, and where to mount it.
    pub volume: Option<(&'a str, &'a str)>,
    pub sharing: Sharing<'a>,
}

impl Engine {
    pub async fn start_helper(&self, spec: HelperSpec<'_>) -> Result<Container> {
        let container = self.create_helper(spec).await?;
        self.start(&container).await.map(|()| container)
    }

    pub async fn start_attached_helper(&self, spec: HelperSpec<'_>) -> Result<Attached> {
        let (container, attempt) = (self.create_helper(spec).await?, "cannot attach to a helper");
        let options =
            AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
        let start = async {
            let streams = self.docker.attach_container(&container.id, Some(options)).await.or_environment(attempt)?;
            self.start(&container).await?;
            Ok(Attached::new(container.id.clone(), streams.input, streams.output, attempt.into()))
        };
        let started = start.await;
        if started.is_err() {
            self.remove_container(&container.id).await?;
        }
        started
    }

    /// Makes an image of a helper's files. `reference` is `NAME:TAG`.
    pub async fn commit(&self, container: &Container, reference: &str) -> Result<()> {
        let (name, tag) = reference.rsplit_once(':').unwrap_or((reference, "latest"));
        let options = CommitContainerOptions {
            container: Some(container.id.clone()),
            repo: Some(name.into()),
            tag: Some(tag.into()),
            ..Default::default()
        };
        let committed = self.docker.commit_container(options, ContainerConfig::default()).await;
        committed.map(drop).or_environment(format_args!("cannot make {reference}"))
    }

    async fn create_helper(&self, spec: HelperSpec<'_>) -> Result<Container> {
        let volume = |source: &str, target: &str| Mount {
            typ: Some(MountType::VOLUME),
            source: Some(source.into()),
            target: Some(target.into()),
            volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
            ..Default::default()
        };
        let mut mounts = Vec::from_iter(spec.volume.map(|(source, target)| volume(source, target)));
        let mut host = HostConfig { network_mode: Some("none".into()), ..Default::default() };
        let mut labels = vec![spec.label];
        let capabilities: &[&str] = match spec.sharing {
            Sharing::Collector(_) => &["LEASE", "SYS_NICE"],
            Sharing::Disks(_) => {
                // Loop devices and their controller.
                host.device_cgroup_rules = Some(vec!["b 7:* rwm".into(), "c 10:237 rwm".into()]);
                host.security_opt = Some(vec!["apparmor=unconfined".into(), "label=disable".into()]);
                labels.push(DISKS_LABEL);
                &["MKNOD", "SYS_ADMIN"]
            }
            Sharing::Network(node) => {
                host.network_mode = Some(format!("container:{}", node.id));
                &["NET_ADMIN"]
            }
            Sharing::Processes(node) => {
                host.pid_mode = Some(format!("container:{}", node.id));
                &["SYS_PTRACE"]
            }
            Sharing::Files(node) => {
                host.pid_mode = Some(format!("container:{}", node.id));
                host.auto_remove = Some(true);
                &["LEASE", "SYS_CHROOT", "SYS_NICE", "SYS_PTRACE"]
            }
            Sharing::Scratch | Sharing::Volumes(_) => &[],
        };
        if let Sharing::Collector(volumes) | Sharing::Disks(volumes) | Sharing::Volumes(volumes) = spec.sharing {
            mounts.extend(volumes.iter().map(|(source, target)| volume(source, target)));
        }
        let log_config = bollard::models::HostConfigLogConfig {
            typ: Some("json-file".into()),
            config: Some([("max-size".into(), NEVER_ROTATED.into())].into()),
        };
        let reads_input = Some(matches!(spec.sharing, Sharing::Files(_) | Sharing::Network(_) | Sharing::Disks(_)));
        let config = ContainerCreateBody {
            attach_stdin: reads_input,
            open_stdin: reads_input,
            stdin_once: reads_input,
            env: Some(vec![spec.variable]),
            // Setting up even an empty network takes the engine a fifth of a second.
            network_disabled: Some(!matches!(spec.sharing, Sharing::Network(_) | Sharing::Scratch)),
            image: Some(spec.image.into()),
            cmd: Some(spec.command),
            labels: Some(labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()),
            host_config: Some(HostConfig {
                mounts: Some(mounts),
                cap_add: Some(capabilities.iter().map(|name| (*name).into()).collect()),
                log_config: Some(log_config),
                ..host
            }),
            ..Default::default()
        };
        let id = self.docker.create_container(None, config).await.or_environment("cannot create a helper")?.id;
        Ok(Container { name: id.clone(), id, service: "a helper".into(), ..Container::default() })
    }
}
