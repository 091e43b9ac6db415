//! The settings of a launch, as people write them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::duration::Period;
use crate::base::yaml::{Scalar, or_default};

/// How to launch. These are both flags of `topo push` and the keys of `launch:` in topo.yml.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct LaunchSettings {
    /// The tenant's launcher; the default is basic_test
    #[arg(long, value_name = "NAME")]
    pub launcher: Option<String>,
    /// How long to test, such as 30m; the default is 1h
    #[arg(long)]
    pub duration: Option<Period>,
    /// A budget of core hours, in place of a duration
    #[arg(long, value_name = "HOURS", conflicts_with = "duration")]
    pub compute_hours: Option<u32>,
    /// Text for the report and its email
    #[arg(long, value_name = "TEXT")]
    pub description: Option<String>,
    /// Who gets the report
    #[arg(long, value_name = "EMAILS", value_delimiter = ',')]
    pub recipients: Option<Vec<String>>,
    /// Runs that share a source share their properties' history
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Keep the run out of that history; the default is true unless there is a source
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    pub ephemeral: Option<bool>,
    /// Which faults to inject
    #[arg(long, value_name = "LEVEL")]
    pub fault_tolerance: Option<FaultTolerance>,
    /// How long setup may take, in whole minutes from 1m to 30m
    #[arg(long, value_name = "DURATION")]
    pub setup_timeout: Option<Period>,
    /// Any other parameter, such as custom.duration=1; may be repeated
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = pair)]
    #[serde(deserialize_with = "pairs")]
    #[schemars(with = "BTreeMap<String, Scalar>", skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<(String, String)>,
    /// A secret parameter, whose value is in an environment variable; may be repeated
    #[arg(long = "param-from-env", value_name = "KEY=VARIABLE", value_parser = pair)]
    #[serde(deserialize_with = "pairs")]
    #[schemars(with = "BTreeMap<String, String>", skip_serializing_if = "Vec::is_empty")]
    pub params_from_env: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[clap(rename_all = "snake_case")]
pub enum FaultTolerance {
    None,
    Resilient,
    HighAvailability,
    Legacy,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn pairs<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<(String, String)>, D::Error> {
    let map: BTreeMap<String, Scalar> = or_default(from)?;
    Ok(map.into_iter().map(|(key, value)| (key, value.0)).collect())
}
