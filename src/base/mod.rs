//! What every other layer uses: errors, files, trees, YAML, HTTP and progress.

pub mod catalog;
pub mod duration;
pub mod environment;
pub mod error;
pub mod fence;
pub mod files;
pub mod http;
pub mod json;
pub mod progress;
pub mod project;
pub mod shell;
pub mod template;
pub mod tree;
pub mod variables;
pub mod verdict;
pub mod yaml;
