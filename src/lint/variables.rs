//! Rules on variables, which on Antithesis come from no shell.

use super::Linter;
use super::rules::*;
use crate::base::json::as_mapping;
use crate::base::yaml::dotted;
use crate::compose::{HOST_VARIABLES, PROJECT_VARIABLE, Unresolved};

impl Linter<'_> {
    pub(super) fn check_variables(&mut self) {
        let Some(setup) = &self.plan.setup else { return };
        let unused = self.plan.unused_variables();
        let used = setup.assignments.iter().filter(|one| !unused.iter().any(|other| other.origin == one.origin));
        let in_env_file: Vec<_> = used.flat_map(|one| Unresolved::in_assignment(one, &one.unset)).collect();
        for Unresolved { name, origin, path } in setup.unresolved.iter().chain(&in_env_file) {
            let service =
                path.get(1).filter(|_| path[0] == "services").and_then(|name| self.by_name.get(name.as_str()));
            let message = format_args!("nothing sets ${{{name}}}");
            self.at_origin(UNRESOLVED_VARIABLE, service.copied(), origin, dotted(path), message);
        }

        for service in &self.plan.services {
            let definition = &service.definition;
            for (key, list) in [("environment", &definition["environment"]), ("build", &definition["build"]["args"])] {
                for (name, _) in as_mapping(list).into_iter().filter(|(_, value)| value.is_null()) {
                    if setup.variables.get(&name).is_none() {
                        self.at_service(SHELL_VARIABLE, service, &[key], format_args!("{name} has no value"));
                    }
                }
            }
        }
        for assignment in unused {
            let name = &assignment.name;
            self.at_origin(UNUSED_ENV, None, &assignment.origin, name.clone(), format_args!("nothing uses {name}"));
        }
        let is_hidden = |name: &String| name != PROJECT_VARIABLE && HOST_VARIABLES.iter().any(|(set, _)| set == name);
        for assignment in setup.assignments.iter().filter(|one| is_hidden(&one.name)) {
            let name = &assignment.name;
            if setup.variables_read.contains(name) {
                let message = format_args!("Antithesis sets {name} itself");
                self.at_origin(HIDDEN_ENV, None, &assignment.origin, name.clone(), message);
            }
        }
    }
}
