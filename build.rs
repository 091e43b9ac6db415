//! The data folders are embedded, so a new or changed file there must rebuild the binary.

fn main() {
    for folder in ["base_images", "evergreen", "templates", "test_composer", "topologies"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
