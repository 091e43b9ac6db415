//! Nodes that share a namespace. They have one address, and those that joined lose it when its owner stops.

use std::collections::HashMap;

use indexmap::IndexSet;

use crate::plan::compose::SHARING_KEYS;
use crate::plan::{Plan, Service};
use crate::schedule::Effect;

pub struct Sharing<'a> {
    services: HashMap<&'a str, &'a Service>,
    /// For each node, those that joined any of its namespaces, each with the key that says so.
    joined: HashMap<&'a str, Vec<(&'a str, &'static str)>>,
}

impl<'a> Sharing<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let mut joined: HashMap<_, Vec<_>> = HashMap::new();
        for (service, key) in plan.services.iter().flat_map(|service| SHARING_KEYS.map(|key| (service, key))) {
            service
                .joins(key)
                .into_iter()
                .for_each(|owner| joined.entry(owner).or_default().push((&*service.name, key)));
        }
        Self { services: plan.services.iter().map(|service| (&*service.name, service)).collect(), joined }
    }

    /// The node whose address `node` has.
    pub fn network_owner(&self, node: &str) -> String {
        let owners = std::iter::successors(Some(node), |node| self.services.get(node)?.joins("network_mode"));
        owners.take(self.services.len() + 1).last().unwrap_or(node).to_owned()
    }

    /// The nodes that `node` must be running for, directly.
    pub fn owners(&self, node: &str) -> impl Iterator<Item = &'a str> {
        let service = self.services.get(node).copied();
        SHARING_KEYS.into_iter().filter_map(move |key| service?.joins(key))
    }

    /// `nodes`, and then those that cannot be spared when `effect` hits them.
    pub fn hit_with(&self, effect: &Effect, nodes: &[String]) -> Vec<String> {
        match effect {
            Effect::Network(_) => self.at_addresses_of(nodes),
            _ if effect.keeps_down() => self.stopping_with(nodes),
            _ => nodes.to_vec(),
        }
    }

    pub fn at_addresses_of(&self, nodes: &[String]) -> Vec<String> {
        let owners = nodes.iter().map(|node| self.network_owner(node));
        self.add_joined(nodes.iter().cloned().chain(owners).collect(), |key| key == "network_mode")
    }

    pub fn stopping_with(&self, nodes: &[String]) -> Vec<String> {
        self.add_joined(nodes.iter().cloned().collect(), |_| true)
    }

    fn add_joined(&self, mut all: IndexSet<String>, counts: impl Fn(&str) -> bool) -> Vec<String> {
        let mut next = 0;
        while let Some(node) = all.get_index(next) {
            let joined = self.joined.get(node.as_str()).into_iter().flatten();
            all.extend(joined.filter(|(_, key)| counts(key)).map(|(name, _)| name.to_string()));
            next += 1;
        }
        all.into_iter().collect()
    }

    /// How many nodes must start before it, one after the other.
    pub fn depth(&self, node: &str) -> usize {
        let mut level: IndexSet<&str> = self.owners(node).collect();
        let mut depth = 0;
        while !level.is_empty() && depth < self.services.len() {
            (level, depth) = (level.iter().flat_map(|node| self.owners(node)).collect(), depth + 1);
        }
        depth
    }

    /// The first of `nodes` that gets no faults.
    pub fn first_spared<'n>(&self, nodes: &'n [String]) -> Option<&'n String> {
        nodes.iter().find(|node| self.services.get(node.as_str()).is_none_or(|service| !service.faults))
    }
}
