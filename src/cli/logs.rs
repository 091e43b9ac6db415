use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clap::builder::Resettable;
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::Outcome;
use super::terminal::Terminal;
use super::topology_args::NameArgs;
use crate::backend::docker::engine::{Container, Engine, SERVICE_LABEL};
use crate::base::error::{Context, Error, Result};
use crate::base::files::shown;
use crate::record::folder::KEPT_LINK;
use crate::record::logs;
use crate::run::standing::Scope;

type Chunks<'a> = LocalBoxStream<'a, Result<Bytes>>;

#[derive(clap::Args)]
#[command(mut_args(adapt_naming))]
pub struct Args {
    #[command(flatten)]
    name: NameArgs,
    /// Only these services
    services: Vec<String>,
    /// Only this many of the last lines of each log
    #[arg(long, short = 'n', value_name = "LINES")]
    tail: Option<usize>,
    /// Keep printing new lines
    #[arg(long, short)]
    follow: bool,
}

/// Here `-f` is --follow, and after --file every word is a service.
fn adapt_naming(argument: clap::Arg) -> clap::Arg {
    match argument.get_id().as_str() {
        "file" => argument.short(None),
        "topology" => argument.conflicts_with(Resettable::Reset),
        _ => argument,
    }
}

pub async fn run(mut args: Args, terminal: &Arc<Terminal>) -> Result<Outcome> {
    if !args.name.file.is_empty() {
        args.services.extend(args.name.topology.take());
    }
    let (workspace, engine) = (super::workspace(terminal)?, Engine::connect().await?);
    let scope = Scope::of_one(args.name.named(), &workspace)?;
    let (folder, containers) = match (scope.newest(&engine, &workspace).await?, scope.bundle()) {
        (Some(cluster), _) => (cluster.logs_folder(), cluster.containers),
        (None, Some(bundle)) => (bundle.join("logs"), Vec::new()),
        (None, None) => return Err(scope.nothing_running()),
    };

    let mut sources: Vec<(String, Chunks)> = Vec::new();
    for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
        // A run's record has a copy of what each container printed.
        let is_copy = |path: &PathBuf| folder.ends_with(KEPT_LINK) && path.ends_with(logs::OUTPUT_LOG);
        for path in logs::files_in(&entry.path()).into_iter().filter(|path| !is_copy(path)) {
            sources.push((entry.file_name().to_string_lossy().into(), read_file(&path, &args)?));
        }
    }
    for container in &containers {
        sources.push((container.service.clone(), engine.output(container, args.tail, args.follow).boxed_local()));
    }
    if sources.is_empty() {
        return Err(Error::input(format!(
            "{} has no containers and no logs",
            shown(folder.parent().unwrap_or(&folder))
        ))
        .help("start it with `topo up`"));
    }
    let is_called = |service: &str, name: &str| {
        let is_replica =
            |it: &Container| it.service == service && it.labels.get(SERVICE_LABEL).is_some_and(|own| own == name);
        service == name || containers.iter().any(is_replica)
    };
    if let Some(unknown) =
        args.services.iter().find(|name| sources.iter().all(|(service, _)| !is_called(service, name)))
    {
        let known: std::collections::BTreeSet<_> = sources.iter().map(|(service, _)| service).collect();
        return Err(Error::input(format!("there are no logs of `{unknown}`")).suggest(unknown, known));
    }
    sources
        .retain(|(service, _)| args.services.is_empty() || args.services.iter().any(|name| is_called(service, name)));
    sources.sort_by(|(a, _), (b, _)| a.cmp(b));

    // One service's lines stay as they are, so that they can be piped into jq.
    let width = sources.iter().map(|(service, _)| service.len()).max().unwrap_or(0);
    let prefix = |service: &str| if args.services.len() == 1 { String::new() } else { format!("{service:width$} | ") };
    let streams = sources.into_iter().map(|(service, chunks)| prefixed(prefix(&service), chunks));
    let mut lines = if args.follow {
        stream::select_all(streams).boxed_local()
    } else {
        stream::iter(streams).flatten().boxed_local()
    };
    while lines.try_next().await?.is_some_and(|lines| terminal.stream(&lines)) {}
    Ok(None)
}

fn read_file(path: &Path, args: &Args) -> Result<Chunks<'static>> {
    let unreadable = format!("cannot read {}", shown(path));
    let mut file = File::open(path).or_environment(&unreadable)?;
    let start = args.tail.map_or(Ok(0), |lines| logs::start_of_tail(&mut file, lines));
    start.and_then(|start| file.seek(SeekFrom::Start(start))).or_environment(&unreadable)?;
    let follow = args.follow;
    let chunks = stream::try_unfold(file, move |mut file| async move {
        loop {
            let mut chunk = Vec::new();
            match file.by_ref().take(64 << 10).read_to_end(&mut chunk)? {
                0 if follow => tokio::time::sleep(Duration::from_millis(200)).await,
                0 => return Ok::<_, std::io::Error>(None),
                _ => return Ok(Some((chunk.into(), file))),
            }
        }
    });
    Ok(chunks.map(move |chunk| chunk.or_environment(&unreadable)).boxed_local())
}

/// Regroups chunks into whole lines, each starting with `prefix`.
fn prefixed(prefix: String, chunks: Chunks) -> Chunks {
    let mut pending = Vec::new();
    let regroup = move |chunk: Option<Bytes>| {
        match chunk {
            Some(chunk) => pending.extend_from_slice(&chunk),
            None if !pending.is_empty() => pending.push(b'\n'),
            None => {}
        }
        let whole = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let lines = pending[..whole].split_inclusive(|byte| *byte == b'\n');
        let text: Vec<u8> = lines.flat_map(|line| [prefix.as_bytes(), line].concat()).collect();
        pending.drain(..whole);
        Bytes::from(text)
    };
    chunks.map_ok(Some).chain(stream::iter([Ok(None)])).map_ok(regroup).boxed_local()
}
