//! Rules that apply only where a system's own launcher expects something.

use super::Linter;
use super::rules::*;
use crate::base::json::items;
use crate::base::tree;
use crate::plan::WORKLOAD;
use crate::plan::compose::{Mount, text};

impl Linter<'_> {
    pub(super) fn check_conventions(&mut self) {
        let Some(conventions) = &self.plan.conventions else { return };
        if !self.by_name.contains_key(WORKLOAD) {
            self.at_keys(ONE_WORKLOAD, &["services"], "no service is named workload");
        }
        for service in &self.plan.services {
            let command: Vec<String> = items(&service.definition["command"]).iter().filter_map(text).collect();
            if !command.join(" ").split_whitespace().take(2).any(|word| word.starts_with(conventions.scripts_folder)) {
                self.at_service(
                    SCRIPT_COMMAND,
                    service,
                    &["command"],
                    format_args!("{} runs no script in {}", service.name, conventions.scripts_folder),
                );
            }
        }
        for service in
            conventions.servers.iter().filter_map(|name| self.by_name.get(name.as_str()).copied()).collect::<Vec<_>>()
        {
            let mut mounts = items(&service.definition["volumes"]).iter().map(Mount::parse);
            if !mounts.any(|mount| {
                mount.host_path.is_some() && tree::normalise(&mount.target) == tree::normalise(conventions.log_folder)
            }) {
                self.at_service(
                    LOG_PATH,
                    service,
                    &["volumes"],
                    format_args!("{} mounts nothing on {}", service.name, conventions.log_folder),
                );
            }
        }
    }
}
