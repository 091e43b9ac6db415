//! Writes one service in Compose's terms, following Antithesis's conventions.

use std::net::Ipv4Addr;

use serde_json::{Map, Value, json};

use crate::base::error::{Error, Result};
use crate::base::yaml::Scalar;
use crate::plan::{HEALTH_INTERVAL, Init, NETWORK, ServiceSpec};

#[derive(Clone, Copy, PartialEq)]
pub enum Interpreter {
    Bash,
    /// For images without bash.
    Sh,
    Python,
}

impl Interpreter {
    pub fn of(file: &str, text: &str) -> Result<Self> {
        match file.trim_end_matches(".tera").rsplit_once('.') {
            Some((_, "py")) => Ok(Self::Python),
            Some((_, "sh")) if text.lines().next() == Some("#!/bin/sh") => Ok(Self::Sh),
            Some((_, "sh")) => Ok(Self::Bash),
            _ => Err(Error::input(format!("the name `{file}` must end in .sh or .py"))),
        }
    }

    pub fn extension(self) -> &'static str {
        if self == Self::Python { "py" } else { "sh" }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Bash => "/bin/bash",
            Self::Sh => "/bin/sh",
            Self::Python => "python3",
        }
    }

    /// Uses only the interpreter, which the image must have anyway. Servers often listen on
    /// their own address alone, so this does not try loopback.
    fn probe(self, address: Ipv4Addr, port: Option<u16>) -> Vec<Scalar> {
        let check = match (self, port) {
            (_, None) => "#".to_owned(),
            (Self::Bash, Some(port)) => format!(": </dev/tcp/$HOSTNAME/{port}"),
            (Self::Sh, Some(port)) => format!("nc -z {address} {port}"),
            (Self::Python, Some(port)) => {
                format!("import socket; socket.create_connection((socket.gethostname(), {port}))")
            }
        };
        vec![self.program().into(), "-c".into(), check.into()]
    }
}

pub struct Definition<'a> {
    pub name: &'a str,
    pub spec: &'a ServiceSpec,
    pub image: &'a str,
    pub address: Ipv4Addr,
    pub init: &'a Init,
    pub interpreter: Interpreter,
    pub depends_on: &'a [&'a str],
}

impl Definition<'_> {
    pub fn to_compose(&self) -> Value {
        let Self { name, spec, init, .. } = *self;
        let logs = spec.logs.clone().unwrap_or_else(|| format!("/var/log/{}", init.group));
        let mut environment = Map::from_iter([("NO_COLOR".to_owned(), json!("1"))]);
        environment.extend(spec.environment.iter().map(|(name, value)| (name.clone(), literal(&value.0))));
        let probe = spec.healthcheck.clone().unwrap_or_else(|| self.interpreter.probe(self.address, spec.port));
        let test: Vec<Value> = [json!("CMD")].into_iter().chain(probe.iter().map(|word| literal(&word.0))).collect();

        let mut service = json!({
            "container_name": name,
            "hostname": name,
            "image": self.image,
            "platform": "linux/amd64",
            "init": true,
            "command": format!("{} /{}", self.interpreter.program(), init.path),
            "environment": environment,
            "volumes": [
                "./scripts:/scripts",
                literal(&format!("./logs/{name}:{logs}")),
                literal(&format!("./data/{name}:{}", spec.data.as_deref().unwrap_or("/data"))),
            ],
            // Enough retries to outlast the longest setup that Antithesis allows, 30 minutes.
            "healthcheck": {"test": test, "interval": HEALTH_INTERVAL, "timeout": "10s", "retries": 900},
            "networks": {NETWORK: {"ipv4_address": self.address}},
        });
        // Engines refuse a container's name of one character.
        if name.len() == 1 {
            service.as_object_mut().map(|keys| keys.shift_remove("container_name"));
        }
        for other in self.depends_on {
            service["depends_on"][other] = json!({"condition": "service_healthy"});
        }
        spec.compose.iter().for_each(|(key, value)| extend(&mut service, key, value.clone()));
        service
    }
}

/// Adds to a list or mapping that topo wrote, and otherwise sets the key.
pub fn extend(service: &mut Value, key: &str, addition: Value) {
    match (service.get_mut(key), addition) {
        (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
        (Some(Value::Object(map)), Value::Object(more)) => map.extend(more),
        (_, value) => service[key] = value,
    }
}

/// Compose would read `$` as the start of a variable.
fn literal(text: &str) -> Value {
    crate::base::variables::escape(text).into()
}
