//! `--count` and `--image`: changes to a topology's services that are not worth a copy of it.

use indexmap::IndexMap;

use super::file::ServiceSpec;
use super::source::PlanOptions;
use crate::error::{Error, Result};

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
