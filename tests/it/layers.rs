//! A module imports only from the rows below its own.

use std::collections::BTreeSet;

use crate::support::project_path;

/// The rows of the diagram in `docs/architecture.md`, from the top.
fn rows() -> Vec<Vec<String>> {
    let page = std::fs::read_to_string(project_path("docs/architecture.md")).unwrap();
    let diagram = page.split("```").nth(1).unwrap();
    let folders =
        |line: &str| line.split_whitespace().map_while(|word| word.strip_suffix('/')).map(str::to_owned).collect();
    diagram.lines().map(folders).filter(|row: &Vec<String>| !row.is_empty()).collect()
}

/// The top-level modules that `code` names.
fn imports(code: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for after in code.split("crate::").skip(1) {
        let paths = after.strip_prefix('{').map_or(after.split(',').next(), |group| group.split('}').next()).unwrap();
        names.extend(
            paths.split(',').filter_map(|path| path.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next()),
        );
    }
    names
}

#[test]
fn every_form_of_import_is_seen() {
    let code = "use crate::a::{X, y};\nuse crate::{b, c::Z};\nf(crate::d::g(), h);";
    assert_eq!(imports(code), BTreeSet::from(["a", "b", "c", "d"]));
}

#[test]
fn the_diagram_has_every_folder_and_imports_only_point_down() {
    let (rows, source) = (rows(), project_path("src"));
    let row_of = |module: &str| rows.iter().position(|row| row.iter().any(|name| name == module));
    for module in rows.concat() {
        assert!(source.join(&module).is_dir(), "the diagram has {module}, and src does not");
    }
    for entry in walkdir::WalkDir::new(&source).min_depth(1) {
        let path = entry.unwrap().into_path();
        let place = path.strip_prefix(&source).unwrap();
        let module = place.iter().next().unwrap().to_str().unwrap();
        if path.extension().is_none_or(|end| end != "rs") || ["lib.rs", "main.rs"].contains(&module) {
            continue;
        }
        let own = row_of(module).unwrap_or_else(|| panic!("the diagram lacks {module}"));
        let code = std::fs::read_to_string(&path).unwrap();
        for other in imports(&code).into_iter().filter(|other| *other != module) {
            assert!(row_of(other).is_none_or(|row| row > own), "{} imports {other}", place.display());
        }
        let depth = place.iter().count() - usize::from(place.ends_with("mod.rs"));
        let escape = format!("\nuse {}", "super::".repeat(depth));
        assert!(!code.contains(&escape), "{} leaves {module} through `super`", place.display());
    }
}
