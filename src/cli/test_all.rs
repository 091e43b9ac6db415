//! `topo test --all`: every template against every family of faults.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::terminal::{Terminal, table};
use super::{Outcome, outcome_of};
use crate::error::{self, Result};
use crate::progress::Progress;
use crate::rehearsal::schedule::{Kind, Wishes};
use crate::rehearsal::{Rehearsal, Script};
use crate::verdict::Verdict;

const FAMILIES: [&str; 4] = ["network", "node", "clock", "disk"];

#[derive(Serialize)]
struct Cell<'a> {
    template: &'a str,
    family: &'a str,
    /// `None` if the topology avoids the whole family.
    verdict: Option<Verdict>,
    /// What failed, or left the verdict unknown.
    reason: Option<String>,
    record: Option<PathBuf>,
}

pub async fn run(
    rehearsal: &Rehearsal<'_>,
    templates: &[String],
    (wishes, avoided): (Wishes, &[Kind]),
    allow_unreached: bool,
    terminal: &Terminal,
) -> Result<Outcome> {
    let mut cells = Vec::new();
    for (template, family) in templates.iter().flat_map(|template| FAMILIES.map(|family| (template, family))) {
        let mut kinds = Kind::parse_list(&[family.into()])?;
        kinds.retain(|kind| !avoided.contains(kind));
        let mut cell = Cell { template, family, verdict: None, reason: None, record: None };
        if rehearsal.was_interrupted() {
            (cell.verdict, cell.reason) = (Some(Verdict::Unknown), Some("interrupted".into()));
        } else if !kinds.is_empty() {
            terminal.note(&format!("{template} under {family} faults"));
            let script = Script::Generated {
                wishes: Wishes { kinds, ..wishes.clone() },
                templates: std::slice::from_ref(template),
                are_kinds_chosen: true,
            };
            (cell.verdict, cell.reason, cell.record) = match rehearsal.run(script, allow_unreached).await {
                Ok(results) if results.verdict == Verdict::Valid && results.faults_injected() == 0 => {
                    (Some(Verdict::Unknown), Some("no fault was injected".into()), Some(results.record))
                }
                Ok(results) => {
                    let failure = results.failures().next().map(|property| format!("failed: {}", property.name));
                    (Some(results.verdict), failure.or(results.doubts.first().cloned()), Some(results.record))
                }
                Err(error) if error.kind == error::Kind::Input && error.help.is_some() => return Err(error),
                // One family that cannot be injected here is no reason to skip the others.
                Err(error) => (Some(Verdict::Unknown), Some(error.message), None),
            };
        }
        cells.push(cell);
    }
    let verdict = cells.iter().filter_map(|cell| cell.verdict).max().unwrap_or(Verdict::Unknown);
    terminal.result(&json!({"verdict": verdict, "seed": wishes.seed, "runs": cells}), || {
        describe(&cells, verdict, wishes.seed)
    });
    Ok(outcome_of(verdict))
}

fn describe(cells: &[Cell], verdict: Verdict, seed: u64) -> String {
    let heading = std::array::from_fn::<_, 5, _>(|column| {
        column.checked_sub(1).map_or("template", |family| FAMILIES[family]).into()
    });
    let row = |cells: &[Cell]| {
        let word = |cell: &Cell| cell.verdict.map_or("avoided".into(), |verdict| verdict.to_string());
        std::array::from_fn(|column| {
            column.checked_sub(1).map_or(cells[0].template.into(), |family| word(&cells[family]))
        })
    };
    let remark = |cell: &Cell| {
        let (reason, record) = (cell.reason.as_ref()?.replace(char::is_control, " "), cell.record.as_ref());
        Some(format!(
            "{} under {} faults: {reason}{}\n",
            cell.template,
            cell.family,
            record.map(|path| format!(" ({})", path.display())).unwrap_or_default()
        ))
    };
    let grid = table([heading].into_iter().chain(cells.chunks(FAMILIES.len()).map(row)));
    format!("{grid}\n{}{verdict}: seed {seed}", cells.iter().filter_map(remark).collect::<String>())
}
