//! Turns the `services:` form into the plan's services.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use indexmap::IndexMap;

use super::addresses::{Network, Request};
use super::definition::{Definition, Interpreter};
use super::source::Opened;
use crate::base::catalog::{Catalog, DataFolder};
use crate::base::error::{Error, Result};
use crate::base::tree;
use crate::oci::Reference;
use crate::plan::{Init, MAX_SERVICES, Service, ServiceSpec, Template, WORKLOAD};

/// A name is a host name, with room for a number, and the name of a folder.
pub fn check_name(name: &str, punctuation: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    if name.len() <= 58 && name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.chars().all(is_allowed)
    {
        return Ok(());
    }
    Err(Error::input(format!(
        "a service's name is a host name: up to 58 letters, digits and characters of `{punctuation}`"
    )))
}

/// One container's worth of a `services:` entry.
struct Instance<'a> {
    name: String,
    group: &'a str,
    index: usize,
    spec: &'a ServiceSpec,
}

impl Instance<'_> {
    fn faults(&self) -> bool {
        self.spec.faults.unwrap_or(self.group != WORKLOAD)
    }
}

pub struct Expander<'a> {
    pub opened: &'a Opened,
    pub catalog: &'a Catalog,
    pub network: &'a Network,
}

impl Expander<'_> {
    pub fn expand(&self, specs: &IndexMap<String, ServiceSpec>) -> Result<Vec<Service>> {
        let instances = self.instances(specs)?;
        let requests = instances.iter().map(|instance| Request {
            service: &instance.name,
            group: instance.group,
            faults: instance.faults(),
            pin: instance.spec.address.map(|first| first.to_bits().saturating_add(instance.index as u32 - 1).into()),
        });
        let addresses = self.network.assign(&requests.collect::<Vec<_>>(), &self.opened.document)?;

        // A dependency may name one instance or a whole group.
        let mut named: HashMap<&str, Vec<&str>> = HashMap::new();
        for instance in &instances {
            named.entry(instance.group).or_default().push(&instance.name);
            named.entry(&instance.name).or_insert_with(|| vec![&instance.name]);
        }
        let mut templates = HashMap::new();
        let mut services = Vec::new();
        for (instance, address) in instances.iter().zip(addresses) {
            let script = self.script_name(instance)?;
            if !templates.contains_key(script) {
                let template = self.template(script).map_err(|error| self.locate(instance.group, "script", error))?;
                templates.insert(script, Arc::new(template));
            }
            let depends_on = self.dependencies(instance, &instances, &named)?;
            services.push(self.service(instance, address, templates[script].clone(), &depends_on)?);
        }
        Ok(services)
    }

    fn instances<'a>(&self, specs: &'a IndexMap<String, ServiceSpec>) -> Result<Vec<Instance<'a>>> {
        let mut instances = Vec::new();
        let mut owners = HashMap::new();
        for (group, spec) in specs {
            self.check(group, spec)?;
            let count = spec.count.unwrap_or(1);
            if count == 0 || count > MAX_SERVICES - instances.len() {
                let message = format!("a count is at least 1, and a topology has at most {MAX_SERVICES} services");
                return Err(self.locate(group, "count", Error::input(message)));
            }
            for index in 1..=count {
                let name = if spec.count.is_some() { format!("{group}{index}") } else { group.clone() };
                // Host names ignore case, and so do some file systems.
                if let Some(other) = owners.insert(name.to_lowercase(), group) {
                    let message = format_args!("`{other}` already makes a service named {name}");
                    return Err(self.opened.document.error(&["services", group], message).help("rename one of them"));
                }
                instances.push(Instance { name, group, index, spec });
            }
        }
        Ok(instances)
    }

    fn check(&self, group: &str, spec: &ServiceSpec) -> Result<()> {
        check_name(group, "-_").map_err(|error| self.opened.document.locate(&["services", group], error))?;
        let refuse = |key: &str, message: &str| Err(self.locate(group, key, Error::input(message)));
        for (key, path) in [("data", &spec.data), ("logs", &spec.logs)] {
            let is_folder = |path: &String| tree::normalise(path).is_some_and(|path| !path.is_empty());
            if path.as_ref().is_some_and(|path| !path.starts_with('/') || path.contains(':') || !is_folder(path)) {
                return refuse(key, "expected the absolute path of a folder, without `:`");
            }
        }
        for (key, words) in [("command", &spec.command), ("healthcheck", &spec.healthcheck)] {
            if words.as_ref().is_some_and(Vec::is_empty) {
                return refuse(key, "expected a program and its arguments");
            }
        }
        if let Some(name) = spec.environment.keys().find(|name| name.is_empty() || name.contains(['=', '$', ' ', '\n']))
        {
            return refuse("environment", &format!("`{name}` is not a variable's name"));
        }
        match ["image", "networks", "environment", "depends_on"].into_iter().find(|key| spec.compose.contains_key(*key))
        {
            Some(key) => {
                refuse("compose", &format!("topo writes `{key}` from the service's own keys, so it cannot be set here"))
            }
            None => Ok(()),
        }
    }

    fn script_name<'a>(&self, instance: &Instance<'a>) -> Result<&'a str> {
        match (&instance.spec.script, &instance.spec.command) {
            (Some(script), _) => Ok(script),
            (None, _) if instance.group == WORKLOAD => Ok("workload_init.sh"),
            (None, Some(_)) => Ok("service_init.sh"),
            (None, None) => Err(self.opened.document.error(&["services", instance.group], "set `script` or `command`")),
        }
    }

    fn template(&self, name: &str) -> Result<Template> {
        if name.starts_with('/') || tree::normalise(name).as_deref() != Some(name) {
            return Err(Error::input(format!("`{name}` is not the name of a file in scripts/")));
        }
        let (folder, own) = (&self.opened.folder, format!("scripts/{name}"));
        if folder.has(&own) {
            return Ok(Template { file: folder.label(&own), text: folder.text(&own)? });
        }
        match self.catalog.find_template(&format!("{name}.tera"))? {
            Some(text) => Ok(Template { file: format!("templates/{name}.tera"), text }),
            None => Err(Error::input(format!("there is no {}", folder.label(&own)))
                .suggest(name, folder.tree("scripts")?.iter().map(|(path, _)| path))),
        }
    }

    fn dependencies<'a>(
        &self,
        instance: &Instance,
        all: &'a [Instance],
        named: &HashMap<&str, Vec<&'a str>>,
    ) -> Result<Vec<&'a str>> {
        let mut found = Vec::new();
        for name in instance.spec.depends_on.iter().flatten() {
            let unknown = || {
                Error::input(format!("there is no service `{name}`")).suggest(name, all.iter().map(|other| other.group))
            };
            found.extend(named.get(name.as_str()).ok_or_else(|| self.locate(instance.group, "depends_on", unknown()))?);
        }
        Ok(found)
    }

    fn service(
        &self,
        instance: &Instance,
        address: Ipv4Addr,
        template: Arc<Template>,
        depends_on: &[&str],
    ) -> Result<Service> {
        let Instance { name, group, index, spec } = instance;
        let image = spec.image.as_deref().unwrap_or(group);
        if spec.image.is_none() && self.catalog.find(DataFolder::BaseImages, image).is_none() {
            let help =
                format!("name a folder of base_images/ or an image reference, or add base_images/{group}/image.yml");
            return Err(self.opened.document.error(&["services", group], "set `image`").help(help));
        }
        image.parse::<Reference>().map_err(|error| self.locate(group, "image", error))?;

        let interpreter =
            Interpreter::of(&template.file, &template.text).map_err(|error| self.locate(group, "script", error))?;
        let mut spec = (*spec).clone();
        if *group == WORKLOAD && template.text.contains("/scripts/setup_complete.sh") {
            spec.healthcheck
                .get_or_insert_with(|| ["/bin/sh", "/scripts/setup_complete.sh", "--check"].map(Into::into).into());
        }
        let init = Init {
            path: format!("scripts/{name}_init.{}", interpreter.extension()),
            template,
            group: group.to_string(),
            index: *index,
            command: spec.command.iter().flatten().chain(&spec.args).map(|word| word.0.clone()).collect(),
            vars: spec.vars.clone(),
        };
        let definition = Definition { name, spec: &spec, image, address, init: &init, interpreter, depends_on };
        let definition = definition.to_compose();
        Ok(Service {
            name: name.clone(),
            image: image.to_owned(),
            address: Some(address),
            port: spec.port,
            faults: instance.faults(),
            replicas: crate::plan::compose::replicas(&definition),
            replica_of: None,
            may_exit: definition["restart"] == "no",
            definition,
            role: spec.role,
            replica_set: spec.replica_set,
            init: Some(init),
        })
    }

    fn locate(&self, group: &str, key: &str, error: Error) -> Error {
        self.opened.document.locate(&["services", group, key], error)
    }
}
