use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Outcome;
use super::terminal::Terminal;
use crate::base::catalog::{Catalog, DataFolder, Folder};
use crate::base::error::{Error, Result};
use crate::base::files::shown;
use crate::base::tree::{Content, Entry, Tree};
use crate::compose::{ENV_FILE, FILE_VARIABLES};
use crate::load::{self, Source, TOPOLOGY_FILE};
use crate::oci::lock::LOCK_FILE;
use crate::plan::{PlanOptions, compose};

/// The built-in topology that is only there to be copied, whole and under the new name.
const STARTER: &str = "starter";

#[derive(clap::Args)]
pub struct Args {
    /// The new topology's name
    name: String,
    /// The topology or compose file to copy; `starter` suits a system that topo does not know. The default is the built-in one of that name, or else replica_set
    #[arg(long, value_name = "TOPOLOGY")]
    from: Option<String>,
    /// Also copy the built-in base images and test templates that it uses
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let safe_name = load::image_name(&args.name);
    if safe_name != args.name {
        return Err(Error::input(format!(
            "`{}` cannot name an image, so it cannot name a topology",
            args.name.escape_debug()
        ))
        .help(format!("use lower-case letters and digits joined by `-` or `_`, such as `{safe_name}`")));
    }
    let target = catalog.local_path(DataFolder::Topologies, &args.name);
    if target.symlink_metadata().is_ok() {
        return Err(Error::input(format!("{} already exists", shown(&target))));
    }
    let same_name = catalog.find(DataFolder::Topologies, &args.name).map(|_| args.name.as_str());
    let source = Source::resolve(args.from.as_deref().or(same_name).unwrap_or("replica_set"), &catalog)?;
    let plan = load::plan(&source, &PlanOptions::default(), &catalog)?;
    let source_folder = source.locate(&catalog)?.folder();

    if source_folder.system() == Some(STARTER) {
        let created = copy_starter(&source_folder, &args.name, &catalog)?;
        let next = [
            (format!("topo up {}", args.name), "start it"),
            (format!("topo run {}/parallel_driver_read_write.py", args.name), "run a command, after each edit"),
            (format!("topo test {}", args.name), "run it under faults"),
        ];
        terminal.result(&json!({"name": args.name, "created": created}), || format!("Created {}", created.join(", ")));
        terminal.advise(&next);
        return Ok(None);
    }

    let mut tree = Tree::default();
    if let Folder::Disk(folder) = &source_folder {
        let own =
            plan.host_paths().into_iter().filter_map(|path| compose::bundle_path(&path.written)).collect::<Vec<_>>();
        let is_own = |path: &str| {
            (plan.is_hand_written() || folder.join(path).exists())
                && own.iter().any(|own| Path::new(path).starts_with(own))
        };
        tree = plan.files.clone().into_iter().filter(|(path, _)| is_own(path)).collect();
    }
    match (&plan.setup, &source_folder) {
        (Some(setup), _) => {
            // The copy is one file.
            let kept = setup.assignments.iter().filter(|one| !FILE_VARIABLES.contains(&one.name.as_str()));
            let text: String = kept.map(|one| format!("{}={}\n", one.name, one.written)).collect();
            if !text.is_empty() {
                tree.insert(ENV_FILE, Entry::text(text));
            }
            tree.insert("docker-compose.yml", Entry::text(load::relocated_text(&plan, &setup.folder, &target)));
        }
        (None, folder) => {
            tree.insert(TOPOLOGY_FILE, Entry::text(plan.source.text.clone()));
            if let Some(model) = &plan.model {
                tree.insert(crate::plan::MODEL_FILE, Entry::text(model.text.clone()));
            }
            ["scripts", "schedules", "traces"]
                .into_iter()
                .try_for_each(|name| folder.tree(name).map(|files| tree.graft(name, files)))?;
        }
    }

    let mut copies = vec![(target, tree)];
    let images = plan.images.iter().filter(|image| image.folder != source_folder);
    let mut used: Vec<_> = images.map(|image| (DataFolder::BaseImages, &image.name, image.folder.clone())).collect();
    for name in plan.tests.keys() {
        used.push((
            DataFolder::TestComposer,
            name,
            catalog.beside(&source_folder).require(DataFolder::TestComposer, name)?,
        ));
    }
    for (data_folder, name, folder) in used {
        // A recipe that lay beside the compose file would otherwise be left behind.
        let path = catalog.local_path(data_folder, name);
        let is_wanted = if folder.is_built_in() { args.all } else { folder != Folder::Disk(path.clone()) };
        if is_wanted {
            let is_new = |(file, _): &(String, Entry)| !path.join(file).exists();
            copies.push((path.clone(), folder.tree("")?.into_iter().filter(is_new).collect()));
        }
    }
    copies.iter().try_for_each(|(path, tree)| tree.write(path))?;

    let created: Vec<String> = copies.iter().map(|(path, _)| shown(path)).collect();
    terminal.result(&json!({"name": args.name, "created": created}), || {
        format!("Created {}\nEdit it, then run `topo build {}`", created.join(", "), args.name)
    });
    Ok(None)
}

/// Returns the folders that it made.
fn copy_starter(starter: &Folder, name: &str, catalog: &Catalog) -> Result<Vec<String>> {
    let mut folders: BTreeMap<PathBuf, Tree> = BTreeMap::new();
    // The first build writes the locks, from the built-in ones.
    for (path, entry) in starter.tree("")?.into_iter().filter(|(path, _)| !path.ends_with(LOCK_FILE)) {
        let Entry::File { executable, .. } = entry else { continue };
        let content = Content::Memory(starter.text(&path)?.replace(STARTER, name).into());
        let path = path.replace(STARTER, name);
        let (folder, file) = match path.splitn(3, '/').collect::<Vec<_>>()[..] {
            [kind @ ("base_images" | "test_composer"), entry, file] => (catalog.root().join(kind).join(entry), file),
            _ => (catalog.local_path(DataFolder::Topologies, name), path.as_str()),
        };
        folders.entry(folder).or_default().insert(file, Entry::File { content, executable });
    }
    if let Some(taken) = folders.keys().find(|folder| folder.symlink_metadata().is_ok()) {
        return Err(Error::input(format!("{} already exists", shown(taken))).help("choose another name"));
    }
    folders.iter().map(|(folder, files)| files.write(folder).map(|()| shown(folder))).collect()
}
