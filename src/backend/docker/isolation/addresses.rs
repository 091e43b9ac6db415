//! A sandbox's addresses: moving them to a free subnet, and resolving names without the engine.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::Isolated;
use crate::base::json::{entries, entries_mut};
use crate::base::tree::{Entry, Tree};
use crate::oci::Digest;
use crate::oci::recipe::ImagePlan;
use crate::plan::{NETWORK, Plan, TEST_FOLDER};

/// Moves every address that Compose assigns from one subnet to the same place in another.
pub fn move_subnet(compose: &mut Value, from: Ipv4Net, to: Ipv4Net) {
    let shift = |value: &mut Value| {
        let text = value.as_str().unwrap_or_default();
        let (address, suffix) = text.split_at(text.find('/').unwrap_or(text.len()));
        if let Some(address) = address.parse::<Ipv4Addr>().ok().filter(|address| from.contains(address)) {
            *value = format!("{}{suffix}", to.network() | (address & from.hostmask())).into();
        }
    };
    for (_, service) in entries_mut(&mut compose["services"]) {
        let attachments = service.get_mut("networks").into_iter().flat_map(entries_mut);
        attachments.filter_map(|(_, attachment)| attachment.get_mut("ipv4_address")).for_each(shift);
    }
    for (_, network) in entries_mut(&mut compose["networks"]) {
        let pools = network.pointer_mut("/ipam/config").and_then(Value::as_array_mut).into_iter().flatten();
        pools.flat_map(entries_mut).for_each(|(_, value)| shift(value));
    }
}

/// On an internal network the engine leaves a question about a stopped service unanswered, which
/// stalls the asker for ten seconds. So the names on topo's own network go into `/etc/hosts`.
pub fn pin_names(compose: &mut Value) {
    let address = |service: &Value| service["networks"][NETWORK]["ipv4_address"].as_str().map(str::to_owned);
    let hosts =
        entries(&compose["services"]).filter_map(|(name, service)| Some(format!("{name}:{}", address(service)?)));
    let hosts = json!(hosts.collect::<Vec<_>>());
    for (_, service) in entries_mut(&mut compose["services"]) {
        if address(service).is_some() && service["extra_hosts"].is_null() {
            service["extra_hosts"] = hosts.clone();
        }
    }
}

/// Whether anything that [`move_subnet`] does not rewrite spells out an address of `subnet`.
pub fn depends_on_subnet(isolated: &Isolated, plan: &Plan, subnet: Ipv4Net) -> bool {
    let mentions = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
        words
            .filter_map(|word| word.trim_matches('.').parse::<Ipv4Addr>().ok())
            .any(|address| subnet.contains(&address))
    };
    let mut moved = isolated.compose.clone();
    move_subnet(&mut moved, subnet, Ipv4Net::new_assert(Ipv4Addr::new(240, 0, 0, 0), subnet.prefix_len()));
    // A Dockerfile often copies its whole folder, and the compose file with it.
    let searched =
        |image: &ImagePlan| image.files_below(if image.docker_build.is_some() { TEST_FOLDER } else { "" }).ok();
    let in_images: Vec<Tree> = plan.images.iter().filter_map(searched).collect();
    let is_small = |(_, entry): &(&str, &Entry)| entry.size() <= crate::base::files::MAX_TEXT_BYTES;
    let variables = plan.images.iter().flat_map(|image| image.recipe.env.values());
    mentions(&moved.to_string())
        || variables.into_iter().any(|value| mentions(&value.0))
        || isolated.files.iter().chain(in_images.iter().flat_map(Tree::iter).filter(is_small)).any(|(_, entry)| {
            match entry {
                Entry::File { content, .. } => content
                    .head(crate::base::files::MAX_TEXT_BYTES)
                    .is_ok_and(|bytes| mentions(&String::from_utf8_lossy(&bytes))),
                _ => false,
            }
        })
}

/// Podman gives a container a new one each time it starts. Its peers would go on sending to the old one
/// for some seconds, and so a kill would outlast its healing.
pub fn pin_hardware_address(name: &str, service: &mut Value) {
    let attachments: Vec<_> = entries(&service["networks"]).collect();
    let is_open = matches!(attachments[..], [(_, only)] if only["mac_address"].is_null());
    if is_open && service["mac_address"].is_null() {
        let digits = Digest::of(name).hex();
        let pairs: Vec<&str> = (0..5).map(|pair| &digits[2 * pair..2 * pair + 2]).collect();
        service["mac_address"] = format!("02:{}", pairs.join(":")).into();
    }
}
