//! Reads a hand-written compose file into a plan. What is merely wrong in it is left for the lint to explain.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::addresses::{self, DEFAULT_SUBNET};
use super::compose_images::plan_images;
use super::services::check_name;
use super::{checks, fault_profile, shipping, test_templates};
use crate::base::catalog::Catalog;
use crate::base::error::{Error, Result};
use crate::base::json::{as_mapping, entries};
use crate::base::yaml::{self, Document, Node, Shape, or_default};
use crate::compose::{Project, way, with_builds_moved};
use crate::mongodb;
use crate::plan::compose::{self, is_true, text};
use crate::plan::{MAX_SERVICES, Plan, PlanOptions, Service, ship_used_variables};

/// topo's own settings in a compose file.
pub const EXTENSION_KEY: &str = "x-topo";
const FAULTS_LABEL: &str = "topo.faults";
/// Some Antithesis users' own launchers read this one.
const EXCLUSION_LABEL: &str = "com.antithesis.exclude_from_faults";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Extension {
    fault_free_from: Option<Ipv4Addr>,
    faults: Option<crate::plan::faults::FaultProfile>,
    histories: Option<Vec<String>>,
    probes: Option<crate::plan::Probes>,
    #[serde(deserialize_with = "or_default")]
    files: IndexMap<String, PathBuf>,
    #[serde(deserialize_with = "or_default")]
    lint_ignore: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    test_composer: Vec<String>,
}

pub fn plan_compose(name: String, project: Project, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let Project { setup, document, mut resolved } = project;
    let path = &setup.folder.clone();
    if let Some(flag) = options.mongodb_flag() {
        return Err(Error::input(format!("{} is a compose file, so {flag} does not apply", document.file)));
    }
    let extension: Extension = document.typed_at(&[EXTENSION_KEY])?;
    let services = services(&resolved, &extension, &document)?;
    resolved.as_object_mut().map(|rest| rest.shift_remove("services"));

    let subnet = entries(&resolved["networks"]).flat_map(|(_, network)| compose::subnets(network)).next();
    let mut plan = Plan {
        subnet,
        compose: resolved,
        setup: Some(setup),
        probes: extension.probes.unwrap_or_default(),
        faults: extension.faults.unwrap_or_default(),
        ..Plan::new(name, services, document)
    };
    fault_profile::check(&plan, &[EXTENSION_KEY, "faults"])?;
    plan.images = plan_images(&mut plan, path, catalog)?;
    plan.conventions = mongodb::conventions(&plan);
    plan.lint_ignore = crate::lint::read_accepted(
        &extension.lint_ignore,
        &plan.source,
        &[EXTENSION_KEY, "lint_ignore"],
        catalog.root(),
    )?;
    shipping::ship_host_paths(&mut plan, path)?;
    shipping::ship_extra_files(&mut plan, &extension.files, &[EXTENSION_KEY, "files"], path, options)?;
    shipping::check_env_files(&plan)?;
    ship_used_variables(&mut plan);
    test_templates::add_templates(
        &mut plan,
        &extension.test_composer,
        &[EXTENSION_KEY, "test_composer"],
        &test_templates::Offer::default(),
        options,
        catalog,
    )?;
    checks::add(&mut plan, extension.histories.as_deref(), &[EXTENSION_KEY, "histories"], catalog)?;
    Ok(plan)
}

/// Whether a file that is not named for either format is a compose file.
pub fn looks_like_compose(file: &Node) -> bool {
    const SERVICE_KEYS: &str = "build container_name deploy entrypoint env_file extends hostname init network_mode \
                                networks ports profiles restart volumes";
    let has = |owner: &Node, keys: &str| keys.split(' ').any(|key| owner.get(key).is_some());
    let mut services = file.get("services").into_iter().flat_map(Node::entries);
    !has(file, "mongodb network test_composer description")
        && (has(file, "version name include networks volumes x-topo")
            || services.any(|(_, service)| has(service, SERVICE_KEYS)))
}

fn services(compose: &Value, extension: &Extension, document: &Document) -> Result<Vec<Service>> {
    let dependencies = entries(&compose["services"]).flat_map(|(_, service)| entries(&service["depends_on"]));
    let is_one_shot = |(_, how): &(&String, &Value)| how["condition"] == "service_completed_successfully";
    let one_shots: HashSet<&String> = dependencies.filter(is_one_shot).map(|(name, _)| name).collect();

    let (mut services, mut containers) = (Vec::new(), 0_usize);
    for (name, definition) in entries(&compose["services"]) {
        let locate = |error| document.locate(&["services", name], error);
        check_name(name, "-_.").map_err(locate)?;
        let replicas = compose::replicas(definition);
        containers = containers.saturating_add(replicas.max(1));
        if containers > MAX_SERVICES {
            return Err(locate(Error::input(format!("there are more than the limit of {MAX_SERVICES} containers"))));
        }
        let address = compose::addresses(definition).find_map(|(_, address)| address.parse().ok());
        let faults =
            faults_by_label(definition).map_err(|error| document.locate(&["services", name, "labels"], error))?;
        services.push(Service {
            name: name.clone(),
            image: text(&definition["image"]).unwrap_or_default(),
            address,
            port: None,
            role: None,
            replica_set: None,
            faults: faults && !address.is_some_and(|address| is_spared(address, extension)),
            replicas,
            replica_of: None,
            may_exit: looks_like_a_job(definition) || one_shots.contains(name),
            init: None,
            definition: definition.clone(),
        });
    }
    match (services.is_empty(), entries(&document.value["services"]).next()) {
        (false, _) => Ok(services),
        (true, None) => Err(document.error(&["services"], "expected a mapping of at least one service")),
        (true, Some(_)) => Err(document
            .error(&["services"], "every service is in a profile that is off")
            .help("set COMPOSE_PROFILES in .env")),
    }
}

/// A server has a healthcheck, or is restarted whatever its exit code.
fn looks_like_a_job(service: &Value) -> bool {
    let (check, policy) = (&service["healthcheck"], &service["deploy"]["restart_policy"]);
    let is_unchecked = check.is_null() || compose::is_true(&check["disable"]) || check["test"][0] == "NONE";
    let always_restarts =
        ["always", "unless-stopped"].iter().any(|word| service["restart"] == *word) || policy["condition"] == "any";
    is_unchecked && !always_restarts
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

/// The setup as one file for `new_folder`, with the paths of what is not shipped made to start from there.
pub fn relocated_text(plan: &Plan, folder: &Path, new_folder: &Path) -> String {
    let mut moved = with_builds_moved(&plan.source.root, folder, new_folder);
    let extra_files = moved.get_mut(EXTENSION_KEY).and_then(|extension| extension.get_mut("files"));
    for (_, source) in extra_files.into_iter().flat_map(Node::entries_mut) {
        let written = source.as_text().unwrap_or(".");
        source.shape = Shape::text(way(new_folder, folder).join(written).to_string_lossy());
    }
    let text = yaml::emit_node(&moved);
    if text == yaml::emit_node(&plan.source.root) { plan.source.text.clone() } else { text }
}
