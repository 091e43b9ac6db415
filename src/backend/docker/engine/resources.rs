//! Finds and removes containers, networks and volumes by label, which works after a crash too.

use std::collections::{BTreeSet, HashMap};

use bollard::errors::Error::DockerResponseServerError;
use bollard::query_parameters::{
    ListNetworksOptions, ListVolumesOptions, RemoveContainerOptions, RemoveVolumeOptions, StopContainerOptions,
};
use futures_util::future::try_join_all;
use ipnet::Ipv4Net;

use super::{Container, Engine, Product, if_found};
use crate::base::error::{Context, Result};

pub const PROJECT_LABEL: &str = "com.docker.compose.project";
pub const SERVICE_LABEL: &str = "com.docker.compose.service";

/// Selects what has all of these labels.
#[derive(Clone, Debug, Default)]
pub struct Labels(Vec<String>);

impl Labels {
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.0.push(format!("{key}={value}"));
        self
    }

    pub(super) fn filter(&self) -> HashMap<String, Vec<String>> {
        if self.0.is_empty() { HashMap::new() } else { [("label".to_owned(), self.0.clone())].into() }
    }
}

pub struct Network {
    pub id: String,
    pub name: String,
    pub project: Option<String>,
    pub subnets: Vec<Ipv4Net>,
}

impl Network {
    pub fn overlaps(&self, other: &Ipv4Net) -> bool {
        self.subnets.iter().any(|subnet| subnet.contains(other) || other.contains(subnet))
    }
}

impl Engine {
    pub async fn networks(&self, labels: &Labels) -> Result<Vec<Network>> {
        let options = ListNetworksOptions { filters: Some(labels.filter()) };
        let listed = self.docker.list_networks(Some(options)).await.or_environment("cannot list networks")?;
        let describe = |network: bollard::models::Network| {
            let pools = network.ipam.and_then(|ipam| ipam.config).unwrap_or_default();
            Network {
                id: network.id.unwrap_or_default(),
                name: network.name.unwrap_or_default(),
                project: network.labels.and_then(|mut labels| labels.remove(PROJECT_LABEL)),
                subnets: pools.into_iter().filter_map(|pool| pool.subnet?.parse().ok()).collect(),
            }
        };
        Ok(listed.into_iter().map(describe).collect())
    }

    /// Asks each container to stop, and kills it after `grace_seconds`.
    pub async fn stop(&self, containers: &[Container], grace_seconds: i32) -> Result<()> {
        let stop = async |container: &Container| {
            let options = StopContainerOptions { t: Some(grace_seconds), signal: None };
            if_found(
                self.docker.stop_container(&container.id, Some(options)).await,
                format_args!("cannot stop {}", container.name),
            )
        };
        try_join_all(containers.iter().map(stop)).await.map(drop)
    }

    pub async fn remove_container(&self, id: &str) -> Result<()> {
        // Podman would first wait ten seconds for it to stop. Any failure here shows in the removal.
        if self.identity.product == Product::Podman {
            let _ = self.docker.kill_container(id, None).await;
        }
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        match self.docker.remove_container(id, Some(options)).await {
            // Someone else is already removing it.
            Err(DockerResponseServerError { status_code: 409, .. }) => Ok(()),
            answer => if_found(answer, "cannot remove a container").map(drop),
        }
    }

    /// Removes the containers, and then the networks. Returns how many containers there were.
    pub async fn remove_containers(&self, labels: &Labels) -> Result<usize> {
        let containers = self.containers(labels).await?;
        try_join_all(containers.iter().map(|container| self.remove_container(&container.id))).await?;
        for network in self.networks(labels).await? {
            if_found(
                self.docker.remove_network(&network.id).await,
                format_args!("cannot remove the network {}", network.name),
            )?;
        }
        Ok(containers.len())
    }

    pub async fn volumes(&self, labels: &Labels) -> Result<BTreeSet<String>> {
        let options = ListVolumesOptions { filters: Some(labels.filter()) };
        let listed = self.docker.list_volumes(Some(options)).await.or_environment("cannot list volumes")?;
        Ok(listed.volumes.into_iter().flatten().map(|volume| volume.name).collect())
    }

    /// `options` are those of the local driver. Returns where the engine mounts it on its own host.
    pub async fn create_volume(&self, name: &str, label: (&str, &str), options: &[(&str, &str)]) -> Result<String> {
        let owned =
            |pairs: &[(&str, &str)]| pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let volume = bollard::models::VolumeCreateRequest {
            name: Some(name.into()),
            labels: Some(owned(&[label])),
            driver_opts: Some(owned(options)),
            ..Default::default()
        };
        Ok(self.docker.create_volume(volume).await.or_environment("cannot create a volume")?.mountpoint)
    }

    pub async fn remove_volumes(&self, names: &BTreeSet<String>) -> Result<()> {
        let remove = async |name: &String| {
            let removed = self.docker.remove_volume(name, None::<RemoveVolumeOptions>).await;
            if_found(removed, format_args!("cannot remove the volume {name}"))
        };
        try_join_all(names.iter().map(remove)).await.map(drop)
    }
}
