//! Which of a service's keys stay inside its container. Whatever is not listed here is refused, so
//! a key that Compose adds tomorrow is too.

use serde_json::Value;

use super::mounts::{self, Access};
use crate::base::error::{Error, Result};
use crate::base::json::{as_mapping, entries, items};
use crate::base::tree::Tree;
use crate::plan::compose::text;
use crate::plan::{Plan, Service};

/// Whatever their values. `ports`, `logging`, `volumes` and the like are made safe elsewhere.
#[rustfmt::skip]
const SAFE_KEYS: &[&str] = &[
    "attach", "blkio_config", "build", "cap_drop", "command", "configs", "container_name", "cpu_count", "cpu_percent",
    "cpu_period", "cpu_quota", "cpu_shares", "cpus", "cpuset", "depends_on", "develop", "dns", "dns_opt", "dns_search",
    "domainname", "entrypoint", "env_file", "environment", "expose", "extra_hosts", "group_add", "healthcheck",
    "hostname", "image", "init", "label_file", "labels", "links", "logging", "mac_address", "mem_limit",
    "mem_reservation", "mem_swappiness", "memswap_limit", "networks", "oom_kill_disable", "oom_score_adj", "pids_limit",
    "platform", "ports", "profiles", "pull_policy", "read_only", "restart", "scale", "secrets", "shm_size",
    "stdin_open", "stop_grace_period", "stop_signal", "storage_opt", "sysctls", "tmpfs", "tty", "ulimits", "user",
    "volumes", "working_dir",
];
const SAFE_TOP_LEVEL_KEYS: &[&str] = &["configs", "name", "networks", "secrets", "services", "version", "volumes"];
/// Docker's defaults, and those that reach no further than the container's own namespaces and limits.
#[rustfmt::skip]
const SAFE_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "IPC_LOCK", "IPC_OWNER", "KILL", "LEASE", "MKNOD",
    "NET_ADMIN", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
    "SYS_NICE", "SYS_PTRACE", "SYS_RESOURCE",
];
/// These change what a program may ask of the kernel, and give it nothing of the host's to ask about.
const SAFE_SECURITY_OPTIONS: &[&str] = &["apparmor", "label", "no-new-privileges", "seccomp"];
/// Podman and its runtimes take orders from annotations that start like this.
const ENGINE_ANNOTATIONS: &[&str] = &["io.podman.", "org.systemd.", "run.oci."];

pub struct Guard<'a> {
    plan: &'a Plan,
    allowed: &'a [String],
}

impl<'a> Guard<'a> {
    pub fn new(plan: &'a Plan, allowed: &'a [String]) -> Self {
        Self { plan, allowed }
    }

    pub fn check_top_level(&self, compose: &Value, files: &Tree) -> Result<()> {
        let is_safe = |key: &str| SAFE_TOP_LEVEL_KEYS.contains(&key) || key.starts_with("x-");
        for (key, _) in entries(compose).filter(|(key, _)| !is_safe(key)) {
            self.require_allowance(key, None, &[key], format!("`{key}` is not known to stay inside the sandbox"))?;
        }
        for kind in ["configs", "secrets"] {
            for (name, config) in entries(&compose[kind]).filter(|(name, _)| self.plan.uses(kind, name)) {
                let is_unsafe =
                    |file: &&str| !mounts::is_in_bundle(file, files) && mounts::access_to(file) != Access::Harmless;
                if let Some(file) = config["file"].as_str().filter(is_unsafe) {
                    self.require_allowance(kind, None, &[kind, name, "file"], format!("{name} is the host's {file}"))?;
                }
            }
        }
        Ok(())
    }

    pub fn check_service(&self, service: &Service, definition: &Value) -> Result<()> {
        for (key, value) in entries(definition) {
            if !is_safe(key, value) {
                let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                self.require_for_service(
                    service,
                    key,
                    &format!("has `{key}: {written}`, which may reach outside the sandbox"),
                )?;
            }
        }
        Ok(())
    }

    /// `problem` follows the service's name.
    pub fn require_for_service(&self, service: &Service, key: &str, problem: &str) -> Result<()> {
        let place: &[&str] = if self.plan.is_hand_written() { &[key] } else { &["compose", key] };
        let place = [&["services", service.group()], place].concat();
        self.require_allowance(key, Some(service), &place, format!("{} {problem}", service.name))
    }

    fn require_allowance(&self, key: &str, service: Option<&Service>, place: &[&str], problem: String) -> Result<()> {
        let names = service.into_iter().flat_map(|service| [service.group(), &service.name]);
        let mut entries: Vec<String> = names.map(|name| format!("{key}:{name}")).collect();
        entries.push(key.to_owned());
        if entries.iter().any(|entry| self.allowed.contains(entry)) {
            return Ok(());
        }
        let help = format!("remove it; or, to let the run touch this machine, add `--allow-host {}`", entries[0]);
        Err(self.plan.source.locate(place, Error::input(problem).help(help)))
    }
}

/// A value that still holds a variable matches nothing here, and so is refused.
fn is_safe(key: &str, value: &Value) -> bool {
    let all =
        |is_safe: &dyn Fn(&str) -> bool| items(value).iter().all(|item| text(item).is_some_and(|text| is_safe(&text)));
    let is_sibling = |mode: &str| mode.starts_with("service:");
    match key {
        _ if SAFE_KEYS.contains(&key) || key.starts_with("x-") || is_nothing(value) => true,
        "network_mode" => all(&|mode| ["bridge", "default", "none"].contains(&mode) || is_sibling(mode)),
        "ipc" => all(&|mode| ["none", "private", "shareable"].contains(&mode) || is_sibling(mode)),
        "pid" => all(&is_sibling),
        "cgroup" => value == "private",
        "runtime" => all(&|runtime| ["crun", "runc", "runsc"].contains(&runtime)),
        "volumes_from" => all(&|source| !source.starts_with("container:") && !source.contains('$')),
        "cap_add" => all(&|name| SAFE_CAPABILITIES.contains(&name.to_uppercase().trim_start_matches("CAP_"))),
        "security_opt" => {
            all(&|option| SAFE_SECURITY_OPTIONS.contains(&option.split([':', '=']).next().unwrap_or_default()))
        }
        "annotations" => {
            as_mapping(value).keys().all(|name| !ENGINE_ANNOTATIONS.iter().any(|start| name.starts_with(start)))
        }
        "deploy" => is_nothing(&value["resources"]["reservations"]["devices"]),
        "post_start" | "pre_stop" => items(value).iter().all(|hook| is_nothing(&hook["privileged"])),
        _ => false,
    }
}

/// Whether a key asks for nothing, as `privileged: false` and `devices: []` do.
fn is_nothing(value: &Value) -> bool {
    let is_off = |text: String| ["", "false", "no", "n", "off"].contains(&text.to_lowercase().as_str());
    items(value).is_empty() || text(value).is_some_and(is_off)
}
