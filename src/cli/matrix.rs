//! The table that `topo test --all` prints.

use super::terminal::table;
use crate::campaign::{Cell, Matrix};

pub fn describe(Matrix { verdict, seed, runs: cells }: &Matrix) -> String {
    let line = |first: &str, cells: &[Cell], word: fn(&Cell) -> String| -> [String; 6] {
        std::array::from_fn(|column| match column {
            0 => first.into(),
            _ => cells.get(column - 1).map(word).unwrap_or_default(),
        })
    };
    let by_template: Vec<&[Cell]> = cells.chunk_by(|a, b| a.template == b.template).collect();
    let heading = by_template.first().map(|cells| line("template", cells, |cell| cell.family.into()));
    let row = |cells: &&[Cell]| {
        line(&cells[0].template, cells, |cell| cell.verdict.map_or("avoided".into(), |verdict| verdict.to_string()))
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
    let grid = table(heading.into_iter().chain(by_template.iter().map(row)));
    format!("{grid}\n{}{verdict}: seed {seed}", cells.iter().filter_map(remark).collect::<String>())
}
