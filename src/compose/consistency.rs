//! What Compose refuses in a finished model. Networks, dependencies and images are left to the lint,
//! which also checks them in a topology.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::volume::ShortVolume;
use crate::base::error::Error;
use crate::base::json::{as_mapping, entries, items};
use crate::base::yaml::scalar_text;

/// The keys that lead to it, and what is wrong.
pub type Problem = (Vec<String>, Error);

pub fn check(model: &Value) -> Result<(), Problem> {
    for section in ["services", "volumes", "configs", "secrets"] {
        for (name, value) in entries(&model[section]) {
            let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
            let checked = match section {
                _ if !is_plain => Err(("", Error::input("a name may hold only letters, digits, `.`, `_` and `-`"))),
                "services" => check_references(value, model).and_then(|()| check_service(value)),
                _ => check_resource(section, value),
            };
            checked.map_err(|(key, error)| {
                let keys = [section, name].into_iter().chain(key.split_terminator('.'));
                (keys.map(str::to_owned).collect(), error)
            })?;
        }
    }
    let mut holders = HashMap::new();
    for (name, service) in entries(&model["services"]) {
        if let Some(other) = service["container_name"].as_str().and_then(|taken| holders.insert(taken, name)) {
            let place = ["services", name, "container_name"].map(str::to_owned);
            return Err((place.into(), Error::input(format!("{other} has the same"))));
        }
    }
    Ok(())
}

type Checked = Result<(), (&'static str, Error)>;

fn refuse_if(is_wrong: bool, key: &'static str, problem: &str) -> Checked {
    if is_wrong { Err((key, Error::input(problem))) } else { Ok(()) }
}

fn check_resource(section: &str, resource: &Value) -> Checked {
    let has = |key: &&str| resource.get(key).is_some();
    let sources = ["file", "environment", "content"].into_iter().filter(has).count();
    let is_external = resource["external"] == true || resource["external"].is_object();
    if section == "volumes" {
        let has_settings = ["driver", "driver_opts", "labels"].iter().any(has);
        return refuse_if(is_external && has_settings, "external", "an external volume can have only a name");
    }
    refuse_if(sources > 1 || (sources == 0 && !is_external), "", "give exactly one source, such as `file`")
}

fn check_references(service: &Value, model: &Value) -> Checked {
    let volume = |entry: &Value| match entry.as_str().and_then(|short| ShortVolume::parse(short).ok()) {
        Some(short) => short.source.filter(|_| short.host_path().is_none()).map(str::to_owned),
        None => scalar_text(&entry["source"]).filter(|source| entry["type"] == "volume" && !source.is_empty()),
    };
    let file = |entry: &Value| scalar_text(entry).or(scalar_text(&entry["source"]));
    let references: [(_, _, Vec<String>); 5] = [
        ("volumes", "volumes", items(&service["volumes"]).iter().filter_map(volume).collect()),
        ("configs", "configs", items(&service["configs"]).iter().filter_map(file).collect()),
        ("secrets", "secrets", items(&service["secrets"]).iter().filter_map(file).collect()),
        ("build.secrets", "secrets", items(&service["build"]["secrets"]).iter().filter_map(file).collect()),
        ("models", "models", as_mapping(&service["models"]).keys().cloned().collect()),
    ];
    for (key, section, names) in references {
        if let Some(name) = names.iter().find(|name| model[section].get(name).is_none()) {
            let error = Error::input(format!("the top-level `{section}` has no `{name}`"));
            return Err((key, error.suggest(name, entries(&model[section]).map(|(name, _)| name))));
        }
    }
    Ok(())
}

fn check_service(service: &Value) -> Checked {
    let is_set = |value: &Value| scalar_text(value).is_some_and(|text| !text.is_empty());
    let (build, test) = (&service["build"], &service["healthcheck"]["test"][0]);
    let has_networks = entries(&service["networks"]).next().is_some();
    refuse_if(is_set(&service["network_mode"]) && has_networks, "network_mode", "this cannot go with `networks`")?;
    let has_two = is_set(&build["dockerfile"]) && is_set(&build["dockerfile_inline"]);
    refuse_if(has_two, "build.dockerfile", "this cannot go with `dockerfile_inline`")?;
    let platforms = items(&build["platforms"]);
    let is_unbuilt = is_set(&service["platform"]) && !platforms.is_empty() && !platforms.contains(&service["platform"]);
    refuse_if(is_unbuilt, "platform", "`build.platforms` lacks this")?;
    let is_unknown = !test.is_null() && !["CMD", "CMD-SHELL", "NONE"].iter().any(|word| test == word);
    refuse_if(is_unknown, "healthcheck.test", "a list must start with CMD, CMD-SHELL or NONE")?;

    let number = |value: &Value| scalar_text(value)?.parse::<f64>().ok();
    let limits = &service["deploy"]["resources"]["limits"];
    for (key, other) in [("cpus", "cpus"), ("pids_limit", "pids"), ("mem_limit", "memory")] {
        let own = amount(&service[key]).filter(|own| *own != 0.0 && limits.is_object());
        let differs = own.is_some_and(|own| Some(own) != amount(&limits[other]));
        refuse_if(differs, key, &format!("`deploy.resources.limits.{other}` must say the same"))?;
    }
    let (scale, replicas) = (number(&service["scale"]), number(&service["deploy"]["replicas"]));
    refuse_if(scale.zip(replicas).is_some_and(|(a, b)| a != b), "scale", "`deploy.replicas` must say the same")?;
    let count = scale.or(replicas).unwrap_or(1.0);
    let is_short = service["container_name"].as_str().is_some_and(|name| name.len() == 1);
    refuse_if(is_short, "container_name", "this needs at least two characters")?;
    refuse_if(count < 0.0, "", "the number of replicas cannot be negative")?;
    refuse_if(count > 1.0 && is_set(&service["container_name"]), "container_name", "replicas cannot share a name")?;

    let first_part = |text: &str| crate::base::tree::normalise(text.split(':').next()?);
    let target = |entry: &Value| match entry.as_str() {
        Some(short) => first_part(ShortVolume::parse(short).ok()?.target),
        None => first_part(entry["target"].as_str()?),
    };
    let mut targets: HashSet<String> = items(&service["volumes"]).iter().filter_map(target).collect();
    let mut in_memory = items(&service["tmpfs"]).iter().filter_map(|entry| first_part(entry.as_str()?));
    refuse_if(in_memory.any(|target| !targets.insert(target)), "tmpfs", "something else is mounted at the same place")
}

/// A number, or a size in bytes.
fn amount(value: &Value) -> Option<f64> {
    let text = scalar_text(value)?.to_lowercase();
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = unit.chars().next().and_then(|letter| "bkmgtp".find(letter)).unwrap_or(0);
    Some(digits.trim().parse::<f64>().ok()? * 1024_f64.powi(power as i32))
}
