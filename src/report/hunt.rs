//! A hunt as one HTML page that needs nothing else.

use serde::Serialize;

use crate::base::error::Result;
use crate::base::shell::quote;
use crate::base::template::Renderer;
use crate::record::hunt::{Finding, Hunt};

pub const TEMPLATE: &str = "hunt.html.tera";

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    finding: &'a Finding,
    time: String,
    /// In percent of the plot's width.
    left: f64,
    command: String,
    /// The name of its run's folder, which is beside the page.
    folder: Option<&'a str>,
}

pub fn render(hunt: &Hunt, template: &str) -> Result<String> {
    let (length, most) = (hunt.seconds.max(1.0), hunt.states.iter().map(|(_, count)| *count).max().unwrap_or(0));
    let percent = |part: f64, whole: f64| (1e4 * part / whole).round().min(1e4) / 100.0;
    let step = |(seconds, count): &(f64, usize)| {
        format!("H{}V{}", percent(*seconds, length), 100.0 - percent(*count as f64, most as f64))
    };
    let curve = format!("M0 100{}H100", hunt.states.iter().map(step).collect::<String>());
    let ticks = [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| clock(share * length));
    let show = |finding| Shown {
        finding,
        time: clock(finding.seconds),
        left: percent(finding.seconds, length),
        command: replay_command(finding),
        folder: finding.schedule.parent().and_then(|folder| folder.file_name()?.to_str()),
    };
    // The name's ending is what makes Tera escape every value.
    Renderer::default()
        .set("hunt", hunt)
        .set("findings", &Vec::from_iter(hunt.findings.iter().map(show)))
        .set("unreached", &hunt.unreached())
        .set("faults", &hunt.faults_injected())
        .set("untried", &Vec::from_iter(hunt.kinds_without_effect().map(|(kind, _)| kind)))
        .set("states", &most)
        .set("curve", &curve)
        .set("ticks", &ticks)
        .render("templates/hunt.html", template)
        .map(|page| page.replace(|c: char| c.is_control() && !c.is_whitespace(), "\u{fffd}"))
}

pub fn replay_command(finding: &Finding) -> String {
    format!("topo replay {}", quote(&finding.schedule.to_string_lossy()))
}

/// Minutes and seconds, such as `12:05`.
pub fn clock(seconds: f64) -> String {
    format!("{}:{:02}", seconds as u64 / 60, seconds as u64 % 60)
}
