//! Rules on Test Composer commands, wherever they can be seen without an engine.

use std::collections::{BTreeMap, HashSet};

use super::Linter;
use super::rules::*;
use super::scripts::has_crlf_shebang;
use crate::base::error::{Result, closest};
use crate::base::files::MAX_TEXT_BYTES;
use crate::base::tree::{self, Content, Entry, Tree};
use crate::plan::{CHECK_COMMAND, Prefix, Service, TEST_FOLDER, WORKLOAD};

/// How the SDKs, the raw protocol and topo's own helper emit the event.
const SETUP_CALLS: [&str; 6] = [
    "antithesis_setup",
    "setup_complete(",
    "SetupComplete(",
    "setupComplete(",
    "setup_complete.sh",
    "setup-complete.sh",
];

/// The commands of one template, across every container that has it.
#[derive(Default)]
struct Template<'a> {
    holder: Option<&'a Service>,
    commands: BTreeMap<String, Prefix>,
    has_misnamed: bool,
}

impl<'a> Linter<'a> {
    /// Returns the files of each service's templates.
    pub(super) fn check_test_commands(&mut self) -> Result<Vec<(&'a Service, Tree)>> {
        let mut test_files = Vec::new();
        let mut templates: BTreeMap<String, Template> = BTreeMap::new();
        let mut seen = HashSet::new();
        for (service, tests) in self.plan.services.iter().zip(self.plan.test_files()?) {
            if service.faults
                && (service.name.contains(WORKLOAD) || (!tests.is_empty() && self.is_only_user_of_image(service)))
            {
                self.at_service(
                    WORKLOAD_FAULTS,
                    service,
                    &[],
                    format_args!("{} runs tests and gets faults", service.name),
                );
            }
            for (path, entry) in
                tests.iter().filter(|(path, _)| !path.split('/').any(|name| name.starts_with("helper_")))
            {
                if !path.ends_with(CHECK_COMMAND) && seen.insert((path.to_owned(), entry.size())) {
                    self.check_entry(service, path, entry, &mut templates)?;
                }
            }
            test_files.push((service, tests));
        }

        for (name, Template { holder, commands, has_misnamed }) in templates {
            let place = || (self.plan.source.file.clone(), None);
            let firsts: Vec<&str> = commands
                .iter()
                .filter(|(_, prefix)| **prefix == Prefix::First)
                .map(|(name, _)| name.as_str())
                .collect();
            let several =
                (firsts.len() > 1).then(|| (SEVERAL_FIRST, place(), format!("{name} has {}", firsts.join(" and "))));
            let is_idle = !has_misnamed && !commands.values().any(|prefix| prefix.runs_under_faults());
            let idle = is_idle.then(|| (NO_DRIVER, place(), format!("{name} has no driver and no anytime command")));
            for (rule, place, message) in several.into_iter().chain(idle) {
                self.in_file(rule, holder, place, name.clone(), message);
            }
        }
        Ok(test_files)
    }

    /// Servers that share an image with the tests are meant to get faults.
    fn is_only_user_of_image(&self, service: &Service) -> bool {
        self.plan.services.iter().all(|other| other.image != service.image || other.name == service.name)
    }

    fn check_entry(
        &mut self,
        service: &'a Service,
        path: &str,
        entry: &Entry,
        templates: &mut BTreeMap<String, Template<'a>>,
    ) -> Result<()> {
        let (folder, name) = tree::split(path);
        let origin = if let Entry::File { content, .. } = entry { self.origin(content) } else { None };
        let mut report = |rule, message: String| {
            self.in_file(
                rule,
                Some(service),
                (origin.clone().unwrap_or(format!("/{TEST_FOLDER}/{path}")), None),
                path.to_owned(),
                message,
            );
        };
        if let Entry::Folder(_) = entry {
            if folder.is_empty() {
                templates.entry(name.to_owned()).or_default().holder.get_or_insert(service);
            }
            return Ok(());
        }
        if folder.is_empty() || folder.contains('/') {
            if Prefix::of(name).is_some() {
                report(MISPLACED_COMMAND, format!("{path} is named like a command"));
            }
            return Ok(());
        }

        let template = templates.entry(folder.to_owned()).or_default();
        let Some(prefix) = Prefix::of(name) else {
            let intended = Prefix::ALL
                .into_iter()
                .map(|(_, text)| text)
                .find(|text| closest(&name.chars().take(text.len()).collect::<String>(), [*text]).is_some());
            template.has_misnamed |= intended.is_some();
            report(
                UNKNOWN_PREFIX,
                format!(
                    "{name} has no known prefix{}",
                    intended.map(|text| format!(" (did you mean {text}?)")).unwrap_or_default()
                ),
            );
            return Ok(());
        };
        template.commands.insert(name.to_owned(), prefix);
        if let Entry::File { content, executable } = entry {
            for (rule, problem) in command_problems(content, *executable)? {
                report(rule, format!("{name} {problem}"));
            }
        }
        Ok(())
    }
}

fn command_problems(content: &Content, executable: bool) -> Result<Vec<(&'static Rule, &'static str)>> {
    let head = content.head(MAX_TEXT_BYTES)?;
    let is_script = !head.starts_with(b"\x7fELF");
    let text = String::from_utf8_lossy(if is_script { &head } else { &[] });
    let is_code = |line: &&str| !["#", "//"].iter().any(|comment| line.trim_start().starts_with(comment));
    let emits = text
        .lines()
        .filter(is_code)
        .any(|line| SETUP_CALLS.iter().any(|call| line.contains(call)) && !line.contains("--check"));
    let problems = [
        (!executable, NOT_EXECUTABLE, "has no run bit"),
        (text.starts_with("\u{feff}#!"), NO_SHEBANG, "has a byte order mark before its shebang"),
        (is_script && !text.trim_start_matches('\u{feff}').starts_with("#!"), NO_SHEBANG, "has no shebang"),
        (has_crlf_shebang(&text), CRLF_SHEBANG, "has Windows line ends"),
        (emits, SETUP_IN_COMMAND, "emits setup_complete"),
    ];
    Ok(problems.into_iter().filter_map(|(applies, rule, problem)| applies.then_some((rule, problem))).collect())
}
