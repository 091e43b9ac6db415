//! A run as one HTML page that needs nothing else. This lays it out; the template draws it.

use serde::Serialize;

use crate::base::error::Result;
use crate::base::template::Renderer;
use crate::record::{Outcome, Results, Timeline};

#[derive(Serialize)]
struct Chart<'a> {
    name: &'a str,
    ticks: Vec<Bar>,
    lanes: Vec<Lane<'a>>,
    faults: &'a [crate::record::FaultSpan],
}

#[derive(Serialize)]
struct Lane<'a> {
    service: &'a str,
    /// Each holds bars that do not overlap.
    rows: Vec<Vec<Bar>>,
    failures: Vec<Bar>,
}

/// Placed in percent of the timeline's length.
#[derive(Serialize)]
struct Bar {
    left: f64,
    width: f64,
    class: String,
    label: String,
    title: String,
}

/// `sections` are HTML, each for below the timeline of its number.
pub fn render(results: &Results, sections: &[(usize, String)], template: &str) -> Result<String> {
    let charts: Vec<Chart> =
        results.timelines.iter().enumerate().map(|(index, timeline)| chart(results, index, timeline)).collect();
    // The name's ending is what makes Tera escape every value.
    Renderer::default()
        .set("run", results)
        .set("charts", &charts)
        .set("sections", &sections)
        .render("templates/report.html", template)
}

fn chart<'a>(results: &'a Results, index: usize, timeline: &'a Timeline) -> Chart<'a> {
    let length = (timeline.end - timeline.start).max(0.001);
    let percent = |seconds: f64| (1e4 * seconds / length).round().clamp(0.0, 1e4) / 100.0;
    let bar = |start: f64, end: f64, class: String, label: &str, title: &str| Bar {
        left: percent(start - timeline.start),
        width: percent(end.min(timeline.end) - start),
        class,
        label: label.to_owned(),
        title: format!("{start:.1} s to {end:.1} s: {title}"),
    };
    let lane = |service: &'a String| {
        let changes: Vec<_> = timeline.roles.iter().filter(|change| change.service == *service).collect();
        let roles = changes.iter().enumerate().map(|(position, change)| {
            let end = changes.get(position + 1).map_or(timeline.end, |next| next.seconds);
            let rank = results
                .role_names
                .iter()
                .position(|name| *name == change.role)
                .map_or("other".into(), |rank| rank.min(1).to_string());
            bar(change.seconds, end, format!("role role-{rank}"), &change.role, &change.role)
        });
        let faults = timeline.faults.iter().filter(|fault| fault.services.contains(service)).map(|fault| {
            let family = format!("fault {:?}", fault.family).to_lowercase();
            bar(fault.start, fault.end.unwrap_or(timeline.end), family, &fault.description, &fault.description)
        });
        let commands = timeline.commands.iter().filter(|command| command.service == *service).map(|command| {
            let ending = if command.outcome == Outcome::Killed {
                "killed".into()
            } else {
                format!("exit code {}", serde_json::json!(command.exit_code))
            };
            bar(
                command.start,
                command.end,
                format!("command {:?}", command.outcome).to_lowercase(),
                "",
                &format!("{}, {ending}", command.name),
            )
        });
        let failures = results.properties.iter().filter_map(|property| {
            let failure = property
                .counterexample
                .as_ref()
                .filter(|failure| failure.timeline == index && failure.service == *service)?;
            Some(bar(failure.seconds, failure.seconds, "failure".into(), "", &property.name))
        });
        let roles: Vec<Vec<Bar>> = Some(roles.collect()).filter(|row: &Vec<Bar>| !row.is_empty()).into_iter().collect();
        Lane {
            service,
            rows: roles.into_iter().chain(stack(faults)).chain(stack(commands)).collect(),
            failures: failures.collect(),
        }
    };

    let step = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600]
        .into_iter()
        .find(|step| length / f64::from(*step) <= 12.0)
        .unwrap_or((length / 600.0) as u32 * 60);
    let seconds =
        (0..=timeline.end as u32).step_by(step as usize).map(f64::from).filter(|second| *second >= timeline.start);
    let ticks = seconds.map(|second| bar(second, second, String::new(), &format!("{second} s"), "")).collect();
    Chart { name: &timeline.name, ticks, lanes: results.services.iter().map(lane).collect(), faults: &timeline.faults }
}

/// Puts each bar in the first row that has room for it.
fn stack(bars: impl Iterator<Item = Bar>) -> Vec<Vec<Bar>> {
    let mut bars: Vec<Bar> = bars.collect();
    bars.sort_by(|a, b| a.left.total_cmp(&b.left));
    let mut rows: Vec<Vec<Bar>> = Vec::new();
    for bar in bars {
        match rows.iter_mut().find(|row| row.last().is_some_and(|last| last.left + last.width <= bar.left + 0.02)) {
            Some(row) => row.push(bar),
            None => rows.push(vec![bar]),
        }
    }
    rows
}
