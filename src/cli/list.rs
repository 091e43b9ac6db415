use serde::Serialize;
use serde_json::json;

use super::Outcome;
use super::terminal::{Terminal, table};
use crate::catalog::{Catalog, Shelf};
use crate::error::Result;
use crate::topology::Source;

#[derive(Serialize)]
struct Item {
    name: String,
    built_in: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

pub fn run(terminal: &Terminal) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let shelves = [
        (Shelf::Topologies, "Topologies"),
        (Shelf::BaseImages, "Base images"),
        (Shelf::TestComposer, "Test templates"),
    ];
    let shelves = shelves.map(|(shelf, heading)| (shelf.folder_name(), heading, items(&catalog, shelf)));
    let value: serde_json::Value = shelves.iter().map(|(key, _, items)| (*key, json!(items))).collect();
    terminal.result(&value, || {
        let row = |item: &Item| {
            let origin = if item.built_in { "built-in" } else { "local" };
            [format!("  {}", item.name), origin.into(), item.description.clone().unwrap_or_default()]
        };
        shelves.iter().map(|(_, heading, items)| format!("{heading}\n{}\n", table(items.iter().map(row)))).collect()
    });
    Ok(None)
}

fn items(catalog: &Catalog, shelf: Shelf) -> Vec<Item> {
    // One broken topology must not hide the others.
    let describe = |name: &str| match Source::Name(name.into()).open(catalog) {
        Ok(opened) => opened.document.value["description"].as_str().map(|text| text.trim().replace('\n', " ")),
        Err(error) => Some(format!("unreadable: {}", error.message)),
    };
    let item = |(name, folder): (String, crate::catalog::Folder)| Item {
        description: (shelf == Shelf::Topologies).then(|| describe(&name)).flatten(),
        built_in: folder.is_built_in(),
        name,
    };
    catalog.list(shelf).into_iter().map(item).collect()
}
