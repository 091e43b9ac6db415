//! Which services may start, by their dependencies. Compose would wait for the engine's word on health, which may never come.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::plan::Plan;
use crate::plan::compose::{Dependency, dependencies};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Started,
    Healthy,
    Completed,
    /// Healthy, or failed: the dependency is not `required`.
    Checked,
    /// Ended in any way, for the same reason.
    Ended,
}

/// The services that have not been started, each with what it needs of others.
#[derive(Clone)]
pub struct StartOrder(BTreeMap<String, Vec<(String, Condition)>>);

impl StartOrder {
    pub fn of(plan: &Plan) -> Self {
        let names: BTreeSet<&String> = plan.services.iter().map(|service| &service.name).collect();
        let of_service = |definition: &Value| {
            let mut needs = needs(definition);
            needs.retain(|(other, _)| names.contains(other));
            needs
        };
        Self(plan.services.iter().map(|service| (service.name.clone(), of_service(&service.definition))).collect())
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_started(&self, service: &str) -> bool {
        !self.0.contains_key(service)
    }

    /// A service that has not started, and needs `other` to meet `condition`.
    pub fn awaiting(&self, other: &str, condition: Condition) -> Option<&str> {
        let awaits = |needs: &[(String, Condition)]| needs.iter().any(|(name, how)| name == other && *how == condition);
        self.0.iter().find(|(_, needs)| awaits(needs)).map(|(name, _)| name.as_str())
    }

    /// Takes out the services that can start now. Compose puts those in order among themselves.
    pub fn take_next(&mut self, is_met: impl Fn(&str, Condition) -> bool) -> Vec<String> {
        let mut blocked = Vec::new();
        let mut followers: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (name, needs) in &self.0 {
            for (other, condition) in needs {
                if *condition == Condition::Started {
                    followers.entry(other).or_default().push(name);
                } else if !(self.has_started(other) && is_met(other, *condition)) {
                    blocked.push(name.as_str());
                }
            }
        }
        let mut waiting = BTreeSet::new();
        while let Some(name) = blocked.pop() {
            if waiting.insert(name.to_owned()) {
                blocked.extend(followers.get(name).into_iter().flatten());
            }
        }
        self.0.extract_if(.., |name, _| !waiting.contains(name)).map(|(name, _)| name).collect()
    }
}

fn needs(service: &Value) -> Vec<(String, Condition)> {
    let need = |Dependency { service, condition, is_required, .. }| {
        let condition = match (condition.as_str(), is_required) {
            ("service_healthy", true) => Condition::Healthy,
            ("service_healthy", false) => Condition::Checked,
            ("service_completed_successfully", true) => Condition::Completed,
            ("service_completed_successfully", false) => Condition::Ended,
            _ => Condition::Started,
        };
        (service, condition)
    };
    dependencies(service).into_iter().map(need).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_waits_for_conditions_and_for_whatever_it_follows() {
        let services = [
            ("db", json!({})),
            ("beside", json!({"depends_on": ["db"]})),
            ("app", json!({"depends_on": {"db": {"condition": "service_healthy"}}})),
            ("sidecar", json!({"network_mode": "service:app"})),
            ("last", json!({"depends_on": {"app": {"condition": "service_completed_successfully"}}})),
        ];
        let mut order = StartOrder(services.iter().map(|(name, service)| (name.to_string(), needs(service))).collect());
        assert_eq!(order.take_next(|_, _| true), ["beside", "db"]);
        assert!(order.take_next(|_, _| false).is_empty());
        assert_eq!(order.take_next(|_, _| true), ["app", "sidecar"]);
        assert!(order.take_next(|_, condition| condition == Condition::Healthy).is_empty());
        assert_eq!(order.take_next(|_, _| true), ["last"]);
    }
}
