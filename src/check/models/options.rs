//! Which model judges a history, and by whose conventions. These are flags, and also what a workload declares.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Result};
use crate::check::history::{Datum, History};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    CasRegister,
    Mutex,
    Kv,
    Set,
    SetFull,
    Counter,
    Bank,
    ListAppend,
    RwRegister,
    TotalQueue,
    UniqueIds,
    Log,
    Watch,
    Idempotence,
    Tigerbeetle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Consistency {
    ReadCommitted,
    RepeatableRead,
    SnapshotIsolation,
    Serializable,
    StrongSessionReadCommitted,
    StrongSessionSnapshotIsolation,
    StrongSessionSerializable,
    StrongReadCommitted,
    StrongSnapshotIsolation,
    StrongSerializable,
    #[default]
    StrictSerializable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Isolation {
    ReadCommitted,
    Snapshot,
    Serializable,
}

/// Which earlier transactions one must come after, whatever it reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precedence {
    None,
    /// Those of its own process.
    Session,
    RealTime,
}

impl Consistency {
    pub fn parts(self) -> (Isolation, Precedence) {
        match self {
            Self::ReadCommitted => (Isolation::ReadCommitted, Precedence::None),
            Self::SnapshotIsolation => (Isolation::Snapshot, Precedence::None),
            Self::RepeatableRead | Self::Serializable => (Isolation::Serializable, Precedence::None),
            Self::StrongSessionReadCommitted => (Isolation::ReadCommitted, Precedence::Session),
            Self::StrongSessionSnapshotIsolation => (Isolation::Snapshot, Precedence::Session),
            Self::StrongSessionSerializable => (Isolation::Serializable, Precedence::Session),
            Self::StrongReadCommitted => (Isolation::ReadCommitted, Precedence::RealTime),
            Self::StrongSnapshotIsolation => (Isolation::Snapshot, Precedence::RealTime),
            Self::StrongSerializable | Self::StrictSerializable => (Isolation::Serializable, Precedence::RealTime),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum NilRead {
    /// The register was empty
    Absent,
    /// It proves nothing, as in Knossos
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum FailedCas {
    /// It proves nothing
    Dropped,
    /// The register held another value
    Mismatch,
}

#[derive(Clone, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Model")]
pub struct Options {
    /// The default is the one that the history declares
    #[arg(long)]
    pub model: Option<Model>,
    /// What a register, key or counter starts as, in JSON or EDN
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, value_parser = str::parse::<Datum>)]
    #[serde(skip)]
    pub init: Option<Datum>,
    /// What a read of nil means; the default is absent
    #[arg(long)]
    pub nil_read: Option<NilRead>,
    /// What a failed cas means; the default is dropped
    #[arg(long)]
    pub failed_cas: Option<FailedCas>,
    /// For list-append and rw-register; the default is strict-serializable
    #[arg(long)]
    pub consistency: Option<Consistency>,
    /// For set-full: an element may be missing for a while
    #[arg(long)]
    pub allow_stale: bool,
    /// For total-queue: an element may not be delivered twice
    #[arg(long)]
    pub exactly_once: bool,
    /// For bank; the default is the sum of the first read
    #[arg(long, allow_negative_numbers = true)]
    pub total: Option<i64>,
    /// For bank: a balance may be below zero
    #[arg(long)]
    pub allow_negative: bool,
    /// For idempotence: fields of a record that may change
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    pub mutable: Vec<String>,
    /// The workload promised to end with final reads.
    #[arg(skip)]
    pub final_reads: bool,
}

impl Options {
    /// `self`, with what `history` declares for whatever it does not set.
    pub fn or_declared(self, history: &History) -> Result<Self> {
        let entries =
            history.declaration.entries().iter().filter(|(key, _)| !matches!(key.text(), Some("version" | "init")));
        let declared: Self = serde_json::to_value(Datum::map(entries.cloned().collect()))
            .and_then(serde_json::from_value)
            .or_input(format_args!("{}: its declaration", history.file))?;
        Ok(Self {
            model: self.model.or(declared.model),
            init: self.init.or(Some(history.declaration.get("init").clone()).filter(|init| !init.is_nil())),
            nil_read: self.nil_read.or(declared.nil_read),
            failed_cas: self.failed_cas.or(declared.failed_cas),
            consistency: self.consistency.or(declared.consistency),
            allow_stale: self.allow_stale || declared.allow_stale,
            exactly_once: self.exactly_once || declared.exactly_once,
            total: self.total.or(declared.total),
            allow_negative: self.allow_negative || declared.allow_negative,
            mutable: if self.mutable.is_empty() { declared.mutable } else { self.mutable },
            final_reads: declared.final_reads,
        })
    }

    /// A flag that was given, and that `model` has no use for.
    pub fn stray_flag(&self, model: Model) -> Option<&'static str> {
        use Model::*;
        let flags: [(_, _, &[Model]); 9] = [
            ("--init", self.init.is_some(), &[CasRegister, Kv, Mutex, Counter, RwRegister]),
            ("--nil-read", self.nil_read.is_some(), &[CasRegister, Kv, Mutex]),
            ("--failed-cas", self.failed_cas.is_some(), &[CasRegister, Kv, Mutex]),
            ("--consistency", self.consistency.is_some(), &[ListAppend, RwRegister]),
            ("--exactly-once", self.exactly_once, &[TotalQueue]),
            ("--allow-stale", self.allow_stale, &[SetFull]),
            ("--total", self.total.is_some(), &[Bank]),
            ("--allow-negative", self.allow_negative, &[Bank]),
            ("--mutable", !self.mutable.is_empty(), &[Idempotence]),
        ];
        flags.into_iter().find(|(_, is_given, users)| *is_given && !users.contains(&model)).map(|(flag, ..)| flag)
    }
}

impl std::fmt::Display for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl std::fmt::Display for Consistency {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
