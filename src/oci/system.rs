//! Makes a pile of layers behave like a system: the usual files and links, and a check that the
//! user's programs start.

use super::index::{self, Index, Node};
use super::linkage;
use super::programs::LIBRARY_FOLDER;
use crate::base::error::{Error, Result};
use crate::base::tree::{self, Access, Entry, Tree};

pub const LOADER: &str = "lib64/ld-linux-x86-64.so.2";
pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Where glibc's loader looks unaided: Debian's build, and everyone else's.
const DEBIAN_LIBRARY_FOLDERS: [&str; 4] = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu", "usr/lib", "lib"];
const LIB64_FOLDERS: [&str; 2] = ["usr/lib64", "lib64"];
const MUSL_LIBRARY_FOLDERS: [&str; 3] = ["lib", "usr/local/lib", "usr/lib"];
/// Paths that shebangs and Docker itself assume, and the program that each stands for.
const WELL_KNOWN_PROGRAMS: [(&str, &str); 4] =
    [("bin/bash", "bash"), ("bin/sh", "bash"), ("usr/bin/env", "env"), ("usr/bin/python3", "python3")];

/// What packages assume is there, for an image that starts from scratch.
pub fn skeleton(is_debian: bool) -> Tree {
    let mut tree = Tree::from_iter([
        ("etc/passwd", Entry::text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")),
        ("etc/group", Entry::text("root:x:0:\nnobody:x:65534:\n")),
        ("etc/nsswitch.conf", Entry::text("passwd: files\ngroup: files\nhosts: files dns\n")),
        ("root", Entry::FOLDER),
        ("tmp", Entry::Folder(Access::SHARED)),
        ("var/tmp", Entry::Folder(Access::SHARED)),
    ]);
    for name in ["bin", "lib", "lib64", "sbin"].into_iter().filter(|_| is_debian) {
        tree.insert(name, Entry::Link(format!("usr/{name}")));
        tree.insert(format!("usr/{name}"), Entry::FOLDER);
    }
    tree
}

/// Puts the programs and libraries of the conda `prefixes`, and the user's libraries, where a
/// system would have them. What the image already has there stays.
pub fn links(image: &Index, prefixes: &[String]) -> Tree {
    let mut links = Tree::default();
    for (path, program) in WELL_KNOWN_PROGRAMS {
        let mut candidates = prefixes.iter().map(|prefix| format!("/{prefix}/bin/{program}"));
        if let (None, Some(target)) = (image.find(path), candidates.find(|path| image.find(path).is_some())) {
            links.insert(path, Entry::Link(target));
        }
    }
    if image.find(LOADER).is_none() {
        return links;
    }
    let searched = library_folders(image, LOADER);
    let of_environments = prefixes.iter().map(|prefix| format!("{prefix}/lib"));
    for folder in of_environments.chain(["usr/lib".into(), LIBRARY_FOLDER.into()]) {
        for path in image.0.keys().filter(|path| tree::split(path).0 == folder && index::is_library(path)) {
            let (_, name) = tree::split(path);
            if searched.iter().all(|folder| image.find(&tree::join(folder, name)).is_none()) {
                links.insert(tree::join(searched[0], name), Entry::Link(format!("/{path}")));
            }
        }
    }
    links
}

pub fn check_programs(image: &Index, programs: &[String], library_path: &str) -> Result<()> {
    let mut problems = Vec::new();
    for program in programs {
        let Some((_, Node::Elf(elf))) = image.find(program) else { continue };
        if !elf.is_amd64 {
            problems.push(format!("/{program} is not built for amd64"));
            continue;
        }
        let system = library_folders(image, elf.interpreter.as_deref().unwrap_or(LOADER));
        let folders: Vec<String> =
            library_path.split_terminator(':').chain(system.iter().copied()).map(str::to_owned).collect();
        let missing = Vec::from_iter(linkage::missing(image, program, &folders));
        if !missing.is_empty() {
            problems.push(format!("/{program} needs what the image lacks: {}", missing.join(", ")));
        }
    }
    if problems.is_empty() {
        return Ok(());
    }
    Err(Error::input(problems.join("\n")).help(
        "put the libraries beside the program or in ../lib (for --mongo-bin), or add them to the recipe \
         with `conda:` or `files:`; for a newer glibc, start the recipe `from:` the system it was built on",
    ))
}

fn library_folders(image: &Index, loader: &str) -> &'static [&'static str] {
    if loader.contains("musl") {
        &MUSL_LIBRARY_FOLDERS
    } else if DEBIAN_LIBRARY_FOLDERS[..2].iter().any(|folder| image.find(&tree::join(folder, "libc.so.6")).is_some()) {
        &DEBIAN_LIBRARY_FOLDERS
    } else {
        &LIB64_FOLDERS
    }
}
