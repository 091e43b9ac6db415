//! A replica set's terms, leaders, commit points and rollbacks as a picture.

use serde::Serialize;

use crate::base::error::Result;
use crate::base::template::Renderer;
use crate::check::trace::{Finding, Lane};

pub const TEMPLATE: &str = "trace.html.tera";

/// Placed in percent of the time that is drawn.
#[derive(Serialize)]
struct Drawn<'a> {
    host: &'a str,
    /// Left, width, term, and whether it leads.
    terms: Vec<(f64, f64, u32, bool)>,
    rollbacks: Vec<f64>,
    violations: Vec<(f64, &'a str)>,
    /// An SVG path in a box of 100 by 100.
    commits: String,
}

/// `span` is the time to draw, in milliseconds since 1970. Without one it draws all, and explains the violations too.
pub fn render(finding: &Finding, lanes: &[Lane], span: Option<(i64, i64)>, template: &str) -> Result<String> {
    let first = lanes.iter().filter_map(|lane| lane.terms.first()).map(|(time, ..)| *time).min().unwrap_or(0);
    let (start, end) = span.unwrap_or((first, lanes.iter().map(|lane| lane.end).max().unwrap_or(0)));
    let percent =
        |time: i64| (1e4 * (time - start) as f64 / (end - start).max(1) as f64).round().clamp(0.0, 1e4) / 100.0;
    let most = lanes.iter().flat_map(|lane| &lane.commits).map(|(_, index)| *index).max().unwrap_or(0).max(1);
    let draw = |(lane, host): (&Lane, _)| {
        let ends = lane.terms.iter().skip(1).map(|(time, ..)| *time).chain([lane.end]);
        let term = |(&(from, term, leads), to)| (percent(from), percent(to) - percent(from), term, leads);
        let rise = |&(time, index): &(i64, usize)| format!("H{}V{}", percent(time), 100 - 100 * index / most);
        let violations = finding.violations.iter().filter(|violation| violation.offender == host);
        Drawn {
            host,
            terms: lane.terms.iter().zip(ends).map(term).collect(),
            rollbacks: lane.rollbacks.iter().map(|time| percent(*time)).collect(),
            violations: violations.map(|violation| (percent(violation.time), violation.failed.as_str())).collect(),
            commits: format!("M0 100{}H{}V100z", lane.commits.iter().map(rise).collect::<String>(), percent(lane.end)),
        }
    };
    Renderer::default()
        .set("finding", finding)
        .set("verdict", &finding.verdict())
        .set("summary", &finding.summary())
        .set("explanation", &span.is_none().then(|| finding.explain()))
        .set("lanes", &lanes.iter().zip(finding.members.iter().map(String::as_str)).map(draw).collect::<Vec<_>>())
        .set("seconds", &((end - start) as f64 / 1000.0))
        .set("most", &most)
        .render("templates/trace.html", template)
}
