//! `--count`, `--image`, `--binary` and `--pip`: changes to a topology that are not worth a copy of it.

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::oci::lock::Client;
use crate::oci::programs;
use crate::oci::recipe::{ImagePlan, is_package_spec};
use crate::plan::{PlanOptions, ServiceSpec};

pub fn apply(specs: &mut IndexMap<String, ServiceSpec>, options: &PlanOptions) -> Result<()> {
    for pair in &options.count {
        let (spec, count) = service(specs, "--count", pair)?;
        let expected = || Error::input("--count takes SERVICE=NUMBER, for a service that has a `count`");
        spec.count = Some(count.parse().ok().filter(|_| spec.count.is_some()).ok_or_else(expected)?);
    }
    for pair in &options.image {
        let (spec, reference) = service(specs, "--image", pair)?;
        spec.image = Some(reference.to_owned());
    }
    Ok(())
}

fn service<'a>(
    specs: &'a mut IndexMap<String, ServiceSpec>,
    flag: &str,
    pair: &'a str,
) -> Result<(&'a mut ServiceSpec, &'a str)> {
    let (name, value) = pair.split_once('=').ok_or_else(|| Error::input(format!("{flag} takes SERVICE=VALUE")))?;
    let unknown = || Error::input(format!("{flag}: there is no service `{name}`")).suggest(name, specs.keys());
    let position = specs.get_index_of(name).ok_or_else(unknown)?;
    Ok((&mut specs[position], value))
}

/// An image that lacks one of its `binaries` can be planned, and not built.
pub fn supply(images: &mut [ImagePlan], options: &PlanOptions) -> Result<()> {
    for wanted in &options.pip {
        let name = |spec: &str| Client::Pip.package_name(spec);
        let spec = images.iter_mut().flat_map(|image| &mut image.recipe.pip).find(|spec| name(spec) == name(wanted));
        let spec = spec.filter(|_| is_package_spec(wanted));
        spec.ok_or_else(|| Error::input("--pip takes NAME==VERSION, for a package that an image has"))?
            .clone_from(wanted);
    }
    for pair in &options.binary {
        let (name, path) = pair.split_once('=').ok_or_else(|| Error::input("--binary takes NAME=FILE"))?;
        let known: Vec<String> = images.iter().flat_map(|image| image.recipe.binaries.keys().cloned()).collect();
        let unwanted = || Error::input(format!("--binary: no image asks for `{name}`")).suggest(name, &known);
        let image = images.iter_mut().find(|image| image.recipe.binaries.contains_key(name)).ok_or_else(unwanted)?;
        image.additions.push(programs::lone_program(name, path.as_ref())?);
        image.recipe.binaries.shift_remove(name);
    }
    for image in images {
        if let Some((name, advice)) = image.recipe.binaries.first() {
            let message =
                format!("the image {} needs a `{name}` program from you: add --binary {name}=FILE", image.name);
            image.refusal = Some(Error::input(message).help(advice));
        }
    }
    Ok(())
}
