//! The flags that resmoke gives a server beyond what its suite says.

use serde_json::{Value, json};

use super::Arguments;
use super::arguments::CacheSize;
use super::fixture::Options;
use crate::base::error::{Error, Result};
use crate::mongodb::binaries::Version;
use crate::mongodb::cluster::Role;
use crate::mongodb::flags::{Flags, check_flag};

const SET_PARAMETERS: &str = "set_parameters";
const CACHE_GIGABYTES: &str = "wiredTigerCacheSizeGB";
const CACHE_SHARE: &str = "wiredTigerCacheSizePct";
const CACHE_SHARE_SINCE: [u32; 2] = [8, 0];
const DAY_SECONDS: u64 = 24 * 3600;

/// Each parameter with the first release that knows it.
const SINCE: [(&str, [u32; 2]); 9] = [
    ("queryAnalysisSamplerConfigurationRefreshSecs", [7, 0]),
    ("queryAnalysisWriterIntervalSecs", [7, 0]),
    ("defaultConfigCommandTimeoutMS", [7, 3]),
    ("enableAutoCompaction", [7, 3]),
    ("internalQueryStatsErrorsAreCommandFatal", [7, 3]),
    ("internalQueryStatsRateLimit", [7, 3]),
    ("findShardsOnConfigTimeoutMS", [8, 3]),
    ("internalQueryStatsWriteCmdSampleRate", [8, 3]),
    ("opentelemetryTraceDirectory", [8, 3]),
];
const ROUTER_SINCE: (&str, [u32; 2]) = ("maxRoundsWithoutProgressParameter", [8, 2]);

/// What holds for every server of one build.
pub struct Context<'a> {
    pub arguments: &'a Arguments,
    pub feature_flags: &'a [String],
    /// `None` is the newest.
    pub version: Option<&'a Version>,
}

/// `role` replaces `shared` key by key, except that set-parameters merge at every depth.
pub fn merged(shared: &Options, role: &Options) -> Options {
    fn merge(target: &mut Value, source: &Value) {
        match (target.is_object(), source) {
            (true, Value::Object(entries)) => entries.iter().for_each(|(key, value)| merge(&mut target[key], value)),
            _ => *target = source.clone(),
        }
    }
    let mut options = shared.clone();
    for (key, value) in role {
        match options.get_mut(key) {
            Some(parameters) if key == SET_PARAMETERS => merge(parameters, value),
            _ => drop(options.insert(key.clone(), value.clone())),
        }
    }
    options
}

impl Context<'_> {
    /// The flags of a server that the suite gives `written`.
    pub fn flags(&self, written: &Options, role: Role, is_in_cluster: bool) -> Result<Flags> {
        let mut options = written.clone();
        let set_parameters = match options.shift_remove(SET_PARAMETERS) {
            Some(Value::Object(parameters)) => parameters,
            None | Some(Value::Null) => Options::new(),
            Some(_) => return Err(Error::input("set_parameters must be a mapping")),
        };
        let is_router = role == Role::Router;
        let enabled = self.feature_flags.iter().map(|flag| (flag.clone(), true.into())).collect();
        let asked = if is_router { &self.arguments.mongos_parameters } else { &self.arguments.mongod_parameters };
        let mut flags = implicit(role, is_in_cluster, options.contains_key("configsvr"))
            .overlaid(&Flags { options, set_parameters })
            .overlaid(&Flags { options: Options::new(), set_parameters: enabled })
            .overlaid(&Flags { options: Options::new(), set_parameters: asked.clone() })
            .parameter("fassertOnLockTimeoutForStepUpDown", 0);
        if !is_router {
            flags.options.extend(self.arguments.mongod_options.clone());
            flags = flags.option("oplogSize", 256).option(CACHE_GIGABYTES, 1);
        }
        if role == Role::ConfigServer {
            flags = flags.option("storageEngine", "wiredTiger");
        }
        if !is_router {
            self.size_cache(&mut flags.options)?;
        }

        // The server refuses a setting that comes both ways, and `bind_ip` is always given.
        let Flags { options, set_parameters } = &mut flags;
        let is_twice =
            |name: &str| ["syncdelay", "journalCommitInterval"].contains(&name) && set_parameters.contains_key(name);
        options.retain(|name, _| !is_twice(name) && name != "bind_ip_all");
        let too_new = SINCE
            .iter()
            .chain(is_router.then_some(&ROUTER_SINCE))
            .filter(|(_, since)| self.version.is_some_and(|version| version.is_before(*since)));
        too_new
            .map(|(name, _)| *name)
            .chain(["backtraceLogFile"])
            .for_each(|name| drop(set_parameters.shift_remove(name)));
        for (name, value) in options.iter().chain(&*set_parameters) {
            check_flag(name, value).map_err(|error| error.within(name))?;
        }
        Ok(flags)
    }

    fn size_cache(&self, options: &mut Options) -> Result<()> {
        let is_in_memory = options.get("storageEngine").is_some_and(|engine| engine == "inMemory");
        let (option, size) = match &self.arguments.cache_size {
            None => return Ok(()),
            Some(CacheSize::Gigabytes(size)) if is_in_memory => ("inMemorySizeGB", size),
            Some(CacheSize::Gigabytes(size)) => (CACHE_GIGABYTES, size),
            Some(CacheSize::ShareOfMemory(size)) => (CACHE_SHARE, size),
        };
        if option == CACHE_SHARE && self.version.is_some_and(|version| version.is_before(CACHE_SHARE_SINCE)) {
            let [major, minor] = CACHE_SHARE_SINCE;
            return Err(Error::input(format!("--storageEngineCacheSizePct needs MongoDB {major}.{minor} or later"))
                .help("give --mongo-version, or use --storageEngineCacheSizeGB"));
        }
        // mongod refuses a size that comes both ways.
        options.retain(|name, _| name != CACHE_GIGABYTES && name != CACHE_SHARE);
        options.insert(option.to_owned(), size.as_str().into());
        Ok(())
    }
}

fn implicit(role: Role, is_in_cluster: bool, has_configsvr_option: bool) -> Flags {
    let mut flags = Flags::default()
        .parameter("enableTestCommands", true)
        .parameter("testingDiagnosticsEnabled", true)
        .parameter("defaultConfigCommandTimeoutMS", 300_000);
    if role == Role::Router {
        return flags
            .parameter("logComponentVerbosity", json!({"transaction": 3}))
            .parameter("mongosShutdownTimeoutMillisForSignaledShutdown", 0);
    }
    let verbosity =
        json!({"replication": {"rollback": 2}, "sharding": {"migration": 2, "rangeDeleter": 2}, "transaction": 4});
    flags = flags
        .parameter("logComponentVerbosity", verbosity)
        .parameter("orphanCleanupDelaySecs", 1)
        .parameter("receiveChunkWaitForRangeDeleterTimeoutMS", 90_000)
        .parameter("disableLogicalSessionCacheRefresh", true)
        .parameter("coordinateCommitReturnImmediatelyAfterPersistingDecision", false)
        .parameter("transactionLifetimeLimitSeconds", DAY_SECONDS)
        .parameter("maxIndexBuildDrainBatchSize", 10)
        .parameter("oplogApplicationEnforcesSteadyStateConstraints", true);
    if role != Role::Standalone {
        flags = flags.parameter("writePeriodicNoops", false).parameter("shutdownTimeoutMillisForSignaledShutdown", 100);
    }
    if is_in_cluster {
        flags = flags
            .parameter("migrationLockAcquisitionMaxWaitMS", 30_000)
            .parameter("maxTransactionLockRequestTimeoutMillis", 10_000);
    }
    if role == Role::ConfigServer || has_configsvr_option {
        flags = flags
            .parameter("reshardingMinimumOperationDurationMillis", 5000)
            .parameter("reshardingCriticalSectionTimeoutMillis", DAY_SECONDS * 1000)
            .parameter("reshardingDelayBeforeRemainingOperationTimeQueryMillis", 0);
    }
    flags
}
