//! Creates a sandbox's containers on the plan's subnet or, if that is taken, on a free one of its size.

use ipnet::Ipv4Net;

use super::engine::Labels;
use super::isolation;
use super::sandbox::Sandbox;
use crate::base::error::{Error, Result};
use crate::base::{files, yaml};

const ATTEMPTS: usize = 5;
/// A new network has its addresses before the engine lists it.
const LISTING_DELAY: std::time::Duration = std::time::Duration::from_secs(1);

impl Sandbox<'_> {
    pub(super) async fn create_containers(&self, compose: &serde_json::Value) -> Result<()> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let (mut compose, mut subnet) = (compose.clone(), self.docker.plan.subnet);
            if let Some(wanted) = subnet
                && let Some(user) = self.user_of(wanted).await?
            {
                let free = self.free_subnet(wanted, &user).await?;
                if !self.has_company {
                    self.docker.assembler.progress.note(&format!("{wanted} is in use, so this run takes {free}"));
                }
                isolation::move_subnet(&mut compose, wanted, free);
                subnet = Some(free);
            }
            isolation::pin_names(&mut compose);
            files::write_atomically(&self.project.files[0], yaml::emit(&compose).as_bytes(), 0o644)?;
            let created = self.project.compose(&["up", "--no-start", "--no-build"]).await;
            if created.is_err() {
                tokio::time::sleep(LISTING_DELAY).await;
            }
            match (&created, subnet) {
                // Another run took the subnet between our look and our request.
                (Err(_), Some(subnet)) if attempts < ATTEMPTS && self.user_of(subnet).await?.is_some() => {}
                _ => return created,
            }
        }
    }

    /// Whether a second sandbox could have other addresses. What another's image holds cannot be seen.
    pub(super) fn can_move(&self) -> bool {
        let plan = self.docker.plan;
        let is_free =
            |subnet| plan.has_only_own_images() && !isolation::depends_on_subnet(&self.isolated, plan, subnet);
        plan.subnet.is_none_or(is_free)
    }

    /// The name of another project's network that overlaps `subnet`.
    async fn user_of(&self, subnet: Ipv4Net) -> Result<Option<String>> {
        let networks = self.project.engine.networks(&Labels::default()).await?;
        let mut others = networks.into_iter().filter(|network| network.project.as_ref() != Some(&self.project.name));
        Ok(others.find(|network| network.overlaps(&subnet)).map(|network| network.name))
    }

    async fn free_subnet(&self, wanted: Ipv4Net, user: &str) -> Result<Ipv4Net> {
        let taken = |why: &str| {
            Error::environment(format!("the network {user} already uses {wanted}, and {why}"))
                .help("stop what runs there first, as with `topo down`; `topo clean` removes what a killed run left")
        };
        if isolation::depends_on_subnet(&self.isolated, self.docker.plan, wanted) {
            return Err(taken("this run cannot move, because its files spell out addresses"));
        }
        let networks = self.project.engine.networks(&Labels::default()).await?;
        let spare = Ipv4Net::new_assert([10, 208, 0, 0].into(), 12).subnets(wanted.prefix_len());
        let is_free = |subnet: &Ipv4Net| networks.iter().all(|network| !network.overlaps(subnet));
        let free: Vec<_> = spare.into_iter().flatten().filter(is_free).take(256).collect();
        fastrand::choice(free).ok_or_else(|| taken("no other subnet of that size is free"))
    }
}
