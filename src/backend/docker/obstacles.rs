//! Which faults this host cannot inject. Each is tried on a container that does nothing else, since
//! what engines say of their own abilities is often wrong.

use serde_json::json;

use super::Helper;
use super::disks::{Disks, Request};
use super::engine::{Container, Engine, Sharing};
use super::isolation::RUN_LABEL;
use super::leftovers::Claim;
use super::links::{self, LinkAgent};
use crate::base::error::{self, Result};
use crate::oci::{Assembler, manifest};
use crate::schedule::{FaultKind, NetworkFault};

/// What a kind of fault needs of the host.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
enum Ability {
    DropPackets,
    HoldPackets,
    Freeze,
    LimitCpu,
    /// The library that moves a clock is compiled by the helper, for the amd64 programs of the nodes.
    RunAmd64,
    MakeDisks,
}

const NEEDS: [(Ability, &[FaultKind]); 6] = [
    (Ability::DropPackets, &[FaultKind::Partition, FaultKind::Loss]),
    (Ability::HoldPackets, &[FaultKind::Congestion, FaultKind::Delay]),
    (Ability::Freeze, &[FaultKind::Pause]),
    (Ability::LimitCpu, &[FaultKind::Throttle]),
    (Ability::RunAmd64, &[FaultKind::Clock]),
    (Ability::MakeDisks, &[FaultKind::PowerLoss, FaultKind::DiskStall]),
];

pub struct Obstacle {
    pub kinds: &'static [FaultKind],
    pub reason: String,
}

/// For every kind of fault, and tried afresh.
pub async fn obstacles_on_host(engine: &Engine, assembler: &Assembler<'_>) -> Result<Vec<Obstacle>> {
    let image = Helper::provide_image(engine, assembler).await?;
    try_abilities(&NEEDS, engine, &image, assembler).await
}

/// What worked on this engine and kernel before is not tried again.
pub async fn obstacles_to(
    kinds: &[FaultKind],
    engine: &Engine,
    image: &str,
    assembler: &Assembler<'_>,
) -> Result<Vec<Obstacle>> {
    let is_untried = |ability| assembler.store.recall(&note_key(ability, engine, image)) != Some(true);
    let mut needs = NEEDS.to_vec();
    needs.retain(|(ability, needed_by)| needed_by.iter().any(|kind| kinds.contains(kind)) && is_untried(*ability));
    try_abilities(&needs, engine, image, assembler).await
}

fn note_key<'a>(ability: Ability, engine: &'a Engine, image: &'a str) -> impl serde::Serialize + 'a {
    ("able", ability, &engine.identity, &engine.address, image)
}

async fn try_abilities(
    needs: &[(Ability, &'static [FaultKind])],
    engine: &Engine,
    image: &str,
    assembler: &Assembler<'_>,
) -> Result<Vec<Obstacle>> {
    if needs.is_empty() {
        return Ok(Vec::new());
    }
    let _step = assembler.progress.begin("Trying which faults this host can inject", None);
    let claim = Claim::new(&format!("topo-trial{:08x}", fastrand::u32(..)), assembler.store)?;
    let helper = Helper::new(engine.clone(), image.to_owned(), &claim.project);
    let trials = async {
        let idle = helper.start(&json!({"do": "idle"}), Sharing::Scratch).await?;
        let mut obstacles = Vec::new();
        for (ability, kinds) in needs {
            let reason = why_not(*ability, engine, &helper, &idle).await?;
            assembler.store.remember(&note_key(*ability, engine, image), &reason.is_none())?;
            obstacles.extend(reason.map(|reason| Obstacle { kinds, reason }));
        }
        Ok(obstacles)
    };
    let obstacles = trials.await;
    claim.remove(engine).await.and(obstacles)
}

async fn why_not(ability: Ability, engine: &Engine, helper: &Helper, idle: &Container) -> Result<Option<String>> {
    let fault = match ability {
        Ability::DropPackets => NetworkFault::Loss { percent: 50 },
        Ability::HoldPackets => NetworkFault::Congestion { kilobytes_per_second: 1 },
        Ability::MakeDisks => return Ok(try_disk(helper).await.err().map(|error| error.message)),
        Ability::Freeze => {
            let refusal = engine.set_paused(idle, true).await.err();
            if refusal.is_none() {
                engine.set_paused(idle, false).await?;
            }
            return Ok(refusal.map(|error| error.message));
        }
        Ability::LimitCpu => {
            let limit = engine.cpu_limit(idle).await?.at_most(100);
            return Ok(engine.set_cpu_limit(idle, limit).await.err().map(|error| error.message));
        }
        Ability::RunAmd64 => {
            let platform = &engine.identity.platform;
            return Ok(
                (platform != manifest::PLATFORM).then(|| format!("the engine is {platform}, so it emulates the nodes"))
            );
        }
    };
    let nobody = "192.0.2.1".to_owned();
    let mut agent = LinkAgent::start(helper, idle, "").await?;
    match agent.set(vec![links::job(0, fault, &[&nobody])]).await.and(agent.remove().await) {
        Ok(()) => Ok(None),
        Err(error) if error.kind == error::ErrorKind::Unsupported => Ok(Some(error.message)),
        Err(error) => Err(error),
    }
}

async fn try_disk(helper: &Helper) -> Result<()> {
    let disks = Disks::make(helper, vec![String::new()]).await?;
    let (name, options) = (format!("{}_disk", helper.run), disks.volume_options(0));
    let options = options.each_ref().map(|(key, value)| (*key, value.as_str()));
    helper.engine.create_volume(&name, (RUN_LABEL, &helper.run), &options).await?;
    let user = helper.start(&json!({"do": "idle"}), Sharing::Volumes(&[(name, "/data".into())])).await?;
    helper.engine.remove_container(&user.id).await?;
    for request in [Request::Stall, Request::Cut, Request::Restore] {
        disks.ask(request, None).await?;
    }
    Ok(())
}
