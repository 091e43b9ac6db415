//! Recipes and file trees to layers and manifests, in a content-addressed store. No engine is used.

pub mod archive;
mod assemble;
pub mod base_image;
mod conda;
pub mod debian;
mod digest;
pub mod dockerfile;
pub mod elf;
mod gzip;
pub mod import;
mod index;
mod layer;
mod linkage;
pub mod lock;
pub mod manifest;
pub mod micromamba;
mod pip;
pub mod programs;
pub mod recipe;
pub mod reference;
pub mod registry;
mod stamp;
mod store;
mod strip;
mod system;

pub use assemble::{Assembler, LayerSink};
pub use digest::{Digest, Measured};
pub use layer::{Layer, write_tar};
pub use manifest::Image;
pub use reference::Reference;
pub use stamp::Stamp;
pub use store::Store;
