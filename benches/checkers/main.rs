//! The checkers' speed targets, as rows of a table. `scripts/bench` runs this; docs/performance.md has the method.

mod linearizability;
mod list_append;
mod trace;

use std::ffi::OsStr;
use std::process::{Command, ExitCode};
use std::time::Instant;

/// What was aimed at, what was measured, and whether that meets it.
type Target = (String, String, bool);

fn main() -> ExitCode {
    let rounds = std::env::args().nth(1).and_then(|rounds| rounds.parse().ok()).unwrap_or(3);
    let targets: Vec<Target> =
        [linearizability::targets(rounds), list_append::targets(rounds), trace::targets(rounds)].concat();
    for (target, result, is_met) in &targets {
        println!("| {target} | {result} | {} |", if *is_met { "met" } else { "MISSED" });
    }
    ExitCode::from(u8::from(targets.iter().any(|(_, _, is_met)| !is_met)))
}

fn median_seconds(rounds: usize, mut work: impl FnMut()) -> f64 {
    let mut time = || {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64()
    };
    let mut times: Vec<f64> = (0..rounds).map(|_| time()).collect();
    times.sort_by(f64::total_cmp);
    times[rounds / 2]
}

/// Runs topo, which must find its input valid. Returns its peak memory in megabytes.
fn topo(arguments: &[&OsStr]) -> f64 {
    let mut command = Command::new("time");
    let ran =
        command.args(["--format=%M", env!("CARGO_BIN_EXE_topo")]).args(arguments).output().expect("GNU time runs");
    let said = String::from_utf8_lossy(&ran.stderr);
    assert!(ran.status.success(), "{}{said}", String::from_utf8_lossy(&ran.stdout));
    said.lines().last().and_then(|kilobytes| kilobytes.parse::<f64>().ok()).expect("time prints the peak") * 1024.0
        / 1e6
}
