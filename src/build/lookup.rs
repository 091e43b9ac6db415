//! Finds the record, and the bundle, that an argument means.

use std::path::PathBuf;

use super::naming::name_of;
use super::record::RecordFile;
use super::{Record, Wanted, Workspace, nothing_built};
use crate::base::catalog::DataFolder;
use crate::base::error::Result;
use crate::base::files::LEDGER_FILE;
use crate::load::Source;

impl Workspace {
    /// A topology's name and its bundle's folder, found without building or even reading it.
    pub fn locate(&self, wanted: Wanted) -> Result<(String, PathBuf)> {
        let catalog = &self.catalog;
        if let Some(record) = self.find_record(wanted)? {
            return Ok((record.name.clone(), catalog.root().join(record.bundle_path())));
        }
        if let Some(folder) = self.bundle_named(wanted) {
            return Ok((folder.file_name().unwrap_or_default().to_string_lossy().into(), folder));
        }
        let name = name_of(&wanted.source(catalog)?.ok_or_else(nothing_built)?, catalog);
        Ok((name.clone(), catalog.root().join("build").join(name)))
    }

    /// The same for every topology that has a record.
    pub fn locate_all(&self) -> Vec<(String, PathBuf)> {
        let records = self.all_records().into_iter().filter_map(|file| file.content.ok());
        records.map(|record| (record.name.clone(), self.catalog.root().join(record.bundle_path()))).collect()
    }

    pub fn bundle_named(&self, wanted: Wanted) -> Option<PathBuf> {
        let Wanted::Topology(argument) = wanted else { return None };
        let is_topology = self.catalog.find(DataFolder::Topologies, argument).is_some();
        let folder = self.catalog.named_path(argument).canonicalize().ok()?;
        (!is_topology && folder.join(LEDGER_FILE).exists()).then_some(folder)
    }

    /// The record that a run starts from: a build's, or else an earlier run's.
    pub fn find_record(&self, wanted: Wanted) -> Result<Option<Record>> {
        self.find_in(self.all_records(), wanted)
    }

    /// Newest first.
    pub fn all_records(&self) -> Vec<RecordFile> {
        let (mut files, mut of_runs) = (self.builds().all(), self.run_builds().all());
        of_runs.retain(|run| files.iter().all(|build| build.name != run.name));
        files.extend(of_runs);
        files.sort_by(|a, b| b.built_at.cmp(&a.built_at));
        files
    }

    /// The first that is meant: by source, or else by name or bundle folder. Only that one need be readable.
    pub(super) fn find_in(&self, mut files: Vec<RecordFile>, wanted: Wanted) -> Result<Option<Record>> {
        let source = wanted.source(&self.catalog).ok().flatten();
        let source_name = source.as_ref().map(|source| source.name(&self.catalog));
        let is_of_source = |file: &RecordFile| match (&file.content, &source) {
            (Ok(record), Some(source)) => source.is_same_as(&record.source, &self.catalog),
            (Err(_), _) => source_name.as_ref() == Some(&file.name),
            (_, None) => false,
        };
        let is_called_so = |file: &RecordFile| match (wanted, &file.content) {
            (Wanted::Latest, _) => true,
            (Wanted::Topology(argument), _) if file.name == argument => true,
            (Wanted::Topology(argument), Ok(record)) => {
                record.has_bundle_in(&self.catalog.named_path(argument), &self.catalog)
            }
            (Wanted::Suite(name), Ok(record)) => matches!(record.source, Source::Suite(_)) && record.name == name,
            _ => false,
        };
        let position = files.iter().position(is_of_source).or_else(|| files.iter().position(is_called_so));
        position.map(|position| files.swap_remove(position).content).transpose()
    }
}
