use schemars::schema_for;

use super::Outcome;
use super::terminal::Terminal;
use crate::base::error::Result;
use crate::base::files;
use crate::build::settings::Settings;
use crate::load::file::TopologyFile;
use crate::oci::recipe::Recipe;
use crate::schedule::Schedule;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "topology")]
    format: Format,
}

#[derive(Clone, clap::ValueEnum)]
enum Format {
    /// topology.yml
    Topology,
    /// image.yml
    Image,
    /// topo.yml
    Settings,
    /// schedule.yml
    Schedule,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let schema = match args.format {
        Format::Topology => schema_for!(TopologyFile),
        Format::Image => schema_for!(Recipe),
        Format::Schedule => schema_for!(Schedule),
        Format::Settings => schema_for!(Settings),
    };
    terminal.write(files::pretty_json(&schema).as_bytes());
    Ok(None)
}
