use clap::CommandFactory;

use super::terminal::Terminal;
use super::{Cli, Outcome};
use crate::base::error::Result;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "topo", &mut script);
    terminal.write(&script);
    Ok(None)
}
