//! From a resmoke suite to a plan.

use std::path::{Path, PathBuf};

use super::file::TopologyFile;
use super::planner::plan_services;
use super::source::Opened;
use crate::base::catalog::{Catalog, DataFolder, Folder};
use crate::base::error::{Error, Result};
use crate::base::tree::{Entry, Tree};
use crate::base::yaml::{self, Document};
use crate::mongodb::checkout::{self, Checkout, IN_IMAGE, SUITE_FOLDER};
use crate::mongodb::suite::{self, Arguments};
use crate::mongodb::suite_files::{self, SHIPPED_FOLDER};
use crate::mongodb::{self, Version};
use crate::oci::recipe::ImagePlan;
use crate::plan::{Plan, PlanOptions, WORKLOAD};

/// The recipe that takes the workload's place when there is a checkout.
const RESMOKE_RECIPE: &str = "resmoke";
const RESMOKE_TEMPLATE: &str = "random_resmoke";

pub fn plan_suite(name: String, argument: &str, options: &PlanOptions, catalog: &Catalog) -> Result<Plan> {
    let checkout = options.mongo_repo.as_deref().map(Checkout::open).transpose()?;
    if options.resmoke_forms && checkout.is_none() {
        return Err(Error::input("--resmoke-forms needs --mongo-repo, or nothing would form the cluster"));
    }
    let document = Document::read_as_python(&locate(argument, checkout.as_ref(), catalog.root())?)?;
    let arguments = Arguments::parse(options.resmoke_args.as_deref().unwrap_or_default())?;
    let resmoke_files = checkout.as_ref().map(Checkout::resmoke_files).transpose()?;
    let feature_flags = checkout::feature_flags(&arguments, resmoke_files.as_ref())?;

    let mut cluster = suite::cluster(&document, &arguments, &feature_flags, version(options, checkout.as_ref())?)?;
    cluster.is_left_to_resmoke = options.resmoke_forms;
    cluster.has_resmoke = checkout.is_some();
    let sources = suite_files::Sources {
        suite: &document,
        checkout: options.mongo_repo.as_deref(),
        binaries: options.mongo_bin.as_deref(),
    };
    let keys = suite_files::gather(&mut cluster, &sources)?;

    let external_name = format!("antithesis_{name}");
    let external = Entry::text(yaml::emit(&suite::external_form(&document.value)));
    let mut own_images = Vec::new();
    if let (Some(checkout), Some(mut files)) = (&checkout, resmoke_files) {
        // On its own, so that a change of suite does not repack the tests.
        let suite_file =
            Tree::from_iter([(format!("{IN_IMAGE}/{SUITE_FOLDER}/{external_name}.yml"), external.clone())]);
        files = files.into_iter().map(|(path, entry)| (format!("{IN_IMAGE}/{path}"), entry)).collect();
        own_images.push(resmoke_image(checkout, vec![files, suite_file], options, catalog)?);
    }

    let file = TopologyFile {
        test_composer: checkout.as_ref().map(|_| vec![RESMOKE_TEMPLATE.to_owned()]),
        // resmoke's own host names have underscores.
        lint_ignore: vec![crate::lint::rules::HOST_NAME.id.to_owned()],
        ..TopologyFile::default()
    };
    let opened = Opened { name, folder: Folder::Nowhere, document };
    let mut plan = plan_services(opened, file, Some(cluster), own_images, options, catalog)?;
    plan.test_keys = keys.into_iter().map(|(name, path)| (format!("scripts/{SHIPPED_FOLDER}/{name}"), path)).collect();
    if let Some(checkout) = &checkout {
        let named = suite_files::named_in(&plan.source.value, &checkout.root);
        plan.test_keys.extend(named.into_iter().map(|(inside, path)| (format!("{IN_IMAGE}/{inside}"), path)));
    }
    plan.files.insert(format!("scripts/{external_name}.yml"), external);
    plan.files.insert("scripts/run_resmoke.sh", Entry::script(suite::run_script(&external_name, &arguments)));
    Ok(plan)
}

fn locate(argument: &str, checkout: Option<&Checkout>, working_folder: &Path) -> Result<PathBuf> {
    let path = working_folder.join(argument);
    let is_name = !argument.contains(['/', '.']);
    match checkout {
        Some(checkout) if is_name => checkout.find_suite(argument),
        Some(checkout) if !path.exists() => Ok(checkout.root.join(argument)),
        None if is_name && !path.is_file() => Err(Error::input(format!("there is no file `{argument}`"))
            .help("to look a suite up by name, give --mongo-repo DIR")),
        _ => Ok(path),
    }
}

/// The servers' version, which decides the parameters that they can take. `None` is the newest.
fn version(options: &PlanOptions, checkout: Option<&Checkout>) -> Result<Option<Version>> {
    match (&options.mongo_version, &options.mongo_bin) {
        (Some(text), _) => Version::parse(text).map(Some).map_err(|error| error.within("--mongo-version")),
        (None, Some(_)) => Ok(checkout.and_then(Checkout::version)),
        (None, None) => Version::parse(mongodb::DEFAULT_VERSION).map(Some),
    }
}

fn resmoke_image(
    checkout: &Checkout,
    additions: Vec<Tree>,
    options: &PlanOptions,
    catalog: &Catalog,
) -> Result<ImagePlan> {
    let mut image = ImagePlan::read(WORKLOAD, catalog.require(DataFolder::BaseImages, RESMOKE_RECIPE)?)?;
    checkout.pin(&mut image.recipe.pip)?;
    let has_shell = options
        .mongo_bin
        .iter()
        .flat_map(|folder| ["mongo", "bin/mongo"].map(|name| folder.join(name)))
        .any(|path| path.is_file());
    let no_shell = Error::input("resmoke needs the `mongo` shell that was built with the server").help(
        "give --mongo-bin DIR with mongod, mongos and mongo in it; the packaged shell is too old to load the tests",
    );
    Ok(ImagePlan { additions, refusal: (!has_shell).then_some(no_shell), ..image })
}
