//! From a topology file to a plan: services first, then the files and images that they need.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::addresses::Network;
use super::file::TopologyFile;
use super::services::Expander;
use super::source::Opened;
use super::{checks, fault_profile, overrides, shipping, test_templates};
use crate::base::catalog::{Catalog, DataFolder, Folder, MONGODB};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::template::Renderer;
use crate::base::tree::{Content, Entry, Tree};
use crate::base::yaml::{Dialect, Document, Node};
use crate::mongodb::{self, Cluster};
use crate::oci::recipe::ImagePlan;
use crate::plan::points::{self, Points};
use crate::plan::{MODEL_FILE, NETWORK, Plan, PlanOptions, ServiceSpec, Template, WORKLOAD};

const BYTEMAN_RULES: &str = "points.btm";

pub fn plan_topology(opened: Opened, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let document = &opened.document;
    if document.value.is_null() {
        return Err(
            Error::input(format!("{} is empty", document.file)).help("`topo init NAME` writes one to start from")
        );
    }
    if document.value.get("executor").is_some() {
        return Err(Error::input(format!("{} is a resmoke suite", document.file)).help("name it with --suite"));
    }
    let mut file: TopologyFile = document.typed()?;
    read_compose_numbers(&mut file, document);
    let checks_trace = file.mongodb.as_ref().is_some_and(|mongodb| mongodb.trace);
    let cluster = if document.value.get("mongodb").is_some() || document.value.get("services").is_none() {
        Some(file.mongodb.take().unwrap_or_default().cluster(document)?)
    } else {
        None
    };
    let recorders = file.histories.take();
    let mut plan = plan_services(opened, file, cluster, Vec::new(), options, catalog)?;
    plan.checks_trace = checks_trace;
    checks::add(&mut plan, recorders.as_deref(), &["histories"], catalog)?;
    Ok(plan)
}

/// Under `compose`, a setting such as `mode: 01777` is the number that Compose reads. What a program gets stays text.
fn read_compose_numbers(file: &mut TopologyFile, document: &Document) {
    const FOR_PROGRAMS: [&str; 5] = ["annotations", "command", "entrypoint", "healthcheck", "labels"];
    for (name, spec) in file.services.iter_mut().filter_map(|(name, spec)| Some((name, spec.as_mut()?))) {
        let written = ["services", name, "compose"].iter().try_fold(&document.root, |node, key| node.get(key));
        for (key, value) in written.into_iter().flat_map(Node::entries).filter(|(key, _)| !FOR_PROGRAMS.contains(key)) {
            spec.compose.insert(key.to_owned(), value.value(Dialect::Compose));
        }
    }
}

/// `own_images` take the place of the recipes of their names.
pub fn plan_services(
    opened: Opened,
    file: TopologyFile,
    cluster: Option<Cluster>,
    mut own_images: Vec<ImagePlan>,
    options: &PlanOptions,
    catalog: &Catalog,
) -> Result<Plan> {
    let mut specs = merge_specs(cluster.as_ref(), file.services, &opened)?;
    overrides::apply(&mut specs, options)?;
    points::check(&file.points, &opened.document, &["points"])?;
    let model = opened.folder.has(MODEL_FILE).then(|| opened.folder.text(MODEL_FILE)).transpose()?;
    let network = Network::new(&file.network.unwrap_or_default(), &opened.document)?;
    let services = Expander { opened: &opened, catalog, network: &network }.expand(&specs)?;
    let image_names: IndexSet<&str> = services.iter().map(|service| service.image.as_str()).collect();
    let recipes = image_names.into_iter().filter_map(|name| {
        match own_images.extract_if(.., |image| image.reference == name).next() {
            Some(image) => Some(Ok(image)),
            None => Some(ImagePlan::read(name, catalog.find(DataFolder::BaseImages, name)?)),
        }
    });
    let networks = json!({NETWORK: {"driver": "bridge", "ipam": {"config": [{"subnet": network.subnet}]}}});
    let images = recipes.collect::<Result<_>>()?;
    let mut plan = Plan {
        subnet: Some(network.subnet),
        images,
        recipe_names: catalog.list(DataFolder::BaseImages).into_iter().map(|(name, _)| name).collect(),
        probes: file.probes.unwrap_or_default(),
        faults: file.faults.unwrap_or_default(),
        points: file.points,
        model: model.map(|text| Template { file: opened.folder.label(MODEL_FILE), text }.into()),
        compose: json!({"networks": networks}),
        lint_ignore: crate::lint::read_accepted(&file.lint_ignore, &opened.document, &["lint_ignore"], catalog.root())?,
        ..Plan::new(opened.name.clone(), services, opened.document.clone())
    };
    clear_entrypoints(&mut plan);

    let mut scripts = common_scripts(&plan, catalog)?;
    let (mut templates, mut offer) = (file.test_composer, test_templates::Offer::default());
    // Any topology may borrow the shared recipes, so those say nothing of its system.
    offer.systems.extend(plan.images.iter().filter_map(|image| image.folder.system()).filter(|name| *name != MONGODB));
    if let Some(cluster) = &cluster {
        scripts.graft("", cluster.scripts());
        for name in mongodb::PROGRAMS {
            scripts.insert(name, Entry::script(catalog.template(name)?));
        }
        plan.probes = std::mem::take(&mut plan.probes).or(cluster.probes());
        cluster.choose_binaries(&mut plan, options)?;
        templates.get_or_insert_with(|| vec![mongodb::DEFAULT_TEST_TEMPLATE.to_owned()]);
        offer.lacking = cluster.lacking();
        offer.systems.push(MONGODB);
        plan.conventions = mongodb::conventions(&plan);
    } else if let Some(flag) = options.mongodb_flag() {
        return Err(Error::input(format!("{} has no `mongodb:`, so {flag} does not apply", plan.source.file)));
    }
    fault_profile::check(&plan, &["faults"])?;
    scripts.graft("", own_scripts(&opened, &plan)?);
    plan.files.graft("scripts", scripts);
    for service in &plan.services {
        plan.files.insert(format!("data/{}", service.name), Entry::FOLDER);
        plan.files.insert(format!("logs/{}", service.name), Entry::FOLDER);
    }
    plan.files.insert("debug", Entry::FOLDER);

    let folder = if let Folder::Disk(path) = &opened.folder { path } else { catalog.root() };
    shipping::ship_host_paths(&mut plan, folder)?;
    shipping::ship_extra_files(&mut plan, &file.files, &["files"], folder, options)?;
    test_templates::add_templates(
        &mut plan,
        &templates.unwrap_or_default(),
        &["test_composer"],
        &offer,
        options,
        catalog,
    )?;
    Ok(plan)
}

/// What `/scripts` holds for any system.
fn common_scripts(plan: &Plan, catalog: &Catalog) -> Result<Tree> {
    let mut scripts = Tree::default();
    for name in ["setup_complete.sh"].into_iter().chain(checks::RECORDER) {
        scripts.insert(name, Entry::script(catalog.template(name)?));
    }
    let mut groups: IndexMap<&str, Vec<&str>> = IndexMap::new();
    plan.services.iter().for_each(|service| groups.entry(service.group()).or_default().push(&service.name));
    scripts.insert("services.json", Entry::text(files::pretty_json(&groups)));
    if let Some(rules) = byteman_rules(&plan.points, catalog)? {
        scripts.insert(BYTEMAN_RULES, rules);
    }
    Ok(scripts)
}

fn merge_specs(
    cluster: Option<&Cluster>,
    written: IndexMap<String, Option<ServiceSpec>>,
    opened: &Opened,
) -> Result<IndexMap<String, ServiceSpec>> {
    let mut specs = cluster.map(Cluster::services).unwrap_or_default();
    let of_cluster: HashSet<String> = specs.keys().cloned().collect();
    for (name, spec) in written {
        let spec = spec.unwrap_or_default();
        match (specs.get_mut(&name), spec.fixed_key()) {
            (Some(_), Some(key)) => {
                let message = format_args!("`mongodb:` makes {name} and decides its `{key}`");
                return Err(opened.document.error(&["services", &name, key], message));
            }
            (Some(made), None) => *made = std::mem::take(made).adjusted(spec),
            (None, _) => drop(specs.insert(name, spec)),
        }
    }
    if specs.is_empty() {
        return Err(opened.document.error(&["services"], "there are none"));
    }
    let awaited = awaited_by_workload(&specs, &of_cluster);
    specs.entry(WORKLOAD.into()).and_modify(|workload| _ = workload.depends_on.get_or_insert(awaited));
    Ok(specs)
}

/// Every service except the cluster's, which the workload must first form, and whatever needs
/// those or the workload itself, directly or not.
fn awaited_by_workload(specs: &IndexMap<String, ServiceSpec>, of_cluster: &HashSet<String>) -> Vec<String> {
    let mut dependents: HashMap<&str, Vec<&str>> = HashMap::new();
    for (group, spec) in specs {
        for needed in spec.depends_on.iter().flatten() {
            // `zk2` may be a service's whole name, or one of the group `zk`.
            let owner =
                (0..=needed.len()).rev().filter_map(|end| needed.get(..end)).find(|start| specs.contains_key(*start));
            dependents.entry(owner.unwrap_or(needed)).or_default().push(group);
        }
    }
    let mut pending: Vec<&str> = of_cluster.iter().map(String::as_str).chain([WORKLOAD]).collect();
    let mut later = HashSet::new();
    while let Some(group) = pending.pop() {
        if later.insert(group) {
            pending.extend(dependents.get(group).into_iter().flatten());
        }
    }
    specs.keys().filter(|group| !later.contains(group.as_str())).cloned().collect()
}

/// The topology's `scripts/`, less the templates, whose results are shipped instead.
fn own_scripts(opened: &Opened, plan: &Plan) -> Result<Tree> {
    let inits = || plan.services.iter().filter_map(|service| service.init.as_ref());
    let templates: HashSet<&str> = inits().map(|init| init.template.file.as_str()).collect();
    let results: HashSet<&str> = inits().map(|init| init.path.as_str()).collect();
    let mut scripts = Tree::default();
    for (name, mut entry) in opened.folder.tree("scripts")? {
        let path = format!("scripts/{name}");
        let label = opened.folder.label(&path);
        if templates.contains(label.as_str()) {
            continue;
        }
        if results.contains(path.as_str()) {
            return Err(Error::input(format!("{label} has the name of an init script that topo writes"))
                .help(format!("rename it, or use it with `script: {name}`")));
        }
        if let Entry::File { content: content @ Content::Disk { .. }, .. } = &mut entry {
            match content {
                Content::Disk { path, .. } if name.ends_with(".sh") || name.ends_with(".py") => {
                    entry = Entry::script(files::read_text(path)?)
                }
                // In memory, a change to it changes the bundle's shape.
                _ if content.size() <= files::MAX_TEXT_BYTES => {
                    *content = Content::Memory(content.head(u64::MAX)?.into())
                }
                _ => {}
            }
        }
        scripts.insert(name, entry);
    }
    Ok(scripts)
}

/// An entrypoint that came with someone else's image would swallow the command.
fn clear_entrypoints(plan: &mut Plan) {
    for service in &mut plan.services {
        if !plan.images.iter().any(|image| image.reference == service.image && !image.has_base())
            && service.definition["entrypoint"].is_null()
        {
            service.definition["entrypoint"] = json!([]);
        }
    }
}

/// `None` if no point is in a JVM.
fn byteman_rules(points: &Points, catalog: &Catalog) -> Result<Option<Entry>> {
    let name = format!("{BYTEMAN_RULES}.tera");
    let render = || Renderer::default().set("points", points).render(&name, &catalog.template(&name)?).map(Entry::text);
    points.values().any(Option::is_some).then(render).transpose()
}
