//! Where a container has the checker, and what it checks.

pub const CHECKER: &str = "/opt/topo/checker";
/// Names the folder of histories.
pub const HISTORY_VARIABLE: &str = "TOPO_HISTORIES";
pub const HISTORY_FOLDER: &str = "/tmp/histories";
/// Has a folder for each member of a replica set, if its trace is to be checked.
pub const LOG_FOLDER: &str = "/opt/topo/logs";
/// Set when topo itself is watching, and will do the checks.
pub const REHEARSAL_VARIABLE: &str = "TOPO_REHEARSAL";
/// Ends the assertion by which the checker says that it reached a verdict.
pub const CONCLUSIVE: &str = "'s check was conclusive";
