//! Each run claims a file in the cache, and holds its lock for as long as its process lives.
//! A claim that anyone can lock marks a run that was killed before it could clean up.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::engine::{Engine, Labels};
use super::isolation::RUN_LABEL;
use crate::base::error::{Context, Result};
use crate::base::files::{self, shown};
use crate::oci::Store;

const FOLDER: &str = "topo-runs";

pub struct Claim {
    pub project: String,
    path: PathBuf,
    _lock: File,
}

impl Claim {
    pub fn new(project: &str, store: &Store) -> Result<Self> {
        let folder = store.root().join(FOLDER);
        files::create_folder(&folder)?;
        // Locked before it gets its name, so that it never looks abandoned.
        let (file, path) = (store.scratch_file()?, folder.join(project));
        file.as_file().lock().or_environment(shown(&path))?;
        Ok(Self { project: project.to_owned(), _lock: file.persist(&path).or_environment(shown(&path))?, path })
    }

    fn take_over(path: &Path) -> Option<Self> {
        let lock = File::open(path).ok()?;
        lock.try_lock().ok()?;
        Some(Self { project: path.file_name()?.to_str()?.to_owned(), path: path.to_owned(), _lock: lock })
    }

    /// Removes everything in the engine that carries the run's label, and then the claim.
    pub async fn remove(&self, engine: &Engine) -> Result<()> {
        remove_labelled(&self.project, engine).await?;
        fs::remove_file(&self.path).or_environment(shown(&self.path))
    }
}

/// For a run that has ended. Its claim may be in another cache.
pub async fn remove_run(project: &str, engine: &Engine, store: &Store) -> Result<()> {
    match Claim::take_over(&store.root().join(FOLDER).join(project)) {
        Some(claim) => claim.remove(engine).await,
        None => remove_labelled(project, engine).await,
    }
}

async fn remove_labelled(project: &str, engine: &Engine) -> Result<()> {
    let labels = Labels::default().with(RUN_LABEL, project);
    super::disks::release(project, engine).await?;
    // A Compose that was just interrupted may still have a request under way.
    for _ in 0..5 {
        if engine.remove_containers(&labels).await.is_ok_and(|removed| removed == 0) {
            break;
        }
    }
    engine.remove_containers(&labels).await?;
    engine.remove_volumes(&engine.volumes(&labels).await?).await
}

pub fn abandoned(store: &Store) -> Vec<Claim> {
    let claims = fs::read_dir(store.root().join(FOLDER)).into_iter().flatten().flatten();
    claims.filter_map(|claim| Claim::take_over(&claim.path())).collect()
}
