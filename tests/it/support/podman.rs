//! A fresh Podman, apart from the machine's engine.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{project_path, wait_until};

pub struct Podman {
    process: Child,
    folder: TempDir,
}

impl Podman {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let log = File::create(folder.path().join("log")).unwrap();
        let mut service = Command::new(project_path("scripts/podman-service"));
        let mut process = service.arg(folder.path()).stdin(Stdio::null()).stderr(log).spawn().unwrap();
        wait_until("Podman listens", || {
            let log = || fs::read_to_string(folder.path().join("log")).unwrap();
            assert!(
                process.try_wait().unwrap().is_none(),
                "scripts/podman-service, which needs root, ended: {}",
                log()
            );
            folder.path().join("podman/podman.sock").exists()
        });
        Self { process, folder }
    }

    /// `line`, with this engine named to every command.
    pub fn named(&self, line: &str) -> String {
        format!("export DOCKER_HOST=unix://{}/podman/podman.sock; {line}", self.folder.path().display())
    }

    /// `line`, as on a machine that has only a rootless Podman.
    pub fn alone(&self, line: &str) -> String {
        let inside = format!("mount -t tmpfs tmpfs /run; {line}");
        let runtime = self.folder.path().display();
        format!(
            "XDG_RUNTIME_DIR={runtime} env -u DOCKER_HOST unshare --mount bash -ec {}",
            shlex::try_quote(&inside).unwrap()
        )
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        // Its process namespace ends with it, and every container with that.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
