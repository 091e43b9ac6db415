//! Antithesis learns of a Python program's assertions by scanning what its catalog folder links to.

use crate::base::error::Result;
use crate::base::files::MAX_TEXT_BYTES;
use crate::base::tree::{self, Entry, Tree};
use crate::oci::recipe::ImagePlan;
use crate::plan::{CATALOG_FOLDER, TEST_FOLDER};

/// Links each test template, and each entry of the recipe's `files`, that uses the Python SDK.
pub fn link_sources(image: &mut ImagePlan) -> Result<()> {
    // A recipe whose files cannot be read is refused when it is built, and can still be planned.
    let copies = image.recipe_files(|_| true).unwrap_or_default();
    let targets = image.recipe.files.keys().filter_map(|target| tree::normalise(target));
    let additions = image.additions.iter().map(|addition| (String::new(), addition));
    let mut links = Tree::default();
    for (target, files) in targets.zip(&copies).chain(additions) {
        for (path, entry) in files.iter().filter(|(path, _)| !path.starts_with(CATALOG_FOLDER)) {
            if uses_python_sdk(path, entry)? {
                let source = source_of(path, &target);
                links.insert(tree::join(CATALOG_FOLDER, &source.replace('/', "-")), Entry::Link(format!("/{source}")));
            }
        }
    }
    if !links.is_empty() {
        image.additions.push(links);
    }
    Ok(())
}

/// The template that holds `path`, or else what the recipe copied to `target`, or else the file alone.
fn source_of(path: &str, target: &str) -> String {
    let template = path.strip_prefix(TEST_FOLDER).and_then(|below| below.split('/').nth(1));
    match template {
        Some(template) => tree::join(TEST_FOLDER, template),
        None if target.is_empty() || CATALOG_FOLDER.starts_with(target) => path.to_owned(),
        None => target.to_owned(),
    }
}

fn uses_python_sdk(path: &str, entry: &Entry) -> Result<bool> {
    let Entry::File { content, .. } = entry else { return Ok(false) };
    if !path.ends_with(".py") {
        return Ok(false);
    }
    let text = content.head(MAX_TEXT_BYTES)?;
    let imports = ["from antithesis", "import antithesis"];
    Ok(imports.iter().any(|import| memchr::memmem::find(&text, import.as_bytes()).is_some()))
}
