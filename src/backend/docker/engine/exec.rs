//! Runs programs in containers.

use std::pin::Pin;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::AsyncWrite;

use super::{Container, Engine};
use crate::backend::Stream;
use crate::base::error::{Context, Error, Result};

const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub struct Exec {
    pub words: Vec<String>,
    /// Each as `NAME=VALUE`.
    pub variables: Vec<String>,
    pub user: Option<String>,
    pub folder: Option<String>,
    pub has_input: bool,
    /// With a terminal, all output is on stdout.
    pub has_terminal: bool,
}

/// A program's streams.
pub struct Attached {
    /// Of the program, or of the container whose first program it is.
    pub id: String,
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, Result<(Stream, Bytes)>>,
}

impl Attached {
    pub(super) fn new(
        id: String,
        input: Pin<Box<dyn AsyncWrite + Send>>,
        output: BoxStream<'static, Result<LogOutput, bollard::errors::Error>>,
        attempt: String,
    ) -> Self {
        let output = output.map(move |chunk| {
            let chunk = chunk.or_environment(&attempt)?;
            let stream = if matches!(chunk, LogOutput::StdErr { .. }) { Stream::Stderr } else { Stream::Stdout };
            Ok((stream, chunk.into_bytes()))
        });
        Self { id, input, output: output.boxed() }
    }
}

impl Engine {
    /// Runs a program to its end, and returns its exit code.
    pub async fn exec(
        &self,
        container: &Container,
        exec: Exec,
        mut read: impl FnMut(Stream, &[u8]),
    ) -> Result<Option<i64>> {
        let mut attached = self.start_exec(container, exec).await?;
        while let Some((stream, chunk)) = attached.output.try_next().await? {
            read(stream, &chunk);
        }
        self.exit_code(&attached.id).await
    }

    pub async fn start_exec(&self, container: &Container, exec: Exec) -> Result<Attached> {
        let attempt = format!("cannot run a command in {}", container.service);
        let config = ExecConfig {
            cmd: Some(exec.words),
            env: Some(exec.variables),
            user: exec.user,
            working_dir: exec.folder,
            tty: Some(exec.has_terminal),
            attach_stdin: Some(exec.has_input),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let id = self.docker.create_exec(&container.id, config).await.or_environment(&attempt)?.id;
        let options = StartExecOptions { tty: exec.has_terminal, ..Default::default() };
        match self.docker.start_exec(&id, Some(options)).await.or_environment(&attempt)? {
            StartExecResults::Attached { input, output } => Ok(Attached::new(id, input, output, attempt)),
            StartExecResults::Detached => Err(Error::environment(attempt)),
        }
    }

    /// Waits for it, since a program's streams can close before it ends.
    pub async fn exit_code(&self, exec_id: &str) -> Result<Option<i64>> {
        let mut pause = Duration::from_millis(2);
        loop {
            let exec = self.docker.inspect_exec(exec_id).await.or_environment("cannot learn how a command ended")?;
            if exec.running != Some(true) {
                return Ok(exec.exit_code);
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    pub async fn resize_terminal(&self, exec_id: &str, rows: u16, columns: u16) -> Result<()> {
        let options = ResizeExecOptions { h: rows.into(), w: columns.into() };
        self.docker.resize_exec(exec_id, options).await.or_environment("cannot resize the terminal")
    }
}
