//! Runs one test command in a container that is not part of a run. A helper attends it: it brings the
//! container's templates up to date, and hears the command as a run's collector would.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::engine::{Attached, Container, Defaults, Engine, Exec, Sharing};
use super::helper;
use super::reports::{Report, Reports};
use super::sandbox::MARK_VARIABLE;
use crate::backend::Observation;
use crate::base::error::{Context, Error, Result};
use crate::base::progress::Silent;
use crate::base::tree::Tree;
use crate::check::places::REHEARSAL_VARIABLE;
use crate::oci::{manifest, write_tar};
use crate::plan::{TEST_FOLDER, TestCommand};

/// What a container should have in its templates' folder.
pub struct Templates<'a> {
    pub files: &'a Tree,
    /// Whether its image has no others there, so that any other has been deleted since.
    pub are_all_known: bool,
}

pub struct Attendant {
    helper: Attached,
    reports: Reports,
    /// In the container, for as long as the helper runs.
    folder: String,
    node: String,
    defaults: Defaults,
    has_libraries: bool,
    /// Where the command finds its templates.
    templates: String,
    replaces_voidstar: bool,
}

impl Attendant {
    /// Returns once the command may start.
    pub async fn start(
        engine: &Engine,
        helper_image: &str,
        container: &Container,
        templates: Templates<'_>,
        mut observe: impl FnMut(Observation),
    ) -> Result<Self> {
        let (node, defaults) = (container.service.clone(), engine.defaults(container).await?);
        if defaults.shares_processes {
            return Err(Error::unsupported(format!("{node} has `pid`, so topo cannot tell its files from another's"))
                .help("run the template with `topo smoke --template NAME`"));
        }
        let folder = format!("/dev/topo-{:08x}", fastrand::u32(..));
        let has_libraries = engine.identity.platform == manifest::PLATFORM;
        let archive = write_tar(templates.files, Vec::new(), &Silent)?;
        let job = json!({
            "do": "attend",
            "owners": {&node: 0},
            "user": defaults.user,
            "seed": fastrand::u32(..),
            "libraries": has_libraries,
            "markers": [format!("{MARK_VARIABLE}={folder}")],
            "archive_bytes": archive.len(),
            "created": container.created,
            "knows_all_files": templates.are_all_known,
        });
        let spec = helper::agent(helper_image, job.to_string(), &folder, Sharing::Files(container));
        let mut helper = engine.start_attached_helper(spec).await?;
        helper.input.write_all(&archive).await.or_environment("cannot send the templates")?;

        let (mut reports, mut prepared) = (Reports::default(), None);
        while reports.last_words != "ready" {
            let Some((_, chunk)) = helper.output.try_next().await? else {
                return Err(Error::environment(format!("cannot prepare {node}: {}", reports.last_words)));
            };
            for report in reports.read(&chunk) {
                match report {
                    Report::Prepared { templates, replaces_voidstar } => {
                        prepared = Some((templates, replaces_voidstar))
                    }
                    other => other.observation().into_iter().for_each(&mut observe),
                }
            }
        }
        let (templates, replaces_voidstar) = prepared.ok_or_else(|| reports.early_end())?;
        Ok(Self { helper, reports, folder, node, defaults, has_libraries, templates, replaces_voidstar })
    }

    /// How to start `command` so that it is heard.
    pub fn exec(&self, command: &TestCommand, given: &[(String, String)]) -> Exec {
        let Self { folder, node, defaults, .. } = self;
        let moved = |text: &str| text.replace(&format!("/{TEST_FOLDER}"), &self.templates);
        let own = defaults.variables.iter().filter_map(|pair| pair.split_once('='));
        let mut variables: BTreeMap<&str, String> = own
            .filter(|(name, value)| *name == "LD_PRELOAD" || moved(value) != *value)
            .map(|(name, value)| (name, moved(value)))
            .chain(given.iter().map(|(name, value)| (name.as_str(), value.clone())))
            .collect();
        let libraries = [
            variables.remove("LD_PRELOAD"),
            self.has_libraries.then(|| format!("{folder}/tools/topo_open.so")),
            self.replaces_voidstar.then(|| format!("{folder}/tools/voidstar/{node}")),
        ];
        variables.extend([
            ("LD_PRELOAD", Vec::from_iter(libraries.into_iter().flatten()).join(":")),
            ("ANTITHESIS_OUTPUT_DIR", format!("{folder}/sdk/{node}")),
            ("ANTITHESIS_SDK_LOCAL_OUTPUT", format!("{folder}/open/{node}")),
            ("ANTITHESIS_STOP_FAULTS", format!("{folder}/tools/no_faults")),
            (MARK_VARIABLE, folder.clone()),
            // In a cluster that a run has left, topo no longer checks histories, so the container's checker must.
            (REHEARSAL_VARIABLE, String::new()),
        ]);
        Exec {
            words: vec![moved(&command.path())],
            variables: variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect(),
            folder: Some(moved(&defaults.folder)).filter(|folder| *folder != defaults.folder),
            ..Exec::default()
        }
    }

    /// Ends when the helper has said all, and fails if it ends before that.
    pub async fn listen(&mut self, mut observe: impl FnMut(Observation)) -> Result<()> {
        while !self.reports.are_complete {
            let (_, chunk) = self.helper.output.try_next().await?.ok_or_else(|| self.reports.early_end())?;
            self.reports.read(&chunk).into_iter().filter_map(Report::observation).for_each(&mut observe);
        }
        Ok(())
    }

    /// Has the helper read the last messages and leave. It first kills a command that has not ended.
    pub async fn finish(mut self, has_command_ended: bool, observe: impl FnMut(Observation)) -> Result<()> {
        let told = if has_command_ended {
            self.helper.input.write_all(b"\n").await
        } else {
            self.helper.input.shutdown().await
        };
        self.listen(observe).await.and(told.or_environment("cannot reach the helper"))
    }
}
