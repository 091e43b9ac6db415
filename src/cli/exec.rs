use std::io::{self, IsTerminal, Read};
use std::sync::Arc;

use futures_util::TryStreamExt;
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use super::terminal::Terminal;
use super::topology_args::ClusterArgs;
use crate::backend::Status;
use crate::backend::docker::engine::{Attached, Container, Engine, Exec};
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::build::Workspace;
use crate::run::standing::{Scope, Standing};

const SHELL: [&str; 3] = ["/bin/sh", "-c", "if command -v bash >/dev/null; then exec bash; else exec sh; fi"];

#[derive(clap::Args)]
pub struct Args {
    /// A service, or a role such as primary
    service: String,
    /// The program and its arguments; the default is a shell
    #[arg(trailing_var_arg = true)]
    program: Vec<String>,
    /// Which of the service's replicas
    #[arg(long, value_name = "N", default_value_t = 1)]
    index: usize,
    /// Set a variable; a bare NAME takes its value from this shell
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Run it as this user
    #[arg(long, short)]
    user: Option<String>,
    /// Run it in this folder
    #[arg(long, short, value_name = "DIR")]
    workdir: Option<String>,
    /// Give it no terminal, even if topo has one
    #[arg(long, short = 'T', alias = "no-TTY")]
    no_tty: bool,
    /// Accepted for Docker's sake, as is -t: input is always passed on
    #[arg(short = 'i', hide = true)]
    interactive: bool,
    #[arg(short = 't', hide = true)]
    tty: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// It exits with the program's own code.
pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    if terminal.json {
        return Err(Error::input("`topo exec` prints what the program does, so it has no --json"));
    }
    let (workspace, engine) = (super::workspace(terminal)?, Engine::connect().await?);
    let scope = Scope::of_any(args.cluster.named(), &workspace)?;
    let cluster = scope.newest(&engine, &workspace).await?.ok_or_else(|| scope.nothing_running())?;
    let container = choose(&cluster, &args, &workspace).await?;
    if engine.status(container).await? != Status::Running {
        let logs = format!("topo logs {} {}", cluster.argument(), container.service);
        return Err(Error::input(format!("{} is not running", container.service)).help(format!("see `{logs}`")));
    }

    let has_terminal = !args.no_tty && io::stdin().is_terminal() && io::stdout().is_terminal();
    let with_value = |pair: String| match pair.contains('=') {
        true => Some(pair),
        false => Some(format!("{pair}={}", std::env::var(&pair).ok()?)),
    };
    let exec = Exec {
        words: if args.program.is_empty() { SHELL.map(String::from).into() } else { args.program },
        variables: args.env.into_iter().filter_map(with_value).collect(),
        user: args.user,
        folder: args.workdir,
        has_input: true,
        has_terminal,
    };
    let Attached { id, input, mut output } = engine.start_exec(container, exec).await?;
    let raw_mode = has_terminal.then(RawMode::enter).transpose().or_environment("cannot take over the terminal")?;
    let show_all = async {
        while let Some((stream, chunk)) = output.try_next().await? {
            if !terminal.pass_on(stream, &chunk) {
                return Ok(None);
            }
        }
        engine.exit_code(&id).await
    };
    let serve = async {
        tokio::join!(pass_input(input), follow_size(&engine, &id, has_terminal));
        std::future::pending().await
    };
    let exit_code = tokio::select! {
        ended = show_all => ended?,
        never = serve => never,
    };
    drop(raw_mode);
    match exit_code {
        Some(code) => std::process::exit(code as i32),
        None => Ok(Some(ErrorKind::Inconclusive)),
    }
}

async fn choose<'a>(cluster: &'a Standing, args: &Args, workspace: &Workspace) -> Result<&'a Container> {
    let by_name = cluster.container(&args.service, args.index);
    let plan = by_name.is_err().then(|| workspace.current_plan(&cluster.name, &[]).ok()).flatten();
    let Some(plan) = plan.filter(|plan| plan.probes.role_names.contains(&args.service)) else { return by_name };
    let roles = cluster.roles(&plan).await;
    let mut holders =
        cluster.containers.iter().filter(|container| roles.get(&container.service) == Some(&args.service));
    let nobody = || Error::input(format!("no service is {} now", args.service)).help("`topo ps` shows the roles");
    holders.nth(args.index.saturating_sub(1)).ok_or_else(nobody)
}

/// A read of stdin cannot be cancelled, so it has a thread that nobody waits for.
async fn pass_input(mut program: impl AsyncWrite + Unpin) {
    let (sender, mut chunks) = tokio::sync::mpsc::channel(4);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = io::stdin().read(&mut buffer)
            && sender.blocking_send(buffer[..count].to_vec()).is_ok()
        {}
    });
    while let Some(chunk) = chunks.recv().await
        && program.write_all(&chunk).await.is_ok()
    {}
    let _ = program.shutdown().await;
}

async fn follow_size(engine: &Engine, exec_id: &str, has_terminal: bool) {
    let Some(Ok(mut changes)) = has_terminal.then(|| signal(SignalKind::window_change())) else { return };
    while let Ok(size) = termios::tcgetwinsize(io::stdout()) {
        // The program may have ended already.
        let _ = engine.resize_terminal(exec_id, size.ws_row, size.ws_col).await;
        changes.recv().await;
    }
}

/// While this lasts, every key goes to the program.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
