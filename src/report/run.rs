//! A run's HTML and JUnit reports.

use super::{history, html, junit, trace};
use crate::base::catalog::Catalog;
use crate::base::error::Result;
use crate::base::tree::{Entry, Tree};
use crate::base::verdict::Verdict;
use crate::record::folder::{JUNIT_FILE, REPORT_FILE};
use crate::record::{CheckedHistory, CheckedTrace, Property, Results};

/// By their names in the record.
pub fn render(results: &Results, catalog: &Catalog) -> Result<Tree> {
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
    let junit = junit::render(&[junit::Suite { name: format!("topo.{}", results.topology), cases }]);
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
    let html = html::render(results, &sections, &catalog.template("report.html.tera")?)?;
    Ok(Tree::from_iter([(JUNIT_FILE, Entry::text(junit)), (REPORT_FILE, Entry::text(html))]))
}
