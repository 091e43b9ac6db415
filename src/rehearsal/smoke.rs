//! Starts a build, runs every test command once without faults, and removes it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::composer::{self, TestCommand};
use super::isolation::Instruments;
use super::isolation::SDK_FOLDER;
use super::sandbox::Sandbox;
use super::startup::NotReady;
use super::{interruption, logs, record};
use crate::build::{Build, ImageSummary, Workspace};
use crate::engine::{Engine, Output};
use crate::error::Result;
use crate::files::{Stored, shown};
use crate::progress::Progress;
use crate::verdict::Verdict;

pub struct Limits {
    pub setup: Duration,
    pub command: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Smoke {
    pub verdict: Verdict,
    /// Why the verdict is not `valid`.
    pub problems: Vec<String>,
    pub topology: String,
    pub images: Vec<ImageSummary>,
    pub setup_seconds: Option<f64>,
    pub commands: Vec<CommandResult>,
    /// The run record's folder.
    pub record: PathBuf,
}

impl Stored for Smoke {
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
pub struct CommandResult {
    #[serde(flatten)]
    pub command: TestCommand,
    /// `None` if it did not end in time.
    pub exit_code: Option<i64>,
    pub seconds: f64,
    pub stdout: String,
    pub stderr: String,
}

pub async fn smoke(build: &Build, engine: Engine, limits: &Limits, workspace: &Workspace) -> Result<Smoke> {
    Sandbox::check(build, &engine, workspace)?;
    let folder = record::create_folder(workspace.catalog.root(), &build.plan.name)?;
    let sandbox = Sandbox::new(build, engine, (&folder, &folder.join("logs")), Instruments::None, workspace).await?;
    let mut smoke = Smoke {
        verdict: Verdict::Valid,
        problems: Vec::new(),
        topology: build.plan.name.clone(),
        images: build.record.images.clone(),
        setup_seconds: None,
        commands: Vec::new(),
        record: shown(&folder).into(),
    };
    let ended = tokio::select! {
        biased;
        () = interruption() => None,
        outcome = smoke.run(&sandbox, limits, &*workspace.progress) => Some(outcome),
    };
    let saved = sandbox.save_logs().await;
    let removed = sandbox.remove(workspace).await;
    match ended.transpose()? {
        None => smoke.conclude(Verdict::Unknown, "interrupted".into()),
        Some(Some(not_ready)) => smoke.conclude(Verdict::Invalid, sandbox.explain(not_ready)),
        Some(None) => {}
    }
    smoke.save(&folder.join(record::RESULTS_FILE))?;
    match saved.and(removed) {
        Err(error) if smoke.verdict == Verdict::Valid => return Err(error),
        // What went wrong in the run matters more.
        Err(error) => workspace.progress.warn(&error.message),
        Ok(()) => {}
    }
    Ok(smoke)
}

impl Smoke {
    async fn run(&mut self, sandbox: &Sandbox, limits: &Limits, progress: &dyn Progress) -> Result<Option<NotReady>> {
        let started = Instant::now();
        sandbox.create(progress).await?;
        if let Some(not_ready) = sandbox.start(limits.setup, progress).await? {
            return Ok(Some(not_ready));
        }
        self.setup_seconds = Some(started.elapsed().as_secs_f64());

        let engine = &sandbox.project.engine;
        let containers = sandbox.project.containers().await?;
        let commands = composer::discover(engine, &containers).await?;
        if commands.is_empty() {
            self.conclude(Verdict::Unknown, "the topology starts, but no container holds a test command".into());
        }
        for (number, command) in commands.into_iter().enumerate() {
            let Some(container) = containers.iter().find(|container| container.service == command.service) else {
                continue;
            };
            let _step = progress.begin(&format!("Running {command}"), None);
            // Each SDK process truncates its output file, so each command gets its own.
            let env = [format!("ANTITHESIS_SDK_LOCAL_OUTPUT={SDK_FOLDER}/{}/command-{number}.jsonl", command.service)];
            let (started, mut output) = (Instant::now(), Output::default());
            let ran = timeout(limits.command, engine.exec(container, &[command.path()], &env, &mut output)).await;
            let (stdout, stderr, seconds) = (output.stdout(), output.stderr(), started.elapsed().as_secs_f64());
            self.add(CommandResult { command, exit_code: output.exit_code, seconds, stdout, stderr }, limits);
            if let Some(stopped) = sandbox.stopped_service().await? {
                return Ok(Some(stopped));
            }
            ran.unwrap_or(Ok(()))?;
        }

        let events = sandbox.sdk_events().await?;
        let senders: Vec<&str> =
            events.iter().filter(|event| event.is_setup_complete()).map(|event| event.service.as_str()).collect();
        if senders.len() > 1 {
            progress.warn(&format!(
                "setup_complete was emitted {} times, by {}; testing starts at the first",
                senders.len(),
                senders.join(", ")
            ));
        }
        Ok(None)
    }

    fn add(&mut self, result: CommandResult, limits: &Limits) {
        if result.exit_code != Some(0) {
            let failure = logs::ending(result.exit_code, limits.command);
            let output = logs::last_words(&result.stdout, &result.stderr);
            self.conclude(
                Verdict::Invalid,
                format!("{} {failure} in {}{output}", result.command, result.command.service),
            );
        }
        self.commands.push(result);
    }

    fn conclude(&mut self, verdict: Verdict, problem: String) {
        self.verdict = self.verdict.max(verdict);
        self.problems.push(problem);
    }
}
