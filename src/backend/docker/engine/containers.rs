//! What the engine says of containers.

use std::collections::HashMap;
use std::time::Duration;

use bollard::models::{ContainerInspectResponse, ContainerStateStatusEnum as Phase, HealthStatusEnum as Checked};
use bollard::query_parameters::{ListContainersOptions, StatsOptions};
use futures_util::TryStreamExt;

use super::podman::leniently;
use super::{Engine, Labels, SERVICE_LABEL, if_found};
use crate::backend::{Health, Status};
use crate::base::error::{Context, Error, Result};

/// A healthcheck with this interval is never due, and topo runs it when it needs the answer.
pub const ON_DEMAND: Duration = Duration::from_secs(9999 * 3600);
/// How long the answer of such a check then holds, and how long it may fail.
const ON_DEMAND_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Container {
    pub id: String,
    pub name: String,
    /// Its service in the compose file, or else its name.
    pub service: String,
    pub labels: HashMap<String, String>,
    /// In seconds since 1970, by the engine's clock.
    pub created: i64,
    /// The reference that it was made from.
    pub image: String,
}

/// What a container's programs start with.
pub struct Defaults {
    pub user: String,
    /// Each as `NAME=VALUE`.
    pub variables: Vec<String>,
    pub folder: String,
    /// Whether its process namespace is another's.
    pub shares_processes: bool,
}

impl Defaults {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

pub enum State {
    Known(Health),
    /// Running, with a healthcheck that the engine has not run. Podman without systemd never does.
    Unchecked(HealthCheck),
    /// The check has not passed yet, and said this. The engine will try again after its interval.
    Pending(HealthCheck, String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HealthCheck {
    pub command: Vec<String>,
    pub interval: Duration,
    pub timeout: Duration,
    /// For how long it may fail before the container is unhealthy.
    pub patience: Duration,
    is_on_demand: bool,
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
        let is_on_demand = period(check.interval, 30) == ON_DEMAND;
        let interval = if is_on_demand { ON_DEMAND_INTERVAL } else { period(check.interval, 30) };
        Some(Self {
            command,
            interval,
            is_on_demand,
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
                let service = labels.get(SERVICE_LABEL).unwrap_or(&name).clone();
                Container {
                    id: container.id.unwrap_or_default(),
                    name,
                    service,
                    labels,
                    created: container.created.unwrap_or_default(),
                    image: container.image.unwrap_or_default(),
                }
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
            (Some(Phase::RUNNING), Some(check), ..) if check.is_on_demand => return Ok(State::Unchecked(check)),
            (Some(Phase::RUNNING), None, ..) | (Some(Phase::RUNNING), _, Some(Checked::HEALTHY), _) => Health::Ready,
            (Some(Phase::RUNNING), Some(check), _, None) => return Ok(State::Unchecked(check)),
            (Some(Phase::RUNNING), _, Some(Checked::UNHEALTHY), Some(probe)) => Health::Unhealthy(probe),
            (Some(Phase::RUNNING), Some(check), _, Some(probe)) => return Ok(State::Pending(check, probe)),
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

    /// When it last started, if it is running. It is text that only serves to be compared.
    pub async fn running_since(&self, container: &Container) -> Result<Option<String>> {
        let state = self.find(container).await?.and_then(|found| found.state);
        Ok(state.filter(|state| state.status == Some(Phase::RUNNING)).and_then(|state| state.started_at))
    }

    pub async fn defaults(&self, container: &Container) -> Result<Defaults> {
        let found = self.inspect(container).await?;
        let (config, process_mode) = (found.config.unwrap_or_default(), found.host_config.and_then(|it| it.pid_mode));
        Ok(Defaults {
            user: config.user.unwrap_or_default(),
            variables: config.env.unwrap_or_default(),
            folder: config.working_dir.unwrap_or_default(),
            shares_processes: !matches!(process_mode.as_deref(), None | Some("" | "private")),
        })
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

    /// In bytes.
    pub async fn memory_in_use(&self, container: &Container) -> Result<u64> {
        let options = StatsOptions { stream: false, one_shot: true };
        let stats = self.docker.stats(&container.id, Some(options)).try_next().await;
        let usage = stats.or_environment("cannot measure a container")?.and_then(|stats| stats.memory_stats?.usage);
        usage.ok_or_else(|| Error::unsupported("the engine does not measure memory"))
    }
}
