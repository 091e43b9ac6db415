//! The command line: one file for each command, and the only code that prints.

mod advice;
mod build;
mod check;
mod ci;
mod clean;
mod completions;
mod doctor;
mod down;
mod examples;
mod exec;
mod history;
mod hunt;
mod init;
mod lint;
mod list;
mod logs;
mod matrix;
mod plan;
mod ps;
mod push;
mod replay;
mod report;
mod run;
mod runs;
mod schedule;
mod schema;
mod smoke;
mod terminal;
mod test;
mod topology_args;
mod up;

use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use terminal::Terminal;

use crate::base::catalog::Catalog;
use crate::base::environment::cache_folder;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::verdict::Verdict;
use crate::build::Workspace;
use crate::build::settings::Settings;
use crate::oci::Store;

const EXIT_CODES: &str = "\
Exit codes:
  0  done, or valid
  1  the thing under test failed
  2  bad usage or input, or something that this host can never do
  3  inconclusive, or the result could not be written
  4  the engine, network, registry or API failed; nothing was launched, so a retry is safe";

/// Take a distributed system from a short description to a tested Antithesis run.
#[derive(Parser)]
#[command(name = "topo", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON document
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Print no progress; warnings and errors still appear
    #[arg(long, short, global = true, help_heading = "Output")]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show the topologies, base images and test templates that are available
    List,
    /// Start an editable topology in topologies/NAME
    Init(init::Args),
    /// Show a topology's services, their addresses and who gets faults
    Plan(plan::Args),
    /// Find what would break or waste an Antithesis run
    Lint(lint::Args),
    /// Write the compose bundle, build the images, and load them if Docker answers
    Build(build::Args),
    /// Start a bundle and wait until it is ready
    Up(up::Args),
    /// Show the running topology's services, with their roles and addresses
    Ps(ps::Args),
    /// Run a program, or a shell, in a service of the running topology
    Exec(exec::Args),
    /// Run one test command, as its file is now, on the running topology, and judge it
    Run(run::Args),
    /// Stop and remove a bundle's containers, and the clusters that its runs kept
    Down(down::Args),
    /// Read the logs of a bundle's services
    Logs(logs::Args),
    /// Start in isolation, run every test command once without faults, and remove
    Smoke(smoke::Args),
    /// Rehearse an Antithesis run: Test Composer under faults, in isolation
    Test(Box<test::Args>),
    /// Search for failures, and shrink each to the smallest schedule that shows it
    Hunt(Box<hunt::Args>),
    /// Run a schedule or a model checker's trace, or shrink a failing schedule
    Replay(replay::Args),
    /// Show a run's results again, and rewrite its HTML and JUnit reports
    Report(report::Args),
    /// Check a history against a model, or a replica set's logs against RaftMongo
    #[command(subcommand)]
    Check(check::Command),
    /// Ask a history where an id came from, who read it, or the model's state at a step
    History(history::Args),
    /// Upload builds to a registry, and launch them on Antithesis if asked
    Push(Box<push::Args>),
    /// Follow Antithesis runs
    Runs(runs::Args),
    /// Write the Evergreen script, function and task template into evergreen/
    Ci,
    /// Check that the prerequisites are in place
    Doctor,
    /// Free the cache, and remove what killed runs left in Docker
    Clean(clean::Args),
    /// Print a JSON Schema, for editors
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// How a command ended, once it has printed its result. `None` is success.
type Outcome = Option<ErrorKind>;

fn outcome_of(verdict: Verdict) -> Outcome {
    match verdict {
        Verdict::Valid => None,
        Verdict::Invalid => Some(ErrorKind::Failed),
        Verdict::Unknown => Some(ErrorKind::Inconclusive),
    }
}

pub fn main() -> ExitCode {
    let parsed = examples::add_to(Cli::command(), "").try_get_matches().and_then(|matches| {
        Ok((Cli::from_arg_matches(&matches)?, matches.subcommand_name().unwrap_or_default().to_owned()))
    });
    let (cli, command_name) = match parsed {
        Ok(parsed) => parsed,
        Err(misuse) if misuse.use_stderr() => misuse.exit(),
        Err(help) => {
            let terminal = Terminal::new(false, false);
            if let Err(error) = help.print() {
                terminal.note_write_failure(error);
            }
            return exit_code(None, &terminal);
        }
    };
    let terminal = Arc::new(Terminal::new(cli.json, cli.quiet));
    let runtime = tokio::runtime::Runtime::new().or_environment("cannot start");
    let outcome = runtime.and_then(|runtime| runtime.block_on(run(cli.command, &terminal))).unwrap_or_else(|error| {
        let error = advice::completed(error, &command_name);
        terminal.error(&error);
        Some(error.kind)
    });
    exit_code(outcome, &terminal)
}

/// A lost result is inconclusive. It must not invite a retry, since the command may have launched a run.
fn exit_code(mut outcome: Outcome, terminal: &Terminal) -> ExitCode {
    if let Some(failure) = terminal.write_failure() {
        if failure.kind() != std::io::ErrorKind::BrokenPipe {
            terminal.error(&Error::inconclusive(format!("cannot write the result to stdout: {failure}")));
        }
        outcome.get_or_insert(ErrorKind::Inconclusive);
    }
    outcome.map_or(ExitCode::SUCCESS, |kind| ExitCode::from(kind.exit_code()))
}

async fn run(command: Command, terminal: &Arc<Terminal>) -> Result<Outcome> {
    match command {
        Command::List => list::run(terminal),
        Command::Init(args) => init::run(args, terminal),
        Command::Plan(args) => plan::run(args, terminal),
        Command::Lint(args) => lint::run(args, terminal),
        Command::Build(args) => build::run(args, terminal).await,
        Command::Up(args) => up::run(args, terminal).await,
        Command::Ps(args) => ps::run(args, terminal).await,
        Command::Exec(args) => exec::run(args, terminal).await,
        Command::Run(args) => run::run(args, terminal).await,
        Command::Down(args) => down::run(args, terminal).await,
        Command::Logs(args) => logs::run(args, terminal).await,
        Command::Smoke(args) => smoke::run(args, terminal).await,
        Command::Test(args) => test::run(*args, terminal).await,
        Command::Hunt(args) => hunt::run(*args, terminal).await,
        Command::Replay(args) => replay::run(args, terminal).await,
        Command::Report(args) => report::run(args, terminal),
        Command::Check(command) => check::run(command, terminal),
        Command::History(args) => history::run(args, terminal),
        Command::Push(args) => push::run(*args, terminal).await,
        Command::Runs(args) => runs::run(args, terminal).await,
        Command::Ci => ci::run(terminal),
        Command::Doctor => doctor::run(terminal).await,
        Command::Clean(args) => clean::run(args, terminal).await,
        Command::Schema(args) => schema::run(args, terminal),
        Command::Completions(args) => completions::run(args, terminal),
    }
}

fn catalog() -> Result<Catalog> {
    std::env::current_dir().or_environment("cannot find the working folder").map(Catalog::around)
}

fn workspace(terminal: &Arc<Terminal>) -> Result<Workspace> {
    let catalog = catalog()?;
    let settings = Settings::load(&catalog)?;
    let store = Arc::new(Store::open(&cache_folder()?)?);
    Ok(Workspace { catalog, settings, store, progress: terminal.clone(), new_layers: None, early_loads: None })
}
