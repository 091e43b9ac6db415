//! The table that `topo test --all` prints.

use super::terminal::table;
use crate::campaign::{Cell, FAMILIES, Matrix};

pub fn describe(Matrix { verdict, seed, runs: cells }: &Matrix) -> String {
    let heading = std::array::from_fn::<_, 5, _>(|column| {
        column.checked_sub(1).map_or("template", |family| FAMILIES[family]).into()
    });
    let row = |cells: &[Cell]| {
        let word = |cell: &Cell| cell.verdict.map_or("avoided".into(), |verdict| verdict.to_string());
        std::array::from_fn(|column| {
            column.checked_sub(1).map_or(cells[0].template.clone(), |family| word(&cells[family]))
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
