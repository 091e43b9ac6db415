//! `--resmoke-args`. All of them go on to resmoke, which must calculate the same fixture; those
//! that change the topology are also read here.

use std::collections::BTreeSet;
use std::mem::discriminant;

use super::fixture::Options;
use crate::base::error::{Error, Result};
use crate::base::yaml::Document;

const WITH_A_VALUE: [&str; 15] = [
    "--additionalFeatureFlags",
    "--basePort",
    "--configShard",
    "--disableFeatureFlags",
    "--linearChain",
    "--mongodSetParameters",
    "--mongosSetParameters",
    "--numReplSetNodes",
    "--numShards",
    "--storageEngine",
    "--storageEngineCacheSizeGB",
    "--storageEngineCacheSizePct",
    "--wiredTigerCollectionConfigString",
    "--wiredTigerEngineConfigString",
    "--wiredTigerIndexConfigString",
];
const SWITCHES: [&str; 2] = ["--disableUnreleasedIFRFlags", "--runAllFeatureFlagTests"];
const REFUSED: [(&str, &[&str]); 5] = [
    ("it configures servers at random when resmoke starts them", &["--fuzzMongodConfigs", "--fuzzMongosConfigs"]),
    (
        "topo chooses the binaries; use --mongo-bin",
        &["--mongod", "--mongos", "--mixedBinVersions", "--oldBinVersion", "--loadAllExtensions"],
    ),
    (
        "put the servers' TLS options in the suite",
        &["--tlsMode", "--tlsCAFile", "--mongodTlsCertificateKeyFile", "--mongosTlsCertificateKeyFile"],
    ),
    ("name the flags with --additionalFeatureFlags", &["--additionalFeatureFlagsFile"]),
    (
        "there is one suite and one cluster",
        &["--suite", "--suites", "--jobs", "-j", "--shellConnString", "--shellPort", "--dockerComposeBuildImages"],
    ),
];

pub enum CacheSize {
    Gigabytes(String),
    ShareOfMemory(String),
}

#[derive(Default)]
pub struct Arguments {
    pub words: Vec<String>,
    pub shards: Option<usize>,
    pub members: Option<usize>,
    pub config_shard: Option<String>,
    pub base_port: Option<u16>,
    pub linear_chain: bool,
    pub cache_size: Option<CacheSize>,
    pub mongod_options: Options,
    pub mongod_parameters: Options,
    pub mongos_parameters: Options,
    pub all_feature_flags: bool,
    pub without_unreleased_flags: bool,
    pub added_flags: BTreeSet<String>,
    pub disabled_flags: BTreeSet<String>,
}

impl Arguments {
    pub fn parse(line: &str) -> Result<Self> {
        let words = shlex::split(line).ok_or_else(|| Error::input("--resmoke-args: a quote is never closed"))?;
        let mut arguments = Self::default();
        let mut rest = words.iter().map(String::as_str);
        while let Some(word) = rest.next() {
            let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let value = if WITH_A_VALUE.contains(&flag) { attached.or_else(|| rest.next()) } else { attached };
            arguments.take(flag, value).map_err(|error| error.within(format_args!("--resmoke-args: {flag}")))?;
        }
        if let Some(flag) = arguments.added_flags.intersection(&arguments.disabled_flags).next() {
            return Err(Error::input(format!("--resmoke-args: {flag} is both added and disabled")));
        }
        Ok(Self { words, ..arguments })
    }

    fn take(&mut self, flag: &str, value: Option<&str>) -> Result<()> {
        let value = || value.ok_or_else(|| Error::input("this needs a value"));
        let names =
            || Ok::<_, Error>(value()?.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned));
        match flag {
            "--numShards" => self.shards = Some(number(value()?)?),
            "--numReplSetNodes" => self.members = Some(number(value()?)?),
            "--basePort" => self.base_port = Some(number(value()?)?),
            "--configShard" => self.config_shard = Some(value()?.to_owned()),
            "--storageEngineCacheSizeGB" => self.set_cache_size(CacheSize::Gigabytes(positive(value()?)?))?,
            "--storageEngineCacheSizePct" => self.set_cache_size(CacheSize::ShareOfMemory(positive(value()?)?))?,
            "--linearChain" => self.linear_chain = value()? == "on",
            "--mongodSetParameters" => {
                self.mongod_parameters.extend(Document::parse("its value", value()?)?.typed::<Options>()?)
            }
            "--mongosSetParameters" => {
                self.mongos_parameters.extend(Document::parse("its value", value()?)?.typed::<Options>()?)
            }
            "--additionalFeatureFlags" => self.added_flags.extend(names()?),
            "--disableFeatureFlags" => self.disabled_flags.extend(names()?),
            "--runAllFeatureFlagTests" => self.all_feature_flags = true,
            "--disableUnreleasedIFRFlags" => self.without_unreleased_flags = true,
            _ if WITH_A_VALUE.contains(&flag) => {
                drop(self.mongod_options.insert(flag[2..].to_owned(), value()?.into()))
            }
            _ => return check_passed_on(flag),
        }
        Ok(())
    }

    fn set_cache_size(&mut self, size: CacheSize) -> Result<()> {
        if self.cache_size.as_ref().is_some_and(|earlier| discriminant(earlier) != discriminant(&size)) {
            return Err(Error::input("mongod takes its cache size in gigabytes or as a share, not both"));
        }
        self.cache_size = Some(size);
        Ok(())
    }
}

/// The text itself, so that mongod gets the number as it was written.
fn positive(text: &str) -> Result<String> {
    match text.parse::<f64>() {
        Ok(number) if number > 0.0 && number.is_finite() => Ok(text.to_owned()),
        _ => Err(Error::input(format!("`{text}` is not a positive number"))),
    }
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| Error::input(format!("`{text}` is not a whole number in range")))
}

fn check_passed_on(flag: &str) -> Result<()> {
    if let Some((reason, _)) = REFUSED.iter().find(|(_, flags)| flags.contains(&flag)) {
        return Err(Error::input(format!("this would change the topology in a way that topo cannot follow: {reason}")));
    }
    // resmoke would expand an abbreviation, and then look for a topology that is not there.
    let known = WITH_A_VALUE.iter().chain(&SWITCHES).chain(REFUSED.iter().flat_map(|(_, flags)| *flags));
    match known.into_iter().find(|known| flag.len() > 2 && flag != "--mongo" && known.starts_with(flag)) {
        Some(whole) => Err(Error::input("write this flag in full").help(format!("did you mean `{whole}`?"))),
        None => Ok(()),
    }
}
