//! From a topology file to a plan: services first, then the files and images that they need.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, json};

use super::addresses::Network;
use super::definition::{self, NETWORK};
use super::file::{ServiceSpec, TopologyFile};
use super::plan::{Plan, TEST_FOLDER, WORKLOAD};
use super::services::Expander;
use super::source::{Opened, PlanOptions};
use crate::catalog::{Catalog, Shelf};
use crate::error::{Error, Result};
use crate::files;
use crate::image::recipe::ImagePlan;
use crate::mongodb::{self, Cluster};
use crate::tree::{Content, Entry, Links, Tree};

pub fn plan_topology(opened: Opened, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let document = &opened.document;
    if document.value.is_null() {
        return Err(
            Error::input(format!("{} is empty", document.file)).help("`topo init NAME` writes one to start from")
        );
    }
    let mut file: TopologyFile = document.typed()?;
    let cluster = if document.value.get("mongodb").is_some() || document.value.get("services").is_none() {
        Some(file.mongodb.take().unwrap_or_default().cluster(document)?)
    } else {
        None
    };
    plan_services(opened, file, cluster, options, catalog)
}

fn plan_services(
    opened: Opened,
    file: TopologyFile,
    cluster: Option<Cluster>,
    options: &PlanOptions,
    catalog: &Catalog,
) -> Result<Plan> {
    let specs = merge_specs(cluster.as_ref(), file.services, &opened)?;
    let network = Network::new(&file.network.unwrap_or_default(), &opened.document)?;
    let services = Expander { opened: &opened, catalog, network: &network }.expand(&specs)?;
    let image_names: IndexSet<&str> = services.iter().map(|service| service.image.as_str()).collect();
    let recipes =
        image_names.into_iter().filter_map(|name| Some(ImagePlan::read(name, catalog.find(Shelf::BaseImages, name)?)));
    let networks = json!({NETWORK: {"driver": "bridge", "ipam": {"config": [{"subnet": network.subnet}]}}});
    let mut plan = Plan {
        name: opened.name.clone(),
        subnet: Some(network.subnet),
        images: recipes.collect::<Result<_>>()?,
        services,
        source: opened.document.clone(),
        compose: Map::from_iter([("networks".to_owned(), networks)]),
        files: Tree::default(),
        tests: BTreeMap::new(),
    };

    clear_entrypoints(&mut plan);

    let mut scripts = Tree::from_iter([("setup_complete.sh", Entry::script(catalog.template("setup_complete.sh")?))]);
    let mut templates = file.test_composer;
    if let Some(cluster) = &cluster {
        scripts.graft("", cluster.scripts(&catalog.template(mongodb::FORM_CLUSTER)?));
        cluster.choose_binaries(&mut plan, options)?;
        templates.get_or_insert_with(|| vec![mongodb::DEFAULT_TEST_TEMPLATE.to_owned()]);
    } else if options.mongo_bin.is_some() || options.mongo_version.is_some() {
        return Err(Error::input(format!(
            "{} has no `mongodb:`, so the --mongo options do not apply",
            plan.source.file
        )));
    }
    scripts.graft("", own_scripts(&opened, &plan)?);
    plan.files.graft("scripts", scripts);
    add_folders(&mut plan, options)?;

    plan.tests = if options.test_composer.is_empty() {
        test_templates(&templates.unwrap_or_default(), catalog)
            .map_err(|error| plan.source.locate(&["test_composer"], error))
    } else {
        test_templates(&options.test_composer, catalog)
    }?;
    place_tests(&mut plan)?;
    if let Some(path) = &options.libvoidstar {
        let library = Tree::read(path, "usr/lib/libvoidstar.so", Links::Follow)?;
        plan.images.iter_mut().for_each(|image| image.additions.insert(0, library.clone()));
    }
    Ok(plan)
}

fn merge_specs(
    cluster: Option<&Cluster>,
    written: IndexMap<String, Option<ServiceSpec>>,
    opened: &Opened,
) -> Result<IndexMap<String, ServiceSpec>> {
    let mut specs = cluster.map(Cluster::services).unwrap_or_default();
    // The cluster's workload retries until its own servers answer, so it waits only for the others.
    let others = written.iter().filter(|(name, spec)| {
        !specs.contains_key(*name)
            && !spec.iter().flat_map(|spec| &spec.depends_on).flatten().any(|name| name == WORKLOAD)
    });
    let others: Vec<String> = others.map(|(name, _)| name.clone()).collect();
    specs.entry(WORKLOAD.into()).and_modify(|workload| workload.depends_on = Some(others));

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
    Ok(specs)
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
        if let Entry::File { content: Content::Disk { path, .. }, .. } = &entry
            && (name.ends_with(".sh") || name.ends_with(".py"))
        {
            entry = Entry::script(files::read_text(path)?);
        }
        scripts.insert(name, entry);
    }
    Ok(scripts)
}

/// An entrypoint that came with someone else's image would swallow the command.
fn clear_entrypoints(plan: &mut Plan) {
    for service in &mut plan.services {
        if !plan.images.iter().any(|image| image.name == service.image && image.recipe.from.is_none()) {
            service.definition.entry("entrypoint").or_insert(json!([]));
        }
    }
}

fn add_folders(plan: &mut Plan, options: &PlanOptions) -> Result<()> {
    for service in &plan.services {
        plan.files.insert(format!("data/{}", service.name), Entry::FOLDER);
        plan.files.insert(format!("logs/{}", service.name), Entry::FOLDER);
    }
    plan.files.insert("debug", Entry::FOLDER);
    for path in &options.debug_symbols {
        let name = if path.is_dir() { Path::new("") } else { Path::new(path.file_name().unwrap_or_default()) };
        plan.files.graft("debug", Tree::read(path, &name.to_string_lossy(), Links::Follow)?);
    }
    Ok(())
}

fn test_templates(names: &[String], catalog: &Catalog) -> Result<BTreeMap<String, Tree>> {
    names.iter().map(|name| Ok((name.clone(), catalog.require(Shelf::TestComposer, name)?.tree("")?))).collect()
}

/// Tests go into the workload's image. If topo does not build that image, or servers share it
/// and would run the tests too, they are mounted instead.
fn place_tests(plan: &mut Plan) -> Result<()> {
    let mut tests = Tree::default();
    plan.tests.iter().for_each(|(name, template)| tests.graft(name, template.clone()));
    if tests.is_empty() {
        return Ok(());
    }
    let (workloads, others): (Vec<_>, Vec<_>) =
        plan.services.iter_mut().partition(|service| service.init.as_ref().is_some_and(|init| init.group == WORKLOAD));
    let Some(workload) = workloads.first() else {
        return Err(plan
            .source
            .error(&["test_composer"], "tests run in the service named `workload`, and there is none"));
    };
    let is_shared = others.iter().any(|other| other.image == workload.image);
    match plan.images.iter_mut().find(|image| image.name == workload.image && !is_shared) {
        Some(image) => {
            let mut layer = Tree::default();
            layer.graft(TEST_FOLDER, tests);
            image.additions.push(layer);
        }
        None => {
            plan.files.graft("test_composer", tests);
            for workload in workloads {
                definition::extend(
                    &mut workload.definition,
                    "volumes",
                    json!([format!("./test_composer:/{TEST_FOLDER}")]),
                );
            }
        }
    }
    Ok(())
}
