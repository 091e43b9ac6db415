//! The Compose command, in either of its forms.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use super::Engine;
use crate::base::error::{Context, Error, Result};
use crate::compose::HOST_VARIABLES;

/// The plugin first, then the standalone program, which may be version 1.
const FORMS: [&[&str]; 2] = [&["docker", "compose"], &["docker-compose"]];
/// All that Compose sees of the user's shell, since on Antithesis it sees none of it.
const PASSED_VARIABLES: [&str; 6] = ["PATH", "HOME", "TMPDIR", "LANG", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK"];
/// Antithesis sets these too, and Compose has no use for the user's own.
const STOOD_IN_VARIABLES: [&str; 6] = ["ANTITHESIS_OUTPUT_DIR", "LANG", "LOGNAME", "SHELL", "TMPDIR", "USER"];

#[derive(Clone)]
pub struct Compose {
    form: &'static [&'static str],
    version: String,
}

impl Compose {
    pub async fn find() -> Result<Self> {
        for form in FORMS {
            match command(form).args(["version", "--short"]).output().await {
                Ok(output) if output.status.success() => {
                    return Ok(Self { form, version: String::from_utf8_lossy(&output.stdout).trim().to_owned() });
                }
                _ => {}
            }
        }
        Err(Error::environment("neither `docker compose` nor `docker-compose` runs here")
            .help("install Docker's Compose plugin, or `docker-compose`; Podman works with either"))
    }

    pub fn describe(&self) -> String {
        format!("{} {}", self.form.join(" "), self.version)
    }

    pub async fn run(&self, engine: &Engine, project: &str, files: &[PathBuf], arguments: &[&str]) -> Result<()> {
        let mut compose = command(self.form);
        compose
            .args(["--project-name", project])
            .args(files.iter().flat_map(|file| [Path::new("--file"), file]))
            .args(arguments);
        // `${PWD}` must be the bundle's folder, as it is on Antithesis.
        compose.current_dir(files[0].parent().unwrap_or(Path::new(".")));
        engine.direct(&mut compose);
        let output = compose.output().await.or_environment("cannot run Compose")?;
        if output.status.success() {
            return Ok(());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<&str> = stderr.lines().filter(|line| !is_progress(line)).collect();
        Err(Error::environment(format!("Compose failed: {}", lines[lines.len().saturating_sub(15)..].join("\n"))))
    }
}

fn is_progress(line: &str) -> bool {
    ["Creating", "Created", "Starting", "Started", "Waiting", "Healthy", "done", "..."]
        .iter()
        .any(|end| line.trim_end().ends_with(end))
}

fn command(form: &[&str]) -> Command {
    let is_passed = |name: &str| PASSED_VARIABLES.contains(&name) || name.starts_with("DOCKER_");
    let mut command = Command::new(form[0]);
    command
        .args(&form[1..])
        .env_clear()
        .envs(HOST_VARIABLES.into_iter().filter(|(name, _)| STOOD_IN_VARIABLES.contains(name)))
        .envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed)))
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}
