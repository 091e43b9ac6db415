//! A checked history as pictures: each witness, and latency and throughput against the faults.

use serde::Serialize;

use crate::base::error::Result;
use crate::base::template::Renderer;
use crate::check::history::activity::{Activity, Slice};
use crate::check::models::{Anomaly, Finding};

pub const TEMPLATE: &str = "history.html.tera";
/// A longer cycle is given in words alone.
const LONGEST_DRAWN_CYCLE: usize = 16;

#[derive(Serialize)]
struct Picture<'a> {
    anomaly: &'a Anomaly,
    /// For each operation, in percent: where its bar starts, and how wide it is.
    bars: Vec<(f64, f64)>,
    arrows: Vec<Arrow>,
}

/// From one transaction of a cycle to the next, in a picture whose centre is 0,0.
#[derive(Serialize)]
struct Arrow {
    node: Point,
    from: Point,
    bend: Point,
    to: Point,
    label: Point,
}

type Point = (i32, i32);

/// In a box of 1000 by 100.
#[derive(Serialize)]
struct Plot {
    title: &'static str,
    top: String,
    bottom: String,
    /// A name, and an SVG path.
    lines: Vec<(&'static str, String)>,
}

pub fn render(title: &str, finding: &Finding, activity: &Activity, template: &str) -> Result<String> {
    let percent =
        |seconds: f64| (100.0 * (seconds - activity.start) / (activity.end - activity.start)).clamp(0.0, 100.0);
    let bands: Vec<_> = activity
        .faults
        .iter()
        .map(|band| (percent(band.start), percent(band.end) - percent(band.start), &band.label))
        .collect();
    let plots = if activity.slices.is_empty() { Vec::new() } else { vec![latency(activity), throughput(activity)] };
    Renderer::default()
        .set("title", &title)
        .set("finding", finding)
        .set("verdict", &finding.verdict())
        .set("summary", &finding.summary())
        .set("pictures", &finding.anomalies.iter().map(picture).collect::<Vec<_>>())
        .set("activity", activity)
        .set("bands", &bands)
        .set("plots", &plots)
        .render("templates/history.html", template)
}

fn picture(anomaly: &Anomaly) -> Picture<'_> {
    let operations = &anomaly.witness.operations;
    // Only the order of events matters, so they are spaced evenly.
    let mut places: Vec<usize> =
        operations.iter().flat_map(|shown| shown.completed.into_iter().chain([shown.invoked])).collect();
    places.sort_unstable();
    let percent = |place| 100.0 * places.partition_point(|other| *other < place) as f64 / places.len() as f64;
    let bar =
        |invoked, completed: Option<usize>| (percent(invoked), completed.map_or(100.0, percent) - percent(invoked));

    let count = Some(anomaly.witness.cycle.len()).filter(|count| *count <= LONGEST_DRAWN_CYCLE).unwrap_or(0);
    let at = |turn: f64, radius: f64| {
        let (sine, cosine) = (std::f64::consts::TAU * turn / count as f64).sin_cos();
        ((-radius * cosine) as i32, (-radius * sine) as i32)
    };
    let (radius, clearance) = (110.0, (0.05 * count as f64).min(0.4));
    let half_span = std::f64::consts::TAU * (0.5 - clearance) / count as f64;
    let arrow = |turn: f64| Arrow {
        node: at(turn, radius),
        from: at(turn + clearance, radius),
        bend: at(turn + 0.5, radius * (2.0 - half_span.cos())),
        to: at(turn + 1.0 - clearance, radius),
        label: at(turn + 0.5, radius + 24.0),
    };
    Picture {
        anomaly,
        bars: operations.iter().map(|shown| bar(shown.invoked, shown.completed)).collect(),
        arrows: (0..count).map(|turn| arrow(turn as f64)).collect(),
    }
}

fn latency(activity: &Activity) -> Plot {
    let power = |seconds: f64| (1000.0 * seconds).max(0.001).log10();
    let known = || activity.slices.iter().filter_map(|slice| slice.latency);
    let low = known().map(|(median, _)| power(median).floor()).reduce(f64::min).unwrap_or(0.0);
    let high = known().map(|(_, longest)| power(longest).ceil()).fold(low + 1.0, f64::max);
    let line =
        |pick: fn((f64, f64)) -> f64| path(activity, |slice| Some((power(pick(slice.latency?)) - low) / (high - low)));
    let [top, bottom] = [high, low].map(|power| format!("{} ms", 10_f64.powf(power) as f32));
    let lines = vec![("median", line(|(median, _)| median)), ("longest", line(|(_, longest)| longest))];
    Plot { title: "Latency of what succeeded, on a log scale", top, bottom, lines }
}

fn throughput(activity: &Activity) -> Plot {
    let most = activity.slices.iter().map(|slice| slice.ok.max(slice.fail).max(slice.info)).max().unwrap_or(1) as f64;
    let line = |pick: fn(&Slice) -> usize| path(activity, |slice| Some(pick(slice) as f64 / most));
    let rate = most * activity.slices.len() as f64 / (activity.end - activity.start);
    let lines =
        vec![("ok", line(|slice| slice.ok)), ("fail", line(|slice| slice.fail)), ("info", line(|slice| slice.info))];
    Plot { title: "Operations begun each second", top: format!("{rate:.0}"), bottom: "0".into(), lines }
}

/// `height` is from 0 to 1. The line breaks where there is none.
fn path(activity: &Activity, height: impl Fn(&Slice) -> Option<f64>) -> String {
    let (width, mut is_drawing) = (1000.0 / activity.slices.len() as f64, false);
    let step = |(number, slice): (usize, &Slice)| {
        let height = height(slice);
        let verb = if std::mem::replace(&mut is_drawing, height.is_some()) { 'L' } else { 'M' };
        height.map(|height| format!("{verb}{:.0} {:.1}h{width:.0}", width * number as f64, 99.0 - 98.0 * height))
    };
    activity.slices.iter().enumerate().filter_map(step).collect()
}
