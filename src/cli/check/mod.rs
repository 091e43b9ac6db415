pub mod history;

use super::Outcome;
use super::terminal::Terminal;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check what clients saw against a model
    History(history::Args),
}

pub fn run(command: Command, terminal: &Terminal) -> Result<Outcome> {
    match command {
        Command::History(args) => history::run(args, terminal),
    }
}
