//! The whole `topo check trace` command: against TLC on real logs, and on generated logs of two lengths.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::{TOPO, Target, median_seconds, run};

const REAL_LOGS: &str = "mongod-logs/rollback/8.0.23-mixed";
/// A write, two appends, a commit, and two members that learn of it.
const STEPS_PER_WRITE: u64 = 6;
const OTHER_LINES_PER_WRITE: usize = 10;

/// Three members, of which the first leads throughout.
fn generate(steps: u64) -> io::Result<tempfile::TempDir> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    for member in 0..3 {
        let mut file = BufWriter::new(File::create(folder.path().join(format!("{member}.log")))?);
        let mut log = |second: u64, id: u32, attributes: Value| {
            let date = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_secs(second)).to_string();
            writeln!(file, "{}", json!({"t": {"$date": date}, "s": "D3", "c": "REPL", "id": id, "attr": attributes}))
        };
        let members = [0, 1, 2].map(|id| json!({"_id": id, "host": format!("n{id}"), "votes": 1}));
        log(0, 4615611, json!({}))?;
        log(0, 21392, json!({"config": {"_id": "rs", "members": members}}))?;
        log(0, 21393, json!({"hostAndPort": format!("n{member}")}))?;
        let request = "{ dryRun: false, term: 1, candidateIndex: 0, last: { ts: Timestamp(0, 0), t: -1 } }";
        log(
            0,
            if member == 0 { 21450 } else { 23980 },
            json!({"term": 1, "request": request, "response": "voteGranted: true"}),
        )?;
        for write in 1..=steps / STEPS_PER_WRITE {
            let at = json!({"ts": {"$timestamp": {"t": write, "i": 1}}, "t": 1});
            log(write, if member == 0 { 22549 } else { 21096 }, json!({"replOpTime": at, "lastOpTimeFetched": at}))?;
            log(
                write,
                21826,
                json!({"_lastCommittedOpTimeAndWallTime": format!("{{ ts: Timestamp({write}, 1), t: 1 }}")}),
            )?;
            (0..OTHER_LINES_PER_WRITE).try_for_each(|_| log(write, 1, json!({"text": "x".repeat(300)})))?;
        }
        file.flush()?;
    }
    Ok(folder)
}

fn topo(arguments: &[&std::ffi::OsStr]) {
    run(TOPO.as_ref(), arguments, 0);
}

fn time_topo(rounds: usize, logs: &Path) -> f64 {
    median_seconds(rounds, || topo(&["check".as_ref(), "trace".as_ref(), logs.as_os_str()]))
}

fn against_tlc(rounds: usize, logs: &Path) -> (String, bool) {
    let module = tempfile::tempdir().expect("there is room for it");
    topo(&["check".as_ref(), "trace".as_ref(), logs.as_os_str(), "--emit-tla".as_ref(), module.path().as_os_str()]);
    let jar = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/tla2tools.jar");
    let theirs = median_seconds(rounds, || {
        let mut java = Command::new("java");
        java.current_dir(&module).args(["-XX:+UseParallelGC", "-cp"]).arg(&jar).args(["tlc2.TLC", "RaftMongoTrace"]);
        assert!(String::from_utf8_lossy(&java.output().expect("java runs").stdout).contains("No error has been found"));
    });
    let ours = time_topo(rounds, logs);
    (format!("{ours:.3} s with parsing, against {theirs:.1} s, {:.0}x", theirs / ours), theirs / ours >= 10.0)
}

pub fn targets(rounds: usize) -> Vec<Target> {
    let (result, is_met) = match std::env::var_os("TOPO_CORPUS") {
        Some(corpus) => against_tlc(rounds, &Path::new(&corpus).join(REAL_LOGS)),
        None => ("not run: TOPO_CORPUS is not set".into(), false),
    };
    let [small, large] =
        [10_000, 100_000].map(|steps| time_topo(rounds, generate(steps).expect("there is room for it").path()));
    let growth = format!("{large:.3} s against {small:.3} s, {:.1}x", large / small);
    vec![
        ("a real trace of 10,000 steps: at least 10 times TLC's speed".into(), result, is_met),
        ("100,000 steps: at most 12 times the time of 10,000".into(), growth, large / small <= 12.0),
    ]
}
