//! A real `docker-registry` on loopback.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::wait_until;

pub struct Registry {
    pub host: String,
    process: Child,
    folder: TempDir,
}

impl Registry {
    pub fn open() -> Self {
        Self::start(|_| {})
    }

    pub fn start(configure: impl FnOnce(&mut Value)) -> Self {
        let folder = TempDir::new().unwrap();
        let host = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut config = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": folder.path().join("data")}, "delete": {"enabled": true}},
            "http": {"addr": host},
        });
        configure(&mut config);
        fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(folder.path().join("config.yml")).stdout(log.try_clone().unwrap()).stderr(log);
        let registry = Self { host, process: command.spawn().expect("scripts/test installs docker-registry"), folder };
        wait_until("the registry listens", || TcpStream::connect(&registry.host).is_ok());
        registry
    }

    /// The requests so far, each as `METHOD PATH STATUS`.
    pub fn requests(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
        let request = |line: &str| {
            let (request, rest) = line.split_once("] \"")?.1.split_once(" HTTP/")?;
            Some(format!("{request} {}", rest.split(' ').nth(1)?))
        };
        log.lines().filter_map(request).collect()
    }

    pub fn blobs_uploaded(&self) -> usize {
        self.requests()
            .iter()
            .filter(|request| request.starts_with("PUT") && request.contains("/blobs/uploads/"))
            .count()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
