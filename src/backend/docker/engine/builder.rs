//! Builds Dockerfiles: with `docker build` itself where that has BuildKit, and otherwise through the engine's API.

use std::collections::{HashMap, VecDeque};
use std::io::Seek;
use std::process::Stdio;
use std::sync::Arc;

use bollard::auth::DockerCredentials;
use bollard::query_parameters::{BuildImageOptions, BuilderVersion};
use futures_util::StreamExt;
use secrecy::ExposeSecret;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio_util::io::ReaderStream;

use super::{Engine, Product};
use crate::base::error::{Context, Error, Result, describe};
use crate::base::progress::{Progress, Silent, Task};
use crate::base::tree::Entry;
use crate::oci::dockerfile::{BuildSecret, DockerBuild, platform_arguments};
use crate::oci::registry::Credentials;
use crate::oci::{Digest, Reference, Store, write_tar};

const LINES_IN_AN_ERROR: usize = 15;
const INSTALL_BUILDX: &str =
    "install Docker's buildx plugin, which is packaged as docker-buildx-plugin or docker-buildx";
/// How Go words a failure to reach a server. A builder's errors have no other structure.
const NETWORK_FAILURES: [&str; 3] = ["dial tcp", "i/o timeout", "TLS handshake timeout"];

impl Engine {
    /// Returns the name that the image has in the engine, whose own cache decides what has to be redone.
    pub async fn build(
        &self,
        name: &str,
        build: &DockerBuild,
        store: &Store,
        progress: &dyn Progress,
    ) -> Result<String> {
        let mut log =
            BuildLog { step: progress.begin(&format!("Building {name} in Docker"), None), lines: VecDeque::new() };
        // By name, since builders and image stores disagree on what an image's ID is.
        let what = (name, &build.context, &build.dockerfile.path, &build.target, &build.arguments, build.platform());
        let tag = format!("topo-built:{}", Digest::of_value(&what).short());
        store.set_loaded(&tag, true)?;
        let built = if self.has_buildx().await {
            self.build_with_buildx(build, &tag, store, &mut log).await
        } else {
            self.build_through_api(build, &tag, store, &mut log).await
        };
        built.map(|()| tag).map_err(|error| self.with_advice(error, build))
    }

    /// Podman builds with Buildah, which needs no client.
    pub async fn has_buildx(&self) -> bool {
        self.identity.product == Product::Docker
            && Command::new("docker").args(["buildx", "version"]).output().await.is_ok_and(|ran| ran.status.success())
    }

    async fn build_with_buildx(&self, build: &DockerBuild, tag: &str, store: &Store, log: &mut BuildLog) -> Result<()> {
        // The ignore file beside a Dockerfile wins over the context's, which is how topo leaves out its own output.
        let scratch = store.scratch_folder()?;
        let dockerfile = scratch.path().join("Dockerfile");
        Entry::text(build.dockerfile.text.clone()).write(&dockerfile)?;
        Entry::text(build.read_context()?.ignore_text + "\n")
            .write(&dockerfile.with_added_extension("dockerignore"))?;

        let mut docker = Command::new("docker");
        docker
            .args(["build", "--progress=plain", "--platform", build.platform(), "--tag", tag, "--file"])
            .arg(dockerfile);
        docker.args(build.target.iter().map(|target| format!("--target={target}")));
        docker.args(build.other_contexts.iter().map(|(name, place)| format!("--build-context={name}={place}")));
        docker.args(build.ssh.iter().map(|ssh| format!("--ssh={ssh}")));
        pass_values(build, &mut docker);
        // Another builder would not see the engine's images, and an attestation differs each time.
        docker.env_remove("BUILDX_BUILDER").env("DOCKER_BUILDKIT", "1").env("BUILDX_NO_DEFAULT_ATTESTATIONS", "1");
        self.direct(&mut docker);
        docker.arg(&build.context).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);

        let mut running = docker.spawn().or_environment("cannot run docker")?;
        let mut lines = BufReader::new(running.stderr.take().expect("it was piped")).split(b'\n');
        while let Some(line) = lines.next_segment().await.or_environment("cannot read docker's output")? {
            log.add(&String::from_utf8_lossy(&line));
        }
        let status = running.wait().await.or_environment("cannot wait for docker")?;
        if status.success() { Ok(()) } else { Err(log.failure("`docker build` failed")) }
    }

    async fn build_through_api(&self, build: &DockerBuild, tag: &str, store: &Store, log: &mut BuildLog) -> Result<()> {
        if !(build.other_contexts.is_empty() && build.secrets.is_empty() && build.ssh.is_empty()) {
            return Err(Error::unsupported("`additional_contexts`, `secrets` and `ssh` need Docker with buildx")
                .help(INSTALL_BUILDX));
        }
        let outline = build.outline();
        let (files, dockerfile) = build.self_contained(build.read_context()?.files)?;
        let mut context = write_tar(&files, store.scratch_file()?.into_file(), &Silent)?;
        context.rewind().or_environment("cannot read the context back")?;
        // With no client, the engine's BuildKit gets no credentials and shows no output, so it is not the first choice.
        let uses_bare_buildkit = outline.needs_buildkit && self.identity.product == Product::Docker;
        let arguments =
            platform_arguments(&self.identity.platform, build.platform()).into_iter().chain(build.arguments.clone());
        let options = BuildImageOptions {
            dockerfile,
            t: Some(tag.into()),
            buildargs: Some(arguments.collect()),
            target: build.target.clone().unwrap_or_default(),
            platform: build.platform().into(),
            version: if uses_bare_buildkit { BuilderVersion::BuilderBuildKit } else { BuilderVersion::BuilderV1 },
            q: uses_bare_buildkit,
            rm: true,
            forcerm: true,
            ..Default::default()
        };
        let body = bollard::body_try_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(context), 1 << 20));
        let mut replies = self.docker.build_image(options, Some(logins(&outline.images).await?), Some(body));
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(reply) => reply.stream.iter().flat_map(|text| text.lines()).for_each(|line| log.add(line)),
                Err(_) if uses_bare_buildkit => {
                    return Err(Error::unsupported("the Dockerfile needs BuildKit, and fails without its client")
                        .help(INSTALL_BUILDX));
                }
                Err(error) => return Err(log.failure(&describe(&error))),
            }
        }
        Ok(())
    }

    fn with_advice(&self, error: Error, build: &DockerBuild) -> Error {
        let major = self.identity.version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        let is_old = self.identity.product == Product::Docker && major.is_some_and(|major| major < 23);
        if !is_old || !build.outline().needs_buildkit {
            return error;
        }
        let advice = format!(
            "Docker {} predates here-documents and flags such as --link; if that is the cause, install Docker 23 or \
             later, or start the Dockerfile with `# syntax=docker/dockerfile:1`",
            self.identity.version
        );
        Error { help: error.help.or(Some(advice)), ..error }
    }
}

/// Through the environment, since anyone can read a command line.
fn pass_values(build: &DockerBuild, docker: &mut Command) {
    let steers_docker = |name: &str| {
        ["HOME", "PATH", "TMPDIR"].contains(&name)
            || ["BUILDX_", "DOCKER_", "LD_"].iter().any(|start| name.starts_with(start))
    };
    for (name, value) in &build.arguments {
        if steers_docker(name) {
            docker.arg(format!("--build-arg={name}={value}"));
        } else {
            docker.arg(format!("--build-arg={name}")).env(name, value);
        }
    }
    // The flag's value is a line of CSV.
    let field = |key: &str, value: &str| format!("\"{key}={}\"", value.replace('"', "\"\""));
    for (id, secret) in &build.secrets {
        let source = match secret {
            BuildSecret::File(path) => field("src", &path.to_string_lossy()),
            BuildSecret::Variable(name, value) => {
                docker.envs(value.iter().map(|value| (name, value.expose_secret())));
                field("env", name)
            }
        };
        docker.arg(format!("--secret={},{source}", field("id", id)));
    }
}

/// What `docker login` stored for the registries of `images`.
async fn logins(images: &[String]) -> Result<HashMap<String, DockerCredentials>> {
    let mut logins = HashMap::new();
    let references =
        images.iter().filter(|image| *image != "scratch").filter_map(|image| image.parse::<Reference>().ok());
    for reference in references {
        let login = match Credentials::from_docker(reference.host()).await? {
            Some(Credentials::Password { user, password }) => DockerCredentials {
                username: Some(user),
                password: Some(password.expose_secret().into()),
                ..Default::default()
            },
            Some(Credentials::IdentityToken(token)) => {
                DockerCredentials { identitytoken: Some(token.expose_secret().into()), ..Default::default() }
            }
            None => continue,
        };
        logins.insert(Credentials::docker_key(reference.host()), login);
    }
    Ok(logins)
}

/// Shows a build's latest line, and keeps the last few for an error.
struct BuildLog {
    step: Arc<dyn Task>,
    lines: VecDeque<String>,
}

impl BuildLog {
    fn add(&mut self, line: &str) {
        if line.trim().is_empty() {
            return;
        }
        let line = line.replace(char::is_control, " ");
        self.step.set_status(&line);
        self.lines.push_back(line);
        if self.lines.len() > LINES_IN_AN_ERROR {
            self.lines.pop_front();
        }
    }

    fn failure(&self, reason: &str) -> Error {
        let message = self.lines.iter().fold(reason.to_owned(), |text, line| format!("{text}\n  {line}"));
        if NETWORK_FAILURES.iter().any(|sign| message.contains(sign)) {
            Error::environment(message)
        } else {
            Error::input(message)
        }
    }
}
