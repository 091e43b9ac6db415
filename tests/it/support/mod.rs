//! A working folder to run topo in, and assertions on what it says.

pub mod antithesis;
pub mod lab;
mod openapi;
pub mod podman;
pub mod porcupine;
pub mod registry;
pub mod server;
pub mod setups;
pub mod simulation;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const TOPO: &str = env!("CARGO_BIN_EXE_topo");
pub const COMPOSE_FORMS: [&str; 2] = ["docker compose", "docker-compose"];

pub struct Folder {
    _root: TempDir,
    pub path: PathBuf,
    pub cache: PathBuf,
}

impl Folder {
    /// Shares one cache with the other tests, so that packages are installed once.
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        // The space and the accent find any path that is not quoted.
        let path = root.path().canonicalize().unwrap().join("wörk folder");
        fs::create_dir(&path).unwrap();
        Self { _root: root, path, cache: Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache") }
    }

    pub fn with_own_cache() -> Self {
        let folder = Self::new();
        Self { cache: folder.path.with_file_name("cache"), ..folder }
    }

    /// Holds a topology of shell scripts that starts in a moment. Each test gives it its own name and subnet.
    pub fn with_small_topology(name: &str, subnet: u8) -> Self {
        let folder = Self::new();
        folder.write("base_images/shell/image.yml", "conda: [bash, coreutils, grep, sed]\n");
        folder.write(
            &format!("topologies/{name}/topology.yml"),
            format!(
                "network: {{subnet: 10.21.{subnet}.0/24}}\n\
                 services:\n  {name}-node: {{image: shell, script: node.sh, count: 2}}\n"
            ),
        );
        folder.write(
            &format!("topologies/{name}/scripts/node.sh"),
            "echo I am {{ service.name }}\nexec sleep infinity\n",
        );
        folder
    }

    /// Holds a compose file with `rest` and a client, which runs the commands in `tests/`. Services can use the image `shell`.
    pub fn with_compose(name: &str, rest: &str) -> Self {
        let folder = Self::new();
        folder.write("base_images/shell/image.yml", "conda: [bash, coreutils, grep, sed]\n");
        let setup = r#"echo '{"antithesis_setup": {"status": "complete"}}' >>"$ANTITHESIS_OUTPUT_DIR/sdk.jsonl""#;
        folder.write_script("bin/client", format!("#!/bin/bash\n{setup}\nexec sleep infinity\n"));
        folder.write_script("tests/parallel_driver_idle", "#!/bin/bash\nsleep 0.2\n");
        let client = "{image: shell, command: /b/client, labels: {topo.faults: 'false'}, \
                      volumes: ['./bin:/b:ro', './tests:/opt/antithesis/test/v1/t:ro']}";
        folder.write(&format!("{name}-compose.yml"), format!("services:\n  client: {client}\n{rest}\n"));
        folder
    }

    /// Holds `t.yml`, whose two images share a layer of `size` bytes and need no packages.
    pub fn with_payload(size: usize) -> Self {
        let folder = Self::with_own_cache();
        folder.write("payload", noise(1, size));
        folder.write("base_images/app/image.yml", "files: {/payload: ../../payload}");
        folder.write("base_images/workload/image.yml", "files: {/payload: ../../payload}\nenv: {ROLE: workload}");
        folder.write("t.yml", "services:\n  app: {command: [app]}\n  workload:\n");
        folder
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn write_script(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        self.write(path, content);
        fs::set_permissions(self.path.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn append(&self, path: &str, more: &str) -> &Self {
        self.write(path, self.read(path) + more)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn has(&self, path: &str) -> bool {
        self.path.join(path).exists()
    }

    /// A bash command line, with `topo` and the installed tools on PATH and none of the user's settings.
    pub fn command(&self, line: &str) -> Command {
        let tools = project_path(".tools/bin");
        let path = format!(
            "{}:{}:{}",
            Path::new(TOPO).parent().unwrap().display(),
            tools.display(),
            std::env::var("PATH").unwrap()
        );
        // `timeout` passes signals on, and ends a test that would otherwise hang CI.
        let mut command = Command::new("timeout");
        command.args(["300", "bash", "-o", "pipefail", "-ec", line]).current_dir(&self.path).stdin(Stdio::null());
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("ANTITHESIS_") || name.starts_with("TOPO_"))
        {
            command.env_remove(name);
        }
        command.env("PATH", path).env("TOPO_CACHE_DIR", &self.cache);
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    /// The stdout of a command line that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).exits(0).stdout.clone()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).exits(0).json()
    }

    /// What the engine still has of any run of `name`.
    pub fn leftovers(&self, name: &str) -> String {
        self.ok(&format!(
            "for kind in 'ps -a' 'network ls' 'volume ls'; do docker $kind | grep topo-{name} || true; done"
        ))
    }

    /// Runs `line` when the result is dropped, even if the test fails.
    pub fn finally<'a>(&'a self, line: &'a str) -> impl Drop + 'a {
        struct Finally<'a>(&'a Folder, &'a str);
        impl Drop for Finally<'_> {
            fn drop(&mut self) {
                self.0.run(self.1);
            }
        }
        Finally(self, line)
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.stderr.contains(text) || self.stdout.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(
            !self.stderr.contains(text) && !self.stdout.contains(text),
            "{text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}

/// Other projects' files, which are kept outside this one.
pub fn corpus() -> Option<PathBuf> {
    std::env::var_os("TOPO_CORPUS").map(PathBuf::from)
}

pub fn project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Container names such as `workload`, and the default subnet, are global to the engine.
/// Two clusters at once would also starve each other on a small machine.
pub fn one_cluster_at_a_time() -> MutexGuard<'static, ()> {
    static ENGINE: Mutex<()> = Mutex::new(());
    ENGINE.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(240);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// One field of each item of a JSON list, as text.
pub fn column(list: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    list.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}

/// `NAME:TAG` of one image in the result of `build` or `push`.
pub fn reference(result: &Value, name: &str) -> String {
    let image = result["images"].as_array().unwrap().iter().find(|image| image["name"] == name).unwrap();
    format!("{name}:{}", image["tag"].as_str().unwrap())
}

/// Incompressible and the same on every run.
pub fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Property tests are quick, and the same on every run.
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Compose, without the variables of the shell.
pub const CLEAN_COMPOSE: &str =
    r#"env -i PATH="$PATH" HOME="$HOME" ${DOCKER_CONFIG:+DOCKER_CONFIG="$DOCKER_CONFIG"} docker compose"#;
