//! Which of a compose file's images topo builds: those with `build:`, and those in `base_images/`.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::plan::Plan;
use super::source::image_name;
use crate::catalog::{Catalog, Folder, Shelf};
use crate::compose::{as_mapping, text};
use crate::error::Result;
use crate::image::Reference;
use crate::image::dockerfile::{DockerBuild, Dockerfile};
use crate::image::recipe::ImagePlan;

/// Also names the image of each service that has only `build:`, as Compose would.
pub fn plan_images(plan: &mut Plan, folder: &Path, catalog: &Catalog) -> Result<Vec<ImagePlan>> {
    let project = text(&plan.compose["name"]).unwrap_or(plan.name.clone());
    let mut images: IndexMap<String, ImagePlan> = IndexMap::new();
    for service in plan.services.iter_mut().filter(|service| !service.definition["build"].is_null()) {
        if service.image.is_empty() {
            service.image = image_name(&format!("{project}-{}", service.name));
        }
        let Ok(reference) = service.image.parse::<Reference>() else { continue };
        let Some(build) = docker_build(&service.definition["build"], folder, plan.variables.as_ref())? else {
            continue;
        };
        match images.get(&service.image) {
            Some(other) if other.docker_build.as_ref() != Some(&build) => {
                let message = format_args!("another service builds {} differently", service.image);
                return Err(plan
                    .source
                    .error(&["services", &service.name, "build"], message)
                    .help("give each its own `image`"));
            }
            Some(_) => {}
            None => {
                let image = ImagePlan::of_docker_build(reference.short_name(), Folder::Disk(folder.to_owned()), build);
                images.insert(service.image.clone(), ImagePlan { reference: service.image.clone(), ..image });
            }
        }
    }

    // Never the built-in ones: someone's own `workload` image is not MongoDB's.
    let catalogs = [&Catalog::new(folder), catalog];
    let recipes = catalogs.iter().flat_map(|catalog| catalog.list(Shelf::BaseImages));
    plan.recipe_names = recipes.filter(|(_, found)| !found.is_built_in()).map(|(name, _)| name).collect();
    for name in plan.services.iter().map(|service| &service.image) {
        let own = |catalog: &&Catalog| catalog.find(Shelf::BaseImages, name).filter(|found| !found.is_built_in());
        if let (false, Some(found)) = (images.contains_key(name), catalogs.iter().find_map(own)) {
            images.insert(name.clone(), ImagePlan::read(name, found)?);
        }
    }
    Ok(images.into_values().collect())
}

/// `None` if the context or the Dockerfile is not there.
fn docker_build(
    build: &Value,
    folder: &Path,
    variables: Option<&crate::compose::variables::Variables>,
) -> Result<Option<DockerBuild>> {
    let context = text(build).or(text(&build["context"])).unwrap_or(".".into());
    let Ok(context) = folder.join(context).canonicalize() else { return Ok(None) };
    let dockerfile = match text(&build["dockerfile_inline"]) {
        Some(text) => Dockerfile { path: None, text },
        None => match context.join(text(&build["dockerfile"]).unwrap_or("Dockerfile".into())) {
            path if path.is_file() => Dockerfile::read(path)?,
            _ => return Ok(None),
        },
    };
    let argument = |(name, value): (String, Value)| {
        let value = text(&value).or_else(|| Some(variables?.get(&name)?.to_owned()))?;
        Some((name, value))
    };
    let arguments: BTreeMap<_, _> = as_mapping(&build["args"]).into_iter().filter_map(argument).collect();
    Ok(Some(DockerBuild { context, dockerfile, arguments, target: text(&build["target"]) }))
}
