//! A history's latency and throughput over time, small enough to keep in a run's results.

use serde::{Deserialize, Serialize};

use super::{History, Outcome};

const SLICES: usize = 100;

/// Times are in seconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Activity {
    pub start: f64,
    pub end: f64,
    /// Equal parts of that time, each with the operations that began in it.
    pub slices: Vec<Slice>,
    pub faults: Vec<Band>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Slice {
    pub ok: usize,
    pub fail: usize,
    pub info: usize,
    /// The median and the longest, of those that succeeded.
    pub latency: Option<(f64, f64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Band {
    pub label: String,
    pub start: f64,
    pub end: f64,
}

impl Activity {
    /// Empty for a history without times.
    pub fn of(history: &History) -> Self {
        let seconds = |nanoseconds: i64| (nanoseconds / 1000) as f64 / 1e6;
        let starts = || history.operations.iter().filter_map(|operation| operation.start);
        let (start, end) = (seconds(starts().min().unwrap_or(0)), seconds(starts().max().unwrap_or(0)));
        if start == end {
            return Self::default();
        }
        let mut slices = vec![Vec::new(); SLICES];
        for operation in &history.operations {
            let Some(began) = operation.start.map(seconds) else { continue };
            let slice = ((began - start) / (end - start) * SLICES as f64) as usize;
            slices[slice.min(SLICES - 1)]
                .push((operation.outcome, operation.end.map_or(0.0, |end| seconds(end) - began)));
        }
        let summarise = |mut operations: Vec<(Outcome, f64)>| {
            operations.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let [ok, fail, info] = [Outcome::Ok, Outcome::Fail, Outcome::Info]
                .map(|outcome| operations.iter().filter(|operation| operation.0 == outcome).count());
            Slice { ok, fail, info, latency: (ok > 0).then(|| (operations[ok / 2].1, operations[ok - 1].1)) }
        };

        // `start-X` and `stop-X` bound a band. Jepsen's other events could mean either, so each is a line.
        let (mut faults, mut open): (Vec<Band>, Vec<(&str, &_, usize)>) = Default::default();
        for (event, time) in history.faults.iter().filter_map(|event| Some((event, seconds(event.time?)))) {
            let closable = |is_exact: bool| {
                let kind = event.f.strip_prefix("stop");
                open.iter().position(|(other, value, _)| kind == Some(other) && (!is_exact || **value == event.value))
            };
            if let Some(at) = closable(true).or(closable(false)) {
                faults[open.remove(at).2].end = time;
                continue;
            }
            open.extend(event.f.strip_prefix("start").map(|kind| (kind, &event.value, faults.len())));
            faults.push(Band { label: event.f.trim_start_matches("start-").into(), start: time, end: time });
        }
        Self { start, end, slices: slices.into_iter().map(summarise).collect(), faults }
    }
}
