//! Watching containers and running commands in them.

use std::collections::HashMap;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::exec::StartExecResults;
use bollard::models::{
    ContainerInspectResponse, ContainerStateStatusEnum as Phase, ExecConfig, HealthStatusEnum as Checked,
};
use bollard::query_parameters::ListContainersOptions;
use futures_util::TryStreamExt;

use super::podman::leniently;
use super::{Engine, Labels, if_found};
use crate::backend::{Health, Status, Stream};
use crate::base::error::{Context, Result};

#[derive(Clone, Debug)]
pub struct Container {
    pub id: String,
    pub name: String,
    /// Its service in the compose file, or else its name.
    pub service: String,
    pub labels: HashMap<String, String>,
}

pub enum State {
    Known(Health),
    /// Running, with a healthcheck that the engine has not run. Podman without systemd never does.
    Unchecked(HealthCheck),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HealthCheck {
    pub command: Vec<String>,
    pub interval: Duration,
    pub timeout: Duration,
    /// For how long it may fail before the container is unhealthy.
    pub patience: Duration,
    /// Changes when the container is started again.
    pub started_at: String,
}

impl HealthCheck {
    /// With Docker's defaults.
    fn of(container: &ContainerInspectResponse) -> Option<Self> {
        let config = container.config.as_ref()?;
        let check = config.healthcheck.as_ref()?;
        let command = match check.test.as_ref()?.split_first()? {
            (form, words) if form == "CMD" => words.to_vec(),
            (form, words) if form == "CMD-SHELL" => {
                let shell = config.shell.clone().unwrap_or_else(|| vec!["/bin/sh".into(), "-c".into()]);
                [shell, vec![words.join(" ")]].concat()
            }
            _ => return None,
        };
        let positive = |number: Option<i64>| number.filter(|number| *number > 0).map(i64::unsigned_abs);
        let period =
            |nanoseconds, default| positive(nanoseconds).map_or(Duration::from_secs(default), Duration::from_nanos);
        let retries = positive(check.retries).map_or(3, |retries| u32::try_from(retries).unwrap_or(u32::MAX));
        let interval = period(check.interval, 30);
        Some(Self {
            command,
            interval,
            timeout: period(check.timeout, 30),
            patience: period(check.start_period, 0).saturating_add(interval.saturating_mul(retries)),
            started_at: container.state.as_ref()?.started_at.clone().unwrap_or_default(),
        })
    }
}

impl Engine {
    /// Running or not, ordered by name.
    pub async fn containers(&self, labels: &Labels) -> Result<Vec<Container>> {
        let options = ListContainersOptions { all: true, filters: Some(labels.filter()), ..Default::default() };
        let listed =
            leniently(self.docker.list_containers(Some(options)).await).or_environment("cannot list containers")?;
        let mut containers: Vec<Container> = listed
            .into_iter()
            .map(|container| {
                let name =
                    container.names.into_iter().flatten().next().unwrap_or_default().trim_start_matches('/').to_owned();
                let labels = container.labels.unwrap_or_default();
                let service = labels.get("com.docker.compose.service").unwrap_or(&name).clone();
                Container { id: container.id.unwrap_or_default(), name, service, labels }
            })
            .collect();
        containers.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(containers)
    }

    pub async fn state(&self, container: &Container) -> Result<State> {
        let Some(found) = self.find(container).await? else { return Ok(State::Known(Health::Removed)) };
        let check = HealthCheck::of(&found);
        let state = found.state.unwrap_or_default();
        let health = state.health.unwrap_or_default();
        let last_probe = health.log.into_iter().flatten().last().map(|probe| probe.output.unwrap_or_default());
        Ok(State::Known(match (state.status, check, health.status, last_probe) {
            (Some(Phase::CREATED), ..) => Health::NotStarted,
            (Some(Phase::EXITED | Phase::DEAD), ..) => {
                Health::Exited { code: state.exit_code.unwrap_or(-1), out_of_memory: state.oom_killed == Some(true) }
            }
            (Some(Phase::RUNNING), None, ..) | (Some(Phase::RUNNING), _, Some(Checked::HEALTHY), _) => Health::Ready,
            (Some(Phase::RUNNING), Some(check), _, None) => return Ok(State::Unchecked(check)),
            (Some(Phase::RUNNING), _, Some(Checked::UNHEALTHY), Some(probe)) => Health::Unhealthy(probe),
            (.., probe) => Health::Starting(probe.unwrap_or_default()),
        }))
    }

    /// One that its restart policy is bringing back counts as running.
    pub async fn status(&self, container: &Container) -> Result<Status> {
        Ok(match self.find(container).await?.and_then(|found| found.state?.status) {
            Some(Phase::RUNNING | Phase::RESTARTING) => Status::Running,
            Some(Phase::PAUSED) => Status::Paused,
            _ => Status::Stopped,
        })
    }

    /// The user that its programs run as, and their variables, each as `NAME=VALUE`.
    pub async fn user_and_variables(&self, container: &Container) -> Result<(String, Vec<String>)> {
        let config = self.inspect(container).await?.config.unwrap_or_default();
        Ok((config.user.unwrap_or_default(), config.env.unwrap_or_default()))
    }

    async fn find(&self, container: &Container) -> Result<Option<ContainerInspectResponse>> {
        let answer = leniently(self.docker.inspect_container(&container.id, None).await);
        if_found(answer, format_args!("cannot inspect {}", container.name))
    }

    pub async fn has_healthcheck(&self, container: &Container) -> Result<bool> {
        Ok(HealthCheck::of(&self.inspect(container).await?).is_some())
    }

    pub(super) async fn inspect(&self, container: &Container) -> Result<ContainerInspectResponse> {
        let answer = leniently(self.docker.inspect_container(&container.id, None).await);
        answer.or_environment(format_args!("cannot inspect {}", container.service))
    }

    /// Runs `command` to its end, and returns its exit code.
    pub async fn exec(
        &self,
        container: &Container,
        command: &[String],
        env: &[String],
        mut read: impl FnMut(Stream, &[u8]),
    ) -> Result<Option<i64>> {
        let attempt = format!("cannot run a command in {}", container.service);
        let config = ExecConfig {
            cmd: Some(command.to_vec()),
            env: Some(env.to_vec()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let id = self.docker.create_exec(&container.id, config).await.or_environment(&attempt)?.id;
        if let StartExecResults::Attached { output: mut chunks, .. } =
            self.docker.start_exec(&id, None).await.or_environment(&attempt)?
        {
            while let Some(chunk) = chunks.try_next().await.or_environment(&attempt)? {
                let stream = if matches!(chunk, LogOutput::StdErr { .. }) { Stream::Stderr } else { Stream::Stdout };
                read(stream, chunk.as_ref());
            }
        }
        // The streams can close before the process ends.
        loop {
            let exec = self.docker.inspect_exec(&id).await.or_environment(&attempt)?;
            if exec.running != Some(true) {
                return Ok(exec.exit_code);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
