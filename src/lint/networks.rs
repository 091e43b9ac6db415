//! Rules on networks, addresses and ports.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::Value;

use super::Linter;
use super::rules::*;
use crate::base::json::{as_mapping, entries, items};
use crate::compose::Published;
use crate::plan::compose::{self, is_true};

impl Linter<'_> {
    pub(super) fn check_networks(&mut self) {
        let compose = &self.plan.compose;
        for kind in ["networks", "volumes", "configs", "secrets"] {
            for (name, resource) in entries(&compose[kind]).filter(|(name, _)| self.plan.uses(kind, name)) {
                if is_true(&resource["external"]) || resource["external"].is_object() {
                    self.at_keys(EXTERNAL_RESOURCE, &[kind, name, "external"], format_args!("{name} is external"));
                }
                if is_true(&resource["internal"]) {
                    self.at_keys(INTERNAL_NETWORK, &[kind, name, "internal"], format_args!("{name} is internal"));
                }
            }
        }

        let mut holders = HashMap::new();
        for service in &self.plan.services {
            let is_declared = |name: &str| name == "default" || compose["networks"].get(name).is_some();
            for name in as_mapping(&service.definition["networks"]).keys().filter(|name| !is_declared(name)) {
                self.at_service(
                    UNKNOWN_NETWORK,
                    service,
                    &["networks", name],
                    format_args!("there is no network {name}"),
                );
            }
            for (network, address) in compose::addresses(&service.definition).filter(|(name, _)| is_declared(name)) {
                let keys = ["networks", network, "ipv4_address"];
                if let Some(problem) = address_problem(&address, &compose["networks"][network]) {
                    self.at_service(BAD_ADDRESS, service, &keys, format_args!("{address} {problem}"));
                } else if let Some(other) = holders.insert((network, address.clone()), &service.name) {
                    self.at_service(ADDRESS_CLASH, service, &keys, format_args!("{other} also has {address}"));
                } else if service.replicas > 1 {
                    self.at_service(ADDRESS_CLASH, service, &keys, format_args!("every replica would have {address}"));
                }
            }
        }
        self.check_ports();
    }

    fn check_ports(&mut self) {
        let mut holders: HashMap<(u16, String), Vec<(String, &str)>> = HashMap::new();
        for service in self.plan.services.iter().filter(|service| service.replicas > 0) {
            for (index, entry) in items(&service.definition["ports"]).iter().enumerate() {
                let Some(Published { address, port, protocol }) = Published::by(entry) else { continue };
                let others = holders.entry((port, protocol)).or_default();
                let is_anywhere = |address: &str| ["", "0.0.0.0"].contains(&address);
                let overlaps = |other: &str| other == address || is_anywhere(other) || is_anywhere(&address);
                let other = others.iter().find(|(other, name)| overlaps(other) && *name != service.name);
                let other = other.map(|(_, name)| *name).or((service.replicas > 1).then_some("another replica"));
                if let Some(other) = other {
                    let message = format_args!("{other} also publishes port {port}");
                    self.at_service(PORT_CLASH, service, &["ports", &index.to_string()], message);
                }
                others.push((address, &service.name));
            }
        }
    }
}

fn address_problem(text: &str, network: &Value) -> Option<String> {
    let Ok(address) = text.parse::<Ipv4Addr>() else { return Some("is not an IPv4 address".into()) };
    let subnets: Vec<Ipv4Net> = compose::subnets(network).collect();
    let Some(subnet) = subnets.iter().find(|subnet| subnet.contains(&address)) else {
        return Some(
            subnets.first().map_or("is on a network with no subnet".into(), |subnet| format!("is outside {subnet}")),
        );
    };
    let gateway = items(&network["ipam"]["config"]).iter().find_map(|pool| pool["gateway"].as_str()?.parse().ok());
    let reserved = [Some(subnet.network()), Some(subnet.broadcast()), gateway.or(subnet.hosts().next())];
    reserved.contains(&Some(address)).then(|| format!("is reserved in {subnet}"))
}
