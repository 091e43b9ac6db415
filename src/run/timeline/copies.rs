//! Copies a timeline's logs and histories from its cluster into the record.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use futures_util::future::{join_all, try_join_all};

use super::{GRACE, Timeline};
use crate::backend::{Action, Cluster, FileKind, Found};
use crate::base::error::{Context, Result};
use crate::base::files::{self, shown};
use crate::record::Event;
use crate::record::logs::{self, COMMANDS_LOG, OUTPUT_LOG};
use crate::record::trail::Seen;
use crate::run::evidence::Logs;
use crate::run::histories;
use crate::run::injector::Injection;
use crate::schedule::FaultKind;

const LONG_OUTPUT_BYTES: u64 = 1 << 20;
const TAIL_LINES: usize = 10_000;

impl<C: Cluster> Timeline<'_, C> {
    /// An engine keeps back an unfinished line until its container stops. And a log that is copied
    /// while the others grow would lack the causes of their last lines.
    pub async fn halt_and_copy_logs(&self) -> Result<Logs> {
        let copy = async {
            self.cluster.halt().await?;
            self.copy_logs().await
        };
        self.run.interruption.unless_interrupted(GRACE, copy).await
    }

    /// From a cluster that is to go on running. For a trace, it stands still meanwhile.
    pub async fn copy_logs_so_far(&self) -> Result<Logs> {
        let running = self.inventory.get().map_or(&[][..], |inventory| &inventory.running);
        let frozen = if self.run.script.wants_trace() { running } else { &[] };
        // One that has exited refuses.
        let tell_all = |action| join_all(frozen.iter().map(move |node| self.cluster.act(node, action)));
        tell_all(Action::Pause).await;
        let logs = self.run.interruption.unless_interrupted(GRACE, self.copy_logs()).await;
        tell_all(Action::Resume).await;
        logs
    }

    async fn copy_logs(&self) -> Result<Logs> {
        let names = || self.run.plan.services.iter().map(|service| service.name.as_str());
        try_join_all(names().map(|service| self.copy_output(service))).await?;
        let mut services: BTreeMap<String, (Vec<PathBuf>, usize)> =
            names().map(|service| (service.to_owned(), Default::default())).collect();
        let copy = |service: &str, found: Found| {
            let Some((copies, _)) = services.get_mut(service) else { return Ok(()) };
            let folder = self.logs.join(service);
            let mut path = folder.join(&found.path);
            while path.exists() || path == folder.join(COMMANDS_LOG) {
                path.as_mut_os_string().push(".log");
            }
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            io::copy(found.content, &mut File::create(&path)?)?;
            copies.push(path);
            Ok(())
        };
        self.cluster.visit_log_files(copy).await?;
        for ((service, _), count) in &self.heard.borrow().fatal_lines {
            services.entry(service.clone()).and_modify(|(_, seen)| *seen += count);
        }
        let is_of_clock = |injection: &Injection| injection.fault.kind() == FaultKind::Clock;
        let has_clock_fault = self.injector.lock().await.injections.iter().any(is_of_clock);
        Ok(Logs { timeline: self.index, folder: self.logs.clone(), services, has_clock_fault })
    }

    async fn copy_output(&self, service: &str) -> Result<()> {
        let folder = self.logs.join(service);
        files::create_folder(&folder)?;
        if self.complete_output(service, &folder.join(OUTPUT_LOG)).await? {
            return Ok(());
        }
        // What was kept as it was printed stays until this is whole.
        let whole =
            tempfile::Builder::new().make_in(&folder, |path| File::create_new(path)).or_environment(shown(&folder))?;
        let mut writer = BufWriter::new(whole.as_file());
        self.cluster.read_output(service, None, |piece| writer.write_all(piece)).await?;
        writer.into_inner().map_err(io::IntoInnerError::into_error).or_environment(shown(&folder))?;
        whole.persist(folder.join(OUTPUT_LOG)).map(drop).or_environment(shown(&folder))
    }

    /// Engines are slow to read a long output. What was kept of a node that started just once is all of it up to some
    /// line, so this adds the rest if that line is among the last. Returns whether it did.
    async fn complete_output(&self, service: &str, path: &Path) -> Result<bool> {
        let is_long = path.metadata().is_ok_and(|it| it.len() > LONG_OUTPUT_BYTES);
        if !is_long || self.heard.borrow().starts.get(service) != Some(&1) {
            return Ok(false);
        }
        let mut tail = Vec::new();
        self.cluster.read_output(service, Some(TAIL_LINES), |piece| tail.write_all(piece)).await?;
        logs::join_tail(path, &tail).or_environment(shown(path))
    }

    /// Returns each by its name, with its file in the record.
    pub async fn copy_histories(&self) -> Result<Vec<(String, PathBuf)>> {
        let injections = &self.injector.lock().await.injections.clone();
        let epoch = self.run.recorder.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
        let note_error = |seconds, error: &str| {
            self.run
                .trial
                .iter()
                .for_each(|trial| trial.trail.add(seconds, Seen::ClientError { text: logs::shorten(error) }));
        };
        let mut copies = Vec::new();
        let copy = |found: Found| {
            let Some(name) = found.path.strip_suffix(".jsonl").filter(|_| found.kind == FileKind::File) else {
                if [".json", ".edn"].iter().any(|ending| found.path.ends_with(ending)) {
                    self.emit(Event::HistoryMisnamed { file: found.path });
                }
                return Ok(());
            };
            let path = histories::next_file(self.run.folder);
            let damage = histories::tidy(
                BufReader::new(found.content),
                BufWriter::new(File::create(&path)?),
                epoch,
                injections,
                note_error,
            )?;
            for (line, is_cut_short) in [(damage.garbled_line, false), (damage.cut_line, true)] {
                let Some(line) = line else { continue };
                self.emit(Event::HistoryLineUnreadable { history: name.into(), line, is_cut_short });
            }
            copies.push((name.to_owned(), path));
            Ok(())
        };
        self.run.interruption.unless_interrupted(GRACE, self.cluster.visit_histories(copy)).await?;
        self.emit(Event::HistoriesFound { count: copies.len() });
        Ok(copies)
    }
}
