//! Checks that a program will start in an image, by following the dynamic loader's steps.

use std::collections::{BTreeSet, VecDeque};

use super::elf::Elf;
use super::index::{Index, Node};
use crate::base::tree;

/// What a program lacks in the image: its loader, libraries, or symbol versions.
pub fn missing(image: &Index, program: &str, system_folders: &[String]) -> BTreeSet<String> {
    let mut missing = BTreeSet::new();
    let Some((program, Node::Elf(root))) = image.find(program) else { return missing };
    missing.extend(root.interpreter.clone().filter(|loader| image.find(loader).is_none()));

    let own_folders = |path: &str, elf: &Elf| elf.search_folders(tree::split(path).0).collect::<Vec<_>>();
    let inherited = own_folders(program, root);
    // Breadth first, like the loader, which takes a name that it has loaded from wherever it was.
    let mut loaded = std::collections::BTreeMap::new();
    let mut queue = VecDeque::from([(program, root)]);
    while let Some((path, elf)) = queue.pop_front() {
        let folders = own_folders(path, elf);
        for (library, versions) in &elf.needs {
            let found = *loaded.entry(library).or_insert_with(|| {
                let mut folders = folders.iter().chain(&inherited).chain(system_folders);
                let found = if library.contains('/') {
                    image.find(library)
                } else {
                    folders.find_map(|folder| image.find(&tree::join(folder, library)))
                };
                if let Some((path, Node::Elf(elf))) = found {
                    queue.push_back((path, elf));
                }
                found
            });
            match found {
                None => drop(missing.insert(library.clone())),
                // A library with no versions at all only makes the loader warn.
                Some((_, Node::Elf(provider))) if !provider.versions.is_empty() => {
                    let absent = versions.iter().filter(|version| !provider.versions.contains(version));
                    missing.extend(absent.map(|version| format!("{library} with {version}")));
                }
                Some(_) => {}
            }
        }
    }
    missing
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elf(needs: &[(&str, &[&str])], search_path: &[&str], versions: &[&str]) -> Node {
        let strings = |items: &[&str]| items.iter().map(ToString::to_string).collect::<Vec<_>>();
        Node::Elf(Elf {
            needs: needs.iter().map(|(name, versions)| (name.to_string(), strings(versions))).collect(),
            search_path: strings(search_path),
            versions: strings(versions),
            ..Elf::default()
        })
    }

    #[test]
    fn names_indirect_libraries_and_symbol_versions() {
        let nodes = [
            (
                "app/bin/a",
                elf(&[("libb.so", &[]), ("libc.so.6", &["GLIBC_2.17", "GLIBC_2.38"])], &["$ORIGIN/../lib"], &[]),
            ),
            ("app/lib/libb.so", Node::Link("libb.so.1".into())),
            ("app/lib/libb.so.1", elf(&[("libgone.so", &[])], &[], &[])),
            ("lib64/libc.so.6", elf(&[], &[], &["GLIBC_2.17"])),
            ("elsewhere/libgone.so", Node::Opaque),
        ];
        let image = Index(nodes.into_iter().map(|(path, node)| (path.to_owned(), node)).collect());
        let lacks = |folders: &[&str]| {
            Vec::from_iter(missing(&image, "app/bin/a", &folders.iter().map(ToString::to_string).collect::<Vec<_>>()))
        };
        assert_eq!(lacks(&["lib64"]), ["libc.so.6 with GLIBC_2.38", "libgone.so"]);
        assert_eq!(lacks(&["lib64", "elsewhere"]), ["libc.so.6 with GLIBC_2.38"]);
    }
}
