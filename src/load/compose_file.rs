//! Reads a hand-written compose file into a plan. What is merely wrong in it is left for the lint to explain.

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::addresses::{self, DEFAULT_SUBNET};
use super::compose_images::plan_images;
use super::services::check_name;
use super::source::Opened;
use super::{definition, shipping, test_templates};
use crate::base::catalog::{Catalog, Folder};
use crate::base::error::{Error, Result};
use crate::base::json::{as_mapping, entries, entries_mut, items};
use crate::base::variables::Variables;
use crate::base::yaml::{Document, or_default};
use crate::mongodb;
use crate::plan::compose::{self, is_true, text};
use crate::plan::{ENV_FILE, MAX_SERVICES, Plan, PlanOptions, Service, ship_used_variables};

/// topo's own settings in a compose file.
pub const EXTENSION_KEY: &str = "x-topo";
const FAULTS_LABEL: &str = "topo.faults";
/// Some Antithesis users' own launchers read this one.
const EXCLUSION_LABEL: &str = "com.antithesis.exclude_from_faults";
const MAX_EXTENDS_DEPTH: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Extension {
    fault_free_from: Option<Ipv4Addr>,
    probes: Option<crate::plan::Probes>,
    #[serde(deserialize_with = "or_default")]
    files: IndexMap<String, PathBuf>,
    #[serde(deserialize_with = "or_default")]
    lint_ignore: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    test_composer: Vec<String>,
}

pub fn plan_compose(opened: Opened, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let Opened { name, folder, document } = opened;
    let Folder::Disk(path) = &folder else { return Err(Error::input("a built-in topology cannot be a compose file")) };
    if let Some(flag) = options.mongodb_flag() {
        return Err(Error::input(format!("{} is a compose file, so {flag} does not apply", document.file)));
    }
    check_shape(&document)?;
    let extension: Extension = document.typed_at(&[EXTENSION_KEY])?;

    let env_text = folder.has(ENV_FILE).then(|| folder.text(ENV_FILE)).transpose()?;
    let mut variables = Variables::from_env_file(&folder.label(ENV_FILE), env_text.as_deref().unwrap_or_default())?;
    let mut resolved = document.value.clone();
    let mut place = Vec::new();
    variables.substitute(&mut resolved, &mut place).map_err(|error| document.locate(&place, error))?;
    let services = services(&resolved, &variables, &extension, &document)?;
    resolved.as_object_mut().map(|rest| rest.shift_remove("services"));

    let subnet = entries(&resolved["networks"]).flat_map(|(_, network)| compose::subnets(network)).next();
    let mut plan = Plan {
        subnet,
        compose: resolved,
        variables: Some(variables),
        probes: extension.probes.unwrap_or_default(),
        ..Plan::new(name, services, document)
    };
    plan.images = plan_images(&mut plan, path, catalog)?;
    plan.conventions = mongodb::conventions(&plan);
    plan.lint_ignore =
        crate::lint::read_accepted(&extension.lint_ignore, &plan.source, &[EXTENSION_KEY, "lint_ignore"])?;
    shipping::ship_host_paths(&mut plan, path)?;
    shipping::ship_extra_files(&mut plan, &extension.files, &[EXTENSION_KEY, "files"], path, options)?;
    ship_used_variables(&mut plan);
    test_templates::add_templates(
        &mut plan,
        &extension.test_composer,
        &[EXTENSION_KEY, "test_composer"],
        &test_templates::Offer::default(),
        options,
        catalog,
    )?;
    Ok(plan)
}

/// Whether a file that is not named for either format is a compose file.
pub fn looks_like_compose(value: &Value) -> bool {
    let has = |owner: &Value, keys: &[&str]| keys.iter().any(|key| owner.get(key).is_some());
    let service_keys =
        ["build", "container_name", "entrypoint", "env_file", "hostname", "init", "networks", "ports", "volumes"];
    !has(value, &["mongodb", "network", "test_composer", "description"])
        && (has(value, &["version", "name", "networks", "volumes", EXTENSION_KEY])
            || entries(&value["services"]).any(|(_, service)| has(service, &service_keys)))
}

/// Only what later stages index into. The rest is Compose's to judge.
fn check_shape(document: &Document) -> Result<()> {
    let value = &document.value;
    if !value.is_object() || entries(&value["services"]).next().is_none() {
        let keys = entries(value).map(|(key, _)| key.as_str());
        let error = document.error(&["services"], "expected a mapping of at least one service");
        return Err(match crate::base::error::closest("services", keys).filter(|key| *key != "services") {
            Some(key) => error.help(format!("is `{key}` misspelt?")),
            None => error,
        });
    }
    let is_mapping = |value: &Value| value.is_object() || value.is_null();
    for section in ["services", "networks", "volumes", "configs", "secrets"] {
        if !is_mapping(&value[section]) {
            return Err(document.error(&[section], "expected a mapping"));
        }
        if let Some((name, _)) = entries(&value[section]).find(|(_, item)| !is_mapping(item)) {
            return Err(document.error(&[section, name], "expected a mapping"));
        }
    }
    for (index, (name, service)) in entries(&value["services"]).enumerate() {
        check_name(name, "-_.").map_err(|error| document.locate(&["services", name], error))?;
        if index == MAX_SERVICES {
            return Err(document
                .error(&["services", name], format_args!("there are more than the limit of {MAX_SERVICES} services")));
        }
        for key in ["networks", "depends_on"] {
            if let Some((other, _)) = as_mapping(&service[key]).iter().find(|(_, item)| !is_mapping(item)) {
                return Err(document.error(&["services", name, key, other], "expected a mapping"));
            }
        }
    }
    Ok(())
}

fn services(
    compose: &Value,
    variables: &Variables,
    extension: &Extension,
    document: &Document,
) -> Result<Vec<Service>> {
    let profiles: HashSet<&str> =
        variables.get("COMPOSE_PROFILES").into_iter().flat_map(|list| list.split(',')).collect();
    let is_active = |service: &Value| {
        let wanted = items(&service["profiles"]);
        wanted.is_empty()
            || profiles.contains("*")
            || wanted.iter().filter_map(Value::as_str).any(|name| profiles.contains(name))
    };
    let mut services = Vec::new();
    for (name, _) in entries(&compose["services"]) {
        let definition =
            extended(compose, name, 0).map_err(|error| document.locate(&["services", name, "extends"], error))?;
        if !is_active(&definition) {
            continue;
        }
        let address = compose::addresses(&definition).find_map(|(_, address)| address.parse().ok());
        let faults =
            faults_by_label(&definition).map_err(|error| document.locate(&["services", name, "labels"], error))?;
        services.push(Service {
            name: name.clone(),
            image: text(&definition["image"]).unwrap_or_default(),
            address,
            port: None,
            role: None,
            replica_set: None,
            faults: faults && !address.is_some_and(|address| is_spared(address, extension)),
            may_exit: looks_like_a_job(&definition),
            init: None,
            definition,
        });
    }

    let dependencies = services.iter().flat_map(|service| as_mapping(&service.definition["depends_on"]));
    let is_one_shot = |(_, how): &(String, Value)| how["condition"] == "service_completed_successfully";
    let one_shots: BTreeMap<String, Value> = dependencies.filter(is_one_shot).collect();
    services.iter_mut().for_each(|service| service.may_exit |= one_shots.contains_key(&service.name));
    Ok(services)
}

/// A server has a healthcheck, or is restarted whatever its exit code.
fn looks_like_a_job(service: &Value) -> bool {
    let (check, policy) = (&service["healthcheck"], &service["deploy"]["restart_policy"]);
    let is_unchecked = check.is_null() || compose::is_true(&check["disable"]) || check["test"][0] == "NONE";
    let always_restarts =
        ["always", "unless-stopped"].iter().any(|word| service["restart"] == *word) || policy["condition"] == "any";
    is_unchecked && !always_restarts
}

/// A service with whatever it extends in the same file folded in.
fn extended(compose: &Value, name: &str, depth: usize) -> Result<Value> {
    let Some(service) = compose["services"].get(name) else {
        return Err(Error::input(format!("there is no service `{name}`"))
            .suggest(name, entries(&compose["services"]).map(|(name, _)| name)));
    };
    let mut own = service.as_object().cloned().unwrap_or_default();
    let extends = &service["extends"];
    let Some(base) = text(extends).or(text(&extends["service"])).filter(|_| extends["file"].is_null()) else {
        return Ok(own.into());
    };
    if depth == MAX_EXTENDS_DEPTH {
        return Err(Error::input(format!(
            "services extend each other in a circle, or more than {MAX_EXTENDS_DEPTH} deep"
        )));
    }
    let mut merged = extended(compose, &base, depth + 1)?;
    own.shift_remove("extends");
    for (key, value) in own {
        match key.as_str() {
            "command" | "entrypoint" => merged[&key] = value,
            "environment" | "labels" | "depends_on" | "networks" => {
                merged[&key] = as_mapping(&merged[&key]).into_iter().chain(as_mapping(&value)).collect();
            }
            _ => definition::extend(&mut merged, &key, value),
        }
    }
    Ok(merged)
}

fn faults_by_label(service: &Value) -> Result<bool> {
    let labels = Value::Object(as_mapping(&service["labels"]));
    match text(&labels[FAULTS_LABEL]).map(|value| value.to_lowercase()).as_deref() {
        Some("false" | "no" | "off") => Ok(false),
        Some(_) if is_true(&labels[FAULTS_LABEL]) => Ok(true),
        Some(_) => Err(Error::input(format!("{FAULTS_LABEL} is true or false"))),
        None => Ok(text(&labels[EXCLUSION_LABEL]).is_none_or(|kinds| kinds.is_empty() || kinds == "false")),
    }
}

/// Antithesis's address rule is known only for its own subnet, unless the file gives a boundary.
fn is_spared(address: Ipv4Addr, extension: &Extension) -> bool {
    match extension.fault_free_from {
        Some(boundary) => address >= boundary,
        None => DEFAULT_SUBNET.contains(&address) && address >= addresses::default_boundary(DEFAULT_SUBNET),
    }
}

/// The compose file's text, with the paths that lead to files that are not shipped made to start from `new_folder`.
pub fn relocated_text(plan: &Plan, folder: &Path, new_folder: &Path) -> String {
    let shared = folder.components().zip(new_folder.components()).take_while(|(a, b)| a == b).count();
    let up = new_folder.components().skip(shared).map(|_| std::path::Component::ParentDir);
    let way_back: PathBuf = up.chain(folder.components().skip(shared)).collect();
    let rebase = |path: &mut Value| {
        let written = path.as_str().unwrap_or(".");
        if !written.contains("://") {
            *path = way_back.join(written).components().collect::<PathBuf>().to_string_lossy().into();
        }
    };
    let mut value = plan.source.value.clone();
    for (_, service) in entries_mut(&mut value["services"]) {
        match service.get_mut("build") {
            Some(Value::Object(build)) => rebase(build.entry("context").or_insert(Value::Null)),
            Some(context) => rebase(context),
            None => {}
        }
    }
    let extra_files = value.get_mut(EXTENSION_KEY).and_then(|extension| extension.get_mut("files"));
    extra_files.into_iter().flat_map(entries_mut).for_each(|(_, source)| rebase(source));
    if value == plan.source.value { plan.source.text.clone() } else { crate::base::yaml::emit(&value) }
}
