//! Finds the volumes in which one node alone keeps its data.

use std::collections::HashMap;

use serde_json::Value;

use super::{LogMount, is_in_memory};
use crate::base::json::{entries, items};
use crate::base::{tree, variables};
use crate::plan::compose::Mount;

pub struct DataVolume {
    pub node: String,
    /// Its key under the compose file's `volumes`.
    pub name: String,
}

/// `of_images` has each node that gets faults, with the folders that its image makes volumes of.
/// A volume that has no name is given one.
pub fn data_volumes(compose: &mut Value, of_images: &HashMap<&str, Vec<String>>, logs: &[LogMount]) -> Vec<DataVolume> {
    let nodes: Vec<String> = entries(&compose["services"]).map(|(name, _)| name.clone()).collect();
    let mut users: HashMap<String, Vec<&String>> = HashMap::new();
    let mut found = Vec::new();
    for node in &nodes {
        if let Some(folders) = of_images.get(node.as_str()) {
            name_volumes(node, &mut compose["services"][node], folders);
        }
        for entry in items(&compose["services"][node]["volumes"]) {
            let Some(name) = volume_of(entry) else { continue };
            users.entry(name.into()).or_default().push(node);
            let is_for_logs = logs.iter().any(|mount| mount.volume.as_deref() == Some(name));
            let is_new = found.iter().all(|other: &DataVolume| other.name != name);
            if is_new && !Mount::parse(entry).read_only && !is_for_logs && !is_in_memory(&compose["volumes"][name]) {
                found.push(DataVolume { node: node.clone(), name: name.into() });
            }
        }
    }
    let borrowed = entries(&compose["services"]).flat_map(|(_, service)| items(&service["volumes_from"]));
    let lenders: Vec<&str> = borrowed.filter_map(|lender| lender.as_str()?.split(':').next()).collect();
    found.retain(|DataVolume { node, name }| {
        let is_alone = users[name].iter().all(|user| *user == node) && !lenders.contains(&node.as_str());
        is_alone && of_images.contains_key(node.as_str()) && name != super::SHARED_VOLUME
    });
    found
}

fn volume_of(entry: &Value) -> Option<&str> {
    let name = match entry.as_str() {
        Some(short) => short.split_once(':')?.0,
        None => entry["source"].as_str().filter(|_| entry["type"] == "volume")?,
    };
    Mount::parse(entry).host_path.is_none().then_some(name)
}

fn name_volumes(node: &str, service: &mut Value, of_image: &[String]) {
    let mut mounts = items(&service["volumes"]).to_vec();
    let in_memory = items(&service["tmpfs"]).iter().chain([&service["tmpfs"]]).filter_map(Value::as_str);
    let taken: Vec<_> = in_memory
        .filter_map(|written| written.split(':').next().map(str::to_owned))
        .chain(mounts.iter().map(|entry| Mount::parse(entry).target))
        .map(|target| tree::normalise(&target))
        .collect();
    let unasked = of_image.iter().filter(|folder| !taken.contains(&tree::normalise(folder)));
    if service["volumes_from"].is_null() {
        mounts.extend(unasked.map(|folder| Value::from(variables::escape(folder))));
    }
    for (position, entry) in mounts.iter_mut().enumerate() {
        let name = format!("topo-data-{node}-{position}");
        match entry.as_str() {
            Some(target) if !target.contains(':') => *entry = format!("{name}:{target}").into(),
            None if entry["type"] == "volume" && entry["source"].is_null() => entry["source"] = name.into(),
            _ => {}
        }
    }
    service["volumes"] = mounts.into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_one_node_alone_writes_is_its_data() {
        let mut compose = json!({
            "services": {
                "db": {
                    "volumes": ["own:/a", "both:/b", "read:/c:ro", "./host:/d", "/e", "logs:/f", "memory:/g",
                                {"type": "volume", "target": "/h"}, {"type": "tmpfs", "target": "/i"}],
                    "tmpfs": "/j:size=1m",
                },
                "client": {"volumes": ["both:/b", "spared:/c"]},
            },
            "volumes": {"memory": {"driver_opts": {"type": "tmpfs"}}},
        });
        let of_images = HashMap::from([("db", ["/a/", "/j", "/k"].map(String::from).into())]);
        let logs = [LogMount { service: "db".into(), volume: Some("logs".into()), folder: "/f".into() }];
        let names = Vec::from_iter(data_volumes(&mut compose, &of_images, &logs).into_iter().map(|volume| volume.name));
        assert_eq!(names, ["own", "topo-data-db-4", "topo-data-db-7", "topo-data-db-9"]);
        assert_eq!(compose["services"]["db"]["volumes"][9], "topo-data-db-9:/k");
    }
}
