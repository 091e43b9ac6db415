//! What a run leaves: its events, its results and its logs, and their stored form.

mod checked;
mod event;
mod event_log;
pub mod folder;
pub mod hunt;
pub mod logs;
mod property;
mod results;
mod smoke;
pub mod trail;

pub use checked::{CheckedHistory, CheckedTrace};
pub use event::{
    Assertion, AssertionKind, CommandEnd, Entry, Event, FatalLine, Header, Mode, Purpose, SkipReason, Stop, Trouble,
};
pub use event_log::{EventLog, read_events};
pub use property::{Counterexample, Property, Status};
pub use results::{CommandRun, Divergence, FaultSpan, Outcome, Results, RoleChange, Timeline};
pub use smoke::{CommandResult, Smoke};
