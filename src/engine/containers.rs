//! Watching containers and running commands in them.

use std::collections::HashMap;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::exec::StartExecResults;
use bollard::models::{
    ContainerInspectResponse, ContainerStateStatusEnum as Status, ExecConfig, HealthStatusEnum as Health,
};
use bollard::query_parameters::ListContainersOptions;
use futures_util::TryStreamExt;

use super::podman::leniently;
use super::{Engine, Labels, if_found};
use crate::error::{Context, Result};

/// Of each of a command's streams, only the end is kept.
const KEPT_OUTPUT_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Container {
    pub id: String,
    pub name: String,
    /// Its service in the compose file, or else its name.
    pub service: String,
    pub labels: HashMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// Created, or not yet past its healthcheck, whose last output this holds.
    Starting(String),
    /// Running, with a healthcheck that the engine has not run. Podman without systemd never does.
    Unchecked(HealthCheck),
    Unhealthy(String),
    /// Running, and healthy if it has a healthcheck.
    Ready,
    Exited {
        code: i64,
        out_of_memory: bool,
    },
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

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub exit_code: Option<i64>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Output {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    fn append(&mut self, is_stderr: bool, chunk: &[u8]) {
        let kept = if is_stderr { &mut self.stderr } else { &mut self.stdout };
        kept.extend_from_slice(chunk);
        kept.drain(..kept.len().saturating_sub(KEPT_OUTPUT_BYTES));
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

    /// `None` if the container is gone.
    pub async fn state(&self, container: &Container) -> Result<Option<State>> {
        let answer = leniently(self.docker.inspect_container(&container.id, None).await);
        let Some(found) = if_found(answer, format_args!("cannot inspect {}", container.name))? else { return Ok(None) };
        let check = HealthCheck::of(&found);
        let state = found.state.unwrap_or_default();
        let health = state.health.unwrap_or_default();
        let last_probe = health.log.into_iter().flatten().last().map(|probe| probe.output.unwrap_or_default());
        Ok(Some(match (state.status, check, health.status, last_probe) {
            (Some(Status::EXITED | Status::DEAD), ..) => {
                State::Exited { code: state.exit_code.unwrap_or(-1), out_of_memory: state.oom_killed == Some(true) }
            }
            (Some(Status::RUNNING), None, ..) | (Some(Status::RUNNING), _, Some(Health::HEALTHY), _) => State::Ready,
            (Some(Status::RUNNING), Some(check), _, None) => State::Unchecked(check),
            (Some(Status::RUNNING), _, Some(Health::UNHEALTHY), Some(probe)) => State::Unhealthy(probe),
            (.., probe) => State::Starting(probe.unwrap_or_default()),
        }))
    }

    pub async fn has_healthcheck(&self, container: &Container) -> Result<bool> {
        Ok(HealthCheck::of(&self.inspect(container).await?).is_some())
    }

    pub(super) async fn inspect(&self, container: &Container) -> Result<ContainerInspectResponse> {
        let answer = leniently(self.docker.inspect_container(&container.id, None).await);
        answer.or_environment(format_args!("cannot inspect {}", container.service))
    }

    /// Paused and unhealthy containers count as running.
    pub async fn is_running(&self, container: &Container) -> Result<bool> {
        Ok(!matches!(self.state(container).await?, None | Some(State::Exited { .. })))
    }

    /// Runs `command` to its end. `output` fills as it goes, so it is of use after a timeout too.
    pub async fn exec(
        &self,
        container: &Container,
        command: &[String],
        env: &[String],
        output: &mut Output,
    ) -> Result<()> {
        output.exit_code =
            self.exec_streaming(container, command, env, |is_stderr, chunk| output.append(is_stderr, chunk)).await?;
        Ok(())
    }

    /// Gives `read` each chunk of output, with whether it is from stderr, and returns the exit code.
    pub async fn exec_streaming(
        &self,
        container: &Container,
        command: &[String],
        env: &[String],
        mut read: impl FnMut(bool, &[u8]),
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
                read(matches!(chunk, LogOutput::StdErr { .. }), chunk.as_ref());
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
