//! Checks the logs of replica sets that are still running.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::assertions::Checked;
use crate::check::trace;
use crate::mongodb::logs;

/// Long enough for every member to have logged what led to an earlier step of another.
const SETTLING_TIME: Duration = Duration::from_secs(2);

pub fn check(folder: &Path) -> Vec<Checked> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    std::thread::sleep(SETTLING_TIME);
    let sets = match logs::read(&[folder.to_owned()]) {
        Ok(sets) => sets,
        Err(error) => return vec![Checked::unknown("the logs", error.message)],
    };
    let check = |set| {
        let mut finding = trace::check(set).finding;
        // The logs end at different moments, so a later step may lack only a line that was not yet written.
        finding.violations.retain(|violation| violation.time <= now);
        let (verdict, summary, witness) = (finding.verdict(), finding.summary(), finding.explain());
        Checked { name: finding.replica_set, verdict, summary, witness, doubts: finding.doubts }
    };
    sets.iter().map(check).collect()
}
