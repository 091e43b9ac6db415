//! A plan for a run, in which every container is a service of its own and names the others as services.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::compose::{SHARING_KEYS, text};
use super::{Plan, Service};
use crate::base::json::{as_mapping, items};

impl Plan {
    /// The replicas of `db` become `db-1`, `db-2` and so on, and still answer to `db`.
    pub fn split_replicas(&mut self) {
        let names = Names::of(self);
        let split = |service: &Service| -> Vec<Service> {
            let container = |(name, number): (&String, usize)| {
                let mut definition = service.definition.clone();
                names.point_at_containers(&mut definition);
                let replica_of = (service.replicas > 1).then(|| service.name.clone());
                let aliases = replica_of.iter().cloned().chain(names.given_by_compose(service, number));
                make_single(&mut definition, &aliases.filter(|alias| alias != name).collect::<Vec<_>>());
                Service { name: name.clone(), replicas: 1, replica_of, definition, ..service.clone() }
            };
            names.of_service[&service.name].iter().zip(1..).map(container).collect()
        };
        self.services = self.services.iter().flat_map(split).collect();
    }

    /// By the name that it has on Antithesis.
    pub fn has_container(&self, name: &str) -> bool {
        Names::of(self).of_container.contains_key(name)
    }
}

impl Service {
    /// The service whose namespace it joins by one of [`SHARING_KEYS`].
    pub fn joins(&self, key: &str) -> Option<&str> {
        self.definition[key].as_str()?.strip_prefix("service:")
    }
}

struct Names {
    project: Option<String>,
    of_service: HashMap<String, Vec<String>>,
    /// By the name that the container has outside a run.
    of_container: HashMap<String, String>,
}

impl Names {
    fn of(plan: &Plan) -> Self {
        let project = plan.setup.as_ref().map(|setup| setup.project_name());
        let mut names = Self { project, of_service: HashMap::new(), of_container: HashMap::new() };
        let mut taken: HashSet<String> = plan.services.iter().map(|service| service.name.clone()).collect();
        for service in &plan.services {
            let mut own = Vec::new();
            for number in 1..=service.replicas {
                let mut numbered = (1..).map(|dashes| format!("{}{}{number}", service.name, "-".repeat(dashes)));
                let free = (service.replicas > 1).then(|| numbered.find(|name| taken.insert(name.clone())));
                let name = free.flatten().unwrap_or_else(|| service.name.clone());
                let outside = names.given_by_compose(service, number);
                names.of_container.extend(outside.map(|outside| (outside, name.clone())));
                own.push(name);
            }
            names.of_service.insert(service.name.clone(), own);
        }
        names
    }

    /// A run's containers have no fixed names, so others reach them by this as an alias.
    fn given_by_compose(&self, service: &Service, number: usize) -> Option<String> {
        let numbered = || Some(format!("{}-{}-{number}", self.project.as_ref()?, service.name));
        text(&service.definition["container_name"]).or_else(numbered)
    }

    fn containers(&self, service: &str) -> &[String] {
        self.of_service.get(service).map_or(&[], Vec::as_slice)
    }

    /// Where Compose needs one container of a service, it takes the first.
    fn meant_by(&self, reference: &str) -> Option<&String> {
        match reference.strip_prefix("container:") {
            Some(container) => self.of_container.get(container),
            None => self.containers(reference.trim_start_matches("service:")).first(),
        }
    }

    /// A dependency on a service without containers is dropped.
    fn point_at_containers(&self, definition: &mut Value) {
        if let Some(dependencies) = definition.get_mut("depends_on") {
            let each = |(name, how): (String, Value)| {
                let how = if how.is_null() { serde_json::json!({"condition": "service_started"}) } else { how };
                self.containers(&name).iter().map(|name| (name.clone(), how.clone())).collect::<Vec<_>>()
            };
            *dependencies = as_mapping(dependencies).into_iter().flat_map(each).collect();
        }
        for key in SHARING_KEYS {
            if let Some(name) =
                definition[key].as_str().filter(|mode| mode.contains(':')).and_then(|mode| self.meant_by(mode))
            {
                definition[key] = format!("service:{name}").into();
            }
        }
        for source in definition.get_mut("volumes_from").and_then(Value::as_array_mut).into_iter().flatten() {
            let written = source.as_str().unwrap_or_default();
            let reference = written.trim_end_matches(":ro").trim_end_matches(":rw");
            if let Some(name) = self.meant_by(reference) {
                *source = format!("{name}{}", &written[reference.len()..]).into();
            }
        }
        if let Some(links) = definition.get_mut("links") {
            let each = |link: &str| {
                let (service, alias) = link.split_once(':').unwrap_or((link, link));
                self.containers(service).iter().map(|name| format!("{name}:{alias}")).collect::<Vec<_>>()
            };
            *links = items(links).iter().filter_map(Value::as_str).flat_map(each).collect();
        }
    }
}

fn make_single(definition: &mut Value, aliases: &[String]) {
    let Some(keys) = definition.as_object_mut() else { return };
    keys.get_mut("deploy").and_then(Value::as_object_mut).map(|deploy| deploy.shift_remove("replicas"));
    keys.retain(|key, _| !["container_name", "scale"].contains(&key.as_str()));
    // A run replaces the engine's own network with the project's.
    keys.retain(|key, value| !(key == "network_mode" && (value == "bridge" || value == "default")));
    if aliases.is_empty() || keys.contains_key("network_mode") {
        return;
    }
    let mut networks = keys.get("networks").map_or_else(Map::new, as_mapping);
    if networks.is_empty() {
        networks.insert("default".into(), Value::Null);
    }
    for attachment in networks.values_mut() {
        let own = items(&attachment["aliases"]).iter().filter_map(Value::as_str).map(str::to_owned);
        let all: indexmap::IndexSet<String> = own.chain(aliases.iter().cloned()).collect();
        attachment["aliases"] = all.into_iter().collect();
    }
    keys.insert("networks".into(), networks.into());
}
