//! Runs one test command in a container that is not part of a run. A helper attends it: it gives the
//! command the current templates, hears it as a run's collector would, and has its histories checked.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::engine::{Attached, Container, Defaults, Engine, Exec, Sharing};
use super::helper;
pub use super::reports::Report;
use super::reports::Reports;
use super::sandbox::MARK_VARIABLE;
use crate::base::error::{Context, Error, Result};
use crate::base::progress::Silent;
use crate::base::tree::{Entry, Tree};
use crate::check::places::{HISTORY_FOLDER, HISTORY_VARIABLE, REHEARSAL_VARIABLE};
use crate::oci::{Digest, manifest, write_tar};
use crate::plan::{TEST_FOLDER, TestCommand};

/// What a command needs, beside its container.
pub struct Needs<'a> {
    /// What the templates' folder should hold.
    pub templates: &'a Tree,
    /// There, what the image got from a source, with that source's digest at the time.
    pub built: &'a BTreeMap<String, Digest>,
    /// There, the places where something of the bundle is mounted.
    pub mounted: &'a [String],
    /// It checks the histories that the command adds to.
    pub checker: Option<Entry>,
    pub is_closing: bool,
    pub checks_trace: bool,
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
        needs: Needs<'_>,
        mut observe: impl FnMut(Report),
    ) -> Result<Self> {
        let (node, defaults) = (container.service.clone(), engine.defaults(container).await?);
        if defaults.shares_processes {
            return Err(Error::unsupported(format!("{node} has `pid`, so topo cannot tell its files from another's"))
                .help("run the template with `topo smoke --template NAME`"));
        }
        let folder = format!("/dev/topo-{:08x}", fastrand::u32(..));
        let has_libraries = engine.identity.platform == manifest::PLATFORM;
        let mut sent = Tree::from_iter(needs.checker.map(|program| ("checker", program)));
        // There may be too many for the job, which is on a command line.
        sent.insert("built", Entry::text(json!(needs.built).to_string()));
        sent.graft("templates", needs.templates.clone());
        let archive = write_tar(&sent, Vec::new(), &Silent)?;
        let job = json!({
            "do": "attend",
            "node": node,
            "user": defaults.user,
            "seed": fastrand::u32(..),
            "libraries": has_libraries,
            "markers": [format!("{MARK_VARIABLE}={folder}")],
            "archive_bytes": archive.len(),
            "created": container.created,
            "mounted": needs.mounted,
            "histories": defaults.variable(HISTORY_VARIABLE).unwrap_or(HISTORY_FOLDER),
            "is_closing": needs.is_closing,
            "checks_trace": needs.checks_trace && needs.is_closing,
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
                    other => observe(other),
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
            (REHEARSAL_VARIABLE, "1".into()),
        ]);
        Exec {
            words: vec![moved(&command.path())],
            variables: variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect(),
            folder: Some(moved(&defaults.folder)).filter(|folder| *folder != defaults.folder),
            ..Exec::default()
        }
    }

    /// Ends when the helper has said all, and fails if it ends before that.
    pub async fn listen(&mut self, mut observe: impl FnMut(Report)) -> Result<()> {
        while !self.reports.are_complete {
            let (_, chunk) = self.helper.output.try_next().await?.ok_or_else(|| self.reports.early_end())?;
            self.reports.read(&chunk).into_iter().for_each(&mut observe);
        }
        Ok(())
    }

    /// Has the helper read the last messages and leave. It first kills a command that has not ended.
    pub async fn finish(mut self, has_command_ended: bool, observe: impl FnMut(Report)) -> Result<()> {
        let told = if has_command_ended {
            self.helper.input.write_all(b"\n").await
        } else {
            self.helper.input.shutdown().await
        };
        self.listen(observe).await.and(told.or_environment("cannot reach the helper"))
    }
}
