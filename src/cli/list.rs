use serde::Serialize;
use serde_json::json;

use super::Outcome;
use super::terminal::{Terminal, table};
use crate::base::catalog::{Catalog, DataFolder};
use crate::base::error::Result;
use crate::load::Source;

#[derive(Serialize)]
struct Item {
    name: String,
    built_in: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

pub fn run(terminal: &Terminal) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let data_folders = [
        (DataFolder::Topologies, "Topologies"),
        (DataFolder::BaseImages, "Base images"),
        (DataFolder::TestComposer, "Test templates"),
    ];
    let data_folders =
        data_folders.map(|(data_folder, heading)| (data_folder.folder_name(), heading, items(&catalog, data_folder)));
    let value: serde_json::Value = data_folders.iter().map(|(key, _, items)| (*key, json!(items))).collect();
    terminal.result(&value, || {
        let row = |item: &Item| {
            let origin = if item.built_in { "built-in" } else { "local" };
            [format!("  {}", item.name), origin.into(), item.description.clone().unwrap_or_default()]
        };
        data_folders
            .iter()
            .map(|(_, heading, items)| format!("{heading}\n{}\n", table(items.iter().map(row))))
            .collect()
    });
    Ok(None)
}

fn items(catalog: &Catalog, data_folder: DataFolder) -> Vec<Item> {
    // One broken topology must not hide the others.
    let describe = |name: &str| match Source::Name(name.into()).locate(catalog).and_then(|found| found.document()) {
        Ok(document) => document.value["description"].as_str().map(|text| text.trim().replace('\n', " ")),
        Err(error) => Some(format!("unreadable: {}", error.message)),
    };
    let item = |(name, folder): (String, crate::base::catalog::Folder)| Item {
        description: match data_folder {
            DataFolder::Topologies => describe(&name),
            DataFolder::TestComposer => folder.system().map(|system| format!("for {system}")),
            DataFolder::BaseImages => None,
        },
        built_in: folder.is_built_in(),
        name,
    };
    catalog.list(data_folder).into_iter().map(item).collect()
}
