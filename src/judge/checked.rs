//! What the checkers found in a run's histories and traces, as properties and doubts.

use crate::plan::WORKLOAD;
use crate::record::{CheckedHistory, CheckedTrace, Counterexample, Property, Results};

pub fn properties(results: &Results) -> Vec<Property> {
    let traces = results.traces.iter().map(|trace| of_trace(trace, results.started_milliseconds()));
    results.histories.iter().map(of_history).chain(traces).collect()
}

pub fn doubts(results: &Results) -> Vec<String> {
    let mut doubts = Vec::new();
    for CheckedHistory { file, finding, .. } in &results.histories {
        doubts.extend(finding.doubts.iter().map(|doubt| format!("{file}: {doubt}")));
    }
    for CheckedTrace { finding, .. } in &results.traces {
        doubts.extend(finding.doubts.iter().map(|doubt| format!("the trace of {}: {doubt}", finding.replica_set)));
    }
    doubts
}

fn of_history(CheckedHistory { name, timeline, finding, .. }: &CheckedHistory) -> Property {
    let counterexample = finding.anomalies.first().map(|first| Counterexample {
        timeline: *timeline,
        seconds: first.witness.operations.iter().filter_map(|shown| shown.seconds).fold(0.0, f64::max),
        service: WORKLOAD.into(),
        detail: finding.explain(),
        logs: String::new(),
    });
    Property {
        name: format!("The history of {name} fits its model"),
        kind: "history".into(),
        status: finding.verdict().into(),
        summary: format!("{}: {}", finding.model, finding.summary()),
        counterexample,
    }
}

/// The run began at `started`, in milliseconds since 1970.
fn of_trace(CheckedTrace { timeline, finding, .. }: &CheckedTrace, started: i64) -> Property {
    let counterexample = finding.violations.first().map(|first| Counterexample {
        timeline: *timeline,
        seconds: (first.time - started).max(0) as f64 / 1000.0,
        service: first.server.split(':').next().unwrap_or_default().into(),
        detail: finding.explain(),
        logs: String::new(),
    });
    Property {
        name: format!("{} takes only steps that RaftMongo allows", finding.replica_set),
        kind: "trace".into(),
        status: finding.verdict().into(),
        summary: finding.summary(),
        counterexample,
    }
}
