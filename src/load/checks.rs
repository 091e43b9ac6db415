//! Gives containers the checker, and commands that run it, so that Antithesis judges their histories and traces.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::definition;
use super::recorders::recording_templates;
use crate::base::catalog::Catalog;
use crate::base::error::{Context, Error, Result};
use crate::base::json::{as_mapping, items, set_entry};
use crate::base::tree::{self, Access, Entry, Tree};
use crate::base::variables;
use crate::check::places::{CHECKER, HISTORY_FOLDER, HISTORY_VARIABLE, LOG_FOLDER};
use crate::mongodb::tracing;
use crate::oci::elf::Elf;
use crate::plan::compose::{Mount, text};
use crate::plan::{ADDED_FOLDER, CHECK_COMMAND, Plan, Service, TEST_FOLDER, TestCommand};

/// What a workload has in `/scripts` to record a history with.
pub const RECORDER: [&str; 11] = [
    "assertions.py",
    "history.py",
    "topo_workload/__init__.py",
    "topo_workload/client.py",
    "topo_workload/collections.py",
    "topo_workload/connection.py",
    "topo_workload/phases.py",
    "topo_workload/process.py",
    "topo_workload/registers.py",
    "topo_workload/streams.py",
    "topo_workload/transactions.py",
];
pub const NO_CHECKER_HELP: &str = "run `rustup target add x86_64-unknown-linux-musl` and install topo again, or set \
                                   TOPO_CHECKER; to launch unchecked, set `histories: []`";
/// Empty if this host could not build it.
const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/checker"));
/// Anyone may write there. In a sticky folder, Linux would not let one user append to another's history.
const OPEN_TO_ALL: Access = Access { mode: 0o777, ..Access::ORDINARY };

/// `written` names the services that record histories, and stands at `place` in the source.
pub fn add(plan: &mut Plan, written: Option<&[String]>, place: &[&str], catalog: &Catalog) -> Result<()> {
    let is_called = |service: &Service, name: &String| service.name == *name || service.group() == name;
    if let Some(name) = written.into_iter().flatten().find(|name| !plan.services.iter().any(|it| is_called(it, name))) {
        let error = plan.source.error(place, format_args!("there is no service `{name}`"));
        return Err(error.suggest(name, plan.services.iter().map(|service| &service.name)));
    }
    // Files that cannot be read are refused by the lint and the build, and can still be planned.
    let Ok(all_tests) = plan.test_files() else { return Ok(()) };
    if plan.checks_trace {
        if all_tests.iter().all(Tree::is_empty) {
            let problem = "a test template's end checks the trace, and there is none";
            return Err(plan.source.error(&["mongodb", "trace"], problem));
        }
        tracing::raise_verbosity(plan);
    }
    let all_seen = recording_templates(&plan.files, &all_tests)?;
    // A template's commands may be spread over containers.
    let closing = all_tests.iter().flat_map(TestCommand::all_in).filter(|command| command.prefix.is_closing());
    let closed: BTreeSet<_> = closing.map(|command| command.template).collect();
    let (program, mut additions) = (checker_program()?, Additions::default());

    for (service, (tests, seen)) in all_tests.iter().zip(all_seen).enumerate() {
        let templates: BTreeSet<String> = TestCommand::all_in(tests).map(|command| command.template).collect();
        let is_named = written.into_iter().flatten().any(|name| is_called(&plan.services[service], name));
        let recording = match written {
            Some(_) if !is_named => BTreeSet::new(),
            Some(_) if seen.is_empty() => templates.clone(),
            _ => seen,
        };
        let (records, reads_logs) = (is_named || !recording.is_empty(), plan.checks_trace && !templates.is_empty());
        if records {
            share_histories(plan, service);
        }
        if records && plan.is_hand_written() && (is_named || !plan.tests.is_empty()) {
            for name in RECORDER {
                additions.put(plan, service, &format!("scripts/{name}"), Entry::script(catalog.template(name)?));
            }
        }
        if reads_logs {
            share_logs(plan, service);
        }
        plan.lacks_checker |= (records || reads_logs) && program.is_none();
        let Some(program) = program.clone().filter(|_| records || reads_logs) else { continue };
        additions.put(plan, service, &CHECKER[1..], program);
        for template in &templates {
            let mut add_command = |prefix: &str, flag: &str| {
                let path = format!("{TEST_FOLDER}/{template}/{prefix}{CHECK_COMMAND}");
                additions.put(plan, service, &path, Entry::script(format!("#!{CHECKER}{flag}\n")));
            };
            if recording.contains(template) {
                add_command("anytime", " --so-far");
            }
            // A closing command of ours would take endings away from the template's own final reads.
            let needs_closing = if recording.contains(template) { !closed.contains(template) } else { reads_logs };
            if needs_closing {
                add_command("eventually", "");
            }
        }
    }
    additions.add_layers(plan);
    Ok(())
}

pub fn checker_program() -> Result<Option<Entry>> {
    let path = match std::env::var_os("TOPO_CHECKER") {
        None => return Ok((!PROGRAM.is_empty()).then(|| Entry::script(PROGRAM))),
        Some(word) if word == "none" => return Ok(None),
        Some(path) => path,
    };
    let name = format!("TOPO_CHECKER: {}", path.display());
    let bytes = std::fs::read(&path).or_input(&name)?;
    if !Elf::read(path.as_ref()).is_some_and(|elf| elf.is_amd64 && elf.interpreter.is_none()) {
        return Err(Error::input(format!("{name} is not a static program for linux/amd64")));
    }
    Ok(Some(Entry::script(bytes)))
}

fn mount(plan: &mut Plan, service: usize, mount: String) {
    definition::extend(&mut plan.services[service].definition, "volumes", json!([variables::escape(&mount)]));
}

/// Every container appends to the same files, which keeps their events in the order of real time.
fn share_histories(plan: &mut Plan, service: usize) {
    let definition = &mut plan.services[service].definition;
    let chosen = as_mapping(&definition["environment"]).get(HISTORY_VARIABLE).and_then(text);
    if chosen.is_none() {
        set_entry(definition, "environment", HISTORY_VARIABLE, HISTORY_FOLDER);
    }
    let folder = chosen.unwrap_or(HISTORY_FOLDER.into());
    let mounts = items(&plan.services[service].definition["volumes"]);
    if !mounts.iter().any(|mount| tree::normalise(&Mount::parse(mount).target) == tree::normalise(&folder)) {
        plan.files.insert(format!("{ADDED_FOLDER}/histories"), Entry::Folder(OPEN_TO_ALL));
        mount(plan, service, format!("./{ADDED_FOLDER}/histories:{folder}"));
    }
}

fn share_logs(plan: &mut Plan, service: usize) {
    let members = plan.services.iter().filter(|other| tracing::is_member(other));
    let mounts: Vec<_> = members.map(|it| format!("./logs/{0}:{LOG_FOLDER}/{0}:ro", it.name)).collect();
    mounts.into_iter().for_each(|logs| mount(plan, service, logs));
}

/// For each image that topo builds, what it gains.
#[derive(Default)]
struct Additions(BTreeMap<usize, Tree>);

impl Additions {
    /// Makes the service's container have `entry` at `path`, unless it mounts a file of its own there.
    fn put(&mut self, plan: &mut Plan, service: usize, path: &str, entry: Entry) {
        let mounts = items(&plan.services[service].definition["volumes"]).iter().map(Mount::parse);
        let covers = |mount: Mount| match tree::overlap(&tree::normalise(&mount.target)?, path)? {
            (below, "") => Some((below.to_owned(), mount)),
            _ => None,
        };
        let cover = mounts.filter_map(covers).min_by_key(|(below, _)| below.len());
        // A hand-written setup's images may be built by someone else, as with --config-only.
        let image =
            plan.images.iter().position(|it| it.reference == plan.services[service].image && !plan.is_hand_written());
        match (cover.map(|(below, mount)| (mount.bundle_path(), below)), image) {
            (Some((_, below)), _) if below.is_empty() => {}
            (Some((Some(folder), below)), _) if plan.files.below(&folder).next().is_some() => {
                let inside = tree::join(&folder, &below);
                if plan.files.get(&inside).is_none() {
                    plan.files.insert(inside, entry);
                }
            }
            (None, Some(image)) => self.0.entry(image).or_default().insert(path, entry),
            _ => {
                let shipped = format!("{ADDED_FOLDER}/{}", tree::split(path).1);
                mount(plan, service, format!("./{shipped}:/{path}:ro"));
                plan.files.insert(shipped, entry);
            }
        }
    }

    /// The checker's is the first, since it changes least.
    fn add_layers(self, plan: &mut Plan) {
        for (image, mut files) in self.0 {
            let (layers, checker) = (&mut plan.images[image].additions, &CHECKER[1..]);
            layers.splice(0..0, files.remove(checker).map(|program| Tree::from_iter([(checker, program)])));
            let commands: Tree = files.into_iter().filter(|(_, entry)| *entry != Entry::FOLDER).collect();
            layers.extend((!commands.is_empty()).then_some(commands));
        }
    }
}
