//! Settings from the environment and `topo.yml`. Flags, which win over both, are the CLI's.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::LaunchSettings;
use crate::base::catalog::Catalog;
use crate::base::environment::{secret, variable};
use crate::base::error::{Error, Result};
use crate::base::yaml::Document;
use crate::bundle::ComposeExtension;
use crate::oci::manifest::MediaTypes;
use crate::oci::registry::{Credentials, Destination};

pub const SETTINGS_FILE: &str = "topo.yml";

/// topo's settings for one working folder. Secrets never go here.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where to push, as HOST/PATH. ANTITHESIS_REPOSITORY wins over it.
    pub registry: Option<String>,
    /// The path of Antithesis's TENANT.key.json, for that registry. TOPO_KEY_FILE wins over it.
    pub key_file: Option<PathBuf>,
    /// PEM certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    pub media_types: Option<MediaTypes>,
    /// The NAME of NAME.antithesis.com. ANTITHESIS_TENANT wins over it.
    pub tenant: Option<String>,
    pub launch: Option<LaunchSettings>,
    pub compose_extension: Option<ComposeExtension>,
    /// Lint findings to accept in every topology, each as RULE, RULE:SERVICE or shipped-secret:FILE.
    #[serde(deserialize_with = "crate::base::yaml::or_default")]
    pub lint_ignore: Vec<String>,
    /// The compose keys through which a run may reach this machine, each as KEY or KEY:SERVICE.
    #[serde(deserialize_with = "crate::base::yaml::or_default")]
    pub allow_host: Vec<String>,
}

impl Settings {
    pub fn load(catalog: &Catalog) -> Result<Self> {
        let path = catalog.root().join(SETTINGS_FILE);
        let file: Self = if path.exists() { Document::read(&path)?.typed()? } else { Self::default() };
        let mut settings = Self { tenant: variable("ANTITHESIS_TENANT").or(file.tenant.clone()), ..file };
        for path in [&mut settings.key_file, &mut settings.ca_file].into_iter().flatten() {
            *path = catalog.usable_path(path);
        }
        settings.choose_registry(variable("ANTITHESIS_REPOSITORY"), variable("TOPO_KEY_FILE").map(PathBuf::from));
        Ok(settings)
    }

    /// A key file belongs to the registry that it was set with, and does not follow a push to another host.
    pub fn choose_registry(&mut self, registry: Option<String>, key_file: Option<PathBuf>) {
        let host = |registry: &Option<String>| Some(registry.as_ref()?.parse::<Destination>().ok()?.host);
        let is_other_host = host(&self.registry).zip(host(&registry)).is_some_and(|(old, new)| old != new);
        self.key_file = key_file.or(self.key_file.take().filter(|_| !is_other_host));
        self.registry = registry.or(self.registry.take());
    }

    pub fn destination(&self) -> Result<Destination> {
        let unset =
            || Error::input("no registry is set").help("give --registry HOST/PATH, or set ANTITHESIS_REPOSITORY");
        self.registry.as_deref().ok_or_else(unset)?.parse()
    }

    /// Antithesis's own kinds of credentials. `None` leaves it to Docker's configuration.
    pub fn registry_credentials(&self, destination: &Destination) -> Result<Option<Credentials>> {
        if let Some(path) = &self.key_file {
            return Credentials::from_key_file(path).map(Some);
        }
        let is_tenants =
            self.tenant.as_ref().is_some_and(|tenant| destination.host == format!("registry.{tenant}.antithesis.com"));
        let key = secret("ANTITHESIS_API_KEY").filter(|_| is_tenants);
        Ok(key.map(|password| Credentials::Password { user: "snouty-token".into(), password }))
    }
}
