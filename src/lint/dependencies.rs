//! Rules on what services need of each other.

use std::collections::HashMap;

use super::Linter;
use super::rules::*;
use crate::plan::Service;
use crate::plan::compose::{Dependency, SHARING_KEYS, dependencies};

const LONGEST_CYCLE_SHOWN: usize = 10;

impl<'a> Linter<'a> {
    pub(super) fn check_dependencies(&mut self) {
        let mut needs: HashMap<&str, Vec<&Service>> = HashMap::new();
        for service in &self.plan.services {
            let mut unawaited = Vec::new();
            for Dependency { key, service: name, condition, is_required } in dependencies(&service.definition) {
                let is_switched_off = self.plan.source.value["services"].get(&name).is_some();
                match self.by_name.get(name.as_str()) {
                    Some(other) => needs.entry(&service.name).or_default().push(other),
                    None if is_switched_off && !is_required => continue,
                    None => {
                        let problem = if is_switched_off { "is in a profile that is off" } else { "is no service" };
                        self.at_service(UNKNOWN_DEPENDENCY, service, &[key, &name], format_args!("{name} {problem}"));
                        continue;
                    }
                }
                if key == "depends_on" && condition == "service_started" {
                    unawaited.push(name);
                }
            }
            for key in SHARING_KEYS {
                let container = service.definition[key].as_str().and_then(|mode| mode.strip_prefix("container:"));
                if let Some(name) = container.filter(|name| !self.plan.has_container(name)) {
                    let message = format_args!("{name} is no container of this setup");
                    self.at_service(UNKNOWN_DEPENDENCY, service, &[key], message);
                }
            }
            if !unawaited.is_empty() {
                self.at_service(
                    START_ORDER,
                    service,
                    &["depends_on"],
                    format_args!("{} does not wait for {} to be healthy", service.name, unawaited.join(", ")),
                );
            }
        }
        if let Some(cycle) = find_cycle(&self.plan.services, &needs) {
            let names: Vec<&str> = cycle
                .iter()
                .chain(&cycle[..1])
                .take(LONGEST_CYCLE_SHOWN)
                .map(|service| service.name.as_str())
                .collect();
            self.at_service(DEPENDENCY_CYCLE, cycle[0], &["depends_on"], names.join(" needs "));
        }
    }
}

/// Depth first, with a stack of its own, since a chain may be as long as the topology.
fn find_cycle<'a>(services: &'a [Service], needs: &HashMap<&str, Vec<&'a Service>>) -> Option<Vec<&'a Service>> {
    let mut is_on_path: HashMap<&str, bool> = HashMap::new();
    for start in services {
        let mut path = vec![(start, 0)];
        while let Some((service, next)) = path.pop() {
            if next == 0 && is_on_path.contains_key(service.name.as_str()) {
                continue;
            }
            let other = needs.get(service.name.as_str()).and_then(|others| others.get(next));
            is_on_path.insert(&service.name, other.is_some());
            let Some(other) = other else { continue };
            path.push((service, next + 1));
            if is_on_path.get(other.name.as_str()) == Some(&true) {
                return Some(
                    path.into_iter()
                        .map(|(service, _)| service)
                        .skip_while(|service| service.name != other.name)
                        .collect(),
                );
            }
            path.push((other, 0));
        }
    }
    None
}
