//! Reads mongod's logs for the trace checker, and sorts them into replica sets and members.

mod file;
mod line;
mod member;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use file::LogFile;
use indexmap::IndexMap;
use line::{Config, Said};

use crate::base::error::{Context, Error, Result};
use crate::base::files::shown;
use crate::check::trace::observed::{OpTime, ReplicaSet, What};

pub const VERBOSITY: &str = r#"{"replication":{"verbosity":3,"heartbeats":0}}"#;

/// A folder stands for the files below it that have `.log` in their names.
pub fn read(paths: &[PathBuf]) -> Result<Vec<ReplicaSet>> {
    let mut seen = BTreeSet::new();
    let mut wanted = Vec::new();
    for path in paths {
        for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
            let entry = entry.or_input(format_args!("cannot read {}", shown(path)))?;
            let is_log = entry.depth() == 0 || entry.file_name().to_string_lossy().contains(".log");
            if is_log
                && !entry.path().is_dir()
                && seen.insert(entry.path().canonicalize().unwrap_or(entry.path().into()))
            {
                wanted.push((entry.depth() == 0, entry.into_path()));
            }
        }
    }
    let read_one = |is_named: bool, path: &Path| match LogFile::read(path)? {
        file if file.span.is_none() && is_named && path.metadata().is_ok_and(|it| it.len() > 0) => {
            Err(Error::input(format!("{} has no line of a structured mongod log", file.name)))
        }
        file => Ok(file),
    };
    let files = std::thread::scope(|scope| {
        let groups = wanted.chunks(wanted.len().div_ceil(16).max(1));
        let read_all = |group: &[(bool, PathBuf)]| {
            group.iter().map(|(is_named, path)| read_one(*is_named, path)).collect::<Vec<_>>()
        };
        let readers: Vec<_> = groups.map(|group| scope.spawn(move || read_all(group))).collect();
        readers
            .into_iter()
            .flat_map(|reader| reader.join().expect("reading does not panic"))
            .collect::<Result<Vec<_>>>()
    })?;
    Ok(sort(&files))
}

/// A set by its name and id, and a host in it.
type Owner<'a> = ((&'a str, Option<&'a str>), &'a str);

fn configs(file: &LogFile) -> impl Iterator<Item = (usize, &Config)> {
    file.records.iter().filter_map(|record| {
        if let Said::Config(config) = &record.said { Some((record.line, &**config)) } else { None }
    })
}

fn own_hosts(file: &LogFile) -> impl Iterator<Item = &str> {
    file.records
        .iter()
        .filter_map(|record| if let Said::OwnHost(host) = &record.said { Some(host.as_str()) } else { None })
}

fn sort(files: &[LogFile]) -> Vec<ReplicaSet> {
    let stated = |file| {
        let config = configs(file).next()?.1;
        Some((
            file,
            ((config.name.as_str(), config.settings["replicaSetId"]["$oid"].as_str()), own_hosts(file).next()?),
        ))
    };
    let known: Vec<(&LogFile, Owner)> = files.iter().filter_map(stated).collect();
    let mut sets: IndexMap<_, Vec<(&LogFile, &str)>> = IndexMap::new();
    let mut strays = Vec::new();
    for file in files.iter().filter(|file| !file.records.is_empty()) {
        // A router's log says only that it started, and that it waited for writes.
        let is_members = file
            .records
            .iter()
            .any(|record| !matches!(record.said, Said::ProcessStarted | Said::Event(What::Wrote(_))));
        match owner(file, &known, is_members) {
            Some((set, host)) => sets.entry(set).or_default().push((file, host)),
            None if is_members => {
                strays.push(format!("{} does not say whose log it is, and its name does not tell", file.name))
            }
            None => {}
        }
    }
    sets.into_iter().map(|((name, _), files)| replica_set(name, files, strays.clone())).collect()
}

/// A part of a log that names no host belongs with the file whose path is most like its own.
fn owner<'a>(file: &LogFile, known: &[(&LogFile, Owner<'a>)], is_members: bool) -> Option<Owner<'a>> {
    fn shared<T: PartialEq>(a: impl Iterator<Item = T>, b: impl Iterator<Item = T>) -> usize {
        a.zip(b).take_while(|(a, b)| a == b).count()
    }
    let likeness = |other: &LogFile| {
        let [(folder, name), (other_folder, other_name)] =
            [file, other].map(|it| it.name.rsplit_once('/').unwrap_or(("", &it.name)));
        let in_names = shared(name.bytes().chain([0]), other_name.bytes().chain([0]));
        (folder == other_folder, shared(folder.split('/'), other_folder.split('/')), in_names)
    };
    let best = known.iter().map(|(other, _)| likeness(other)).max()?;
    let owners: BTreeSet<Owner> =
        known.iter().filter(|(other, _)| likeness(other) == best).map(|(_, owner)| *owner).collect();
    let is_beside = best.0 && best.2 > 0;
    owners.first().copied().filter(|_| owners.len() == 1 && (is_members || is_beside))
}

fn replica_set(name: &str, mut files: Vec<(&LogFile, &str)>, mut doubts: Vec<String>) -> ReplicaSet {
    files.sort_by_key(|(file, _)| file.span);
    doubts.extend(files.iter().flat_map(|(file, _)| file.doubts.clone()));
    let mut all_configs =
        files.iter().flat_map(|(file, _)| configs(file).map(|(line, config)| (&file.name, line, &config.members)));
    let (_, _, config) = all_configs.next().expect("a set is known by its configuration");
    if let Some((file, line, _)) = all_configs.find(|(_, _, other)| *other != config) {
        doubts.push(format!("{file}:{line}: the members change, and reconfiguration is outside the model"));
    }
    if config.len() == 1 {
        doubts.push("a set of one member is outside the model".into());
    }
    if config.iter().any(|member| member.votes == 0 || member.arbiter_only) {
        doubts.push("arbiters, and members without a vote, are outside the model".into());
    }

    let mut members = Vec::new();
    for member in config {
        let own: Vec<&LogFile> = files.iter().filter(|(_, host)| *host == member.host).map(|(file, _)| *file).collect();
        if own.is_empty() {
            doubts.push(format!("the log of {} is missing", member.host));
        }
        let overlaps = |pair: &&[&LogFile]| {
            pair[0].span.zip(pair[1].span).is_some_and(|((_, end), (start, _))| start < end - 1000)
        };
        doubts.extend(
            own.windows(2).find(overlaps).map(|pair| format!("{} and {} overlap in time", pair[0].name, pair[1].name)),
        );
        let shared = own.iter().find(|file| own_hosts(file).any(|host| host != member.host));
        doubts.extend(shared.map(|file| format!("{} holds the lines of several members", file.name)));
        let member = member::member(member, &own);
        let first = member
            .events
            .first()
            .filter(|first| !matches!(first.what, What::Started(None | Some(OpTime { term: 0, .. }))));
        doubts.extend(
            first.map(|first| format!("{} does not begin with the first start of {}", first.file, member.host)),
        );
        members.push(member);
    }

    // Debug ids are not a stable interface.
    let has = |is_meant: fn(&Said) -> bool| {
        files.iter().flat_map(|(file, _)| &file.records).any(|record| is_meant(&record.said))
    };
    let expected = [
        (23980, has(|said| matches!(said, Said::Event(What::Voted { .. })))),
        (21096, has(|said| matches!(said, Said::Event(What::Fetched(_))))),
        (21826, has(|said| matches!(said, Said::Event(What::Committed(_))))),
    ];
    if let Some((id, _)) = expected.into_iter().find(|(_, is_there)| doubts.is_empty() && !is_there) {
        doubts.push(format!(
            "no line has the id {id}: the set never worked, or its version or verbosity logs it otherwise"
        ));
    }
    ReplicaSet { name: name.into(), members, doubts }
}
