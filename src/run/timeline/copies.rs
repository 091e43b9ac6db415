//! Copies a timeline's logs and histories from its cluster into the record.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use futures_util::future::try_join_all;

use super::{GRACE, Timeline};
use crate::backend::{Cluster, FileKind, Found};
use crate::base::error::{Context, Result};
use crate::base::files::{self, shown};
use crate::record::Event;
use crate::record::logs::{COMMANDS_LOG, OUTPUT_LOG};
use crate::run::evidence::Evidence;
use crate::run::histories;
use crate::run::injector::Injection;
use crate::schedule::FaultKind;

impl<C: Cluster> Timeline<'_, C> {
    pub async fn copy_evidence(&self) -> Result<Evidence> {
        let services = || self.run.plan.services.iter().map(|service| service.name.as_str());
        let copy = async {
            let injections = self.injector.lock().await.injections.clone();
            let histories = self.copy_histories(&injections).await?;
            // An engine keeps back an unfinished line until its container stops. And a log that is copied
            // while the others grow would lack the causes of their last lines.
            self.cluster.halt().await?;
            let files = try_join_all(services().map(|service| self.copy_logs(service))).await?;
            let heard = self.heard.borrow();
            let seen = |service: &str| {
                heard.fatal_lines.iter().filter(|((other, _), _)| other == service).map(|(_, count)| count).sum()
            };
            Ok(Evidence {
                timeline: self.index,
                logs: self.logs.clone(),
                services: services()
                    .zip(files)
                    .map(|(service, files)| (service.to_owned(), (files, seen(service))))
                    .collect(),
                histories,
                has_clock_fault: injections.iter().any(|injection| injection.fault.kind() == FaultKind::Clock),
            })
        };
        self.run.interruption.unless_interrupted(GRACE, copy).await
    }

    /// Returns the copies of its log files.
    async fn copy_logs(&self, service: &str) -> Result<Vec<PathBuf>> {
        let folder = self.logs.join(service);
        files::create_folder(&folder)?;
        // What was kept as it was printed stays until this is whole.
        let whole =
            tempfile::Builder::new().make_in(&folder, |path| File::create_new(path)).or_environment(shown(&folder))?;
        let mut writer = BufWriter::new(whole.as_file());
        self.cluster.read_output(service, |piece| writer.write_all(piece)).await?;
        writer.into_inner().map_err(io::IntoInnerError::into_error).or_environment(shown(&folder))?;
        whole.persist(folder.join(OUTPUT_LOG)).or_environment(shown(&folder))?;

        let mut copies = Vec::new();
        let copy = |found: Found| {
            let mut path = folder.join(&found.path);
            while path.exists() || path == folder.join(COMMANDS_LOG) {
                path.as_mut_os_string().push(".log");
            }
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            io::copy(found.content, &mut File::create(&path)?)?;
            copies.push(path);
            Ok(())
        };
        self.cluster.visit_log_files(service, copy).await.map(|()| copies)
    }

    async fn copy_histories(&self, injections: &[Injection]) -> Result<Vec<(String, PathBuf)>> {
        let epoch = self.run.recorder.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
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
            )?;
            for (line, is_cut_short) in [(damage.garbled_line, false), (damage.cut_line, true)] {
                let Some(line) = line else { continue };
                self.emit(Event::HistoryLineUnreadable { history: name.into(), line, is_cut_short });
            }
            copies.push((name.to_owned(), path));
            Ok(())
        };
        self.cluster.visit_histories(copy).await.map(|()| copies)
    }
}
