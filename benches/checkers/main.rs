//! The checkers' speed targets, as rows of a table. `scripts/bench` runs this; docs/performance.md has the method.

mod linearizability;
mod models;
mod trace;

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

/// What was aimed at, what was measured, and whether that meets it.
type Target = (String, String, bool);

const TOPO: &str = env!("CARGO_BIN_EXE_topo");

/// The arguments are the number of rounds and, to time nothing else, a model.
fn main() -> ExitCode {
    let rounds = std::env::args().nth(1).and_then(|rounds| rounds.parse().ok()).unwrap_or(3);
    let targets: Vec<Target> = match std::env::args().nth(2).filter(|model| !model.starts_with('-')) {
        Some(model) => vec![models::growth(rounds, &model)],
        None => {
            let growth = vec![models::growth(rounds, "")];
            [linearizability::targets(rounds), models::targets(rounds), growth, trace::targets(rounds)].concat()
        }
    };
    println!("\n| Target | Result | |\n|---|---|---|");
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

/// Runs a topo, which must give this exit code. Returns its peak memory in megabytes.
fn run(program: &Path, arguments: &[impl AsRef<OsStr>], exit_code: i32) -> f64 {
    let ran = Command::new("time").arg("--format=%M").arg(program).args(arguments).output().expect("GNU time runs");
    let said = String::from_utf8_lossy(&ran.stderr);
    assert_eq!(ran.status.code(), Some(exit_code), "{}{said}", String::from_utf8_lossy(&ran.stdout));
    said.lines().last().and_then(|kilobytes| kilobytes.parse::<f64>().ok()).expect("time prints the peak") * 1024.0
        / 1e6
}
