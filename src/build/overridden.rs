//! The keys of a user's files that flags override. A recorded flag lasts until its key is edited,
//! since the edit is then the later wish.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::settings::SETTINGS_FILE;
use super::{BuildOptions, Record, Workspace};
use crate::base::error::Result;
use crate::base::yaml::{dotted, scalar_text};
use crate::load::{self, EXTENSION_KEY, Located, Source};
use crate::oci::lock::Client;
use crate::plan::PlanOptions;

/// A key, and what it holds now.
struct Key {
    file: String,
    path: String,
    value: Value,
    /// A built-in file changes with topo's releases, which is nobody's edit.
    is_users: bool,
}

impl Workspace {
    /// For each flag of `options` that overrides a key, what that key holds.
    pub(super) fn overridden_values(&self, source: &Source, options: &BuildOptions) -> Result<BTreeMap<String, Value>> {
        let mut values = BTreeMap::new();
        self.retain_flags(source, &mut options.clone(), |flag, key| {
            values.insert(flag, key.value);
            true
        })?;
        Ok(values)
    }

    /// The record's options, less the flags whose keys have been edited since.
    pub(super) fn options_in_force(&self, record: &Record) -> Result<BuildOptions> {
        let mut options = record.options.clone();
        self.retain_flags(&record.source, &mut options, |flag, Key { file, path, value, is_users }| {
            let was_edited = is_users && record.overridden.get(&flag).is_some_and(|earlier| *earlier != value);
            if was_edited {
                self.progress.warn(&format!(
                    "{path} in {file} was edited after {} was built with {flag}, so that flag no longer applies",
                    record.name
                ));
            }
            !was_edited
        })?;
        Ok(options)
    }

    /// Shows `keep` each flag that overrides a key, and drops those that it refuses.
    fn retain_flags(
        &self,
        source: &Source,
        options: &mut BuildOptions,
        mut keep: impl FnMut(String, Key) -> bool,
    ) -> Result<()> {
        let setting = Key {
            file: SETTINGS_FILE.into(),
            path: "compose_extension".into(),
            value: json!(self.settings.compose_extension),
            is_users: true,
        };
        options.compose_extension.take_if(|_| !keep("--compose-extension".into(), setting));
        self.retain_pip_flags(source, &mut options.plan, &mut keep)?;
        if matches!(source, Source::Suite(_)) || options.plan == PlanOptions::default() {
            return Ok(());
        }

        let located = source.locate(&self.catalog)?;
        let document = located.document()?;
        let key = |path: &[&str]| {
            let value = path.iter().fold(&document.value, |owner, name| &owner[name]);
            Key {
                file: document.file.clone(),
                path: dotted(path),
                // Quoting a value does not change it.
                value: scalar_text(value).map_or(value.clone(), Value::from),
                is_users: !located.folder().is_built_in(),
            }
        };
        let plan = &mut options.plan;
        // With --mongo-bin, the version only describes those binaries.
        if plan.mongo_bin.is_none() {
            plan.mongo_version
                .take_if(|version| !keep(format!("--mongo-version {version}"), key(&["mongodb", "version"])));
        }
        for (name, pairs) in [("count", &mut plan.count), ("image", &mut plan.image)] {
            pairs.retain(|pair| keep(format!("--{name} {pair}"), key(&["services", before_equals(pair), name])));
        }
        let own_keys: &[&str] = if matches!(located, Located::Compose { .. }) { &[EXTENSION_KEY] } else { &[] };
        plan.add_file.retain(|pair| {
            keep(format!("--add-file {pair}"), key(&[own_keys, &["files", before_equals(pair)]].concat()))
        });
        let flag = format!("--test-composer {}", plan.test_composer.join(","));
        if !plan.test_composer.is_empty() && !keep(flag, key(&[own_keys, &["test_composer"]].concat())) {
            plan.test_composer.clear();
        }
        Ok(())
    }

    fn retain_pip_flags(
        &self,
        source: &Source,
        options: &mut PlanOptions,
        keep: &mut impl FnMut(String, Key) -> bool,
    ) -> Result<()> {
        if options.pip.is_empty() {
            return Ok(());
        }
        let as_written = PlanOptions { pip: Vec::new(), add_file: Vec::new(), ..options.clone() };
        let images = load::plan(source, &as_written, &self.catalog)?.images;
        options.pip.retain(|wanted| {
            let name = Client::Pip.package_name(wanted);
            let mut specs = images.iter().flat_map(|image| image.recipe.pip.iter().map(move |spec| (image, spec)));
            let found = specs.find(|(_, spec)| Client::Pip.package_name(spec) == name);
            let key = Key {
                file: found.map_or("its recipe".into(), |(image, _)| image.document.file.clone()),
                path: format!("pip's {name}"),
                value: json!(found.map(|(_, spec)| spec)),
                is_users: found.is_none_or(|(image, _)| !image.folder.is_built_in()),
            };
            keep(format!("--pip {wanted}"), key)
        });
        Ok(())
    }
}

fn before_equals(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name)
}
