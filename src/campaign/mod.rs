//! Many runs of one build: a test, the matrix, repeats, shrinking, a hunt, and a model's traces.

mod hunt;
mod matrix;
mod recovery_time;
mod replay;
mod shrink;
mod slots;
mod symptoms;
mod test;
#[cfg(test)]
mod tests;
mod traces;
mod trials;

pub use hunt::{HuntOptions, Start, hunt, write_report};
pub use matrix::{Cell, Matrix, matrix};
pub use recovery_time::RecoveryTime;
pub use replay::{Replays, Shrinking, Shrunk, replay, replay_shrunk};
pub use test::{Test, TestOptions};
pub use traces::{Conformance, ReplayedTrace, replay_traces};

use crate::backend::docker::Docker;
use crate::backend::docker::engine::Engine;
use crate::base::error::Result;
use crate::build::{Build, Workspace};
use crate::run::{Interruption, Keeping, Limits, Runner};

pub async fn runner_on_docker<'a>(
    build: &'a Build,
    engine: Engine,
    limits: Limits,
    keeping: Keeping,
    workspace: &'a Workspace,
) -> Result<Runner<'a, Docker<'a>>> {
    let allowed = &workspace.settings.allow_host;
    let backend = Docker::new(engine.clone(), &build.plan, &build.bundle, allowed, workspace.assembler()).await?;
    workspace.provide_images(build, &engine).await?;
    Ok(Runner {
        backend,
        plan: &build.plan,
        images: &build.record.images,
        limits,
        catalog: &workspace.catalog,
        progress: &*workspace.progress,
        interruption: Interruption::on_signals(),
        keeping: keeping.into(),
    })
}
