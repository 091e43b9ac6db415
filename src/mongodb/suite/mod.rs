//! resmoke suites. resmoke calculates its hosts and never discovers them, so every name, port and
//! set name here must be exactly the one that it would choose.

mod arguments;
mod external;
mod fixture;
mod layout;
mod parameters;

pub use arguments::Arguments;
pub use external::{external_form, run_script};
pub use layout::cluster;
