//! Which MongoDB goes into the images: a conda-forge release, or the user's own build.

use super::cluster::{Cluster, Role, SERVER_IMAGE};
use crate::base::error::{Error, Result};
use crate::oci::recipe::OwnPrograms;
use crate::plan::{Plan, PlanOptions};

/// The conda environment of the server image's recipe that holds mongod and mongos.
const SERVER_ENVIRONMENT: &str = "server";
const OLDEST_MAJOR: u32 = 5;
/// What MongoDB's own builds link against, besides glibc.
const SYSTEM_LIBRARIES: [&str; 6] = ["libcurl", "libgcc", "liblzma", "libstdcxx", "libzlib", "openssl"];

#[derive(Clone, Debug)]
pub struct Version(Vec<u32>);

impl Version {
    pub fn parse(text: &str) -> Result<Self> {
        let numbers: Vec<u32> = text.split('.').map(str::parse).collect::<Result<_, _>>().unwrap_or_default();
        match numbers[..] {
            [major, ..] if major < OLDEST_MAJOR => {
                Err(Error::input(format!("topo needs MongoDB {OLDEST_MAJOR}.0 or later")))
            }
            [_] | [_, _] | [_, _, _] => Ok(Self(numbers)),
            _ => Err(Error::input(format!("`{}` is not a version such as 8.0 or 8.0.23", text.escape_debug()))),
        }
    }

    /// A major version alone stands for its newest release.
    pub fn is_before(&self, [major, minor]: [u32; 2]) -> bool {
        (self.0[0], self.0.get(1).copied().unwrap_or(u32::MAX)) < (major, minor)
    }

    fn package(&self) -> String {
        format!("mongodb={}", self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

impl Cluster {
    pub fn choose_binaries(&self, plan: &mut Plan, options: &PlanOptions) -> Result<()> {
        let chosen = options.mongo_version.as_deref().map(Version::parse).transpose();
        let version = chosen.map_err(|error| error.within("--mongo-version"))?.or(self.version.clone());
        let has_routers = self.servers.iter().any(|server| server.role == Role::Router);
        if options.mongo_bin.is_some() && !plan.builds_image(SERVER_IMAGE) {
            return Err(Error::input(format!("--mongo-bin goes into {SERVER_IMAGE}, and no service uses that image")));
        }

        for image in &mut plan.images {
            let is_server = image.name == SERVER_IMAGE;
            if let Some(folder) = &options.mongo_bin {
                let required = [("mongod", is_server), ("mongos", is_server && has_routers)];
                image.own_programs = Some(OwnPrograms {
                    folder: folder.clone(),
                    required: required
                        .into_iter()
                        .filter(|(_, is_needed)| *is_needed)
                        .map(|(name, _)| name.into())
                        .collect(),
                    libraries: SYSTEM_LIBRARIES.map(String::from).into(),
                });
            } else if let (true, Some(version)) = (is_server, &version) {
                let environment = image.recipe.conda.get_mut(SERVER_ENVIRONMENT).ok_or_else(|| {
                    let message = format_args!(
                        "a MongoDB version was chosen, but there is no `{SERVER_ENVIRONMENT}` environment to put it in"
                    );
                    image.document.error(&["conda"], message)
                })?;
                environment.packages.retain(|spec| spec.split(['=', '<', '>', ' ']).next() != Some("mongodb"));
                environment.packages.insert(0, version.package());
            }
        }
        Ok(())
    }
}
