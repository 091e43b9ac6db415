//! Checks the names in a given schedule's faults against the plan, before any cluster starts.

use std::collections::BTreeSet;

use super::Script;
use crate::base::error::{Error, Result};
use crate::plan::Plan;
use crate::schedule::{Cue, Fault, MENTIONED, OTHERS, Step, TRIGGER};

pub fn check(script: &Script, plan: &Plan) -> Result<()> {
    let Script::Given(schedule, document) = script else { return Ok(()) };
    schedule.check_kinds(&plan.faults, *document)?;
    let mut ids = BTreeSet::new();
    for (position, step) in schedule.steps.iter().enumerate() {
        let Step::Inject(fault) = step else { continue };
        if let Some((key, error)) = problem(fault, &ids, plan) {
            let place = ["steps", &position.to_string(), "inject", key];
            return Err(document.iter().fold(error, |error, document| document.locate(&place, error)));
        }
        ids.extend(fault.id.as_deref());
    }
    Ok(())
}

/// With the key that has it. `ids` are those of the faults before.
fn problem(fault: &Fault, ids: &BTreeSet<&str>, plan: &Plan) -> Option<(&'static str, Error)> {
    let no_service = |name: &str| {
        Error::input(format!("there is no service `{name}`")).suggest(name, plan.services.iter().map(|it| &it.name))
    };
    let is_known = |name: &str| ids.contains(name) || plan.services_called(name).next().is_some();
    let (inside, outside) = (&fault.clients.inside, &fault.clients.outside);
    for (key, name) in inside.iter().map(|name| ("inside", name)).chain(outside.iter().map(|name| ("outside", name))) {
        match plan.service(name) {
            None => return Some((key, no_service(name))),
            Some(service) if service.faults => {
                return Some((key, Error::input(format!("{name} gets faults, so `target` decides its side"))));
            }
            Some(_) if key == "outside" && inside.contains(name) => {
                return Some((key, Error::input(format!("{name} is on both sides"))));
            }
            Some(_) => {}
        }
    }
    let Some(trigger) = &fault.when else {
        let word = fault.names().find(|name| [TRIGGER, OTHERS, MENTIONED].contains(name) && !is_known(name))?;
        return Some(("target", Error::input(format!("`{word}` needs a `when`"))));
    };
    match &trigger.cue {
        Cue::Role(_) | Cue::Assertion(_) if fault.is_aimed_at(MENTIONED) && !is_known(MENTIONED) => {
            Some(("target", Error::input(format!("`{MENTIONED}` needs a `log` to wait for"))))
        }
        Cue::Role(_) if plan.probes.roles.is_none() => {
            Some(("when", Error::input("the topology has no `probes.roles`")))
        }
        Cue::Role(role) if !plan.probes.role_names.contains(role) => {
            let error = Error::input(format!("`{role}` is not one of the topology's `probes.role_names`"));
            Some(("when", error.suggest(role, &plan.probes.role_names)))
        }
        _ => trigger.names().find(|name| !is_known(name)).map(|name| ("when", no_service(name))),
    }
}
