//! Decides which of the user's files go into the bundle: those that the compose file refers to,
//! those that were asked for, and nothing else.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::base::catalog::Folder;
use crate::base::error::{Error, Result};
use crate::base::fence::Fence;
use crate::base::files::{self, shown};
use crate::base::json::as_mapping;
use crate::base::tree::{self, Entry, Links, Tree};
use crate::compose::EnvFiles;
use crate::oci::recipe::read_copy;
use crate::plan::compose::{self, HostPathKind};
use crate::plan::{OWN_FILES, Plan, PlanOptions};

/// These keep an empty folder in git, and would make it look as if it had content.
const PLACEHOLDERS: [&str; 3] = [".gitkeep", ".gitignore", ".keep"];

/// A path that is missing or leads outside is skipped here, and reported by the lint.
pub fn ship_host_paths(plan: &mut Plan, folder: &Path) -> Result<()> {
    let fence = Folder::Disk(folder.to_owned()).fence();
    let mut wanted = plan.host_paths();
    // A folder goes before what is inside it, so that it is never taken for already shipped.
    wanted.sort_by_cached_key(|host_path| compose::bundle_path(&host_path.written));
    let mut shipped = Tree::default();
    for host_path in wanted {
        let Some(path) = compose::bundle_path(&host_path.written) else { continue };
        let relocated = plan.setup.as_ref().and_then(|setup| setup.relocated.get(&path));
        let source = relocated.map_or_else(|| folder.join(&path), |moved| moved.source.clone());
        let is_link_out = match relocated {
            Some(moved) => Fence::around([&moved.root]).check(&source).is_err(),
            None => fence.check(&source).is_err(),
        };
        if plan.files.get(&path).is_some() || is_link_out {
            continue;
        }
        if !source.exists() {
            if host_path.is_made_if_absent() && shipped.link_on(&path).is_none() && !source.is_symlink() {
                shipped.insert(&path, Entry::FOLDER);
            }
            continue;
        }
        // The engine follows a link on the way to a mount on its host, so the bundle gets what the link leads to.
        while let Some(link) = shipped.link_on(&path).filter(|link| fence.check(&folder.join(link)).is_ok()) {
            shipped.remove(link);
            shipped.graft("", read_without_litter(&folder.join(link), link)?);
        }
        if shipped.get(&path).is_some() || shipped.link_on(&path).is_some() {
            continue;
        }
        let read = match host_path.kind {
            HostPathKind::EnvFile { .. } if source.is_file() || source.is_dir() => {
                files::read_text(&source).map(|text| Tree::from_iter([(&path, Entry::text(text))]))
            }
            _ => read_without_litter(&source, &path),
        };
        shipped.graft("", read.map_err(|error| plan.source.locate(&host_path.place, error))?);
    }
    // topo writes its own, and a mount of the whole folder would bring the user's.
    OWN_FILES.into_iter().for_each(|name| drop(shipped.remove(name)));
    shipped.graft("", std::mem::take(&mut plan.files));
    plan.files = shipped;
    Ok(())
}

/// Compose refuses a service's env file that is malformed, or that demands a variable which nothing sets.
pub fn check_env_files(plan: &Plan) -> Result<()> {
    let Some(setup) = &plan.setup else { return Ok(()) };
    let host_paths = plan.host_paths();
    for paths in host_paths.chunk_by(|a, b| a.service == b.service) {
        let mut env_files = None;
        for host_path in paths.iter().filter(|path| matches!(path.kind, HostPathKind::EnvFile { is_raw: false, .. })) {
            let Some(path) = compose::bundle_path(&host_path.written) else { continue };
            let Some(Entry::File { content, .. }) = plan.files.get(&path) else { continue };
            let env_files = env_files.get_or_insert_with(|| {
                let mut variables = setup.variables.clone();
                let service = host_path.service.as_ref().and_then(|name| plan.service(name));
                for (name, value) in service.into_iter().flat_map(|it| as_mapping(&it.definition["environment"])) {
                    compose::text(&value).into_iter().for_each(|value| variables.set(&name, &value));
                }
                EnvFiles::below(variables)
            });
            env_files.read(&shown(&setup.source_of(&path)), &String::from_utf8_lossy(&content.head(u64::MAX)?))?;
        }
        for assignment in env_files.iter().flat_map(|env_files| &env_files.assignments) {
            if let Some(name) = assignment.demanded.first() {
                return Err(assignment
                    .origin
                    .locate(&[&assignment.name], Error::input(format!("nothing sets ${{{name}}}"))));
            }
        }
    }
    Ok(())
}

/// `written` maps paths in the config image to paths beside the topology, and stands at `place` in it.
pub fn ship_extra_files(
    plan: &mut Plan,
    written: &IndexMap<String, PathBuf>,
    place: &[&str],
    folder: &Path,
    options: &PlanOptions,
) -> Result<()> {
    let fence = Folder::Disk(folder.to_owned()).fence();
    for (target, source) in written {
        let place = [place, &[target]].concat();
        let source = folder.join(source);
        let added = fence.check(&source).and_then(|()| add_file(&mut plan.files, target, &source));
        added.map_err(|error| plan.source.locate(&place, error))?;
    }
    for pair in &options.add_file {
        let (target, source) = pair.split_once('=').ok_or_else(|| Error::input("--add-file takes TARGET=SOURCE"))?;
        add_file(&mut plan.files, target, Path::new(source)).map_err(|error| error.within("--add-file"))?;
    }
    for path in &options.debug_symbols {
        let name =
            if path.is_dir() { Default::default() } else { path.file_name().unwrap_or_default().to_string_lossy() };
        plan.files.graft("debug", Tree::read(path, &name, Links::Follow)?);
    }
    Ok(())
}

fn add_file(files: &mut Tree, target: &str, source: &Path) -> Result<()> {
    let added = read_without_litter(source, target)?;
    let clashes = |(path, entry): &(&str, &Entry)| {
        OWN_FILES.contains(path)
            || files.get(path).is_some_and(|other| other != *entry || !matches!(other, Entry::Folder(_)))
    };
    if let Some((path, _)) = added.iter().find(clashes) {
        return Err(Error::input(format!("the bundle already has {path}")));
    }
    files.graft("", added);
    Ok(())
}

fn read_without_litter(source: &Path, target: &str) -> Result<Tree> {
    let is_litter = |path: &str| PLACEHOLDERS.contains(&tree::split(path).1);
    Ok(read_copy(source, target)?.into_iter().filter(|(path, _)| path == target || !is_litter(path)).collect())
}
