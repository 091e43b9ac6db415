use serde_json::json;

use super::Outcome;
use super::terminal::Terminal;
use crate::catalog::Shelf;
use crate::error::{Error, Result};
use crate::files::shown;
use crate::topology::{self, PlanOptions, Source, TOPOLOGY_FILE};
use crate::tree::{Entry, Tree};

#[derive(clap::Args)]
pub struct Args {
    /// The new topology's name
    name: String,
    /// The topology to copy; the default is the built-in one of that name, or else replica_set
    #[arg(long, value_name = "TOPOLOGY")]
    from: Option<String>,
    /// Also copy the built-in base images and test templates that it uses
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let safe_name = topology::image_name(&args.name);
    if safe_name != args.name {
        return Err(Error::input(format!(
            "`{}` cannot name an image, so it cannot name a topology",
            args.name.escape_debug()
        ))
        .help(format!("use lower-case letters and digits joined by `-` or `_`, such as `{safe_name}`")));
    }
    let target = catalog.local_path(Shelf::Topologies, &args.name);
    if target.symlink_metadata().is_ok() {
        return Err(Error::input(format!("{} already exists", shown(&target))));
    }
    let same_name = catalog.find(Shelf::Topologies, &args.name).map(|_| args.name.as_str());
    let source = Source::resolve(args.from.as_deref().or(same_name).unwrap_or("replica_set"), &catalog)?;
    let plan = topology::plan(&source, &PlanOptions::default(), &catalog)?;
    let opened = source.open(&catalog)?;

    let mut tree = Tree::from_iter([(TOPOLOGY_FILE, Entry::text(opened.document.text))]);
    for subfolder in ["scripts", "schedules"] {
        tree.graft(subfolder, opened.folder.tree(subfolder)?);
    }
    let mut copies = vec![(target, tree)];
    if args.all {
        let images = plan.images.iter().map(|image| (Shelf::BaseImages, &image.name));
        for (shelf, name) in images.chain(plan.tests.keys().map(|name| (Shelf::TestComposer, name))) {
            let (folder, path) = (catalog.require(shelf, name)?, catalog.local_path(shelf, name));
            if folder.is_built_in() {
                let is_new = |(file, _): &(String, Entry)| !path.join(file).exists();
                copies.push((path.clone(), folder.tree("")?.into_iter().filter(is_new).collect()));
            }
        }
    }
    copies.iter().try_for_each(|(path, tree)| tree.write(path))?;

    let created: Vec<String> = copies.iter().map(|(path, _)| shown(path)).collect();
    terminal.result(&json!({"name": args.name, "created": created}), || {
        format!("Created {}\nEdit it, then run `topo build {}`", created.join(", "), args.name)
    });
    Ok(None)
}
