use std::sync::Arc;

use serde_json::json;

use super::Outcome;
use super::terminal::{Terminal, printable, table};
use super::topology_args::NameArgs;
use crate::backend::docker::engine::Engine;
use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::run::standing::{NodeState, Scope};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    name: NameArgs,
    /// Accepted for Compose's sake: a service that has exited is always shown
    #[arg(long, short, hide = true)]
    all: bool,
}

pub async fn run(args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    let workspace = super::workspace(terminal)?;
    let scope = Scope::of_any(args.name.named(), &workspace)?;
    let Some(cluster) = scope.newest(&Engine::connect().await?, &workspace).await? else {
        terminal.note(&scope.nothing_running().to_string());
        terminal.result(&json!({"services": []}), || describe(&[]));
        return Ok(None);
    };
    let plan = workspace.current_plan(&cluster.name, &[]);
    if let Err(error) = &plan {
        terminal.warn(&format!("the roles are not known: {}", error.message));
    }
    let nodes = cluster.nodes(plan.as_ref().ok(), &**terminal).await?;
    let result =
        json!({"name": cluster.name, "cluster": cluster.argument(), "kept": cluster.is_kept, "services": nodes});
    terminal.result(&result, || describe(&nodes));
    Ok(None)
}

fn describe(nodes: &[NodeState]) -> String {
    let row = |node: &NodeState| {
        let state = node.exit_code.map_or(node.state.to_owned(), |code| format!("{} ({code})", node.state));
        let role = printable(node.role.as_deref().unwrap_or_default());
        let cells = [node.service.clone(), state, role, node.addresses.join(","), node.container.clone()];
        cells.map(|cell| if cell.is_empty() { "-".into() } else { cell })
    };
    let heading = ["SERVICE", "STATE", "ROLE", "ADDRESS", "CONTAINER"].map(String::from);
    table([heading].into_iter().chain(nodes.iter().map(row)))
}
