//! Moves files in and out of containers. This needs no tools in the image, no host mount and no
//! root, and works on stopped containers too.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountType};
use bollard::query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions};
use futures_util::StreamExt;

use super::{Container, Engine, if_found};
use crate::backend::{FileKind, Found};
use crate::base::error::{Context, Error, Result};
use crate::base::progress::Silent;
use crate::base::tree::{self, Entry, Tree};
use crate::bundle::LABEL;
use crate::oci::write_tar;

impl Engine {
    pub async fn upload(&self, container_id: &str, folder: &str, tree: &Tree) -> Result<()> {
        let options = UploadToContainerOptions { path: folder.into(), ..Default::default() };
        let body = bollard::body_full(write_tar(tree, Vec::new(), &Silent)?.into());
        self.docker
            .upload_to_container(container_id, Some(options), body)
            .await
            .or_environment(format_args!("cannot copy into {folder}"))
    }

    pub async fn has_file(&self, container: &Container, path: &str) -> Result<bool> {
        let options = DownloadFromContainerOptions { path: path.into() };
        let first = self.docker.download_from_container(&container.id, Some(options)).next().await.transpose();
        Ok(if_found(first, format_args!("cannot look for {path}"))?.is_some())
    }

    /// Calls `visit` for `path` and all that is below it. A missing path has nothing to visit.
    pub async fn visit(
        &self,
        container_id: &str,
        path: &str,
        mut visit: impl FnMut(Found) -> io::Result<()>,
    ) -> Result<()> {
        let attempt = format!("cannot copy {path} out of a container");
        let mut spool = tempfile::tempfile().or_environment(&attempt)?;
        let options = DownloadFromContainerOptions { path: path.into() };
        let mut chunks = self.docker.download_from_container(container_id, Some(options));
        while let Some(chunk) = chunks.next().await {
            let Some(chunk) = if_found(chunk, &attempt)? else { return Ok(()) };
            spool.write_all(&chunk).or_environment(&attempt)?;
        }
        let mut read = |mut spool: File| {
            spool.rewind()?;
            for entry in tar::Archive::new(io::BufReader::new(spool)).entries()? {
                let mut entry = entry?;
                let name = entry.path()?.to_string_lossy().into_owned();
                if let Some(path) = tree::normalise(name.split_once('/').map_or("", |(_, below)| below)) {
                    let kind = match (entry.header().entry_type(), entry.link_name()?) {
                        (kind, _) if kind.is_file() => FileKind::File,
                        (kind, _) if kind.is_dir() => FileKind::Folder,
                        (kind, Some(target)) if kind.is_symlink() => {
                            FileKind::Link(target.to_string_lossy().into_owned())
                        }
                        _ => FileKind::Other,
                    };
                    visit(Found { path, kind, content: &mut entry })?;
                }
            }
            io::Result::Ok(())
        };
        read(spool).or_environment(&attempt)
    }

    /// Removes a folder of the host that a container filled as root. The engine deletes a folder
    /// in order to unpack a file of the same name, and that file is the user's to remove.
    /// `image` is any image; it is never started.
    pub async fn remove_as_root(&self, folder: &Path, image: &str) -> Result<()> {
        let (Some(parent), Some(name)) = (folder.parent(), folder.file_name()) else {
            return Err(Error::input("it has no parent"));
        };
        let mount = Mount {
            typ: Some(MountType::BIND),
            source: Some(parent.to_string_lossy().into()),
            target: Some("/topo".into()),
            ..Default::default()
        };
        let config = ContainerCreateBody {
            image: Some(image.into()),
            cmd: Some(vec!["/none".into()]),
            labels: Some([(LABEL.to_owned(), "helper".to_owned())].into()),
            network_disabled: Some(true),
            host_config: Some(HostConfig { mounts: Some(vec![mount]), ..Default::default() }),
            ..Default::default()
        };
        let id = self.docker.create_container(None, config).await.or_environment("cannot create a helper")?.id;
        let uploaded = self.upload(&id, "/topo", &Tree::from_iter([(name.to_string_lossy(), Entry::text(""))])).await;
        uploaded.and(self.remove_container(&id).await)?;
        fs::remove_file(folder).or_environment("the engine does not see this folder")
    }
}
