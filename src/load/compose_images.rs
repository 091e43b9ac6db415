//! Which of a compose file's images topo builds: those with `build:`, and those in `base_images/`.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::image_name;
use crate::base::catalog::{Catalog, DataFolder, Folder};
use crate::base::error::{Context, Error, Result};
use crate::base::json::{as_mapping, items};
use crate::compose::Setup;
use crate::oci::Reference;
use crate::oci::dockerfile::{BuildSecret, DockerBuild, Dockerfile};
use crate::oci::recipe::ImagePlan;
use crate::plan::Plan;
use crate::plan::compose::text;

/// Also names the image of each service that has only `build:`, as Compose would.
pub fn plan_images(plan: &mut Plan, folder: &Path, catalog: &Catalog) -> Result<Vec<ImagePlan>> {
    // The plan's name is longer than the project's if another setup had that.
    let own_name = plan.setup.as_ref().and_then(|setup| setup.name.clone());
    let project = own_name.filter(|name| !plan.name.contains(name)).unwrap_or(plan.name.clone());
    let mut images: IndexMap<String, ImagePlan> = IndexMap::new();
    for service in plan.services.iter_mut().filter(|service| !service.definition["build"].is_null()) {
        if service.image.is_empty() {
            service.image = image_name(&format!("{project}-{}", service.name));
        }
        let Ok(reference) = service.image.parse::<Reference>() else { continue };
        let read = docker_build(&service.definition["build"], folder, &plan.compose, plan.setup.as_ref());
        let Some(build) = read.map_err(|error| plan.source.locate(&["services", &service.name, "build"], error))?
        else {
            continue;
        };
        match images.get_mut(&service.image) {
            Some(other) if other.docker_build.as_ref() != Some(&build) => {
                let message = format_args!("another service builds {} differently", service.image);
                let error = plan.source.error(&["services", &service.name, "build"], message);
                other.refusal = Some(error.help("give each its own `image`"));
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
    let recipes = catalogs.iter().flat_map(|catalog| catalog.list(DataFolder::BaseImages));
    plan.recipe_names = recipes.filter(|(_, found)| !found.is_built_in()).map(|(name, _)| name).collect();
    for name in plan.services.iter().map(|service| &service.image) {
        let own = |catalog: &&Catalog| catalog.find(DataFolder::BaseImages, name).filter(|found| !found.is_built_in());
        if let (false, Some(found)) = (images.contains_key(name), catalogs.iter().find_map(own)) {
            images.insert(name.clone(), ImagePlan::read(name, found)?);
        }
    }
    Ok(images.into_values().collect())
}

/// `None` if the context or the Dockerfile is not there.
fn docker_build(build: &Value, folder: &Path, compose: &Value, setup: Option<&Setup>) -> Result<Option<DockerBuild>> {
    let fence = Folder::Disk(folder.to_owned()).fence();
    let context = folder.join(text(build).or(text(&build["context"])).unwrap_or(".".into()));
    fence.check(&context)?;
    let Ok(context) = context.canonicalize() else { return Ok(None) };
    let dockerfile = match text(&build["dockerfile_inline"]) {
        Some(text) => Dockerfile { path: None, text },
        None => match context.join(text(&build["dockerfile"]).unwrap_or("Dockerfile".into())) {
            path if path.is_file() => fence.check(&path).and_then(|()| Dockerfile::read(path))?,
            _ => return Ok(None),
        },
    };
    let argument = |(name, value): (String, Value)| {
        let value = text(&value).or_else(|| setup?.variable(&name))?;
        Some((name, value))
    };
    let other_context = |(name, value): (String, Value)| {
        let written = text(&value).unwrap_or_default();
        if written.contains("://") {
            return Ok((name, written));
        }
        let path = folder.join(&written);
        fence.check(&path)?;
        let path = path.canonicalize().or_input(format_args!("cannot read the context {written}"))?;
        Ok((name, path.to_string_lossy().into_owned()))
    };
    let ssh = as_mapping(&build["ssh"]).into_iter().map(|(id, key)| match text(&key) {
        Some(key) => format!("{id}={}", folder.join(key).display()),
        None => id,
    });
    Ok(Some(DockerBuild {
        context,
        dockerfile,
        arguments: as_mapping(&build["args"]).into_iter().filter_map(argument).collect(),
        target: text(&build["target"]),
        platform: None,
        other_contexts: as_mapping(&build["additional_contexts"])
            .into_iter()
            .map(other_context)
            .collect::<Result<_>>()?,
        secrets: items(&build["secrets"])
            .iter()
            .map(|entry| secret(entry, folder, compose, setup))
            .collect::<Result<_>>()?,
        ssh: ssh.collect(),
    }))
}

/// An entry of `build.secrets`, with the id by which the Dockerfile asks for it.
fn secret(entry: &Value, folder: &Path, compose: &Value, setup: Option<&Setup>) -> Result<(String, BuildSecret)> {
    let name = text(entry).or(text(&entry["source"])).unwrap_or_default();
    let declared = &compose["secrets"][&name];
    let secret = match (text(&declared["file"]), text(&declared["environment"])) {
        (Some(file), _) => BuildSecret::File(folder.join(file)),
        (None, Some(variable)) => {
            let value = setup.and_then(|setup| setup.variable(&variable)).map(Into::into);
            BuildSecret::Variable(variable, value)
        }
        (None, None) => {
            return Err(Error::input(format!("no top-level secret `{name}` has a `file` or an `environment`")));
        }
    };
    Ok((text(&entry["target"]).unwrap_or(name), secret))
}
