//! Checks what a source says under `faults`.

use crate::base::error::{Error, Result};
use crate::plan::Plan;
use crate::plan::faults::CustomFault;
use crate::schedule::{FaultKind, Target};

const ZONE_WORDS: [&str; 4] = ["bit_flip", "copy_chunk", "restore", "helix"];

/// `place` is where `faults` stands in the source.
pub fn check(plan: &Plan, place: &[&str]) -> Result<()> {
    let locate = |keys: &[&str], error| plan.source.locate(&[place, keys].concat(), error);
    for (name, custom) in &plan.faults.custom {
        if let Some((key, error)) = problem(name, custom, plan) {
            return Err(locate(&[&["custom", name], key.as_slice()].concat(), error));
        }
    }
    for (name, zone) in &plan.faults.zones {
        if let Some(word) = zone.avoid.iter().find(|word| !ZONE_WORDS.contains(&word.as_str())) {
            let error = Error::input(format!("a zone cannot avoid `{word}`")).suggest(word, ZONE_WORDS);
            return Err(locate(&["zones", name, "avoid"], error));
        }
    }
    FaultKind::parse_list(&plan.faults.avoid, &plan.faults).map(drop).map_err(|error| locate(&["avoid"], error))
}

/// With the key that has it, unless that is the name.
fn problem(name: &str, custom: &CustomFault, plan: &Plan) -> Option<(Option<&'static str>, Error)> {
    let services = || plan.services.iter().map(|service| &service.name);
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let is_target = |word: &String| {
        !matches!(Target::from(word.clone()), Target::Named(_))
            || plan.probes.role_names.contains(word)
            || plan.service(word).is_some_and(|service| service.faults)
    };
    let no_program = || Error::input("expected a program and its arguments");
    if !name.starts_with(|first: char| first.is_ascii_lowercase()) || !name.chars().all(is_plain) {
        Some((None, Error::input("a fault's name is a small letter, and then small letters, digits and `_`")))
    } else if FaultKind::is_reserved(name) {
        Some((None, Error::input(format!("`{name}` already names a built-in fault or family"))))
    } else if custom.inject.is_empty() {
        Some((Some("inject"), no_program()))
    } else if custom.heal.as_ref().is_some_and(Vec::is_empty) {
        Some((Some("heal"), no_program()))
    } else if let Some(service) = custom.service.as_ref().filter(|service| plan.service(service).is_none()) {
        Some((Some("service"), Error::input(format!("there is no service `{service}`")).suggest(service, services())))
    } else {
        let word = custom.target.as_ref().filter(|word| !is_target(word))?;
        let error =
            Error::input(format!("`{word}` is neither a service that gets faults nor one of `probes.role_names`"));
        Some((Some("target"), error.suggest(word, services().chain(&plan.probes.role_names))))
    }
}
