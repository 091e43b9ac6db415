//! From settings and a build to the parameters of a launch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use crate::base::duration::Period;
use crate::base::environment::secret;
use crate::base::error::{Error, Result};
use crate::base::yaml::scalar_text;
use crate::build::{Build, LaunchSettings};
use crate::plan::Plan;

/// Unique to each request, so that its run can be found when the reply is lost.
pub const LAUNCH_ID: &str = "attrs.topo_launch_id";
/// Names the secret parameters, so that they are hidden again when the run is read back.
pub const SECRET_KEYS: &str = "attrs.topo_secret_params";
pub const HIDDEN: &str = "[secret]";

const CONFIG_IMAGE: &str = "antithesis.config_image";
const IMAGES: &str = "antithesis.images";
const FAULT_EXCLUSIONS: &str = "antithesis.fault_exclusions";
const DURATION: &str = "antithesis.duration";
const COMPUTE_HOURS: &str = "antithesis.max_compute_hours";
const EPHEMERAL: &str = "antithesis.is_ephemeral";
const SOURCE: &str = "antithesis.source";
const TIER: &str = "antithesis.performance_tier";
const MAX_EXCLUSIONS_LENGTH: usize = 1024;
/// Each tier with the fewest compute hours that it takes. The first is the default.
const TIERS: [(&str, u32); 3] = [("standard", 12), ("fast", 24), ("turbo", 48)];
const MAX_COMPUTE_HOURS: u32 = 1000;

/// Whether a parameter's name shows that its value is a credential. A chat hook's URL is one.
pub fn is_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    ["token", "password", "secret", "api_key", "callback_url"].iter().any(|ending| key.ends_with(ending))
}

impl LaunchSettings {
    /// `self`, with `file` for whatever it does not set.
    pub fn or(self, file: Self) -> Self {
        let own_keys: Vec<String> = self.plain_parameters().into_keys().collect();
        let has_length = own_keys.iter().any(|key| is_length(key));
        let file_params =
            file.params.into_iter().filter(|(key, _)| !(own_keys.contains(key) || (has_length && is_length(key))));
        Self {
            launcher: self.launcher.or(file.launcher),
            duration: if has_length { self.duration } else { file.duration },
            compute_hours: if has_length { self.compute_hours } else { file.compute_hours },
            description: self.description.or(file.description),
            recipients: self.recipients.or(file.recipients),
            source: self.source.or(file.source),
            ephemeral: self.ephemeral.or(file.ephemeral),
            fault_tolerance: self.fault_tolerance.or(file.fault_tolerance),
            setup_timeout: self.setup_timeout.or(file.setup_timeout),
            params: file_params.chain(self.params).collect(),
            params_from_env: [file.params_from_env, self.params_from_env].concat(),
        }
    }

    /// The part of a request that needs no build, so that a mistake in it costs no time.
    pub fn request(&self) -> Result<LaunchRequest> {
        self.check()?;
        let mut params = self.plain_parameters();
        check_compute_hours(&params)?;
        let is_ephemeral = !params.contains_key(SOURCE);
        params.entry(EPHEMERAL.into()).or_insert(is_ephemeral.to_string());
        if !params.keys().any(|key| is_length(key)) {
            params.insert(DURATION.into(), "60".into());
        }
        let read = |(key, variable): &(String, String)| match secret(variable) {
            Some(value) => Ok((key.clone(), value)),
            // The variable is not named, in case the secret itself was given by mistake.
            None => Err(Error::input(format!("the environment variable given for {key} is not set"))),
        };
        Ok(LaunchRequest {
            launcher: self.launcher.clone().unwrap_or("basic_test".into()),
            params,
            secrets: self.params_from_env.iter().map(read).collect::<Result<_>>()?,
        })
    }

    /// Only what was set, with no defaults.
    fn plain_parameters(&self) -> BTreeMap<String, String> {
        let minutes = |period: Period| (period.0.as_secs_f64() / 60.0).to_string();
        let addresses = |all: &Vec<String>| all.iter().map(|one| one.trim()).collect::<Vec<_>>().join(";");
        let named = [
            (DURATION, self.duration.map(minutes)),
            (COMPUTE_HOURS, self.compute_hours.map(|hours| hours.to_string())),
            (EPHEMERAL, self.ephemeral.map(|is_ephemeral| is_ephemeral.to_string())),
            ("antithesis.description", self.description.clone()),
            ("antithesis.report.recipients", self.recipients.as_ref().map(addresses)),
            (SOURCE, self.source.clone()),
            ("antithesis.fault_tolerance", scalar_text(&serde_json::json!(self.fault_tolerance))),
            ("antithesis.setup_timeout", self.setup_timeout.map(minutes)),
        ];
        let named = named
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value.filter(|value| !value.is_empty())?)));
        named.chain(self.params.iter().cloned()).collect()
    }

    fn check(&self) -> Result<()> {
        let is_name = |name: &String| {
            name.starts_with(char::is_alphanumeric)
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_whole_minutes = |period: &Period| (1..=30).any(|minutes| period.0 == Duration::from_secs(60 * minutes));
        let mut keys = self.params.iter().chain(&self.params_from_env).map(|(key, _)| key.as_str());
        let problem: String = if !self.launcher.iter().all(is_name) {
            "a launcher's name holds letters, digits, `-`, `_` and `.`".into()
        } else if self.duration.is_some() && self.compute_hours.is_some() {
            "set a duration or compute hours, not both".into()
        } else if self.duration.is_some_and(|period| period.0.is_zero()) {
            "the duration must be more than zero".into()
        } else if !self.setup_timeout.iter().all(is_whole_minutes) {
            "the setup timeout must be whole minutes, from 1m to 30m".into()
        } else if let Some(key) = keys.find(|key| [CONFIG_IMAGE, LAUNCH_ID].contains(key)) {
            format!("topo sets {key} itself")
        } else if let Some((key, _)) = self.params.iter().find(|(key, _)| is_secret(key)) {
            return Err(Error::input(format!("{key} is a secret, so it cannot be in a flag or in topo.yml"))
                .help(format!("put it in a variable, and give --param-from-env {key}=VARIABLE")));
        } else {
            return Ok(());
        };
        Err(Error::input(problem))
    }
}

fn check_compute_hours(params: &BTreeMap<String, String>) -> Result<()> {
    let tier = params.get(TIER).map_or(TIERS[0].0, String::as_str);
    let Some((_, fewest)) = TIERS.into_iter().find(|(name, _)| *name == tier) else {
        return Err(Error::input(format!("there is no tier `{tier}`")).suggest(tier, TIERS.map(|(name, _)| name)));
    };
    let is_in_range = |hours: &String| hours.parse().is_ok_and(|hours| (fewest..=MAX_COMPUTE_HOURS).contains(&hours));
    if params.get(COMPUTE_HOURS).is_none_or(is_in_range) {
        return Ok(());
    }
    Err(Error::input(format!("compute hours must be from {fewest} to {MAX_COMPUTE_HOURS} on the {tier} tier")))
}

/// MongoDB's launcher takes `custom.duration`, in hours.
fn is_length(key: &str) -> bool {
    [DURATION, COMPUTE_HOURS, "custom.duration"].contains(&key)
}

#[derive(Clone)]
pub struct LaunchRequest {
    pub launcher: String,
    pub(super) params: BTreeMap<String, String>,
    pub(super) secrets: BTreeMap<String, SecretString>,
}

impl LaunchRequest {
    /// Adds the images, the fault exclusions and a fresh launch id.
    pub fn for_build(mut self, build: &Build) -> Result<Self> {
        let config = &build.config_image;
        self.params.insert(CONFIG_IMAGE.into(), format!("{}@{}", config.name, config.image.digest()));
        // By content tag: given a digest, Antithesis would tag the image `latest`, which the
        // compose file does not name.
        let own_images: BTreeSet<&str> = build.renamed.values().map(String::as_str).collect();
        self.prepend(IMAGES, Vec::from_iter(own_images).join(";"), ";");
        self.prepend(FAULT_EXCLUSIONS, exclusions(&build.plan), "|");
        if self.params.get(FAULT_EXCLUSIONS).is_some_and(|pattern| pattern.len() > MAX_EXCLUSIONS_LENGTH) {
            return Err(Error::input(format!(
                "the fault-free services' names exceed Antithesis's {MAX_EXCLUSIONS_LENGTH} characters"
            )));
        }
        self.params.entry("antithesis.description".into()).or_insert(format!("{} from topo", build.plan.name));
        self.prepend(SECRET_KEYS, Vec::from_iter(self.secrets.keys().cloned()).join(";"), ";");
        self.params.insert(LAUNCH_ID.into(), format!("{:032x}", fastrand::u128(..)));
        Ok(self)
    }

    pub fn launch_id(&self) -> &str {
        self.params.get(LAUNCH_ID).map_or("", String::as_str)
    }

    pub fn path(&self) -> [&str; 3] {
        ["v1", "launch", &self.launcher]
    }

    /// The body as it may be shown.
    pub fn shown_body(&self) -> serde_json::Value {
        self.body_with(|_| HIDDEN)
    }

    pub(super) fn body(&self) -> serde_json::Value {
        self.body_with(|secret| secret.expose_secret())
    }

    fn body_with(&self, reveal: impl Fn(&SecretString) -> &str) -> serde_json::Value {
        let plain = self.params.iter().map(|(key, value)| (key, value.as_str()));
        let params: BTreeMap<_, _> =
            plain.chain(self.secrets.iter().map(|(key, value)| (key, reveal(value)))).collect();
        serde_json::json!({"params": params})
    }

    /// The user's value for one of these lists adds to topo's.
    fn prepend(&mut self, key: &str, ours: String, separator: &str) {
        let parts: Vec<String> =
            [ours].into_iter().chain(self.params.remove(key)).filter(|part| !part.is_empty()).collect();
        if !parts.is_empty() {
            self.params.insert(key.into(), parts.join(separator));
        }
    }
}

/// A pattern for the containers of the fault-free services.
fn exclusions(plan: &Plan) -> String {
    let names = plan.services.iter().filter(|service| !service.faults).map(|service| {
        let escape = |name: &str| name.replace('.', r"\.");
        match service.definition.get("container_name").and_then(|name| name.as_str()) {
            Some(name) => escape(name),
            // Compose makes PROJECT-SERVICE-1, and the project's name is Antithesis's to choose.
            None => format!("(.+[-_])?{}([-_][0-9]+)?", escape(&service.name)),
        }
    });
    match names.collect::<Vec<_>>().join("|") {
        none if none.is_empty() => none,
        names => format!("^({names})$"),
    }
}
