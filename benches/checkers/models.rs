//! The whole `topo check history` command, on simulated histories of every model.

#[path = "../../tests/it/support/simulation/mod.rs"]
mod simulation;

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::Value;
use simulation::{Settings, simulate, system};
use tempfile::NamedTempFile;

use crate::{TOPO, Target, median_seconds, run};

const SIZES: [usize; 2] = [100_000, 1_000_000];

/// The model, its flags, how many keys are in use at once, and the share of operations that time out.
const CASES: [(&str, &str, usize, f64); 17] = [
    ("cas-register", "", 1, 0.02),
    ("kv", "", 100, 0.0),
    ("mutex", "", 1, 0.0),
    ("set", "", 1, 0.02),
    ("set-full", "", 1, 0.02),
    ("counter", "", 1, 0.0001),
    ("bank", "", 1, 0.02),
    ("list-append", "", 100, 0.02),
    ("list-append", "--consistency=snapshot-isolation", 100, 0.02),
    ("rw-register", "", 100, 0.02),
    ("rw-register", "--consistency=strong-session-snapshot-isolation", 100, 0.02),
    ("total-queue", "", 1, 0.0),
    ("unique-ids", "", 1, 0.02),
    ("log", "", 4, 0.02),
    ("watch", "", 100, 0.02),
    ("idempotence", "", 1, 0.02),
    ("tigerbeetle", "", 1, 0.0),
];

fn edn(value: &Value) -> String {
    let join = |items: &mut dyn Iterator<Item = String>, between| items.collect::<Vec<_>>().join(between);
    match value {
        Value::Null => "nil".into(),
        Value::String(word) if word.starts_with(char::is_alphabetic) => format!(":{word}"),
        Value::Array(items) => format!("[{}]", join(&mut items.iter().map(edn), " ")),
        Value::Object(entries) => {
            format!("{{{}}}", join(&mut entries.iter().map(|(key, value)| format!(":{key} {}", edn(value))), ", "))
        }
        other => other.to_string(),
    }
}

/// As JSON Lines and as EDN. An invalid one has a burst of faults, nine tenths of the way through.
fn generate(model: &str, mut settings: Settings, is_valid: bool) -> [NamedTempFile; 2] {
    let files = [(); 2].map(|()| NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).expect("there is room for it"));
    let (late, mut index) = (settings.operations / 10 * 9, 0_u64);
    settings.faults = (late, late + 1000, if is_valid { 0.0 } else { 0.3 });
    let [mut as_json, mut as_edn] = files.each_ref().map(BufWriter::new);
    simulate(&mut *system(model), settings, &mut fastrand::Rng::with_seed(1), |event| {
        let mut event = event.clone();
        (event["index"], event["time"], index) = (index.into(), (1000 * index).into(), index + 1);
        writeln!(as_json, "{event}").and_then(|()| writeln!(as_edn, "{}", edn(&event))).expect("there is room for it");
    });
    drop((as_json, as_edn));
    files
}

fn settings(operations: usize, keys: usize, timeouts: f64) -> Settings {
    Settings { operations, clients: 10, keys, timeouts, refusals: 0.01, faults: (0, 0, 0.0) }
}

/// Seconds, and peak megabytes.
fn check(rounds: usize, program: &Path, file: &NamedTempFile, flags: &str, is_valid: bool) -> (f64, f64) {
    let words = "check history".split(' ').chain(flags.split_whitespace());
    let (arguments, mut peak): (Vec<OsString>, _) = (words.map(Into::into).chain([file.path().into()]).collect(), 0.0);
    (median_seconds(rounds, || peak = run(program, &arguments, i32::from(!is_valid))), peak)
}

/// Prints a row for each case whose model has `only` in its name.
pub fn growth(rounds: usize, only: &str) -> Target {
    println!(
        "| Model | Valid, JSON | Valid, EDN | Invalid, JSON | Invalid, EDN | Peak memory |\n|---|---|---|---|---|--:|"
    );
    let mut worst = (0.0, String::new());
    for (model, flags, keys, timeouts) in CASES.into_iter().filter(|case| case.0.contains(only)) {
        let (name, flags) = (format!("{model} {flags}"), format!("--model={model} {flags}"));
        let (mut cells, mut most_memory) = (String::new(), 0.0_f64);
        for is_valid in [true, false] {
            let [small, large] = SIZES.map(|size| generate(model, settings(size, keys, timeouts), is_valid));
            for files in small.iter().zip(&large) {
                let [(small, _), (large, peak)] =
                    <[_; 2]>::from(files).map(|it| check(rounds, TOPO.as_ref(), it, &flags, is_valid));
                cells += &format!(" {large:.2} s, {:.1}x |", large / small);
                most_memory = most_memory.max(peak);
                if large / small > worst.0 {
                    worst = (large / small, name.trim().into());
                }
            }
        }
        println!("| {} |{cells} {most_memory:.0} MB |", name.trim());
    }
    let result = format!("the worst is {}, {:.1}x", worst.1, worst.0);
    ("every model, at ten times the size: at most 12 times the time".into(), result, worst.0 <= 12.0)
}

pub fn targets(rounds: usize) -> Vec<Target> {
    let [file, _] = generate("list-append", settings(1_000_000, 100, 0.02), true);
    let (ours, peak) = check(rounds, TOPO.as_ref(), &file, "--model=list-append", true);
    let (against, is_twice_as_fast) = match std::env::var_os("TOPO_BASELINE") {
        Some(baseline) => {
            let (theirs, peak) = check(rounds, baseline.as_ref(), &file, "--model=list-append", true);
            (format!("{ours:.2} s against {theirs:.2} s and {peak:.0} MB, {:.1}x", theirs / ours), theirs >= 2.0 * ours)
        }
        None => ("not run: TOPO_BASELINE is not set".into(), false),
    };
    let [file, _] = generate("cas-register", settings(100_000, 1, 0.02), false);
    let (register, _) = check(rounds, TOPO.as_ref(), &file, "--model=cas-register", false);
    vec![
        ("a million list-append transactions: half the baseline's time".into(), against, is_twice_as_fast),
        ("and under 600 MB".into(), format!("{peak:.0} MB"), peak < 600.0),
        ("an invalid register of 100,000 operations: under 10 s".into(), format!("{register:.2} s"), register < 10.0),
    ]
}
