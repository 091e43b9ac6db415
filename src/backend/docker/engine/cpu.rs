//! How much CPU a container may use.

use bollard::models::ContainerUpdateBody;

use super::{Container, Engine};
use crate::base::error::{Context, Error, Result};

const DEFAULT_PERIOD_MICROSECONDS: i64 = 100_000;
/// The least that the kernel takes.
const LEAST_QUOTA_MICROSECONDS: i64 = 1000;
const NANO_CPUS_IN_A_PERCENT: i64 = 10_000_000;
const NO_QUOTA: i64 = -1;

/// A limit keeps its form, because Docker refuses a container that has both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CpuLimit {
    /// From `cpus`.
    NanoCpus(i64),
    /// In microseconds. The quota is `None` where there is no limit.
    Quota { quota: Option<i64>, period: i64 },
}

impl CpuLimit {
    /// This limit, lowered to `percent` of one core.
    pub fn at_most(self, percent: u32) -> Self {
        match self {
            Self::NanoCpus(own) => Self::NanoCpus(own.min(NANO_CPUS_IN_A_PERCENT * i64::from(percent))),
            Self::Quota { quota, period } => {
                let share = (period * i64::from(percent) / 100).max(LEAST_QUOTA_MICROSECONDS);
                Self::Quota { quota: Some(quota.map_or(share, |own| own.min(share))), period }
            }
        }
    }
}

impl Engine {
    pub async fn cpu_limit(&self, container: &Container) -> Result<CpuLimit> {
        let host = self.inspect(container).await?.host_config.unwrap_or_default();
        let [nano_cpus, quota, period] =
            [host.nano_cpus, host.cpu_quota, host.cpu_period].map(|set| set.filter(|set| *set > 0));
        Ok(match (nano_cpus, quota) {
            (Some(nano_cpus), None) => CpuLimit::NanoCpus(nano_cpus),
            _ => CpuLimit::Quota { quota, period: period.unwrap_or(DEFAULT_PERIOD_MICROSECONDS) },
        })
    }

    pub async fn set_cpu_limit(&self, container: &Container, limit: CpuLimit) -> Result<()> {
        let update = match limit {
            CpuLimit::NanoCpus(nano_cpus) => ContainerUpdateBody { nano_cpus: Some(nano_cpus), ..Default::default() },
            CpuLimit::Quota { quota, period } => ContainerUpdateBody {
                cpu_quota: Some(quota.unwrap_or(NO_QUOTA)),
                cpu_period: Some(period),
                ..Default::default()
            },
        };
        let failed = format!("cannot limit the CPU of {}", container.service);
        self.docker.update_container(&container.id, update).await.or_environment(&failed)?;
        // An engine without the cgroup controller accepts the request and drops the setting.
        if self.cpu_limit(container).await? == limit {
            return Ok(());
        }
        Err(Error::unsupported("this engine has no CPU quotas").within(failed))
    }
}
