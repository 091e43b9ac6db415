//! The whole `topo check history` command, on generated list-append histories.

use std::collections::VecDeque;
use std::io::{BufWriter, Write};

use serde_json::{Value, json};

use crate::{Target, median_seconds, topo};

const CLIENTS: usize = 20;
const KEYS_AT_ONCE: usize = 100;
const APPENDS_PER_KEY: usize = 32;

/// Strictly serializable: each transaction has one to four steps, and takes effect as it is invoked.
fn generate(transactions: usize) -> std::io::Result<tempfile::NamedTempFile> {
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (mut output, mut index) = (BufWriter::new(file.reopen()?), 0..);
    let mut write = |kind: &str, process: usize, steps: Vec<Value>| {
        let index = index.next().unwrap_or(0_u64);
        writeln!(
            output,
            "{}",
            json!({"index": index, "time": 1000 * index, "process": process, "type": kind, "f": "txn", "value": steps})
        )
    };
    let (mut random, mut running) = (fastrand::Rng::with_seed(1), VecDeque::new());
    let mut lengths: Vec<(usize, usize)> = (0..KEYS_AT_ONCE).map(|key| (key, 0)).collect();
    for number in 0..transactions {
        let step = |_| {
            let (key, length) = &mut lengths[random.usize(..KEYS_AT_ONCE)];
            if *length == APPENDS_PER_KEY {
                (*key, *length) = (*key + KEYS_AT_ONCE, 0);
            }
            if random.bool() {
                return (json!(["r", key, null]), json!(["r", key, Vec::from_iter(1..=*length)]));
            }
            *length += 1;
            (json!(["append", key, length]), json!(["append", key, length]))
        };
        let (asked, answered) = (0..=number % 4).map(step).unzip();
        write("invoke", number % CLIENTS, asked)?;
        running.push_back((number % CLIENTS, answered));
        let due = if number + 1 == transactions { running.len() } else { running.len() / CLIENTS };
        running.drain(..due).try_for_each(|(process, steps)| write("ok", process, steps))?;
    }
    output.flush().map(|()| file)
}

pub fn targets(rounds: usize) -> Vec<Target> {
    let [(small, _), (large, peak)] = [100_000, 1_000_000].map(|transactions| {
        let (file, mut peak) = (generate(transactions).expect("there is room for it"), 0.0);
        let arguments = ["check".as_ref(), "history".as_ref(), "--model=list-append".as_ref(), file.path().as_os_str()];
        (median_seconds(rounds, || peak = topo(&arguments)), peak)
    });
    let (ratio, rate) = (large / small, 1e6 / large);
    vec![
        ("a million list-append transactions: under 2 GB".into(), format!("{peak:.0} MB"), peak < 2000.0),
        (
            "and at most 12 times the time of 100,000".into(),
            format!("{large:.2} s against {small:.2} s, {ratio:.1}x; {rate:.0} transactions a second"),
            ratio <= 12.0,
        ),
    ]
}
