//! The folder that a run leaves: `runs/<name>/<time>/`, with a `latest` link beside it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::journal::{CheckedHistory, CheckedTrace, Results};
use crate::catalog::Catalog;
use crate::check::Property;
use crate::error::{Context, Result};
use crate::files::{self, Stored, shown};
use crate::report::{history, html, junit, trace};
use crate::tree::Entry;
use crate::verdict::Verdict;

pub const RESULTS_FILE: &str = "results.json";
pub const REPORT_FILE: &str = "report.html";
const JUNIT_FILE: &str = "junit.xml";

pub fn save(results: &Results, folder: &Path, catalog: &Catalog) -> Result<()> {
    results.save(&folder.join(RESULTS_FILE))?;
    write_reports(results, folder, catalog)
}

pub fn write_reports(results: &Results, folder: &Path, catalog: &Catalog) -> Result<()> {
    let case = |property: &Property| {
        let detail = property
            .counterexample
            .as_ref()
            .map_or(property.summary.clone(), |first| format!("{}\n{}", first.detail, first.logs));
        junit::Case { name: property.name.clone(), verdict: property.verdict(), detail }
    };
    let doubt = |doubt: &String| junit::Case {
        name: "The run is conclusive".into(),
        verdict: Verdict::Unknown,
        detail: doubt.clone(),
    };
    let cases = results.properties.iter().map(case).chain(results.doubts.iter().map(doubt)).collect();
    Entry::text(junit::render(&[junit::Suite { name: format!("topo.{}", results.topology), cases }]))
        .write(&folder.join(JUNIT_FILE))?;
    let template = catalog.template(history::TEMPLATE)?;
    let section = |checked: &CheckedHistory| {
        let title = format!("History of {}, in {}", checked.name, checked.file);
        Ok((checked.timeline, history::render(&title, &checked.finding, &checked.activity, &template)?))
    };
    let (trace_template, started) = (catalog.template(trace::TEMPLATE)?, results.started_milliseconds());
    let trace_section = |checked: &CheckedTrace| {
        let at = |seconds: f64| started + (1000.0 * seconds) as i64;
        let span = results.timelines.get(checked.timeline).map(|timeline| (at(timeline.start), at(timeline.end)));
        Ok((checked.timeline, trace::render(&checked.finding, &checked.lanes, span, &trace_template)?))
    };
    let sections = results.traces.iter().map(trace_section).chain(results.histories.iter().map(section));
    let sections = sections.collect::<Result<Vec<_>>>()?;
    Entry::text(html::render(results, &sections, &catalog.template("report.html.tera")?)?)
        .write(&folder.join(REPORT_FILE))
}

pub fn create_folder(working_folder: &Path, name: &str) -> Result<PathBuf> {
    let parent = working_folder.join("runs").join(name);
    files::create_folder(&parent)?;
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace([':', '-'], "");
    let mut id = time.clone();
    for attempt in 2.. {
        match fs::create_dir(parent.join(&id)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => id = format!("{time}-{attempt}"),
            created => {
                created.or_environment(format_args!("cannot write in {}", shown(&parent)))?;
                break;
            }
        }
    }
    // A run that starts in the same instant may win the link, which is as good.
    let _ = Entry::Link(id.clone()).write(&parent.join("latest"));
    Ok(parent.join(id))
}
