pub mod history;
mod trace;

use std::path::Path;

use super::Outcome;
use super::terminal::Terminal;
use crate::base::error::{Context, Result};
use crate::base::template::Renderer;
use crate::base::tree::Entry;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check what clients saw against a model
    History(history::Args),
    /// Check a MongoDB replica set's logs against the RaftMongo specification
    Trace(trace::Args),
}

pub fn run(command: Command, terminal: &Terminal) -> Result<Outcome> {
    match command {
        Command::History(args) => history::run(args, terminal),
        Command::Trace(args) => trace::run(args, terminal),
    }
}

/// `sections` are HTML.
fn write_page(path: &Path, title: &str, sections: &str) -> Result<()> {
    let catalog = super::catalog()?;
    let template = catalog.template("page.html.tera")?;
    let page =
        Renderer::default().set("title", &title).set("sections", &sections).render("templates/page.html", &template)?;
    Entry::text(page).write(&std::path::absolute(path).or_input("--report")?)
}
